"""Which names a bundle's files may have: those that mean the same single file on Linux, macOS and Windows."""

import re
import unicodedata
from collections.abc import Iterable, Iterator

MAX_DEPTH = 16
MAX_NAME_BYTES = 1024

_MAX_PART_BYTES = 255
_LONGEST_QUOTE = 300
_WINDOWS_FORBIDS = (
    r'[<>:"|?*]',  # these characters,
    r"[.\s](/|$)",  # a part that ends in a dot or a space,
    r"(?i:(^|/)(con|prn|aux|nul|com[1-9]|lpt[1-9])(\.|/|$))",  # and the name of a device, with any extension.
)
_FAULTS_BY_PATTERN = {
    r"^(/|[A-Za-z]:)": "is an absolute path",
    r"\\": "has a backslash",
    r"(^|/)\.\.(/|$)": "leaves the bundle",
    r"[\x00-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff]": "has a control character or is not valid Unicode",
    r"(^|/)\.?(/|$)": "has an empty or '.' part",
    "|".join(_WINDOWS_FORBIDS): "cannot be a file on Windows",
    r"(?i)%(0a|0d|25)": "would be read as percent-encoded in a manifest",
}
_LITTER = re.compile(
    r"""
    \.DS_Store | \._.* | \.localized | Icon\r             # macOS
    | (?i: (eh)?thumbs\.db | desktop\.ini )               # Windows
    | .+:Zone\.Identifier                                 # Windows's mark on a download, as Linux shows it
    | \.directory                                         # KDE
    | ~\$.+ | \.~lock\..+\#                               # Microsoft Office and LibreOffice
    | \..+\.sw[a-p] | \.\#.+ | \#.+\# | \..+\.kate-swp    # Vim, Emacs and Kate
    """,
    re.VERBOSE,
)


def is_litter(name: str) -> bool:
    """Whether a file is named like those that a file manager or an editor leaves in any folder that it opens."""
    file = name.rpartition("/")[2]
    return len(file) <= _MAX_PART_BYTES and "\\" not in file and bool(_LITTER.fullmatch(file))


def quoted(name: str) -> str:
    """An untrusted name, shortened and with its control characters escaped, so that it is safe to show."""
    if len(name) > _LONGEST_QUOTE:
        name = f"{name[:_LONGEST_QUOTE]}..."
    return repr(name)


def name_faults(names: Iterable[str]) -> Iterator[str]:
    """A sentence for each file name that is unsafe or not portable, or that collides with an earlier one."""
    seen = _SeenPaths()
    for name in names:
        fault = name_fault(name) or seen.add(name)
        if fault:
            yield f"{quoted(name)} {fault}."


def name_fault(name: str) -> str | None:
    """What is wrong with one name, as the rest of a sentence that begins with it. None if nothing is."""
    encoded = name.encode(errors="replace")
    longest_part = max(len(part) for part in encoded.split(b"/"))
    if len(encoded) > MAX_NAME_BYTES or longest_part > _MAX_PART_BYTES:
        return f"is longer than {MAX_NAME_BYTES} bytes, or than {_MAX_PART_BYTES} in one part"
    for pattern, fault in _FAULTS_BY_PATTERN.items():
        if re.search(pattern, name):
            return fault
    if name.count("/") >= MAX_DEPTH:
        return f"is nested more than {MAX_DEPTH} deep"
    if not unicodedata.is_normalized("NFC", name):
        return "is not in Unicode's composed form (NFC)"
    return None


class _SeenPaths:
    """Finds paths that would be the same one on a disk that ignores letter case, or both a file and a folder."""

    def __init__(self) -> None:
        self._spellings: dict[str, str] = {}
        """How each path was first written, by its caseless form. A folder is written with a final slash."""

    def add(self, name: str) -> str | None:
        """Note a file and the folders above it. Returns what is wrong, as `name_fault` does, or None."""
        folders = [name[: slash.end()] for slash in re.finditer("/", name)]
        for path in [*folders, name]:
            caseless = path.rstrip("/").casefold()
            earlier = self._spellings.get(caseless)
            if earlier is None:
                self._spellings[caseless] = path
            elif earlier == name:
                return "appears twice"
            elif earlier != path:
                return f"collides with {quoted(earlier)}"
        return None
