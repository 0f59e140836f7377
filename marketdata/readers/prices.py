"""Reads one file of prices, returns or rates: from its bytes to a series for each symbol."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from pathlib import PurePath

import numpy as np

from prereg.marketdata.readers import vocabulary
from prereg.marketdata.readers.corporate_actions import may_be_adjusted
from prereg.marketdata.readers.cutoff import NoRowsYetError
from prereg.marketdata.readers.dated_tables import DatedTable, read_dated_table
from prereg.marketdata.readers.extraction import extract_series
from prereg.marketdata.readers.layouts import TableLayout, find_layout
from prereg.marketdata.readers.returns import RETURN_KINDS
from prereg.marketdata.readers.series import ADJUSTERS, Series
from prereg.marketdata.readers.vocabulary import heading_key, symbol_key
from prereg.marketdata.readers.wording import DECLARE_VALUES
from prereg.protocol.errors import DataError
from prereg.protocol.spec.reading import ReadSettings, setting

_NEGATIVE_SHARE_OF_RETURNS = 0.2
"""A series with at least this share of negative values holds returns, and not prices with a few faults."""
_FRED_DATE_HEADING = "observationdate"
"""How FRED heads its dates. Few of its economic series are prices."""


@dataclass(frozen=True)
class PriceFile:
    """A file's series, and how the file was understood."""

    name: str
    layout: str
    """The `kind` of its `TableLayout`."""
    column: str
    """The column that the prices came from, and what was done to it, in words."""
    decimal: str
    """The decimal mark."""
    skipped_rows: tuple[int, ...]
    """The row numbers of the text, such as a footer, that was left out."""
    series: tuple[Series, ...]
    may_be_rates: frozenset[str]
    """Symbols that look like interest rates, and cannot be used as prices until a setting says that they are."""


def read_prices(content: bytes, name: str, settings: ReadSettings, rates: Collection[str]) -> PriceFile:
    """Read one file. Its values are checked later, when a study asks for them.

    Args:
        content: The file's bytes.
        name: The file's name. Its stem is the symbol of a series that neither the file nor the settings name.
        settings: The settings that apply to this file.
        rates: The symbols, as `symbol_key` spells them, that will be used as interest rates.

    Raises:
        DataError: If the file holds no table of prices, or can be read in two ways.
    """
    dated = read_dated_table(content, name, settings)
    layout = find_layout(dated)
    positions = [position for group in layout.groups for position in group.number_positions]
    decimal_mark = dated.table.decimal_mark(positions)
    series = extract_series(dated, layout, decimal_mark, rates, default_symbol=symbol_key(PurePath(name).stem))
    if settings.until:
        # A column that is blank until then would tell of a symbol that is yet to list.
        series = [one for one in series if not np.isnan(one.fields["close"]).all()]
        if not series:
            raise NoRowsYetError.of(name, settings.until)

    # A rate is known by the name that the file gives it, so this is judged before any renaming.
    rate_like = [_looks_like_a_rate(one, dated) for one in series]
    if settings.symbol:
        series = _rename_only_series(series, settings.symbol, name)
    may_be_rates: frozenset[str] = frozenset()
    if settings.values is None:
        _refuse_undeclared_returns([one for one in series if one.symbol not in rates])
        may_be_rates = frozenset(one.symbol for one, doubtful in zip(series, rate_like, strict=True) if doubtful)

    return PriceFile(
        name=name,
        layout=layout.kind,
        column=_describe_price_column(layout, settings, series),
        decimal=decimal_mark,
        skipped_rows=dated.skipped_rows,
        series=tuple(series),
        may_be_rates=may_be_rates,
    )


def _looks_like_a_rate(series: Series, dated: DatedTable) -> bool:
    date_heading = dated.table.headings[dated.date_position]
    return heading_key(date_heading) == _FRED_DATE_HEADING or bool(vocabulary.RATE_NAME.fullmatch(series.symbol))


def _rename_only_series(series: Sequence[Series], symbol: str, file_name: str) -> list[Series]:
    """Apply the `symbol` setting, which suits only a file of one series."""
    symbol_count = len({one.symbol for one in series})
    is_one_in_pieces = symbol_count == 1 and len({one.currency for one in series}) == len(series)
    if not is_one_in_pieces:
        raise DataError(
            f"{file_name} holds {len(series)} series, so it cannot be called {symbol!r}.",
            f'Choose one with {setting("price_column", "HEADING")}, or limit "symbol" to other files with "files".',
        )
    return [replace(one, symbol=symbol_key(symbol), tickers=()) for one in series]


def _refuse_undeclared_returns(series: Sequence[Series]) -> None:
    """Refuse the whole file if one series looks like returns: a risk-free return beside it may be always positive."""
    for one in series:
        close = one.fields["close"]
        is_negative = close < 0
        negative_count = int(np.count_nonzero(is_negative))
        if negative_count > 1 and negative_count >= _NEGATIVE_SHARE_OF_RETURNS * np.count_nonzero(~np.isnan(close)):
            raise DataError(
                f"{one.where(int(np.argmax(is_negative)))}: {negative_count} of this symbol's values are negative, "
                "so they are not prices.",
                f"{DECLARE_VALUES} If one column is the price, name it with {setting('price_column', 'HEADING')}.",
            )


def _describe_price_column(layout: TableLayout, settings: ReadSettings, series: Sequence[Series]) -> str:
    """Say which column the prices came from. Ledgers and bundles store this text."""
    if layout.kind == "wide":
        column = "each symbol's own"
    else:
        distinct_headings = dict.fromkeys(layout.headings[group.price_position] for group in layout.groups)
        column = " or ".join(distinct_headings)
    if settings.values is not None and settings.values in RETURN_KINDS:
        return f"{column} ({settings.values.replace('_', ' ')}, compounded from 1 before the first)"
    if settings.values == "rate":
        return f"{column} (a rate)"
    adjusting = dict.fromkeys(
        layout.headings[position]
        for group in layout.groups
        for role, position in group.other_positions.items()
        if role in ADJUSTERS
    )
    if adjusting and any(map(may_be_adjusted, series)):
        return f"{column} (with {', '.join(adjusting)})"
    return column
