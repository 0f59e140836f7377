"""Verdicts and trial counts, as a study's ledger and tables give them."""

import json
from datetime import UTC, datetime, timedelta

import numpy as np
import pytest
from scipy import stats

from prereg.runner import Study, audit

from support import changed, make_study, saved, walks
from support.inference import claim, expression, free_protocol

PANELS = {name: {"symbols": [symbol], "cash": {"kind": "zero"}} for name, symbol in (("main", "AAA"), ("other", "BBB"))}


def prices(path, daily_drift):
    frame = walks(("AAA", "BBB"))
    return saved(frame.mul(np.exp(daily_drift * np.arange(len(frame))), axis=0), path)


def registered(method, **changes):
    hypotheses = {
        "gains": claim("long", "cash"),
        "loses": claim("long", 0, "sharpe", side="less"),
        "differs": claim("long", "half", "sharpe", side="two_sided"),
        "elsewhere": claim("long", "cash", panel="other"),
    }
    strategies = {"long": expression("1"), "half": expression("0.5 + 0.01 * sign(change(close, 3))")}
    design = {"panels": PANELS, "strategies": strategies, "families": {"f": {"level": 0.05, "method": method}}}
    return free_protocol(**design | {"hypotheses": hypotheses} | changes)


def rulings(results, standing="binding"):
    table = results.tables["hypotheses"]
    return table[table["standing"] == standing].set_index("hypothesis")


@pytest.mark.parametrize("method", ["max_t", "holm"])
def test_a_family_waits_for_its_last_panel_and_later_runs_never_replace_its_verdicts(tmp_path, method):
    today = datetime(2030, 1, 1, tzinfo=UTC)
    folder = make_study(tmp_path / "study", registered(method), clock=lambda: today).folder
    rising, falling = prices(tmp_path / "rising.csv", 0.004), prices(tmp_path / "falling.csv", -0.004)

    def run(days_later, *panels, data):
        return Study(folder, clock=lambda: today + timedelta(days_later)).run(panels, data=data, jobs=1)

    first = rulings(run(1, "main", data=rising))
    assert set(first["verdict"]) == {"pending"} and first["adjusted_p"].isna().all()
    whole = rulings(run(2, "other", data=rising))
    expected = {"gains": "supported", "loses": "contradicted", "differs": "inconclusive", "elsewhere": "supported"}
    assert whole["verdict"].to_dict() == expected
    assert whole.loc["gains", "estimate"] == first.loc["gains", "estimate"]
    assert (whole["adjusted_p"] >= whole["p_value"]).all()
    again = run(3, data=falling)
    assert rulings(again).equals(whole)
    assert rulings(again, "not binding").loc["gains", ["verdict", "evidence"]].tolist() == ["contradicted", "deviated"]
    assert audit(again.path).bundle


def test_a_family_amended_after_its_verdicts_is_shown_beside_them(tmp_path):
    study, data = make_study(tmp_path / "study", registered("holm")), prices(tmp_path / "rising.csv", 0.004)
    study.run(data=data, jobs=1)
    flipped = changed(registered("holm"), hypotheses__loses__side="greater")
    (study.folder / "protocol.json").write_bytes(json.dumps(flipped).encode())
    study.amend("The other side looks better.")
    shown = rulings(study.run(data=data, jobs=1)).loc["loses", ["side", "verdict", "evidence"]]
    assert shown.to_numpy().tolist() == [["greater", "supported", "deviated"], ["less", "contradicted", "registered"]]


@pytest.mark.parametrize("method", ["max_t", "holm"])
def test_an_excluded_panel_is_not_tested_and_its_share_of_the_level_is_not_given_away(tmp_path, method):
    hypotheses = {"gains": claim("long", "cash"), "elsewhere": claim("long", "cash", panel="other")}
    frame = walks(("AAA", "BBB")).mul(np.exp(0.002 * np.arange(len(walks()))), axis=0)
    frame.loc[:"2016-12-20", "BBB"] = np.nan
    study = make_study(tmp_path / "study", registered(method, hypotheses=hypotheses))
    found = rulings(study.run(data=saved(frame, tmp_path / "prices.csv"), jobs=1))
    assert found.loc["elsewhere", "verdict"] == "inconclusive" and "excluded" in found.loc["elsewhere", "note"]
    assert found.loc["gains", "adjusted_p"] == pytest.approx(2 * found.loc["gains", "p_value"])


def test_the_deflated_sharpe_ratio_counts_prior_trials_and_every_distinct_one_in_the_ledger(tmp_path):
    protocol = free_protocol(disclosure__prior_trials=7, predictive_ability={"benchmark": "cash", "draws": 99})
    study, data = make_study(tmp_path / "study", protocol), saved(walks(), tmp_path / "prices.csv")
    study.rehearse(jobs=1, markets=2)
    assert study.run(data=data, jobs=1).tables["deflated_sharpe"]["trials"].tolist() == [8]
    for lookback in (20, 40, 20):
        study.explore({"strategies.trend.lookback_sessions": lookback}, data=data, jobs=1)
    results = study.run(data=data, jobs=1)
    (row,) = results.tables["deflated_sharpe"].itertuples()
    series = next(results.path.rglob("trend.deterministic.baseline.csv"))
    x = np.genfromtxt(series, delimiter=",", names=True)["net_return"]
    sharpe, root = x.mean() / x.std(ddof=1), np.sqrt(len(x) - 1)
    best = (0.42278433510 * stats.norm.ppf(1 - 1 / 10) + 0.57721566490 * stats.norm.ppf(1 - 1 / (10 * np.e))) / root
    spread = np.sqrt(1 - stats.skew(x) * sharpe + (stats.kurtosis(x) + 2) / 4 * sharpe**2)
    assert row.trials == 10
    assert row.deflated_sharpe_probability == pytest.approx(stats.norm.cdf((sharpe - best) * root / spread), rel=1e-8)
    assert results.tables["predictive_ability"]["distinct_strategies"].tolist() == [1]
