"""The card that says what departed from the first plan."""

from collections.abc import Sequence

from prereg.analysis.looks import WITHDRAWN_NOTE
from prereg.artifacts.report.abridging import excerpt, short_list
from prereg.artifacts.report.blocks import Card
from prereg.artifacts.report.cells import UNDEFINED, Row, distinct, grouped
from prereg.artifacts.report.context import Report
from prereg.artifacts.report.hypothesis_wording import is_withdrawn
from prereg.artifacts.report.markup import breakable, html
from prereg.artifacts.report.wording import capitalized, count

_DEVIATION_KINDS = {
    "amendment": "amended",
    "clarification": "reworded",
    "stand_in": "files stood in for the registered source",
    "other_prices": "the data differ from those first read",
    "commitments": "decisions that were not on time",
    "exclusion": "excluded by a frozen rule",
    "version_change": "another version of the software",
    "method_change": "another version of a method",
    "exploration": "set for this exploration",
}
_KINDS_NAMED_BY_PANEL = ("stand_in", "other_prices")
_KINDS_SHOWN_WITH_VALUES = ("amendment", "method_change", "exploration")
_LONGEST_VALUES = 39


def deviated(report: Report) -> Card:
    """Count the departures from the first plan, and give a line to each kind."""
    rows = report.tables.rows("deviations")
    withdrawn = [row["hypothesis"] for row in report.tables.rows("hypotheses") if is_withdrawn(row)]
    if rows or withdrawn:
        answer = count(len(rows) + len(withdrawn), "deviation")
        lines = [_deviation_line(kind, of_kind) for kind, of_kind in grouped(rows, "kind").items()]
        if withdrawn:
            lines.append(html("<b>{}</b>: {}.", capitalized(WITHDRAWN_NOTE), breakable(short_list(withdrawn, 3))))
        elif report.bundle.evidence == "registered":
            lines.append("None of this changes the evidence label.")
    elif "deviations" not in report.tables:
        answer = UNDEFINED
        lines = ["The bundle has no table of deviations."]
    elif "price_changes" in report.tables:
        answer = "Nothing"
        lines = ["The ledger records no amendment or exclusion. A live study's prices may grow and be revised."]
    elif report.kind.needs_freeze:
        answer = "Nothing"
        lines = ["The ledger records no amendment, exclusion or change of prices, software or method."]
    else:
        answer = "Nothing"
        lines = ["Nothing is frozen here."]
    return Card("What deviated", "deviations", answer, lines)


def _what_deviated(row: Row) -> str:
    """Name the key that changed. Prices have none, so they go by their panel."""
    is_of_prices = row["kind"] in _KINDS_NAMED_BY_PANEL and not row["what"].startswith("datasets.")
    return row["panel"] if is_of_prices else row["what"]


def _deviation_line(kind: str, rows: Sequence[Row]) -> str:
    """Sum up the deviations of one kind, as in "Amended (after results): execution.cost_bps, 13 → 5."."""
    names = dict.fromkeys(excerpt(_what_deviated(row), 64) for row in rows)
    what = short_list(list(names), 3)
    if len(rows) == 1 and kind in _KINDS_SHOWN_WITH_VALUES:
        before = rows[0]["before"]
        after = rows[0]["after"]
        if len(before) + len(after) <= _LONGEST_VALUES:
            what += f", {before} \N{RIGHTWARDS ARROW} {after}"
    label = _DEVIATION_KINDS.get(kind, kind.replace("_", " "))
    timing = " and ".join(distinct(rows, "timing"))
    return html("<b>{}</b> ({}): {}.", capitalized(label), timing, breakable(what))
