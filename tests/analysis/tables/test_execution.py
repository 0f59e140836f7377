"""Held-up orders and ruin, from a study's prices to its tables, its audit and its reproduction."""

import numpy as np
import pytest

from prereg.runner import audit, export, reproduce

from support import cli, make_study, needs_shared, saved
from support.cases import run_case, total_return
from support.inference import expression
from support.rough_studies import squeeze_prices, squeeze_protocol


@needs_shared
@pytest.mark.parametrize(
    ("case", "variants", "right", "delayed"),
    [
        ("fill_on_closed_day", ["baseline", "vectorized"], 0.100587, 1),
        ("halt_blank", ["baseline", "vectorized"], -0.245502, 2),
        ("halt_zero_open", ["baseline"], -0.247130, 1),
    ],
)
def test_the_cases_of_an_asset_that_cannot_trade(case, variants, right, delayed, tmp_path):
    results = run_case(case, tmp_path)
    held_up = results.tables["held_up_orders"].set_index(["strategy", "variant"])
    for variant in variants:
        assert total_return(results, variant=variant) == pytest.approx(right, abs=5e-7)
        assert held_up.loc[("s", variant), ["delayed_orders", "unfilled_orders"]].tolist() == [delayed, 0]
    assert audit(results.path).headline == "internally consistent"


@needs_shared
def test_the_case_of_a_short_that_is_wiped_out(tmp_path):
    results = run_case("short_wiped_out", tmp_path)
    assert total_return(results, "short") == -1
    assert total_return(results, "long") == pytest.approx(0.012894, abs=5e-7)
    assert results.tables["ruined_accounts"]["strategy"].tolist() == ["short"]
    assert audit(results.path).headline == "internally consistent"


@pytest.fixture(scope="module")
def squeezed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("squeezed")
    prices = saved(squeeze_prices(), folder / "prices.csv")
    return make_study(folder / "study", squeeze_protocol()).run(data=prices, jobs=1), prices


def test_a_ruined_account_has_lost_everything_and_has_no_mean(squeezed):
    tables = squeezed[0].tables
    summary = tables["family_summary"].set_index(["strategy", "variant"])
    ruined = summary.loc["short", "baseline"]
    assert ruined[["total_return", "cagr", "max_drawdown"]].tolist() == [-1, -1, -1]
    assert ruined[["annualized_arithmetic_return", "cash_excess_sharpe", "annualized_volatility"]].isna().all()
    assert ruined["note"].startswith("Ruined")
    for table in ("baseline_intervals", "deflated_sharpe"):
        figures = tables[table].set_index("strategy").filter(regex="ci_95|probability")
        assert figures.loc["short"].isna().all()
        assert figures.loc["trend"].notna().all()
    assert tables["rank_reversals"].set_index(["strategy", "variant"]).loc[("short", "baseline"), "variant_rank"] == 2


def test_a_ruined_strategy_ranks_below_one_that_only_held_cash(tmp_path):
    protocol = squeeze_protocol(no_signal_null=..., hypotheses=..., families=..., strategies__waits=expression("0"))
    tables = make_study(tmp_path, protocol).run(data=saved(squeeze_prices(), tmp_path / "prices.csv"), jobs=1).tables
    ranks = tables["rank_reversals"].query("variant == 'baseline'").set_index("strategy")["variant_rank"]
    assert ranks.to_dict() == {"trend": 1, "waits": 2, "short": 3}


def test_the_variants_that_survive_go_on(squeezed):
    tables = squeezed[0].tables
    ruined = tables["ruined_accounts"].set_index(["strategy", "variant"])["ruined_on"].astype(str).to_dict()
    assert ruined == {("short", "baseline"): "2019-06-19", ("short", "zero_cost"): "2019-06-19"}
    survivor = tables["family_summary"].set_index(["strategy", "variant"]).loc["short", "vectorized"]
    assert survivor["total_return"] > -1
    assert np.isfinite(survivor["cash_excess_sharpe"])


def test_no_claim_is_supported_by_a_ruined_account_on_either_side(squeezed):
    """The short earned so much before its ruin that its mean, with zeros after it, would be far above cash."""
    results, _ = squeezed
    returns = np.loadtxt(next(results.path.rglob("short.*.baseline.csv")), delimiter=",", skiprows=1, usecols=1)
    assert returns.mean() > 0
    hypotheses = results.tables["hypotheses"].set_index("hypothesis")
    for name in ("short_earns", "short_loses", "beats_short", "short_beats_null"):
        assert hypotheses.loc[name, "verdict"] == "inconclusive"
        assert hypotheses.loc[name, "note"] == "not tested: the account of short lost everything"
    assert np.isfinite(hypotheses.loc["trend_earns", "estimate"])


def test_a_ruined_strategy_is_no_evidence_of_predictive_ability(tmp_path):
    prices = squeeze_prices()
    prices["AAA"] *= np.exp(-0.03 * np.minimum(np.arange(len(prices)), len(prices) - 200))
    protocol = squeeze_protocol(no_signal_null=..., hypotheses=..., families=..., strategies__trend=...)
    tables = make_study(tmp_path, protocol).run(data=saved(prices, tmp_path / "prices.csv"), jobs=1).tables
    assert "baseline" in tables["ruined_accounts"]["variant"].tolist()
    assert tables["predictive_ability"]["consistent_p"].item() > 0.3


@pytest.mark.long
def test_a_study_with_a_ruin_exports_audits_and_reproduces(squeezed, tmp_path):
    results, prices = squeezed
    study = results.path.parents[1]
    export(tmp_path / "full.zip", study=study, for_auditor=True)
    export(tmp_path / "public.zip", study=study)
    export(tmp_path / "paper", study=study)
    assert audit(tmp_path / "full.zip").headline == "internally consistent"
    assert audit(tmp_path / "public.zip").faults == []
    assert reproduce(tmp_path / "full.zip", data=prices, jobs=1).grade == "identical"


@pytest.mark.long
def test_the_terminal_tells_of_ruin_and_of_held_up_orders(tmp_path):
    make_study(tmp_path, squeeze_protocol(no_signal_null=..., hypotheses__short_beats_null=...))
    said = " ".join(cli("run", "--data", saved(squeeze_prices(), tmp_path / "p.csv"), cwd=tmp_path).stdout.split())
    assert "strategy total return annualised mean Sharpe" in said
    assert "short -100.00% - - -100.0%" in said
    assert "short deterministic baseline 2019-06-19" in said
    assert "Some assets could not trade. Baseline orders:" in said
