"""Brings a protocol of an earlier format up to today's, in memory. The stored bytes never change."""

from collections.abc import Callable

from pydantic import JsonValue

PROTOCOL_FORMAT = 2
JsonObject = dict[str, JsonValue]


def _from_format_1(document: JsonObject) -> JsonObject:
    """Format 1 had one kind of interval, so it had no key for it."""
    upgraded = document | {"format": 2}
    uncertainty = document.get("uncertainty")
    if isinstance(uncertainty, dict) and "intervals" not in uncertainty:
        upgraded["uncertainty"] = uncertainty | {"intervals": "percentile"}
    return upgraded


_STEPS: dict[int, Callable[[JsonObject], JsonObject]] = {1: _from_format_1}
"""By the format that a step starts from. Each gives the next format, with the same meaning."""


def migrated(document: JsonValue) -> JsonValue:
    """The document in today's format. One with no known format comes back as it is, for the parser to refuse."""
    while isinstance(document, dict):
        number = document.get("format")
        if type(number) is not int or number not in _STEPS:
            break
        document = _STEPS[number](document)
    return document
