"""The one table of hypotheses: each estimate with its standard error, its p-values and its verdict."""

from collections.abc import Iterator, Sequence

from prereg.analysis.tables.ledger_rows import P_NAMES, deciding_p_column, hypotheses
from prereg.artifacts.export.paper.samples import Sample, interval
from prereg.artifacts.export.paper.table import Columns, Entry, Table
from prereg.artifacts.report.abridging import excerpt
from prereg.artifacts.report.cells import Row, distinct
from prereg.artifacts.report.context import Panel, Report
from prereg.artifacts.report.hypothesis_wording import (
    CORRECTIONS,
    HOW_TO_READ,
    NEGLIGIBLE,
    UNITS,
    tested_comparison,
    title_of_test,
)
from prereg.artifacts.report.number_formats import P_VALUE
from prereg.artifacts.report.wording import capitalized, count, metric_format
from prereg.protocol.spec.tests import TEST_RULES

_HEADINGS = ("Hypothesis", "Estimate", "Standard\nerror", "p", "Adjusted\np", "Verdict")
_LONGEST_STATEMENT = 600
_MOST_PANELS_IN_NOTES = 4


def hypotheses_table(report: Report) -> Table:
    """Return the table of every registered hypothesis, family by family."""
    rows = report.tables.rows(hypotheses.name)
    panels = {panel.name: panel for panel in report.panels if panel.rows(hypotheses.name)}
    samples = {name: " ".join(Sample(panel).sentences()) for name, panel in panels.items()}
    fits_in_notes = len(samples) <= _MOST_PANELS_IN_NOTES
    entries = []
    for row in rows:
        remarks = list(_remarks(row))
        if _is_of_another_run(row, panels.get(row["panel"])):
            remarks.append("This row is from another run, whose sample may differ from the one given here.")
        elif not fits_in_notes and row["panel"] in samples:
            remarks.append(samples[row["panel"]])
        entries.append(_entry(row, remarks))
    notes = list(_notes(report, rows))
    if fits_in_notes:
        notes += samples.values()
    return Table(
        name=hypotheses.name,
        title="Registered hypotheses",
        parts=[Columns(_HEADINGS, entries)],
        notes=notes,
        evidence=report.evidence_of(rows),
    )


def _is_of_another_run(row: Row, panel: Panel | None) -> bool:
    """A bundle lists every binding verdict, even one whose run it does not hold."""
    if not row.is_filled("input_sha256"):
        return False
    if panel is None:
        return True
    run = panel.run
    return row["input_sha256"] != run.retrieval.input_sha256 or row["protocol_sha256"] != run.plan.protocol_sha256


def _entry(row: Row, remarks: Sequence[str]) -> Entry:
    number_format = metric_format(row["metric"])
    cells = [
        row.quote("estimate", number_format).text,
        row.quote("standard_error", number_format).text,
        row.quote("p_value", P_VALUE).text,
        row.quote("adjusted_p", P_VALUE).text,
        row["verdict"],
    ]
    group = f"Family {row['family']}: {CORRECTIONS.get(row['method'], row['method'])} at level {row['level']}"
    if row["standing"] != "binding":
        group += f", {row['standing']}"
    return Entry(label=row["hypothesis"], cells=cells, remarks=remarks, group=group, evidence=row["evidence"])


def _remarks(row: Row) -> Iterator[str]:
    """Give the author's words, then what was tested, then whatever else the verdict must be read with."""
    if row.is_filled("statement"):
        yield f"“{excerpt(row['statement'], _LONGEST_STATEMENT)}”"
    yield " ".join(_what_was_tested(row))
    if row.is_filled("caution"):
        yield row["caution"]
    if row.is_filled("addendum"):
        yield f"Addendum, after the data: “{excerpt(row['addendum'], _LONGEST_STATEMENT)}”"


def _what_was_tested(row: Row) -> Iterator[str]:
    number_format = metric_format(row["metric"])
    yield f"Claim on {row['panel']}: {tested_comparison(row)} ({title_of_test(row['test'])} test)."
    if row["verdict"] == "contradicted":
        column = deciding_p_column(row["verdict"])
        yield f"{capitalized(P_NAMES[column])} is {row.quote(column, P_VALUE).text}."
    if row.is_filled("margin"):
        yield f"Its margin is {row.quote('margin', number_format).text}."
    if row.is_filled("adjusted_p_margin"):
        yield f"{capitalized(P_NAMES['adjusted_p_margin'])} is {row.quote('adjusted_p_margin', P_VALUE).text}."
    if row.is_filled("lower") or row.is_filled("upper"):
        bounds = interval(row.quote("lower", number_format).text, row.quote("upper", number_format).text)
        coverage = f", with coverage {row.quote('coverage', '.1%').text}" if row.is_filled("coverage") else ""
        yield f"Joint bounds: {bounds}{coverage}."
    if row.is_filled("note"):
        yield f"Note: {row['note']}."


def _notes(report: Report, rows: Sequence[Row]) -> Iterator[str]:
    if not rows:
        yield "No hypothesis was registered."
        return
    yield HOW_TO_READ
    yield "The p-values are for the claim as stated, and so one-sided unless it says “differs”."
    yield from dict.fromkeys(UNITS[metric] for metric in distinct(rows, "metric") if metric in UNITS)
    if any(row.is_filled("margin") for row in rows):
        yield NEGLIGIBLE
    if "sequential" in distinct(rows, "test"):
        yield "A sequential test's p-value is valid at any look, and does not follow from its standard error."
    if any(rules.draws_own_reference for test, rules in TEST_RULES.items() if test in distinct(rows, "test")):
        yield "Where a test draws a null, the estimate is net of the mean of those draws."
    yield f"The study has {count(int(rows[0].value('families') or 0), 'family', 'families')}."
    if not report.kind.is_registered:
        yield "Only a registered run can test a hypothesis."
