"""What a hypothesis with `over_grid` works on: the same contrast, for each specification of its subject's grid."""

import math
from collections.abc import Sequence
from typing import overload

import numpy as np

from prereg.analysis.panel import Analysis
from prereg.analysis.specifications import WithReturns, with_specifications
from prereg.analysis.tests import contrasts
from prereg.marketdata.bars import Dates
from prereg.protocol.spec.inference import Hypothesis, split_series
from prereg.protocol.spec.strategies import Specification
from prereg.stats.grid_tests import GridResult, Quantifier
from prereg.stats.statistic import Statistic, average
from prereg.stats.stepdown import Claim


class GridClaims(Sequence[Claim]):
    """A hypothesis's claim about each specification, on some sessions. Each is built when asked for, and not kept."""

    def __init__(self, analysis: Analysis, hypothesis: Hypothesis, sessions: Dates) -> None:
        strategy = split_series(hypothesis.subject).strategy
        self._grid = analysis.grids[strategy]
        usable = [WithReturns(each, self._grid.net_returns(each)) for each in self._grid.usable.values()]
        self._analysis = with_specifications(analysis, usable)
        self._hypothesis = hypothesis
        self._sessions = sessions

    def __len__(self) -> int:
        return len(self._grid.specifications)

    @overload
    def __getitem__(self, index: int) -> Claim: ...
    @overload
    def __getitem__(self, index: slice) -> Sequence[Claim]: ...
    def __getitem__(self, index: int | slice) -> Claim | Sequence[Claim]:
        if isinstance(index, slice):
            return [self[each] for each in range(len(self))[index]]
        hypothesis = self._hypothesis
        specification = self._grid.specifications[index]
        if specification.number in self._grid.usable:
            statistic = contrast_of(self._analysis, hypothesis, specification, self._sessions)
        else:
            statistic = Statistic(np.full(len(self._sessions), math.nan))
        return Claim(statistic, hypothesis.side, hypothesis.margin)


def contrast_of(analysis: Analysis, hypothesis: Hypothesis, specification: Specification, sessions: Dates) -> Statistic:
    """Return a hypothesis's contrast for one specification, in an analysis that has it as a strategy."""
    return contrasts.contrast(analysis, hypothesis.model_copy(update={"subject": specification.name}), sessions)


def quantifier_of(hypothesis: Hypothesis) -> Quantifier | None:
    """Return how many specifications a hypothesis is about, or None if it is about one statistic."""
    return None if hypothesis.over_grid == "average" else hypothesis.over_grid


def contrast(analysis: Analysis, hypothesis: Hypothesis, sessions: Dates) -> Statistic:
    """Return a hypothesis's one contrast: for `average` the mean over its grid, and otherwise its subject's own."""
    if hypothesis.over_grid is None:
        return contrasts.contrast(analysis, hypothesis, sessions)
    claims = GridClaims(analysis, hypothesis, sessions)
    return average((claim.statistic for claim in claims), len(claims))


def note_on_average(analysis: Analysis, hypothesis: Hypothesis) -> str:
    """Say why the mean over a grid is undefined, if a specification failed or was ruined."""
    grid = analysis.grids[split_series(hypothesis.subject).strategy]
    total = len(grid.specifications)
    if len(grid.usable) == total:
        return ""
    return f"not tested: {total - len(grid.usable):,} of the {total:,} specifications failed or lost everything"


def note_on_count(result: GridResult, total: int) -> str:
    """Say which specification the estimate belongs to, and how many could not be tested."""
    if not result.tested:
        return f"not tested: none of the {total:,} specifications has a statistic that is defined and varies"
    place = min(result.needed, result.tested)
    whose = {1: "the most favourable", result.tested: "the least favourable"}.get(
        place, f"the least favourable of the best {place:,}"
    )
    note = f"{result.needed:,} of the {total:,} specifications must pass; the estimate is {whose}"
    if result.tested < total:
        note += f", among the {result.tested:,} that were tested"
        note += f"; {total - result.tested:,} failed or could not be tested, which makes any verdict harder to reach"
    return note
