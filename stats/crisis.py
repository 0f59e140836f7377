"""How much one more year, a crisis that the sample lacks, would raise a portfolio's risk. `risk.py` says why."""

import math
from dataclasses import dataclass
from itertools import product

import numpy as np

from prereg.stats.metrics import Floats

CRISIS_MULTIPLE = 2.8
"""SPY's volatility in 2008, 41.3%, over that in its median calendar year from 1993 to 2026, 14.7%."""
_FEWEST_SESSIONS_FOR_BETA = 5


@dataclass(frozen=True)
class Crisis:
    """A year of crisis, as one measure of risk sees it. All returns have shape (sessions,)."""

    sessions_per_year: float
    tail: float | None = None
    """The share of sessions in an expected shortfall, or None for volatility."""

    def growth_alone(self, returns: Floats, invested: Floats | None = None) -> float:
        """Return the factor by which risk grows with a year in which a portfolio is fully invested, and scaled up.

        Args:
            invested: Its gross exposure, as a share of the most that it is allowed. None if it is passive.
        """
        return self._growth(returns, _crisis_year(returns, invested))

    def growth_against_passive(self, returns: Floats, passive: Floats, invested: Floats) -> float:
        """Return the largest factor, at least 1, by which a crisis raises a portfolio's risk over a passive one's.

        The portfolio's returns are beta times the passive returns, plus a residual. The crisis scales up the residual,
        the passive returns, or both. A passive portfolio cannot step aside, so it bears its part in full. The other
        may step in, so it meets that part with the most extreme beta that it has shown, or has when fully invested.

        Args:
            invested: The portfolio's gross exposure, as a share of the most that it is allowed.
        """
        beta = _beta(returns, passive)
        residual = returns - beta * passive
        growths = [1.0, self._growth(returns, beta * passive + CRISIS_MULTIPLE * residual)]
        passive_growth = self.growth_alone(passive)
        betas = [*self._shown_betas(returns, passive), _beta(returns, invested * passive)]
        for crisis_beta, residual_multiple in product((min(betas), max(betas)), (1, CRISIS_MULTIPLE)):
            year = crisis_beta * CRISIS_MULTIPLE * passive + residual_multiple * residual
            growths.append(self._growth(returns, year) / passive_growth)
        return max(growths)

    def _shown_betas(self, returns: Floats, passive: Floats) -> list[float]:
        """Return the beta in each month, and in the passive portfolio's worst sessions, where a sold option shows."""
        month = max(round(self.sessions_per_year / 12), _FEWEST_SESSIONS_FOR_BETA)
        months = np.array_split(np.arange(len(returns)), max(len(returns) // month, 1))
        worst = np.argsort(passive, kind="stable")[:_FEWEST_SESSIONS_FOR_BETA]
        return [_beta(returns[sessions], passive[sessions]) for sessions in (*months, worst)]

    def _growth(self, returns: Floats, year: Floats) -> float:
        """Return the factor by which the added year changes the risk, or 1 if the sample shows no risk."""
        before = self._risk(returns, returns)
        return self._risk(returns, year) / before if before > 0 else 1.0

    def _risk(self, returns: Floats, year: Floats) -> float:
        """Return one session's risk in the sample and one more year, whose returns are distributed as `year` is."""
        sessions = len(returns)
        shares = np.repeat([1, self.sessions_per_year / sessions], sessions) / (sessions + self.sessions_per_year)
        if self.tail is None:
            deviations = np.concatenate([returns - returns.mean(), year - year.mean()])
            return math.sqrt(shares @ deviations**2)
        losses = -np.concatenate([returns, year])
        worst_first = np.argsort(-losses)
        in_tail = np.diff(np.minimum(shares[worst_first].cumsum(), self.tail), prepend=0)
        return float(in_tail @ losses[worst_first]) / self.tail


def _crisis_year(returns: Floats, invested: Floats | None) -> Floats:
    """Return a portfolio's returns in a crisis.

    A rule that holds little in calm years may buy into a crisis, and a calm sample cannot show that it would not.
    """
    if invested is None or not invested.any():
        return CRISIS_MULTIPLE * returns
    usual_share = min(math.sqrt(float(np.mean(invested**2))), 1.0)
    return CRISIS_MULTIPLE / usual_share * returns


def _beta(returns: Floats, passive: Floats) -> float:
    """Return the slope of a regression through the origin, or 0 if the passive portfolio never moves."""
    squares = float(passive @ passive)
    return float(returns @ passive) / squares if squares > 0 else 0.0
