"""Holds the user's process to its limits where the system cannot, with a Python audit hook.

It sees what Python opens, on any thread. It does not see into a subprocess, or into compiled code other than pandas'
Parquet reader.
"""

import os
import sys
from pathlib import Path
from typing import Any

from prereg.strategies.user_code.limits import Limits, Observed


def install_guard(limits: Limits, observed: Observed) -> None:
    """Check every later open and connection of this process, and note them in `observed`. It cannot be undone."""
    from pyarrow import parquet

    read_table = parquet.read_table

    def check_open(file: Any, flags: int) -> None:
        if isinstance(file, str | bytes | os.PathLike):
            name = os.fsdecode(file)
            path = Path(name).resolve()
            is_own = name == os.devnull or path.is_relative_to(f"/proc/{os.getpid()}")
            if not is_own and not observed.opening(limits, path, flags):
                raise PermissionError(f"Permission denied: {name!r}")

    def check_listing(folder: Any) -> None:
        if isinstance(folder, str | bytes | os.PathLike):
            name = os.fsdecode(folder)
            if not observed.listing(limits, Path(name).resolve()):
                raise PermissionError(f"Permission denied: {name!r}")

    def checked_read_table(source: object, *arguments: object, **options: object) -> object:
        if isinstance(source, str | os.PathLike):
            for path in [Path(source), *Path(source).rglob("*")]:  # a Parquet data set can be a folder
                check_open(path, os.O_RDONLY)
        return read_table(source, *arguments, **options)

    def audit_hook(event: str, arguments: tuple[Any, ...]) -> None:
        if event == "open":
            check_open(arguments[0], arguments[2])
        elif event in ("os.listdir", "os.scandir"):
            check_listing(arguments[0])
        elif event == "sqlite3.connect":
            check_open(arguments[0], os.O_RDONLY)
        elif event == "socket.connect" and isinstance(arguments[1], tuple):  # a host, and not a local socket's path
            observed.connecting(str(arguments[1][0]))
            raise PermissionError("Permission denied: the network")

    parquet.read_table = checked_read_table
    sys.addaudithook(audit_hook)
