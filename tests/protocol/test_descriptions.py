"""The descriptions that a schema takes from its fields' docstrings."""

from dataclasses import dataclass

from pydantic import Field

from prereg.protocol.parsing import json_schema
from prereg.protocol.strict import Strict


@dataclass
class Plain:
    size: int
    """A dataclass's field."""


class Parent(Strict):
    """A section."""

    inherited: int
    """On two
    lines."""
    replaced: int
    """Not the child's."""


class Child(Parent):
    replaced: int = 1
    renamed: str = Field(alias="$renamed")
    """Stored under another key."""
    plain: Plain
    repeated: Parent
    """A section."""


def test_each_key_is_described_by_the_class_that_defines_it():
    schema = json_schema(Child)
    assert {key: each.get("description") for key, each in schema["properties"].items()} == {
        "inherited": "On two\nlines.",
        "replaced": None,
        "$renamed": "Stored under another key.",
        "plain": None,
        "repeated": None,
    }
    assert schema["$defs"]["Plain"]["properties"]["size"]["description"] == "A dataclass's field."
