"""Honest reruns pass, on the same prices and on another download. Changed prices and forgeries do not."""

import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from prereg.analysis import panel as analyses
from prereg.artifacts.bundle.container import read_container
from prereg.engines.tape import Tape, store
from prereg.marketdata.readers.catalog import read_files
from prereg.runner import IntegrityError, UsageError, audit, export, reproduce
from prereg.runner.panel_steps import prepare
from prereg.strategies.features.names import request_of
from prereg.strategies.user_code.loading import UserCode

from support import SHARED, cli, make_study, needs_shared, saved, small_protocol, walks
from support.fake_yahoo import FakeYahoo
from support.forgery import (
    HYPOTHESES,
    boosted,
    events,
    on_disk,
    published,
    rebuilt,
    with_cell,
    with_ledger,
    with_other_hashes,
    with_result,
    with_sheets,
)

LABEL = {"kind": "return", "entry": "signal_close", "sessions": 5, "demean": False}
SCORED = {
    "strategies__score": {
        "kind": "expression",
        "score": "change(close, 20)",
        "portfolio": {"kind": "top", "count": 1, "above": None},
        "label": LABEL,
        "sample": "schedule",
    },
    "scoring": {"newey_west_lags": 1, "minimum_names": 3, "quantiles": 3},
    "no_signal_null": {"strategies": ["score"], "draws": 39, "seed": 1, "block_sessions": 1},
    "switches": ["zero_cost"],
}


def learned(model):
    template = small_protocol()
    split = {"kind": "rolling", "window_dates": 400, "refit_every_dates": 200, "gap_sessions": 0}
    strategy = {
        "kind": "learned",
        "seeds": [1],
        "average_over_seeds": "metrics",
        "features": ["change(close, 5)", "change(close, 21)", "std(change(close, 1), 21)"],
        "sample": "daily",
        "label": LABEL,
        "pooling": "pooled",
        "split": split | {"minimum_training_dates": 100, "if_too_short": "exclude"},
        "model": model | {"standardize": False},
        "portfolio": {"kind": "top", "count": 1, "above": None},
    }
    return template | {"strategies": {"trend": strategy}, "switches": [], "schedule": {"kind": "weekly"}}


def another_download(frame, seed=0):
    """Each column rescaled, as by a later dividend, with noise in the seventh digit."""
    rng = np.random.default_rng(seed)
    return frame * rng.uniform(0.5, 1, frame.shape[1]) * (1 + 2e-7 * rng.standard_normal(frame.shape))


@pytest.fixture(scope="module")
def prices(tmp_path_factory):
    folder = tmp_path_factory.mktemp("prices")
    return {"same": saved(walks(), folder / "a.csv"), "noisy": saved(another_download(walks()), folder / "b.csv")}


@pytest.fixture(scope="module")
def results(tmp_path_factory, prices):
    study = make_study(tmp_path_factory.mktemp("study"), small_protocol(**HYPOTHESES, **SCORED))
    return study.run(data=prices["same"], jobs=1)


def graded(bundle, folder, data):
    """The grade of a bundle that passes its audit, and all that is said of it."""
    found = reproduce(on_disk(bundle, folder / "bundle"), data=data, jobs=1)
    (panel,) = [each for each in found.panels if each.panel == "main"]
    return found.grade, "\n".join(panel.prices.details + panel.accounts.details + panel.decisions.details)


@pytest.mark.parametrize("form", [lambda bundle: bundle, published], ids=["whole", "publishable"])
@pytest.mark.parametrize(("which", "grade"), [("same", "identical"), ("noisy", "within tolerance")])
def test_an_honest_bundle_passes(results, prices, tmp_path, form, which, grade):
    found, details = graded(form(results.bundle), tmp_path, prices[which])
    assert found == grade, details


@pytest.mark.long
def test_a_real_change_exits_3_and_points_to_the_symbol_and_year(results, tmp_path):
    frame = another_download(walks())
    frame.loc["2018-06-15":, "BBB"] *= 1.01
    export(tmp_path / "public.zip", bundle=results.path)
    done = cli(
        "reproduce", tmp_path / "public.zip", "--data", saved(frame, tmp_path / "p.csv"), "--jobs=1", "--json", expect=3
    )
    (panel,) = json.loads(done.stdout)["panels"]
    assert panel["prices"]["details"] == ["BBB differs in 2018."]
    assert any("buy_and_hold.csv" in line and "column total_return" in line for line in panel["accounts"]["details"])


def test_a_change_that_alters_no_result_passes_and_is_shown(tmp_path):
    frame = walks()
    frame.loc["2015-03-02", "AAA"] *= 1.01
    plain = make_study(tmp_path / "study").run(data=saved(walks(), tmp_path / "a.csv"), jobs=1)
    grade, details = graded(plain.bundle, tmp_path, saved(frame.drop(pd.Timestamp("2015-05-04")), tmp_path / "b.csv"))
    assert grade == "within tolerance"
    assert "AAA differs in 2015." in details


def test_with_no_data_it_retrieves_as_the_protocol_says(tmp_path):
    study = make_study(tmp_path, small_protocol(data__source={"kind": "yfinance"}))
    path = study.run(session=FakeYahoo(walks()).session, jobs=1).path
    later = FakeYahoo(another_download(walks()))
    assert reproduce(path, session=later.session, jobs=1).grade == "within tolerance"
    assert sorted(later.fetched) == ["AAA", "BBB", "CCC"]
    assert reproduce(path, session=FakeYahoo(walks()).session, jobs=1).grade == "identical"


def test_what_cannot_be_reproduced_is_refused(results, tmp_path):
    with pytest.raises(UsageError, match="takes its prices from files"):
        reproduce(results.path)
    with pytest.raises(UsageError, match="rehearsal"):
        reproduce(make_study(tmp_path / "study", freeze=False).rehearse(jobs=1, markets=2).path)
    (on_disk(results.bundle, tmp_path / "bundle") / "data" / "extra.txt").write_bytes(b"")
    with pytest.raises(IntegrityError, match="fails its audit"):
        reproduce(tmp_path / "bundle")


def retraded(prices, change, seed="deterministic"):
    """A forger's edit: other decisions, accounted for honestly on the real prices."""
    key = "trend", seed, "baseline"

    def edit(analysis):
        plan, tape = analysis.run.plan, analysis.tapes[key].tape()
        bars = read_files([prices], ()).select(request_of(plan.protocol, "main"))
        pipeline, _ = prepare(plan, "main", bars, UserCode(plan.code, (), trusted=False))
        tape = Tape(tape.dates, tape.symbols, change(tape.weights.copy()), tape.max_gross)
        analysis.tapes[key] = store(tape, "records")
        analysis.series.accounts.update(pipeline.accounts(key, tape, plan.protocol.variants))

    return edit


def one_flip(weights):
    row = next(n for n in range(5, len(weights)) if np.ptp(weights[n]))
    weights[row] = np.roll(weights[row], 1)
    return weights


def better_ic(analysis):
    scores = analysis.series.scores["score", "deterministic"]
    analysis.series.scores["score", "deterministic"] = replace(
        scores, columns={**scores.columns, "ic": np.minimum(scores.columns["ic"] + 0.001, 1)}
    )


def better_quantile(analysis):
    scores = analysis.series.scores["score", "deterministic"]
    better = {"quantile_3_label": scores.columns["quantile_3_label"] + 0.001}
    analysis.series.scores["score", "deterministic"] = replace(scores, columns={**scores.columns, **better})


def weaker_null(analysis):
    draws = analysis.series.reruns["no_signal_null"]
    draws["score:baseline:sharpe"] = draws["score:baseline:sharpe"] - 0.2


@pytest.mark.long
@pytest.mark.parametrize("form", [with_other_hashes, published], ids=["other-hashes", "publishable"])
@pytest.mark.parametrize(
    ("edit", "fault"),
    [
        (boosted, "family_summary.csv"),
        (lambda analysis: boosted(analysis, daily=5e-7), "column annualized_arithmetic_return"),
        (better_ic, "column mean_ic"),
        (better_quantile, "column mean_label"),
        (weaker_null, "column null_mean"),
    ],
    ids=["returns", "a-nudge", "ic", "quantiles", "null"],
)
def test_a_consistent_forgery_fails(results, prices, tmp_path, form, edit, fault):
    forged = rebuilt(form(results.bundle), edit) if form is with_other_hashes else form(rebuilt(results.bundle, edit))
    grade, details = graded(forged, tmp_path, prices["same" if form is with_other_hashes else "noisy"])
    assert grade == "different", details
    assert fault in details


def test_one_decision_made_with_hindsight_fails(results, prices, tmp_path):
    found = reproduce(
        on_disk(rebuilt(results.bundle, retraded(prices["same"], one_flip)), tmp_path / "b"),
        data=prices["noisy"],
        jobs=1,
    )
    (panel,) = found.panels
    assert (panel.accounts.grade, panel.decisions.grade) == ("within tolerance", "different")
    assert "1 of 36 decisions differ" in panel.decisions.details[0]


def test_tiny_nudges_made_with_hindsight_fail(tmp_path):
    frame = walks([f"S{number:02}" for number in range(16)])
    same, noisy = saved(frame, tmp_path / "a.csv"), saved(another_download(frame), tmp_path / "b.csv")
    protocol = small_protocol(schedule={"kind": "daily"}, switches=[], panels__main__symbols=list(frame))
    bundle = make_study(tmp_path / "study", protocol).run(data=same, jobs=1).bundle
    falls = (frame.shift(-2) < frame.shift(-1)).loc["2017-01-02":].to_numpy()
    nudged = retraded(same, lambda weights: weights - 9e-5 * (falls & (weights > 0)))
    grade, details = graded(rebuilt(bundle, nudged), tmp_path, noisy)
    assert grade == "different", details
    assert "of 782 decisions differ" in details


def test_a_tie_that_only_the_author_had_does_not_fail(tmp_path):
    """A feature is undefined where a price repeats exactly, so the author trained on fewer rows."""
    frame = walks()
    frame.iloc[101:500:40] = frame.iloc[100:499:40].to_numpy()
    protocol = learned({"kind": "ridge", "params": {"alpha": 0.01}})
    protocol["strategies"]["trend"]["features"].append("diff(close, 1) / abs(diff(close, 1))")
    bundle = make_study(tmp_path / "study", protocol).run(data=saved(frame, tmp_path / "a.csv"), jobs=1).bundle
    grade, details = graded(bundle, tmp_path, saved(another_download(frame), tmp_path / "b.csv"))
    assert grade != "different", details


def test_weights_that_move_smoothly_with_prices_pass(prices, tmp_path):
    sized = {"kind": "expression", "score": "0.001 / std(change(close, 1), 20)", "portfolio": {"kind": "weights"}}
    study = make_study(tmp_path / "study", small_protocol(strategies={"trend": sized}, switches=[]))
    assert graded(study.run(data=prices["same"], jobs=1).bundle, tmp_path, prices["noisy"])[0] == "within tolerance"


def test_a_steady_model_is_allowed_no_flip(prices, tmp_path):
    study = make_study(tmp_path / "study", learned({"kind": "ridge", "params": {"alpha": 0.01}}))
    bundle = study.run(data=prices["same"], jobs=1).bundle
    assert graded(bundle, tmp_path / "honest", prices["noisy"])[0] == "within tolerance"

    flipped = retraded(prices["same"], one_flip, seed="1")
    grade, details = graded(rebuilt(bundle, flipped, environment=b"#\nscikit-learn==0.1\n"), tmp_path, prices["noisy"])
    assert grade == "different", details
    assert "1 of 157 decisions differ" in details
    assert "and was 0.1" in details


def test_a_chaotic_model_is_not_established_and_still_cannot_see_the_future(prices, tmp_path):
    protocol = learned({"kind": "ridge", "params": {"alpha": 0.01}})
    protocol["strategies"]["trend"]["features"] = ["sign(exp(log(close)) - close)"]  # nothing but a last bit
    bundle = make_study(tmp_path / "study", protocol).run(data=prices["same"], jobs=1).bundle
    grade, details = graded(bundle, tmp_path / "honest", prices["noisy"])
    assert grade == "not established"
    assert "trend is chaotic" in details
    ahead = (walks().shift(-6) / walks().shift(-1)).fillna(1).loc["2017-01-02"::5].to_numpy()
    forged = rebuilt(bundle, retraded(prices["same"], lambda _: np.eye(3)[ahead.argmax(axis=1)], seed="1"))
    assert graded(forged, tmp_path, prices["noisy"])[0] == "different"


def test_an_exact_tie_may_fall_either_way(tmp_path):
    frame = walks()
    for row in np.flatnonzero(~frame.index.to_period("M").duplicated())[30:50:4]:
        frame.iloc[row, 0] = frame.iloc[row - 60, 0]
    bundle = make_study(tmp_path / "study").run(data=saved(frame, tmp_path / "a.csv"), jobs=1).bundle
    grade, details = graded(bundle, tmp_path, saved(another_download(frame), tmp_path / "b.csv"))
    assert grade == "within tolerance"
    assert "decisions differ. With ours, the Sharpe ratio changes by" in details


def test_figures_that_only_a_publishable_export_leaves_unchecked_are_checked(results, prices, tmp_path):
    bundle = published(results.bundle)
    p_value = bundle.runs[0].result.findings["beats_cash"].p_value
    smaller = with_result(
        bundle, "main", lambda result: result["findings"]["beats_cash"].update(p_value=p_value - 0.03)
    )
    narrower = with_cell(bundle.panel_sheets["baseline_intervals"], 0, "sharpe_ci_95_lower", "0.1")
    for name, forged in {
        "p_value": smaller,
        "sharpe_ci_95_lower": with_sheets(bundle, baseline_intervals=narrower),
    }.items():
        grade, details = graded(forged, tmp_path / name, prices["noisy"])
        assert grade == "different", details
        assert f"column {name}" in details


def test_notes_and_hashes_must_be_true_of_the_same_prices(results, prices, tmp_path):
    def other_year(analysis):
        first, *rest = analysis.notes.series
        years = first.years | {"2016": first.years["2015"]}
        analysis.notes = analysis.notes.model_copy(
            update={"series": (first.model_copy(update={"years": years}), *rest)}
        )

    def false_hash(entries):
        events(entries, "retrieval")[0].update(bars_sha256="1" * 64, input_sha256="1" * 64)

    forgeries = {
        "AAA differs in 2016": rebuilt(results.bundle, other_year),
        "another input hash": rebuilt(with_ledger(results.bundle, false_hash)),
    }
    for fault, forged in forgeries.items():
        grade, details = graded(forged, tmp_path / fault, prices["same"])
        assert grade == "different", details
        assert fault in details


def test_a_false_exclusion_fails(prices, tmp_path):
    study = make_study(tmp_path / "study", small_protocol(panels__other={"symbols": ["BBB"], "cash": {"kind": "zero"}}))
    short = walks()
    short.loc[:"2016-10-01", "AAA"] = np.nan
    bundle = study.run(data=saved(short, tmp_path / "short.csv"), jobs=1).bundle
    grade, details = graded(bundle, tmp_path, prices["same"])
    assert grade == "different", details
    assert "exclude differently: the whole panel" in details


def test_another_numpys_draws_are_not_established_and_do_not_fail(prices, tmp_path, monkeypatch):
    bundle, stream = make_study(tmp_path / "study").run(data=prices["same"], jobs=1).bundle, np.random.default_rng

    def upgraded(found):
        found.notes = found.notes.model_copy(update={"bootstrap_starts": analyses.starts_digest(found.protocol, 782)})

    with monkeypatch.context() as patch:
        patch.setattr(np.random, "default_rng", lambda seed: stream([seed, 1]))
        bundle = rebuilt(bundle, upgraded, environment=b"#\nnumpy==9.0\n")
    assert graded(bundle, tmp_path, prices["same"])[0] == "not established"


def test_bundled_python_runs_only_when_trusted(prices, tmp_path, capsys):
    code = "print('the rule ran')\n\ndef decide(history):\n    return {'AAA': 0.5}\n"
    own = {"kind": "python", "file": "rule.py", "function": "decide", "params": {}}
    study = make_study(tmp_path / "study", small_protocol(strategies__own=own), {"rule.py": code})
    path = study.run(data=prices["same"], jobs=1).path
    before = read_container(path)
    capsys.readouterr()
    assert audit(path, report=tmp_path / "fresh.html").consistent
    export(tmp_path / "out.zip", bundle=path)
    (panel,) = reproduce(path, data=prices["same"], jobs=1).panels
    assert (panel.accounts.grade, panel.decisions.grade) == ("identical", "not established")
    assert "the rule ran" not in capsys.readouterr().err
    assert reproduce(path, data=prices["same"], trust_code=True, jobs=1).grade == "identical"
    assert "the rule ran" in capsys.readouterr().err
    assert read_container(path) == before


@needs_shared
@pytest.mark.xdist_group("etf")
@pytest.mark.long
def test_the_whole_etf_study_passes_on_another_download(etf_run, tmp_path):
    data = {
        path.stem: saved(another_download(pd.read_csv(path, index_col=0), seed), tmp_path / path.name)
        for seed, path in enumerate(sorted((SHARED / "data" / "etfs").glob("*.csv")))
    }
    found = reproduce(etf_run.path, data=data)
    for panel in found.panels:
        assert panel.prices.grade == panel.accounts.grade == panel.decisions.grade == "within tolerance", panel
    assert any("learned_gbrt" in line for panel in found.panels for line in panel.decisions.details)
