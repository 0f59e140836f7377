"""The tables of a live record: how many decisions were on time, and the accounts that must not be pooled."""

from collections import Counter
from collections.abc import Iterator, Sequence

from prereg.artifacts.export.paper.samples import Sample, percent
from prereg.artifacts.export.paper.table import Columns, Entry, Table
from prereg.artifacts.report.cells import Row, distinct
from prereg.artifacts.report.header.live import ALWAYS_COUNTED
from prereg.artifacts.report.listings import by_strategy_and_seed, strategy_and_seed
from prereg.artifacts.report.outcomes import RETURN, SHARPE
from prereg.artifacts.report.wording import capitalized

_ON_DECISIONS = (
    "Each decision's weights were to be committed, and stamped by a third party, before they were traded. A decision "
    "is on time if its timestamp token is dated before its fill. Only an audit with the authority's certificate checks "
    "who signed it. Stamps cannot exclude a parallel record that is not shown."
)
_NET = "Figures are net of costs. The Sharpe ratio is annual, and in excess of cash."


def decisions(sample: Sample) -> Iterator[Table]:
    """Yield the table that counts each strategy's decisions by their status."""
    rows = sample.rows("commitments")
    if not rows:
        return
    statuses = list(dict.fromkeys([*ALWAYS_COUNTED, *distinct(rows, "status")]))
    entries = []
    for label, own in by_strategy_and_seed(rows).items():
        counts = Counter(row["status"] for row in own)
        cells = [f"{len(own):,}", *(f"{counts[status]:,}" for status in statuses)]
        sealed = sum(row["revealed"] == "no" for row in own)
        remarks = [f"Commitments whose weights are not revealed: {sealed:,}."] if sealed else []
        entries.append(Entry(label=label, cells=cells, remarks=remarks, evidence=own[0]["evidence"]))
    headings = ("", "Decisions", *(capitalized(status.replace("_", " ")) for status in statuses))
    yield sample.table(
        f"live.{sample.panel.name}", "The live record", rows, [Columns(headings, entries)], _ON_DECISIONS
    )


def accounts_apart(sample: Sample) -> Iterator[Table]:
    """Yield the table of the sessions after the freeze, and that of a rule whose committed weights differ."""
    panel = sample.panel
    if rows := sample.rows("prospective_results"):
        notes = f"Prospective sessions came after the plan was frozen, and retrospective ones did not. {_NET}"
        title = "Performance before and after the freeze"
        yield sample.table(f"prospective.{panel.name}", title, rows, [_accounts(sample, rows, "part")], notes)
    if rows := sample.rows("committed_accounts"):
        notes = f"On these prices the rule gives other weights than were committed. Verdicts rest on the rule. {_NET}"
        title = "Performance of the rule, and of the committed weights"
        yield sample.table(f"committed.{panel.name}", title, rows, [_accounts(sample, rows, "account")], notes)


def _accounts(sample: Sample, rows: Sequence[Row], label_column: str) -> Columns:
    entries = []
    for row in rows:
        cells = [
            row.quote("sessions", ",.0f").text,
            percent(row, "total_return"),
            percent(row, RETURN.column),
            SHARPE.quote(row).text,
            percent(row, "max_drawdown", places=1),
        ]
        group = sample.panel.label(row["strategy"]) + strategy_and_seed(row).removeprefix(row["strategy"])
        entries.append(Entry(label=capitalized(row[label_column]), cells=cells, group=group, evidence=row["evidence"]))
    headings = ("", "Sessions", "Total\nreturn (%)", "Mean return\n(% a year)", "Sharpe\nratio", "Drawdown\n(%)")
    return Columns(headings, entries)
