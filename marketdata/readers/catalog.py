"""Reads price files and folders into a catalog, from which each panel selects its symbols by name."""

from collections.abc import Collection, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from prereg.marketdata import limits
from prereg.marketdata.bars import Bars, Request
from prereg.marketdata.packed import PackedMask, any_present
from prereg.marketdata.readers.assembly import assemble
from prereg.marketdata.readers.cutoff import NoRowsYetError
from prereg.marketdata.readers.data_files import DataFile, DiskFile, Loader, price_files
from prereg.marketdata.readers.directory import Directory
from prereg.marketdata.readers.factor_files import refuse_wrong_unit
from prereg.marketdata.readers.frequencies import on_period_ends, wrong_frequency_error
from prereg.marketdata.readers.membership import read_membership
from prereg.marketdata.readers.prices import PriceFile, read_prices
from prereg.marketdata.readers.returns import RETURN_KINDS
from prereg.marketdata.readers.series import Series, spacing
from prereg.marketdata.readers.series_checks import refuse_fractions_as_percent
from prereg.marketdata.readers.stacked_tables import JOIN_ALL
from prereg.marketdata.readers.vocabulary import symbol_key
from prereg.marketdata.readers.wording import in_words, listing
from prereg.protocol.errors import DataError, suggestion
from prereg.protocol.ledger.events import SourceFile
from prereg.protocol.spec.fields import CLOSE_FIELDS, QUANTITY_FIELDS, SCALED_FIELDS
from prereg.protocol.spec.reading import ReadSettings, setting, settings_for


@dataclass(frozen=True, eq=False)
class ReadFile:
    """A table of prices, with the files on disk that it came from."""

    prices: PriceFile
    stored_in: tuple[DiskFile, ...]


@dataclass(frozen=True)
class _Entry:
    """A series, with the table that it is in."""

    read: ReadFile
    series: Series

    @property
    def file(self) -> PriceFile:
        return self.read.prices


_Found = Mapping[str, Sequence[_Entry]]
"""The series of each requested symbol."""


class Catalog:
    """Every series in a set of files. One symbol may be in several of them.

    Args:
        read: The tables of prices.
        digests: The SHA-256 of every file that was opened, whether or not it held prices.
    """

    def __init__(self, read: Sequence[ReadFile], digests: Mapping[DiskFile, str]) -> None:
        self.read = tuple(read)
        self.digests = digests
        self.files = tuple(each.prices for each in read)
        self._entries = [_Entry(each, series) for each in read for series in each.prices.series]
        self._with_full_stop = {
            (entry.read, entry.series.symbol): entry.series
            for entry in self._entries
            if entry.series.symbol[-1:] == "."
        }
        self._directory = Directory([entry.series for entry in self._entries])
        self.symbols = tuple(self._directory.symbols)
        """One name for each security."""
        limits.SYMBOLS.check(len(self.symbols), "The data")

    def select(self, request: Request) -> Bars:
        """Return the requested symbols, fields and dates, for a study.

        Raises:
            DataError: As `select_at_any_spacing` does, or if a symbol has no value in the window, or its prices are
                not of the requested frequency.
        """
        found = self._find(request)
        _refuse_wrong_units(request, found)
        bars = self._assemble(request, found)
        has_value = any_present(bars.fields.values())
        optional = set(request.may_be_absent)
        for symbol, has_any in zip(bars.symbols, has_value.ever(), strict=True):
            if not has_any and symbol not in optional:
                raise DataError(
                    f"{found[symbol][0].file.name} has no value for {symbol} from {request.start} to {request.end}.",
                    "Supply a file that covers the protocol's dates.",
                    f"no prices for {symbol}",
                )
        if request.frequency == "daily":
            _refuse_other_than_daily(bars, has_value, request, found)
        return bars

    def select_at_any_spacing(self, request: Request) -> Bars:
        """Return the requested symbols, fields and dates, however far apart the dates are.

        Raises:
            DataError: If no file has a symbol or a field, a rate is asked for as a price or returns as a rate, or a
                requested value is faulty.
        """
        return self._assemble(request, self._find(request))

    def sources(self, request: Request) -> tuple[SourceFile, ...]:
        """Return the files on disk that hold the request's symbols, in order of name."""
        used = {entry.read for entries in self._find(request).values() for entry in entries}
        found = {(file.name, self.digests[file], each.prices.column) for each in used for file in each.stored_in}
        return tuple(SourceFile(name=name, sha256=digest, column=column) for name, digest, column in sorted(found))

    def pieces(self, request: Request) -> dict[str, list[Series]]:
        """Return the series of each requested symbol, as the files write them."""
        return {symbol: [entry.series for entry in entries] for symbol, entries in self._find(request).items()}

    def _find(self, request: Request) -> _Found:
        positions = self._directory.find(request)
        return {symbol: [self._entries[position] for position in positions[symbol]] for symbol in request.symbols}

    def _assemble(self, request: Request, found: _Found) -> Bars:
        self._refuse_missing_symbols(request, found)
        pieces = {}
        for symbol, entries in found.items():
            for entry in entries:
                self._refuse_stray_full_stop(entry)
                if symbol in request.rates:
                    _refuse_returns_as_rate(entry)
                else:
                    _refuse_rate_as_price(entry)
            pieces[symbol] = [entry.series for entry in entries]
        _refuse_missing_fields(request, [series for own in pieces.values() for series in own])
        return assemble(request, pieces if request.frequency == "daily" else on_period_ends(pieces, request))

    def _refuse_stray_full_stop(self, entry: _Entry) -> None:
        """Refuse a series that may have lost rows to a slip. London's `BA.` beside New York's `BA` shares dates."""
        twin = self._with_full_stop.get((entry.read, f"{entry.series.symbol}."))
        if twin is not None and not np.isin(twin.dates, entry.series.dates).any():
            raise DataError(
                f"{twin.where(0)} may be {entry.series.symbol} with a stray full stop, since they never share a date.",
                "Correct it. If they are different securities, give each a file of its own.",
            )

    def _refuse_missing_symbols(self, request: Request, found: _Found) -> None:
        optional = set(request.may_be_absent)
        missing = [symbol for symbol in request.symbols if not found[symbol] and symbol not in optional]
        if missing:
            raise DataError(
                f"No file has {listing(missing)}; they have {listing(sorted(self.symbols))}."
                f"{suggestion(symbol_key(missing[0]), self._directory.names)}",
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
    files = [DiskFile(file, path) for path in paths for file in price_files(path)]
    return read_disk_files(files, settings, rates)


def read_disk_files(files: Sequence[DiskFile], settings: Sequence[ReadSettings], rates: Collection[str]) -> Catalog:
    """Do as `read_files` does, for files that have already been found."""
    files = list({file.path.resolve(): file for file in files}.values())
    rate_keys = {symbol_key(symbol) for symbol in rates}
    read = []
    with ThreadPoolExecutor(1) as background:
        loader = Loader(background)
        for file in loader.load(files):
            prices = _read_unless_membership(file, settings, rate_keys)
            if prices is not None:
                read.append(ReadFile(prices, file.stored_in))
    if not read:
        raise DataError(f"There are no prices in {listing([file.name for file in files])}.", "Give the price files.")
    return Catalog(read, {file: loader.sha256(file) for file in files})


def _read_unless_membership(
    file: DataFile, settings: Sequence[ReadSettings], rate_keys: Collection[str]
) -> PriceFile | None:
    """A folder or an archive of prices often holds its index's membership table too, which is passed over.

    So is a file that has nothing before its `until` setting.
    """
    own_settings = settings_for(file.name, settings, file.other_names)
    try:
        return read_prices(file.content, file.name, own_settings, rate_keys)
    except MemoryError:
        raise limits.out_of_memory(file.name) from None
    except NoRowsYetError:
        return None
    except DataError as error:
        if file.is_optional and _is_membership_table(file, own_settings):
            return None
        if file.is_optional and file.stored_in[0].may_be_stray:
            error.remedy += f" If {file.stored_in[0].name} is not meant as prices, move it out of the folder."
        raise


def _is_membership_table(file: DataFile, settings: ReadSettings) -> bool:
    try:
        return bool(read_membership(file.content, file.name, [settings.model_copy(update={"table": JOIN_ALL})]))
    except DataError:
        return False


def _refuse_wrong_units(request: Request, found: _Found) -> None:
    """Refuse a file whose returns are fractions and declared as percent, or a file of factors in the wrong unit."""
    in_percent: dict[ReadFile, list[Series]] = {}
    for entries in found.values():
        for entry in entries:
            own = in_percent.setdefault(entry.read, [])
            if entry.series.values == "percent_returns":
                own.append(entry.series.between(request.start, request.end))
    for read, series in in_percent.items():
        refuse_wrong_unit(read.prices)
        refuse_fractions_as_percent(series, request.frequency)


def _refuse_other_than_daily(bars: Bars, has_value: PackedMask, request: Request, found: _Found) -> None:
    has_blanks = has_value.with_cells(~has_value.cells).ever().tolist()
    common_spacing = spacing(bars.dates)
    for column, symbol in enumerate(bars.symbols):
        own_spacing = common_spacing
        if has_blanks[column]:
            stored = has_value.column(column)
            own_spacing = spacing(bars.dates[stored.first_row + np.flatnonzero(stored.values)])
        if own_spacing != "daily" and symbol not in request.rates:
            raise wrong_frequency_error(f"{symbol} in {found[symbol][0].file.name}", own_spacing, "daily")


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
