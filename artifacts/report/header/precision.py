"""What the first screen says when a run is less precise than its rehearsal promised."""

from collections.abc import Iterator

from prereg.artifacts.report.abridging import short_list
from prereg.artifacts.report.blocks import Fact
from prereg.artifacts.report.context import Report
from prereg.artifacts.report.wording import in_units

_DIGITS = 3
_MOST_NAMED = 3


def less_power_than_planned(report: Report) -> Iterator[Fact]:
    """Name the hypotheses whose standard error is above the range that was frozen with the plan."""
    if not report.kind.is_registered or report.kind.to_date:
        return
    promised = report.bundle.versions[report.bundle.state.versions_before_data - 1]
    highest = {each.hypothesis: each.standard_error_high for each in promised.lock.power}
    found = []
    for row in report.tables.rows("hypotheses", standing="binding"):
        rehearsed = highest.get(row["hypothesis"])
        actual = row.value("standard_error")
        # A rehearsal finds the power of these two kinds by simulation, so its standard error is not the run's.
        is_comparable = row["test"] != "sequential" and not row.is_filled("over_grid")
        if is_comparable and rehearsed and actual and actual > rehearsed:
            sizes = [in_units(size, row["metric"], _DIGITS) for size in (actual, rehearsed)]
            found.append(f"{row['hypothesis']} ({' against '.join(sizes)})")
    if found:
        yield Fact(
            "Less power than planned",
            f"The standard error is above the top of its rehearsed range for {short_list(found, _MOST_NAMED)}. So an "
            "inconclusive verdict says less than the plan promised.",
        )
