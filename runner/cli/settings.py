"""Reads the values of `--set` and `--grid`. A value is JSON if it can be read so, and otherwise text."""

import re
from collections.abc import Sequence
from typing import TYPE_CHECKING

import click

if TYPE_CHECKING:
    from pydantic import JsonValue

_TOKEN = re.compile(r'"(?:[^"\\]|\\.)*"|.', re.DOTALL)
"""A quoted string, or any other character."""


def parse_setting(text: str) -> "tuple[str, JsonValue]":
    """Split KEY=VALUE into the key and the value."""
    key, value = _key_and_rest(text, "--set")
    return key, _value(key, value, "--set")


def parse_grid(texts: Sequence[str]) -> "dict[str, list[JsonValue]]":
    """Split each KEY=A,B,C into the key and its values. A comma within brackets or quotes separates nothing."""
    grid = {}
    for text in texts:
        key, rest = _key_and_rest(text, "--grid")
        if key in grid:
            raise click.BadParameter(f"{key} is given twice; list its values once, with commas", param_hint="--grid")
        values = [value.strip() for value in _split_at_commas(rest)]
        if not all(values):
            raise click.BadParameter(f"{key} has a blank value; expected {key}=A,B,C", param_hint="--grid")
        grid[key] = [_value(key, value, "--grid") for value in values]
    return grid


def _key_and_rest(text: str, option: str) -> tuple[str, str]:
    key, equals_sign, rest = text.partition("=")
    if not equals_sign:
        raise click.BadParameter(f"expected KEY=VALUE, found {text!r}", param_hint=option)
    return key.strip(), rest


def _split_at_commas(text: str) -> list[str]:
    values = [""]
    depth = 0
    for token in _TOKEN.findall(text):
        if token in ("(", "[", "{"):
            depth += 1
        elif token in (")", "]", "}"):
            depth -= 1
        if token == "," and depth == 0:
            values.append("")
        else:
            values[-1] += token
    return values


def _value(key: str, text: str, option: str) -> "JsonValue":
    from prereg.protocol import jsontext

    try:
        return jsontext.load(text.encode(errors="replace"))
    except ValueError as error:
        # A value that opens like an object or a list is mistyped JSON, and not text.
        if text.lstrip().startswith(("{", "[")):
            raise click.BadParameter(f"{key}: {error}", param_hint=option) from None
        return text
