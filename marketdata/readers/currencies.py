"""Recognises currencies by their codes and signs, and refuses prices that are not all in one.

A sign such as `$` or `kr` may be any of several currencies, so it conflicts only with those that it cannot be.
"""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from itertools import combinations

from prereg.marketdata.bars import Request
from prereg.marketdata.readers.series import Series
from prereg.protocol.errors import DataError

_CODES_OF_SIGN = {
    "$": "USD CAD AUD NZD HKD SGD TWD MXN ARS CLP COP BRL",
    "US$": "USD",
    "C$": "CAD",
    "CA$": "CAD",
    "A$": "AUD",
    "AU$": "AUD",
    "NZ$": "NZD",
    "HK$": "HKD",
    "S$": "SGD",
    "NT$": "TWD",
    "MX$": "MXN",
    "R$": "BRL",
    "€": "EUR",
    "£": "GBP",
    "¥": "JPY CNY",
    "円": "JPY",
    "₹": "INR",
    "RS": "INR PKR LKR",
    "₩": "KRW",
    "₺": "TRY",
    "₽": "RUB",
    "₪": "ILS",
    "KR": "SEK NOK DKK ISK",
    "ZŁ": "PLN",
}
_WHOLE_OF_HUNDREDTH = {
    "GBp": "GBP",
    "GBX": "GBP",
    "GBx": "GBP",
    "ZAc": "ZAR",
    "ZAC": "ZAR",
    "ILA": "ILS",
    "KWF": "KWD",
    "USX": "USD",
}
"""Pence and cents. Returns in them are returns in the whole unit, though one series cannot pass between the two."""
_KNOWN = {*_CODES_OF_SIGN, *" ".join(_CODES_OF_SIGN.values()).split(), "GBX", "CHF", "ZAR"}
_UNIT_OF_HEADING = re.compile(r"(?:[(\[]|\bin )([^()\[\]]{1,4})[)\]]?\s*$")


def plain(text: str) -> str:
    """Return only the letters and currency signs of some text, with no accents or full-width forms."""
    decomposed = unicodedata.normalize("NFKD", text)
    return "".join(letter for letter in decomposed if letter.isalpha() or unicodedata.category(letter) == "Sc")


def named_in(text: str) -> str:
    """Return the currency's code or sign that is all that some text holds beside a number, or else ''."""
    name = plain(text)
    is_sign = len(name) <= 3 and not name.isalpha()
    return name if is_sign or name.upper() in _KNOWN else ""


def in_heading(heading: str) -> str:
    """Return the currency that ends a heading such as `Close (EUR)` or `Kurs in €`, or else ''."""
    unit = _UNIT_OF_HEADING.search(heading)
    return named_in(unit[1]) if unit else ""


def refuse_change_of_currency(pieces: Sequence[Series]) -> None:
    """Refuse one symbol's series if they are in different currencies: the change would count as a return."""
    by_currency = {series.currency: series for series in reversed(pieces) if series.currency}
    for one, other in combinations(sorted(by_currency), 2):
        if not _may_be_one_unit(one, other):
            raise DataError(
                f"One symbol has prices in {one}, from {by_currency[one].where(0)}, "
                f"and in {other}, from {by_currency[other].where(0)}.",
                "Convert them to one currency, or give each listing a symbol of its own.",
                "a series changes currency",
            )


def refuse_mixed_currencies(request: Request, currencies: Iterable[tuple[str, str | None]]) -> None:
    """Refuse symbols that the request needs in one currency, and are not. Takes (symbol, currency) pairs."""
    exempt = {*request.rates, *request.any_currency}
    symbol_by_currency: dict[str, str] = {}
    for symbol, currency in currencies:
        if currency and symbol not in exempt:
            symbol_by_currency.setdefault(currency, symbol)
    for one, other in combinations(symbol_by_currency, 2):
        if not _may_be_one_currency(one, other):
            raise DataError(
                f"{symbol_by_currency[one]} is priced in {one} and {symbol_by_currency[other]} in {other}, "
                "so their returns cannot be added up in one account.",
                "Convert the prices to one currency. To count each return in its own currency, with no gain or loss "
                'on exchange rates, set "local_currency_returns": true in the protocol\'s data.',
                "prices are in different currencies",
            )


def _may_be_one_unit(one: str, other: str) -> bool:
    return _may_be_one_currency(one, other) and (one in _WHOLE_OF_HUNDREDTH) == (other in _WHOLE_OF_HUNDREDTH)


def _may_be_one_currency(one: str, other: str) -> bool:
    return not _possible_codes(one).isdisjoint(_possible_codes(other))


def _possible_codes(currency: str) -> set[str]:
    whole = _WHOLE_OF_HUNDREDTH.get(currency, currency).upper()
    return set(_CODES_OF_SIGN.get(whole, whole).split())
