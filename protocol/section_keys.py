"""Finds in a JSON Schema which keys one object of a document may have."""

from collections.abc import Iterator, Mapping
from typing import Any

from prereg.protocol.jsontext import KeyPath

JsonSchema = Mapping[str, Any]


def section_keys(schema: JsonSchema, document: Any, path: KeyPath) -> dict[str, bool]:
    """Return the keys that the object at `path` may have, each with whether it has it."""
    definitions = schema.get("$defs", {})
    value = document
    forms = list(_forms(schema, value, definitions))
    for part in path:
        value = value[part]
        members = [member for form in forms for member in _members(form, part)]
        forms = [form for member in members for form in _forms(member, value, definitions)]
    return {key: key in value for form in forms for key in form.get("properties", ())}


def _forms(schema: JsonSchema, value: Any, definitions: JsonSchema) -> Iterator[JsonSchema]:
    """Yield the branches of a schema that may describe a value, which leaves out those of another `kind`."""
    if "$ref" in schema:
        name = schema["$ref"].rpartition("/")[2]
        yield from _forms(definitions[name], value, definitions)
    for branch in (*schema.get("anyOf", ()), *schema.get("oneOf", ())):
        yield from _forms(branch, value, definitions)
    if _allows_kind(schema, value):
        yield schema


def _allows_kind(schema: JsonSchema, value: Any) -> bool:
    rule = schema.get("properties", {}).get("kind")
    if rule is None or not isinstance(value, dict) or "kind" not in value:
        return True
    return value["kind"] in rule.get("enum", [rule.get("const")])


def _members(schema: JsonSchema, part: str | int) -> list[JsonSchema]:
    """Return the schemas that apply to one key of an object, or to an item of a list."""
    if part in schema.get("properties", ()):
        return [schema["properties"][part]]
    others = [schema.get("items"), schema.get("additionalProperties"), *schema.get("patternProperties", {}).values()]
    return [other for other in others if isinstance(other, dict)]
