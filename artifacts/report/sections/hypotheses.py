"""The section on the registered hypotheses and their verdicts."""

from collections.abc import Sequence

from prereg.analysis.sheet import NUMBER
from prereg.artifacts.report.blocks import Block, Section
from prereg.artifacts.report.cells import UNDEFINED, Row, distinct, grouped
from prereg.artifacts.report.context import Report
from prereg.artifacts.report.listings import Column, listing, metric_column, number_column, quote_interval
from prereg.artifacts.report.markup import Words, badge, breakable, html
from prereg.artifacts.report.number_formats import P_VALUE
from prereg.artifacts.report.wording import metric_format, metric_name, over_grid_words
from prereg.protocol.spec.tests import TEST_RULES, TestRules

_SIDES = {"greater": "is above", "less": "is below", "two_sided": "differs from"}
CORRECTIONS = {"max_t": "max-t", "holm": "Holm"}
_KNOWN_TESTS: dict[str, TestRules] = {str(name): rules for name, rules in TEST_RULES.items()}
"""A table's cell may name a test that this release does not have."""


def verdicts(report: Report) -> Section:
    """List every registered hypothesis, however many, in a table for each family."""
    lead = (
        "Every registered test, with the verdict that its frozen rule gives. The estimate is the subject less what it "
        "is tested against. Adjusted p-values hold each family's chance of any false support to its level. "
        "Inconclusive does not mean that there is no effect."
    )
    every_row = report.tables.rows("hypotheses")
    if any(row.is_filled("margin") for row in every_row):
        lead += " Negligible means that the effect was shown to fall short of the margin that was registered."
    if any(row.is_filled("coverage") for row in every_row):
        lead += " Coverage is the chance that all of a family's bounds hold."
    columns = _verdict_columns(every_row)
    blocks: list[Block] = []
    for family, family_rows in grouped(every_row, "family").items():
        # An amendment can change a family's level, and the verdicts under each level are kept.
        for level, rows in grouped(family_rows, "level").items():
            corrections = " and ".join(CORRECTIONS.get(method, method) for method in distinct(rows, "method"))
            title = f"Family {family}: {corrections} at level {level}"
            blocks += listing(title, report.evidence_of(rows), rows, columns, most_rows=len(rows))
    return Section("hypotheses", "Hypotheses", lead, blocks, wordy=True)


def _verdict_columns(rows: Sequence[Row]) -> list[Column]:
    columns = [Column("Claim", _claim), Column("Verdict", _verdict), metric_column("Estimate", "estimate")]
    if any(_has_bounds(row) for row in rows):
        columns.append(Column("Joint bounds", _bounds, numeric=True))
    columns.append(number_column("p", "p_value", P_VALUE))
    columns.append(Column("Adjusted p", _adjusted_p, numeric=True))
    return columns


def _claim(row: Row) -> Words:
    """Give a hypothesis in the author's words, then as it was tested, then any warning about it."""
    comparison = tested_comparison(row)
    if row.is_filled("margin"):
        comparison += f", with a margin of {row['margin']}"
    warning = html('<small class="warning">Note: {}</small>', row["note"]) if row.is_filled("note") else ""
    if row.is_filled("caution"):
        warning = html('<small class="warning">{}</small>{}', row["caution"], warning)
    addendum = html("<small>Addendum, after the data: {}</small>", row["addendum"]) if row.is_filled("addendum") else ""
    return html(
        '<div class="claim"><b>{}</b> {}<small>{}: {}; {} test.</small>{}{}</div>',
        breakable(row["hypothesis"]),
        row["statement"],
        row["panel"],
        comparison,
        title_of_test(row["test"]),
        addendum,
        warning,
    )


def title_of_test(test: str) -> str:
    """Name a test in a sentence: "the ... test"."""
    rules = _KNOWN_TESTS.get(test)
    return rules.title if rules else test.replace("_", " ")


def tested_comparison(row: Row) -> str:
    """State what is compared with what, and on which dates."""
    side = _SIDES.get(row["side"], UNDEFINED)
    subject = f"{metric_name(row['metric'])} of {row['subject']}"
    if row.is_filled("over_grid"):
        subject += f", {over_grid_words(row['over_grid'])},"
    if row.is_filled("model"):
        subject += f" under {row['model']}"
    if row.is_filled("term"):
        subject += f" on {row['term']}"
    if tail := row.value("tail"):
        subject += f" in its worst {100 * tail:g}% of sessions"
    if not row.is_filled("window"):
        return f"{subject} {side} {_reference(row)}"
    if not row.is_filled("against_window"):
        return f"in the window {row['window']}, {subject} {side} {_reference(row)}"
    change = f"from the window {row['against_window']} to {row['window']}, the change in {subject}"
    return f"{change} {side} {_reference(row)}"


def _reference(row: Row) -> str:
    """Name what the subject's metric is compared with."""
    against = row["against"]
    if NUMBER.fullmatch(against):
        return against
    if against:
        return f"that of {against}"
    rules = _KNOWN_TESTS.get(row["test"])
    if rules and not rules.draws_own_reference:
        return "zero"
    return "its null"


def _verdict(row: Row) -> Words:
    return html(
        '{}<small class="whole">{}<br>{}, {}<br>protocol {}</small>',
        badge(row.quote("verdict")),
        level_and_families(row),
        row.quote("standing"),
        row.quote("evidence"),
        row["protocol_sha256"][:8],
    )


def level_and_families(row: Row) -> Words:
    """Give what a verdict must be read with, as in "level 0.05, 2 families"."""
    noun = "family" if row["families"] == "1" else "families"
    return html("level {}, {} {}", row.quote("level"), row.quote("families"), noun)


def _has_bounds(row: Row) -> bool:
    return row.is_filled("lower") or row.is_filled("upper")


def _bounds(row: Row) -> Words:
    if not _has_bounds(row):
        return ""
    bounds = quote_interval(row, "lower", "upper", metric_format(row["metric"]))
    if not row.is_filled("coverage"):
        return bounds
    return html("{}<small>coverage {}</small>", bounds, row.quote("coverage", ".1%"))


def _adjusted_p(row: Row) -> Words:
    """Give the adjusted p-value, then its opposite's if that contradicted the claim, and any margin's."""
    cell = html("{}", row.quote("adjusted_p", P_VALUE))
    if row["verdict"] == "contradicted":
        cell += html("<small>opposite: {}</small>", row.quote("adjusted_p_opposite", P_VALUE))
    if row.is_filled("adjusted_p_margin"):
        cell += html("<small>margin: {}</small>", row.quote("adjusted_p_margin", P_VALUE))
    return cell


SECTIONS = {20: verdicts}
