"""Creates the study that `prereg demo` runs.

It is the `etf-contracts` template cut down to three assets, whose real prices come with the `arch` package. So it
needs no network.
"""

import json
from os import PathLike
from pathlib import Path

from prereg.protocol.folder import PROTOCOL
from prereg.runner.scaffold import template_files, write_study

PRICES_FILE = "prices.csv"
RATES_FILE = "tbill.csv"
ABOUT = (
    "The prices are the S&P 500 and NASDAQ Composite indices and WTI spot crude, and cash earns the one-month Treasury "
    "bill rate, all as the arch package ships them. They are real. They are not investable: the indices leave out "
    "dividends, and spot oil cannot be held. So this shows how a study works, and is no evidence about any strategy."
)


def create_demo(folder: str | PathLike[str]) -> None:
    """Write the demo as an unfrozen study, with its price files."""
    files = template_files("demo")
    files[PROTOCOL] = _protocol_file()
    files[PRICES_FILE] = _prices_file()
    files[RATES_FILE] = _rates_file()
    write_study(Path(folder), files, ignored=(PRICES_FILE, RATES_FILE))


def _protocol_file() -> bytes:
    """The template's protocol, with the demo's assets and dates."""
    protocol = json.loads(template_files("etf-contracts")[PROTOCOL])
    protocol["title"] = "Demo: backtest conventions on two stock indices and crude oil"
    protocol["disclosure"] = {"already_seen": "All of it. These are well-known series.", "prior_trials": 0}
    protocol["data"] |= {
        "source": {"kind": "files", "pinned": [PRICES_FILE, RATES_FILE]},
        "start": "2007-01-03",
        "evaluation_start": "2011-01-03",
        "end": "2018-11-30",
    }
    protocol["uncertainty"]["intervals"] = "studentised"
    cash = {"kind": "rate", "symbol": "TBILL", "unit": "percent", "day_count": "actual_365"}
    protocol["panels"] = {"indices_and_oil": {"symbols": ["NASDAQ", "SP500", "WTI"], "cash": cash}}

    # With only three assets, a strategy that ranks them holds one.
    strategies = protocol["strategies"]
    strategies["cross_sectional_momentum"]["top"] = 1
    strategies["short_term_reversal"]["top"] = 1
    learned = strategies["learned_gbrt"]
    learned["portfolio"]["count"] = 1
    # Fewer seeds keep the demo short.
    learned["seeds"] = learned["seeds"][:3]
    return json.dumps(protocol, indent=2).encode() + b"\n"


def _prices_file() -> bytes:
    """Daily closes of the three assets on the stock market's dates, as CSV."""
    import pandas as pd
    from arch.data import nasdaq, sp500, wti

    indices = pd.DataFrame({"NASDAQ": nasdaq.load()["Adj Close"], "SP500": sp500.load()["Adj Close"]})
    oil = wti.load()["DCOILWTICO"].rename("WTI")
    return indices.join(oil).to_csv(index_label="date", lineterminator="\n").encode()


def _rates_file() -> bytes:
    """The Treasury bill rate for each month, in percent a year, as CSV."""
    from arch.data import frenchdata

    # A month's bill return is fixed when the month begins, which is the date that it carries.
    monthly_percent = frenchdata.load()["RF"].loc["1998":]
    annual_percent = (12 * monthly_percent).round(2).rename("TBILL")
    return annual_percent.to_frame().to_csv(index_label="date", lineterminator="\n").encode()
