"""Hypotheses on volatility and expected shortfall, from the protocol to the audited report."""

import numpy as np
import pytest

from prereg.protocol.errors import ProtocolError
from prereg.runner import audit, export

from support import make_study, saved, small_protocol, walks
from support.reports import Page
from support.rough_studies import squeeze_prices, squeeze_protocol

CLAIM = {"family": "risk", "panel": "main", "subject": "half", "side": "less", "test": "bootstrap"}
CALMER = CLAIM | {"metric": "volatility", "against": "buy_and_hold"}
SMALLER_LOSSES = CALMER | {"metric": "expected_shortfall", "tail": 0.05}
FAMILIES = {"risk": {"level": 0.05, "method": "max_t"}}
WINDOWS = {"early": {"start": "2017-01-02", "end": "2017-12-31"}, "late": {"start": "2018-01-01", "end": "2019-12-31"}}
HALF_INVESTED = {"half.csv": "date,AAA,BBB,CCC\n2017-01-02,0.1,0.2,0.2\n"}


def study_of(folder, max_gross=1, **hypotheses):
    strategies = {"half": {"kind": "tape", "file": "half.csv"}}
    protocol = small_protocol(strategies=strategies, families=FAMILIES, hypotheses=hypotheses, windows=WINDOWS)
    protocol["execution"]["max_gross"] = max_gross
    return make_study(folder / "study", protocol | {"switches": []}, HALF_INVESTED)


def mean_of_worst(returns, share):
    worst_first = np.sort(returns)
    counted = np.clip(share * len(returns) - np.arange(len(returns)), 0, 1)
    return -np.average(worst_first, weights=counted)


def test_a_half_invested_portfolio_is_shown_to_be_safer(tmp_path):
    capped = SMALLER_LOSSES | {"against": 0.002, "window": "late"}
    study = study_of(tmp_path, max_gross=0.5, calmer=CALMER, losses=SMALLER_LOSSES, capped=capped)
    results = study.run(data=saved(walks(), tmp_path / "prices.csv"), jobs=1)
    half, passive = results.returns["half"], results.returns["buy_and_hold"]
    found = results.tables["hypotheses"].set_index("hypothesis")
    expected = {
        "calmer": (half.std() - passive.std()) * 252**0.5,
        "losses": mean_of_worst(half, 0.05) - mean_of_worst(passive, 0.05),
        "capped": mean_of_worst(half["2018":], 0.05) - 0.002,
    }
    assert found["estimate"].to_dict() == pytest.approx(expected, rel=1e-8)
    assert found.loc[["calmer", "losses"], "verdict"].tolist() == ["supported", "supported"]
    assert found.loc["capped", "verdict"] != "supported"
    assert "expected shortfall of half in its worst 5% of sessions" in Page.of(results)["hypotheses"]
    assert audit(results.path).consistent
    export(tmp_path / "public.zip", study=study.folder)
    assert audit(tmp_path / "public.zip").headline == "partly checked"


def balanced_study(folder, max_gross):
    """Run five years of 75% in stocks against all in stocks: as buy-and-hold, as a benchmark and as a strategy."""
    claims = {
        "calmer": CALMER,
        "losses": SMALLER_LOSSES,
        "benchmark": CALMER | {"against": "index"},
        "strategy": CALMER | {"against": "stocks"},
    }
    protocol = small_protocol(
        data__start="2014-01-01",
        data__evaluation_start="2015-01-01",
        execution__max_gross=max_gross,
        strategies={name: {"kind": "tape", "file": f"{name}.csv"} for name in ("balanced", "stocks")},
        benchmarks={"index": {"weights": {"AAA": 1}, "schedule": small_protocol()["schedule"]}},
        families=FAMILIES,
        hypotheses={name: claim | {"subject": "balanced"} for name, claim in claims.items()},
        switches=[],
    )
    weights = {"balanced": "0.25,0.25,0.25", "stocks": "0.34,0.33,0.33"}
    tapes = {f"{name}.csv": f"date,AAA,BBB,CCC\n2015-01-01,{row}\n" for name, row in weights.items()}
    prices = walks(start="2014-01-01", volatility=0.002).mul(walks(["market"], "2014-01-01", seed=1)["market"], axis=0)
    return make_study(folder / "study", protocol, tapes).run(data=saved(prices, folder / "prices.csv"), jobs=1)


def test_five_years_show_a_balanced_portfolio_to_be_calmer_than_a_passive_one_but_not_than_a_strategy(tmp_path):
    results = balanced_study(tmp_path, max_gross=1)
    found = results.tables["hypotheses"].set_index("hypothesis")
    assert found.index[found["verdict"] == "supported"].tolist() == ["calmer", "losses", "benchmark"]
    assert found.index[found["note"].str.contains("is passive")].tolist() == ["calmer", "losses", "benchmark"]
    assert found["note"].str.contains("balanced would not move into riskier assets").all()
    assert audit(results.path).consistent


def test_a_portfolio_that_may_borrow_in_a_crisis_is_not_shown_to_be_calmer(tmp_path):
    assert "supported" not in balanced_study(tmp_path, max_gross=2).tables["hypotheses"]["verdict"].tolist()


def test_a_claim_on_risk_costs_its_family_only_a_share_of_the_level(tmp_path):
    sharpe = CALMER | {"metric": "sharpe", "side": "greater"}
    hypotheses = {"calmer": CALMER, "sharpe": sharpe}
    hypotheses |= {f"{name}_alone": claim | {"family": name} for name, claim in hypotheses.items()}
    families = FAMILIES | {name: {"level": 0.025, "method": "max_t"} for name in ("calmer", "sharpe")}
    strategies = {"half": {"kind": "tape", "file": "half.csv"}}
    protocol = small_protocol(strategies=strategies, families=families, hypotheses=hypotheses, switches=[])
    results = make_study(tmp_path / "study", protocol, HALF_INVESTED).run(data=saved(walks(), tmp_path / "p.csv"))
    bounds = results.tables["hypotheses"].set_index("hypothesis")[["lower", "upper"]]
    for name in ("calmer", "sharpe"):
        assert bounds.loc[name].tolist() == pytest.approx(bounds.loc[f"{name}_alone"].tolist())


def test_too_few_draws_for_that_share_are_refused(tmp_path):
    with pytest.raises(ProtocolError, match="expected at least 399"):
        study_of(tmp_path, **{f"cap_{number}": CALMER | {"against": number / 100} for number in range(1, 21)})


def test_a_ruined_account_is_never_called_safe(tmp_path):
    claims = {"calmer": CALMER, "losses": SMALLER_LOSSES}
    hypotheses = {name: claim | {"subject": "short", "against": 0.9} for name, claim in claims.items()}
    protocol = squeeze_protocol() | {"families": FAMILIES, "hypotheses": hypotheses}
    results = make_study(tmp_path / "study", protocol).run(data=saved(squeeze_prices(), tmp_path / "p.csv"), jobs=1)
    found = results.tables["hypotheses"]
    assert found["estimate"].isna().all()
    assert found["note"].str.contains("lost everything").all()


@pytest.mark.parametrize(
    ("claim", "words"),
    [
        (CALMER | {"metric": "max_drawdown"}, "resampling shuffles the order"),
        (CALMER | {"metric": "calmar"}, "resampling shuffles the order"),
        (CALMER | {"metric": "expected_shortfall"}, "tail: required"),
        (CALMER | {"tail": 0.05}, "meaningless otherwise"),
        (SMALLER_LOSSES | {"tail": 0.95}, "tail"),
        (SMALLER_LOSSES | {"tail": 0.01, "window": "early"}, "fewer than 5 of at most"),
        (SMALLER_LOSSES | {"against": -0.02}, "a mean loss of 2% in one session is 0.02"),
        (CALMER | {"against": 12}, "12% a year is 0.12"),
        (CALMER | {"against": "cash"}, "riskier than cash"),
        (CALMER | {"window": "late", "against_window": "early"}, "test each by itself"),
        (CALMER | {"test": "newey_west"}, "the newey_west test takes"),
    ],
)
def test_a_claim_that_cannot_be_tested_is_refused_with_the_reason(tmp_path, claim, words):
    with pytest.raises(ProtocolError, match=words):
        study_of(tmp_path, claim=claim)


def test_a_claim_about_a_grid_is_refused_since_its_exposures_are_not_kept(tmp_path):
    rule = {"kind": "ts_momentum", "lookback_sessions": 60, "grid": {"lookback_sessions": [20, 60]}}
    hypotheses = {"each": CALMER | {"subject": "trend", "over_grid": "all"}}
    protocol = small_protocol(strategies={"trend": rule}, families=FAMILIES, hypotheses=hypotheses, switches=[])
    with pytest.raises(ProtocolError, match="needs a strategy's exposure"):
        make_study(tmp_path / "study", protocol)


@pytest.mark.parametrize(("max_gross", "verdict"), [(0.5, "supported"), (2, "inconclusive")])
def test_against_a_number_the_crisis_finds_a_portfolio_fully_invested(tmp_path, max_gross, verdict):
    prices = walks()
    half = prices.pct_change().dropna() @ [0.1, 0.2, 0.2]
    calmer = CALMER | {"against": 2.5 * half.std() * 252**0.5}
    losses = SMALLER_LOSSES | {"against": 3 * mean_of_worst(half, 0.05)}
    results = study_of(tmp_path, max_gross, calmer=calmer, losses=losses).run(data=saved(prices, tmp_path / "p.csv"))
    assert results.tables["hypotheses"]["verdict"].tolist() == [verdict, verdict]


def test_a_tail_with_no_loss_in_it_is_not_tested(tmp_path):
    prices = walks()
    rising = (1 + prices.pct_change().abs().fillna(0) / 10).cumprod() * 100
    study = study_of(tmp_path, losses=SMALLER_LOSSES | {"against": 0.02, "window": "late"})
    (found,) = study.run(data=saved(rising, tmp_path / "prices.csv"), jobs=1).tables["hypotheses"].itertuples()
    assert found.verdict == "inconclusive"
    assert "lost nothing" in found.note


def test_a_rule_that_never_left_cash_is_not_called_safe(tmp_path):
    strategies = {"half": {"kind": "tape", "file": "half.csv"}}
    hypotheses = {"calmer": CALMER, "losses": SMALLER_LOSSES}
    protocol = small_protocol(strategies=strategies, families=FAMILIES, hypotheses=hypotheses, switches=[])
    study = make_study(tmp_path / "study", protocol, {"half.csv": "date,AAA,BBB,CCC\n2017-01-02,0,0,0\n"})
    results = study.run(data=saved(walks(), tmp_path / "prices.csv"), jobs=1)
    found = results.tables["hypotheses"]
    assert found["verdict"].tolist() == ["inconclusive", "inconclusive"]
    assert found["note"].str.contains("half held nothing or lost nothing").all()
    assert audit(results.path).consistent
    export(tmp_path / "public.zip", study=study.folder)
    assert audit(tmp_path / "public.zip").headline == "partly checked"
