"""Everything that a set of files holds, with no protocol to ask for a part of it."""

from dataclasses import dataclass, replace
from datetime import date
from typing import get_args

import numpy as np

from prereg.marketdata.bars import Bars, Request
from prereg.marketdata.quality import Flag, screen
from prereg.marketdata.readers.catalog import Catalog
from prereg.marketdata.readers.series import spacing
from prereg.protocol.errors import DataError
from prereg.protocol.spec.fields import PriceField
from prereg.protocol.spec.reading import FlagRules

_REPORT_ALL = FlagRules(spike="report", stale="report", bars="report", jump="report", gap="report")


@dataclass(frozen=True)
class Coverage:
    """The dates on which one symbol has a value."""

    symbol: str
    first: date | None
    last: date | None
    values: int
    missing: int
    """Dates between its first and last on which only other symbols have a value."""
    spacing: str
    first_value: float | None
    last_value: float | None


@dataclass(frozen=True)
class Survey:
    """All symbols over all dates."""

    bars: Bars
    coverage: tuple[Coverage, ...]
    flags: tuple[Flag, ...]
    warnings: tuple[str, ...]


def survey(catalog: Catalog) -> Survey:
    """A bad close is an error. A bad value in another field is a warning, since a study may not need that field."""
    series = [one for file in catalog.files for one in file.series]
    request = Request(
        symbols=tuple({one.symbol: None for one in series}),
        start=min(one.dates[0] for one in series).item(),
        end=max(one.dates[-1] for one in series).item(),
        rates=tuple(one.symbol for one in series if one.values == "rate"),
    )
    bars = catalog.select_at_any_spacing(request)
    if not len(bars.dates):
        raise DataError(f"{catalog.files[0].name} has dates but no prices.", "Export the data again.")
    present: tuple[PriceField, ...] = tuple(
        name for name in get_args(PriceField) if any(name in one.fields for one in series)
    )
    full, warnings = bars, []
    try:
        full = catalog.select_at_any_spacing(replace(request, fields=present)) if present[1:] else bars
    except DataError as error:
        warnings.append(f"Only the close can be used. {error.message}")
    coverage = tuple(_coverage(bars, column) for column in range(len(bars.symbols)))
    sparse = {entry.symbol: entry.spacing for entry in coverage if entry.spacing != "daily"}
    if priced := sorted({apart for symbol, apart in sparse.items() if symbol not in request.rates}):
        warnings.append(f"Some prices are {' or '.join(priced)}. A study needs daily prices, and will refuse them.")
    _, flags = screen(full, _REPORT_ALL, {*request.rates, *sparse})
    return Survey(bars, coverage, flags, tuple(warnings))


def _coverage(bars: Bars, column: int) -> Coverage:
    close = bars.fields["close"][:, column]
    rows = np.flatnonzero(~np.isnan(close))
    if not rows.size:
        return Coverage(bars.symbols[column], None, None, 0, 0, "daily", None, None)
    first, last = bars.dates[rows[[0, -1]]].tolist()
    missing = int(rows[-1] - rows[0] + 1 - len(rows))
    apart = spacing(bars.dates[rows])
    return Coverage(bars.symbols[column], first, last, len(rows), missing, apart, *close[rows[[0, -1]]].tolist())
