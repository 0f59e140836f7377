"""How often each `over_grid` claim is supported or contradicted when it should not be, and when it should.

Run it with `python -m benchmarks.grid_error_rates`. A grid's contrasts share a common part, as overlapping portfolios
do, and have fat tails and clustered volatility. Each null is the hardest for its claim: as many specifications as the
claim allows have a large true effect, and the rest have exactly none.
"""

import math
from typing import Literal

import numpy as np

from benchmarks.simulation import BOUND, DRAWS, Judged, Study, rates
from prereg.stats.bootstrap import Resampler
from prereg.stats.grid_tests import Quantifier, needed, over_grid
from prereg.stats.metrics import Floats
from prereg.stats.statistic import Statistic, annual_return, annual_sharpe, average
from prereg.stats.stepdown import Claim, Family, members_of
from prereg.stats.studentised import studentise

Claimed = Literal["average"] | Quantifier
CLAIMS: tuple[Claimed, ...] = ("average", "any", "most", "all")
STUDIES = 1_000
_SESSIONS_PER_YEAR = 252
_BLOCK_SESSIONS = 21
_VOLATILITY = 0.01
_CORRELATION = 0.6
_LARGE = 8.0
_MODERATE = 2.5
"""Both are true effects, in standard errors."""


def _returns(rng: np.random.Generator, specifications: int, sessions: int) -> Floats:
    """Return returns whose true mean is zero, shape (specifications, sessions)."""
    shocks = rng.standard_t(5, (specifications + 1, sessions)) * math.sqrt(3 / 5)
    mixed = math.sqrt(_CORRELATION) * shocks[0] + math.sqrt(1 - _CORRELATION) * shocks[1:]
    by_quarter = np.exp(rng.normal(-0.09, 0.3, math.ceil(sessions / 63)))
    returns: Floats = _VOLATILITY * mixed * np.repeat(by_quarter, 63)[:sessions]
    return returns


def grid_study(claim: Claimed, effects: list[float], metric: str = "return", sessions: int = 1_260) -> Study:
    """Return the study that tests a claim, on specifications with these true effects in standard errors."""
    means = np.array(effects)[:, None] * _VOLATILITY / math.sqrt(sessions)
    of_returns = annual_return if metric == "return" else annual_sharpe

    def study(rng: np.random.Generator) -> Judged:
        statistics: list[Statistic] = [
            of_returns(returns, _SESSIONS_PER_YEAR) for returns in means + _returns(rng, len(effects), sessions)
        ]
        resampler = Resampler(sessions, _BLOCK_SESSIONS, DRAWS, seed=int(rng.integers(2**32)))
        if claim == "average":
            (resampled,) = studentise([average(statistics, len(statistics))], resampler)
            return Judged(resampled.test().greater, resampled.test().less)
        members = members_of([Claim(statistic, "greater") for statistic in statistics], resampler)
        result = over_grid(Family.of(members), claim, "greater")
        return Judged(result.p_value, result.p_opposite)

    return study


def just_false(claim: Claimed, specifications: int) -> list[float]:
    """Return true effects with which the claim is false, and one more positive effect would make it true."""
    positive = 0 if claim == "average" else needed(claim, specifications) - 1
    return [_LARGE] * positive + [0.0] * (specifications - positive)


def just_not_contradicted(claim: Claimed, specifications: int) -> list[float]:
    """Return true effects of which one more would have to be negative, for the claim's opposite to be true."""
    negative = 0 if claim == "average" else specifications - needed(claim, specifications)
    return [-_LARGE] * negative + [0.0] * (specifications - negative)


def main(specifications: int = 12) -> None:
    """Print a Markdown table of the rates."""
    print("| `over_grid` | Metric | Falsely supported | Falsely contradicted | Power | Within the bound |")
    print("|---|---|---|---|---|---|")
    for claim in CLAIMS:
        for metric in ("return", "sharpe"):
            name = f"grid, {claim}, {metric}"
            supported = rates(name, grid_study(claim, just_false(claim, specifications), metric), STUDIES).supported
            opposite = grid_study(claim, just_not_contradicted(claim, specifications), metric)
            contradicted = rates(f"{name}, opposite", opposite, STUDIES).contradicted
            power = rates(f"{name}, power", grid_study(claim, [_MODERATE] * specifications, metric), 300).supported
            holds = "yes" if supported <= BOUND.supported and contradicted <= BOUND.contradicted else "NO"
            print(
                f"| `{claim}` | {metric} | {supported:.1%} | {contradicted:.1%} | {power:.0%} | {holds} |", flush=True
            )


if __name__ == "__main__":
    main()
