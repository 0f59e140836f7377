"""Checks each specification of a grid as a strategy, and each hypothesis about a whole grid.

Every fault starts with the dotted path of its key.
"""

import re
from collections.abc import Iterator

from prereg.protocol.design import family_of
from prereg.protocol.spec.document import Protocol
from prereg.protocol.spec.execution import BASELINE
from prereg.protocol.spec.inference import Hypothesis, split_series
from prereg.protocol.specifications import describe, one_by_one
from prereg.protocol.validation import calendar, idle_parameters, sections, window
from prereg.protocol.validation.hypotheses import draw_shortage

_STAGES = ((sections.faults, calendar.faults), (idle_parameters.faults,), (window.faults,))
"""The rules that say anything of one strategy. Those of a stage may assume that the earlier ones hold."""
_OF_A_SPECIFICATION = re.compile(r"strategies\.(?P<name>[\w-]+#\d+)[.: ]*(?P<cause>.*)", re.DOTALL)


def specification_faults(protocol: Protocol) -> Iterator[str]:
    """Yield each distinct fault of a grid's specifications, with the values of the first that has it."""
    for name, strategy in protocol.strategies.items():
        if strategy.specifications is None:
            continue
        by_name = {each.name: each for each in strategy.specifications.others}
        alone = one_by_one(protocol, {each.name: each.strategy for each in by_name.values()})
        first_with: dict[str, str] = {}
        for checks in _STAGES:
            for fault in (fault for check in checks for fault in check(alone)):
                match = _OF_A_SPECIFICATION.fullmatch(fault)
                if match:
                    first_with.setdefault(match["cause"], match["name"])
            if first_with:
                break
        for cause, first in first_with.items():
            yield f"strategies.{name}.grid: with {describe(by_name[first].choices)}, {cause}"
        if any(alone.is_k_fold(other) != protocol.is_k_fold(name) for other in by_name):
            yield f"strategies.{name}.grid: k-fold trains on later dates, so it cannot share a grid with other splits"


def hypothesis_faults(protocol: Protocol) -> Iterator[str]:
    """Yield a sentence for each `over_grid` that cannot be tested."""
    for name, hypothesis in protocol.hypotheses.items():
        if hypothesis.over_grid:
            for fault in _over_grid_faults(protocol, hypothesis):
                yield f"hypotheses.{name}.{fault}"


def _over_grid_faults(protocol: Protocol, hypothesis: Hypothesis) -> Iterator[str]:
    strategy, variant = split_series(hypothesis.subject)
    if hypothesis.metric == "slope" or protocol.strategies[strategy].grid is None:
        yield f"over_grid: {strategy} has no grid. Give it one, or remove this key"
    if variant != BASELINE:
        yield f'subject: only the primary specification gets the switches. With over_grid, write "{strategy}"'
    if hypothesis.test != "bootstrap":
        yield 'test: over_grid needs "bootstrap"'
    if hypothesis.over_grid != "average":
        # In either kind of family, such a claim has an equal share of the level.
        tails = 2 if hypothesis.side == "two_sided" else 1
        multiplier = tails * len(family_of(protocol, hypothesis))
        yield from draw_shortage(protocol.uncertainty.draws, multiplier, protocol.families[hypothesis.family].level)
