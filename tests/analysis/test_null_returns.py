"""The no-signal null of single dates, on the return of rules that only time volatility."""

from functools import partial

import numpy as np
import pytest
from scipy import stats

from benchmarks import no_signal
from benchmarks.simulation import BOUND, rates
from prereg.analysis.tests.findings import findings

from support.inference import analysed, claim, expression, fair_bars, free_protocol, plan_of, with_returns


def test_it_holds_its_level_and_would_not_with_the_draws_as_they_are():
    study = partial(no_signal.study, no_signal.RULES["holds when turbulent"], 504)
    found = rates("quick", study, 300)
    assert BOUND.holds(found) and found.supported > 0.01
    assert not BOUND.holds(rates("quick", partial(study, as_drawn=True), 300))


@pytest.mark.parametrize(("comparison", "is_stretched"), [(">", True), ("<", False)])
def test_a_studys_draws_vary_at_least_as_much_as_its_observed_return(comparison, is_stretched):
    plan = plan_of(
        free_protocol(
            strategies={"s": expression(f"(std(change(close, 1), 10) {comparison} 0.015) / 3")},
            schedule={"kind": "daily"},
            no_signal_null={"strategies": ["s"], "draws": 39, "seed": 3, "block_sessions": 1},
            families={"f": {"level": 0.05, "method": "holm"}},
            hypotheses={"h": claim("s", None, "return", "no_signal_null")},
        )
    )
    rng = np.random.default_rng(0)
    bars = fair_bars(plan, "main", rng)
    is_turbulent = np.arange(len(bars.dates))[:, None] // 100 == 3
    returns = np.where(is_turbulent, 0.03, 0.003) * rng.standard_normal((len(bars.dates), 3))
    analysis = analysed(plan, "main", with_returns(bars, returns))

    earned = analysis.series.accounts["s", "deterministic", "baseline"].net_return
    allowance = np.sqrt((stats.kurtosis(earned, fisher=False) - 1) / len(earned))
    standard_error = 252 * np.sqrt(earned.var() * (1 + allowance) / len(earned))
    draws = analysis.series.reruns["no_signal_null"]["s:baseline:return"]
    assert (standard_error > draws.std(ddof=1)) == is_stretched
    finding = findings(analysis)["h"]
    assert finding.standard_error == pytest.approx(max(standard_error, draws.std(ddof=1)))
    assert finding.estimate == pytest.approx(252 * earned.mean() - draws.mean())
