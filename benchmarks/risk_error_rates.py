"""Prints the tables on risk in docs/error-rates.md: `python -m benchmarks.risk_error_rates [CASE]...`.

It exits with 1 if a rate is beyond its bound, but for the cases in `BEYOND_REACH`, which break the test's assumptions.
Cases that resample SPY need the real prices in ../shared.
"""

import sys
from collections.abc import Callable
from functools import partial
from itertools import product
from typing import NamedTuple

from benchmarks import null_markets, risk_markets, simulation
from benchmarks.error_rates import Null, Row
from benchmarks.processes import SHARED
from benchmarks.risk_markets import (
    MEASURES,
    Market,
    below_a_number,
    below_a_passive,
    below_a_strategy,
    timing_below_a_number,
)

_LENGTHS = (504, 1260, 5040)
_LOWER_RISK = 0.7
"""Power is measured where the true risk is this share of what it is tested against."""
_STUDIES_FOR_POWER = 200


class Case(NamedTuple):
    """A portfolio, and what its risk is tested against."""

    name: str
    market: Callable[..., Market]
    """Takes a measure, and optionally the share of its reference that the true risk is."""
    needs_spy: bool = False


def _passive(name: str, pair: null_markets.Pair, max_gross: float | None = None, *, needs_spy: bool = True) -> Case:
    return Case(name, partial(below_a_passive, pair, max_gross), needs_spy)


AGAINST_PASSIVE = (
    _passive("60/40 against GARCH stocks", risk_markets.balanced_and_stocks, needs_spy=False),
    _passive("A 200-day rule against SPY", null_markets.trend_rule_and_spy, 1),
    _passive("A volatility target against SPY", null_markets.volatility_target_and_spy, 2),
    _passive("Buying dips against SPY", null_markets.dip_buyer_and_spy, 1.5),
    _passive("Buying after a losing year against SPY", risk_markets.bear_buyer_and_spy, 1.5),
    _passive("Selling puts against SPY", risk_markets.put_seller_and_spy),
    _passive("A variance target", null_markets.wandering_volatility_and_target, 1.5, needs_spy=False),
    _passive("The calmest sectors against all", null_markets.calm_sectors_and_all),
    _passive("GARCH against an unrelated benchmark", risk_markets.garch_and_normal, needs_spy=False),
)
_BEAR_BUYER = risk_markets.bear_buyer_and_spy
TIMING = (
    Case("A 200-day rule", partial(timing_below_a_number, null_markets.trend_rule_and_spy, 1), needs_spy=True),
    Case("Buying after a losing year", partial(timing_below_a_number, _BEAR_BUYER, 1.5), needs_spy=True),
    Case("The same against SPY as a strategy", partial(below_a_strategy, _BEAR_BUYER, max_gross=1.5), needs_spy=True),
)
BEYOND_REACH = (
    Case("Rotating against SPY as a strategy", partial(below_a_strategy, _BEAR_BUYER), needs_spy=True),
    _passive("Rotating against SPY as a benchmark", _BEAR_BUYER),
)
"""The same returns from a portfolio that is always fully invested, and moves into riskier assets after a losing year.

Until it does, nothing in its accounts tells it from a portfolio that never would.
"""
CASES = (
    Case("Normal", partial(below_a_number, risk_markets.normal)),
    Case("GJR-GARCH with t(5)", partial(below_a_number, null_markets.garch_returns)),
    Case("Crashes on 1% of sessions", partial(below_a_number, null_markets.crash_returns)),
    Case("Resampled SPY", partial(below_a_number, risk_markets.spy_by_months), needs_spy=True),
    Case("GARCH against unrelated normal returns", partial(below_a_strategy, risk_markets.garch_and_normal)),
    Case("GARCH stocks against 60/40", partial(below_a_strategy, risk_markets.stocks_and_balanced)),
    Case("SPY in runs of a year", partial(below_a_number, risk_markets.spy_by_years), needs_spy=True),
    Case("SPY against a 200-day rule", partial(below_a_strategy, risk_markets.spy_and_trend_rule), needs_spy=True),
    *TIMING,
    *AGAINST_PASSIVE,
    *BEYOND_REACH,
)


def measured(case: Case, measure: str, length: int) -> Row:
    """Measure the false verdicts where the risk equals its reference, and the power where it is lower."""
    null = Null(f"{case.name}: {measure}", case.market(MEASURES[measure]))
    lower = Null(null.name, case.market(MEASURES[measure], _LOWER_RISK))
    name = f"{null.name}, {length}"
    rates = simulation.rates(name, simulation.bootstrap_study(null.sample(length), null.block))
    power = simulation.rates(name, simulation.bootstrap_study(lower.sample(length), null.block), _STUDIES_FOR_POWER)
    return Row(null, length, rates, power.supported)


def main(names: list[str]) -> int:
    """Print the named cases, or all, in Markdown. A null whose rates are beyond their bound is in bold."""
    by_name = {case.name: case for case in CASES}
    if unknown := set(names) - set(by_name):
        sys.exit(f"No case {'; '.join(unknown)}. Choose among {'; '.join(by_name)}.")
    print(f"| Null | Length | Supported | Contradicted | Covered | Power |\n|---|{'---:|' * 5}")
    missed = 0
    for name in names or by_name:
        case = by_name[name]
        if case.needs_spy and not SHARED.is_dir():
            print(f"Skipped {case.name}: it needs the real prices in ../shared.", file=sys.stderr)
            continue
        for measure, length in product(MEASURES, _LENGTHS):
            row = measured(case, measure, length)
            print(row, flush=True)
            missed += not (row.holds or case in BEYOND_REACH)
    return int(bool(missed))


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
