"""What a run records of the software around it."""

import platform
import re
import subprocess
from importlib import metadata
from pathlib import Path

from prereg.protocol.folder import LOCK, frozen_path

_GIT_SECONDS = 10
_NAME_OR_VERSION = re.compile(r"\n(Name|Version): (.*)")


def environment_lock() -> bytes:
    """The system and every installed distribution, as a pip requirements file with no address in it."""
    pins = set()
    for distribution in metadata.distributions():
        # Parsing whole metadata files would take a third of a second, so only their headers are read.
        header = (distribution.read_text("METADATA") or "").partition("\n\n")[0]
        fields = dict(_NAME_OR_VERSION.findall(f"\n{header}"))
        if len(fields) == 2:
            pins.add(f"{fields['Name']}=={fields['Version']}")
    python = f"{platform.python_implementation()} {platform.python_version()}"
    system = f"# {python} on {platform.system()} {platform.machine()}"
    return "\n".join([system, *sorted(pins, key=str.lower), ""]).encode()


def freeze_commit(folder: Path, version: int, lock_content: bytes) -> str | None:
    """The latest commit that wrote this version's lock, or None if Git is absent or has no such commit."""

    def git(*arguments: str) -> bytes:
        done = subprocess.run(["git", *arguments], cwd=folder, capture_output=True, check=True, timeout=_GIT_SECONDS)
        return done.stdout

    lock_path = f"./{frozen_path(version, LOCK)}"
    try:
        commit = git("log", "-1", "--no-show-signature", "--format=%H", "--", lock_path).decode().strip()
        if commit and git("cat-file", "blob", f"{commit}:{lock_path}") == lock_content:
            return commit
    except (OSError, subprocess.SubprocessError):
        pass
    return None
