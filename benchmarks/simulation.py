"""Measures how often a test reaches each verdict, over many seeded simulated studies.

A study is a function from a random generator to what the test said. To measure a new metric, write a function that
simulates one sample and returns its `Statistic` less the true value, and pass it to `bootstrap_study`.
"""

import math
import zlib
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from prereg.stats.bootstrap import Resampler
from prereg.stats.significance import newey_west
from prereg.stats.statistic import Statistic
from prereg.stats.stepdown import Claim, stepdown
from prereg.stats.studentised import studentise

LEVEL = 0.05
STUDIES = 2_000
DRAWS = 499


class Judged(NamedTuple):
    """What a test said of the claim that an effect is above zero."""

    p_value: float
    p_opposite: float
    lower: float = math.nan
    """With `upper`, a 95% interval of the effect, if the test gave one."""
    upper: float = math.nan


Study = Callable[[np.random.Generator], Judged]
Sample = Callable[[np.random.Generator], Statistic]


@dataclass(frozen=True)
class Rates:
    """Shares of the simulated studies."""

    supported: float
    contradicted: float
    covered: float
    """Of those that gave an interval, the share in which it held zero. NaN if none did."""


class Bound(NamedTuple):
    """The most false verdicts, and the least coverage, that a test at the 5% level may have."""

    supported: float
    contradicted: float
    covered: float = 0.0

    def holds(self, found: Rates) -> bool:
        """Return whether these rates, measured with no true effect, are within the bound."""
        too_narrow = found.covered < self.covered
        return found.supported <= self.supported and found.contradicted <= self.contradicted and not too_narrow


BOUND = Bound(supported=0.065, contradicted=0.07, covered=0.935)
SHORT_SAMPLE_BOUND = Bound(supported=0.095, contradicted=0.095)
"""For one year of sessions, or five years of months."""


def generator(name: str) -> np.random.Generator:
    """Return a random stream that depends on a case's name alone."""
    return np.random.default_rng(zlib.crc32(name.encode()))


def rates(name: str, study: Study, studies: int = STUDIES) -> Rates:
    """Run a study many times. `name` seeds them, so adding or reordering cases changes no figure."""
    rng = generator(name)
    p_values, p_opposites, lowers, uppers = np.array([study(rng) for _ in range(studies)]).T
    covered = ((lowers <= 0) & (uppers >= 0))[~np.isnan(lowers)]
    return Rates(
        supported=float(np.mean(p_values <= LEVEL)),
        contradicted=float(np.mean(p_opposites <= LEVEL)),
        covered=float(covered.mean()) if len(covered) else math.nan,
    )


def bootstrap_study(sample: Sample, block_sessions: int, effect: float = 0.0) -> Study:
    """Return the study that tests a sample by the studentised bootstrap, with `effect` added to the truth."""

    def study(rng: np.random.Generator) -> Judged:
        statistic = sample(rng).minus(-effect)
        (resampled,) = studentise([statistic], _resampler(statistic, block_sessions, rng))
        result = resampled.test()
        return Judged(result.greater, result.less, *resampled.interval())

    return study


def newey_west_study(sample: Sample, block_sessions: int, effect: float = 0.0) -> Study:
    """Return the study that tests a sample as a registered `newey_west` hypothesis does, with lags to span a block."""

    def study(rng: np.random.Generator) -> Judged:
        estimate, influence = sample(rng).linearised()
        result = newey_west(estimate + effect, influence, block_sessions - 1, allow_for_skewness=True)
        return Judged(result.greater, result.less)

    return study


def family_study(sample: Sample, block_sessions: int, members: int, effect: float = 0.0) -> Study:
    """Return the study that steps down over independent samples, one with `effect`, and gives its smallest p-values."""

    def study(rng: np.random.Generator) -> Judged:
        effects = [effect] + [0.0] * (members - 1)
        claims = [Claim(sample(rng).minus(-each), "greater") for each in effects]
        found = stepdown(claims, _resampler(claims[0].statistic, block_sessions, rng), LEVEL)
        return Judged(min(each.p_value for each in found), min(each.p_opposite for each in found))

    return study


def _resampler(statistic: Statistic, block_sessions: int, rng: np.random.Generator) -> Resampler:
    return Resampler(len(statistic.linear), block_sessions, DRAWS, seed=int(rng.integers(2**32)))


def true_standard_error(name: str, sample: Sample, studies: int = STUDIES) -> float:
    """Return the standard deviation of the estimate from one simulated sample to the next, where it is defined."""
    rng = generator(f"{name}, standard error")
    return float(np.nanstd([sample(rng).linearised().estimate for _ in range(studies)]))
