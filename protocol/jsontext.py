"""JSON from people and strangers: refuses what `json.loads` would let through, and locates validation errors."""

import json
import math
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from pydantic import JsonValue, ValidationError
from pydantic_core import ErrorDetails

from prereg.protocol.errors import suggestion

DEEPEST_NESTING = 32
_SURROGATE = re.compile("[\ud800-\udfff]")
_UNTAKEN_BRANCH = ("string_type", "literal_error", "model_type", "dict_type", "float_type", "int_type", "tuple_type")
_MOST_FAULTS_READ = 200
_LONGEST_INTEGER = 300
_PATTERNS = {
    "^[A-Za-z][A-Za-z0-9_-]{0,63}$": "a name of up to 64 letters, digits, _ and -, starting with a letter",
    "^[A-Za-z_][A-Za-z0-9_]{0,63}$": "a name of up to 64 letters, digits and _, not starting with a digit",
}


class _Pairs(list[tuple[str, object]]):
    """An object's keys and values, before duplicates are lost."""


def load(content: bytes) -> JsonValue:
    """Parse one document. Raises `ValueError` with the line or the path of the fault."""
    try:
        text = content.decode("utf-8-sig")
        return _checked(json.loads(text, object_pairs_hook=_Pairs, parse_int=_integer), ())
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise ValueError(f"line {line}: not UTF-8 text. Save the file with the UTF-8 encoding.") from None
    except json.JSONDecodeError as error:
        raise ValueError(_syntax_fault(error)) from None
    except RecursionError:
        raise ValueError(f"nested more than {DEEPEST_NESTING} levels deep") from None


def _integer(digits: str) -> float:
    """One too long for any use becomes infinite, and is then refused by its path."""
    return int(digits) if len(digits) < _LONGEST_INTEGER else math.inf


def _syntax_fault(error: json.JSONDecodeError) -> str:
    before, after = error.doc[: error.pos].rstrip(), error.doc[error.pos : error.pos + 200]
    if re.match(r",\s*[}\]]", after) or (before.endswith(",") and after.startswith(("}", "]"))):
        line = error.lineno if after.startswith(",") else before.count("\n") + 1
        return f"line {line}: a trailing comma. Remove it."
    hint = ""
    if after.startswith(("//", "/*", "#")):
        hint = " JSON has no comments."
    elif after.startswith(("'", "\u2018", "\u201c", "\u201d")):
        hint = ' Use straight double quotes (").'
    elif after.startswith(("True", "False", "None")):
        hint = " Write true, false or null."
    elif "escape" in error.msg:
        hint = " Write / in a path, and \\\\ for a backslash."
    elif "',' delimiter" in error.msg and after.startswith(('"', "{")):
        hint = " Is a comma missing before this?"
    elif re.match(r"\.?[0-9]", after):
        hint = " Write numbers as 0.5 or 5000."
    return f"line {error.lineno}, column {error.colno}: {error.msg.removesuffix(' at')}.{hint}"


def _checked(value: object, path: tuple[str | int, ...]) -> JsonValue:
    if len(path) > DEEPEST_NESTING:
        raise ValueError(f"{dotted(path[:3])}: nested more than {DEEPEST_NESTING} levels deep")
    if isinstance(value, _Pairs):
        members: dict[str, JsonValue] = {}
        for key, member in value:
            if _SURROGATE.search(key):
                raise ValueError(f"{dotted(path)}: the key {key!a:.80} holds half of a Unicode character")
            if key in members:
                raise ValueError(f"{dotted((*path, key))}: the key appears twice. Keep one.")
            members[key] = _checked(member, (*path, key))
        return members
    if isinstance(value, list):
        return [_checked(item, (*path, index)) for index, item in enumerate(value)]
    if isinstance(value, float) and not math.isfinite(value):
        raise ValueError(f"{dotted(path)}: expected a finite number, found {value}")
    if isinstance(value, str) and _SURROGATE.search(value):
        raise ValueError(f"{dotted(path)}: the text holds half of a Unicode character")
    assert value is None or isinstance(value, str | int | float)
    return value


def strings(value: JsonValue, path: tuple[str | int, ...] = ()) -> Iterator[tuple[str, str]]:
    """Every text in a document, after its path."""
    if isinstance(value, str):
        yield dotted(path), value
    members = value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ()
    for key, member in members:
        yield from strings(member, (*path, key))


def dotted(path: Iterable[str | int]) -> str:
    """A path as messages and `--set` write it."""
    return ".".join(map(str, path)) or "the document"


def shown(value: JsonValue) -> str:
    """A value on one line."""
    return json.dumps(value, ensure_ascii=False)


def located(error: ValidationError, document: JsonValue, known_keys: Iterable[str] = ()) -> list[str]:
    """One sentence for each fault, after its path in `document`."""
    found = [(_path(detail, document), detail) for detail in error.errors(include_url=False)[:_MOST_FAULTS_READ]]
    return list(dict.fromkeys(_sentences(found, list(known_keys))))


def _path(detail: ErrorDetails, document: JsonValue) -> tuple[str | int, ...]:
    """The error's location without the names that pydantic gives to the branches of a union."""
    path: list[str | int] = []
    node, parts, tagged = document, detail["loc"], False
    for position, part in enumerate(parts, 1):
        members: Mapping[Any, JsonValue] = node if isinstance(node, dict) else {}
        if isinstance(node, list) and isinstance(part, int) and part < len(node):
            members = {part: node[part]}
        if members.get("kind") == part and not tagged and position < len(parts):
            tagged = True
        elif part in members:
            node, tagged = members[part], False
            path.append(part)
        elif detail["type"] == "missing" and position == len(parts):
            path.append(part)
    return tuple(path)


def _sentences(found: list[tuple[tuple[str | int, ...], ErrorDetails]], known_keys: list[str]) -> Iterator[str]:
    def beside(path: tuple[str | int, ...], kind: str) -> list[str]:
        return [str(place[-1]) for place, other in found if other["type"] == kind and place[:-1] == path[:-1]]

    for path, detail in found:
        here = [other for place, other in found if place == path]
        deeper = any(place[: len(path)] == path != place for place, _ in found)
        if detail["type"] in _UNTAKEN_BRANCH:
            meant = [one for one in here if not any(_ranks_above(other, one) for other in here if other is not one)]
            if detail in meant and not deeper:
                yield f"{dotted(path)}: {_expected_and_found(meant)}"
        elif detail["type"] == "extra_forbidden":
            others = [key for key in known_keys if key != path[-1]]
            hint = suggestion(str(path[-1]), beside(path, "missing")) or suggestion(str(path[-1]), others)
            yield f"{dotted(path)}: unknown key.{hint}"
        elif detail["type"] == "missing":
            if not suggestion(str(path[-1]), beside(path, "extra_forbidden")):
                yield f"{dotted(path)}: this key is required. Add it."
        elif detail["type"] == "value_error":
            yield f"{dotted(path)}: {detail['msg'].removeprefix('Value error, ')}"
        elif not (detail["type"] == "too_short" and deeper):
            yield f"{dotted(path)}: {_expected_and_found([detail])}"


def _ranks_above(other: ErrorDetails, detail: ErrorDetails) -> bool:
    """Whether `other` comes from the branch of a union that the author meant."""
    wrote_a_word = other["type"] == "literal_error" and isinstance(other["input"], str)
    return other["type"] not in _UNTAKEN_BRANCH or (wrote_a_word and detail["type"] != "literal_error")


def _expected_and_found(branches: list[ErrorDetails]) -> str:
    detail = branches[0]
    context = detail.get("ctx", {})
    value = context.get("tag", detail["input"])
    choices = re.findall(r"'([^']*)'", str(context.get("expected", context.get("expected_tags", ""))))
    hint = suggestion(value.lower(), choices) if isinstance(value, str) else ""
    if detail["type"] == "union_tag_not_found":
        near = [key for key in value if suggestion(key, ["kind"])] if isinstance(value, dict) else []
        return 'the key "kind" is required.' + (f" Is {near[0]!r} misspelt?" if near else "")
    if isinstance(value, str) and any(branch["type"] in ("int_type", "float_type") for branch in branches):
        hint = " Write a number without quotes."
    elif isinstance(value, str) and detail["type"] in ("dict_type", "model_type"):
        hint = f' Did you mean {{"kind": {shown(value):.80}}}?'
    elif detail["type"] == "tuple_type":
        hint = " Put the values in square brackets."
    expected = " or ".join(dict.fromkeys(map(_expected, branches)))
    return f"expected {expected}; found {json.dumps(value, ensure_ascii=False, default=str):.80}.{hint}"


def _expected(detail: ErrorDetails) -> str:
    context = detail.get("ctx", {})
    if "tag" in context:
        return f"a kind among {context['expected_tags']}"
    if "pattern" in context:
        return _PATTERNS.get(context["pattern"], f"text like {context['pattern']}")
    return re.sub(r"^\w+ should (be|have) | after validation", "", detail["msg"])
