"""Mishaps that must not keep an honest study from a registered result, and from an export that passes its audit."""

import json
import shutil
from datetime import UTC, datetime

import numpy as np
import pytest

from prereg.marketdata.sources import simulated
from prereg.runner import DataError, IntegrityError, StrategyError, Study, Watcher, audit, export
from prereg.runner import run as run_module

from support import changed, cli, make_study, saved, small_protocol, walks
from support.forgery import HYPOTHESES, audited, claim, events, said, with_ledger
from support.local_tsa import LocalAuthority, needs_openssl
from support.predicting import estimator, learned, own, protocol_of

THIN = {"panels__thin": {"symbols": ["AAA", "DDD"], "cash": {"kind": "zero"}}}
FULL = walks(("AAA", "BBB", "CCC", "DDD"))
BROKEN_RULE = {"strategies": {"trend": {"kind": "python", "file": "rule.py", "function": "decide", "params": {}}}}


class Notes(Watcher):
    def __init__(self):
        self.said = ""

    def note(self, text):
        self.said += text + "\n"


@pytest.fixture(scope="module")
def prices(tmp_path_factory):
    return saved(FULL, tmp_path_factory.mktemp("prices") / "prices.csv")


def study_of(tmp_path, files=(), **changes):
    protocol = small_protocol(**HYPOTHESES | {"switches": []} | changes)
    return make_study(tmp_path / "study", protocol, files, watcher=Notes())


def amend(study, **changes):
    path = study.folder / "protocol.json"
    path.write_text(json.dumps(changed(json.loads(path.read_text()), **changes)))
    return study.amend("A reason.")


def exported(study, tmp_path, name="out.zip"):
    """The study's export, which must be registered and wholly checked."""
    export(tmp_path / name, study=study.folder, for_auditor=True)
    found = audit(tmp_path / name)
    assert (found.headline, found.bundle.evidence) == ("internally consistent", "registered"), found.faults
    return found.bundle


def without(symbol, dates):
    frame = FULL.copy()
    frame.loc[dates, symbol] = np.nan
    return frame


@pytest.mark.long
@pytest.mark.parametrize(
    ("frame", "changes", "named"),
    [
        (FULL[:"2019-06-28"], {}, "longest series: AAA, BBB, CCC (1,172 prices, from 2015-01-01 to 2019-06-28"),
        (FULL[:"2019-12-13"], {}, "longest series: AAA, BBB, CCC (1,292 prices, from 2015-01-01 to 2019-12-13"),
        (without("BBB", slice("2019-07", None)), {}, "shortest series: BBB (1,172 prices"),
        (without("DDD", slice("2016-11")), {"panels__main__cash": "DDD"}, "shortest series: DDD (804 prices"),
        (
            without("DDD", slice("2019-07", None)),
            {"panels__main__symbols": "all", "panels__main__cash": "DDD"},
            "shortest series: DDD (1,172 prices",
        ),
    ],
    ids=["stale", "a little stale", "one stale asset", "late cash", "stale cash beside all"],
)
def test_prices_that_no_strategy_was_called_on_bind_nothing(tmp_path, prices, frame, changes, named):
    study = study_of(tmp_path, **changes)
    done = cli("run", "--data", saved(frame, tmp_path / "short.csv"), cwd=study.folder, expect=4)
    assert named in " ".join(done.stderr.split())
    status = study.status()
    assert [moment.kind for moment in status.history] == ["freeze", "start", "retrieval", "failure"]
    assert "a later run may use others" in status.history[2].text
    assert status.state == "frozen"
    study.run(data=prices, jobs=1)
    assert not exported(study, tmp_path).sheets["deviations"].rows


def test_the_plan_may_be_amended_to_fit_prices_that_bound_nothing(tmp_path):
    study = study_of(tmp_path)
    short = saved(FULL[:"2019-06-28"], tmp_path / "short.csv")
    with pytest.raises(DataError, match="Nothing was run"):
        study.run(data=short, jobs=1)
    amend(study, data__end="2019-06-28")
    study.run(data=short, jobs=1)
    assert exported(study, tmp_path).sheets["deviations"].column("timing") == ["before data"]


def test_a_fault_in_a_later_panel_binds_no_prices_of_an_earlier_one(tmp_path, prices):
    study = study_of(tmp_path, **THIN)
    with pytest.raises(DataError, match="DDD"):
        study.run(data=saved(walks(seed=5), tmp_path / "other.csv"), jobs=1)
    study.run(data=prices, jobs=1)
    exported(study, tmp_path)


def test_prices_bind_as_soon_as_a_strategy_is_called_even_if_it_fails(tmp_path, prices):
    rule = "def decide(history):\n    assert history.close.iloc[0, 0] > 1\n    return {}\n"
    study = study_of(tmp_path, {"rule.py": rule}, **BROKEN_RULE)
    with pytest.raises(StrategyError):
        study.run(data=saved(FULL / 1000, tmp_path / "other.csv"), jobs=1)
    assert study.run(data=prices, jobs=1).evidence == "deviated"


@pytest.mark.long
def test_prices_bind_as_soon_as_a_python_feature_is_called(tmp_path, prices):
    feature = "def signal(history):\n    assert history.close.iloc[0, 0] > 1\n    return history.close\n"
    strategy = {"kind": "expression", "score": "own", "portfolio": {"kind": "top", "count": 1, "above": None}}
    features = {"own": {"kind": "python", "file": "own.py", "function": "signal", "params": {}}}
    study = study_of(tmp_path, {"own.py": feature}, features=features, strategies={"trend": strategy})
    with pytest.raises(StrategyError):
        study.run(data=saved(FULL / 1000, tmp_path / "other.csv"), jobs=1)
    assert study.run(data=prices, jobs=1).evidence == "deviated"


def test_a_run_of_nothing_says_if_a_python_feature_has_bound_its_prices(tmp_path):
    split = {"kind": "expanding", "refit_every_dates": 12, "gap_sessions": 0}
    split |= {"minimum_training_dates": 600, "if_too_short": "exclude"}
    strategy = learned(estimator("least_squares"), features=["signal"], split=split)
    protocol = protocol_of({"model": strategy}, features={"signal": own("signal")})
    study = make_study(tmp_path / "study", protocol, {"own.py": "def signal(history):\n    return history.close\n"})
    with pytest.raises(DataError, match="Your own features were called on 'main'"):
        study.run(data=saved(walks(protocol["panels"]["main"]["symbols"]), tmp_path / "prices.csv"), jobs=1)


def test_an_excluded_panel_stands_only_until_it_is_run(tmp_path, prices):
    on_thin = HYPOTHESES["hypotheses"]["beats_cash"] | {"panel": "thin"}
    study = study_of(tmp_path, **THIN, hypotheses__on_thin=on_thin)
    first = study.run(data=saved(without("DDD", slice("2016-11")), tmp_path / "late.csv"), jobs=1)
    assert "Excluded every strategy on thin" in study.watcher.said and "DDD (804 prices" in study.watcher.said
    assert any("thin was excluded" in note for note in study.status().notes)
    (untested,) = exported(study, tmp_path, "before.zip").sheets["hypotheses"].records(hypothesis="on_thin")
    assert (untested["verdict"], untested["estimate"]) == ("inconclusive", "")

    second = study.run("thin", data=prices, jobs=1)
    bundle = exported(study, tmp_path)
    assert bundle.run_names == {"main": first.path.name, "thin": second.path.name}
    (tested,) = bundle.sheets["hypotheses"].records(hypothesis="on_thin")
    assert (tested["standing"], tested["estimate"] != "") == ("binding", True)


def test_an_exclusion_never_replaces_a_result(tmp_path, prices):
    study = study_of(tmp_path, **THIN)
    first = study.run(data=prices, jobs=1)
    later = study.run(data=saved(without("DDD", slice("2016-11")), tmp_path / "late.csv"), jobs=1)
    assert later.evidence == "deviated"
    assert set(exported(study, tmp_path).run_names.values()) == {first.path.name}


def test_a_result_on_prices_that_are_said_not_to_bind_fails_its_audit(tmp_path, prices):
    bundle = study_of(tmp_path).run(data=prices, jobs=1).bundle
    forged = with_ledger(bundle, lambda entries: events(entries, "retrieval")[0].update(binds=False))
    assert "says that its prices do not bind" in said(audited(forged))


def cloned(study, tmp_path):
    """The study as Git would carry it to another machine."""
    folder = shutil.copytree(study.folder, tmp_path / "clone", ignore=shutil.ignore_patterns("runs", ".prereg"))
    return Study(folder, watcher=Notes())


@pytest.mark.long
@pytest.mark.parametrize(
    "meanwhile",
    [
        lambda study, prices: None,
        lambda study, prices: study.explore({"execution.cost_bps": 3}, data=prices, jobs=1),
        lambda study, prices: amend(study, title="Another title"),
        lambda study, prices: amend(study, strategies__trend__lookback_sessions=30),
        lambda study, prices: amend(study, data__end="2019-06-28"),
        lambda study, prices: amend(study, panels__main__symbols=["AAA", "DDD"]),
    ],
    ids=["at once", "more trials", "a clarification", "an amendment", "other dates", "other symbols"],
)
def test_a_rerun_restores_a_lost_bundle_on_another_machine(tmp_path, prices, monkeypatch, meanwhile):
    first = study_of(tmp_path).run(data=prices, jobs=1)
    study = cloned(Study(first.path.parents[1]), tmp_path)
    with pytest.raises(IntegrityError, match="restore it with `prereg run`"):
        export(tmp_path / "out.zip", study=study.folder)
    meanwhile(study, prices)
    libraries = run_module.environment_lock() + b"another-library==1.0\n"
    monkeypatch.setattr(run_module, "environment_lock", lambda: libraries)
    study.run(data=prices, jobs=1)
    assert "Restored the lost results of 'main'" in study.watcher.said
    assert study.status().history[-1].kind == "restoration"

    (restored,) = study.folder.glob("runs/*-restored-*")
    assert audit(restored).faults == []
    export(tmp_path / "out.zip", study=study.folder, for_auditor=True)
    bundle = audit(tmp_path / "out.zip").bundle
    assert (bundle.evidence, bundle.run_names) == ("registered", {"main": first.path.name})
    assert bundle.panel_sheets == first.bundle.panel_sheets
    assert bundle.runs[0].result == first.bundle.runs[0].result


def test_panels_of_one_lost_run_are_restored_one_at_a_time(tmp_path, prices):
    first = study_of(tmp_path, **THIN).run(data=prices, jobs=1)
    shutil.rmtree(first.path)
    study = Study(first.path.parents[1])
    for panel in ("thin", "main", "main"):
        study.run(panel, data=prices, jobs=1)
    assert [moment.kind for moment in study.status().history].count("restoration") == 2
    assert exported(study, tmp_path).panel_sheets == first.bundle.panel_sheets


def test_an_exclusion_that_the_rerun_replaces_is_not_restored(tmp_path):
    study = study_of(tmp_path, **THIN)
    late = saved(without("DDD", slice("2016-05")), tmp_path / "late.csv")
    first = study.run(data=late, jobs=1)
    shutil.rmtree(first.path)
    amend(study, data__minimum_history_sessions=100)
    second = study.run(data=late, jobs=1)
    export(tmp_path / "out.zip", study=study.folder)
    assert audit(tmp_path / "out.zip").bundle.run_names == {"main": first.path.name, "thin": second.path.name}


def test_a_lost_exclusion_gives_way_to_one_on_new_prices(tmp_path):
    on_thin = HYPOTHESES["hypotheses"]["beats_cash"] | {"panel": "thin"}
    study = study_of(tmp_path, **THIN, hypotheses__on_thin=on_thin)
    first = study.run(data=saved(without("DDD", slice("2016-11")), tmp_path / "late.csv"), jobs=1)
    shutil.rmtree(first.path)
    second = study.run(data=saved(without("DDD", slice("2016-10")), tmp_path / "less-late.csv"), jobs=1)
    assert exported(study, tmp_path).run_names == {"main": first.path.name, "thin": second.path.name}


def test_an_exclusion_after_an_amendment_leaves_the_export_registered(tmp_path):
    study = study_of(tmp_path, **THIN)
    first = study.run(data=saved(without("DDD", slice("2016-11")), tmp_path / "late.csv"), jobs=1)
    amend(study, strategies__trend__lookback_sessions=30)
    study.run(data=saved(without("DDD", slice("2016-10")), tmp_path / "less-late.csv"), jobs=1)
    assert set(exported(study, tmp_path).run_names.values()) == {first.path.name}


def test_an_export_says_how_to_restore_a_damaged_bundle_or_a_removed_panel(tmp_path, prices):
    study = study_of(tmp_path, **THIN)
    first = study.run(data=prices, jobs=1)
    shutil.rmtree(first.path / "data")
    with pytest.raises(IntegrityError, match="Move it away"):
        export(tmp_path / "out.zip", study=study.folder)
    shutil.rmtree(first.path)
    amend(study, panels__thin=...)
    study.run(data=prices, jobs=1)
    with pytest.raises(IntegrityError, match="put it back"):
        export(tmp_path / "out.zip", study=study.folder)
    amend(study, **THIN)
    study.run(data=prices, jobs=1)
    exported(study, tmp_path)


def test_other_prices_or_other_tables_restore_nothing(tmp_path, prices):
    rule = "def decide(history):\n    return {'AAA': 1.0}\n"
    study = study_of(tmp_path, {"rule.py": rule}, **BROKEN_RULE)
    shutil.rmtree(study.run(data=prices, jobs=1).path)
    study.run(data=saved(walks(seed=5), tmp_path / "other.csv"), jobs=1)
    assert "cannot be restored from other prices" in study.watcher.said
    shutil.rmtree(study.folder / ".prereg" / "tapes")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("prereg.strategies.user_code.rules.RunningRule.decide", lambda *_: [0.5, 0, 0])
        study.run(data=prices, jobs=1)
    assert "was not restored" in study.watcher.said
    with pytest.raises(IntegrityError, match="is missing"):
        export(tmp_path / "out.zip", study=study.folder)


def test_a_restoration_of_a_run_that_does_not_bind_fails_its_audit(tmp_path, prices):
    study = study_of(tmp_path)
    shutil.rmtree(study.run(data=prices, jobs=1).path)
    rerun = study.run(data=prices, jobs=1).path.name
    forged = with_ledger(exported(study, tmp_path), lambda all_: events(all_, "restoration")[0].update(run=rerun))
    assert "restores what was no binding run" in said(audited(forged))


def at(year):
    return lambda: datetime(year, 6, 1, tzinfo=UTC)


def test_a_freeze_that_is_dated_before_its_trials_is_doubted(tmp_path, prices):
    development = {"evaluation_start": "2016-06-01", "end": "2016-12-30"}
    protocol = small_protocol(data__development=development, data__minimum_history_sessions=60, switches=[])
    folder = make_study(tmp_path / "study", protocol, freeze=False).folder
    Study(folder, clock=at(2022)).develop(data=prices, jobs=1)
    study = Study(folder, clock=at(2021))
    study.freeze()
    ledger = claim(audit(study.run(data=prices, jobs=1).path), "ledger")
    assert ledger.status == "not established"
    assert "entry 1 is dated 2021-06-01, and a trial in it 2022-06-01, so a clock was wrong" in ledger.details[0]


def test_a_run_under_a_clock_a_year_ahead_blocks_nothing(tmp_path, prices):
    folder = make_study(tmp_path / "study", small_protocol(**THIN, switches=[]), clock=at(2021)).folder
    Study(folder, clock=at(2022)).run("main", data=prices, jobs=1)
    study = Study(folder, clock=at(2021), watcher=Notes())
    study.run("thin", data=prices, jobs=1)
    assert "clock says 2021-06-01, and the ledger has an entry dated 2022-06-01" in study.watcher.said
    exported(study, tmp_path)
    ledger = claim(audit(tmp_path / "out.zip"), "ledger")
    assert ledger.status == "not established" and "a clock was wrong" in ledger.details[0]


def test_turning_the_clock_back_makes_no_session_prospective(tmp_path, prices):
    folder = make_study(tmp_path / "study", small_protocol(switches=[]), clock=at(2016)).folder
    amend(Study(folder, clock=at(2021)), title="Seen it all")
    amend(Study(folder, clock=at(2016)), strategies__trend__lookback_sessions=30)
    results = Study(folder, clock=at(2021)).run(data=prices, jobs=1)
    assert results.tables["panels"]["prospective_sessions"].item() == 0


@needs_openssl
def test_a_clock_behind_a_timestamp_is_refused_before_it_spoils_the_ledger(tmp_path, prices):
    study = study_of(tmp_path)
    behind = Study(study.folder, clock=at(2021))
    with LocalAuthority(tmp_path) as authority:
        study.stamp(authority.url)
    with pytest.raises(IntegrityError, match="clock says 2021-06-01"):
        behind.run(data=prices, jobs=1)
    study.run(data=prices, jobs=1)
    exported(study, tmp_path)


WALKS = {"data__source": {"kind": "random_walk", "seed": 3, "daily_volatility": 0.01}}


def test_generated_prices_that_another_processor_rounds_otherwise_are_the_same_prices(tmp_path, monkeypatch):
    study = study_of(tmp_path, **WALKS)
    first = study.run(jobs=1)
    exp = np.exp
    with monkeypatch.context() as patch:
        patch.setattr(simulated.np, "exp", lambda values: np.nextafter(exp(values), np.inf))
        again = study.run(jobs=1)
    assert again.bundle.runs[0].retrieval.bars_sha256 != first.bundle.runs[0].retrieval.bars_sha256
    assert (again.evidence, study.status().deviations) == ("registered", ())
    exported(study, tmp_path)


def test_two_generated_panels_of_the_same_symbols_do_not_deviate(tmp_path):
    study = study_of(tmp_path, **WALKS, panels__twin=small_protocol()["panels"]["main"])
    study.run(jobs=1)
    exported(study, tmp_path)
