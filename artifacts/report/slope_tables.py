"""Lays out Fama-MacBeth regressions as papers print them: the regressions across, and their terms down."""

from collections.abc import Sequence

from prereg.artifacts.report.cells import Row, distinct, grouped
from prereg.artifacts.report.paper_tables import Line, PaperTable
from prereg.artifacts.report.wording import metric_format

_OF_EACH_REGRESSION = {
    "mean_r_squared": ("Mean R-squared", ".3f"),
    "mean_names": ("Mean names", ",.1f"),
    "dates": ("Dates", ",.0f"),
    "newey_west_lags": ("Lags", ".0f"),
}
_SKIPPED = {"thin_dates": "Dates with too few names", "collinear_dates": "Dates with collinear regressors"}
"""Each of these lines is shown only if some regression has such a date."""


def slope_table(rows: Sequence[Row]) -> PaperTable:
    """Return the table of some rows of `fama_macbeth`, or of one window's in `fama_macbeth_by_window`."""
    by_regression = grouped(rows, "regression")
    lines = []
    for term, of_term in grouped(rows, "term").items():
        row_of = {row["regression"]: row for row in of_term}
        found = [row_of.get(name) for name in by_regression]
        lines.append(Line(term, [row.quote("estimate", metric_format("slope")) if row else None for row in found]))
        lines.append(Line("", [row.quote("newey_west_t", ".2f") if row else None for row in found]))

    first_rows = [own[0] for own in by_regression.values()]
    for column, (label, number_format) in _OF_EACH_REGRESSION.items():
        lines.append(Line(label, [row.quote(column, number_format) for row in first_rows]))
    notes = ["Mean slopes of the return from one decision to the next, as a fraction. Newey-West t in parentheses."]
    for column, label in _SKIPPED.items():
        if any(row.value(column) for row in first_rows):
            lines.append(Line(label, [row.quote(column, ",.0f") for row in first_rows]))
            notes.append(f"{label} are left out.")
    notes += filter(None, distinct(first_rows, "caution"))
    return PaperTable(list(by_regression), lines, " ".join(notes), rows[0].table)
