"""From one file's bytes to its series."""

from collections.abc import Collection, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from hashlib import sha256
from itertools import chain, compress, pairwise
from pathlib import PurePath

import numpy as np
import pyarrow as pa

from prereg.marketdata.bars import Floats
from prereg.marketdata.readers import vocabulary
from prereg.marketdata.readers.dated import Dated, read_dated
from prereg.marketdata.readers.layouts import Layout, Roles, find_layout
from prereg.marketdata.readers.numbers import Unit, parse_numbers
from prereg.marketdata.readers.series import DECLARE, Series, to_adjusted_scale
from prereg.marketdata.readers.tables import Rows
from prereg.marketdata.readers.vocabulary import plain, symbol_key
from prereg.protocol.errors import DataError
from prereg.protocol.spec.fields import PriceField
from prereg.protocol.spec.reading import ReadSettings, Values, setting

_UNITS: dict[Values | None, Unit] = {"returns": "fraction", "percent_returns": "percent", "rate": "percent"}
_RANGE: tuple[PriceField, ...] = ("open", "high", "low")
_BATCH = 32
_NEGATIVE_SHARE_OF_RETURNS = 0.2


@dataclass(frozen=True)
class PriceFile:
    """How a file was understood."""

    name: str
    sha256: str
    layout: str
    column: str
    """The column that the prices came from, and what was done to it."""
    decimal: str
    skipped_rows: tuple[int, ...]
    series: tuple[Series, ...]
    may_be_rates: frozenset[str]
    """Symbols that cannot be taken for prices until a setting says that they are."""


def read_prices(content: bytes, name: str, settings: ReadSettings, rates: Collection[str]) -> PriceFile:
    """Read one file of prices, returns or rates."""
    with ThreadPoolExecutor(1) as beside:
        digest = beside.submit(sha256, content)
        dated = read_dated(content, name, settings)
    layout = find_layout(dated)
    needed = list(dict.fromkeys(position for _, roles in layout.groups for position in roles.values()))
    mark = dated.table.decimal(needed)
    series = list(_series(dated, layout, mark, rates, symbol_key(PurePath(name).stem)))
    # This heading marks economic series, of which few are prices.
    economic = plain(dated.table.headings[dated.date_position]) == "observationdate"
    doubtful = [economic or bool(vocabulary.RATE_NAME.fullmatch(one.symbol)) for one in series]
    if settings.symbol:
        if len(series) > 1:
            raise DataError(
                f"{name} holds {len(series)} series, so it cannot be called {settings.symbol!r}.",
                f'Choose one with {setting("price_column", "HEADING")}, or limit "symbol" to other files with "files".',
            )
        series = [replace(series[0], symbol=symbol_key(settings.symbol))]
    if settings.values is None:
        _refuse_undeclared_returns([one for one in series if one.symbol not in rates])
    return PriceFile(
        name=name,
        sha256=digest.result().hexdigest(),
        layout=layout.kind,
        column=_column_used(layout, settings),
        decimal=mark,
        skipped_rows=dated.skipped,
        series=tuple(series),
        may_be_rates=frozenset(() if settings.values else (one.symbol for one in compress(series, doubtful))),
    )


def _column_used(layout: Layout, settings: ReadSettings) -> str:
    headings = dict.fromkeys(layout.headings[roles["value"]] for _, roles in layout.groups)
    column = "each symbol's own" if layout.kind == "wide" else " or ".join(headings)
    if settings.values in ("returns", "percent_returns"):
        return f"{column} ({settings.values.replace('_', ' ')}, compounded from 1 before the first)"
    return f"{column} (a rate)" if settings.values == "rate" else column


def _series(dated: Dated, layout: Layout, mark: str, rates: Collection[str], stem: str) -> Iterator[Series]:
    table = dated.table
    parts = _rows_by_symbol(dated, layout.symbol_position)
    indexes = [(dated.dates[rows], table.rows[rows]) for _, rows in parts]

    def convert(group: tuple[str, Roles]) -> tuple[dict[PriceField, Floats], dict[PriceField, dict[int, str]]]:
        symbol, roles = group
        is_rate = (symbol or symbol_key(table.settings.symbol or stem)) in rates
        return _fields(dated, roles, mark, "percent" if is_rate else _UNITS.get(table.settings.values, "plain"))

    with ThreadPoolExecutor(pa.cpu_count()) as pool:
        batches = [layout.groups[start : start + _BATCH] for start in range(0, len(layout.groups), _BATCH)]
        converted = chain.from_iterable(pool.map(lambda batch: list(map(convert, batch)), batches))
    for (symbol, _), (fields, unreadable) in zip(layout.groups, converted, strict=True):
        for (named, rows), (dates, numbers) in zip(parts, indexes, strict=True):
            own = {name: values[rows] for name, values in fields.items()}
            yield Series(symbol or named or stem, table.name, dates, own, numbers, table.settings.values, unreadable)


def _rows_by_symbol(dated: Dated, symbol_position: int | None) -> list[tuple[str, Rows | slice]]:
    """Each symbol's rows, in ascending order of date."""
    if symbol_position is None:
        ascending = (dated.dates[1:] >= dated.dates[:-1]).all()
        return [("", slice(None) if ascending else np.argsort(dated.dates, kind="stable"))]
    symbols, codes = dated.table.symbols(symbol_position)
    key = (codes.astype(np.int64) << 32) + dated.dates.view(np.int64)
    spans = [slice(*edges) for edges in pairwise([0, *np.cumsum(np.bincount(codes)).tolist()])]
    # A file that is already in this order, as many are, is not copied.
    order = None if (key[1:] >= key[:-1]).all() else np.argsort(key, kind="stable")
    return [(symbol, span if order is None else order[span]) for symbol, span in zip(symbols, spans, strict=True)]


def _fields(
    dated: Dated, roles: Roles, mark: str, unit: Unit
) -> tuple[dict[PriceField, Floats], dict[PriceField, dict[int, str]]]:
    """Each field on the scale of the close that counts, and the cells behind each that hold no number."""
    numbers = {
        role: parse_numbers(dated.table.columns[position], mark, "count" if role == "volume" else unit)
        for role, position in roles.items()
    }
    needs: dict[PriceField, list[str]] = {"close": ["value"], "raw_close": ["close"], "volume": ["volume"]}
    for name in _RANGE:
        adjusted = f"adjusted_{name}"
        needs[name] = [adjusted] if adjusted in roles else [name, "close"] if "close" in roles else [name]
    fields, unreadable = {}, {}
    for name, sources in needs.items():
        if sources[0] not in roles:
            continue
        fields[name] = numbers[sources[0]].values
        if sources[1:]:
            fields[name] = to_adjusted_scale(fields[name], numbers["value"].values, numbers["close"].values)
        for role in sources:
            if (bad := numbers[role].bad).size:
                cells = dated.table.columns[roles[role]].take(bad).to_pylist()
                rows = dated.table.rows[bad].tolist()
                unreadable[name] = {row: str(cell)[:60] for row, cell in zip(rows, cells, strict=True)}
    return fields, unreadable


def _refuse_undeclared_returns(series: Sequence[Series]) -> None:
    """One column of returns taints its file, for a neighbour such as a risk-free return may be positive throughout."""
    for one in series:
        negative = one.fields["close"] < 0
        count = int(np.count_nonzero(negative))
        if count > 1 and count >= _NEGATIVE_SHARE_OF_RETURNS * np.count_nonzero(~np.isnan(one.fields["close"])):
            raise DataError(
                f"{one.where(int(np.argmax(negative)))}: {count} of this symbol's values are negative, "
                "so they are not prices.",
                f"{DECLARE} If one column is the price, name it with {setting('price_column', 'HEADING')}.",
            )
