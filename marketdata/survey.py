"""Describes everything that a set of price files holds, for `prereg inspect`. It needs no protocol."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import date

from prereg.marketdata.bars import Bars, Request
from prereg.marketdata.quality import Flag, screen
from prereg.marketdata.readers.catalog import Catalog
from prereg.marketdata.readers.returns import UnknownReturnError
from prereg.marketdata.readers.series import Series, spacing
from prereg.protocol.errors import DataError
from prereg.protocol.spec.fields import FIELDS
from prereg.protocol.spec.frequency import PERIOD
from prereg.protocol.spec.reading import FlagRules

_REPORT_EVERY_FLAG = FlagRules(spike="report", stale="report", bars="report", jump="report", gap="report")


@dataclass(frozen=True)
class SymbolSummary:
    """When one symbol has values. Its first and last dates and values are None if it has none."""

    symbol: str
    first: date | None = None
    last: date | None = None
    values: int = 0
    """The number of dates on which it has a value."""
    missing: int = 0
    """The number of dates between its first and last on which only other symbols have a value."""
    spacing: str = "daily"
    """How far apart its dates usually are: daily, weekly, monthly or sparser."""
    first_value: float | None = None
    last_value: float | None = None


@dataclass(frozen=True)
class Survey:
    """The closes of all symbols over all dates, a summary of each symbol, and whatever looks wrong."""

    bars: Bars
    coverage: tuple[SymbolSummary, ...]
    flags: tuple[Flag, ...]
    warnings: tuple[str, ...]


def survey(catalog: Catalog) -> Survey:
    """Read and screen every series in the catalog.

    A bad close raises `DataError`. A bad value in another field is a warning, since a study may not need that field.
    """
    all_series = [series for file in catalog.files for series in file.series]
    request = _request_for_all_closes(catalog.symbols, all_series)
    warnings = []
    try:
        closes = catalog.select_at_any_spacing(request)
    except UnknownReturnError as error:
        warnings.append(f"{error.message} A study whose dates include that is refused.")
        request = replace(request, skips_unknown_returns=True)
        closes = catalog.select_at_any_spacing(request)
    if not len(closes.dates):
        raise DataError(f"{catalog.files[0].name} has dates but no prices.", "Export the data again.")

    currencies = sorted({series.currency for series in all_series if series.currency})
    if len(currencies) > 1:
        warnings.append(
            f"The prices are in several currencies: {', '.join(currencies)}. "
            "A panel that mixes them is refused, unless data.local_currency_returns is true."
        )

    usable_bars = closes
    fields = tuple(name for name in FIELDS if any(name in series.fields for series in all_series))
    if len(fields) > 1:
        try:
            usable_bars = catalog.select_at_any_spacing(replace(request, fields=fields))
        except DataError as error:
            warnings.append(f"Only the close can be used. {error.message}")

    usual_spacing = spacing(closes.dates)
    summaries = tuple(_summarise(closes, column, usual_spacing) for column in range(len(closes.symbols)))
    rates = set(request.rates)
    spacings = {summary.spacing for summary in summaries if summary.values > 2 and summary.symbol not in rates}
    warnings += _spacing_warnings(spacings)

    flags: list[Flag] = []
    for frequency in PERIOD:
        unscreened = rates | {summary.symbol for summary in summaries if summary.spacing != frequency}
        if len(unscreened) < len(summaries):
            flags += screen(usable_bars, _REPORT_EVERY_FLAG, unscreened, frequency=frequency).flags
    return Survey(closes, summaries, tuple(flags), tuple(warnings))


def _spacing_warnings(spacings: set[str]) -> list[str]:
    if spacings <= {"daily"}:
        return []
    found = " or ".join(sorted(spacings))
    if len(spacings) == 1 and found in PERIOD:
        return [f'The prices are {found}, so a study needs data.frequency "{found}".']
    return [f"The prices are {found}. A study needs them all daily, all weekly or all monthly."]


def _request_for_all_closes(symbols: tuple[str, ...], all_series: Sequence[Series]) -> Request:
    return Request(
        symbols=symbols,
        start=min(series.dates[0] for series in all_series).item(),
        end=max(series.dates[-1] for series in all_series).item(),
        rates=tuple(series.symbol for series in all_series if series.values == "rate"),
        any_currency=symbols,
    )


def _summarise(bars: Bars, column: int, usual_spacing: str) -> SymbolSummary:
    """A symbol with too few dates to show their spacing is given `usual_spacing`."""
    symbol = bars.symbols[column]
    rows, prices = bars.closes_of(column)
    if not rows.size:
        return SymbolSummary(symbol)
    rows_spanned = int(rows[-1] - rows[0]) + 1
    return SymbolSummary(
        symbol=symbol,
        first=bars.dates[rows[0]].item(),
        last=bars.dates[rows[-1]].item(),
        values=len(rows),
        missing=rows_spanned - len(rows),
        spacing=spacing(bars.dates[rows]) if len(rows) > 2 else usual_spacing,
        first_value=prices[0].item(),
        last_value=prices[-1].item(),
    )
