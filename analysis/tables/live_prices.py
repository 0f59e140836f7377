"""Tables of a live study's prices: what changed between its reads, and where they depart from its calendar."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date

from prereg.analysis.panel import Analysis
from prereg.analysis.tables.spec import table


@dataclass(frozen=True, kw_only=True)
class PriceChangeRow:
    """One difference between a read and those before it."""

    entry: int
    change: str
    symbol: str
    period: str
    through: date
    size: float | None


@table(PriceChangeRow, keys=("entry", "change", "symbol", "period"), stage="prices", version=1)
def price_changes(analysis: Analysis) -> Iterator[PriceChangeRow]:
    """How a live study's closes changed at each read, by its ledger entry and last session. None is a deviation. The
    size is the count of dates by which they have grown or shrunk; the factor by which a symbol was rescaled; or, for a
    revised year or month, one to four times the change in a log return, if only one close or return changed."""
    for change in analysis.run.attempt.price_changes.get(analysis.run.name, ()):
        yield PriceChangeRow(
            entry=change.entry,
            through=change.through,
            change=change.kind,
            symbol=change.symbol,
            period=change.period,
            size=change.size,
        )


@dataclass(frozen=True, kw_only=True)
class CalendarGapRow:
    """One date on which the calendar and the prices disagree."""

    session: date
    lacked_by: str


@table(CalendarGapRow, keys=("session",), stage="prices", version=1)
def calendar_gaps(analysis: Analysis) -> Iterator[CalendarGapRow]:
    """The evaluated dates that the exchange's calendar has and the panel's prices lack, and the reverse."""
    gaps = analysis.notes.gaps
    lacked_by = dict.fromkeys(gaps.lacking, "prices") | dict.fromkeys(gaps.extra, "calendar")
    for session in sorted(lacked_by):
        yield CalendarGapRow(session=session, lacked_by=lacked_by[session])


TABLES = (price_changes, calendar_gaps)
