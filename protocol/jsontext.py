"""Parses JSON that was typed by hand or sent by a stranger, and names the places in a document.

It refuses what `json.loads` would let through: repeated keys, NaN and infinity, broken Unicode, and deep nesting. For
a syntax error, it suggests the likely cause.
"""

import json
import math
import re
from collections.abc import Iterable, Iterator

from pydantic import JsonValue

KeyPath = tuple[str | int, ...]
"""The keys and list positions that lead from the top of a document to one value."""

DEEPEST_NESTING = 32
_LONGEST_INTEGER_DIGITS = 300
_SURROGATE = re.compile("[\ud800-\udfff]")
_WRONG_QUOTES = ("'", "\u2018", "\u201c", "\u201d")


class _Pairs(list[tuple[str, object]]):
    """An object's keys and values as they were written, before a dictionary would lose the repeated ones."""


def load(content: bytes) -> JsonValue:
    """Parse one UTF-8 document, which may start with a byte order mark.

    Raises:
        ValueError: With the line, or the dotted path, of the first fault.
    """
    try:
        text = content.decode("utf-8-sig")
        parsed = json.loads(text, object_pairs_hook=_Pairs, parse_int=_parse_integer)
        return _checked(parsed, ())
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise ValueError(f"line {line}: not UTF-8 text. Save the file with the UTF-8 encoding.") from None
    except json.JSONDecodeError as error:
        raise ValueError(_syntax_fault(error)) from None
    except RecursionError:
        raise ValueError(f"nested more than {DEEPEST_NESTING} levels deep") from None


def _parse_integer(digits: str) -> float:
    """Parse an integer. One that is too long for any use becomes infinite, so that it is refused with its path."""
    return int(digits) if len(digits) < _LONGEST_INTEGER_DIGITS else math.inf


def _syntax_fault(error: json.JSONDecodeError) -> str:
    """Say where the syntax is wrong, and how it could be mended."""
    before = error.doc[: error.pos].rstrip()
    after = error.doc[error.pos : error.pos + 200]
    # Some versions of Python point at a trailing comma, and others at the bracket after it.
    if re.match(r",\s*[}\]]", after):
        return f"line {error.lineno}: a trailing comma. Remove it."
    if before.endswith(",") and after.startswith(("}", "]")):
        line = before.count("\n") + 1
        return f"line {line}: a trailing comma. Remove it."
    complaint = error.msg.removesuffix(" at")
    return f"line {error.lineno}, column {error.colno}: {complaint}.{_syntax_hint(complaint, after)}"


def _syntax_hint(complaint: str, after: str) -> str:
    """Guess the mistake from the parser's complaint and the text at which it stopped. A hint starts with a space."""
    if after.startswith(("//", "/*", "#")):
        return " JSON has no comments."
    if after.startswith(_WRONG_QUOTES):
        return ' Use straight double quotes (").'
    if after.startswith(("True", "False", "None")):
        return " Write true, false or null."
    if "escape" in complaint:
        return " Write / in a path, and \\\\ for a backslash."
    if "',' delimiter" in complaint and after.startswith(('"', "{")):
        return " Is a comma missing before this?"
    if re.match(r"\.?[0-9]", after):
        return " Write numbers as 0.5 or 5000."
    return ""


def _checked(value: object, path: KeyPath) -> JsonValue:
    """Return a parsed value with its objects made into dictionaries, or raise `ValueError` at its first fault."""
    if len(path) > DEEPEST_NESTING:
        raise ValueError(f"{dotted(path[:3])}: nested more than {DEEPEST_NESTING} levels deep")
    if isinstance(value, _Pairs):
        return _checked_object(value, path)
    if isinstance(value, list):
        return [_checked(item, (*path, index)) for index, item in enumerate(value)]
    if isinstance(value, float) and not math.isfinite(value):
        raise ValueError(f"{dotted(path)}: expected a finite number, found {value}")
    if isinstance(value, str) and _SURROGATE.search(value):
        raise ValueError(f"{dotted(path)}: the text holds half of a Unicode character")
    assert value is None or isinstance(value, str | int | float)
    return value


def _checked_object(pairs: _Pairs, path: KeyPath) -> dict[str, JsonValue]:
    members: dict[str, JsonValue] = {}
    for key, member in pairs:
        if _SURROGATE.search(key):
            raise ValueError(f"{dotted(path)}: the key {key!a:.80} holds half of a Unicode character")
        if key in members:
            raise ValueError(f"{dotted((*path, key))}: the key appears twice. Keep one.")
        members[key] = _checked(member, (*path, key))
    return members


def strings(value: JsonValue, path: KeyPath = ()) -> Iterator[tuple[str, str]]:
    """Yield the dotted path and the text of every string value in a document."""
    if isinstance(value, str):
        yield dotted(path), value
    elif isinstance(value, dict):
        for key, member in value.items():
            yield from strings(member, (*path, key))
    elif isinstance(value, list):
        for index, item in enumerate(value):
            yield from strings(item, (*path, index))


def dotted(path: Iterable[str | int]) -> str:
    """Write a path as messages and `--set` do, such as `switches.2.bps`."""
    return ".".join(map(str, path)) or "the document"


def shown(value: JsonValue) -> str:
    """Write a value as JSON on one line, for a message."""
    return json.dumps(value, ensure_ascii=False)
