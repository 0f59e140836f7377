"""Finds the series that a symbol stands for.

Where a file has a permanent identifier such as PERMNO, that is each series' symbol, and its tickers are further names
for it. A ticker stands for the whole history of the one security that had it within the dates requested.
"""

from collections import defaultdict
from collections.abc import Sequence

from prereg.marketdata.bars import Request
from prereg.marketdata.readers.series import Series, TickerSpell
from prereg.marketdata.readers.vocabulary import symbol_key
from prereg.marketdata.readers.wording import listing
from prereg.protocol.errors import DataError


class Directory:
    """The names of some series. A series is known by its position in the sequence that was given."""

    def __init__(self, all_series: Sequence[Series]) -> None:
        self._positions: dict[str, list[int]] = defaultdict(list)
        self._spells_by_holder: dict[str, dict[str, list[TickerSpell]]] = defaultdict(dict)
        """For each ticker, the symbols of the securities that have had it, and when."""
        self._tickers: dict[str, set[str]] = defaultdict(set)
        for position, series in enumerate(all_series):
            self._positions[series.symbol].append(position)
            for spell in series.tickers:
                self._spells_by_holder[spell.ticker].setdefault(series.symbol, []).append(spell)
                self._tickers[series.symbol].add(spell.ticker)

    @property
    def symbols(self) -> list[str]:
        """One name for each security: its ticker if it only ever had one, which no other had, or else its symbol."""
        return [self._plainest_name(symbol) for symbol in self._positions]

    @property
    def names(self) -> list[str]:
        """Every symbol and ticker, in ascending order."""
        return sorted({*self._positions, *self._spells_by_holder})

    def find(self, request: Request) -> dict[str, list[int]]:
        """Return the positions of each requested symbol's series. A symbol that nothing is called has none.

        Raises:
            DataError: If a ticker does not tell which security is meant, or two symbols are one security.
        """
        found = {}
        name_of_position: dict[int, str] = {}
        optional = set(request.may_be_absent)
        for name in request.symbols:
            key = symbol_key(name)
            positions = self._positions.get(key, [])
            holder = self._holder(key, request, is_required=not positions and name not in optional)
            if holder is not None and holder != key:
                positions = [*positions, *self._positions[holder]]
            found[name] = positions
            # A membership table may list a firm under its old ticker and then under its new one.
            if positions and name not in optional:
                other = name_of_position.setdefault(positions[-1], name)
                if symbol_key(other) != key:
                    raise DataError(f"{other} and {name} are one security.", "Keep one of them in the panel.")
        return found

    def _holder(self, ticker: str, request: Request, *, is_required: bool) -> str | None:
        """Return the symbol of the security that had a ticker within the requested dates, if any had."""
        ever = self._spells_by_holder.get(ticker, {})
        holders = [
            symbol
            for symbol, spells in ever.items()
            if any(spell.first <= request.end and spell.last >= request.start for spell in spells)
        ]
        if len(holders) == 1:
            return holders[0]
        if holders:
            fault = f"{ticker} is the ticker of {len(holders)} different securities, {listing(holders)},"
        elif ever and is_required:
            fault = f"{ticker} is the ticker of {listing(list(ever))} at other times, and of no security"
        else:
            return None
        raise DataError(
            f"{fault} between {request.start} and {request.end}.",
            "In the protocol, call the one that you mean by that identifier.",
            f"{ticker} is not one security",
        )

    def _plainest_name(self, symbol: str) -> str:
        tickers = self._tickers.get(symbol, set())
        if len(tickers) != 1:
            return symbol
        (ticker,) = tickers
        is_shared = len(self._spells_by_holder[ticker]) > 1 or ticker in self._positions
        return symbol if is_shared else ticker
