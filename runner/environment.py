"""What a run records of the software around it."""

import platform
import subprocess
from functools import cache
from importlib import import_module, metadata
from pathlib import Path

from prereg.protocol.folder import LOCK, frozen_path, sha256

_COMPUTING_ROOMS = ("protocol", "marketdata", "stats", "engines", "strategies", "runner")


def environment_lock() -> bytes:
    """Every installed distribution, as a pip requirements file with no address in it."""
    pins = set()
    for distribution in metadata.distributions():
        # Parsing whole metadata files would take a third of a second.
        head = (distribution.read_text("METADATA") or "").partition("\n\n")[0].splitlines()
        fields = dict(line.split(": ", 1) for line in head if line.startswith(("Name: ", "Version: ")))
        if len(fields) == 2:
            pins.add(f"{fields['Name']}=={fields['Version']}")
    system = (
        f"# {platform.python_implementation()} {platform.python_version()} on {platform.system()} {platform.machine()}"
    )
    return "\n".join([system, *sorted(pins, key=str.lower), ""]).encode()


@cache
def source_sha256() -> str:
    """A hash of the runner's own computing code, which can change while its version number does not."""
    rooms = [Path(import_module(f"prereg.{room}").__path__[0]) for room in _COMPUTING_ROOMS]
    files = [path for room in rooms for path in sorted(room.rglob("*.py"))]
    return sha256(b"".join(path.read_bytes().replace(b"\r\n", b"\n") for path in files))


def freeze_commit(folder: Path, version: int, lock_content: bytes) -> str | None:
    """The latest commit that wrote this version's lock, if Git is there and has one."""

    def git(*arguments: str) -> bytes:
        return subprocess.run(["git", *arguments], cwd=folder, capture_output=True, check=True, timeout=10).stdout

    name = f"./{frozen_path(version, LOCK)}"
    try:
        commit = git("log", "-1", "--no-show-signature", "--format=%H", "--", name).decode().strip()
        return commit if commit and git("cat-file", "blob", f"{commit}:{name}") == lock_content else None
    except (OSError, subprocess.SubprocessError):
        return None
