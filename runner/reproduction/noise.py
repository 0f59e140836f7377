"""What the noise between two downloads can do to a result. It is measured here, and never taken from the bundle."""

import math
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator

from prereg.analysis import results
from prereg.analysis.comparison import Difference
from prereg.analysis.tables import inference, predictions
from prereg.artifacts.audit.recomputing import other_library
from prereg.artifacts.bundle.contents import BundledPanel
from prereg.protocol.spec.document import Protocol
from prereg.protocol.spec.inference import split_series
from prereg.runner.reproduction.grades import Graded

# Two downloads differ in about the seventh digit of a price. One near-tie must be hit again to be excused, which takes
# a wider shake than a model needs, whose many flips are only counted.
RULE_NOISE, RULE_JITTERS = 4e-6, 16
MODEL_NOISE, MODEL_JITTERS = 1e-6, 8
SAME_PRICES_NOISE = 1e-8
"""It stands for another processor's or library's last bits."""
CELL_ABSOLUTE, CELL_RELATIVE = 2e-5, 1e-5
SPREAD_FACTOR = 4
LEAST_NULL_SHARE, MOST_NULL_SHARE = 0.04, 0.25
"""Nulls cost too much to run again on jittered prices. They get a share of their sampling error, which grows with how
far the statistics that they test were seen to move."""
JUMP = 1e-3
"""A strategy is unsteady if jitter moves one of its cells by more than this, which no smooth effect does."""
_DESCRIPTIVE = {
    results.source_of(table.name)
    for table in (
        predictions.fits,
        predictions.feature_importance,
        predictions.reliability,
        predictions.model_comparisons,
    )
}
_HISTOGRAM = results.source_of(inference.null_distributions.name)
"""One near-tie in one extreme draw moves every bin."""


def cells_apart(names: Collection[str], found: results.Figures, ours: results.Figures) -> list[Difference]:
    """Beyond rounding. A digest of returns changes with any bit, so it is left out."""
    compared = results.compared(names, found, ours)
    return [each for each in compared if not each.is_rounding and not each.column.endswith("_return_sha256")]


def strategies_of(difference: Difference) -> set[str]:
    """Those that a cell's row names."""
    named = (difference.cells.get(column) for column in ("strategy", "other", "subject", "against"))
    return {split_series(name)[0] for name in named if name}


def _group(difference: Difference) -> tuple[str, ...]:
    owners = (difference.cells.get(column, "") for column in ("strategy", "other", "hypothesis", "statistic"))
    return difference.source, difference.column, *owners


class Spread:
    """How far each column of each strategy has been seen to move when the prices were jittered."""

    def __init__(self, protocol: Protocol, ours: results.Figures, *, same_prices: bool) -> None:
        self.protocol, self.ours, self.same_prices = protocol, ours, same_prices
        self._widest: dict[tuple[str, ...], float] = defaultdict(float)
        self._unsteady: set[str] = set()
        self._null_widths: dict[str, float] = defaultdict(float)

    def observe(self, jittered_figures: results.Figures) -> None:
        """Take in the figures of one jittered copy."""
        for moved in cells_apart([*{**self.ours, **jittered_figures}], jittered_figures, self.ours):
            self._widest[_group(moved)] = max(self._widest[_group(moved)], moved.gap)
            if not moved.within(JUMP, JUMP) and not moved.is_p_value:
                self._unsteady |= strategies_of(moved)
            if moved.column == "observed" and moved.gap < math.inf and moved.cells["null_95_lower"]:
                width = float(moved.cells["null_95_upper"]) - float(moved.cells["null_95_lower"])
                name = moved.cells["strategy"]
                self._null_widths[name] = max(self._null_widths[name], moved.gap / max(width, CELL_ABSOLUTE))

    def beyond(self, differences: Iterable[Difference]) -> list[Difference]:
        """Those that noise does not explain, on what has been seen so far."""
        return [difference for difference in differences if not self._explains(difference)]

    def _explains(self, difference: Difference) -> bool:
        unsteady = bool(self._unsteady & strategies_of(difference))
        histogram = difference.source == _HISTOGRAM and (unsteady or not self.same_prices)
        if histogram or (unsteady and difference.source in _DESCRIPTIVE):
            return True
        if difference.gap == math.inf:
            return self._widest[_group(difference)] == math.inf
        allowed = SPREAD_FACTOR * self._widest[_group(difference)]
        if self.same_prices and not unsteady:
            return difference.within(allowed)
        if draws := results.draws_behind(difference, self.protocol):
            # Any count of draws may gain or lose the one that was nearest its threshold.
            allowed += 2 if difference.column.endswith("draws") else 2.01 / draws * difference.is_p_value
            if difference.cells.get("control", difference.cells.get("test")) in self.protocol.controls:
                moved = max(self._null_widths[name] for name in strategies_of(difference))
                share = min(LEAST_NULL_SHARE + moved * math.sqrt(draws), MOST_NULL_SHARE)
                allowed += share * difference.sampling_error(draws)
        return difference.within(max(allowed, CELL_ABSOLUTE), CELL_RELATIVE)


def other_draws(panel: BundledPanel, differences: Iterable[Difference]) -> Iterator[Graded]:
    """Each is a fault, unless the bundle says that another library made the draws and sampling error covers it."""
    libraries = set()
    for difference in differences:
        if library := other_library(panel, difference):
            libraries.add(library)
        else:
            yield Graded("different", (str(difference),))
    for library in sorted(libraries):
        why = f"Some figures agree only within sampling error. Install the bundle's {library} to check them."
        yield Graded("not established", (why,))
