"""The table of what a design could detect, which a rehearsal writes."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from prereg.analysis.panel import Analysis
from prereg.analysis.tables.intervals import contrast
from prereg.analysis.tables.spec import table
from prereg.analysis.tests.findings import findings
from prereg.protocol.design import family_of
from prereg.protocol.ledger.events import Finding
from prereg.protocol.spec.inference import ACCOUNT_METRICS, Hypothesis
from prereg.stats import families
from prereg.stats.significance import effective_degrees_of_freedom

_POWER = 0.8
_CONTRAST_LEVEL = 0.05


@dataclass(frozen=True, kw_only=True)
class DetectableEffectRow:
    """The smallest true effect that one hypothesis, or one switch's contrast, would detect."""

    kind: str
    name: str
    metric: str
    level: float
    power: float
    standard_error: float
    smallest_detectable_effect: float


@table(DetectableEffectRow, keys=("kind", "name", "metric"), stage="decisions", version=1, resampled=True)
def detectable_effects(analysis: Analysis) -> Iterator[DetectableEffectRow]:
    """In a rehearsal: the true effect that a hypothesis, or a contrast's 95% interval, would detect four times in five,
    if real prices are as volatile as the simulated ones."""
    if analysis.run.attempt.kind.real_prices:
        return
    yield from _detectable_by_hypotheses(analysis)
    yield from _detectable_by_contrasts(analysis)


def _detectable_by_hypotheses(analysis: Analysis) -> Iterator[DetectableEffectRow]:
    for name, finding in findings(analysis).items():
        hypothesis = analysis.protocol.hypotheses[name]
        standard_error = finding.standard_error or math.nan
        margin = _margin(analysis, hypothesis, finding)
        yield DetectableEffectRow(
            kind="hypothesis",
            name=name,
            metric=hypothesis.metric,
            level=analysis.protocol.families[hypothesis.family].level,
            power=_POWER,
            standard_error=standard_error,
            smallest_detectable_effect=families.detectable_effect(standard_error, margin, _POWER),
        )


def _margin(analysis: Analysis, hypothesis: Hypothesis, finding: Finding) -> float:
    """Return how far from zero an estimate must lie to be supported, when no other member of its family is."""
    bound = finding.upper if hypothesis.side == "less" else finding.lower
    if bound is not None and finding.estimate is not None:
        return abs(finding.estimate - bound)
    # With no simultaneous interval to read it from, use Holm's first step: the level shared among the whole family.
    protocol = analysis.protocol
    level = protocol.families[hypothesis.family].level / len(family_of(protocol, hypothesis))
    degrees_of_freedom = math.inf
    if hypothesis.test == "bootstrap":
        degrees_of_freedom = effective_degrees_of_freedom(analysis.sessions, protocol.uncertainty.block_sessions)
    return families.margin(finding.standard_error or math.nan, level, hypothesis.side, degrees_of_freedom)


def _detectable_by_contrasts(analysis: Analysis) -> Iterator[DetectableEffectRow]:
    block = analysis.protocol.uncertainty.block_sessions
    for strategy in analysis.run.strategies:
        for variant in analysis.protocol.variants[1:]:  # The first is the baseline.
            switch, added, subtracted = variant.contrast
            for metric in ACCOUNT_METRICS:
                _, draws = contrast(analysis, strategy, added, subtracted, metric, block)
                standard_error = float(np.nanstd(draws)) if np.isfinite(draws).any() else math.nan
                margin = families.margin(standard_error, _CONTRAST_LEVEL, "two_sided")
                yield DetectableEffectRow(
                    kind="contrast",
                    name=f"{strategy}: {switch}",
                    metric=metric,
                    level=_CONTRAST_LEVEL,
                    power=_POWER,
                    standard_error=standard_error,
                    smallest_detectable_effect=families.detectable_effect(standard_error, margin, _POWER),
                )


TABLES = (detectable_effects,)
