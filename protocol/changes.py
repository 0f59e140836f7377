"""The differences between two states of a study, file by file and key by key.

A change is substantive if it can alter a number. Changes to the prose, to layout and to wording are not.
"""

import difflib
import re
from collections.abc import Iterator, Mapping

from pydantic import JsonValue

from prereg.protocol import jsontext
from prereg.protocol.digests import ORDERED_KEYS
from prereg.protocol.folder import PROSE, PROTOCOL, sha256
from prereg.protocol.ledger.events import Change
from prereg.protocol.lock import ABSENT
from prereg.protocol.migration import migrated

CHANGES_VERSION = 1
"""The version of how changes are listed. It is raised whenever the same edit would be listed in another way."""
_WORDS_ONLY = re.compile(
    r"\$schema|title|disclosure\.already_seen|data\.publication_rights|hypotheses\.[^.]+\.statement"
)
_LONGEST_VALUE = 300
_CHARACTERS_BEFORE_A_DIFFERENCE = 40
_MOST_LINES_COMPARED = 2_000
_HASH_DIGITS = 12


def file_changes(before: Mapping[str, bytes], after: Mapping[str, bytes]) -> list[Change]:
    """What differs between two sets of a study's files, each given as contents by name."""
    changes = []
    for name in dict.fromkeys([*before, *after]):
        if before.get(name) != after.get(name):
            changes += _changed_file(name, before.get(name), after.get(name))
    return changes


def pinned_changes(before: Mapping[str, str], after: Mapping[str, str]) -> list[Change]:
    """What differs between two sets of pinned price files, each given as hashes by name."""
    changes = []
    for name in dict.fromkeys([*before, *after]):
        old = before.get(name, ABSENT)
        new = after.get(name, ABSENT)
        if old != new:
            changes.append(Change(what=name, before=old[:_HASH_DIGITS], after=new[:_HASH_DIGITS], substantive=True))
    return changes


def protocol_changes(old: bytes, new: bytes) -> list[Change]:
    """The values that differ between two protocols. Both are read in today's format, so an upgrade is no change."""
    try:
        before = migrated(jsontext.load(old))
        after = migrated(jsontext.load(new))
    except ValueError as error:
        return [Change(what=PROTOCOL, before="", after=f"no longer valid JSON ({error})", substantive=True)]
    return list(_value_changes(before, after, ()))


def _changed_file(name: str, old: bytes | None, new: bytes | None) -> list[Change]:
    """Describe one file whose bytes differ. `None` stands for a file that is absent."""
    if old is not None and new is not None:
        if old.replace(b"\r\n", b"\n") == new.replace(b"\r\n", b"\n"):
            return [Change(what=name, before="", after="line endings only", substantive=False)]
        if name == PROTOCOL:
            return protocol_changes(old, new) or [Change(what=name, before="", after="layout only", substantive=False)]
    before = short_hash(None if old is None else sha256(old))
    after = short_hash(None if new is None else sha256(new))
    if old and new and name.endswith((".py", ".md")):
        after += _first_changed_line(old, new)
    return [Change(what=name, before=before, after=after, substantive=name != PROSE)]


def short_hash(digest: str | None) -> str:
    """How a change names one state of a file, given its SHA-256, or None if there was no such file."""
    return ABSENT if digest is None else f"sha256 {digest[:_HASH_DIGITS]}"


def _first_changed_line(old: bytes, new: bytes) -> str:
    """Words that point to the first line of `new` that differs, or nothing if it lies past those compared."""
    matcher = difflib.SequenceMatcher(
        a=old.splitlines()[:_MOST_LINES_COMPARED], b=new.splitlines()[:_MOST_LINES_COMPARED]
    )
    for operation, _, _, new_start, _ in matcher.get_opcodes():
        if operation != "equal":
            return f" (from line {new_start + 1})"
    return ""


def _value_changes(before: JsonValue, after: JsonValue, path: tuple[str, ...]) -> Iterator[Change]:
    """Walk two objects together. Anything else, a list too, is compared whole."""
    if not (isinstance(before, dict) and isinstance(after, dict)):
        if jsontext.shown(before) != jsontext.shown(after):
            yield _change(path, jsontext.shown(before), jsontext.shown(after))
        return
    for key in dict.fromkeys([*before, *after]):
        if key not in after:
            yield _change((*path, key), jsontext.shown(before[key]), ABSENT)
        elif key not in before:
            yield _change((*path, key), ABSENT, jsontext.shown(after[key]))
        else:
            yield from _value_changes(before[key], after[key], (*path, key))
    old_order = [key for key in before if key in after]
    new_order = [key for key in after if key in before]
    if old_order != new_order and ORDERED_KEYS.intersection(path):
        yield _change(path, "", "keys in another order")


def _change(path: tuple[str, ...], before: str, after: str) -> Change:
    """A changed value. Long values are cut down to the part around their first difference."""
    what = jsontext.dotted(path)
    if max(len(before), len(after)) > _LONGEST_VALUE:
        differing = (n for n, (old, new) in enumerate(zip(before, after, strict=False)) if old != new)
        start = max(next(differing, 0) - _CHARACTERS_BEFORE_A_DIFFERENCE, 0)
        before = _excerpt(before, start)
        after = _excerpt(after, start)
    return Change(what=what, before=before, after=after, substantive=not _WORDS_ONLY.fullmatch(what))


def _excerpt(text: str, start: int) -> str:
    excerpt = text[start : start + _LONGEST_VALUE]
    if start:
        excerpt = f"...{excerpt}"
    if start + _LONGEST_VALUE < len(text):
        excerpt = f"{excerpt}..."
    return excerpt
