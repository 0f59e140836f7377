"""The tables of sorts and of Fama-MacBeth regressions. The report lays them out, and this gives them their notes."""

from collections.abc import Iterator
from dataclasses import replace

from prereg.artifacts.export.paper.samples import Sample
from prereg.artifacts.export.paper.table import Columns, Entry, Table
from prereg.artifacts.export.plan.strategies import strategy_sentences
from prereg.artifacts.report.cells import grouped
from prereg.artifacts.report.paper_tables import PaperTable
from prereg.artifacts.report.slope_tables import slope_table
from prereg.artifacts.report.sort_tables import sort_table


def sorts(sample: Sample) -> Iterator[Table]:
    """Yield the table of each sort's groups."""
    panel = sample.panel
    for strategy, rows in grouped(sample.rows("sort_returns"), "strategy").items():
        laid_out = sort_table(rows)
        design = " ".join(strategy_sentences(strategy, panel.protocol))
        title = f"Portfolios sorted for {panel.label(strategy)}"
        notes = f"Returns and alphas are in percent. {laid_out.notes}"
        yield sample.table(f"sort.{panel.name}.{strategy}", title, rows, _parts(laid_out), notes, design)


def slopes(sample: Sample) -> Iterator[Table]:
    """Yield the table of the Fama-MacBeth regressions."""
    rows = sample.rows("fama_macbeth")
    if rows:
        laid_out = slope_table(rows)
        name = f"slopes.{sample.panel.name}"
        yield sample.table(name, "Fama-MacBeth regressions", rows, _parts(laid_out), laid_out.notes)


def _parts(table: PaperTable) -> list[Columns]:
    parts = []
    for part in table.parts():
        entries: list[Entry] = []
        for line in part.lines:
            cells = [cell.text.removesuffix("%") if cell else "" for cell in line.cells]
            if line.label:
                entries.append(Entry(label=line.label, cells=cells))
            else:
                entries[-1] = replace(entries[-1], beneath=[f"({cell})" if cell else "" for cell in cells])
        parts.append(Columns(("", *part.headings), entries))
    return parts
