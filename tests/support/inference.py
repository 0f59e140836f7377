"""Studies run in memory, through the pipeline, the findings and the verdicts, so that a test can afford hundreds."""

import json
from types import SimpleNamespace

import numpy as np

from prereg.analysis.panel import Analysis
from prereg.analysis.tests.findings import findings
from prereg.analysis.verdicts import settled_rulings
from prereg.marketdata.bars import Bars
from prereg.marketdata.sources.simulated import simulate
from prereg.protocol.parsing import parse_protocol
from prereg.protocol.plan import Plan
from prereg.runner.panel_steps import compute, prepare
from prereg.runner.progress import Watcher
from prereg.runner.workers.local import LocalWorkers
from prereg.strategies.features.names import request_of
from prereg.strategies.user_code.loading import UserCode

from support import small_protocol

SHORTS = {"borrow_bps_per_year": 0}


def plan_of(protocol):
    """The plan of a protocol that names no other file."""
    content = json.dumps(protocol).encode()
    return Plan(parse_protocol(content), {"protocol.json": content})


def free_protocol(**changes):
    """Two years of evaluation with no costs and no switches, so that a fair game has a mean of exactly zero."""
    defaults = {
        "data__start": "2016-09-01",
        "data__end": "2018-12-31",
        "data__minimum_history_sessions": 60,
        "execution__cost_bps": 0,
        "execution__shorts": SHORTS,
        "execution__tape_form": "compact",
        "switches": [],
        "uncertainty__sensitivity_block_sessions": [],
    }
    return small_protocol(**defaults | changes)


def expression(score, portfolio=None, **more):
    """An expression strategy. With no portfolio, its scores are its weights."""
    return {"kind": "expression", "score": score, "portfolio": portfolio or {"kind": "weights"}, **more}


def claim(subject, against=None, metric="return", test="bootstrap", side="greater", family="f", panel="main"):
    """A hypothesis, as a protocol describes it."""
    keys = {"family": family, "panel": panel, "subject": subject, "metric": metric, "side": side, "test": test}
    if against is not None:
        keys["against"] = against
    return keys


def meta_strategy(score="1", take_at=1, weight=0.25, side="sign(change(close, 5))"):
    """A strategy that trades, between barriers, each event whose score reaches `take_at`."""
    label = {"kind": "triple_barrier", "width": "1.5 * std(change(close, 1), 20)", "sessions": 5}
    portfolio = {"kind": "trades", "weight": weight, "take_at": take_at}
    return expression(score, portfolio, sample={"kind": "events", "side": side}, label=label)


def meta_protocol(strategies, **changes):
    """A `free_protocol` on one asset, for strategies that `meta_strategy` makes."""
    defaults = {
        "panels__main__symbols": ["AAA"],
        "schedule": {"kind": "daily"},
        "execution__fill": "next_open",
        "strategies": strategies,
        "scoring": {"newey_west_lags": 8, "probability_bins": 2, "selection": {"draws": 199, "seed": 1}},
    }
    return free_protocol(**defaults | changes)


def fair_bars(plan, panel, rng, annual_drift=0.0, volatility=0.2):
    """A rehearsal's prices, with each asset's expected return set to `annual_drift`."""
    daily = volatility / np.sqrt(252)
    market = {"daily_volatility": daily, "correlation": 0.5, "sessions_per_year": 252, "cash": None, "rate_scale": 1}
    bars = simulate(request_of(plan.protocol, panel), rng, **market)
    trend = np.exp((np.log1p(annual_drift / 252) - daily**2 / 2) * np.arange(len(bars.dates)))[:, None]
    matrices = {field: values.dense() * trend for field, values in bars.fields.items()}
    return Bars.of_matrices(bars.dates, bars.symbols, matrices)


def with_returns(bars, returns):
    """Bars on the same dates and symbols, whose closes have these returns."""
    return Bars.of_matrices(bars.dates, bars.symbols, {"close": 100 * np.cumprod(1 + returns, axis=0)})


def pipeline_of(plan, panel, bars):
    """The pipeline of the named panel on these bars."""
    return prepare(plan, panel, bars, UserCode(plan.code, (), trusted=True))[0]


def analysed(plan, panel, bars):
    """The analysis that a run would make of a panel, with no ledger and no bundle."""
    pipeline = pipeline_of(plan, panel, bars)
    names = list(plan.protocol.strategies_on(panel))
    assert not pipeline.exclusions()
    computed = compute(pipeline, names, LocalWorkers(1), None, Watcher())
    run = SimpleNamespace(name=panel, plan=plan, protocol=plan.protocol, strategies=names, regressions=[])
    return Analysis(run, SimpleNamespace(buy_and_hold=None), computed.tapes, computed.series)


def found_on(plan, panel, bars):
    """The finding of each hypothesis on a panel."""
    return findings(analysed(plan, panel, bars))


def ruled(plan, *by_panel):
    """Each hypothesis's verdict, from each panel's findings."""
    by_design = {finding.design_sha256: finding for found in by_panel for finding in found.values()}
    return {name: ruling.verdict for name, ruling in settled_rulings(plan, by_design).items()}


def sampling_error(rate, count):
    """The standard error of a rate that is estimated from `count` independent trials."""
    return np.sqrt(rate * (1 - rate) / count)
