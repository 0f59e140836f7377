"""Small studies of monthly returns, in files that date their months in different ways."""

import numpy as np
import pandas as pd

from support import changed, small_protocol

SYMBOLS = ["AAA", "BBB", "CCC", "DDD"]
BEST = {"kind": "top", "count": 2, "above": None}
MOMENTUM = {"kind": "expression", "score": "change(close, 3)", "portfolio": BEST}


def monthly_returns():
    """Returns by calendar month end, 2000 to 2009, of four assets and of `RF`."""
    rng = np.random.default_rng(7)
    months = pd.date_range("2000-01-31", "2009-12-31", freq="ME", name="date")
    returns = pd.DataFrame(rng.normal(0.01, 0.06, (len(months), 4)), months, SYMBOLS)
    return returns.assign(RF=rng.uniform(0.001, 0.004, len(months)))


def monthly_files(folder, returns=None):
    """Save the assets by each month's last weekday, and `RF` in percent by the likes of 200001. Return the folder."""
    returns = monthly_returns() if returns is None else returns
    folder.mkdir(exist_ok=True)
    last_weekdays = returns.index.map(pd.offsets.BMonthEnd().rollback)
    returns[SYMBOLS].set_axis(last_weekdays).to_csv(folder / "assets.csv")
    (100 * returns[["RF"]]).dropna().to_csv(folder / "bills.csv", date_format="%Y%m", index_label="")
    return folder


def monthly_protocol(**changes):
    """A study of `monthly_files`, which trades at each month's close and is evaluated from 2003."""
    protocol = small_protocol(
        data__start="2000-01-01",
        data__evaluation_start="2003-01-01",
        data__end="2009-12-31",
        data__frequency="monthly",
        data__sessions_per_year=12,
        data__minimum_history_sessions=12,
        data__reading=[{"values": "returns"}, {"files": "bills.csv", "values": "percent_returns"}],
        panels={"main": {"symbols": SYMBOLS, "cash": "RF"}},
        schedule={"kind": "monthly", "on": "last"},
        strategies={"momentum": MOMENTUM},
        execution__fill="signal_close",
        execution__cost_bps=0,
        switches=["next_close", "vectorized"],
        uncertainty__block_sessions=4,
        uncertainty__sensitivity_block_sessions=[],
    )
    return changed(protocol, **changes)
