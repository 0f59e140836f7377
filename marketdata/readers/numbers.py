"""Parses numbers as people write them, such as `$1,234.50`, `1.234,5 €`, `(3%)` and `1.5M`.

The decimal mark, `.` or `,`, is settled once for a whole table (`settle_decimal_mark`), and each column is then parsed
with it (`parse_numbers`). The patterns are run by Arrow on whole columns, so they are in RE2's syntax.
"""

from collections.abc import Callable, Iterator, Sequence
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

_SUFFIX_EXPONENTS: dict[Unit, dict[str, str]] = {
    "plain": {},
    "fraction": {"%": "e-2"},
    "percent": {"%": ""},
    "count": {"[kK]": "e3", "M": "e6", "B": "e9"},
}
"""The exponent that replaces each suffix. Scaling the text, and not the float, avoids a second rounding."""
_THOUSANDS_MARK = {".": ",", ",": "."}
"""The mark that may separate thousands beside each decimal mark."""

_MISSING = r"(?i)^(?:|null|none|nan|nat|nil|n\.?/?[ad]\.?|<na>|#n/a.*|#na|#nv|\\n|\.|-+|–|—|missing)$"  # noqa: RUF001
_COMMONEST_MISSING = ("", "null", "NA", "N/A", "#N/A", "-")
_CURRENCY = (
    r"[A-Z]{0,2}\p{Sc}|USD|EUR|GB[PpX]|JPY|CHF|CAD|AUD|"
    r"NZD|HKD|SGD|CNY|INR|BRL|MXN|SEK|NOK|DKK|PLN|ZAR|KRW|Rs\.?|kr\.?|zł|円"
)
_SPACE = r"[\s\p{Zs}]"
_SPACE_OR_APOSTROPHE = r"[\p{Zs}'’]"  # noqa: RUF001
_EXPONENT = r"(?:[eE][-+]?\d+)"
_ANY_SUFFIX = "[%kKMB]"
_UNAMBIGUOUS = r"^-?\d+(?:\.\d+)?e[-+]?\d+$"
"""What `unambiguous_text` writes. Its point is a decimal point whatever the table's mark."""
_PLAINLY_A_POINT = r"^-?\d+\.(?:\d\d?|\d{4,})$"
"""A bare number whose point cannot separate thousands."""
_LEADING_DECORATION = rf"^{_SPACE}*(?:'|=?\")?([-+−(]?){_SPACE}*(?:{_CURRENCY})?{_SPACE}*"  # noqa: RUF001
"""Padding, a quotation mark and a currency before a number. The group is a sign or a bracket among them."""
_TRAILING_DECORATION = rf"{_SPACE}*(?:{_CURRENCY})?{_SPACE}*([%)]?)\"?{_SPACE}*$"
"""The same after a number. The group is a percent sign or a bracket."""
_OTHER_NEGATIVES = r"^\((.*)\)$|^−(.*)$|^(.*\d)-$"  # noqa: RUF001
"""A number in brackets, after a typographic minus, or before a minus."""
_UNIT_LABEL = rf"^(?:{_CURRENCY}|%|-+|[(\[].*[)\]]|(?i:units?|shares|[ymd./-]{{8,}}))$"
_FIRST_SAMPLE_ROWS = 200


@dataclass(frozen=True)
class Numbers:
    """A parsed column."""

    values: Floats
    """NaN where a cell is missing or unreadable."""
    unreadable: NDArray[np.intp]
    """The indices of the cells that are neither a number nor a way to write a missing value."""
    is_decorated: bool = False
    """Whether any cell may hold more than a plain number, such as a currency's sign."""


def parse_numbers(column: pa.ChunkedArray, decimal_mark: str, unit: Unit) -> Numbers:
    """Return the nearest float to each cell's decimal text. A column that is stored as numbers is only converted."""
    if pa.types.is_floating(column.type) or pa.types.is_integer(column.type):
        return Numbers(_to_floats(column), unreadable=np.empty(0, np.intp))
    column = pc.cast(column, pa.string())
    for cleaned in _cheap_cleanings(column, decimal_mark):
        with suppress(pa.ArrowInvalid):
            return Numbers(_to_floats(cleaned), unreadable=np.empty(0, np.intp))
    # The patterns are slow, and a long column often has few distinct cells.
    encoded = column.dictionary_encode(null_encoding="encode").combine_chunks()
    distinct = _parse_by_pattern(pa.chunked_array([encoded.dictionary]), decimal_mark, unit)
    codes = encoded.indices.to_numpy()
    return Numbers(distinct.values[codes], np.flatnonzero(np.isin(codes, distinct.unreadable)), is_decorated=True)


def settle_decimal_mark(
    needed: Sequence[pa.ChunkedArray], others: Sequence[pa.ChunkedArray], where: Callable[[int], str]
) -> str:
    """Return a table's decimal mark, from the first cells that only one mark explains. It is `.` if none is needed.

    Args:
        needed: The columns that will be parsed.
        others: The remaining columns. They are consulted only if `needed` has cells such as 1,234 and no clearer one.
        where: Takes a cell's index, and names its row for a message.

    Raises:
        DataError: If a needed cell depends on the mark, and no cell tells which it is.
    """
    first_doubt = None
    for position, column in enumerate([*needed, *others]):
        if position >= len(needed) and first_doubt is None:
            break
        for sample in _growing_samples(column):
            # No other cells could outvote these, and the patterns below are slow to compile.
            if _matches(column[sample], _PLAINLY_A_POINT).mean() >= 0.5:
                return "."
            if not _has_a_mark(column[sample]):
                continue
            cells = _undecorated(column[sample])
            has_mark = _matches(cells, "[.,]") & ~_matches(cells, _UNAMBIGUOUS)
            fits_point = has_mark & _matches(cells, f"^{_number_pattern('.')}{_ANY_SUFFIX}?$")
            fits_comma = has_mark & _matches(cells, f"^{_number_pattern(',')}{_ANY_SUFFIX}?$")
            if (fits_point != fits_comma).any():
                return "." if fits_point.sum() >= fits_comma.sum() else ","
            if first_doubt is None and fits_point.any():
                index = int(fits_point.argmax())
                first_doubt = f"{where(sample.start + index)}: the mark in {cells[index].as_py()!r}"
    if first_doubt:
        raise DataError(
            f"{first_doubt} could be a decimal mark or separate thousands, and no other number in the file tells.",
            f"""Name the decimal mark with {setting("decimal", "'.' or ','")}.""",
        )
    return "."


def is_missing(column: pa.ChunkedArray) -> NDArray[np.bool_]:
    """Return where a cell is blank, or holds one of the usual words for a missing value."""
    trimmed = pc.utf8_trim_whitespace(pc.cast(column, pa.string()))
    return _matches(trimmed.fill_null(""), _MISSING)


def is_number(text: str) -> bool:
    """Return whether a cell is a number under either decimal mark."""
    if not any(map(str.isdigit, text)):
        return False
    cell = _undecorated(pa.chunked_array([[text]]))
    return bool(_matches(cell, f"^(?:{_number_pattern('.')}|{_number_pattern(',')}){_ANY_SUFFIX}?$")[0])


def is_unit(text: str) -> bool:
    """Return whether a cell below a heading gives its unit or format, such as `USD`, `(%)` or `yyyy-mm-dd`."""
    return bool(_matches(pa.chunked_array([[text]]), _UNIT_LABEL)[0])


def unambiguous_text(number: float) -> str:
    """Write a number so that it is parsed alike under either decimal mark: as an integer, or with an exponent."""
    if number.is_integer() and abs(number) < 2**53:
        return str(int(number))
    text = repr(number)
    return text if "e" in text else f"{text}e0"


def _cheap_cleanings(column: pa.ChunkedArray, decimal_mark: str) -> Iterator[pa.ChunkedArray]:
    """Yield forms of the column that Arrow may convert directly, at a small part of the cost of the patterns."""
    if decimal_mark == ".":
        yield column
    column = pc.ascii_trim_whitespace(column)
    column = pc.if_else(pc.is_in(column, pa.array(_COMMONEST_MISSING)), None, column)
    if decimal_mark == ".":
        yield column
    elif not pc.any(pc.match_substring(column, ".")).as_py():
        yield pc.replace_substring(column, ",", ".")


def _parse_by_pattern(column: pa.ChunkedArray, decimal_mark: str, unit: Unit) -> Numbers:
    """Find the cells that are well-formed numbers, rewrite them in the form `-1234.5e3`, and convert those."""
    cells = _undecorated(column)
    suffix_exponents = _SUFFIX_EXPONENTS[unit]
    well_formed = _matches(cells, f"^{_number_pattern(decimal_mark)}$")
    if suffix_exponents:
        well_formed |= _matches(cells, f"^{_mantissa_pattern(decimal_mark)}(?:{'|'.join(suffix_exponents)})$")
    unambiguous = _matches(cells, _UNAMBIGUOUS)

    rewritten = pc.replace_substring_regex(cells, rf"{_SPACE_OR_APOSTROPHE}|^\+|[{_THOUSANDS_MARK[decimal_mark]}]", "")
    rewritten = pc.replace_substring(rewritten, ",", ".")
    for suffix, exponent in suffix_exponents.items():
        rewritten = pc.replace_substring_regex(rewritten, f"{suffix}$", exponent)
    rewritten = pc.if_else(well_formed, rewritten, None)

    values = _to_floats(pc.if_else(unambiguous, cells, rewritten))
    readable = well_formed | unambiguous | is_missing(cells) | is_missing(column)
    return Numbers(values, unreadable=np.flatnonzero(~readable), is_decorated=True)


def _undecorated(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Return the cells without padding, quotation marks or currency, and with a plain leading minus if negative."""
    column = pc.replace_substring_regex(column, _LEADING_DECORATION, r"\1", max_replacements=1)
    column = pc.replace_substring_regex(column, _TRAILING_DECORATION, r"\1", max_replacements=1)
    return pc.replace_substring_regex(column, _OTHER_NEGATIVES, r"-\1\2\3", max_replacements=1)


def _number_pattern(decimal_mark: str) -> str:
    return f"{_mantissa_pattern(decimal_mark)}{_EXPONENT}?"


def _mantissa_pattern(decimal_mark: str) -> str:
    """Return the pattern of a signed number with no exponent. Digits may be grouped as 1,234,567 or as 12,34,567."""
    gap = rf"(?:{_SPACE_OR_APOSTROPHE}|[{_THOUSANDS_MARK[decimal_mark]}])"
    in_threes = rf"[1-9]\d{{0,2}}(?:{gap}\d{{3}})+"
    as_in_india = rf"[1-9]\d?(?:{gap}\d\d)+{gap}\d{{3}}"
    whole_part = rf"(?:\d+|{in_threes}|{as_in_india})"
    return rf"[-+]?(?:{whole_part}(?:[{decimal_mark}]\d*)?|[{decimal_mark}]\d+)"


def _has_a_mark(cells: pa.ChunkedArray) -> bool:
    """Return whether any cell has a point or a comma. It spares a long column of whole numbers the patterns."""
    return any(pc.any(pc.match_substring(cells, mark)).as_py() for mark in _THOUSANDS_MARK)


def _growing_samples(column: pa.ChunkedArray) -> Iterator[slice]:
    """Cover a column of text with ever longer slices, since its first few cells usually tell the mark."""
    if not pa.types.is_string(column.type):
        return
    start = 0
    while start < len(column):
        stop = 4 * start + _FIRST_SAMPLE_ROWS
        yield slice(start, stop)
        start = stop


def _matches(column: pa.ChunkedArray, pattern: str) -> NDArray[np.bool_]:
    return np.asarray(pc.match_substring_regex(column, pattern).fill_null(False), dtype=bool)


def _to_floats(column: pa.ChunkedArray) -> Floats:
    return np.asarray(pc.cast(column, pa.float64(), safe=False).to_numpy(), np.float64)
