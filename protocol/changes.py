"""The differences between two states of a study, field by field."""

import difflib
import re
from collections.abc import Iterator, Mapping

from pydantic import JsonValue

from prereg.protocol import jsontext
from prereg.protocol.folder import PROSE, PROTOCOL, sha256
from prereg.protocol.ledger.events import Change
from prereg.protocol.lock import ABSENT
from prereg.protocol.migration import migrated

_WORDS_ONLY = re.compile(
    r"\$schema|title|disclosure\.already_seen|data\.publication_rights|hypotheses\.[^.]+\.statement"
)
_LONGEST_VALUE = 300
# A user's function sees the order of its parameters and context series, and a search walks its space in order.
_ORDER_MATTERS = {"params", "context", "space"}


def file_changes(before: Mapping[str, bytes], after: Mapping[str, bytes]) -> list[Change]:
    """What differs between two sets of a study's files."""
    names = dict.fromkeys([*before, *after])
    return [
        change
        for name in names
        if before.get(name) != after.get(name)
        for change in _changed_file(name, before.get(name), after.get(name))
    ]


def pinned_changes(before: Mapping[str, str], after: Mapping[str, str]) -> list[Change]:
    """What differs between two sets of pinned price files, given their hashes."""
    return [
        Change(what=name, before=before.get(name, ABSENT)[:12], after=after.get(name, ABSENT)[:12], substantive=True)
        for name in dict.fromkeys([*before, *after])
        if before.get(name) != after.get(name)
    ]


def _changed_file(name: str, old: bytes | None, new: bytes | None) -> list[Change]:
    if old is not None and new is not None:
        if old.replace(b"\r\n", b"\n") == new.replace(b"\r\n", b"\n"):
            return [Change(what=name, before="", after="line endings only", substantive=False)]
        if name == PROTOCOL:
            return protocol_changes(old, new) or [Change(what=name, before="", after="layout only", substantive=False)]
    before, after = (ABSENT if content is None else f"sha256 {sha256(content)[:12]}" for content in (old, new))
    if old and new and name.endswith((".py", ".md")):
        after += _first_changed_line(old, new)
    return [Change(what=name, before=before, after=after, substantive=name != PROSE)]


def _first_changed_line(old: bytes, new: bytes) -> str:
    matcher = difflib.SequenceMatcher(a=old.splitlines()[:2_000], b=new.splitlines()[:2_000])
    lines = [start + 1 for tag, _, _, start, _ in matcher.get_opcodes() if tag != "equal"]
    return f" (from line {lines[0]})" if lines else ""


def protocol_changes(old: bytes, new: bytes) -> list[Change]:
    """The values that differ between two protocols."""
    try:
        before, after = migrated(jsontext.load(old)), migrated(jsontext.load(new))
    except ValueError as error:
        return [Change(what=PROTOCOL, before="", after=f"no longer valid JSON ({error})", substantive=True)]
    return list(_value_changes(before, after))


def _value_changes(before: JsonValue, after: JsonValue, path: tuple[str, ...] = ()) -> Iterator[Change]:
    if not (isinstance(before, dict) and isinstance(after, dict)):
        if jsontext.shown(before) != jsontext.shown(after):
            yield _change(path, jsontext.shown(before), jsontext.shown(after))
        return
    for key in dict.fromkeys([*before, *after]):
        if key in before and key in after:
            yield from _value_changes(before[key], after[key], (*path, key))
        else:
            old, new = (jsontext.shown(side[key]) if key in side else ABSENT for side in (before, after))
            yield _change((*path, key), old, new)
    reordered = [key for key in before if key in after] != [key for key in after if key in before]
    if reordered and not _ORDER_MATTERS.isdisjoint(path):
        yield _change(path, "", "keys in another order")


def _change(path: tuple[str, ...], before: str, after: str) -> Change:
    what = jsontext.dotted(path)
    if max(len(before), len(after)) > _LONGEST_VALUE:
        same = next((n for n, (old, new) in enumerate(zip(before, after, strict=False)) if old != new), 0)
        before, after = (_excerpt(text, max(same - 40, 0)) for text in (before, after))
    return Change(what=what, before=before, after=after, substantive=not _WORDS_ONLY.fullmatch(what))


def _excerpt(text: str, start: int) -> str:
    end = start + _LONGEST_VALUE
    return ("..." if start else "") + text[start:end] + ("..." if end < len(text) else "")
