"""A hash of prereg's own source, which can change while its version number does not."""

from functools import cache
from importlib.util import find_spec
from pathlib import Path

from prereg.protocol.folder import sha256

ROOMS = ("protocol", "marketdata", "stats", "engines", "strategies", "analysis", "artifacts", "runner")
"""The packages under `prereg`, from the lowest layer to the highest."""
_SOURCE_SUFFIXES = (".py", ".jinja", ".css", ".json")


def room_folders() -> list[Path]:
    """Where each room is installed. Nothing is imported."""
    specs = [find_spec(f"prereg.{room}") for room in ROOMS]
    return [Path(spec.origin).parent for spec in specs if spec and spec.origin]


@cache
def source_sha256() -> str:
    """The hash of all code and page templates. Line endings do not count, since Git may convert them."""
    files = [
        path
        for folder in room_folders()
        for path in sorted(folder.rglob("*"), key=Path.as_posix)
        if path.suffix in _SOURCE_SUFFIXES
    ]
    return sha256(b"".join(path.read_bytes().replace(b"\r\n", b"\n") for path in files))
