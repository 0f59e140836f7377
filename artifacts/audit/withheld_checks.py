"""Checks of the frozen files that an export holds only as hashes.

The locks hold every file's hash, so it is known which files an amendment changed even if they are withheld. The one
thing that hashes cannot show is that a change was to line endings only.
"""

import re
from collections.abc import Iterator, Sequence

from prereg.artifacts.audit.outcome import Doubt, Unchecked
from prereg.artifacts.bundle.contents import Bundle
from prereg.artifacts.bundle.withheld import line_endings_only, unconfirmed_changes
from prereg.protocol.changes import file_changes, short_hash
from prereg.protocol.ledger.events import Change
from prereg.protocol.lock import FrozenVersion

_FIRST_CHANGED_LINE = re.compile(r" \(from line \d{1,9}\)$")


def frozen_changes(old: FrozenVersion, new: FrozenVersion, claimed: Sequence[Change]) -> list[Change]:
    """What differs between two versions' files. A withheld file's change is taken as `claimed`, if its hashes agree."""
    withheld = old.withheld.keys() | new.withheld.keys()
    before = {name: content for name, content in old.files.items() if name not in withheld}
    after = {name: content for name, content in new.files.items() if name not in withheld}
    changes = file_changes(before, after)
    for name in sorted(withheld):
        if old.lock.files.get(name) != new.lock.files.get(name):
            changes.append(_change_by_hashes(name, old, new, claimed))
    return changes


def _change_by_hashes(name: str, old: FrozenVersion, new: FrozenVersion, claimed: Sequence[Change]) -> Change:
    before = short_hash(old.lock.files.get(name))
    after = short_hash(new.lock.files.get(name))
    by_hashes = Change(what=name, before=before, after=after, substantive=True)
    if name not in old.lock.files or name not in new.lock.files:
        return by_hashes
    for change in claimed:
        without_line = change.model_copy(update={"after": _FIRST_CHANGED_LINE.sub("", change.after)})
        if without_line == by_hashes or change == line_endings_only(name):
            return change
    return by_hashes


def unconfirmed_clarifications(bundle: Bundle) -> Iterator[Unchecked]:
    """Name each change to a withheld file that the ledger calls harmless, and that nothing here can confirm."""
    for change in unconfirmed_changes(bundle):
        yield Unchecked(
            f"The label is not confirmed. The ledger says that version {change.version} changed only the line endings "
            f"of {change.name}, which is withheld. Any other change would be an amendment. Ask for the file, and give "
            "it to `prereg reproduce` with --data."
        )


def withheld_remarks(bundle: Bundle) -> Iterator[Doubt]:
    """Say what the audit could not check for want of the withheld files."""
    yield from unconfirmed_clarifications(bundle)
    for name in bundle.withheld_names:
        yield Doubt(f"{name} is withheld. Only its hash is here, so nothing shows what it holds, or that it exists.")
