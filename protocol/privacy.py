"""Keeps the paths of the author's machine, and the user and host names in them, out of what every bundle carries."""

import os
import re
from collections.abc import Iterator, Mapping

from prereg.protocol import jsontext
from prereg.protocol.folder import PROTOCOL

_ROOTED = r"(?:file:/+|[A-Za-z]:[\\/]+|\\\\+|~\w*[\\/]|/[\w.$-]+/)\w"
_PATH = re.compile(rf"""(?<=["']){_ROOTED}[^"']*|(?<![\w./:)\]-]){_ROOTED}[^\s"']*""")


def without_paths(text: str) -> str:
    """The text with each absolute path left out."""
    return _PATH.sub("<a local path>", text)


def path_faults(files: Mapping[str, bytes]) -> Iterator[str]:
    """Values of the protocol that are absolute paths, and lines of any file that name the home folder."""
    why = "every bundle would publish it, and no other machine has it. Use a path inside the study"
    for place, text in jsontext.strings(jsontext.load(files[PROTOCOL])):
        if _PATH.match(text):
            yield f"{place}: a path of this machine; {why}"
    home = [re.escape(os.fsencode(part)) for part in re.split(r"[\\/]", os.path.expanduser("~"))]  # noqa: PTH111
    if len(home) > 1 and home[1]:
        inside_home = re.compile(rb"[\\/]+".join([*home, b""]))
        for name, content in files.items():
            found = (m for m in inside_home.finditer(content) if not content[m.start() - 1 : m.start()].isalnum())
            if first := next(found, None):
                line = content.count(b"\n", 0, first.start()) + 1
                yield f"{name}, line {line}: a path in your home folder; {why}"
