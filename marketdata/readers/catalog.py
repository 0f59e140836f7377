"""Price files and folders as a catalogue, in which panels find their symbols by name."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import reduce
from pathlib import Path

import numpy as np

from prereg.marketdata import limits
from prereg.marketdata.bars import Bars, Request
from prereg.marketdata.readers.membership import read_membership
from prereg.marketdata.readers.prices import PriceFile, read_prices
from prereg.marketdata.readers.series import Series, assemble, spacing
from prereg.marketdata.readers.tables import listing
from prereg.marketdata.readers.vocabulary import symbol_key
from prereg.protocol.errors import DataError, suggestion
from prereg.protocol.spec.reading import ReadSettings, setting, settings_for

_SUFFIXES = (".csv", ".tsv", ".tab", ".txt", ".xlsx", ".xlsm", ".parquet", ".pq")
_NOT_DATA = (".", "~$", "readme", "license", "licence")


@dataclass(frozen=True)
class Source:
    """A file that supplied prices. This goes into bundles, so it holds the file's name and never its path."""

    name: str
    sha256: str
    column: str


class Catalog:
    """Every series in a set of files. Symbols are matched in any letter case."""

    def __init__(self, files: Sequence[PriceFile]) -> None:
        self.files = tuple(files)
        self._found: dict[str, list[tuple[PriceFile, Series]]] = defaultdict(list)
        for file in files:
            for series in file.series:
                self._found[series.symbol].append((file, series))
        limits.SYMBOLS.check(len(self._found), "The data")

    def select(self, request: Request) -> Bars:
        """The requested symbols, fields and dates, which must be daily."""
        bars = self.select_at_any_spacing(request)
        blank = reduce(np.logical_and, map(np.isnan, bars.fields.values()))
        holes, overall = blank.any(axis=0), spacing(bars.dates)
        for column, symbol in enumerate(bars.symbols):
            dates = bars.dates[~blank[:, column]] if np.take(holes, column) else bars.dates
            found = self._found.get(symbol_key(symbol), [])
            if not dates.size and symbol not in request.may_be_absent:
                raise DataError(
                    f"{found[0][0].name} has no value for {symbol} from {request.start} to {request.end}.",
                    "Supply a file that covers the protocol's dates.",
                    f"no prices for {symbol}",
                )
            if symbol not in request.rates and (apart := overall if dates is bars.dates else spacing(dates)) != "daily":
                raise DataError(
                    f"{symbol} in {found[0][0].name} is {apart}, and the protocol counts daily sessions.",
                    "Supply daily prices.",
                    f"prices for {symbol} are not daily",
                )
        return bars

    def select_at_any_spacing(self, request: Request) -> Bars:
        """The requested symbols, fields and dates, however far apart the dates are."""
        self._refuse_missing(request)
        found = {}
        for symbol in request.symbols:
            pairs = self._found.get(symbol_key(symbol), ())
            for file, series in pairs:
                _refuse_other_kind(file, series, symbol in request.rates)
            found[symbol] = [series for _, series in pairs]
        available = {name for group in found.values() for series in group for name in series.fields}
        if lacking := [name for name in request.fields if name not in {"close", "raw_close", *available}]:
            raise DataError(
                f"The protocol needs each symbol's {' and '.join(lacking)}, which no file has.",
                "Supply long or one-symbol files with columns headed open, high, low, close and volume.",
                f"no {' or '.join(lacking)} in the files",
            )
        return assemble(request, found)

    def sources(self, request: Request) -> tuple[Source, ...]:
        """The files that hold the request's symbols, by name."""
        files = (file for symbol in request.symbols for file, _ in self._found.get(symbol_key(symbol), ()))
        used = {(file.name, file.sha256, file.column) for file in files}
        return tuple(Source(*entry) for entry in sorted(used))

    def _refuse_missing(self, request: Request) -> None:
        optional = set(request.may_be_absent)
        missing = [name for name in request.symbols if symbol_key(name) not in self._found and name not in optional]
        if missing:
            raise DataError(
                f"No file has {listing(missing)}; they have {listing(sorted(self._found))}."
                f"{suggestion(symbol_key(missing[0]), self._found)}",
                f"Add a file that has it. A file of one symbol is named by {setting('symbol', 'NAME')}, "
                f"and its price by {setting('price_column', 'HEADING')}.",
                f"no prices for {listing(missing)}",
            )


def _refuse_other_kind(file: PriceFile, series: Series, as_rate: bool) -> None:
    if as_rate and series.values in ("returns", "percent_returns"):
        raise DataError(
            f"{series.symbol} in {file.name} is declared as returns, and the protocol uses it as an interest rate.",
            f"Use it as a priced symbol, or correct {setting('values', 'rate')}.",
        )
    if not as_rate and (series.values == "rate" or series.symbol in file.may_be_rates):
        raise DataError(
            f"{series.symbol} in {file.name} {'is declared as' if series.values else 'may be'} an interest rate, "
            "which cannot stand for a price.",
            f"Say which it is with {setting('values', 'rate or prices')}. A protocol can use a rate only as cash.",
        )


def price_files(path: Path) -> list[Path]:
    """The files that a path stands for: itself, or the data files directly inside a folder."""
    if not path.exists():
        raise DataError(f"{path} does not exist.", "Give the path of a price file, or of a folder of them.")
    if not path.is_dir():
        return [path]
    files = sorted(
        file
        for file in path.iterdir()
        if file.suffix.lower() in _SUFFIXES and not file.name.lower().startswith(_NOT_DATA) and file.is_file()
    )
    if not files:
        raise DataError(f"{path} holds no file that ends in {', '.join(_SUFFIXES)}.", "Give the folder that does.")
    return files


def read_files(paths: Sequence[Path], settings: Sequence[ReadSettings], rates: Collection[str] = ()) -> Catalog:
    """Read each file once. `rates` are the symbols that will be asked for as interest rates."""
    files = list({file.resolve(): file for path in paths for file in price_files(path)}.values())
    for file in files:
        limits.FILE_BYTES.check(file.stat().st_size, file.name)
    rate_keys = {symbol_key(symbol) for symbol in rates}
    read = []
    for file in files:
        try:
            content = file.read_bytes()
            read.append(read_prices(content, file.name, settings_for(file.name, settings), rate_keys))
        except DataError:
            if file in paths or not _is_membership(content, file.name, settings):
                raise
        except MemoryError:
            raise limits.out_of_memory(file.name) from None
    return Catalog(read)


def _is_membership(content: bytes, name: str, settings: Sequence[ReadSettings]) -> bool:
    """A folder of prices often holds its index's membership table too."""
    try:
        return bool(read_membership(content, name, settings))
    except DataError:
        return False
