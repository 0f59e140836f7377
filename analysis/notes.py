"""What a run noted about a panel's prices and fits. It is published, so it holds no price level and no daily series."""

from prereg.marketdata.coverage import Coverage
from prereg.marketdata.quality import Flag
from prereg.protocol.ledger.events import Digest
from prereg.protocol.strict import Strict
from prereg.strategies.learning.records import FitRecord, LeakageCheck


class Notes(Strict):
    """A panel's `notes.json`."""

    rows_read: int
    rows_kept: int
    history_rows: int
    series: tuple[Coverage, ...]
    flags: tuple[Flag, ...]
    leakage_check: LeakageCheck | None
    fits: tuple[FitRecord, ...]
    bootstrap_starts: Digest | None
    """Of the first draws' block starts. NumPy does not promise the same stream in every version."""
