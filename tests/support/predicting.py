"""Small prediction studies, and the pipeline on frames of prices without a study folder."""

import json

import numpy as np
import pandas as pd

from prereg.marketdata.bars import Bars
from prereg.protocol.parsing import parse_protocol
from prereg.protocol.plan import Plan
from prereg.runner.panel_steps import prepare
from prereg.strategies.features.names import request_of
from prereg.strategies.learning.fitting import fit
from prereg.strategies.learning.learner import Learner
from prereg.strategies.user_code.loading import UserCode

from support import changed, small_protocol, walks

SYMBOLS = ["AAA", "BBB", "CCC", "DDD", "EEE", "FFF"]
RETURN = {"kind": "return", "entry": "next_close", "sessions": 5, "demean": False}
DIRECTION = {"kind": "direction", "entry": "signal_close", "sessions": 1}
INPUTS = ["change(close, 1)", "change(close, 10)"]
RAGGED = {"data__alignment": "ragged", "data__delisting_return": -0.3}
ENOUGH = {"minimum_training_dates": 20, "if_too_short": "stop"}


def prices(seed=0):
    """Two years of closes. The second is evaluated."""
    return walks(SYMBOLS, "2015-01-01", "2016-12-30", seed)


def estimator(kind, standardize=False, **params):
    """A built-in model, as a protocol describes it."""
    return {"kind": kind, "params": params, "standardize": standardize}


def own(function, **params):
    """A function of `own.py`, as a feature or a model."""
    return {"kind": "python", "file": "own.py", "function": function, "params": params}


def learned(model=None, label=RETURN, **changes):
    """A learned strategy with two folds. `changes` are as for `small_protocol`."""
    strategy = {
        "kind": "learned",
        "seeds": [1],
        "average_over_seeds": "metrics",
        "features": INPUTS,
        "sample": "daily",
        "label": label,
        "pooling": "pooled",
        "split": {"kind": "expanding", "refit_every_dates": 150, "gap_sessions": 0, **ENOUGH},
        "model": model or estimator("least_squares"),
        "portfolio": {"kind": "top", "count": 2, "above": None},
    }
    return changed(strategy, **changes)


def protocol_of(strategies, **changes):
    """A study of `prices()` that scores these strategies. `changes` are as for `small_protocol`."""
    protocol = small_protocol(
        data__evaluation_start="2016-01-01",
        data__end="2016-12-30",
        data__minimum_history_sessions=20,
        data__flags=dict.fromkeys(["spike", "stale", "bars", "jump", "gap"], "report"),
        panels__main__symbols=SYMBOLS,
        schedule={"kind": "weekly"},
        strategies=strategies,
        switches=[],
        execution__tape_form="compact",
        scoring=_scoring_for(strategies),
    )
    return changed(protocol, **changes)


def _scoring_for(strategies):
    """The `scoring` section that these strategies' kinds of label need."""
    kinds = {strategy["label"]["kind"] for strategy in strategies.values() if "label" in strategy}
    if not kinds:
        return None
    scoring = {"newey_west_lags": 5}
    if kinds - {"direction"}:
        scoring |= {"minimum_names": 3, "quantiles": 3}
    if "direction" in kinds:
        scoring["probability_bins"] = 10
    return scoring


def plan_of(protocol, files=()):
    """The plan of a protocol and its other files (name to text)."""
    texts = {"protocol.json": json.dumps(protocol), **dict(files)}
    parse_protocol(texts["protocol.json"].encode())
    return Plan.of({name: text.encode() for name, text in texts.items()})


def pipeline_of(protocol, close, files=(), panel="main", **fields):
    """The pipeline on these closes, and on any other fields, which have the same dates and symbols."""
    plan = plan_of(protocol, files)
    request = request_of(plan.protocol, panel)
    frames = {"close": close, "raw_close": close, **fields}
    arrays = {name: frames[name][list(request.symbols)].to_numpy(np.float64, copy=True) for name in request.fields}
    bars = Bars.of_matrices(close.index.to_numpy("datetime64[D]"), request.symbols, arrays)
    return prepare(plan, panel, bars, UserCode(plan.code, (), trusted=True))[0]


def fit_here(jobs, _count):
    """A `Fitter` that uses this process, and no cache."""
    return map(fit, jobs)


def learner_of(pipeline, name="model"):
    """A daily strategy's observations and splits."""
    backtest = pipeline.backtest
    strategy = pipeline.protocol.strategies[name]
    labels = backtest.labels(strategy)
    every_row = np.arange(len(backtest.panel.dates))
    return Learner(name, strategy, backtest.panel, backtest.evaluator, labels, every_row)


def predictions_of(strategy, close, files=(), shuffle=None, **changes):
    """A daily strategy's predictions, as a frame for each seed, and the records of its fits."""
    pipeline = pipeline_of(protocol_of({"model": strategy}, **changes), close, files)
    result = learner_of(pipeline).predict(fit_here, pipeline.code, lambda _: 0.0, shuffle)
    frames = {}
    for seed, predictions in result.by_seed.items():
        frames[seed] = pd.DataFrame(predictions.scores.dense(), close.index, close.columns)
    return frames, result.describe_fits()


def long_form(close, label):
    """One row for each date and asset: the two inputs, the label, and the row's number."""
    rows = pd.DataFrame(np.arange(len(close))[:, None] + np.zeros(close.shape), close.index, close.columns)
    columns = {"a": close / close.shift(1) - 1, "b": close / close.shift(10) - 1, "y": label, "row": rows}
    return pd.concat({name: frame.stack() for name, frame in columns.items()}, axis=1).dropna(subset=["a", "b"])
