"""What a section is drawn from: the whole `Report`, and each of its panels.

A panel is a set of symbols that the study runs its strategies on. A panel's first finished registered run is
"binding": its results are the study's, whatever a later run finds.
"""

from collections.abc import Callable, Collection, Iterable, Sequence
from datetime import date
from functools import cached_property

from markupsafe import Markup

from prereg.analysis.causality import DOUBTFUL
from prereg.analysis.panel_run import PanelRun
from prereg.analysis.tables.plan_history import PlanHistory
from prereg.artifacts.bundle.contents import Bundle, BundledPanel
from prereg.artifacts.report.blocks import Block, Figure, Heading
from prereg.artifacts.report.cells import Row, Tables, distinct
from prereg.artifacts.report.drawing.canvas import Canvas, boundary_words
from prereg.artifacts.report.listings import Column, listing
from prereg.protocol.ledger.attempts import Attempt
from prereg.protocol.ledger.events import Result
from prereg.protocol.run_kinds import EVIDENCE_MEANINGS, Evidence, weakest
from prereg.protocol.spec.document import Disclosure
from prereg.protocol.spec.frequency import period_end
from prereg.protocol.spec.strategies import TapeStrategy

MOST_DETAILED_PANELS = 6
MOST_DRAWN_STRATEGIES = 20


class Panel:
    """One panel's run, with its rows of the tables.

    Attributes:
        is_later_run: Whether this is a registered run of a panel that already had its binding run.
        drawn_strategies: Those that figures show: the protocol's first, never the best.
    """

    def __init__(self, bundled: BundledPanel, tables: Tables, is_later_run: bool) -> None:
        self.run = bundled.run
        self.notes = bundled.notes
        self.name = self.run.name
        self.protocol = self.run.protocol
        self.is_later_run = is_later_run
        self.drawn_strategies = self.run.strategies[:MOST_DRAWN_STRATEGIES]
        self._tables = tables

    def rows(self, table: str, **matching: str) -> list[Row]:
        """Return the panel's rows of a table that have these values."""
        return self._tables.rows(table, panel=self.name, **matching)

    def drawn_rows(self, table: str, **matching: str) -> list[Row]:
        """Return such rows for the strategies that figures show, in the protocol's order."""
        return [row for name in self.drawn_strategies for row in self.rows(table, strategy=name, **matching)]

    def strategies_in(self, table: str) -> list[str]:
        """Return every strategy that has rows in a table, in the protocol's order."""
        return [name for name in self.run.strategies if self.rows(table, strategy=name)]

    def causality(self, strategy: str) -> str | None:
        """Return whether a strategy used only the past, as a label, or None if it is not one that was run."""
        if strategy not in self.run.causality:
            return None
        return self.run.causality[strategy].label

    def label(self, strategy: str) -> str:
        """Return a strategy's name, with a warning if its results may rest on the future."""
        causality = self.causality(strategy)
        if causality not in DOUBTFUL:
            return strategy
        if isinstance(self.protocol.strategies[strategy], TapeStrategy):
            return f"{strategy} (tape)"
        return f"{strategy} ({causality})"

    @cached_property
    def last_retrospective_day(self) -> date | None:
        """The day after which sessions are prospective, if the panel's results pool both kinds."""
        for row in self.rows("panels"):
            if row.value("prospective_sessions") and row.value("retrospective_sessions"):
                return period_end(self.run.attempt.last_substantive_freeze.date(), self.protocol.data.frequency)
        return None

    def canvas(self, title: str, subtitle: str, strategies: Collection[str] | None = None) -> Canvas:
        """Start a figure that carries the panel's name and evidence label, and marks what is prospective.

        If it shows only some `strategies`, the label is theirs.
        """
        evidence: str = self.run.evidence_of(strategies)
        if self.is_later_run:
            evidence += ", not binding"
        source = f"{self.name}, protocol {self.run.plan.protocol_sha256[:12]}"
        return Canvas(title, subtitle, evidence, source, self.last_retrospective_day)

    def figure(self, name: str, canvas: Canvas, caption: str = "") -> Figure:
        """Finish a figure, as `PANEL.NAME`. No panel or strategy has a dot in its name, so file names cannot clash."""
        return Figure(f"{self.name}.{name}", Markup(canvas.svg()), caption)

    def listing(self, title: str, rows: Sequence[Row], columns: Sequence[Column], folded: bool = False) -> list[Block]:
        """Return a block that lists these rows under the weakest of their labels, or no block if there are none."""
        label = self.run.evidence
        without_live_strategies = self.run.evidence_of(())
        if distinct(rows, "evidence") == [without_live_strategies]:
            label = without_live_strategies
        return listing(title, label, rows, columns, folded=folded)


PanelPart = Callable[[Panel], Iterable[Block]]
"""Gives some of a section's blocks for one panel."""


def list_table(title: str, table: str, columns: Sequence[Column], fold_above: int | None = None) -> PanelPart:
    """Return the part that lists all of a panel's rows of a table, collapsed if they number more than `fold_above`."""

    def part(panel: Panel) -> list[Block]:
        rows = panel.rows(table)
        folded = fold_above is not None and len(rows) > fold_above
        return panel.listing(title, rows, columns, folded)

    return part


class Report:
    """A bundle, arranged for drawing.

    Attributes:
        kind: The kind of the bundle's latest run.
        panels: Every panel in the bundle.
        detailed_panels: The first few. The others get only their main results and their data.
    """

    def __init__(self, bundle: Bundle) -> None:
        self.bundle = bundle
        self.tables = Tables(bundle.sheets)
        self.kind = bundle.runs[-1].attempt.kind
        self.panels = [Panel(panel, self.tables, self._is_later_run(panel.run)) for panel in bundle.panels.values()]
        self.detailed_panels = self.panels[:MOST_DETAILED_PANELS]

    @property
    def boundary_words(self) -> str:
        """What stands under each table if the results pool retrospective and prospective sessions."""
        days = [panel.last_retrospective_day for panel in self.panels if panel.last_retrospective_day]
        return boundary_words(max(days)) if days else ""

    def by_panel(self, *parts: PanelPart, every_panel: bool = False) -> list[Block]:
        """Return the parts' blocks for each detailed panel, or for every one, under its name if there are several."""
        panels = self.panels if every_panel else self.detailed_panels
        blocks: list[Block] = []
        for panel in panels:
            panel_blocks = [block for part in parts for block in part(panel)]
            if panel_blocks and len(panels) > 1:
                blocks.append(Heading(panel.name))
            blocks += panel_blocks
        return blocks

    def evidence_of(self, rows: Sequence[Row]) -> Evidence:
        """Return the weakest label of the bundle and these rows. A verdict can rest on a run in another bundle."""
        return weakest([self.bundle.evidence, *labels_in(rows)])

    def _is_later_run(self, run: PanelRun) -> bool:
        return run.attempt.kind.binds and self.bundle.state.binding[run.name] is not run.attempt


def labels_in(rows: Sequence[Row]) -> list[Evidence]:
    """Return the evidence labels that some rows carry."""
    cells = distinct(rows, "evidence")
    return [label for label in EVIDENCE_MEANINGS if label in cells]


def disclosures(bundle: Bundle) -> tuple[Disclosure, Disclosure]:
    """Return the disclosure from before the data, which stands, and the latest, which is an addendum if it differs."""
    plans = PlanHistory.of(bundle.state, bundle.frozen_plans or [bundle.plan]).plans
    return plans[0].protocol.disclosure, plans[-1].protocol.disclosure


def attempts_in(bundle: Bundle) -> dict[str, Attempt]:
    """Return the runs that the bundle's panels come from, by their ids, earliest first."""
    return {run.attempt.start.run: run.attempt for run in bundle.runs}


def cached_tapes(attempt: Attempt) -> int:
    """Return how many tapes of Python rules a run took from the author's cache."""
    return attempt.end.cached_tapes if isinstance(attempt.end, Result) else 0


def cached_fits(attempt: Attempt) -> int:
    """Return how many model fits a run took from the author's cache."""
    return attempt.end.cached_fits if isinstance(attempt.end, Result) else 0
