"""What the noise between two downloads can do to a result.

It is measured here, and never taken from the bundle: the auditor's prices are jittered, the study is run again, and a
difference from the author's figure is excused only as far as the jitter was seen to move that figure.
"""

import math
from collections import defaultdict
from collections.abc import Collection, Iterable

from prereg.analysis import results
from prereg.analysis.comparison import Difference
from prereg.analysis.tables import nulls, predictions, tear_sheets, training
from prereg.protocol.spec.document import Protocol
from prereg.protocol.spec.inference import split_series

# Two downloads differ in about the seventh digit of a price. A rule's near-tie must be hit again to be excused, which
# takes wider and more jitter than a model needs, whose many flipped decisions are only counted.
RULE_NOISE = 4e-6
RULE_JITTERS = 16
RULE_ROUNDING_SCALE = 3
MODEL_NOISE = 1e-6
MODEL_JITTERS = 8
REPEATS = 6
"""How often the user's code must give the same decisions on a jittered copy, before that copy may excuse anything."""
SAME_PRICES_NOISE = 1e-8
"""It stands for another processor's or library's last bits."""

CELL_ABSOLUTE = 2e-5
CELL_RELATIVE = 1e-5
"""On other prices, a cell within either of these passes with no jitter."""
SPREAD_FACTOR = 4
"""A cell may differ by this many times the most that jitter moved its column."""
LEAST_NULL_SHARE = 0.04
MOST_NULL_SHARE = 0.25
"""Nulls cost too much to run again on jittered prices. They get a share of their sampling error, which grows with how
far the statistics that they test were seen to move."""
JUMP = 1e-3
"""A strategy is unstable if jitter moves one of its cells by more than this, which no smooth effect does."""

_DESCRIPTIVE_TABLES = {
    table.name
    for table in (
        training.fits,
        training.feature_importance,
        predictions.reliability,
        predictions.model_comparisons,
    )
}
"""These are not compared for an unstable strategy: one other choice in a search changes whole rows."""
_HISTOGRAM = nulls.null_distributions.name
"""One near-tie in one extreme draw moves every bin."""
_NOT_COMPARED = ("_return_sha256", "causality")
"""The endings of columns. A digest of returns changes with any bit, and causality is graded by what the code opens."""


def cells_apart(names: Collection[str], found: results.Results, ours: results.Results) -> list[Difference]:
    """The differences beyond rounding."""
    compared = results.compared(names, found, ours)
    return [cell for cell in compared if not cell.is_rounding and not cell.column.endswith(_NOT_COMPARED)]


def strategies_of(cell: Difference) -> set[str]:
    """The strategies that a cell's row names."""
    named = [cell.cells.get(column) for column in ("strategy", "other", "subject", "against")]
    return {split_series(name)[0] for name in named if name}


def _column_of(cell: Difference) -> tuple[str, ...]:
    """What cells must share to be given one allowance: table, column, and strategy or hypothesis."""
    owners = [cell.cells.get(column, "") for column in ("strategy", "other", "hypothesis", "statistic")]
    return cell.table, cell.column, *owners


def _is_one_step(cell: Difference) -> bool:
    """Whether a cell that is stored rounded differs by one in its last place, which the least noise can cause."""
    if cell.table != tear_sheets.monthly_performance.name or cell.column not in tear_sheets.DECIMALS:
        return False
    return cell.gap < 1.5 * 0.1 ** tear_sheets.DECIMALS[cell.column]


class Spread:
    """How far each column of each strategy has been seen to move when the prices were jittered.

    Args:
        protocol: The study's.
        ours: The results on the auditor's prices as they are.
        same_prices: Whether those are the author's very prices, in which case nothing passes unless it is seen.
    """

    def __init__(self, protocol: Protocol, ours: results.Results, *, same_prices: bool) -> None:
        self._protocol = protocol
        self._ours = ours
        self._same_prices = same_prices
        self._widest: dict[tuple[str, ...], float] = defaultdict(float)
        self._unstable: set[str] = set()
        self._moved_in_null_widths: dict[str, float] = defaultdict(float)
        """By strategy: the most that an observed statistic moved, as a share of its null's 95% interval."""

    def observe(self, jittered: results.Results) -> None:
        """Take in the results of one jittered copy."""
        for moved in cells_apart([*{**self._ours, **jittered}], jittered, self._ours):
            if _is_one_step(moved):
                continue
            column = _column_of(moved)
            self._widest[column] = max(self._widest[column], moved.gap)
            if not moved.within(JUMP, JUMP) and not moved.is_p_value:
                self._unstable |= strategies_of(moved)
            if moved.column == "observed" and moved.gap < math.inf and moved.cells["null_95_lower"]:
                width = float(moved.cells["null_95_upper"]) - float(moved.cells["null_95_lower"])
                share = moved.gap / max(width, CELL_ABSOLUTE)
                strategy = moved.cells["strategy"]
                self._moved_in_null_widths[strategy] = max(self._moved_in_null_widths[strategy], share)

    def widest(self, table: str, column: str, strategy: str) -> float:
        """The most that a strategy's cells in one column have been seen to move."""
        return self._widest[table, column, strategy, "", "", ""]

    def beyond(self, cells: Iterable[Difference]) -> list[Difference]:
        """The cells that noise does not explain, on what has been seen so far."""
        return [cell for cell in cells if not self._explains(cell)]

    def _explains(self, cell: Difference) -> bool:
        is_unstable = bool(self._unstable & strategies_of(cell))
        expects_noise = is_unstable or not self._same_prices
        if (cell.table == _HISTOGRAM and expects_noise) or (cell.table in _DESCRIPTIVE_TABLES and is_unstable):
            return True
        if expects_noise and _is_one_step(cell):
            return True
        widest = self._widest[_column_of(cell)]
        if cell.gap == math.inf:
            return widest == math.inf
        allowed = SPREAD_FACTOR * widest
        if not expects_noise:
            return cell.within(allowed)
        allowed += self._allowance_for_draws(cell)
        return cell.within(max(allowed, CELL_ABSOLUTE), CELL_RELATIVE)

    def _allowance_for_draws(self, cell: Difference) -> float:
        """How much further a figure that comes from random draws may move."""
        draws = results.draws_behind(cell, self._protocol)
        if not draws:
            return 0.0
        # Any count of draws may gain or lose the one that was nearest its threshold.
        allowed = 0.0
        if cell.column.endswith("draws"):
            allowed = 2
        elif cell.is_p_value:
            allowed = 2.01 / draws
        if cell.cells.get("control", cell.cells.get("test")) in self._protocol.controls:
            moved = max(self._moved_in_null_widths[strategy] for strategy in strategies_of(cell))
            share = min(LEAST_NULL_SHARE + moved * math.sqrt(draws), MOST_NULL_SHARE)
            allowed += share * cell.sampling_error(draws)
        return allowed
