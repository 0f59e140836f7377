"""Which names a bundle's files may have: those that mean the same single file on Linux, macOS and Windows."""

import re
import unicodedata
from collections.abc import Iterable, Iterator

MAX_DEPTH = 16
MAX_NAME_BYTES = 1024

_RULES = {
    r"^(/|[A-Za-z]:)": "is an absolute path",
    r"\\": "has a backslash",
    r"(^|/)\.\.(/|$)": "leaves the bundle",
    r"[\x00-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff]": "has a control character or is not valid Unicode",
    r"(^|/)\.?(/|$)": "has an empty or '.' part",
    r'[<>:"|?*]|[.\s](/|$)|(?i:(^|/)(con|prn|aux|nul|com[1-9]|lpt[1-9])(\.|/|$))': "cannot be a file on Windows",
    r"(?i)%(0a|0d|25)": "would be read as percent-encoded in a manifest",
}


def quoted(name: str) -> str:
    """A stranger's name for a file, safe to show in a terminal."""
    return repr(name if len(name) <= 300 else f"{name[:300]}...")


def name_faults(names: Iterable[str]) -> Iterator[str]:
    """A sentence for each file name that is unsafe or unportable, alone or beside an earlier one."""
    taken: dict[str, str] = {}
    for name in names:
        if fault := name_fault(name) or _claim(name, taken):
            yield f"{quoted(name)} {fault}."


def name_fault(name: str) -> str | None:
    """What is wrong with one name, as the rest of a sentence that begins with it."""
    encoded = name.encode(errors="replace")
    if len(encoded) > MAX_NAME_BYTES or max(map(len, encoded.split(b"/"))) > 255:
        return f"is longer than {MAX_NAME_BYTES} bytes, or than 255 in one part"
    for pattern, fault in _RULES.items():
        if re.search(pattern, name):
            return fault
    if name.count("/") >= MAX_DEPTH:
        return f"is nested more than {MAX_DEPTH} deep"
    return None if unicodedata.is_normalized("NFC", name) else "is not in Unicode's composed form (NFC)"


def _claim(name: str, taken: dict[str, str]) -> str | None:
    """Enters the file and its folders in `taken`, by their caseless paths. A folder's entry ends in a slash."""
    for path in [*(name[: slash.end()] for slash in re.finditer("/", name)), name]:
        key = path.rstrip("/").casefold()
        if taken.get(key) == name:
            return "appears twice"
        if taken.setdefault(key, path) != path:
            return f"collides with {quoted(taken[key])}"
    return None
