"""What a sequential test could detect by the end of its window, measured on studies drawn from a market's blocks."""

import math
from typing import NamedTuple

import numpy as np
import scipy

from prereg.analysis.panel import Analysis
from prereg.analysis.tests.sequential import Blocks
from prereg.protocol.design import evidence_threshold
from prereg.protocol.power import POWER
from prereg.protocol.spec.inference import Hypothesis
from prereg.stats.significance import DIRECTIONS

_STUDIES = 400


class EquivalentEstimate(NamedTuple):
    """One normal estimate, and a threshold that it passes with the wanted power at the same effect as the test."""

    standard_error: float
    threshold: float
    """In annual return. Infinite if no effect has the wanted power."""


def equivalent_estimate(analysis: Analysis, hypothesis: Hypothesis) -> EquivalentEstimate:
    """Return the precision of a sequential hypothesis on one market. It is NaN if the test could not be made."""
    blocks = Blocks.of(analysis, hypothesis)
    standard_error = blocks.test().standard_error
    if blocks.bets is None or math.isnan(standard_error):
        return EquivalentEstimate(math.nan, math.nan)
    noise = DIRECTIONS[hypothesis.side][0] * (blocks.returns - blocks.returns.mean())
    rng = np.random.default_rng(analysis.protocol.uncertainty.seed)
    studies = rng.choice(noise, (_STUDIES, len(noise)))
    level = 1 / evidence_threshold(analysis.protocol, hypothesis)
    effects = blocks.per_year * blocks.bets.effects_needed(studies, level)
    detectable = float(np.quantile(effects, POWER, method="higher"))
    return EquivalentEstimate(standard_error, detectable - scipy.special.ndtri(POWER) * standard_error)
