"""How a file's name is written in records and messages, which are UTF-8 although a name on disk need not be."""

import os
from pathlib import Path
from urllib.parse import quote, unquote_to_bytes


def recorded_name(path: str) -> str:
    """Return a path with each name in it that is not UTF-8 escaped as in a URL: `px/caf%E9.csv`, if in Latin-1."""
    return "/".join(map(_escaped, path.split("/")))


def recorded_path(folder: Path, recorded: str) -> Path:
    """Return the file in `folder` whose path from there has this `recorded_name`. It need not exist."""
    path = folder
    for name in recorded.split("/"):
        unescaped = os.fsdecode(unquote_to_bytes(name))
        is_escaped = unescaped != name and recorded_name(unescaped) == name and not (path / name).exists()
        path /= unescaped if is_escaped else name
    return path


def _escaped(name: str) -> str:
    try:
        name.encode()
    except UnicodeEncodeError:
        return quote(os.fsencode(name), safe="= ")
    return name
