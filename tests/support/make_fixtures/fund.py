"""A fund's study, from its development to a bundle that was lost and restored."""

import shutil

import numpy as np
import pandas as pd

from prereg.runner import export

from support import make_study, saved, walks
from support.make_fixtures.protocols import HALVES, SYMBOLS, claim, short_protocol

FILES = {
    "rule.py": '''\
def band(history, width):
    """Equal weights, restored only when one of them is `width` away."""
    members = history.members.iloc[-1]
    target = members / members.sum()
    if (history.holdings - target).abs().max() > width:
        return target


def favourite(history):
    """Borrow to hold the asset that a file names."""
    with open("favourite.txt") as file:
        return {file.read().strip(): 1.25}
''',
    "favourite.txt": "BBB\n",
}
MOMENTUM = {
    "kind": "expression",
    "score": "change(close, lookback)",
    "params": {"lookback": 20},
    "portfolio": {"kind": "top", "count": 2, "above": None},
}
STRATEGIES = {
    "momentum": MOMENTUM,
    "searched": MOMENTUM | {"grid": {"params.lookback": [10, 20, 40], "portfolio.count": [1, 2]}},
    "band": {"kind": "python", "file": "rule.py", "function": "band", "params": {"width": 0.01}},
    "favourite": {
        "kind": "python",
        "file": "rule.py",
        "function": "favourite",
        "params": {},
        "files": ["favourite.txt"],
        "schedule": {"kind": "monthly", "on": "first"},
    },
}


def bars():
    """A long table of closes and volumes."""
    close = walks([*SYMBOLS[:4], "BOND"], "2018-01-02", "2019-04-30", seed=5).round(2)
    volume = pd.DataFrame(np.random.default_rng(5).integers(1, 9, close.shape) * 10_000, close.index, close.columns)
    columns = {"close": close, "volume": volume}
    table = pd.concat({name: frame.stack(future_stack=True) for name, frame in columns.items()}, axis=1)
    return table.rename_axis(["date", "symbol"])


def fund(folder, out):
    """Trials, a grid, rules in Python, a benchmark, each kind of cost, claims on risk, and files that are withheld."""
    prices = saved(bars(), out / "prices.csv")
    protocol = short_protocol(
        data__start="2018-01-02",
        data__development={"evaluation_start": "2018-09-03", "end": "2018-12-31"},
        panels__main__symbols=SYMBOLS[:4],
        schedule={"kind": "weekly"},
        strategies=STRATEGIES,
        benchmarks={"mix": {"weights": {"AAA": 0.6, "BOND": 0.4}, "schedule": {"kind": "monthly", "on": "last"}}},
        execution__cost_bps={"default": 5, "by_symbol": {"DDD": 20}},
        execution__max_gross=1.5,
        execution__financing_bps_per_year=50,
        execution__impact={"capital": 1e5, "coefficient": 1, "dollar_volume": "close * volume", "window_sessions": 20},
        switches=["zero_impact", {"kind": "capital", "amount": 1e6}],
        uncertainty__intervals="studentised",
        windows=HALVES,
        families={"returns": {"level": 0.1, "method": "holm"}, "risk": {"level": 0.1, "method": "holm"}},
        hypotheses={
            "beats_mix": claim("returns", "momentum", "return", "bootstrap", "mix", margin=2),
            "on_average": claim("returns", "searched", "sharpe", "bootstrap", "buy_and_hold", over_grid="average"),
            "any": claim("returns", "searched", "return", "bootstrap", 0, over_grid="any"),
            "calmer": claim("risk", "band", "volatility", "bootstrap", "mix", "less"),
            "safer": claim("risk", "band", "expected_shortfall", "bootstrap", "mix", "less", tail=0.25),
        },
    )
    study = make_study(folder, protocol, FILES, freeze=False)
    study.develop(grid={"strategies.momentum.params.lookback": [10, 40]}, data=prices, jobs=1)
    developed = study.develop(data=prices, bundle=True, jobs=1).results
    export(out / "development.zip", bundle=developed.path, for_auditor=True)
    study.freeze()
    study.run(data=prices, jobs=1)
    shutil.rmtree(folder / "runs")
    study.run(data=prices, jobs=1)
    export(out / "publishable.zip", study=folder, withhold_code=True)
    return study
