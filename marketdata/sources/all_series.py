"""Finds the assets of a panel whose `symbols` are `all`: in its files, or made up for a rehearsal."""

from collections.abc import Collection
from datetime import date

import numpy as np

from prereg.marketdata.bars import Dates
from prereg.marketdata.readers.catalog import Catalog
from prereg.marketdata.readers.factor_files import market_factor
from prereg.marketdata.readers.series import Series
from prereg.marketdata.readers.vocabulary import symbol_key
from prereg.marketdata.readers.wording import listing
from prereg.protocol.errors import DataError


def simulated_assets(count: int) -> list[str]:
    """Return the symbols of a rehearsal's assets."""
    return sorted(f"SIM{number:03}" for number in range(1, count + 1))


def assets_in(catalog: Catalog, other_series: Collection[str], start: date, end: date) -> list[str]:
    """Return the symbol, or the permanent identifier, of every asset that has a value from `start` to `end`.

    A file that has the series `Mkt-RF` holds factors. None of them is an asset, whether or not the protocol uses it.

    Raises:
        DataError: If no series is left.
    """
    others = {symbol_key(symbol) for symbol in other_series}
    window = np.array([np.datetime64(start), np.datetime64(end) + 1])
    assets = set()
    not_assets = set()
    for file in catalog.files:
        if market_factor(file) is not None:
            continue
        for series in file.series:
            tickers = {spell.ticker for spell in series.tickers if spell.first <= end and spell.last >= start}
            if series.symbol in others or tickers & others:
                not_assets.add(series.symbol)
            elif _has_a_value(series, window):
                assets.add(series.symbol)
    if assets <= not_assets:
        fault = f"Beside cash, context and factors, the files have no series with a value from {start} to {end}."
        names = listing([file.name for file in catalog.files])
        raise DataError(f"{fault} They are {names}.", "Give the assets' prices with --data.", record=fault)
    return sorted(assets - not_assets)


def _has_a_value(series: Series, window: Dates) -> bool:
    start, stop = series.dates.searchsorted(window)
    return not np.isnan(series.fields["close"][start:stop]).all()
