"""Creates the study that `prereg demo` runs. Its real prices come with the `arch` package, so it needs no network."""

from os import PathLike
from pathlib import Path

from prereg.runner.scaffold import template_files, write_study

PRICES_FILE = "prices.csv"
RATES_FILE = "tbill.csv"
ABOUT = (
    "Does momentum beat buy-and-hold among the S&P 500, the NASDAQ Composite and spot crude oil? These prices are "
    "real, but well known and not investable. So this shows how a study works, and is no evidence about any strategy."
)
GRID = {"strategies.momentum.params.lookback": [21, 63, 126, 252], "strategies.momentum.portfolio.count": [1, 2]}
"""The settings that it tries on the development window."""


def create_demo(folder: str | PathLike[str]) -> None:
    """Write the demo as an unfrozen study, with its price files."""
    files = template_files("demo")
    files[PRICES_FILE] = _prices_file()
    files[RATES_FILE] = _rates_file()
    write_study(Path(folder), files, ignored=(PRICES_FILE, RATES_FILE))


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
