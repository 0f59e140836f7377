"""The sessions that a table is about: all of a panel's, or those of one window."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from prereg.analysis.tables.windows import BY_WINDOW
from prereg.artifacts.export.paper.table import Columns, Table
from prereg.artifacts.report.cells import UNDEFINED, Row
from prereg.artifacts.report.context import Panel, labels_in
from prereg.artifacts.report.drawing.canvas import boundary_words
from prereg.protocol.run_kinds import weakest
from prereg.protocol.spec.frequency import count_of_sessions


@dataclass(frozen=True)
class Sample:
    """A panel, on all its sessions or on the named window's."""

    panel: Panel
    window: str | None = None

    def rows(self, table: str, **matching: str) -> list[Row]:
        """Return the rows of a table, or of its counterpart by window, that have these values."""
        if self.window is None:
            return self.panel.rows(table, **matching)
        return self.panel.rows(table + BY_WINDOW, window=self.window, **matching)

    def table(
        self, name: str, title: str, rows: Sequence[Row], parts: Sequence[Columns], notes: str, design: str = ""
    ) -> Table:
        """Return a table of these rows, under their weakest label, with notes that end by stating the sample."""
        if len(self.panel.protocol.panels) > 1:
            title += f", on {self.panel.name}"
        if self.window:
            name += f".{self.window}"
            title += f", in the window “{self.window}”"
        evidence = weakest(labels_in(rows) or [self.panel.run.evidence])
        return Table(
            name=name, title=title, parts=parts, design=design, notes=[notes, *self.sentences()], evidence=evidence
        )

    def sentences(self) -> Iterator[str]:
        """Say which sessions these are, and anything about them that a reader would not assume."""
        panel = self.panel
        yield from self._dates()
        if panel.last_retrospective_day:
            yield f"{boundary_words(panel.last_retrospective_day)}."
        if not panel.run.has_market_prices and panel.run.evidence != "rehearsal":  # That label says so.
            yield "Its prices are simulated."
        if panel.protocol.is_to_date:
            yield f"These are results to date, of a study that ends on {panel.protocol.whole.data.end}."
        if panel.is_later_run:
            yield "The run on that sample is not the panel's first, so it does not bind."

    def _dates(self) -> Iterator[str]:
        protocol = self.panel.protocol
        if self.window:
            window = protocol.windows[self.window]
            yield f"The window runs from {window.start} to {window.end}, on the panel {self.panel.name}."
            return
        for row in self.panel.rows("panels"):
            if sessions := row.value("evaluation_sessions"):
                length = count_of_sessions(int(sessions), protocol.data.frequency)
                dates = f"{row['first_session']} to {row['last_session']}"
                yield f"The panel {self.panel.name} has {length}, from {dates}."


def interval(lower: str, upper: str) -> str:
    """Return two cells as `[lower, upper]`, or as one blank if neither is defined."""
    return UNDEFINED if lower == upper == UNDEFINED else f"[{lower}, {upper}]"


def percent(row: Row, column: str, places: int = 2) -> str:
    """Return a cell in percent, without the sign, which the table's heading or notes give."""
    return row.quote(column, f".{places}%").text.removesuffix("%")
