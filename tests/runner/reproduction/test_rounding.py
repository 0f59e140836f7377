"""Honest prices that are rounded are never different, and no rounding lets a forgery that matters pass."""

import json

import numpy as np
import pytest

from prereg.marketdata.readers.series import Series
from prereg.runner import reproduce
from prereg.runner.reproduction.rounding import Rounding

from support import cli, make_study, saved, small_protocol, walks
from support.forgery import HYPOTHESES, boosted, on_disk, published, rebuilt

DATES = np.arange("2020-01-01", "2020-04-10", dtype="datetime64[D]")
EXACT = np.geomspace(8.123456789, 230.987654321, len(DATES))


def rounding_of(written, **series):
    return Rounding.of({"AAA": [Series("AAA", "a.csv", DATES, {"close": written}, **series)]})


@pytest.mark.parametrize(
    ("written", "first_step", "last_step"),
    [
        (EXACT.round(2), 0.01, 0.01),
        (EXACT.round(2).astype(np.float32).astype(float), 0.01, 0.01),
        (np.array([float(f"{price:.4g}") for price in EXACT]), 0.001, 0.1),
    ],
    ids=["cents", "single-precision", "significant-digits"],
)
def test_the_last_place_is_read_off_the_numbers(written, first_step, last_step):
    steps = rounding_of(written).steps["AAA"].sizes * written
    assert (steps[0], steps[-1]) == pytest.approx((first_step, last_step))


@pytest.mark.parametrize("written", [EXACT, EXACT.round(6), EXACT.astype(np.float32).astype(float), np.ones(100)])
def test_fine_or_constant_prices_widen_nothing(written):
    assert not rounding_of(written)


def test_errors_in_returns_add_up():
    percent = np.random.default_rng(0).normal(0, 1, len(DATES)).round(2)
    assert rounding_of(percent, values="percent_returns").largest_error() == pytest.approx(1e-4 * len(DATES) ** 0.5)


def test_the_returns_of_cash_may_all_be_rounded_one_way():
    percent = np.linspace(0, 0.04, len(DATES)).round(2)
    assert rounding_of(percent, values="percent_returns").largest_error() == pytest.approx(0.5e-4 * len(DATES))


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    folder = tmp_path_factory.mktemp("study")
    sized = {"kind": "expression", "score": "0.001 / std(change(close, 1), 20)", "portfolio": {"kind": "weights"}}
    study = make_study(folder / "study", small_protocol(**HYPOTHESES, strategies__sized=sized, switches=[]))
    return study.run(data=saved(walks(), folder / "exact.csv"), jobs=1)


@pytest.mark.long
@pytest.mark.parametrize(("decimals", "grade", "status"), [(2, "within tolerance", 0), (0, "not established", 6)])
def test_honest_rounded_prices_are_answered_in_a_screen(results, tmp_path, decimals, grade, status):
    prices = saved(walks().round(decimals), tmp_path / "p.csv")
    lines = cli("reproduce", results.path, "--data", prices, "--jobs=1", expect=status).stdout.splitlines()
    assert lines[0] == f"Reproduction: {grade}. Evidence: registered."
    assert len(lines) <= 24
    assert any("beats_cash" in line and line.endswith("survived") for line in lines)


@pytest.mark.parametrize("rule", ["stop", "drop"])
def test_equal_prices_that_rounding_made_are_not_stale(tmp_path, rule):
    frame = walks()
    frame.iloc[100:130, 0] = round(frame.iloc[100, 0], 2) + np.linspace(-0.004, 0.004, 30)
    study = make_study(tmp_path / "study", small_protocol(data__flags__stale=rule, switches=[]))
    path = study.run(data=saved(frame, tmp_path / "exact.csv"), jobs=1).path
    (panel,) = reproduce(path, data=saved(frame.round(2), tmp_path / "p.csv"), jobs=1).panels
    assert panel.prices.grade == panel.grade == "within tolerance"


def test_rounded_returns_pass(results, tmp_path):
    percent = saved((100 * walks().pct_change().fillna(0)).round(4), tmp_path / "r.csv")
    assert reproduce(results.path, data=percent, values="percent_returns", jobs=1).grade == "within tolerance"


@pytest.mark.parametrize(("decimals", "grade"), [(4, "different"), (2, "not established"), (0, "not established")])
def test_a_small_forgery_never_passes(results, tmp_path, decimals, grade):
    forged = published(rebuilt(results.bundle, lambda analysis: boosted(analysis, daily=2.5e-6)))
    prices = saved(walks().round(decimals), tmp_path / "p.csv")
    assert reproduce(on_disk(forged, tmp_path / "b"), data=prices, jobs=1).grade == grade


@pytest.mark.long
def test_a_forged_verdict_is_shown_as_changed(results, tmp_path):
    forged = on_disk(rebuilt(results.bundle, lambda analysis: boosted(analysis, daily=2e-3)), tmp_path / "b")
    prices = saved(walks().round(2), tmp_path / "p.csv")
    found = json.loads(cli("reproduce", forged, "--data", prices, "--jobs=1", "--json", expect=3).stdout)
    (check,) = [each for each in found["verdicts"] if each["hypothesis"] == "beats_cash"]
    honest = results.bundle.runs[0].result.findings["beats_cash"]
    assert (check["outcome"], check["author"]["verdict"]) == ("changed", "supported")
    assert check["reviewer"]["estimate"] == pytest.approx(honest.estimate, abs=0.005)
