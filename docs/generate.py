"""Writes the files that follow from the code. `make generated` runs it, and a test checks that they are current."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import click

from prereg.analysis.tables import catalog, study
from prereg.analysis.tables.spec import STAMPS
from prereg.artifacts.bundle import formats
from prereg.protocol.parsing import json_schema
from prereg.runner.cli.main import prereg

ROOT = Path(__file__).resolve().parents[1]
NOTICE = "<!-- Written by docs/generate.py. Edit the code, then run `make generated`. -->"
Schema = dict[str, Any]

PROTOCOL = """# Protocol reference

`protocol.json` holds every choice that affects a number, and its hash is the SHA-256 of its bytes. It is JSON in UTF-8;
a byte-order mark and CRLF are fine. Unknown keys, duplicate keys, NaN and values out of range are refused, by path.
No value that changes a result has a default: a key marked optional turns something on by being there.

`prereg schema` prints the JSON Schema that this page is made from, and `prereg init` puts a copy where editors find it.
Rules that span sections, such as that a hypothesis names a real strategy, are checked by `rehearse` and `freeze`.
Names of panels, strategies and hypotheses are a letter, then up to 63 letters, digits, `_` or `-`. Expressions have
[a page of their own](expressions.md), and the switches are defined under [accounting](accounting.md#switches).
"""

COMMANDS = """# Commands

Commands act on the current folder, or on `--study DIR`. With `--json`, standard output is one JSON document, for errors
too. Notes go to standard error, and so do progress bars where that is a terminal. Only `stamp`, `--scheduler`, and a
`run`, `explore` or `reproduce` that needs prices from Yahoo use the network.

| Exit status | Meaning |
|---|---|
| 0 | Done |
| 1 | The system refused, as with a full disk or a read-only folder |
| 2 | Wrong usage |
| 3 | Integrity: drift, tampering, not frozen, a failed audit or reproduction |
| 4 | A bad protocol, data file or strategy |
| 5 | A provider, timestamp authority or cluster is unavailable; try again |
"""

TABLES = """# Result tables

A bundle keeps these as CSV files in `data/tables/`, and the Python API gives them as `results.tables[name]`. Every row
has its `panel`, and ends with `protocol_sha256`, `input_sha256` and `evidence`. Numbers have twelve significant digits,
and one that is undefined is blank. A table with no rows is left out, unless it is marked as always written.
[Accounting](accounting.md) defines the outcomes, [prediction](prediction.md) the scores, and [tests](tests.md) the
p-values.
"""


def _prose(text: str) -> str:
    return " ".join(text.split()).replace("|", "\\|")


def _kind(node: Schema) -> str:
    if "$ref" in node:
        name = node["$ref"].rpartition("/")[2]
        return "any JSON" if name == "JsonValue" else f"[{name}](#{name.lower()})"
    if options := node.get("anyOf") or node.get("oneOf"):
        return ", ".join(dict.fromkeys(map(_kind, options)))
    if "const" in node or "enum" in node:
        return ", ".join(f"`{json.dumps(value)}`" for value in node.get("enum", [node.get("const")]))
    if node["type"] == "array":
        return f"list of ({_kind(node['items'])})"
    if node["type"] == "object":
        values = node.get("additionalProperties") or next(iter(node["patternProperties"].values()))
        return f"by name: ({_kind(values)})"
    limits = {"minimum": "≥", "exclusiveMinimum": ">", "maximum": "≤", "exclusiveMaximum": "<"}
    bounds = " and ".join(f"{sign} {node[key]:,}" for key, sign in limits.items() if key in node)
    return f"{node.get('format') or node['type']} {bounds}".strip()


def _references(node: Any) -> Iterator[str]:
    for key, value in node.items() if isinstance(node, dict) else enumerate(node) if isinstance(node, list) else ():
        if key == "$ref":
            yield value.rpartition("/")[2]
        elif key != "$defs":
            yield from _references(value)


def _model(name: str, node: Schema, models: Schema, seen: set[str]) -> Iterator[str]:
    seen.add(name)
    yield f"## {name}\n\n{_prose(node['description'])}\n\n| Key | Value | Meaning |\n|---|---|---|"
    for key, field in sorted(node["properties"].items(), key=lambda item: item[0] != "kind"):
        optional = key not in node.get("required", ())
        kind = _kind(field).removesuffix(", null") if optional else _kind(field)
        about = field.get("description") or models.get(next(_references(field), ""), {}).get("description", "")
        yield f"| `{key}`{' (optional)' * optional} | {kind} | {_prose(about)} |"
    yield ""
    for other in _references(node):
        if other not in seen:
            yield from _model(other, models[other], models, seen)


def _protocol() -> Iterator[str]:
    schema = json_schema()
    yield PROTOCOL
    yield from _model("Protocol", schema, schema["$defs"], {"JsonValue"})


def _commands() -> Iterator[str]:
    yield COMMANDS
    root = click.Context(prereg, info_name="prereg")
    for name in prereg.list_commands(root):
        command = prereg.get_command(root, name)
        context = click.Context(command, root, name)
        usage = " ".join(piece for piece in command.collect_usage_pieces(context) if piece != "[OPTIONS]")
        yield f"## {name}\n\n`{f'prereg {name} {usage}'.strip()}`\n\n{_prose(command.help)}\n"
        own = [option for option in command.params if option.name not in ("as_json", "study")]
        if options := [
            record for option in own if isinstance(option, click.Option) and (record := option.get_help_record(context))
        ]:
            yield "| Option | Meaning |\n|---|---|"
            yield from (f"| `{_prose(flag)}` | {_prose(text)} |" for flag, text in options)
            yield ""


def _tables() -> Iterator[str]:
    yield TABLES
    for name, about in study.ABOUT.items():
        yield f"## {name}\n\n{about} Always written.\n"
    for name, table in catalog.TABLES.items():
        keys = ", ".join(f"`{column}`" for column in table.key_columns)
        values = ", ".join(f"`{column}`" for column in table.columns if column not in (*table.key_columns, *STAMPS))
        yield f"## {name}\n\n{table.about}{' Always written.' * table.always}\n"
        yield f"- One row for each: {keys}\n- Values: {values}\n"


def generated_files() -> dict[str, bytes]:
    """Each file's content, by its path in the repository."""
    pages = {"protocol": _protocol(), "commands": _commands(), "tables": _tables()}
    return {
        **{f"artifacts/bundle/schemas/{name}.schema.json": formats.generated(name) for name in formats.MODELS},
        **{f"docs/{name}.md": "\n".join([NOTICE, *lines]).encode() for name, lines in pages.items()},
    }


if __name__ == "__main__":
    for name, content in generated_files().items():
        (ROOT / name).write_bytes(content)
