"""How often the no-signal null of single dates supports the return of a rule that only times volatility.

The asset is a fair game with clusters of volatility. So that thousands of studies are quick, the rules and the
resampling are written here in NumPy, and only the test itself is prereg's.
"""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
from scipy.signal import lfilter

from benchmarks.null_markets import YEAR, garch_returns
from benchmarks.simulation import BOUND, STUDIES, Judged, rates
from benchmarks.timing import Ratio
from prereg.analysis.null_returns import stretched
from prereg.stats.metrics import Floats
from prereg.stats.significance import against_draws

_HISTORY = 130
_DRAWS = 99

Rule = Callable[[Floats], Floats]
"""Gives the weight that is decided at each close from the returns so far. Time is the last axis of both."""


def _volatility(returns: Floats, sessions: int) -> Floats:
    """Return an exponentially weighted volatility, with about this many sessions of memory."""
    weight = 2 / (sessions + 1)
    volatility: Floats = np.sqrt(lfilter([weight], [1, weight - 1], returns**2))
    return volatility


RULES: dict[str, Rule] = {
    "holds when turbulent": lambda returns: 1.0 * (_volatility(returns, 10) > 1.2 * _volatility(returns, 120)),
    "holds more as volatility rises": lambda returns: np.minimum(_volatility(returns, 10) / 0.01, 3),
    "holds less as volatility rises": lambda returns: np.minimum(0.01 / _volatility(returns, 10), 2),
}


def _earned(rule: Rule, returns: Floats) -> Floats:
    """A decision is filled at the next close, and so earns the return of the session after that."""
    return rule(returns)[..., _HISTORY - 2 : -2] * returns[..., _HISTORY:]


def study(rule: Rule, sessions: int, rng: np.random.Generator, *, as_drawn: bool = False) -> Judged:
    """Test a rule's return in one simulated market. `as_drawn` leaves the null's draws unstretched, for comparison."""
    returns = garch_returns(rng, _HISTORY + sessions)
    earned = _earned(rule, returns)
    without_signal = rng.choice(returns - returns.mean(), (_DRAWS, len(returns)))
    draws = YEAR * _earned(rule, without_signal).mean(axis=1)
    result = against_draws(YEAR * earned.mean(), draws if as_drawn else stretched(draws, earned, YEAR))
    return Judged(result.greater, result.less)


def measure(scratch: Path) -> Iterator[Ratio]:
    """Give each rate of false verdicts, against the bound that every test is held to."""
    for sessions in (2 * YEAR, 5 * YEAR):
        for name, rule in RULES.items():
            case = f"No-signal null, a rule that {name}, {sessions:,} sessions"
            found = rates(case, partial(study, rule, sessions))
            yield Ratio(f"{case}: false supported", found.supported * STUDIES, STUDIES, BOUND.supported, "studies")
            contradicted = found.contradicted * STUDIES
            yield Ratio(f"{case}: false contradicted", contradicted, STUDIES, BOUND.contradicted, "studies")
