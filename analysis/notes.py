"""What a run noted about a panel's prices and fits.

The notes are in every export, so they hold no price level and no daily series.
"""

from datetime import date

from prereg.marketdata.coverage import Coverage
from prereg.marketdata.quality import Flag
from prereg.protocol.ledger.events import Digest
from prereg.protocol.power import RehearsedMarket
from prereg.protocol.strict import Strict
from prereg.strategies.buy_and_hold import BuyAndHold
from prereg.strategies.learning.records import FitRecord, LeakageCheck
from prereg.strategies.live.decisions import NO_GAPS, CalendarGaps


class Precision(Strict):
    """How precisely one simulated market measures a hypothesis, or a switch's contrast. None is undefined."""

    kind: str
    name: str
    metric: str
    standard_error: float | None
    threshold: float | None
    """How far from zero an estimate must lie to be significant."""


class Notes(Strict):
    """A panel's `notes.json`."""

    rows_read: int
    """The dates on which any of the panel's series has a price."""
    rows_kept: int
    """Those that remain once the series are aligned."""
    history_rows: int
    """The kept rows before the evaluation starts. The others are the evaluated sessions."""
    series: tuple[Coverage, ...]
    """When each series had prices."""
    flags: tuple[Flag, ...]
    """The suspect prices."""
    leakage_check: LeakageCheck | None
    """What was computed again on shortened histories, to check that it does not use the future."""
    fits: tuple[FitRecord, ...]
    """Every fit of a model."""
    bootstrap_starts: Digest | None
    """A hash of the block starts in the bootstrap's first draws. It shows whether another version of NumPy gives the
    same random stream, which NumPy does not promise."""
    market: RehearsedMarket | None = None
    """In a rehearsal: what its markets were simulated with."""
    further_markets: tuple[Precision, ...] = ()
    """In a rehearsal: what each market after the first gave."""
    lead_in: tuple[date, ...] = ()
    """The last few sessions before the window, if the baseline fills at `signal_close` and so decides before it."""
    buy_and_hold: BuyAndHold | None = None
    """What it holds. An excluded panel has none, and 0.1.0 did not note it."""
    gaps: CalendarGaps = NO_GAPS
    """How the evaluated rows differ from the sessions of `data.calendar`."""
