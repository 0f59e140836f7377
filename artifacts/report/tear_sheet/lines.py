"""The portfolios that a strategy's curves show, with their names and styles."""

from collections.abc import Sequence
from itertools import cycle
from typing import Literal, NamedTuple

from prereg.analysis.tear_sheets import Portfolio, benchmark_of
from prereg.artifacts.report.benchmarks import benchmark_label
from prereg.artifacts.report.cells import Row, distinct
from prereg.artifacts.report.context import Panel
from prereg.artifacts.report.drawing.canvas import Key, Point
from prereg.artifacts.report.drawing.palette import BLUE, FURTHER_LINES, ORANGE
from prereg.artifacts.report.drawing.plots import Curve
from prereg.artifacts.report.drawing.text_metrics import fit_text
from prereg.protocol.design import benchmarks_of
from prereg.protocol.spec.execution import BASELINE
from prereg.protocol.spec.inference import BUY_AND_HOLD

_WIDTHS = {"line": 1.7, "dashed": 1.2, "thin": 1}
_WIDEST_LABEL = 260


class Line(NamedTuple):
    """One portfolio, as every figure of a tear sheet draws it."""

    portfolio: Portfolio
    label: str
    style: Literal["line", "dashed", "thin"]
    colour: str

    @property
    def key(self) -> Key:
        """Its entry in a legend."""
        return Key(self.style, self.colour, fit_text(self.label, _WIDEST_LABEL, 10))

    def curve(self, points: Sequence[Point]) -> Curve:
        """Return these points in its style."""
        return Curve(points, self.colour, _WIDTHS[self.style], dashed=self.style == "dashed")


def lines_of(panel: Panel, strategy: str) -> list[Line]:
    """Return a strategy's line, then its benchmark's, then its comparator's and every passive portfolio's."""
    benchmark = benchmark_of(panel.run, strategy)
    variants = distinct(panel.rows("growth", strategy=strategy), "variant")
    others = [Portfolio(strategy, variant) for variant in variants if variant != BASELINE]
    passive = map(Portfolio, benchmarks_of(panel.protocol, panel.name))
    others += [portfolio for portfolio in passive if rows_of(panel, "growth", portfolio)]
    lines = [
        Line(Portfolio(strategy), "strategy", "line", BLUE),
        Line(benchmark, f"benchmark: {name_of(panel, benchmark, strategy)}", "dashed", ORANGE),
    ]
    colours = cycle(FURTHER_LINES)
    for portfolio in others:
        if portfolio != benchmark:
            lines.append(Line(portfolio, name_of(panel, portfolio, strategy), "thin", next(colours)))
    return lines


def name_of(panel: Panel, portfolio: Portfolio, beside: str) -> str:
    """Name a portfolio that is shown beside a strategy. Any variant but the baseline is a comparator."""
    if portfolio.strategy not in panel.protocol.strategies:
        return next(map(benchmark_label, outcome_rows(panel, portfolio)), portfolio.strategy)
    if portfolio.variant == BASELINE:
        return panel.label(portfolio.strategy)
    if portfolio.strategy == beside:
        return "comparator"
    return f"comparator of {panel.label(portfolio.strategy)}"


def rows_of(panel: Panel, table: str, portfolio: Portfolio) -> list[Row]:
    """Return a portfolio's rows of a table."""
    return panel.rows(table, strategy=portfolio.strategy, variant=portfolio.variant)


def outcome_rows(panel: Panel, portfolio: Portfolio) -> list[Row]:
    """Return the row of a portfolio's return, risk and turnover, if the tables have one."""
    if portfolio.strategy == BUY_AND_HOLD:
        return panel.rows(BUY_AND_HOLD)
    if portfolio.strategy in panel.protocol.strategies:
        return rows_of(panel, "family_summary", portfolio)
    return panel.rows("benchmarks", benchmark=portfolio.strategy)


def seed_count(panel: Panel, strategy: str) -> int:
    """Return how many seeds a strategy was run with."""
    return len(rows_of(panel, "seed_variant_metrics", Portfolio(strategy)))
