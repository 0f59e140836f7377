"""The sections that follow from the study's ledger: its deviations from the first plan, and its timeline."""

from prereg.artifacts.report.abridging import excerpt
from prereg.artifacts.report.blocks import ColumnHeading, Listing, Note, Section
from prereg.artifacts.report.cells import Row
from prereg.artifacts.report.context import Report
from prereg.artifacts.report.listings import Column, listing
from prereg.artifacts.report.markup import Words, breakable, html
from prereg.artifacts.report.wording import utc_time
from prereg.artifacts.timeline import Moment, timeline

_MOST_DEVIATIONS = 500
_MOST_MOMENTS = 300
_LONGEST_CELL = 2_000
_ROUTINE_EVENTS = ("request", "refusal", "retrieval", "commitment", "stamp")
"""These can be many, and must not crowd a freeze or a result out of the timeline."""
_TIMELINE_HEADINGS = (
    ColumnHeading("Entry", numeric=True),
    ColumnHeading("Time", numeric=False),
    ColumnHeading("Event", numeric=False),
    ColumnHeading("What happened", numeric=False),
)


def deviations(report: Report) -> Section:
    """List what changed, why and when."""
    lead = (
        "This list comes from the ledger, and not from the author. The evidence label changes from registered to "
        "deviated if a parameter or code is amended after any price was read, if a file stands in for the provider, or "
        "if the prices differ from those first read. A live strategy is also deviated if a decision was not on time. "
        "Another version of the software, or of one of its methods, is listed but leaves the label as it is."
    )
    columns = [
        Column("What", _what_deviated),
        Column("Before", lambda row: _prose(row["before"])),
        Column("After", lambda row: _prose(row["after"])),
        Column("Why", lambda row: _prose(row["reason"])),
        Column("When", lambda row: html("<b>{}</b><small><time>{}</time></small>", row.quote("timing"), row["time"])),
    ]
    rows = report.tables.rows("deviations")
    if rows:
        title = "Each departure from the first plan"
        blocks = listing(title, report.bundle.evidence, rows, columns, most_rows=_MOST_DEVIATIONS)
    elif "deviations" in report.tables:
        blocks = [Note("There are none.")]
    else:
        blocks = [Note("The bundle has no table of deviations.")]
    return Section("deviations", "Deviations", lead, blocks, wordy=True)


def _what_deviated(row: Row) -> Words:
    kind = row["kind"].replace("_", " ")
    if row.is_filled("panel"):
        kind += f" on {row['panel']}"
    return html("{}<small>{}</small>", breakable(row["what"]), kind)


def _prose(text: str) -> Words:
    return html('<div class="prose">{}</div>', excerpt(text, _LONGEST_CELL))


def ledger_timeline(report: Report) -> Section:
    """List the ledger's entries in words. If they are too many, routine ones are the first to be left out."""
    lead = (
        "Every freeze, refusal, start and result, up to this bundle. Cached fits and successful requests are left out."
    )
    moments = list(timeline(report.bundle.state))
    routine_last = sorted(moments, key=lambda moment: moment.kind in _ROUTINE_EVENTS)
    shown = sorted(routine_last[:_MOST_MOMENTS], key=lambda moment: moment.number)
    table = Listing(
        title="The ledger",
        evidence=report.bundle.evidence,
        source="study/ledger.jsonl",
        headings=_TIMELINE_HEADINGS,
        rows=[_timeline_cells(moment) for moment in shown],
        rows_left_out=len(moments) - len(shown),
    )
    return Section("timeline", "Timeline", lead, [table], wordy=True)


def _timeline_cells(moment: Moment) -> list[Words]:
    return [str(moment.number), html("<time>{}</time>", utc_time(moment.time)), moment.kind, _prose(moment.text)]


SECTIONS = {150: deviations, 170: ledger_timeline}
