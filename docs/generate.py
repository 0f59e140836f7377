"""Writes the files that follow from the code: a bundle's JSON Schemas, and three reference pages.

The pages cover the protocol's keys, the commands and the result tables. Each has an introduction here, and a function
that yields its lines. `make generated` runs this script, and a test checks that the files are current.
"""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import click

from prereg.analysis.tables import catalog
from prereg.analysis.tables.spec import STAMPS
from prereg.artifacts.bundle import formats
from prereg.protocol.parsing import json_schema
from prereg.runner.cli.main import prereg

ROOT = Path(__file__).resolve().parents[1]
NOTICE = "<!-- Written by docs/generate.py. Edit the code, then run `make generated`. -->"
Schema = dict[str, Any]
"""A node of a JSON Schema."""
BOUND_SIGNS = {"minimum": "≥", "exclusiveMinimum": ">", "maximum": "≤", "exclusiveMaximum": "<"}
COMMON_OPTIONS = ("as_json", "study")
"""The introduction describes these, so no command lists them."""

PROTOCOL = """# Protocol reference

`protocol.json` holds every choice that affects a number, and its hash is the SHA-256 of its bytes. It is JSON in UTF-8;
a byte-order mark and CRLF are fine. Unknown keys, duplicate keys, NaN and values out of range are refused, by path.
No value that changes a result has a default: a key marked optional turns something on by being there.

`prereg schema` prints the JSON Schema that this page is made from, and `prereg init` puts a copy where editors find it.
Rules that span sections, such as that a hypothesis names a real strategy, are checked by `rehearse` and `freeze`.
Names of panels, strategies and hypotheses are a letter, then up to 63 letters, digits, `_` or `-`. Expressions have
[a page of their own](expressions.md), and the switches are defined under [accounting](accounting.md#switches).

Each key's limits stand beside it. The file itself may have 4 MiB, nested 32 deep, and any file that it declares
200 MiB. An expression may have 2,000 characters, nested 64 deep, and windows of 10,000 rows.

`freeze`, `amend` and `explore` read no price, and refuse what they can tell that a run would:

- a block, lookback, `minimum_history_sessions` or split that is too long for the most sessions that the dates can hold.
  Real prices have fewer, so a run may still refuse one;
- a membership table or a tape that cannot be read, or does not fit the panel's symbols, the window or the cap;
- Python that cannot be imported, or does not take the arguments that a run will pass. It is not called;
- an estimator whose library is missing, or that rejects its parameters in a trial fit on random numbers;
- a price field that Yahoo does not supply, if that is the source;
- results past a [bundle's limits](bundle-format.md#limits), counting `sessions_per_year` sessions in each year.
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
| 6 | `reproduce` found nothing wrong, and could not establish the results |
"""

TABLES = """# Result tables

A bundle keeps these as CSV files in `data/tables/`, and the Python API gives them as `results.tables[name]`. Every row
has its `panel`, and ends with `protocol_sha256`, `input_sha256` and `evidence`. Numbers have twelve significant digits,
and one that is undefined is blank. A table with no rows is left out, unless it is marked as always written.
[Accounting](accounting.md) defines the outcomes, [prediction](prediction.md) the scores, and
[tests](hypothesis-tests.md) the p-values. A table's method version rises whenever a release changes its
columns or any of its cells.
"""


def _prose(text: str) -> str:
    """Return text on one line, safe in a Markdown table's cell."""
    return " ".join(text.split()).replace("|", "\\|")


def _model_name(reference: str) -> str:
    """Return `Panel` for `#/$defs/Panel`."""
    return reference.rpartition("/")[2]


def _allowed_values(node: Schema) -> str:
    """Describe the values that a node allows, such as `list of (integer ≥ 1)`, with links to the models among them."""
    if "$ref" in node:
        name = _model_name(node["$ref"])
        return "any JSON" if name == "JsonValue" else f"[{name}](#{name.lower()})"
    alternatives = node.get("anyOf") or node.get("oneOf")
    if alternatives:
        return ", ".join(dict.fromkeys(map(_allowed_values, alternatives)))
    if "enum" in node:
        return ", ".join(f"`{json.dumps(value)}`" for value in node["enum"])
    if "const" in node:
        return f"`{json.dumps(node['const'])}`"
    if node["type"] == "array":
        return f"list of ({_allowed_values(node['items'])}){_size(node, 'Items', 'items')}"
    if node["type"] == "object":
        values = node.get("additionalProperties") or next(iter(node["patternProperties"].values()))
        return f"by name: ({_allowed_values(values)}){_size(node, 'Properties', 'names')}"
    bounds = " and ".join(f"{sign} {node[key]:,}" for key, sign in BOUND_SIGNS.items() if key in node)
    return f"{node.get('format') or node['type']} {bounds}".strip() + _size(node, "Length", "characters")


def _size(node: Schema, keyword: str, unit: str) -> str:
    """Describe the limits that `minKEYWORD` and `maxKEYWORD` set, such as ` (1 to 100 items)`, if there are any."""
    fewest = node.get(f"min{keyword}")
    most = node.get(f"max{keyword}")
    if most is None:
        return " (not empty)" if fewest else ""
    return f" ({fewest:,} to {most:,} {unit})" if fewest else f" (at most {most:,} {unit})"


def _referenced_models(node: object) -> Iterator[str]:
    """Yield the name of each model that a part of a schema refers to, at any depth."""
    if isinstance(node, list):
        for item in node:
            yield from _referenced_models(item)
    elif isinstance(node, dict):
        for key, value in node.items():
            if key == "$ref":
                yield _model_name(value)
            elif key != "$defs":
                yield from _referenced_models(value)


def _meaning(field: Schema, models: dict[str, Schema]) -> str:
    """Return a key's description, or if it has none, that of the first model that it refers to."""
    if field.get("description"):
        return field["description"]
    referenced = list(_referenced_models(field))
    return models[referenced[0]].get("description", "") if referenced else ""


def _model_sections(name: str, model: Schema, models: dict[str, Schema], written: set[str]) -> Iterator[str]:
    """Yield a model's section, then those of the models that it refers to. `written` keeps any from coming twice."""
    written.add(name)
    yield f"## {name}\n\n{_prose(model['description'])}\n"
    yield "| Key | Value | Meaning |\n|---|---|---|"
    kind_first = sorted(model["properties"], key=lambda key: key != "kind")
    for key in kind_first:
        field = model["properties"][key]
        label = f"`{key}`"
        values = _allowed_values(field)
        if key not in model.get("required", ()):
            label += " (optional)"
            values = values.removesuffix(", null")
        yield f"| {label} | {values} | {_prose(_meaning(field, models))} |"
    yield ""
    for other in _referenced_models(model):
        if other not in written:
            yield from _model_sections(other, models[other], models, written)


def _protocol_page() -> Iterator[str]:
    schema = json_schema()
    yield PROTOCOL
    yield from _model_sections("Protocol", schema, schema["$defs"], written={"JsonValue"})


def _commands_page() -> Iterator[str]:
    yield COMMANDS
    root = click.Context(prereg, info_name="prereg")
    for name in prereg.list_commands(root):
        command = prereg.get_command(root, name)
        context = click.Context(command, root, name)
        arguments = [piece for piece in command.collect_usage_pieces(context) if piece != "[OPTIONS]"]
        usage = " ".join(["prereg", name, *arguments])
        yield f"## {name}\n\n`{usage}`\n\n{_prose(command.help)}\n"
        options = list(_option_rows(command, context))
        if options:
            yield "| Option | Meaning |\n|---|---|"
            yield from options
            yield ""


def _option_rows(command: click.Command, context: click.Context) -> Iterator[str]:
    for parameter in command.params:
        if not isinstance(parameter, click.Option) or parameter.name in COMMON_OPTIONS:
            continue
        record = parameter.get_help_record(context)
        if record is not None:  # A hidden option has none.
            flags, meaning = record
            yield f"| `{_prose(flags)}` | {_prose(meaning)} |"


def _tables_page() -> Iterator[str]:
    yield TABLES
    for name, table in catalog.DESCRIPTIONS.items():
        about = f"{table.about} Always written." if table.even_if_empty else table.about
        keys = [f"`{column}`" for column in table.key_columns]
        values = [f"`{column}`" for column in table.columns if column not in (*table.key_columns, *STAMPS)]
        yield f"## {name}\n\n{about}\n"
        yield f"- One row for each: {', '.join(keys)}"
        yield f"- Values: {', '.join(values)}"
        yield f"- Method version: {table.version}\n"


def generated_files() -> dict[str, bytes]:
    """Return each file's content, by its path in the repository."""
    files = {f"artifacts/bundle/schemas/{name}.schema.json": formats.generated(name) for name in formats.MODELS}
    pages = {"protocol": _protocol_page(), "commands": _commands_page(), "tables": _tables_page()}
    for name, lines in pages.items():
        files[f"docs/{name}.md"] = "\n".join([NOTICE, *lines]).encode()
    return files


if __name__ == "__main__":
    for path, content in generated_files().items():
        (ROOT / path).write_bytes(content)
