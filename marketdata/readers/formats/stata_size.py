"""Bounds the text in a Stata file's long strings before pandas reads it.

From Stata 13, a long string (`strL`) is stored once however many rows have it, and pandas gives each row a copy.
"""

import re
import struct

_HEADER = re.compile(
    rb"<stata_dta><header><release>(?P<release>\d{3})</release><byteorder>(?P<order>[LM]SF)</byteorder>"
    rb"<K>.{2,4}</K><N>(?P<rows>.{4,8})</N>.*?<variable_types>(?P<types>.*?)</variable_types>",
    re.DOTALL,
)
_LONG_STRING_TYPE = 32768
_SECTION = b"</data><strls>"
_RECORD = b"GSO"


def most_long_string_bytes(content: bytes) -> int:
    """Return the size of a file's columns of long strings if every cell held the longest. It is 0 if it has none.

    Raises:
        struct.error: The file is damaged.
    """
    header = _HEADER.match(content)
    if header is None:
        return 0
    is_little_endian = header["order"] == b"LSF"
    order = "<" if is_little_endian else ">"
    n_rows = int.from_bytes(header["rows"], "little" if is_little_endian else "big")
    n_columns = list(struct.iter_unpack(f"{order}H", header["types"])).count((_LONG_STRING_TYPE,))

    # A string's length comes after its variable, its row and its type.
    length_field = struct.Struct(f"{order}12xI" if header["release"] == b"117" else f"{order}16xI")
    longest = 0
    position = content.rfind(_SECTION) + len(_SECTION)
    while content.startswith(_RECORD, position):
        (length,) = length_field.unpack_from(content, position)
        longest = max(longest, length)
        position += length_field.size + length
    return n_rows * n_columns * longest
