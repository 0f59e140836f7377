"""How a file's name is written in records and messages, which are UTF-8 although a name on disk need not be."""

import os
import re
from pathlib import Path
from urllib.parse import quote, unquote_to_bytes

_NOT_UTF_8 = re.compile("[\ud800-\udfff]")
"""How Python spells the bytes of a name that it cannot decode."""
_NOT_IN_A_LOCK = re.compile("[\ud800-\udfff:\\\\]")
"""A colon or a backslash could lead out of the study on Windows."""


def utf8_name(path: str) -> str:
    """Return a path with each name in it that is not UTF-8 escaped as in a URL: `px/caf%E9.csv`, if in Latin-1."""
    return _escaped(path, _NOT_UTF_8)


def recorded_name(path: str) -> str:
    """Return a path as a lock records it: as `utf8_name` does, and with a colon or a backslash escaped too."""
    return _escaped(path, _NOT_IN_A_LOCK)


def recorded_path(folder: Path, recorded: str) -> Path:
    """Return the file in `folder` whose path from there has this `recorded_name`. It need not exist."""
    path = folder
    for name in recorded.split("/"):
        unescaped = os.fsdecode(unquote_to_bytes(name))
        is_escaped = unescaped != name and recorded_name(unescaped) == name and not (path / name).exists()
        path /= unescaped if is_escaped else name
    return path


def _escaped(path: str, fault: re.Pattern[str]) -> str:
    names = [quote(os.fsencode(name), safe="= ") if fault.search(name) else name for name in path.split("/")]
    return "/".join(names)
