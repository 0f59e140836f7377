"""Keeps the paths of the author's machine, and the user and host names in them, out of what a bundle publishes."""

import os
import re
from collections.abc import Iterator, Mapping

from prereg.protocol import jsontext
from prereg.protocol.folder import PROTOCOL

_ROOTS = (
    r"file:/+",  # a file URL
    r"[A-Za-z]:[\\/]+",  # a Windows drive
    r"\\\\+",  # a Windows network share
    r"~\w*[\\/]",  # a home folder
    r"/[\w.$-]+/",  # a top-level POSIX folder
)
_PATH_START = rf"(?:{'|'.join(_ROOTS)})\w"
# Inside quotes, a path may hold spaces.
_QUOTED_PATH = rf"""(?<=["']){_PATH_START}[^"']*"""
# Elsewhere it ends at a space. It must not continue a word, a URL or a formula such as `(a)/b/c`.
_BARE_PATH = rf"""(?<![\w./:)\]-]){_PATH_START}[^\s"']*"""
_ABSOLUTE_PATH = re.compile(f"{_QUOTED_PATH}|{_BARE_PATH}")

_WHY_REFUSED = "every bundle would publish it, and no other machine has it. Use a path inside the study"


def without_paths(text: str) -> str:
    """Return the text with each absolute path replaced by "<a local path>"."""
    return _ABSOLUTE_PATH.sub("<a local path>", text)


def path_faults(files: Mapping[str, bytes]) -> Iterator[str]:
    """Yield a fault for each protocol value that is an absolute path, and each file that names the home folder.

    Args:
        files: The content of each file to be frozen, by its name. The protocol is among them.
    """
    for key_path, text in jsontext.strings(jsontext.load(files[PROTOCOL])):
        if _ABSOLUTE_PATH.match(text):
            yield f"{key_path}: a path of this machine; {_WHY_REFUSED}"

    home = _home_folder_pattern()
    if home is None:
        return
    for name, content in files.items():
        line = _first_line_naming(home, content)
        if line is not None:
            yield f"{name}, line {line}: a path in your home folder; {_WHY_REFUSED}"


def _home_folder_pattern() -> re.Pattern[bytes] | None:
    """Return a pattern for the start of a path in the home folder, with any slashes. None if home is unknown or `/`."""
    # Unlike `Path.home`, this does not raise for a user who has no home folder.
    parts = re.split(r"[\\/]", os.path.expanduser("~"))  # noqa: PTH111
    if len(parts) < 2 or not parts[1]:
        return None
    slashes = rb"[\\/]+"
    return re.compile(slashes.join(re.escape(os.fsencode(part)) for part in parts) + slashes)


def _first_line_naming(folder: re.Pattern[bytes], content: bytes) -> int | None:
    """Return the number of the first line with a path that starts at `folder`, or None."""
    for match in folder.finditer(content):
        start = match.start()
        continues_longer_path = content[start - 1 : start].isalnum()
        if not continues_longer_path:
            return content.count(b"\n", 0, start) + 1
    return None
