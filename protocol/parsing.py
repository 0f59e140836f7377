"""From bytes to a protocol, and the schema that editors use."""

import json
from collections.abc import Iterable
from typing import Any

from pydantic import BaseModel, ValidationError

from prereg.protocol import jsontext
from prereg.protocol.descriptions import DescribedSchema
from prereg.protocol.errors import ProtocolError, indented_list
from prereg.protocol.expression_params import with_params_written_out
from prereg.protocol.key_faults import key_faults
from prereg.protocol.migration import migrated
from prereg.protocol.spec.document import Protocol
from prereg.protocol.specifications import expand_grids
from prereg.protocol.validation import rules

LARGEST_PROTOCOL_BYTES = 4 * 2**20
_MOST_FAULTS_SHOWN = 20


def parse_stored_protocol(content: bytes) -> Protocol:
    """The protocol in these bytes, of any released format, with each key checked for its type and range alone.

    This is all that is asked of a stored protocol. Raises `ProtocolError` with the path of every fault.
    """
    if len(content) > LARGEST_PROTOCOL_BYTES:
        raise _invalid([f"larger than the limit of {LARGEST_PROTOCOL_BYTES // 2**20} MB"])
    try:
        written = migrated(jsontext.load(content))
        document = with_params_written_out(written)
    except ValueError as error:
        raise _invalid([str(error)]) from None
    try:
        # A strict model takes dates and tuples from JSON text only.
        protocol = Protocol.model_validate_json(json.dumps(document))
    except ValidationError as error:
        raise _invalid(key_faults(error, document, json_schema())) from None
    try:
        expand_grids(protocol, written)
    except ValueError as error:
        raise _invalid(list(error.args)) from None
    return protocol


def parse_protocol(content: bytes, frozen: bytes | None = None, *, to_freeze: bool = False) -> Protocol:
    """A protocol that someone has just written or edited, held to today's validation rules.

    Args:
        content: The new protocol.
        frozen: The frozen protocol that it changes, if any. Faults that `frozen` already had are allowed, unless
            the key at fault was changed.
        to_freeze: Whether to apply the rules that only a freeze or an amendment must meet.
    """
    protocol = parse_stored_protocol(content)
    earlier = None
    if frozen is not None:
        earlier = rules.Earlier.compared(parse_stored_protocol(frozen), content=frozen, new_content=content)
    refuse(rules.faults(protocol, earlier, rules.latest_version(), to_freeze=to_freeze))
    return protocol


def refuse(faults: Iterable[str]) -> None:
    """Raise `ProtocolError` if there is any fault."""
    found = list(dict.fromkeys(faults))
    if found:
        raise _invalid(found)


def json_schema(model: type[BaseModel] = Protocol) -> dict[str, Any]:
    """The JSON Schema of the protocol, or of another stored document."""
    schema = model.model_json_schema(schema_generator=DescribedSchema)
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **schema}


def _invalid(faults: list[str]) -> ProtocolError:
    message = f"The protocol cannot be used:\n{indented_list(faults, _MOST_FAULTS_SHOWN)}"
    return ProtocolError(message, "Correct it; `prereg schema` describes every key.")
