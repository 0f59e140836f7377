"""A bag's payload: the files under its `data/` folder, by their paths from there."""

from collections.abc import Mapping

from prereg.artifacts.bundle.limits import MAX_FILE_BYTES
from prereg.protocol.errors import IntegrityError

Payload = Mapping[str, bytes]


def required(payload: Payload, path: str, limit: int = MAX_FILE_BYTES) -> bytes:
    """A file's bytes. Raises `IntegrityError` if it is missing, or too large to parse."""
    if path not in payload:
        raise IntegrityError(f"data/{path} is missing.")
    if len(payload[path]) > limit:
        raise IntegrityError(f"data/{path} is larger than the limit of {limit:,} bytes.")
    return payload[path]


def files_under(payload: Payload, folder: str) -> dict[str, bytes]:
    """The files in a folder and below it, by their paths from there. `folder` ends with a slash."""
    return {path.removeprefix(folder): content for path, content in payload.items() if path.startswith(folder)}
