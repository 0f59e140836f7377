"""The section on trading costs: returns before and after them, and Sharpe ratios at other levels of cost."""

from collections.abc import Iterator

from prereg.artifacts.report.abridging import evenly_spaced
from prereg.artifacts.report.blocks import Block, Section
from prereg.artifacts.report.cells import Row
from prereg.artifacts.report.context import Panel, Report
from prereg.artifacts.report.drawing.canvas import Key
from prereg.artifacts.report.drawing.forest import Estimate, Interval, draw_forest
from prereg.artifacts.report.drawing.heatmap import Tile, TileRow, draw_heatmap
from prereg.artifacts.report.drawing.palette import BLUE, ORANGE
from prereg.artifacts.report.outcomes import RETURN, SHARPE
from prereg.protocol.spec.execution import BASELINE, Variant

_MOST_LEVELS = 6
_STRONGEST_SHADE = 0.6


def costs(report: Report) -> Section:
    """Draw gross against net returns, and Sharpe ratios by cost level if several were registered."""
    lead = "How much of each strategy's return its costs take, and its Sharpe ratio at other registered cost levels."
    return Section("costs", "Gross against net", lead, report.by_panel(_gross_against_net, _sharpe_by_cost))


def _cost_variants(panel: Panel) -> list[Variant]:
    """Return the baseline and the variants that differ from it in cost alone, cheapest first."""
    variants = [
        variant
        for variant in panel.protocol.variants
        if variant.name in (BASELINE, "zero_cost") or variant.name.startswith("cost_")
    ]
    return sorted(variants, key=lambda variant: variant.cost_bps)


def _gross_against_net(panel: Panel) -> Iterator[Block]:
    """Draw each net return beside the gross one, which comes from a free variant if there is one."""
    rows = panel.drawn_rows("family_summary", variant=BASELINE)
    if not rows:
        return
    cheapest = _cost_variants(panel)[0]
    is_free = cheapest.cost_bps == 0
    estimates = []
    for row in rows:
        net = RETURN.value(row)
        gross = _return_under(panel, row["strategy"], cheapest) if is_free else _with_costs_added_back(panel, row)
        label = panel.label(row["strategy"])
        estimates.append(Estimate(label, net, RETURN.quote(row), Interval(net, gross), ticks=[gross]))

    cost_bps = panel.protocol.execution.cost_bps
    canvas = panel.canvas("Gross against net", f"{RETURN.title} at {cost_bps:g} bp on buys plus sells, and without")
    gross_label = "at no cost" if is_free else "with all costs added back"
    canvas.legend([Key("dot", BLUE, "net"), Key("tick", ORANGE, gross_label)])
    draw_forest(canvas, estimates, RETURN.unit)
    yield panel.figure("gross-net", canvas)


def _return_under(panel: Panel, strategy: str, variant: Variant) -> float | None:
    rows = panel.rows("family_summary", strategy=strategy, variant=variant.name)
    return RETURN.value(rows[0]) if rows else None


def _with_costs_added_back(panel: Panel, baseline: Row) -> float | None:
    """Return a baseline's annual return plus its annualised costs, or None if its row lacks a number for that."""
    net = RETURN.value(baseline)
    total_cost = baseline.value("arithmetic_cost_drag")
    sessions = baseline.value("observations")
    if net is None or total_cost is None or sessions is None or sessions < 1:
        return None
    return net + total_cost / sessions * panel.protocol.data.sessions_per_year


def _sharpe_by_cost(panel: Panel) -> Iterator[Block]:
    levels = evenly_spaced(_cost_variants(panel), _MOST_LEVELS)
    if len(levels) < 2 or not panel.drawn_strategies:
        return
    rows_by_strategy = {
        name: [row for level in levels for row in panel.rows("family_summary", strategy=name, variant=level.name)]
        for name in panel.drawn_strategies
    }
    sizes = [abs(SHARPE.value(row) or 0) for rows in rows_by_strategy.values() for row in rows]
    largest = max(sizes, default=0) or 1
    tile_rows = []
    for name, rows in rows_by_strategy.items():
        tiles = [Tile(_STRONGEST_SHADE * (SHARPE.value(row) or 0) / largest, SHARPE.quote(row)) for row in rows]
        tile_rows.append(TileRow(panel.label(name), tiles))

    canvas = panel.canvas("Sharpe ratio by cost level", "Blue is above zero, and orange below")
    draw_heatmap(canvas, [f"{level.cost_bps:g} bp" for level in levels], tile_rows)
    yield panel.figure("cost-levels", canvas)


SECTIONS = {90: costs}
