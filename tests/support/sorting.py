"""Generated monthly markets, and studies that sort them."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from support import changed, make_study, small_protocol

MONTHS = pd.date_range("2000-01-31", periods=60, freq="ME", name="date")
FIRST_EVALUATED = 12
DELISTING_RETURN = -0.3
FACTOR_MODELS = {
    "capm": {"factors": ["MKT"], "newey_west_lags": 3},
    "two": {"factors": ["VAL", "MKT"], "newey_west_lags": 6},
}


@dataclass
class Stocks:
    """Frames by month and symbol. `others` has the closes of cash and of the factors."""

    close: pd.DataFrame
    columns: dict[str, pd.DataFrame]
    others: pd.DataFrame

    def long(self):
        """The dataset: a row for each listed stock and month."""
        table = pd.concat({name: frame.stack(future_stack=True) for name, frame in self.columns.items()}, axis=1)
        return table[self.close.stack(future_stack=True).notna()]

    def saved(self, folder):
        """Write the prices and the dataset to a new folder, and return it."""
        folder.mkdir(parents=True)
        self.close.join(self.others).to_csv(folder / "prices.csv")
        self.long().to_csv(folder / "firms.csv")
        return folder


def stocks(n_stocks=150, seed=0, exits=False):
    """A market in which half the stocks list late, `tied` has many ties, and a few scores and sizes are missing."""
    rng = np.random.default_rng(seed)
    symbols = pd.Index([f"S{number:03}" for number in range(n_stocks)], name="symbol")
    shape = (len(MONTHS), n_stocks)

    def frame(values, share_missing=0.0):
        return pd.DataFrame(np.where(rng.random(shape) < share_missing, np.nan, values), MONTHS, symbols)

    rows = np.arange(len(MONTHS))[:, None]
    first = np.where(np.arange(n_stocks) % 2, rng.integers(0, len(MONTHS) - 3, n_stocks), 0)
    last = np.where(exits & (np.arange(n_stocks) % 3 == 0), first + rng.integers(2, 70, n_stocks), len(MONTHS))
    close = frame(50 * np.exp(rng.normal(0.005, 0.08, shape).cumsum(axis=0))).where((first <= rows) & (rows <= last))
    columns = {
        "score": frame(rng.normal(size=shape), share_missing=0.05),
        "tied": frame(rng.integers(0, 25, shape), share_missing=0.05),
        "size": frame(rng.lognormal(5, 1.5, shape), share_missing=0.03),
        "exchange": frame(np.broadcast_to(rng.integers(1, 3, n_stocks), shape)),
    }
    moves = rng.normal([0.003, 0.005, 0.002], [0.0005, 0.04, 0.03], (len(MONTHS), 3))
    return Stocks(close, columns, pd.DataFrame(np.cumprod(1 + moves, axis=0), MONTHS, ["RF", "MKT", "VAL"]))


def sort(score="firms.score", **keys):
    """A strategy that sorts on an expression: into five equally weighted groups, unless `keys` say otherwise."""
    portfolio = {"kind": "sort", "groups": 5, "breakpoints_among": None, "weight": "1", "cohorts": 1, **keys}
    return {"kind": "expression", "score": score, "portfolio": portfolio}


def monthly_protocol(symbols, strategies, **changes):
    """A study of `stocks()` under the field's conventions. `changes` are as for `small_protocol`."""
    dataset = {"kind": "per_symbol", "file": "firms.csv", "columns": ["score", "tied", "size", "exchange"]}
    protocol = small_protocol(
        data__frequency="monthly",
        data__sessions_per_year=12,
        data__start="2000-01-01",
        data__evaluation_start="2001-01-01",
        data__end="2004-12-31",
        data__minimum_history_sessions=6,
        data__alignment="ragged",
        data__delisting_return=DELISTING_RETURN,
        data__flags=dict.fromkeys(["spike", "stale", "bars", "jump", "gap"], "report"),
        panels__main={"symbols": list(symbols), "cash": "RF"},
        datasets={"firms": {**dataset, "available": {"after_days": 0}, "expires_after_days": 0}},
        schedule={"kind": "monthly", "on": "last"},
        strategies=strategies,
        execution={
            "cost_bps": 0,
            "fill": "signal_close",
            "max_gross": 2,
            "shorts": {"borrow_bps_per_year": 0},
            "tape_form": "compact",
        },
        switches=["next_close"],
        factor_models=FACTOR_MODELS,
        uncertainty__block_sessions=4,
        uncertainty__sensitivity_block_sessions=[],
    )
    return changed(protocol, **changes)


def run_sorts(folder, market, strategies, **changes):
    """The results of a registered run."""
    study = make_study(folder / "study", monthly_protocol(market.close, strategies, **changes))
    return study.run(data=market.saved(folder / "data"))


def stored(results, folder, name):
    """One of the bundle's files of series, by date."""
    path = results.path / "data/panels/main/series" / folder / f"{name}.csv"
    return pd.read_csv(path, index_col="date", parse_dates=True)


def group_returns(results, strategy, seed="deterministic"):
    """A sort's returns, by month and by group from 1."""
    returns = stored(results, "groups", f"{strategy}.{seed}").filter(like="returns_")
    return returns.rename(columns=lambda column: int(column.removeprefix("returns_")))
