"""Replaces values of a protocol by their dotted paths, as `explore --set` does."""

import json
from collections.abc import Iterator, Mapping
from copy import deepcopy
from datetime import date

from pydantic import JsonValue

from prereg.protocol import jsontext
from prereg.protocol.errors import UsageError, suggestion
from prereg.protocol.migration import migrated
from prereg.protocol.spec.document import Protocol


def with_settings(content: bytes, settings: Mapping[str, JsonValue]) -> bytes:
    """A protocol's bytes, in today's format, with these values in place of its own."""
    document = migrated(jsontext.load(content))
    for path, value in settings.items():
        _refuse_shortened(document, path)
        _assign(document, path, deepcopy(value))
    try:
        text = json.dumps(document, indent=2, ensure_ascii=False, default=as_json)
    except (TypeError, ValueError, RecursionError) as error:
        raise UsageError(f"A setting is not a JSON value: {error}.", "Give numbers, text, lists or dicts.") from None
    return text.encode(errors="backslashreplace") + b"\n"


def as_json(value: object) -> object:
    """Convert what a notebook is likely to hand over: a date, or one of NumPy's numbers or arrays."""
    if isinstance(value, date):
        return f"{value:%Y-%m-%d}"
    if hasattr(value, "tolist"):
        return value.tolist()
    raise TypeError(f"found {type(value).__name__}")


def _refuse_shortened(document: JsonValue, path: str) -> None:
    """Refuse the mere end of a path, such as `params.window`, and give the whole of it."""
    if path.split(".")[0] in Protocol.model_fields:
        return
    for whole in _paths(document):
        if whole.endswith(f".{path}"):
            raise UsageError(f"{path}: a path starts at the top of the protocol. Did you mean {whole!r}?")


def _paths(node: JsonValue, prefix: str = "") -> Iterator[str]:
    """Yield the dotted path of every key in an object, and in the objects within it."""
    if isinstance(node, dict):
        for key, value in node.items():
            yield prefix + key
            yield from _paths(value, f"{prefix}{key}.")


def _assign(document: JsonValue, path: str, value: JsonValue) -> None:
    """Set one value in place. The last key may be new; everything above it must exist."""
    keys = path.split(".")
    node = document
    for depth, key in enumerate(keys, 1):
        is_last = depth == len(keys)
        if isinstance(node, list) and _is_position(key, node):
            if is_last:
                node[int(key)] = value
            node = node[int(key)]
        elif isinstance(node, dict) and (is_last or key in node):
            if is_last:
                node[key] = value
            node = node[key]
        else:
            hint = suggestion(key, node) if isinstance(node, dict) else ""
            raise UsageError(f"{path}: the protocol has no {'.'.join(keys[:depth])}.{hint}")


def _is_position(key: str, items: list[JsonValue]) -> bool:
    return key.isdecimal() and len(key) < 10 and int(key) < len(items)
