"""The two prediction templates: their features, their known answers, and their whole life."""

import json

import numpy as np
import pandas as pd
import pytest

from prereg.runner import Study, audit, reproduce
from prereg.runner.scaffold import template_files

from support import SHARED, changed, make_study, needs_shared, walks
from support.predicting import pipeline_of

STOCKS = SHARED / "data" / "stocks"
SYMBOLS = ["AAA", "BBB", "CCC", "DDD", "EEE"]


def template(name):
    return json.loads(template_files(name)["protocol.json"])


def bars():
    """A late listing, days without trades, and a bar with no range."""
    rng, c = np.random.default_rng(0), walks([*SYMBOLS, "IDX"], "2015-01-02", "2019-03-29")
    c.iloc[:90, 1] = np.nan
    o = c * rng.uniform(0.99, 1.01, c.shape)
    high, low = np.maximum(o, c) * rng.uniform(1, 1.01, c.shape), np.minimum(o, c) * rng.uniform(0.99, 1, c.shape)
    o.iloc[900] = high.iloc[900] = low.iloc[900] = c.iloc[900]
    volume = c * 0 + rng.integers(0, 40, c.shape) * 1000.0
    return {"close": c, "open": o, "high": high, "low": low, "volume": volume, "raw_close": c * [1, 2, 3, 4, 5, 6]}


def assert_inputs(name, strategy, expected, **panel):
    protocol = changed(template(name), panels={"main": {"symbols": SYMBOLS, "cash": {"kind": "zero"}, **panel}})
    protocol |= {"switches": [], "families": {}, "hypotheses": {}}
    evaluator = pipeline_of(protocol, **bars()).backtest.evaluator
    for text, values in zip(protocol["strategies"][strategy]["features"], expected, strict=True):
        assert values.iloc[-20:].notna().any(axis=None)
        np.testing.assert_allclose(evaluator.evaluate(text), values, rtol=1e-8, atol=1e-11, err_msg=text)
    return evaluator, protocol["strategies"][strategy]["features"]


def test_the_nine_inputs_match_pandas():
    a, volume = (bars()[field][SYMBOLS] for field in ("close", "volume"))
    r = np.log(a / a.shift())
    m = r.mean(axis=1)
    beta = r.rolling(60).cov(m).div(m.rolling(60).var(), axis=0)
    nine = [
        np.log(a.shift(21) / a.shift(252)),
        np.log(a / a.shift(756)),
        r,
        r.ewm(span=20).std(),
        np.log(a / a.shift().rolling(252).max()),
        np.log((a * volume).clip(lower=1)),
        beta,
        (r - beta.mul(m, axis=0)).rolling(20).std(),
        r.rolling(21).max(),
    ]
    evaluator, texts = assert_inputs("cross-sectional", "trees", [each.rank(axis=1, pct=True) for each in nine])
    for text, values in zip(texts, nine, strict=True):
        np.testing.assert_allclose(evaluator.evaluate(text.removeprefix("rank")), values, rtol=1e-8, atol=1e-11)
    strategies = template("cross-sectional")["strategies"]
    assert strategies["least_squares"]["features"] == texts[:6] == strategies["least_squares_nine"]["features"][:6]


def one_stock(c, o, high, low, volume, index):
    """The first 36 inputs, and the five that are then ranked."""

    def ret(h, x=c):
        return np.log(x / x.shift(h))

    def sd(w, x=c):
        return ret(1, x).rolling(w).std()

    def ema(x, period, alpha=None):
        return x.ewm(alpha=alpha or 2 / (period + 1), adjust=False, min_periods=period).mean()

    gain, loss = (ema(side.clip(lower=0), 14, 1 / 14) for side in (c.diff(), -c.diff()))
    share, macd, d = (gain / (gain + loss)).where(loss > 0), ema(c, 12) - ema(c, 26), c.rolling(20).std()
    ranges = pd.concat([high - low, (high - c.shift()).abs(), (low - c.shift()).abs()], axis=1)
    v = volume[volume > 0]
    surge, value = np.log(v / v.rolling(21).mean()), np.log((v * c).dropna().clip(lower=1))
    return [
        *(ret(h) for h in (1, 2, 3, 5, 10, 21, 63)),
        *(sd(w) for w in (5, 10, 21, 63)),
        *(ret(21) / (sd(21) * 21**0.5), ret(5) / (sd(21) * 5**0.5), ret(252) - ret(21)),
        *(c / c.rolling(w).mean() - 1 for w in (20, 50, 200)),
        *((c - c.rolling(20).mean() + 2 * d) / (4 * d), share, (macd - ema(macd, 9)) / c),
        ema(ranges.max(axis=1, skipna=False), 14, 1 / 14) / c,
        *((high - low) / c, o / c.shift() - 1, ((2 * c - high - low) / (high - low)).where(high > low)),
        *(surge, (value - value.rolling(63).mean()) / value.rolling(63).std()),
        *(c / c.rolling(252, min_periods=126).max() - 1, ret(1).rolling(63).skew(), sd(5) / sd(63)),
        *(ret(1, index), ret(5, index), ret(21, index), sd(21, index), sd(5, index) / sd(21, index)),
        *(ret(5) - ret(5, index), ret(21) - ret(21, index)),
        *(ret(21), ret(5), sd(21), share, surge),
    ]


def test_the_forty_four_inputs_match_pandas():
    frames = bars()
    dates, index = frames["close"].index, frames["close"]["IDX"]
    stocks = [one_stock(*(frames[f][s] for f in ("close", "open", "high", "low", "volume")), index) for s in SYMBOLS]
    wide = [pd.DataFrame(dict(zip(SYMBOLS, each, strict=True)), dates) for each in zip(*stocks, strict=True)]
    calendar = [dates.day_of_week, dates.month, dates.day == dates.days_in_month]
    expected = [*wide[:36], *(each.rank(axis=1, pct=True) for each in wide[36:])]
    expected += [pd.DataFrame(dict.fromkeys(SYMBOLS, each), dates, dtype=float) for each in calendar]
    _, texts = assert_inputs("direction", "logistic", expected, context={"index": {"symbol": "IDX", "lag_sessions": 0}})
    strategies = template("direction")["strategies"]
    assert len(texts) == 44
    assert all(strategies[name]["features"] == texts for name in ("majority", "logistic_intraday", "trees"))


@pytest.mark.long
@needs_shared
@pytest.mark.parametrize(
    ("members", "rows", "answers"),
    [
        (False, 107_400, [(0.092613, 5.1505, 1.3239), (0.052570, 4.7978, 1.7321)]),
        (True, 106_334, [(0.104937, 5.7653, 1.4723), (0.051563, 4.5961, 1.5866)]),
    ],
)
def test_the_cross_sectional_known_answers(tmp_path, members, rows, answers):
    protocol = template("cross-sectional") | {"switches": [], "families": {}, "hypotheses": {}, "shuffled_labels": None}
    entry, end = ("next_close", "2025-10-30") if members else ("signal_close", "2025-10-29")
    kept = {name: changed(protocol["strategies"][name], label__entry=entry) for name in ("least_squares", "momentum")}
    protocol = changed(
        protocol,
        strategies=kept,
        strategies__least_squares__split__train_end="2024-11-26",
        features=dict(list(protocol["features"].items())[:6]),
        data__start="2010-01-04",
        data__end=end,
        panels__sp500__membership={"file": "members.csv", "renames": {"BRK.B": "BRK-B"}} if members else ...,
    )
    study = make_study(tmp_path, protocol, {"members.csv": (STOCKS / "sp500_ticker_start_end.csv").read_text("utf-8")})
    tables = study.run(data=STOCKS / "us_large_caps.parquet", jobs=1).tables
    found = tables["information_coefficients"].set_index("strategy").loc[list(kept)]
    assert tables["fits"]["training_rows"].tolist() == [rows] and found["dates"].tolist() == [186, 186]
    assert [(round(r.mean_ic, 6), round(r.naive_t, 4), round(r.newey_west_t, 4)) for r in found.itertuples()] == answers


def quicker(study, name):
    """Fewer trees, fits and draws. Every strategy, switch and hypothesis stays."""
    protocol = changed(template(name), strategies__trees__model__params__max_iter=3, uncertainty__draws=200)
    if name == "direction":
        protocol["data"] |= {"evaluation_start": "2019-01-02", "end": "2019-06-28"}
    else:
        protocol["data"]["start"], protocol["shuffled_labels"]["draws"] = "2019-10-01", 19
        protocol["panels"]["sp500"]["symbols"] = [s for s in protocol["panels"]["sp500"]["symbols"] if s < "FJ"]
    (study.folder / "protocol.json").write_text(json.dumps(protocol), encoding="utf-8")
    return protocol


@pytest.mark.long
@pytest.mark.parametrize("name", ["cross-sectional", "direction"])
def test_a_template_freezes_as_it_is_and_rehearses_offline(tmp_path, name):
    Study.init(tmp_path / "whole", name).freeze()
    study = Study.init(tmp_path / "quick", name)
    protocol = quicker(study, name)
    results = study.rehearse(markets=2, jobs=1)
    assert results.evidence == "rehearsal" and audit(results.path).consistent
    assert set(results.tables["family_summary"]["strategy"]) == set(protocol["strategies"])


@needs_shared
@pytest.mark.parametrize("name", ["cross-sectional", "direction"])
@pytest.mark.long
def test_a_template_runs_audits_and_reproduces_on_real_prices(tmp_path, name):
    study = Study.init(tmp_path, name)
    protocol = quicker(study, name)
    study.freeze()
    results = study.run(data=STOCKS, jobs=1)
    tests, fits = results.tables["hypotheses"], results.tables["fits"]
    assert results.evidence == "registered" and set(tests["hypothesis"]) == set(protocol["hypotheses"])
    assert tests["estimate"].notna().all() and (fits["label_end"] < fits["test_start"]).all()
    assert audit(results.path).consistent
    assert reproduce(results.path, data=STOCKS, jobs=1).grade == "identical"
