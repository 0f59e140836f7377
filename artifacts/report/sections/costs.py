"""The section on trading costs: returns before and after them, Sharpe ratios at other levels, and capacity."""

from collections.abc import Iterator, Mapping

from prereg.artifacts.report import cost_wording
from prereg.artifacts.report.abridging import evenly_spaced
from prereg.artifacts.report.blocks import Block, Section
from prereg.artifacts.report.cells import Row
from prereg.artifacts.report.context import Panel, Report, list_table
from prereg.artifacts.report.drawing.canvas import Key
from prereg.artifacts.report.drawing.forest import Estimate, Interval, draw_forest
from prereg.artifacts.report.drawing.heatmap import Tile, TileRow, draw_heatmap
from prereg.artifacts.report.drawing.palette import BLUE, ORANGE
from prereg.artifacts.report.listings import STRATEGY, number_column, text_column
from prereg.artifacts.report.number_formats import MONEY
from prereg.artifacts.report.outcomes import RETURN, SHARPE
from prereg.protocol.spec.costs import range_bps
from prereg.protocol.spec.execution import BASELINE, ZERO_IMPACT, Variant

_MOST_LEVELS = 6
_STRONGEST_SHADE = 0.6
_MOST_UNFOLDED_ROWS = 24
_CAPACITY_COLUMNS = (
    STRATEGY,
    text_column("Against", "against"),
    number_column("Edge before impact", "edge_before_impact", "+.2%"),
    number_column("Impact takes", "impact_drag", ".2%"),
    number_column("At a capital of", "capital", MONEY),
    number_column("Edge is gone at", "break_even_capital", MONEY),
)


def costs(report: Report) -> Section:
    """Draw gross against net returns, and Sharpe ratios by cost level if several were registered."""
    lead = "How much of each strategy's return its costs take, and its Sharpe ratio at other registered cost levels."
    if "capacity" in report.tables:
        lead += (
            " Market impact is charged at each of those levels. It grows with the square root of capital, which gives "
            "the capital at which the mean annual edge is gone. That is an extrapolation from one estimate of the "
            "edge, so read it as an order of magnitude."
        )
    capacity = list_table("Capacity", "capacity", _CAPACITY_COLUMNS, _MOST_UNFOLDED_ROWS)
    blocks = report.by_panel(_gross_against_net, _sharpe_by_cost, _sharpe_by_capital, capacity)
    return Section("costs", "Gross against net", lead, blocks)


def _cost_variants(panel: Panel) -> list[Variant]:
    """Return the baseline and the variants that differ from it in `cost_bps` alone, by their highest rate."""
    variants = [
        variant
        for variant in panel.protocol.variants
        if variant.name in (BASELINE, "zero_cost") or variant.name.startswith("cost_")
    ]
    return sorted(variants, key=lambda variant: max(range_bps(variant.cost_bps)))


def _gross_against_net(panel: Panel) -> Iterator[Block]:
    """Draw each net return beside the gross one, which comes from a free variant if there is one."""
    rows = panel.drawn_rows("family_summary", variant=BASELINE)
    if not rows:
        return
    cheapest = _cost_variants(panel)[0]
    is_free = cheapest.cost_bps == 0 and not _has_further_costs(cheapest)
    estimates = []
    for row in rows:
        net = RETURN.value(row)
        gross = _return_under(panel, row["strategy"], cheapest) if is_free else _with_costs_added_back(panel, row)
        label = panel.label(row["strategy"])
        estimates.append(Estimate(label, net, RETURN.quote(row), Interval(net, gross), ticks=[gross]))

    baseline = panel.protocol.baseline
    charged = f"at {cost_wording.rate(baseline.cost_bps)} on buys plus sells"
    if _has_further_costs(baseline) or isinstance(baseline.cost_bps, str):
        charged = "with the registered costs"
    canvas = panel.canvas("Gross against net", f"{RETURN.title} {charged}, and without")
    gross_label = "at no cost" if is_free else "with all costs added back"
    canvas.legend([Key("dot", BLUE, "net"), Key("tick", ORANGE, gross_label)])
    draw_forest(canvas, estimates, RETURN.unit)
    yield panel.figure("gross-net", canvas)


def _has_further_costs(variant: Variant) -> bool:
    """Return whether a variant pays anything beside its `cost_bps`."""
    return bool(variant.impact or variant.borrow_bps_per_year or variant.financing_bps_per_year)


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
    headings = {}
    for variant in _cost_variants(panel):
        is_expression = isinstance(variant.cost_bps, str)
        headings[variant.name] = "as registered" if is_expression else cost_wording.rate(variant.cost_bps)
    return _sharpe_by_level(panel, "cost-levels", "Sharpe ratio by cost level", headings)


def _sharpe_by_capital(panel: Panel) -> Iterator[Block]:
    capitals = {
        variant.name: variant.impact.capital
        for variant in panel.protocol.variants
        if variant.impact and (variant.name == BASELINE or variant.name.startswith("capital_"))
    }
    headings = {name: cost_wording.capital(capitals[name]) for name in sorted(capitals, key=capitals.__getitem__)}
    return _sharpe_by_level(panel, "capital-levels", "Sharpe ratio by capital", {ZERO_IMPACT: "no impact", **headings})


def _sharpe_by_level(panel: Panel, figure: str, title: str, headings: Mapping[str, str]) -> Iterator[Block]:
    """Draw each strategy's Sharpe ratio under some variants. `headings` has a column's heading for each one's name."""
    levels = evenly_spaced(list(headings), _MOST_LEVELS)
    if len(levels) < 2 or not panel.drawn_strategies:
        return
    rows_by_strategy = {
        name: [row for level in levels for row in panel.rows("family_summary", strategy=name, variant=level)]
        for name in panel.drawn_strategies
    }
    sizes = [abs(SHARPE.value(row) or 0) for rows in rows_by_strategy.values() for row in rows]
    largest = max(sizes, default=0) or 1
    tile_rows = []
    for name, rows in rows_by_strategy.items():
        tiles = [Tile(_STRONGEST_SHADE * (SHARPE.value(row) or 0) / largest, SHARPE.quote(row)) for row in rows]
        tile_rows.append(TileRow(panel.label(name), tiles))

    canvas = panel.canvas(title, "Blue is above zero, and orange below")
    draw_heatmap(canvas, [headings[level] for level in levels], tile_rows)
    yield panel.figure(figure, canvas)


SECTIONS = {90: costs}
