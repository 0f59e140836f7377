"""Reads price files and folders into a catalog, from which each panel selects its symbols by name."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from prereg.marketdata import limits
from prereg.marketdata.bars import Bars, Request
from prereg.marketdata.packed import any_present
from prereg.marketdata.readers.assembly import assemble
from prereg.marketdata.readers.formats.registry import SUFFIXES
from prereg.marketdata.readers.membership import read_membership
from prereg.marketdata.readers.prices import PriceFile, read_prices
from prereg.marketdata.readers.returns import RETURN_KINDS
from prereg.marketdata.readers.series import Series, spacing
from prereg.marketdata.readers.vocabulary import symbol_key
from prereg.marketdata.readers.wording import in_words, listing
from prereg.protocol.errors import DataError, suggestion
from prereg.protocol.spec.fields import CLOSE_FIELDS, QUANTITY_FIELDS, SCALED_FIELDS
from prereg.protocol.spec.reading import ReadSettings, setting, settings_for

_IGNORED_PREFIXES = (".", "~$", "readme", "license", "licence")
"""In a folder, files whose names begin so are not data. Excel's lock files begin with `~$`."""


@dataclass(frozen=True, order=True)
class Source:
    """A file that supplied prices. This goes into bundles, so it holds the file's name and never its path."""

    name: str
    sha256: str
    column: str
    """The column that the prices came from, in words."""


@dataclass(frozen=True)
class _Entry:
    """A series, with the file that it is in."""

    file: PriceFile
    series: Series


class Catalog:
    """Every series in a set of files. Symbols are matched in any letter case, and one may be in several files."""

    def __init__(self, files: Sequence[PriceFile]) -> None:
        self.files = tuple(files)
        self._entries: dict[str, list[_Entry]] = defaultdict(list)
        for file in files:
            for series in file.series:
                self._entries[series.symbol].append(_Entry(file, series))
        limits.SYMBOLS.check(len(self._entries), "The data")

    def select(self, request: Request) -> Bars:
        """Return the requested symbols, fields and dates, for a study.

        Raises:
            DataError: As `select_at_any_spacing` does, or if a symbol has no value in the window, or its prices are
                not daily.
        """
        bars = self.select_at_any_spacing(request)
        has_value = any_present(bars.fields.values())
        has_blanks = has_value.with_cells(~has_value.cells).ever().tolist()
        common_spacing = spacing(bars.dates)
        for column, symbol in enumerate(bars.symbols):
            dates = bars.dates
            own_spacing = common_spacing
            if has_blanks[column]:
                stored = has_value.column(column)
                dates = bars.dates[stored.first_row + np.flatnonzero(stored.values)]
                own_spacing = spacing(dates)
            if not dates.size and symbol not in request.may_be_absent:
                raise DataError(
                    f"{self._file_name(symbol)} has no value for {symbol} from {request.start} to {request.end}.",
                    "Supply a file that covers the protocol's dates.",
                    f"no prices for {symbol}",
                )
            if own_spacing != "daily" and symbol not in request.rates:
                raise DataError(
                    f"{symbol} in {self._file_name(symbol)} is {own_spacing}, and the protocol counts daily sessions.",
                    "Supply daily prices.",
                    f"prices for {symbol} are not daily",
                )
        return bars

    def select_at_any_spacing(self, request: Request) -> Bars:
        """Return the requested symbols, fields and dates, however far apart the dates are.

        Raises:
            DataError: If no file has a symbol or a field, a rate is asked for as a price or returns as a rate, or a
                requested value is faulty.
        """
        self._refuse_missing_symbols(request)
        found = {}
        for symbol in request.symbols:
            entries = self._entries_of(symbol)
            for entry in entries:
                if symbol in request.rates:
                    _refuse_returns_as_rate(entry)
                else:
                    _refuse_rate_as_price(entry)
            found[symbol] = [entry.series for entry in entries]
        _refuse_missing_fields(request, [series for pieces in found.values() for series in pieces])
        return assemble(request, found)

    def sources(self, request: Request) -> tuple[Source, ...]:
        """Return the files that hold the request's symbols, in order of name."""
        files = [entry.file for symbol in request.symbols for entry in self._entries_of(symbol)]
        return tuple(sorted({Source(file.name, file.sha256, file.column) for file in files}))

    def _entries_of(self, symbol: str) -> Sequence[_Entry]:
        return self._entries.get(symbol_key(symbol), ())

    def _file_name(self, symbol: str) -> str:
        """Name the first file that has a symbol, for a message."""
        return self._entries_of(symbol)[0].file.name

    def _refuse_missing_symbols(self, request: Request) -> None:
        optional = set(request.may_be_absent)
        missing = [symbol for symbol in request.symbols if not self._entries_of(symbol) and symbol not in optional]
        if missing:
            raise DataError(
                f"No file has {listing(missing)}; they have {listing(sorted(self._entries))}."
                f"{suggestion(symbol_key(missing[0]), self._entries)}",
                f"Add a file that has it. A file of one symbol is named by {setting('symbol', 'NAME')}, "
                f"and its price by {setting('price_column', 'HEADING')}.",
                f"no prices for {listing(missing)}",
            )


def read_files(paths: Sequence[Path], settings: Sequence[ReadSettings], rates: Collection[str] = ()) -> Catalog:
    """Read each price file once, even if several paths lead to it.

    Args:
        paths: Files, and folders of them.
        settings: A protocol's `data.reading`. Each entry applies to the files that it names, or to all.
        rates: The symbols that will be asked for as interest rates.

    Raises:
        DataError: If a file cannot be read as prices. A membership table in a folder is passed over.
    """
    by_real_path = {file.resolve(): file for path in paths for file in price_files(path)}
    files = list(by_real_path.values())
    for file in files:
        limits.FILE_BYTES.check(file.stat().st_size, file.name)

    rate_keys = {symbol_key(symbol) for symbol in rates}
    read = []
    for file in files:
        try:
            content = file.read_bytes()
            read.append(read_prices(content, file.name, settings_for(file.name, settings), rate_keys))
        except DataError:
            # A folder of prices often holds its index's membership table too.
            if file in paths or not _is_membership_table(content, file.name, settings):
                raise
        except MemoryError:
            raise limits.out_of_memory(file.name) from None
    return Catalog(read)


def price_files(path: Path) -> list[Path]:
    """Return the files that a path stands for: itself, or the data files directly inside it if it is a folder."""
    if not path.exists():
        raise DataError(f"{path} does not exist.", "Give the path of a price file, or of a folder of them.")
    if not path.is_dir():
        return [path]
    files = sorted(file for file in path.iterdir() if _is_data_file(file))
    if not files:
        raise DataError(f"{path} holds no file that ends in {', '.join(SUFFIXES)}.", "Give the folder that does.")
    return files


def _is_data_file(path: Path) -> bool:
    return path.suffix.lower() in SUFFIXES and not path.name.lower().startswith(_IGNORED_PREFIXES) and path.is_file()


def _is_membership_table(content: bytes, name: str, settings: Sequence[ReadSettings]) -> bool:
    try:
        return bool(read_membership(content, name, settings))
    except DataError:
        return False


def _refuse_returns_as_rate(entry: _Entry) -> None:
    if entry.series.values in RETURN_KINDS:
        raise DataError(
            f"{entry.series.symbol} in {entry.file.name} is declared as returns, "
            "and the protocol uses it as an interest rate.",
            f"Use it as a priced symbol, or correct {setting('values', 'rate')}.",
        )


def _refuse_rate_as_price(entry: _Entry) -> None:
    series = entry.series
    if series.values == "rate" or series.symbol in entry.file.may_be_rates:
        verb = "is declared as" if series.values else "may be"
        raise DataError(
            f"{series.symbol} in {entry.file.name} {verb} an interest rate, which cannot stand for a price.",
            f"Say which it is with {setting('values', 'rate or prices')}. A protocol can use a rate only as cash.",
        )


def _refuse_missing_fields(request: Request, found: Sequence[Series]) -> None:
    """Refuse a field that none of the series has. One that only some have is NaN for the others."""
    available = set(CLOSE_FIELDS)
    for series in found:
        available.update(series.fields)
    missing = [name for name in request.fields if name not in available]
    if missing:
        headings = in_words([*SCALED_FIELDS, "close", *QUANTITY_FIELDS], "and")
        raise DataError(
            f"The protocol needs each symbol's {' and '.join(missing)}, which no file has.",
            f"Supply long or one-symbol files with columns headed {headings}.",
            f"no {' or '.join(missing)} in the files",
        )
