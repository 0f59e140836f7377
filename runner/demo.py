"""The ETF study's design, on the real prices that the `arch` package ships."""

import json
from os import PathLike
from pathlib import Path

from prereg.protocol.folder import PROTOCOL
from prereg.runner.scaffold import lay_out, template_files

PRICES, RATES = "prices.csv", "tbill.csv"
ABOUT = (
    "The prices are the S&P 500 and NASDAQ Composite indices and WTI spot crude, and cash earns the one-month Treasury "
    "bill rate, all as the arch package ships them. They are real. They are not investable: the indices leave out "
    "dividends, and spot oil cannot be held. So this shows how a study works, and is no evidence about any strategy."
)


def create_demo(folder: str | PathLike[str]) -> None:
    """Write an unfrozen study, with its price files."""
    protocol = json.loads(template_files("etf-contracts")[PROTOCOL])
    protocol["title"] = "Demo: backtest conventions on two stock indices and crude oil"
    protocol["disclosure"] = {"already_seen": "All of it. These are well-known series.", "prior_trials": 0}
    protocol["data"] |= {
        "source": {"kind": "files", "pinned": [PRICES, RATES]},
        "start": "2007-01-03",
        "evaluation_start": "2011-01-03",
        "end": "2018-11-30",
    }
    cash = {"kind": "rate", "symbol": "TBILL", "unit": "percent", "day_count": "actual_365"}
    protocol["panels"] = {"indices_and_oil": {"symbols": ["NASDAQ", "SP500", "WTI"], "cash": cash}}
    strategies = protocol["strategies"]
    strategies["cross_sectional_momentum"]["top"] = strategies["short_term_reversal"]["top"] = 1
    strategies["learned_gbrt"]["portfolio"]["count"] = 1
    del strategies["learned_gbrt"]["seeds"][3:]
    files = template_files("demo") | {PROTOCOL: json.dumps(protocol, indent=2).encode() + b"\n"} | _price_files()
    lay_out(Path(folder), files, ignored=(PRICES, RATES))


def _price_files() -> dict[str, bytes]:
    import pandas as pd
    from arch.data import frenchdata, nasdaq, sp500, wti

    closes = {"NASDAQ": nasdaq.load()["Adj Close"], "SP500": sp500.load()["Adj Close"]}
    prices = pd.DataFrame(closes).join(wti.load()["DCOILWTICO"].rename("WTI"))
    # A month's bill return is fixed when the month begins, which is the date that it carries.
    rates = (12 * frenchdata.load()["RF"].loc["1998":]).round(2).rename("TBILL")
    tables = {PRICES: prices, RATES: rates.to_frame()}
    return {name: table.to_csv(index_label="date", lineterminator="\n").encode() for name, table in tables.items()}
