"""Operators against plain pandas and exact arithmetic, and causality for any expression."""

import statistics
import subprocess
import sys
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from prereg.protocol.errors import ProtocolError
from prereg.protocol.spec.expressions import FUNCTIONS, fracdiff_weights
from prereg.strategies.features import evaluator as expressions
from prereg.strategies.features import operators, timeseries
from prereg.strategies.features.evaluator import Evaluator

pytestmark = pytest.mark.filterwarnings("error")
NAN = np.nan


def evaluator(members=None, **series):
    arrays = {name: np.array(values, dtype=float) for name, values in series.items() if not isinstance(values, str)}
    for array in arrays.values():
        array.flags.writeable = False
    shape = np.broadcast_shapes(*(array.shape for array in arrays.values()))
    dates = np.datetime64("2020-01-01") + np.arange(shape[0])
    return Evaluator(dates, np.ones(shape, bool) if members is None else members, (series | arrays).__getitem__)


def column(text, **series):
    return evaluator(**{name: np.array(values)[:, None] for name, values in series.items()}).evaluate(text)[:, 0]


def ragged(seed, dates=150, assets=40):
    """Columns that are complete, empty, late, early to end, and holed."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(dates, assets))
    for asset in range(2, assets):
        x[: rng.integers(dates // 2), asset] = NAN
        x[dates - rng.integers(dates // 3) :, asset] = NAN
        x[rng.random(dates) < 0.1 * (asset % 2), asset] = NAN
    x[:, 1] = NAN
    return x


def same(found, expected, atol=1e-12):
    np.testing.assert_allclose(found, expected, rtol=1e-11, atol=atol)


@pytest.fixture(params=["whole", "in pieces"])
def pieces(request, monkeypatch):
    if request.param == "in pieces":
        monkeypatch.setattr(timeseries, "CELLS_AT_ONCE", 100)
        monkeypatch.setattr(operators, "CELLS_AT_ONCE", 300)


def sample_skew(window):
    n = len(window)
    centred = window - window.mean()
    return n / (n - 1) / (n - 2) * (centred**3).sum() / window.std(ddof=1) ** 3


ALONG_TIME = {
    "lag(x, 3)": lambda s: s.shift(3),
    "lag(x, 500)": lambda s: s.shift(500),
    "diff(x, 1)": lambda s: s.diff(),
    "change(x, 5)": lambda s: s / s.shift(5) - 1,
    "mean(x, 1)": lambda s: s,
    "mean(x, 10)": lambda s: s.rolling(10).mean(),
    "mean(x, 150)": lambda s: s.rolling(150).mean(),
    "mean(x, 151)": lambda s: s.rolling(151).mean(),
    "mean(x, 21, 4)": lambda s: s.rolling(21, min_periods=4).mean(),
    "sum(x, 7)": lambda s: s.rolling(7).sum(),
    "sum(x, 10000, min_count=1)": lambda s: s.cumsum(),
    "std(x, 21)": lambda s: s.rolling(21).std(),
    "std(x, 63, 2)": lambda s: s.rolling(63, min_periods=2).std(),
    "var(x, 2)": lambda s: s.rolling(2).var(),
    "skew(x, 20)": lambda s: s.rolling(20).skew(),
    "skew(x, 9, 3)": lambda s: s.rolling(9, min_periods=3).apply(sample_skew, raw=True),
    "max(x, 1)": lambda s: s,
    "max(x, 21)": lambda s: s.rolling(21).max(),
    "max(x, 252, 20)": lambda s: s.rolling(252, min_periods=20).max(),
    "min(x, 16)": lambda s: s.rolling(16).min(),
    "ema(x, 1)": lambda s: s,
    "ema(x, 12)": lambda s: s.ewm(span=12, adjust=False, min_periods=12).mean(),
    "ema(x, 12, 1)": lambda s: s.ewm(span=12, adjust=False).mean(),
    "ema_alpha(x, 1/49)": lambda s: s.ewm(alpha=1 / 49, adjust=False, min_periods=49).mean(),
    "ema_alpha(x, 0.3)": lambda s: s.ewm(alpha=0.3, adjust=False, min_periods=4).mean(),
    "ewm_std(x, 20)": lambda s: s.ewm(span=20).std(),
    "ewm_std(x, 2, 30)": lambda s: s.ewm(span=2, min_periods=30).std(),
    "fracdiff(x, 1, 0.001)": lambda s: s.diff(),
    "fracdiff(x, 0.5, 0.05)": lambda s: s - s.shift(1) / 2 - s.shift(2) / 8 - s.shift(3) / 16,
}


@pytest.mark.parametrize("text", ALONG_TIME)
def test_time_operators_match_pandas_on_each_assets_own_rows(text, pieces):
    x = ragged(0)
    expected = [ALONG_TIME[text](s.dropna()).reindex(s.index) for _, s in pd.DataFrame(x).items()]
    same(evaluator(x=x).evaluate(text), np.column_stack(expected))


@pytest.mark.parametrize("min_count", [3, 12])
@pytest.mark.parametrize("width", [1, 40])
def test_covariance_counts_rows_that_have_both_values(min_count, width, pieces):
    x = ragged(1)
    y = ragged(2)[:, -width:]
    found = evaluator(x=x, y=y).evaluate(f"cov(x, y, 12, {min_count})")
    for asset in range(40):
        pair = pd.DataFrame({"x": x[:, asset], "y": y[:, asset % width]}).dropna()
        same(found[:, asset], pair.x.rolling(12, min_periods=min_count).cov(pair.y).reindex(range(150)))


ACROSS_ASSETS = {
    "rank(x)": lambda f: f.rank(axis=1, pct=True),
    "ordinal_rank(x)": lambda f: (f.rank(axis=1, method="first") - 1).div(f.count(axis=1) - 1, axis=0),
    "cross_mean(x)": lambda f: np.tile(f.mean(axis=1).to_numpy()[:, None], f.shape[1]),
    "demean(x)": lambda f: f.sub(f.mean(axis=1), axis=0),
    "zscore(x)": lambda f: f.sub(f.mean(axis=1), axis=0).div(f.std(axis=1), axis=0),
}


@pytest.mark.parametrize("text", ACROSS_ASSETS)
def test_asset_operators_match_pandas_on_members(text, pieces):
    x = ragged(3)
    x[::2] = x[::2].round()
    members = np.random.default_rng(4).random(x.shape) < 0.8
    members[70] = False
    members[71] = np.arange(40) == 0
    same(evaluator(members, x=x).evaluate(text), ACROSS_ASSETS[text](pd.DataFrame(x).where(members)))


def test_time_operators_see_history_from_before_membership():
    members = np.array([[True, False], [True, True]])
    same(evaluator(members, x=[[1, 1], [2, 3]]).evaluate("rank(change(x, 1))"), [[NAN, NAN], [0.5, 1]])


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("-x ** 2 + 2 * y - 1", [-1, -1, -4, NAN, NAN]),
        ("x / y", [-1, NAN, -1, NAN, NAN]),
        ("1 / (1 / x)", [-2, NAN, 1, NAN, 1]),
        ("x ** 0", [1, 1, 1, NAN, 1]),
        ("1 ** y", [1, 1, 1, 1, NAN]),
        ("x ** 0.5", [NAN, 0, 1, NAN, 1]),
        ("log(x)", [NAN, NAN, 0, NAN, 0]),
        ("sqrt(x)", [NAN, 0, 1, NAN, 1]),
        ("exp(1000 * x)", [0, 1, NAN, NAN, NAN]),
        ("abs(x) + sign(y)", [3, 0, 0, NAN, NAN]),
        ("(x < y) + 2 * (x <= y) + 4 * (x == y)", [3, 6, 0, NAN, NAN]),
        ("(x > y) + 2 * (x >= y) + 4 * (x != y)", [4, 2, 7, NAN, NAN]),
        ("x and y > 0", [1, 0, 0, NAN, NAN]),
        ("x or y or 0", [1, 0, 1, NAN, NAN]),
        ("not x", [0, 1, 0, NAN, 0]),
        ("where(x, 5, y)", [5, 0, 5, NAN, 5]),
        ("where(x > 0, nan, +y)", [2, 0, NAN, NAN, NAN]),
        ("maximum(x, y, 0.5)", [2, 0.5, 1, NAN, NAN]),
        ("minimum(x, y)", [-2, 0, -1, NAN, NAN]),
        ("fill_missing(x, y) + 10 * is_missing(x)", [-2, 0, 1, 13, 1]),
        ("1 / 0", [NAN] * 5),
        ("(1 < 2) + is_missing(nan) + where(1, 1, 0)", [3] * 5),
        ("sum(1, 3, 1)", [1, 2, 3, 3, 3]),
        ("rank(1)", [1] * 5),
    ],
)
def test_cell_operators(text, expected):
    np.testing.assert_array_equal(column(text, x=[-2, 0, 1, NAN, 1], y=[2, 0, -1, 3, NAN]), expected)


def test_calendar():
    dates = pd.date_range("1967-12-01", "1972-03-05")
    calendar = Evaluator(dates.to_numpy(), np.ones((len(dates), 2), bool), {}.__getitem__)
    for name, expected in {
        "weekday": dates.day_of_week,
        "month": dates.month,
        "is_month_end": dates.is_month_end,
    }.items():
        np.testing.assert_array_equal(calendar.evaluate(name)[:, 1], expected)


def test_returns_are_bit_identical_to_numpy():
    close = np.exp(np.random.default_rng(5).normal(size=(400, 9)))
    evaluate = evaluator(close=close).evaluate
    assert (evaluate("log(close) - log(lag(close, 21))")[21:] == np.log(close[21:]) - np.log(close[:-21])).all()
    for text in ("close / lag(close, 252) - 1", "change(close, 252)"):
        assert (evaluate(text)[252:] == close[252:] / close[:-252] - 1).all()
        assert np.isnan(evaluate(text)[:252]).all()


@pytest.mark.parametrize(("d", "count"), [(0.45, 238), (0.5, 200), (0.3, 388)])
def test_fractional_difference_keeps_the_published_number_of_weights(d, count):
    x = np.random.default_rng(6).normal(size=500)
    found = column(f"fracdiff(x, {d}, 1e-4)", x=x)
    assert np.isnan(found).sum() == count - 1
    same(found[count - 1 :], np.convolve(x, fracdiff_weights(d, 1e-4), "valid"))


@pytest.mark.parametrize("level", [0, 1e9])
@pytest.mark.parametrize(("name", "exact"), [("mean", statistics.mean), ("sum", sum), ("std", statistics.stdev)])
def test_windows_do_not_drift_after_an_outlier_or_at_a_high_level(name, exact, level):
    x = level + np.random.default_rng(7).random(200)
    x[[30, 77]] = 1e18, -1e100
    same(column(f"{name}(x, 10)", x=x)[9:], [exact(x[t - 10 : t].tolist()) for t in range(10, 201)], atol=0)


@pytest.mark.parametrize("text", ["mean(x, 7)", "var(x, 7)", "skew(x, 7)", "cov(x, x * x, 7)"])
def test_a_value_that_has_left_the_window_leaves_no_trace(text):
    x = np.random.default_rng(8).normal(size=60)
    spiked = np.where(np.arange(60) == 21, 1e150, x)
    np.testing.assert_array_equal(column(text, x=spiked)[28:], column(text, x=x)[28:])


def test_constant_values_have_exactly_no_spread():
    x = np.concatenate([np.random.default_rng(9).normal(size=33) * 1e6, np.full(50, 0.1)])
    for text in ("std(x, 20)", "var(x, 20, 2)", "cov(x, weekday, 20)", "x - mean(x, 20)"):
        assert (column(text, x=x)[52:] == 0).all()
    assert np.isnan(column("skew(x, 20)", x=x)[52:]).all()
    for text in ("ewm_std(x, 20)", "x - ema(x, 2)"):
        assert (column(text, x=x[33:])[1:] == 0).all()
    flat = evaluator(x=np.full((2, 7), 0.1))
    assert (flat.evaluate("demean(x)") == 0).all()
    assert np.isnan(flat.evaluate("zscore(x)")).all()


def test_equal_shares_tie_exactly():
    x = np.random.default_rng(10).normal(size=(200, 8))
    expected = pd.DataFrame(x > 0).rolling(20).sum() / 20
    np.testing.assert_array_equal(evaluator(x=x).evaluate("mean(x > 0, 20)"), expected)


def test_names_resolve_once_and_infinite_inputs_are_missing():
    asked = []
    table = {"x": np.array([[1.0, np.inf], [2, 3]]), "vix.close": np.array([[10.0], [20]]), "f": "x * vix.close"}
    dates = np.datetime64("2020-01-01") + np.arange(2)
    evaluate = Evaluator(dates, np.ones((2, 2), bool), lambda name: asked.append(name) or table[name]).evaluate
    same(evaluate("f + f + x"), [[21, NAN], [82, 123]])
    same(evaluate("vix.close"), [[10, 10], [20, 20]])
    assert asked == ["f", "x", "vix.close"]
    assert table["x"][0, 1] == np.inf and table["x"].flags.writeable
    assert not evaluate("f").flags.writeable


def test_an_endless_chain_of_names_is_refused():
    chain = {f"f{i}": f"f{i + 1} + 1" for i in range(5000)}
    with pytest.raises(ProtocolError, match="too deeply"):
        evaluator(f5000=[[1.0]], **chain).evaluate("f0")


def test_no_dates_give_no_rows():
    assert evaluator(x=np.empty((0, 3))).evaluate("rank(std(x, 5))").shape == (0, 3)


def test_the_memo_stays_within_its_memory(monkeypatch):
    monkeypatch.setattr(expressions, "MEMO_BYTES", 3_000_000)
    evaluate = evaluator(x=np.ones((1250, 100))).evaluate
    tracemalloc.start()
    totals = [evaluate(f"x + {i}")[0, 0] for i in range(40)]
    held, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert totals == list(range(1, 41))
    assert held < 3_500_000


def test_the_latest_results_are_kept_even_if_too_large_for_the_memo(monkeypatch):
    monkeypatch.setattr(expressions, "MEMO_BYTES", 0)
    packed = evaluator(x=np.ones((5, 2))).packed
    first = [packed(f"x + {i}").cells for i in range(4)]
    is_kept = [np.shares_memory(first[i], packed(f"x + {i}").cells) for i in (3, 2, 1, 0)]
    assert is_kept == [True, True, True, False]


def test_evaluation_needs_neither_pandas_nor_scipy():
    code = (
        "import sys, prereg.protocol.spec.expressions; assert 'numpy' not in sys.modules;"
        "import prereg.strategies.features.evaluator; assert not {'pandas', 'scipy'} & set(sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


@st.composite
def calls(draw, operands, function=None):
    function = function or draw(st.sampled_from(sorted(FUNCTIONS)))
    signature = FUNCTIONS[function]
    n = draw(st.integers(signature.fewest_rows, 12) | st.just(45))
    values = {"n": n, "span": n, "alpha": f"1/{n}", "d": 0.4, "tolerance": 0.01}
    values["min_count"] = draw(st.just(n) | st.integers(signature.fewest_rows, n))
    arguments = [draw(operands) for _ in signature.operands] + [str(values[name]) for name in signature.settings]
    return f"{function}({', '.join(arguments)})"


def compound(operands):
    symbols = st.sampled_from(["+", "-", "*", "/", "**", "<", "==", "and", "or"])
    return calls(operands) | st.builds("({} {} {})".format, operands, symbols, operands)


EXPRESSIONS = st.recursive(st.sampled_from(["x", "y", "index", "weekday", "2"]), compound, max_leaves=3)


def bits(values):
    return np.where(np.isnan(values), NAN, values).tobytes()


@pytest.mark.parametrize("function", FUNCTIONS)
@settings(max_examples=20)
@given(data=st.data(), seed=st.integers(0, 1000), cut=st.integers(1, 59), assets=st.sampled_from([3, 30]))
def test_the_future_never_changes_an_earlier_bit(function, data, seed, cut, assets):
    text = data.draw(calls(st.just("x") | EXPRESSIONS, function))

    def world(seed):
        x = ragged(seed, 60, assets)
        y = ragged(seed + 1, 60, assets)
        return {"members": ~(y > 1), "x": x, "y": y.round(), "index": x[:, :1] + 5}

    actual = world(seed)
    other = world(seed + 2)
    changed = {name: np.concatenate([actual[name][:cut], other[name][cut:]]) for name in actual}
    truncated = {name: np.asfortranarray(values[:cut]) for name, values in actual.items()}
    expected = evaluator(**actual).evaluate(text)
    assert not np.isinf(expected).any()
    assert bits(evaluator(**changed).evaluate(text)[:cut]) == bits(expected[:cut])
    assert bits(evaluator(**truncated).evaluate(text)) == bits(expected[:cut])
