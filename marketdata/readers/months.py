"""The names of the months, in the languages that price files come in."""

from functools import lru_cache

from prereg.marketdata.readers.vocabulary import heading_key

_MONTH_NAMES = (
    "january januar jänner janvier enero janeiro gennaio januari styczeń stycznia",
    "february februar février febrero fevereiro febbraio februari luty lutego",
    "march märz maerz mrz mars marzo março maart mrt marzec marca",
    "april avril abril aprile kwiecień kwietnia",
    "may mai mayo maio maggio mei maj maja",
    "june juni juin junio junho giugno czerwiec czerwca",
    "july juli juillet julio julho luglio lipiec lipca",
    "august août agosto augustus augusti sierpień sierpnia",
    "september septembre septiembre setembro settembre wrzesień września",
    "october oktober octobre octubre outubro ottobre październik października",
    "november novembre noviembre novembro listopad listopada",
    "december dezember décembre diciembre dezembro dicembre grudzień grudnia",
)
_MONTHS = {heading_key(name): number for number, names in enumerate(_MONTH_NAMES, 1) for name in names.split()}
_SHORTEST_ABBREVIATION = 3


@lru_cache(maxsize=1024)
def month_of(word: str) -> int | None:
    """Return the month, from 1 to 12, that a name or its first letters stand for. None if not exactly one does."""
    prefix = heading_key(word)
    if len(prefix) < _SHORTEST_ABBREVIATION:
        return None
    months = {number for name, number in _MONTHS.items() if name.startswith(prefix)}
    return months.pop() if len(months) == 1 else None
