"""Rewrites pydantic's validation errors as one plain sentence for each mistake in a JSON document.

Pydantic often reports one mistake several times. A misspelt key is both unknown and missing, and a value that fits no
branch of a union fails once for every branch. This module keeps the report that the author most likely needs.
"""

import json
import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

from pydantic import JsonValue, ValidationError
from pydantic_core import ErrorDetails

from prereg.protocol.errors import suggestion
from prereg.protocol.jsontext import KeyPath, dotted, shown
from prereg.protocol.section_keys import JsonSchema, section_keys
from prereg.protocol.spec.values import IDENTIFIER_PATTERN, NAME_PATTERN

_MOST_ERRORS_READ = 200
_ALL_BUT_THE_SAME = 0.85
# The errors that a value gets from each branch of a union that it was never meant for.
_WRONG_TYPE = ("string_type", "literal_error", "model_type", "dict_type", "float_type", "int_type", "tuple_type")
_PATTERNS_IN_WORDS = {
    NAME_PATTERN: "a name of up to 64 letters, digits, _ and -, starting with a letter",
    IDENTIFIER_PATTERN: "a name of up to 64 letters, digits and _, not starting with a digit",
}


@dataclass(frozen=True)
class _Error:
    """One of pydantic's errors, with its place in the document."""

    path: KeyPath
    details: ErrorDetails

    @property
    def type(self) -> str:
        return self.details["type"]


def key_faults(error: ValidationError, document: JsonValue, schema: JsonSchema) -> list[str]:
    """Return one sentence for each mistake, starting with its dotted path.

    Args:
        error: What a model raised when it was given `document`.
        schema: That model's. In place of an unknown key, one of the same section is suggested.
    """
    all_details = error.errors(include_url=False)[:_MOST_ERRORS_READ]
    errors = [_Error(_path_in_document(details, document), details) for details in all_details]
    keys_of = partial(section_keys, schema, document)
    sentences = []
    for each in errors:
        complaint = _complaint(each, errors, keys_of)
        if complaint is not None:
            sentences.append(f"{dotted(each.path)}: {complaint}")
    return list(dict.fromkeys(sentences))


def _path_in_document(details: ErrorDetails, document: JsonValue) -> KeyPath:
    """Return an error's location, less the names that pydantic inserts for the branches of a union.

    It follows the location through the document, and keeps the parts that lead somewhere.
    """
    path: list[str | int] = []
    node: Any = document
    passed_tag = False
    for position, part in enumerate(details["loc"], start=1):
        is_last = position == len(details["loc"])
        if isinstance(node, dict) and node.get("kind") == part and not passed_tag and not is_last:
            # A branch is named after its `kind`, and the object may have a key of that name as well.
            passed_tag = True
        elif _has_member(node, part):
            path.append(part)
            node = node[part]
            passed_tag = False
        elif details["type"] == "missing" and is_last:
            path.append(part)
    return tuple(path)


def _has_member(node: JsonValue, part: str | int) -> bool:
    """Return whether `node` is an object with this key, or a list with this position."""
    if isinstance(part, str):
        return isinstance(node, dict) and part in node
    return isinstance(node, list) and part < len(node)


def _complaint(error: _Error, errors: list[_Error], keys_of: Callable[[KeyPath], dict[str, bool]]) -> str | None:
    """Return what to say of one error, or None if another of `errors` tells of the same mistake better."""
    if error.type in _WRONG_TYPE:
        meant = _branches_meant([other.details for other in errors if other.path == error.path])
        if error.details not in meant or _has_error_inside(error, errors):
            return None
        return _expected_and_found(meant)

    if error.type == "extra_forbidden":
        key = str(error.path[-1])
        is_present = keys_of(error.path[:-1])
        hint = (
            suggestion(key, _sibling_keys(error, errors, "missing"))
            or suggestion(key, [name for name in is_present if not is_present[name]])
            # One that is already there was meant only if it is all but the same, as when `--set` misspells it.
            or suggestion(key, is_present, likeness=_ALL_BUT_THE_SAME)
        )
        return f"unknown key.{hint}"

    if error.type == "missing":
        is_misspelt = suggestion(str(error.path[-1]), _sibling_keys(error, errors, "extra_forbidden"))
        return None if is_misspelt else "this key is required. Add it."

    if error.type == "value_error":
        return error.details["msg"].removeprefix("Value error, ")

    # Pydantic counts only a list's valid items, so a bad item also makes the list too short.
    if error.type == "too_short" and _has_error_inside(error, errors):
        return None
    return _expected_and_found([error.details])


def _has_error_inside(error: _Error, errors: list[_Error]) -> bool:
    """Return whether there is an error deeper inside the value that this one is about."""
    depth = len(error.path)
    return any(len(other.path) > depth and other.path[:depth] == error.path for other in errors)


def _sibling_keys(error: _Error, errors: list[_Error], error_type: str) -> list[str]:
    """Return the keys of the same object that have an error of this type."""
    parent = error.path[:-1]
    return [str(other.path[-1]) for other in errors if other.type == error_type and other.path[:-1] == parent]


def _branches_meant(branches: list[ErrorDetails]) -> list[ErrorDetails]:
    """Of the errors that one value got from a union's branches, return those that no other outranks."""
    meant = []
    for branch in branches:
        if not any(_outranks(other, branch) for other in branches if other is not branch):
            meant.append(branch)
    return meant


def _outranks(branch: ErrorDetails, other: ErrorDetails) -> bool:
    """Return whether the author more likely meant `branch` than `other`."""
    has_right_type = branch["type"] not in _WRONG_TYPE
    is_wrong_word = branch["type"] == "literal_error" and isinstance(branch["input"], str)
    return has_right_type or (is_wrong_word and other["type"] != "literal_error")


def _expected_and_found(branches: list[ErrorDetails]) -> str:
    """Say what any of these branches would have accepted, what was written, and how it might be mended."""
    first = branches[0]
    found = first.get("ctx", {}).get("tag", first["input"])
    if first["type"] == "union_tag_not_found":
        return _kind_is_required(found)
    expected = " or ".join(dict.fromkeys(_expected(branch) for branch in branches))
    if first["type"] == "too_long" and first["loc"][:1] == ("panels",) and "symbols" in first["loc"][2:]:
        return f'expected {expected}; found {len(found)}. For more, write "symbols": "all" and give the files.'
    found_text = json.dumps(found, ensure_ascii=False, default=str)
    return f"expected {expected}; found {found_text:.80}.{_hint(branches, found)}"


def _kind_is_required(found: object) -> str:
    """Say that an object lacks `kind`, and point at a key that looks like it."""
    complaint = 'the key "kind" is required.'
    if isinstance(found, dict):
        for key in found:
            if suggestion(key, ["kind"]):
                return f"{complaint} Is {key!r} misspelt?"
    return complaint


def _expected(details: ErrorDetails) -> str:
    """Say what one branch accepts, in words that follow "expected"."""
    context = details.get("ctx", {})
    if "tag" in context:
        return f"a kind among {context['expected_tags']}"
    if "pattern" in context:
        return _PATTERNS_IN_WORDS.get(context["pattern"], f"text like {context['pattern']}")
    # Pydantic's messages read "Input should be a valid number" or "Tuple should have at most 3 items after validation".
    return re.sub(r"^\w+ should (be|have) | after validation", "", details["msg"])


def _hint(branches: list[ErrorDetails], found: object) -> str:
    """Suggest a correction, with a leading space, or return an empty string."""
    first = branches[0]
    if isinstance(found, str):
        if any(branch["type"] in ("int_type", "float_type") for branch in branches):
            return " Write a number without quotes."
        if first["type"] in ("dict_type", "model_type"):
            return f' Did you mean {{"kind": {shown(found):.80}}}?'
    if first["type"] == "tuple_type":
        return " Put the values in square brackets."
    if isinstance(found, str):
        return suggestion(found.lower(), _choices(first))
    return ""


def _choices(details: ErrorDetails) -> list[str]:
    """Return the words that an error lists as allowed, which pydantic gives as text such as "'a' or 'b'"."""
    context = details.get("ctx", {})
    listing = context.get("expected", context.get("expected_tags", ""))
    return re.findall(r"'([^']*)'", str(listing))
