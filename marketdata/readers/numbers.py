"""Numbers as people write them. One decimal mark is settled for a whole table."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from prereg.marketdata.bars import Floats
from prereg.protocol.errors import DataError
from prereg.protocol.spec.reading import setting

Unit = Literal["plain", "fraction", "percent", "count"]
"""What may follow a number: nothing; a % that divides by 100; a % that changes nothing; or K, M or B."""

_MISSING = r"(?i)^(?:|null|none|nan|nat|nil|n\.?/?[ad]\.?|<na>|#n/a.*|#na|#nv|\\n|\.|-+|–|—|missing)$"  # noqa: RUF001
_USUAL_MISSING = ("", "null", "NA", "N/A", "#N/A", "-")
_CURRENCY = (
    r"[A-Z]{0,2}\p{Sc}|USD|EUR|GB[PpX]|JPY|CHF|CAD|AUD|"
    r"NZD|HKD|SGD|CNY|INR|BRL|MXN|SEK|NOK|DKK|PLN|ZAR|KRW|Rs\.?|kr\.?|zł|円"
)
_SPACE = r"[\s\p{Zs}]"
_GROUPING = r"[\p{Zs}'’]"  # noqa: RUF001
_EXPONENT = r"(?:[eE][-+]?\d+)"
_STORED = r"-?\d+(?:\.\d+)?e[-+]?\d+"
_SUFFIXES: dict[Unit, dict[str, str]] = {
    "plain": {},
    "fraction": {"%": "e-2"},
    "percent": {"%": ""},
    "count": {"[kK]": "e3", "M": "e6", "B": "e9"},
}
_FIRST_SAMPLE = 200


@dataclass(frozen=True)
class Numbers:
    """A column's values, with NaN both where a value is missing and where `bad` lists the row as no number."""

    values: Floats
    bad: NDArray[np.intp]


def stored(number: float) -> str:
    """A workbook's numeric cell as text that means the same under either decimal mark: it has an exponent."""
    if number.is_integer() and abs(number) < 2**53:
        return str(int(number))
    text = repr(number)
    return text if "e" in text else f"{text}e0"


def _matches(column: pa.ChunkedArray, pattern: str) -> NDArray[np.bool_]:
    return np.asarray(pc.match_substring_regex(column, pattern).fill_null(False), dtype=bool)


def is_missing(column: pa.ChunkedArray) -> NDArray[np.bool_]:
    """Where a cell is blank, or holds one of the usual words for a missing value."""
    return _matches(pc.utf8_trim_whitespace(pc.cast(column, pa.string())).fill_null(""), _MISSING)


def _bare(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Cells without padding or currency, and with a plain leading minus."""
    for pattern, replacement in (
        (rf"^{_SPACE}*(?:'|=?\")?([-+−(]?){_SPACE}*(?:{_CURRENCY})?{_SPACE}*", r"\1"),  # noqa: RUF001
        (rf"{_SPACE}*(?:{_CURRENCY})?{_SPACE}*([%)]?)\"?{_SPACE}*$", r"\1"),
        (r"^\((.*)\)$|^−(.*)$|^(.*\d)-$", r"-\1\2\3"),  # noqa: RUF001
    ):
        column = pc.replace_substring_regex(column, pattern, replacement, max_replacements=1)
    return column


def _spelling(mark: str) -> str:
    """The pattern of a number that has this decimal mark. Thousands may be grouped in threes, or as in India."""
    group = rf"(?:{_GROUPING}|[{',' if mark == '.' else '.'}])"
    whole = rf"(?:\d+|[1-9]\d{{0,2}}(?:{group}\d{{3}})+|[1-9]\d?(?:{group}\d\d)+{group}\d{{3}})"
    return rf"[-+]?(?:{whole}(?:[{mark}]\d*)?|[{mark}]\d+){_EXPONENT}?"


def settle_decimal(columns: Iterable[pa.ChunkedArray], needed: int, where: Callable[[int], str]) -> str:
    """The decimal mark, from the first column with cells that only one mark explains.

    The first `needed` columns are those to be read. Others, such as a change in percent, serve only as evidence.
    """
    doubt = None
    for position, column in enumerate(columns):
        if position >= needed and doubt is None:
            break
        for start, stop in _samples(column):
            cells = _bare(column[start:stop])
            marked = _matches(cells, "[.,]") & ~_matches(cells, f"^{_STORED}$")
            point, comma = (marked & _matches(cells, rf"^{_spelling(mark)}[%kKMB]?$") for mark in ".,")
            if (point != comma).any():
                return "." if point.sum() >= comma.sum() else ","
            if doubt is None and point.any():
                doubt = (start + int(point.argmax()), cells[int(point.argmax())].as_py())
    if doubt:
        raise DataError(
            f"{where(doubt[0])}: the mark in {doubt[1]!r} could be a decimal mark or separate thousands, "
            "and no other number in the file tells.",
            f"""Name the decimal mark with {setting("decimal", "'.' or ','")}.""",
        )
    return "."


def _samples(column: pa.ChunkedArray) -> Iterator[tuple[int, int]]:
    """Stretches of a text column that grow, since the first few cells usually tell."""
    start = 0
    while start < len(column) and pa.types.is_string(column.type):
        yield start, (start := 4 * start + _FIRST_SAMPLE)


def parse_numbers(column: pa.ChunkedArray, mark: str, unit: Unit) -> Numbers:
    """The nearest float to each cell's decimal text."""
    if pa.types.is_floating(column.type) or pa.types.is_integer(column.type):
        return Numbers(_floats(column), np.empty(0, np.intp))
    column = pc.cast(column, pa.string())
    for simple in _simple_spellings(column, mark):
        with suppress(pa.ArrowInvalid):
            return Numbers(_floats(simple), np.empty(0, np.intp))
    cells = _bare(column)
    suffixes = _SUFFIXES[unit]
    written = _matches(cells, rf"^{_spelling(mark)}$")
    if suffixes:
        written |= _matches(cells, rf"^{_spelling(mark).removesuffix(_EXPONENT + '?')}(?:{'|'.join(suffixes)})$")
    exact = _matches(cells, f"^{_STORED}$")
    digits = pc.replace_substring_regex(cells, rf"{_GROUPING}|^\+|[{',' if mark == '.' else '.'}]", "")
    digits = pc.replace_substring(digits, ",", ".")
    for suffix, exponent in suffixes.items():
        digits = pc.replace_substring_regex(digits, f"{suffix}$", exponent)
    values = _floats(pc.if_else(exact, cells, pc.if_else(written, digits, None)))
    return Numbers(values, np.flatnonzero(~(written | exact | is_missing(cells) | is_missing(column))))


def _simple_spellings(column: pa.ChunkedArray, mark: str) -> Iterator[pa.ChunkedArray]:
    """Most columns convert as they are, or nearly so, at a small part of the cost of the patterns."""
    if mark == ".":
        yield column
    column = pc.ascii_trim_whitespace(column)
    column = pc.if_else(pc.is_in(column, pa.array(_USUAL_MISSING)), None, column)
    if mark == ".":
        yield column
    elif not pc.any(pc.match_substring(column, ".")).as_py():
        yield pc.replace_substring(column, ",", ".")


def _floats(column: pa.ChunkedArray) -> Floats:
    return np.asarray(pc.cast(column, pa.float64(), safe=False).to_numpy(), np.float64)


def is_unit(text: str) -> bool:
    """Whether a cell below a heading gives its unit or format, such as `USD` or `(%)`."""
    return bool(
        _matches(pa.chunked_array([[text]]), rf"^(?:{_CURRENCY}|%|-+|[(\[].*[)\]]|(?i:units?|shares|[ymd./-]{{8,}}))$")[
            0
        ]
    )


def is_number(text: str) -> bool:
    """Whether a cell is a number under either decimal mark."""
    either = f"^(?:{_spelling('.')}|{_spelling(',')})[%kKMB]?$"
    return any(map(str.isdigit, text)) and bool(_matches(_bare(pa.chunked_array([[text]])), either)[0])
