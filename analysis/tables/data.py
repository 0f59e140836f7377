"""Tables of what the prices covered, and what was suspect in them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import date

import numpy as np

from prereg.analysis.panel import Analysis
from prereg.analysis.tables.spec import table
from prereg.marketdata.coverage import Stretch
from prereg.protocol.spec.frequency import period_end

_MOST_STRETCHES_SHOWN = 20


@dataclass(frozen=True, kw_only=True)
class PanelRow:
    """How many rows of prices a panel had, and which of them were evaluated."""

    status: str
    rows_read: int
    rows_kept: int
    rows_dropped: int
    history_rows: int
    evaluation_sessions: int
    first_session: date | None
    last_session: date | None
    retrospective_sessions: int
    prospective_sessions: int


@table(PanelRow, keys=(), stage="accounts", version=1, even_if_empty=True)
def panels(analysis: Analysis) -> Iterator[PanelRow]:
    """The rows of each panel. A session is prospective if it came after the plan was frozen or last changed."""
    notes = analysis.notes
    dates = analysis.series.dates
    prospective = prospective_sessions(analysis)
    yield PanelRow(
        status="run" if analysis.run.strategies else "excluded",
        rows_read=notes.rows_read,
        rows_kept=notes.rows_kept,
        rows_dropped=notes.rows_read - notes.rows_kept,
        history_rows=notes.history_rows,
        evaluation_sessions=analysis.sessions,
        first_session=dates[0].item() if len(dates) else None,
        last_session=dates[-1].item() if len(dates) else None,
        retrospective_sessions=analysis.sessions - prospective,
        prospective_sessions=prospective,
    )


def prospective_sessions(analysis: Analysis) -> int:
    """Count the sessions after the plan's last substantive freeze. Only a registered run on a real market has any."""
    attempt = analysis.run.attempt
    if not attempt.kind.is_registered or not analysis.run.has_market_prices:
        return 0
    # Part of the week or month of the freeze was already known.
    last_known = period_end(attempt.last_substantive_freeze.date(), analysis.protocol.data.frequency)
    return int((analysis.series.dates > np.datetime64(last_known)).sum())


@dataclass(frozen=True, kw_only=True)
class CoverageRow:
    """When one symbol had prices."""

    symbol: str
    rows_present: int
    rows_missing: int
    first_price: date | None
    last_price: date | None
    missing_dates: str
    rows_halted: int
    halted_dates: str


@table(CoverageRow, keys=("symbol",), stage="prices", version=2, even_if_empty=True)
def data_coverage(analysis: Analysis) -> Iterator[CoverageRow]:
    """Each series' prices among the rows read, and those on which it was halted. The notes list every stretch."""
    for coverage in analysis.notes.series:
        yield CoverageRow(
            symbol=coverage.symbol,
            rows_present=coverage.present,
            rows_missing=analysis.notes.rows_read - coverage.present,
            first_price=coverage.first,
            last_price=coverage.last,
            missing_dates=_listed(coverage.missing),
            rows_halted=sum(rows for _, _, rows in coverage.halted),
            halted_dates=_listed(coverage.halted),
        )


def _listed(stretches: Sequence[Stretch]) -> str:
    """List the first stretches, such as `2020-01-02; 2020-03-02 to 2020-03-04`."""
    texts = []
    for first, last, _ in stretches[:_MOST_STRETCHES_SHOWN]:
        texts.append(str(first) if first == last else f"{first} to {last}")
    if len(stretches) > _MOST_STRETCHES_SHOWN:
        texts.append("...")
    return "; ".join(texts)


@dataclass(frozen=True, kw_only=True)
class FlagRow:
    """One stretch of a symbol's suspect prices."""

    symbol: str
    kind: str
    first: date
    last: date
    sessions: int
    detail: str
    action: str


@table(FlagRow, keys=("symbol", "kind", "first"), stage="prices", version=1, even_if_empty=True)
def data_flags(analysis: Analysis) -> Iterator[FlagRow]:
    """Suspect prices, with what the protocol's rule did about each; long halts; reused and unmatched symbols."""
    for flag in analysis.notes.flags:
        yield FlagRow(
            symbol=flag.symbol,
            kind=flag.kind,
            first=flag.first,
            last=flag.last,
            sessions=flag.sessions,
            detail=flag.detail,
            action=flag.action,
        )


TABLES = (panels, data_coverage, data_flags)
