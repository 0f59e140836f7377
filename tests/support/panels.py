"""Pipelines on frames of prices that may have halts, and what their strategies decide and earn."""

from dataclasses import replace

import numpy as np
import pandas as pd

from prereg.marketdata.bars import Bars
from prereg.marketdata.building import build
from prereg.marketdata.packed import Packed
from prereg.marketdata.readers.membership import read_membership
from prereg.runner.pipeline import Pipeline
from prereg.runner.progress import Watcher
from prereg.strategies.features.names import needs, request_of
from prereg.strategies.user_code.loading import UserCode

from support.predicting import fit_here, plan_of

MEMBERS = {"panels__main__membership": {"file": "members.csv", "renames": {}}}


def built(protocol, close, files=(), halted=None, delisting_returns=None, **fields):
    """The plan, and the panel with its flags and coverage. `halted` and the fields are frames shaped like `close`."""
    plan = plan_of(protocol, files)
    request = request_of(plan.protocol, "main")
    symbols = list(request.symbols)
    frames = {"close": close, **fields}
    matrices = {name: frames[name][symbols].to_numpy(np.float64, copy=True) for name in request.fields}
    bars = Bars.of_matrices(close.index.to_numpy("datetime64[D]"), request.symbols, matrices)
    if halted is not None:
        bars = replace(bars, halted=Packed.of(halted[symbols].to_numpy(copy=True)))
    if delisting_returns:
        bars = replace(bars, delisting_returns=np.array([delisting_returns.get(s, np.nan) for s in symbols]))
    panel = plan.protocol.panels["main"]
    spells = read_membership(plan.files["members.csv"], "members.csv", ()) if panel.membership else ()
    return plan, build(bars, plan.protocol.data, panel, needs(plan.protocol, "main"), spells)


def pipeline_on(protocol, close, files=(), **others):
    """The pipeline on the panel that `built` gives."""
    plan, made = built(protocol, close, files, **others)
    return Pipeline(plan, "main", made.panel, UserCode(plan.code, (), trusted=True))


def with_halt(close, symbol, rows):
    """The closes with one symbol's repeated over a slice of rows, and the frame that marks those as halted."""
    halted = pd.DataFrame(False, close.index, close.columns)
    halted.iloc[rows, close.columns.get_loc(symbol)] = True
    return close.mask(halted, close.mask(halted).ffill()), halted


def weights_of(pipeline, name):
    """A strategy's first tape, as a frame."""
    tape = next(pipeline.backtest.decide(name, fit_here)).tape
    return pd.DataFrame(tape.weights, pd.DatetimeIndex(tape.dates), tape.symbols)


def computed(pipeline):
    """What all of a pipeline's strategies did."""
    return pipeline.compute(list(pipeline.protocol.strategies), fit_here, Watcher())


def returns_of(pipeline, name):
    """A deterministic strategy's daily returns under the baseline."""
    series = computed(pipeline).series
    return pd.Series(series.accounts[name, "deterministic", "baseline"].net_return, pd.DatetimeIndex(series.dates))
