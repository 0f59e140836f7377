"""Studies that score predictions and trades."""

import shutil

import numpy as np

from support import make_study, saved
from support.make_fixtures.protocols import HALVES, NO_CASH, SYMBOLS, claim, closes, short_protocol
from support.predicting import DIRECTION, estimator, learned


def predictions(folder, out):
    """A ragged panel of pinned files, with a pause, compact tapes, scored predictions and both controls."""
    prices = closes(1)[SYMBOLS]
    prices.loc[:"2018-08-15", "DDD"] = np.nan
    prices.loc["2019-03-20":, "EEE"] = np.nan
    prices.loc["2019-02-11":"2019-02-13", "AAA"] = np.nan
    folder.mkdir()
    shutil.copy(saved(prices, out / "prices.csv"), folder)
    members = "symbol,added,removed\nAAA,2018-01-02,\nBBB,2018-01-02,\nCCC,2018-01-02,\nDDD,2018-08-16,\n"
    members += "EEE,2018-01-02,2019-03-20\n"
    protocol = short_protocol(
        data__source={"kind": "files", "pinned": ["prices.csv"]},
        data__alignment="ragged",
        data__delisting_return=-0.3,
        panels__main={"symbols": SYMBOLS, "cash": NO_CASH, "membership": {"file": "members.csv", "renames": {}}},
        schedule={"kind": "every_n", "sessions": 2},
        strategies={
            "linear": learned(),
            "shrunk": learned(estimator("ridge", alpha=1.0)),
            "logistic": learned(estimator("logistic", standardize=True), DIRECTION),
        },
        execution__tape_form="compact",
        switches=["survivors", "every_offset"],
        windows=HALVES,
        scoring={"newey_west_lags": 5, "minimum_names": 3, "quantiles": 3, "probability_bins": 4},
        no_signal_null={"strategies": ["linear"], "draws": 39, "seed": 1, "block_sessions": 1},
        shuffled_labels={"strategies": ["linear"], "draws": 39, "seed": 2},
        families={"skill": {"level": 0.1, "method": "holm"}},
        hypotheses={
            "ranks": claim("skill", "linear", "ic", "newey_west", "shrunk"),
            "calls": claim("skill", "logistic", "accuracy", "newey_west", 0.5),
            "beats_noise": claim("skill", "linear", "return", "no_signal_null"),
            "needs_labels": claim("skill", "linear", "ic", "shuffled_labels"),
        },
    )
    study = make_study(folder, protocol, {"members.csv": members})
    study.run(jobs=1)
    return study


def trades(folder, out):
    """Barrier trades on a random walk, with each test that counts calls or trades."""
    strategy = {
        "kind": "expression",
        "score": "change(close, 2) > 0",
        "sample": {"kind": "events", "side": "sign(change(close, 5))"},
        "label": {"kind": "triple_barrier", "width": "1.5 * std(change(close, 1), 20)", "sessions": 5},
        "portfolio": {"kind": "trades", "weight": 0.25, "take_at": 1},
    }
    protocol = short_protocol(
        data__source={"kind": "random_walk", "seed": 3, "daily_volatility": 0.01},
        panels__main__symbols=["AAA"],
        schedule={"kind": "daily"},
        strategies={"filter": strategy},
        execution__fill="next_open",
        execution__shorts={"borrow_bps_per_year": 50},
        switches=["zero_borrow"],
        windows=HALVES,
        scoring={"newey_west_lags": 8, "probability_bins": 2, "selection": {"draws": 199, "seed": 1}},
        families={"trades": {"level": 0.1, "method": "holm"}},
        hypotheses={
            "binomial": claim("trades", "filter", "win_rate", "binomial", 0.1),
            "kupiec": claim("trades", "filter", "win_rate", "kupiec", "unfiltered", "two_sided"),
            "t": claim("trades", "filter", "trade_return", "t", 0),
            "random": claim("trades", "filter", "trade_sharpe", "random_selection"),
            "shifted": claim("trades", "filter", "trade_sharpe", "shifted_selection"),
        },
    )
    study = make_study(folder, protocol)
    study.run(jobs=1)
    return study
