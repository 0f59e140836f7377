"""The JSON Schemas of the stored formats. The files in `schemas/` are what a release promises, and what audits use."""

import json
from functools import cache
from pathlib import Path

from pydantic import BaseModel

from prereg.analysis.notes import Notes
from prereg.artifacts.bundle.contents import Index
from prereg.protocol import jsontext
from prereg.protocol.ledger.chain import Entry
from prereg.protocol.lock import Lock
from prereg.protocol.migration import migrated
from prereg.protocol.parsing import json_schema
from prereg.protocol.spec.document import Protocol

FOLDER = Path(__file__).with_name("schemas")
MODELS: dict[str, type[BaseModel]] = {
    "bundle": Index,
    "lock": Lock,
    "ledger-entry": Entry,
    "notes": Notes,
    "protocol": Protocol,
}


def generated(name: str) -> bytes:
    """The schema as its model gives it today."""
    return json.dumps(json_schema(MODELS[name]), indent=1).encode() + b"\n"


@cache
def schema_files() -> dict[str, bytes]:
    """The schemas by their names in a bundle."""
    return {f"schemas/{name}.schema.json": (FOLDER / f"{name}.schema.json").read_bytes() for name in MODELS}


def schema_faults(name: str, file: str, content: bytes) -> list[str]:
    """How a document breaks its schema."""
    from jsonschema import Draft202012Validator

    try:
        document = jsontext.load(content)
        if name == "protocol":
            document = migrated(document)
    except ValueError as error:
        return [f"{file} is malformed: {error}"]
    validator = Draft202012Validator(json.loads(schema_files()[f"schemas/{name}.schema.json"]))
    return [f"{file}, {jsontext.dotted(e.absolute_path)}: {e.message:.200}" for e in validator.iter_errors(document)]
