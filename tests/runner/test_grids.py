"""Grids, from the protocol to every place that shows them."""

import json
from dataclasses import replace

import numpy as np
import pytest

from prereg.runner import Watcher, audit, export, grids, reproduce
from prereg.runner.cli.output import formatted
from prereg.runner.cli.summary import say_results
from prereg.stats.overfitting import probability_of_overfitting

from support import changed, make_study, saved, walks
from support.forgery import audited, on_disk, rebuilt, said, with_cell, with_result, with_sheets
from support.grids import MOMENTUM, SYMBOLS, grid_protocol, over, written_out

RULE = """
def decide(history, window):
    if window == 13:
        raise RuntimeError("unlucky")
    if window == 17:
        open(__file__.replace("rule.py", "hints.csv")).read()
    return {history.close.pct_change(window).iloc[-1].idxmax(): 1}
"""
FILES = {"rule.py": RULE}
PYTHON = {"kind": "python", "file": "rule.py", "function": "decide", "params": {"window": 20}}
SHORT = {"minimum_training_dates": 6, "if_too_short": "stop"}
SORT = {"kind": "sort", "groups": 3, "breakpoints_among": None, "weight": "1", "cohorts": 1}
LEARNED = {
    "kind": "learned",
    "seeds": [1, 2],
    "average_over_seeds": "metrics",
    "features": ["change(close, lookback)"],
    "params": {"lookback": 21},
    "sample": "schedule",
    "label": {"kind": "return", "sessions": 21, "entry": "next_close", "demean": False},
    "pooling": "pooled",
    "split": {"kind": "expanding", "refit_every_dates": 12, "gap_sessions": 0} | SHORT,
    "model": {"kind": "ridge", "params": {"alpha": 1}, "standardize": True},
    "portfolio": {"kind": "top", "count": 2, "above": None},
    "grid": {"params.lookback": [21, 63], "seeds": [[1, 2], [3]]},
}
KINDS = {
    "expression": (MOMENTUM, {}),
    "percentile": (MOMENTUM, {"uncertainty__intervals": "percentile"}),
    "rule": ({"kind": "ts_momentum", "lookback_sessions": 60, "grid": {"lookback_sessions": [20, 60, 120]}}, {}),
    "python": (PYTHON | {"grid": {"params.window": [5, 20]}}, {}),
    "learned": (LEARNED, {}),
    "sort": (
        changed(MOMENTUM, portfolio=SORT, grid={"portfolio.groups": [2, 3], "portfolio.cohorts": [1, 3]}),
        {"execution__shorts": {"borrow_bps_per_year": 50}, "execution__max_gross": 2},
    ),
    "schedule": (
        changed(
            MOMENTUM,
            schedule={"kind": "monthly"},
            grid={"schedule": [{"kind": "monthly"}, {"kind": "weekly"}, {"kind": "every_n", "sessions": 10}]},
        ),
        {},
    ),
}
CLAIMS = {how: over(how, side="less") for how in ("average", "any", "most", "all")}


@pytest.fixture(scope="module")
def prices(tmp_path_factory):
    return saved(walks(SYMBOLS), tmp_path_factory.mktemp("prices") / "prices.csv")


@pytest.fixture(scope="module")
def results(tmp_path_factory, prices):
    return make_study(tmp_path_factory.mktemp("grid"), grid_protocol(hypotheses=CLAIMS)).run(data=prices, jobs=1)


@pytest.fixture(scope="module")
def one_by_one(tmp_path_factory, prices):
    strategies = written_out(MOMENTUM)
    claims = {name: changed(over("any", subject=name, side="less"), over_grid=...) for name in strategies}
    protocol = grid_protocol(hypotheses=claims, method="max_t", strategies=strategies)
    return make_study(tmp_path_factory.mktemp("alone"), protocol).run(data=prices, jobs=1)


@pytest.mark.parametrize("kind", KINDS)
def test_a_grids_rows_equal_its_specifications_run_as_strategies(kind, tmp_path, prices):
    strategy, changes = KINDS[kind]
    protocol = grid_protocol(strategies={"mom": strategy} | written_out(strategy), switches=[], **changes)
    tables = make_study(tmp_path, protocol, FILES).run(data=prices, jobs=1).tables
    rows = tables["specifications"]
    names = [f"s{number}" for number in rows["specification"]]
    turnover = tables["family_summary"].set_index("strategy")["annualized_one_way_turnover"]
    alone = tables["baseline_intervals"].set_index("strategy").assign(annualized_one_way_turnover=turnover)
    figures = alone.select_dtypes("number").columns
    assert len(figures) == 7
    assert names == list(written_out(strategy))
    assert rows["cash_excess_sharpe"].nunique() > 1
    np.testing.assert_allclose(rows[figures], alone.loc[names, figures], rtol=1e-10, equal_nan=False)


def test_the_table_has_a_column_for_each_path(results):
    table = results.tables["specifications"]
    assert list(table.columns[:5]) == ["panel", "strategy", "specification", "params.lookback", "portfolio.count"]
    assert table["params.lookback"].tolist() == [63, 63, 126, 126, 252, 252]
    assert table.loc[table["role"] == "primary", "specification"].tolist() == [4]
    assert set(results.tables["contract_effects"]["strategy"]) == {"mom"}


def test_the_verdicts_follow_from_a_family_of_the_same_specifications(results, one_by_one):
    joint = results.tables["hypotheses"].set_index("hypothesis")
    each = one_by_one.tables["hypotheses"]
    ranked = sorted(each["estimate"])
    assert joint["estimate"].tolist() == pytest.approx([np.mean(ranked), ranked[0], ranked[3], ranked[5]])
    adjusted = sorted(each["adjusted_p"])
    assert joint["p_value"].tolist()[1:] == [adjusted[0], adjusted[3], each["p_value"].max()]
    assert adjusted[0] < 1
    assert joint["over_grid"].tolist() == list(CLAIMS)


@pytest.mark.parametrize("claim", CLAIMS)
def test_each_specifications_estimate_is_that_of_the_same_claim_about_it_alone(results, one_by_one, claim):
    figures = ["estimate", "standard_error"]
    rows = results.tables["specification_estimates"].query("hypothesis == @claim")
    np.testing.assert_allclose(rows[figures], one_by_one.tables["hypotheses"][figures], rtol=1e-9, equal_nan=False)


def test_the_summary_and_the_effects_agree_with_pandas(results, one_by_one):
    rows = results.tables["specifications"]
    sharpes = rows["cash_excess_sharpe"]
    summary = results.tables["grid_summary"].set_index("metric").loc["sharpe"]
    assert summary["non_standard_error"] == pytest.approx(sharpes.quantile(0.75) - sharpes.quantile(0.25))
    returns = one_by_one.returns[list(written_out(MOMENTUM))].to_numpy()
    assert summary["probability_of_overfitting"] == pytest.approx(probability_of_overfitting(returns))
    effect = results.tables["grid_effects"].set_index(["metric", "path"]).loc["sharpe", "params.lookback"]
    by_value = sharpes.groupby(rows["params.lookback"])
    assert effect["highest_at"] == str(by_value.mean().idxmax())
    assert effect["difference"] == pytest.approx(by_value.mean().max() - by_value.mean().min())
    assert effect["variance_share"] == pytest.approx(by_value.transform("mean").var() / sharpes.var())


def test_every_specification_deflates_the_sharpe_ratio(results, one_by_one):
    columns = ["trials", "expected_best_sharpe", "deflated_sharpe_probability"]
    (ours,) = results.tables["deflated_sharpe"][columns].to_numpy()
    assert ours[0] == 6
    assert ours == pytest.approx(one_by_one.tables["deflated_sharpe"].set_index("strategy").loc["s4", columns].tolist())


def test_in_a_max_t_family_a_count_has_its_share_of_the_level(tmp_path, prices):
    claims = {"any": over("any", against=-1), "mean": over("average", against=-1)}
    table = make_study(tmp_path, grid_protocol(hypotheses=claims, method="max_t")).run(data=prices).tables["hypotheses"]
    assert table["p_value"].max() < 0.5
    assert table["adjusted_p"].tolist() == pytest.approx(2 * table["p_value"])
    assert table["lower"].isna().tolist() == [True, False]


def test_a_claim_may_be_about_a_window(tmp_path, prices):
    strategies = {"mom": MOMENTUM} | written_out(MOMENTUM)
    claims = {name: changed(over("any", subject=name, window="late"), over_grid=...) for name in written_out(MOMENTUM)}
    claims["any"] = over("any", window="late")
    windows = {"late": {"start": "2018-06-01", "end": "2019-12-31"}}
    protocol = grid_protocol(hypotheses=claims, strategies=strategies, windows=windows)
    *each, joint = make_study(tmp_path, protocol).run(data=prices).tables["hypotheses"]["estimate"]
    assert joint == pytest.approx(max(each))


def test_a_failed_specification_is_shown_and_counts_against_the_claim(tmp_path, prices):
    claims = {how: over(how, against=-5) for how in CLAIMS}
    strategy = PYTHON | {"grid": {"params.window": [13, 5, 20]}}
    results = make_study(tmp_path, grid_protocol(strategy, claims), FILES).run(data=prices, jobs=1)
    rows = results.tables["specifications"]
    assert rows["status"].tolist() == ["failed", "run", "run"]
    assert "RuntimeError" in rows["failure"][0]
    assert rows["cash_excess_sharpe"].isna().tolist() == [True, False, False]
    verdicts = results.tables["hypotheses"]
    assert verdicts["verdict"].tolist() == ["inconclusive", "supported", "supported", "inconclusive"]
    assert verdicts["note"].str.contains("failed").all()
    assert "Specifications of mom that failed (1)" in results.report.read_text()
    assert audit(results.path).consistent


def test_a_trade_whose_cost_is_unknown_fails_only_its_own_specification(tmp_path, prices):
    scores = ["0.1 * close / close * (month > 6)", "0 * close / lag(close, 2)"]
    strategy = {"kind": "expression", "score": "0 * close", "portfolio": {"kind": "weights"}, "grid": {"score": scores}}
    protocol = grid_protocol(strategy, execution__cost_bps="log(8 - month)", switches=[])
    rows = make_study(tmp_path, protocol).run(data=prices, jobs=1).tables["specifications"]
    assert rows["status"].tolist() == ["failed", "run", "run"]
    assert "cost" in rows["failure"][0]


def test_a_feature_that_reads_the_future_fails_only_its_own_specification(tmp_path, prices):
    strategy = changed(
        MOMENTUM, score="-close / lag(close, 5)", params=..., grid={"score": ["ahead", "change(close, 5)"]}
    )
    features = {"ahead": {"kind": "python", "file": "ahead.py", "function": "ahead", "params": {}}}
    files = {"ahead.py": "def ahead(history):\n    return history.close.pct_change().shift(-1)\n"}
    study = make_study(tmp_path, grid_protocol(strategy, features=features), files)
    rows = study.run(data=prices, jobs=1).tables["specifications"]
    assert rows["status"].tolist() == ["failed", "run", "run"]
    assert "reads the future" in rows["failure"][0]


def test_a_specification_that_ranks_prices_is_found_to_depend_on_their_level(tmp_path, prices):
    strategy = changed(MOMENTUM, score="change(close, 5)", params=..., grid={"score": ["change(close, 5)", "close"]})
    results = make_study(tmp_path, grid_protocol(strategy, {"h": over("any")})).run(data=prices)
    assert "level of adjusted prices" in results.tables["hypotheses"]["caution"][0]


def test_a_grid_of_one_is_its_strategy(tmp_path, prices):
    strategy = changed(MOMENTUM, grid={"portfolio.count": [3]})
    claims = {how: over(how, against=-1) for how in CLAIMS} | {"alone": changed(over("any", against=-1), over_grid=...)}
    table = make_study(tmp_path, grid_protocol(strategy, claims)).run(data=prices).tables["hypotheses"]
    assert table["p_value"].nunique() == 1
    assert table["p_value"][0] < 1


def test_workers_give_the_same_tables(results, tmp_path, prices, monkeypatch):
    monkeypatch.setattr(grids, "_LARGEST_BATCH", 1)
    again = make_study(tmp_path, grid_protocol(hypotheses=CLAIMS)).run(data=prices, jobs=2)
    assert again.bundle.sheets["specifications"] == results.bundle.sheets["specifications"]


def test_what_one_specification_opens_weakens_the_verdicts_label(tmp_path, prices):
    strategy = PYTHON | {"files": ["hints.csv"], "grid": {"params.window": [17, 20]}}
    study = make_study(tmp_path, grid_protocol(strategy, {"h": over("any")}), FILES | {"hints.csv": "1\n"})
    (verdict,) = study.run(data=prices, jobs=1).tables["hypotheses"].to_dict("records")
    assert verdict["causality"] == "not established"
    assert "hints.csv" in verdict["caution"]


def test_it_is_audited_exported_and_reproduced(results, prices, tmp_path):
    assert audit(results.path).consistent
    export(tmp_path / "public.zip", bundle=results.path)
    assert audit(tmp_path / "public.zip").consistent
    (panel,) = reproduce(tmp_path / "public.zip", data=prices, jobs=1).panels
    assert (panel.accounts.grade, panel.decisions.grade) == ("identical", "identical")
    export(tmp_path / "paper", bundle=results.path, format="latex")
    assert "params.lookback" in (tmp_path / "paper/tables/specifications.tex").read_text()
    assert (tmp_path / "paper/figures/main.specifications.mom.sharpe.pdf").is_file()
    assert "{Sharpe ratio of each" in (tmp_path / "paper/figures/main.specifications.mom.sharpe.tex").read_text()
    primary = results.tables["specification_estimates"].set_index(["hypothesis", "specification"]).loc["most", 4]
    lines = (tmp_path / "paper/tables/robustness.most.tex").read_text().splitlines()
    (line,) = [line for line in lines if "4 (primary)" in line]
    assert "126 & 3 & " in line and f"{primary['standard_error']:.3f}" in line


def test_it_is_reproduced_on_prices_that_differ_by_noise(results, tmp_path):
    noisy = walks(SYMBOLS) * (1 + np.random.default_rng(5).normal(0, 1e-7, walks(SYMBOLS).shape))
    (panel,) = reproduce(results.path, data=saved(noisy, tmp_path / "noisy.csv"), jobs=1).panels
    assert panel.decisions.grade == "within tolerance"


def test_the_terminal_summarises_the_grid(results, capsys):
    say_results(results)
    assert "Over each grid" in capsys.readouterr().out


def test_develop_makes_a_trial_of_each_specification(tmp_path, prices):
    window = {"evaluation_start": "2016-01-04", "end": "2016-12-30"}
    study = make_study(tmp_path, grid_protocol(data__development=window), freeze=False)
    assert len(study.develop(data=prices)) == 6
    assert len(study.develop(data=prices)) == 6
    study.adopt(2)
    adopted = json.loads((tmp_path / "protocol.json").read_text())["strategies"]["mom"]
    assert adopted["grid"] == MOMENTUM["grid"]
    assert (adopted["params"]["lookback"], adopted["portfolio"]["count"]) == (63, 2)


def test_a_rehearsal_asks_more_of_all_than_of_any(tmp_path):
    study = make_study(tmp_path, grid_protocol(hypotheses=CLAIMS, switches=[]), freeze=False)
    effects = study.rehearse(markets=2, jobs=1).tables["detectable_effects"].set_index("name")
    smallest = effects["smallest_detectable_effect"]
    assert smallest["any"] < smallest["most"]
    assert smallest["average"] < smallest["all"]


@pytest.mark.parametrize(
    ("table", "row", "column"),
    [
        ("specifications", 0, "params.lookback"),
        ("specifications", 5, "sharpe_ci_95_lower"),
        ("specifications", 2, "annualized_one_way_turnover"),
        ("grid_summary", 1, "probability_of_overfitting"),
        ("grid_effects", 0, "variance_share"),
    ],
)
def test_an_audit_finds_a_forged_cell(results, table, row, column):
    forged = with_sheets(results.bundle, **{table: with_cell(results.bundle.sheets[table], row, column, "0.123")})
    assert f"column {column}: found 0.123" in said(audited(forged))


def test_an_audit_finds_a_forged_verdict(results):
    forged = with_result(results.bundle, "main", lambda result: result["findings"]["most"].update(p_value=0.01))
    assert "hypothesis=most, column p_value" in said(audited(forged))


def boosting(row):
    def edit(analysis):
        grid = analysis.series.grids["mom"]
        returns = grid.net_returns.copy()
        returns[row] += 1e-3
        analysis.series.grids["mom"] = replace(grid, net_returns=returns)

    return edit


def test_forged_returns_fail_the_audit_or_the_reproduction(results, prices, tmp_path):
    assert "is not the baseline of mom" in said(audited(rebuilt(results.bundle, boosting(3))))
    forged = on_disk(rebuilt(results.bundle, boosting(0)), tmp_path / "forged")
    (panel,) = reproduce(forged, data=prices, jobs=1).panels
    assert panel.decisions.grade == "different"


def test_each_long_step_shows_its_progress_to_the_end(tmp_path, prices):
    class Latest(Watcher):
        def progress(self, task, done, total):
            steps[task] = (done, total)

    steps = {}
    make_study(tmp_path, grid_protocol(), watcher=Latest()).run(data=prices, jobs=1)
    assert steps["main: specifications of mom"] == (5, 5)
    assert steps["main: bootstrap of the grid of mom"] == steps["main: overfitting in the grid of mom"] == (1, 1)


def test_the_terminal_shows_returns_as_percentages_and_zero_with_no_sign(results, capsys):
    say_results(results)
    (line,) = (line for line in capsys.readouterr().out.splitlines() if "annualised mean return" in line)
    of_return = results.tables["grid_summary"].iloc[0]
    assert f"{of_return['lowest']:.2%}" in line.split()
    assert [formatted("-0.001", each) for each in (".2f", "+.2f", ".1%")] == ["0.00", "+0.00", "-0.1%"]
