"""The section on the registered hypotheses and their verdicts."""

from collections.abc import Sequence

from prereg.artifacts.report.blocks import Block, Section
from prereg.artifacts.report.cells import Row, distinct, grouped
from prereg.artifacts.report.context import Report
from prereg.artifacts.report.hypothesis_wording import (
    CORRECTIONS,
    HOW_TO_READ,
    NEGLIGIBLE,
    level_and_families,
    tested_comparison,
    title_of_test,
)
from prereg.artifacts.report.listings import Column, listing, metric_column, number_column, quote_interval
from prereg.artifacts.report.markup import Words, badge, breakable, html
from prereg.artifacts.report.number_formats import P_VALUE
from prereg.artifacts.report.wording import in_units, metric_format


def verdicts(report: Report) -> Section:
    """List every registered hypothesis, however many, in a table for each family."""
    lead = f"Every registered test, with the verdict that its frozen rule gives. {HOW_TO_READ}"
    every_row = report.tables.rows("hypotheses")
    if any(row.is_filled("margin") for row in every_row):
        lead += f" {NEGLIGIBLE}"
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
    if margin := row.value("margin"):
        comparison += f", with a margin of {in_units(margin, row['metric'])}"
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


def _verdict(row: Row) -> Words:
    return html(
        '{}<small class="whole">{}<br>{}, {}<br>protocol {}</small>',
        badge(row.quote("verdict")),
        level_and_families(row),
        row.quote("standing"),
        row.quote("evidence"),
        row["protocol_sha256"][:8],
    )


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
