"""Tables of what the prices covered, and what was suspect in them."""

import numpy as np

from prereg.analysis.panel import Analysis
from prereg.analysis.tables.spec import Rows, table

_STRETCHES_SHOWN = 20


@table(
    "",
    "status rows_read rows_kept rows_dropped history_rows evaluation_sessions first_session last_session "
    "retrospective_sessions prospective_sessions",
    always=True,
)
def panels(a: Analysis) -> Rows:
    """The rows of each panel. A session is prospective if it falls after the day of the last substantive freeze."""
    attempt, dates, notes = a.run.attempt, a.series.dates, a.notes
    frozen = np.datetime64(attempt.last_substantive_freeze.date())
    real = attempt.start.kind == "start" and a.run.retrieval.origin != "random_walk"
    prospective = int((dates > frozen).sum()) if real else 0
    rows = notes.rows_read, notes.rows_kept, notes.rows_read - notes.rows_kept, notes.history_rows
    span = (dates[0], dates[-1]) if len(dates) else (None, None)
    yield "run" if a.run.strategies else "excluded", *rows, a.sessions, *span, a.sessions - prospective, prospective


@table("symbol", "rows_present rows_missing first_price last_price missing_dates", always=True)
def data_coverage(a: Analysis) -> Rows:
    """Each series' prices among the rows read. The panel's notes list every missing stretch."""
    for series in a.notes.series:
        stretches = [str(first) if first == last else f"{first} to {last}" for first, last, _ in series.missing]
        shown = "; ".join([*stretches[:_STRETCHES_SHOWN], *(["..."] if stretches[_STRETCHES_SHOWN:] else [])])
        yield series.symbol, series.present, a.notes.rows_read - series.present, series.first, series.last, shown


@table("symbol kind first", "last sessions detail action", always=True)
def data_flags(a: Analysis) -> Rows:
    """Suspect prices, and what the protocol's rule did about each."""
    for flag in a.notes.flags:
        yield flag.symbol, flag.kind, flag.first, flag.last, flag.sessions, flag.detail, flag.action
