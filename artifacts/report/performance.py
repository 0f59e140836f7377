"""What the strategies earned: baselines, growth, costs and seeds."""

from collections.abc import Iterator, Sequence

from prereg.artifacts.report import charts, scales
from prereg.artifacts.report.blocks import (
    MOST_STRATEGIES,
    Block,
    Column,
    Panel,
    Section,
    breakable,
    by_panel,
    cut_short,
    spread,
)
from prereg.artifacts.report.canvas import BLUE, GREY, ORANGE, Legend, Point
from prereg.artifacts.report.cells import Row
from prereg.artifacts.report.charts import Curve, Estimate
from prereg.artifacts.report.scales import Unit
from prereg.protocol.spec.execution import BASELINE
from prereg.protocol.spec.inference import BUY_AND_HOLD

RETURN, SHARPE = "annualized_arithmetic_return", "cash_excess_sharpe"
STRATEGY = Column("Strategy", "strategy")
# Each outcome's column, its short name, its title, its unit and its format.
OUTCOMES: tuple[tuple[str, str, str, Unit, str], ...] = (
    (RETURN, "return", "Annual return", "%", ".2%"),
    (SHARPE, "sharpe", "Sharpe ratio", "f", ".2f"),
)
_SUMMARY = (
    Column("Annual return", RETURN, ".2%"),
    Column("Sharpe", SHARPE, ".2f"),
    Column("CAGR", "cagr", ".2%"),
    Column("Volatility", "annualized_volatility", ".1%"),
    Column("Deepest drawdown", "max_drawdown", ".1%"),
    Column("Turnover a year", "annualized_one_way_turnover", ".1f"),
    Column("Gross exposure", "mean_risky_exposure", ".0%"),
)


def results(panels: Sequence[Panel]) -> Section:
    """Every baseline beside buy-and-hold."""
    lead = (
        "Each strategy under the registered conventions, net of costs. A return is the annualised arithmetic mean, and "
        "a Sharpe ratio is in excess of cash. A strategy with several seeds shows the mean of their figures. "
        "Buy-and-hold starts from equal weights and is description only."
    )
    return Section("results", "Results", lead, by_panel(panels, _baselines, _summary))


def growth(panels: Sequence[Panel]) -> Section:
    """Wealth and drawdown over time."""
    lead = (
        "The value of 1 at each month's end, on a logarithmic scale, and the deepest drawdown within each month. A "
        "panel's figures share their scales. The comparator, where one was registered, spreads the strategy's own net "
        "exposure equally over the panel, on the same dates and at the same cost."
    )
    return Section("growth", "Growth and drawdown", lead, by_panel(panels, _growth))


def costs(panels: Sequence[Panel]) -> Section:
    """Gross against net."""
    lead = "How much of each strategy's return its costs take, and its Sharpe ratio at other registered cost levels."
    return Section("costs", "Gross against net", lead, by_panel(panels, _gross_and_net, _cost_levels))


def seeds(panels: Sequence[Panel]) -> Section:
    """How far seeds disagree."""
    lead = "The same strategy on the same prices, with only its random seed changed. No interval includes this."
    return Section("seeds", "Seed dispersion", lead, by_panel(panels, _seeds))


def _baselines(panel: Panel) -> Iterator[Block]:
    rows = panel.of_strategies("baseline_intervals")
    for column, name, title, unit, form in OUTCOMES if rows else ():
        ends = f"{name}_ci_95_lower", f"{name}_ci_95_upper"
        lines = [
            Estimate(
                panel.named(r["strategy"]), r.value(column), r.quote(column, form), (r.value(ends[0]), r.value(ends[1]))
            )
            for r in rows
        ]
        lines += [
            Estimate("buy and hold", row.value(column), row.quote(column, form), filled=False)
            for row in panel.rows(BUY_AND_HOLD)
        ]
        canvas = panel.canvas(title, "Net of costs, with 95% bootstrap intervals, not adjusted for multiple testing")
        charts.forest(canvas, lines, unit)
        yield panel.figure(f"baseline-{name}", canvas)
    yield from cut_short(len(panel.run.strategies), MOST_STRATEGIES, "strategies", "family_summary")


def _summary(panel: Panel) -> list[Block]:
    rows = [
        row for name in panel.run.strategies for row in panel.rows("family_summary", strategy=name, variant=BASELINE)
    ]
    passive = panel.rows(BUY_AND_HOLD)
    columns = [
        Column("Strategy", lambda row: "buy and hold" if row in passive else breakable(panel.named(row["strategy"]))),
        *_SUMMARY,
    ]
    if any(row["note"] for row in rows + passive):
        columns.append(Column("Note", "note"))
    return panel.listing("Baselines", "family_summary", columns, rows + passive)


def series(rows: Sequence[Row], across: str, up: str) -> list[Point]:
    """Points over time."""
    pairs = [(scales.day_of(row[across]), row.value(up)) for row in rows]
    return [(day, value) for day, value in pairs if day is not None and value is not None]


def _growth(panel: Panel) -> Iterator[Block]:
    keys = [(name, variant) for name in panel.strategies for variant in (BASELINE, "costed_comparator")]
    rows = {key: panel.rows("growth", strategy=key[0], variant=key[1]) for key in [*keys, (BUY_AND_HOLD, BASELINE)]}
    navs = {key: series(own, "date", "nav") for key, own in rows.items()}
    falls = {key: series(own, "date", "deepest_drawdown") for key, own in rows.items()}
    for start in (scales.day_of(row["first_session"]) for row in panel.rows("panels")):
        navs = {key: [(start, 1.0), *points] if points and start else points for key, points in navs.items()}
    days = scales.calendar(day for points in navs.values() for day, _ in points)
    wealth = scales.logarithmic(nav for points in navs.values() for _, nav in points)
    depth = scales.linear([0, *(fall for points in falls.values() for _, fall in points)], "%", 3)
    for name in panel.strategies:
        canvas = panel.canvas(panel.named(name), "Growth of 1 (above) and drawdown (below)")
        compared: Legend = [("dashed", ORANGE, "comparator")] if navs[name, "costed_comparator"] else []
        canvas.legend([("line", BLUE, "strategy"), *compared, ("thin", GREY, "buy and hold")])
        for points, axis, height in ((navs, wealth, 130), (falls, depth, 56)):
            curves = [
                Curve(points[BUY_AND_HOLD, BASELINE], GREY, 1),
                Curve(points[name, "costed_comparator"], ORANGE, 1.2, dashed=True),
                Curve(points[name, BASELINE]),
            ]
            charts.lines(canvas, curves, days, axis, height, labelled=points is falls)
        yield panel.figure(f"growth.{name}", canvas)


def _levels(panel: Panel) -> dict[str, float]:
    """The variants that differ from the baseline in cost alone, cheapest first."""
    own = [v for v in panel.protocol.variants if v.name in (BASELINE, "zero_cost") or v.name.startswith("cost_")]
    return {variant.name: variant.cost_bps for variant in sorted(own, key=lambda variant: variant.cost_bps)}


def _gross_and_net(panel: Panel) -> Iterator[Block]:
    free = next((name for name, bps in _levels(panel).items() if not bps), None)
    lines = []
    for row in panel.of_strategies("family_summary", variant=BASELINE):
        net, paid, sessions = (row.value(column) for column in (RETURN, "arithmetic_cost_drag", "observations"))
        gross = None
        if free:
            same = panel.rows("family_summary", strategy=row["strategy"], variant=free)
            gross = same[0].value(RETURN) if same else None
        elif net is not None and paid is not None and sessions and sessions >= 1:
            gross = net + paid / sessions * panel.protocol.data.sessions_per_year
        lines.append(Estimate(panel.named(row["strategy"]), net, row.quote(RETURN, ".2%"), (net, gross), ticks=[gross]))
    if lines:
        cost = panel.protocol.execution.cost_bps
        canvas = panel.canvas("Gross against net", f"Annual return at {cost:g} bp on buys plus sells, and without")
        canvas.legend([("dot", BLUE, "net"), ("tick", ORANGE, "at no cost" if free else "with all costs added back")])
        charts.forest(canvas, lines, "%")
        yield panel.figure("gross-net", canvas)


def _cost_levels(panel: Panel) -> Iterator[Block]:
    levels = spread(list(_levels(panel).items()), 6)
    if len(levels) > 1 and panel.strategies:
        rows = {
            name: [row for variant, _ in levels for row in panel.rows("family_summary", strategy=name, variant=variant)]
            for name in panel.strategies
        }
        largest = max((abs(row.value(SHARPE) or 0) for own in rows.values() for row in own), default=0) or 1
        tiles = [
            (
                panel.named(name),
                [charts.Tile(0.6 * (row.value(SHARPE) or 0) / largest, row.quote(SHARPE, ".2f")) for row in own],
            )
            for name, own in rows.items()
        ]
        canvas = panel.canvas("Sharpe ratio by cost level", "Blue is above zero, and orange below")
        charts.matrix(canvas, [f"{bps:g} bp" for _, bps in levels], tiles)
        yield panel.figure("cost-levels", canvas)


def _seeds(panel: Panel) -> Iterator[Block]:
    for column, name, title, unit, form in OUTCOMES:
        lines = []
        for row in panel.of_strategies("seed_dispersion", variant=BASELINE, metric=column):
            own = panel.rows("seed_variant_metrics", strategy=row["strategy"], variant=BASELINE)
            ticks = [seed.value(column) for seed in own]
            lines.append(Estimate(row["strategy"], row.value("mean"), row.quote("mean", form), ticks=ticks))
        if lines:
            canvas = panel.canvas(f"{title} by seed", "Under the baseline's conventions")
            canvas.legend([("dot", BLUE, "mean"), ("tick", ORANGE, "one seed")])
            charts.forest(canvas, lines, unit, reference=None)
            yield panel.figure(f"seeds-{name}", canvas)
