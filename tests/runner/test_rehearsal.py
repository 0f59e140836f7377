"""A rehearsal's power over many markets, where its market comes from, and how a frozen plan keeps it."""

import json
import shutil

import numpy as np
import pytest
from scipy import stats

from benchmarks import power
from prereg.protocol.errors import IntegrityError, UsageError
from prereg.protocol.spec.strategies import LearnedStrategy
from prereg.runner import audit, export, rehearsal_markets
from prereg.runner.progress import Watcher

from support import changed, make_study, needs_shared, saved, walks
from support.inference import claim, expression, free_protocol, plan_of
from support.workers import Backwards

PROTOCOL = free_protocol(
    strategies={"long": expression("1 / 3"), "trend": {"kind": "ts_momentum", "lookback_sessions": 20}},
    families={"f": {"level": 0.05, "method": "holm"}},
    hypotheses={"pays": claim("long", "cash")},
)
DEVELOPED = changed(
    PROTOCOL, data__start="2015-01-01", data__development={"evaluation_start": "2015-06-01", "end": "2016-12-30"}
)


class Notes(Watcher):
    def __init__(self):
        self.said = []

    def note(self, text):
        self.said.append(text)


def row_of(results, name="pays"):
    return results.tables["detectable_effects"].set_index("name").loc[name]


def exported(study, path):
    export(path, study=study.folder)
    return path.read_text().partition("## Power")[2].partition("\n## ")[0]


def test_the_figures_are_the_median_and_range_of_the_markets_and_pass_an_audit(tmp_path):
    results = make_study(tmp_path, PROTOCOL, freeze=False).rehearse(annual_volatility=0.3, correlation=0.4, markets=40)
    row = row_of(results)
    assert (row["markets"], row["volatility_from"], row["correlation_from"]) == (40, "stated", "stated")
    # Equal weights in three assets, over two years.
    assert row["standard_error"] == pytest.approx(0.3 * np.sqrt((1 + 2 * 0.4) / 3 / 2), rel=0.2)
    further = json.loads(next(results.path.rglob("notes.json")).read_bytes())["further_markets"]
    errors = np.array([each["standard_error"] for each in further])
    effects = np.array([each["threshold"] for each in further]) + stats.norm.ppf(0.8) * errors
    assert len(set(errors)) == 39
    assert (effects < row["smallest_detectable_effect"]).sum() in (19, 20)
    assert (effects < row["effect_low"]).sum() <= 1 and (effects > row["effect_high"]).sum() <= 1
    assert row["power_low"] < 0.7 and row["power_high"] > 0.9
    assert audit(results.path).faults == []


def test_further_markets_do_not_depend_on_the_workers(tmp_path, monkeypatch):
    def further_markets(folder):
        results = make_study(tmp_path / folder, PROTOCOL, freeze=False).rehearse(markets=4, jobs=1)
        return results.bundle.panels["main"].notes.further_markets

    alone = further_markets("alone")
    workers = Backwards()
    monkeypatch.setattr("prereg.runner.options.LocalWorkers", lambda jobs: workers)
    assert further_markets("elsewhere") == alone
    assert len(alone) == 3 and workers.keys == [4, 3, 2]


@pytest.mark.parametrize(
    ("seeds", "hypotheses", "count"), [([], True, 40), ([1], True, 20), ([1, 2, 3, 4], True, 10), ([1], False, 1)]
)
def test_the_default_count_of_markets_follows_from_the_protocol(seeds, hypotheses, count):
    protocol = plan_of(PROTOCOL).protocol
    learned = {"model": LearnedStrategy.model_construct(seeds=seeds)} if seeds else {}
    changes = {"strategies": protocol.strategies | learned, "hypotheses": protocol.hypotheses if hypotheses else {}}
    assert rehearsal_markets.default_count(protocol.model_copy(update=changes), "main") == count


def test_fewer_markets_than_usual_are_announced_unless_a_count_is_given(tmp_path, monkeypatch):
    monkeypatch.setattr(rehearsal_markets, "default_count", lambda protocol, panel: 1)
    study = make_study(tmp_path, PROTOCOL, freeze=False, watcher=Notes())
    row = row_of(study.rehearse())
    assert row["markets"] == 1 and np.isnan([row["effect_low"], row["power_high"]]).all()
    assert "gets 1 of the usual 40" in study.watcher.said[-1]
    first, again = (row_of(study.rehearse(markets=3)) for _ in range(2))
    assert first["markets"] == 3 and first["effect_high"] == again["effect_high"]
    with pytest.raises(UsageError, match="from 1 to 1,000 markets"):
        study.rehearse(markets=0)


def test_one_hypothesis_needs_the_same_effect_under_holm_as_under_max_t(tmp_path):
    protocol = changed(
        PROTOCOL,
        families__g={"level": 0.05, "method": "max_t"},
        hypotheses__pays=claim("trend", "buy_and_hold", "sharpe", "bootstrap", "less"),
        hypotheses__twin=claim("trend", "buy_and_hold", "sharpe", "bootstrap", "less", family="g"),
    )
    results = make_study(tmp_path, protocol, freeze=False).rehearse(markets=1)
    holm, max_t = (row_of(results, name)["smallest_detectable_effect"] for name in ("pays", "twin"))
    assert holm == pytest.approx(max_t, abs=0.01 * row_of(results)["standard_error"])


def test_a_test_against_a_null_rests_on_the_first_market_alone(tmp_path):
    null = {"strategies": ["trend"], "draws": 39, "seed": 1, "block_sessions": 1}
    protocol = changed(
        PROTOCOL, no_signal_null=null, hypotheses__skill=claim("trend", None, "sharpe", "no_signal_null")
    )
    results = make_study(tmp_path, protocol, freeze=False).rehearse(markets=3, jobs=1)
    assert (row_of(results)["markets"], row_of(results, "skill")["markets"]) == (3, 1)


def test_the_market_is_the_development_windows_and_no_later_row_reaches_it(tmp_path):
    prices = walks(volatility=0.02)
    spoiled = prices.astype(object)
    spoiled.loc["2016-12-31":, "AAA"] = -1.0
    spoiled.loc["2016-12-31":, "BBB"] = "text"
    study = make_study(tmp_path / "study", DEVELOPED, freeze=False, watcher=Notes())
    rows = [
        row_of(study.rehearse(markets=2, data=saved(frame, tmp_path / f"{number}.csv")))
        for number, frame in enumerate((prices, spoiled))
    ]
    assert rows[0].equals(rows[1]) and study.watcher.said[0] == study.watcher.said[1]
    returns = np.log(prices).diff().loc["2015-06-01":"2016-12-30"]
    assert rows[0]["annual_volatility"] == pytest.approx(np.sqrt(252 * (returns**2).mean().mean()), abs=5e-4)
    assert rows[0]["correlation"] < 0.1 and rows[0]["correlation_from"] == "development"
    assert not (study.folder / "ledger.jsonl").exists()

    mixed = row_of(study.rehearse(markets=1, correlation=0.9, data=tmp_path / "0.csv"))
    assert (mixed["volatility_from"], mixed["correlation"]) == ("development", 0.9)
    assert row_of(study.rehearse(markets=1))["volatility_from"] == "assumed"
    assert "give its prices with --data" in study.watcher.said[-2]


def test_real_prices_are_refused_without_a_development_window(tmp_path):
    with pytest.raises(UsageError, match=r"only in data\.development"):
        make_study(tmp_path, PROTOCOL, freeze=False).rehearse(data=saved(walks(), tmp_path / "prices.csv"))


@pytest.mark.parametrize(
    ("frozen", "changes", "reason"),
    [
        (False, {"data__development__end": "2017-01-02"}, "reaches data.evaluation_start"),
        (True, {"data__development__end": "2017-06-30", "data__evaluation_start": "2017-07-03"}, "reaches"),
        (True, {"data__development__end": "2016-12-31"}, "the frozen plan does not open"),
    ],
)
def test_a_rehearsal_is_no_way_to_look_at_the_holdout(tmp_path, frozen, changes, reason):
    make_study(tmp_path, DEVELOPED, freeze=frozen)
    study = make_study(tmp_path, changed(DEVELOPED, **changes), freeze=False)
    with pytest.raises(UsageError, match=reason):
        study.rehearse(data=walks())


@pytest.mark.parametrize(
    ("stated", "words"), [(None, "300 assets (by default)"), (7, "7 assets (as the author stated)")]
)
def test_a_panel_of_all_symbols_has_its_number_of_assets_in_the_plan(tmp_path, stated, words):
    protocol = changed(PROTOCOL, panels__main__symbols="all", strategies={"long": expression("1 / 300")})
    study = make_study(tmp_path / "study", protocol, freeze=False, watcher=Notes())
    results = study.rehearse(assets=stated, markets=1)
    assert len(results.weights["long"].columns) == row_of(results)["assets"] == (stated or 300)
    assert any("--assets" in note for note in study.watcher.said) == (stated is None)
    assert audit(results.path).faults == []
    study.freeze()
    assert words in exported(study, tmp_path / "plan.md")


@pytest.mark.parametrize(("symbols", "assets", "words"), [(["AAA"], 5, 'symbols are "all"'), ("all", 0, "1 to 10,000")])
def test_a_number_of_assets_that_cannot_be_followed_is_refused(tmp_path, symbols, assets, words):
    study = make_study(tmp_path, changed(PROTOCOL, panels__main__symbols=symbols), freeze=False)
    with pytest.raises(UsageError, match=words):
        study.rehearse(assets=assets)


@pytest.mark.parametrize(("daily_volatility", "is_cautioned"), [(0.005, False), (0.05, True)])
def test_a_run_that_is_less_precise_than_its_rehearsal_says_so(tmp_path, daily_volatility, is_cautioned):
    study = make_study(tmp_path / "study", PROTOCOL, freeze=False)
    study.rehearse(markets=3, jobs=1)
    study.freeze()
    results = study.run(data=saved(walks(volatility=daily_volatility), tmp_path / "prices.csv"), jobs=1)
    assert any(line.startswith("Less power than planned") for line in results.cautions) == is_cautioned
    assert ("Less power than planned" in results.report.read_text()) == is_cautioned


def test_the_lock_keeps_the_power_of_its_own_plan_and_of_no_other(tmp_path):
    study = make_study(tmp_path / "study", PROTOCOL, freeze=False)
    study.rehearse(markets=2)
    row = row_of(study.rehearse(markets=3))
    make_study(study.folder, changed(PROTOCOL, title="Other words"))
    shutil.rmtree(study.folder / "runs")
    text = exported(study, tmp_path / "first.md")
    assert f"of {100 * row['smallest_detectable_effect']:.3g}% in" in text and "Among the 3 markets" in text
    assert "was frozen with the plan" in text

    make_study(study.folder, changed(PROTOCOL, title="Clearer words"), freeze=False).amend("Words.")
    assert exported(study, tmp_path / "clarified.md") == text

    study.rehearse(markets=2)
    make_study(study.folder, changed(PROTOCOL, data__end="2018-06-29"), freeze=False).amend("Shorter.")
    assert "not rehearsed as frozen" in exported(study, tmp_path / "amended.md")
    study.rehearse(markets=1)
    text = exported(study, tmp_path / "late.md")
    assert "not frozen with the plan" in text and "one market" in text


@pytest.mark.parametrize(("old", "new"), [("assumed", "guessed"), (",0.2,", ",0.1,")])
def test_a_damaged_rehearsal_is_named_and_not_frozen(tmp_path, old, new):
    study = make_study(tmp_path, PROTOCOL, freeze=False)
    table = next(study.rehearse(markets=1).path.rglob("detectable_effects.csv"))
    table.write_text(table.read_text().replace(old, new))
    with pytest.raises(IntegrityError, match=r"detectable_effects\.csv is damaged"):
        study.freeze()


@pytest.mark.long
@needs_shared
def test_the_range_holds_the_real_standard_errors_of_the_etf_panels(tmp_path):
    covered = [power.is_covered(power.standard_errors(tmp_path, panel, 40, draws=199)) for panel in power.PANELS]
    assert np.size(covered) == 24 and np.sum(covered) >= 24 - power.MOST_MISSES
