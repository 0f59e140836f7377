"""How often whole studies reach a verdict: by luck, and when the effect that a rehearsal promises is planted."""
# ruff: noqa: T201  (the rates that are printed are those in docs/error-rates.md)

import numpy as np
import pytest
from scipy.signal import lfilter

from support import make_study
from support.inference import (
    claim,
    expression,
    fair_bars,
    found_on,
    free_protocol,
    meta_protocol,
    meta_strategy,
    plan_of,
    ruled,
    sampling_error,
    with_returns,
)

pytestmark = pytest.mark.long

STUDIES = 500
LEVEL = 0.05
DESIGNS = {
    f"{method}_{len(panels)}": (method, panels)
    for method in ("max_t", "holm")
    for panels in (["main"], ["main", "other"])
}
CLAIMS = {
    "long": ("long", "cash", "return"),
    "trend": ("trend", "buy_and_hold", "sharpe"),
    "spread": ("spread", 0, "sharpe"),
    "reversal": ("reversal", "spread", "return", "bootstrap", "two_sided"),
}
PROTOCOL = free_protocol(
    panels={name: {"symbols": ["AAA", "BBB", "CCC"], "cash": {"kind": "zero"}} for name in ("main", "other")},
    strategies={
        "long": expression("1 / 3"),
        "trend": {"kind": "ts_momentum", "lookback_sessions": 60},
        "spread": expression("rank(change(close, 40)) - 2 / 3"),
        "reversal": expression("2 / 3 - rank(change(close, 5))"),
    },
    uncertainty__draws=799,
    families={family: {"level": LEVEL, "method": method} for family, (method, _) in DESIGNS.items()},
    hypotheses={
        f"{family}-{panel}-{name}": claim(*about, family=family, panel=panel)
        for family, (_, panels) in DESIGNS.items()
        for panel in panels
        for name, about in CLAIMS.items()
    },
)


def stormy(bars, rng):
    """Fair returns with fat tails and clusters of volatility."""
    shape = bars.fields["close"].dense().shape
    shocks = (rng.standard_t(5, (shape[0], 1)) + rng.standard_t(5, shape)) * np.sqrt(0.3)
    log_volatility = np.convolve(rng.normal(0, 0.12, shape[0] + 59), 0.96 ** np.arange(60), "valid")
    return with_returns(bars, 0.01 * np.exp(log_volatility)[:, None] * shocks)


@pytest.fixture(scope="module")
def plan():
    return plan_of(PROTOCOL)


@pytest.fixture(scope="module")
def second_panels(plan):
    rng = np.random.default_rng(2)
    return [found_on(plan, "other", fair_bars(plan, "other", rng)) for _ in range(STUDIES)]


def test_with_no_signal_a_family_has_a_false_verdict_no_more_often_than_its_level(plan, second_panels):
    rng = np.random.default_rng(0)
    bars = fair_bars(plan, "main", rng)
    studies = [ruled(plan, found_on(plan, "main", stormy(bars, rng)), second) for second in second_panels]

    def verdicts_of(family, study):
        return {verdict for name, verdict in study.items() if name.startswith(family)}

    rates = {
        (family, verdict): np.mean([verdict in verdicts_of(family, study) for study in studies])
        for family in DESIGNS
        for verdict in ("supported", "contradicted")
    }
    print(rates)
    assert max(rates.values()) <= LEVEL + 2 * sampling_error(LEVEL, STUDIES)
    assert min(rates[family, "supported"] for family in DESIGNS) >= 0.01


def in_spells(bars, rng, annual_return):
    """Returns with this mean, whose volatility wanders as the manual says that a rehearsal's does."""
    sessions, assets = bars.fields["close"].dense().shape
    common, own = rng.normal(size=(2, sessions))
    persistence = 0.5 ** (1 / 63)
    leverage = -0.5
    news = np.sqrt(1 - persistence**2) * (leverage * common + np.sqrt(1 - leverage**2) * own)
    log_volatility = 0.4 * lfilter([1], [1, -persistence], np.append(rng.normal(), news[:-1]))
    volatility = 0.2 / np.sqrt(252) * np.exp(log_volatility - 0.4**2)
    shocks = (common[:, None] + rng.normal(size=(sessions, assets))) / np.sqrt(2)
    return with_returns(bars, annual_return / 252 + volatility[:, None] * shocks)


@pytest.mark.parametrize("family", DESIGNS)
def test_the_effect_that_a_rehearsal_reports_is_found_four_times_in_five(tmp_path, family):
    # So large a drift all but turns the trend rule into holding, which would change the family as well as the effect.
    hypotheses = {
        name: each
        for name, each in PROTOCOL["hypotheses"].items()
        if each["family"] == family and each["subject"] != "trend"
    }
    protocol = PROTOCOL | {"families": {family: PROTOCOL["families"][family]}, "hypotheses": hypotheses}
    rehearsal = make_study(tmp_path, protocol, freeze=False).rehearse("main", jobs=1)
    name = f"{family}-main-long"
    effect = rehearsal.tables["detectable_effects"].set_index("name").loc[name, "smallest_detectable_effect"]

    plan = plan_of(protocol)
    rng = np.random.default_rng(1)
    bars = fair_bars(plan, "main", rng)
    second = found_on(plan, "other", fair_bars(plan, "other", rng))
    studies = 300
    found = [ruled(plan, found_on(plan, "main", in_spells(bars, rng, effect)), second)[name] for _ in range(studies)]
    power = found.count("supported") / studies
    print(family, effect, power)
    assert power == pytest.approx(0.8, abs=3 * sampling_error(0.8, studies))


def test_trade_tests_that_allow_for_overlap_hold_their_level_and_the_others_say_that_they_do_not():
    hypotheses = {
        "shifted": claim("calm", None, "trade_sharpe", "shifted_selection"),
        "return": claim("calm", 0, "trade_return", "newey_west"),
        "wins": claim("calm", "unfiltered", "win_rate", "newey_west"),
        "t": claim("calm", 0, "trade_return", "t"),
    }
    strategies = {"calm": meta_strategy("std(change(close, 1), 10) < 0.012", side="sign(change(close, 40))")}
    plan = plan_of(meta_protocol(strategies, families={"f": {"level": LEVEL, "method": "holm"}}, hypotheses=hypotheses))
    rng = np.random.default_rng(0)
    studies = [found_on(plan, "main", fair_bars(plan, "main", rng)) for _ in range(STUDIES)]
    rates = {name: np.mean([study[name].p_value <= LEVEL for study in studies]) for name in hypotheses}
    print(rates)
    ceiling = LEVEL + 2 * sampling_error(LEVEL, STUDIES)
    assert {name for name, rate in rates.items() if rate > ceiling} == {"t"}
    assert {name for name, finding in studies[0].items() if "rejects too often" in finding.note} == {"t"}
