"""A tape's weights may pass the cap by their printed rounding, and by nothing else."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from prereg.artifacts.audit.panel_files import read_tapes
from prereg.marketdata.readers.weights import Weights
from prereg.runner import StrategyError
from prereg.strategies.rounded_weights import without_rounding_excess

from support import cli, make_study, saved
from support.predicting import SYMBOLS, prices, protocol_of


def fitted(*rows, cap=1.0):
    values = np.array(rows, dtype=float)
    dates = np.datetime64("2020-01-01") + np.arange(len(values))
    return without_rounding_excess(Weights(dates, tuple(map(str, range(values.shape[1]))), values), cap).values


@given(
    st.integers(0, 999),
    st.integers(2, 30),
    st.sampled_from(["{:.3f}", "{:.4f}", "{:.6f}", "{:.10f}", "{:.3g}", "{:.6g}", "single", "percent"]),
    st.sampled_from([0.5, 1.0, 2.0]),
)
def test_rounded_weights_end_within_the_cap(seed, names, form, cap):
    rng = np.random.default_rng(seed)
    exact = cap * rng.dirichlet(np.ones(names), 20) * rng.choice([-1, 1], (20, names))
    if form == "single":
        printed = exact.astype(np.float32).astype(float)
    elif form == "percent":
        printed = np.round(exact * 100, 2) / 100
    else:
        printed = np.vectorize(lambda weight: float(form.format(weight)))(exact)
    found = fitted(*printed, cap=cap)
    assert np.abs(found).sum(axis=1).max() <= cap + 1e-12
    within = np.abs(printed).sum(axis=1) <= cap
    assert np.array_equal(found[within], printed[within])


@pytest.mark.parametrize(
    "rows",
    [
        [[0.6, 0.5]],
        [[0.51, 0.5]],
        [[1.01]],
        [[1.0001]],
        [[0.34] * 3],
        [[0.1668] * 6],
        [[0.1] * 11],
        [[0.05] * 21],
        [[0.34, 0.34, 0.33], [0.3333] * 3],
        [[0.5, 0.500001]],
    ],
)
def test_real_excess_is_left_to_be_refused(rows):
    assert fitted(*rows).tolist() == rows


def test_six_weights_of_a_printed_sixth_are_frozen_run_and_audited(tmp_path):
    def study_of(weight):
        tape = f"date,{','.join(SYMBOLS)}\n2016-01-04{f',{weight}' * 6}\n"
        return make_study(tmp_path / weight, protocol_of({"s": {"kind": "tape", "file": "t.csv"}}), {"t.csv": tape})

    study = study_of("0.1667")
    results = study.run(data=saved(prices(), tmp_path / "prices.csv"), jobs=1)
    ((_, _, tape),) = read_tapes(results.bundle.panels["main"])
    assert tape.weights[0] == pytest.approx([1 / 6] * 6, rel=1e-15)
    cli("audit", results.path)
    with pytest.raises(StrategyError, match="gross exposure is above"):
        study_of("0.1677")
