"""The section of a rehearsal's report on the effects that the design could detect."""

from collections.abc import Iterator

from prereg.artifacts.report.blocks import Block, Note, Section
from prereg.artifacts.report.context import Panel, Report
from prereg.artifacts.report.listings import (
    Column,
    interval_column,
    metric_column,
    number_column,
    quote_interval,
    text_column,
)
from prereg.artifacts.report.wording import metric_format, metric_name

_MOST_UNFOLDED_EFFECTS = 40
_COLUMNS = (
    text_column("Test", "name"),
    Column("Metric", lambda row: metric_name(row["metric"])),
    number_column("Level", "level", ".3f"),
    metric_column("Standard error", "standard_error"),
    metric_column("Smallest detectable effect", "smallest_detectable_effect"),
    Column(
        "Its range",
        lambda row: quote_interval(row, "effect_low", "effect_high", metric_format(row["metric"])),
        numeric=True,
    ),
    interval_column("Range of its power", "power_low", "power_high", ".0%"),
    number_column("Markets", "markets", ",.0f"),
)


def detectable_effects(report: Report) -> Section:
    """List the smallest effect that each test could detect. Only a rehearsal writes that table."""
    lead = (
        "The smallest true effect that each test would detect four times in five, as a median over simulated markets. "
        "A range spans 95% of the markets, or all of them if they are fewer than 40, and few markets make it too "
        "narrow. If the effect that you expect is smaller, change the design before you freeze it."
    )
    return Section("detectable", "What the design could detect", lead, report.by_panel(_tables))


def _tables(panel: Panel) -> Iterator[Block]:
    of_hypotheses = panel.rows("detectable_effects", kind="hypothesis")
    of_switches = panel.rows("detectable_effects", kind="contrast")
    if panel.notes.market and (of_hypotheses or of_switches):
        yield Note(f"Simulated with {panel.notes.market}.")
    yield from panel.listing("Hypotheses", of_hypotheses, _COLUMNS)
    folded = bool(of_hypotheses) or len(of_switches) > _MOST_UNFOLDED_EFFECTS
    yield from panel.listing("Effects of the switches", of_switches, _COLUMNS, folded)


SECTIONS = {10: detectable_effects}
