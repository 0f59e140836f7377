"""Checks the settings for reading files that a user gives outside a protocol."""

import json
from collections.abc import Mapping

from pydantic import ValidationError

from prereg.protocol.errors import UsageError
from prereg.protocol.key_faults import key_faults
from prereg.protocol.spec.reading import ReadSettings


def checked_settings(settings: Mapping[str, object]) -> ReadSettings:
    """Return the entry of `data.reading` that has these keys. Raises `UsageError` if a protocol would refuse it."""
    # By way of JSON, so that a list is accepted as it is in a protocol.
    entry = json.dumps(settings, default=repr)
    try:
        return ReadSettings.model_validate_json(entry)
    except ValidationError as error:
        faults = key_faults(error, json.loads(entry), ReadSettings.model_fields)
        raise UsageError("\n".join(faults)) from None
