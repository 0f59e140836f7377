"""How a file's name is written in records and messages, which are UTF-8 although a name on disk need not be."""

import os
from pathlib import Path
from urllib.parse import quote, unquote_to_bytes


def recorded_name(name: str) -> str:
    """Return a name or path as it is if it is UTF-8. Any other is escaped as in a URL: `caf%E9.csv` in Latin-1."""
    on_disk = os.fsencode(name)
    try:
        return on_disk.decode()
    except UnicodeDecodeError:
        return quote(on_disk, safe="/= ")


def recorded_path(folder: Path, name: str) -> Path:
    """Return the file in `folder` whose path from there has this `recorded_name`. It need not exist."""
    as_written = folder / os.fsdecode(name.encode())
    unescaped = os.fsdecode(unquote_to_bytes(name))
    if recorded_name(unescaped) == name and not as_written.exists():
        return folder / unescaped
    return as_written
