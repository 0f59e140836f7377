"""From bytes to a protocol, and the schema that editors use."""

from collections.abc import Iterable
from typing import Any

from pydantic import BaseModel, ValidationError

from prereg.protocol import jsontext
from prereg.protocol.errors import ProtocolError
from prereg.protocol.spec.document import Protocol
from prereg.protocol.validation import hypotheses, sections

LARGEST_PROTOCOL_BYTES = 4 * 2**20
_MOST_FAULTS_SHOWN = 20


def parse_protocol(content: bytes) -> Protocol:
    """The protocol in these bytes. Raises `ProtocolError` with the path of every fault."""
    if len(content) > LARGEST_PROTOCOL_BYTES:
        refuse([f"larger than the limit of {LARGEST_PROTOCOL_BYTES // 2**20} MB"])
    try:
        document = jsontext.load(content)
    except ValueError as error:
        raise _invalid([str(error)]) from None
    try:
        protocol = Protocol.model_validate_json(content.decode("utf-8-sig"))
    except ValidationError as error:
        schema = json_schema()
        keys = {key for model in (schema, *schema["$defs"].values()) for key in model.get("properties", ())}
        raise _invalid(jsontext.located(error, document, sorted(keys))) from None
    refuse(sections.faults(protocol))
    refuse(hypotheses.faults(protocol))
    return protocol


def refuse(faults: Iterable[str]) -> None:
    """Raise `ProtocolError` if there is any fault."""
    if found := list(dict.fromkeys(faults)):
        raise _invalid(found)


def _invalid(faults: list[str]) -> ProtocolError:
    lines = [f"  {fault}" for fault in faults[:_MOST_FAULTS_SHOWN]]
    if len(faults) > _MOST_FAULTS_SHOWN:
        lines.append(f"  and {len(faults) - _MOST_FAULTS_SHOWN} more")
    return ProtocolError(
        "\n".join(["The protocol cannot be used:", *lines]), "Correct it; `prereg schema` describes every key."
    )


def json_schema(model: type[BaseModel] = Protocol) -> dict[str, Any]:
    """The JSON Schema of the protocol, or of another stored document."""
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **model.model_json_schema()}
