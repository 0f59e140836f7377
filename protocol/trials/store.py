"""Keeps a study's trials, in files that two clones can add to and merge.

    trials/HASH.json       a trial's record
    trials/files/HASH      a protocol or a module that some trial ran
    .prereg/trials/        a copy of both, and what stays out of Git: returns, and the data files that code declares

Every file is named by the hash of its content, and never changes. So Git never finds a conflict, and an edit shows.
The private copy keeps a trial in the count when its files are deleted, or left on another branch.
"""

import os
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import date
from pathlib import Path

from pydantic import ValidationError

from prereg.protocol.errors import IntegrityError
from prereg.protocol.folder import PRIVATE, TRIALS, read_if_present, sha256, write_atomically
from prereg.protocol.ledger.chain import Ledger
from prereg.protocol.ledger.events import Milestone, Seal, SealedTrial
from prereg.protocol.lock import is_data_file
from prereg.protocol.trials.records import TrialRecord
from prereg.protocol.trials.yardsticks import searched_strategies

_NAME_DIGITS = 24
_RECORD_NAME = re.compile(rf"[0-9a-f]{{{_NAME_DIGITS}}}\.json")
_FILES = "files"


@dataclass(frozen=True)
class TrialList:
    """Every distinct trial, earliest first, numbered from 1."""

    records: tuple[TrialRecord, ...]
    missing: int
    """How many further trials, at least, are shown by gaps to have been deleted with all their copies."""

    @property
    def seen_until(self) -> date:
        """The last date that any trial read. There must be one."""
        return max(record.seen_until for record in self.records)


class TrialStore:
    """The trials in a study's folder. Each record is parsed once, however often they are listed."""

    def __init__(self, folder: Path) -> None:
        self._tracked = folder / TRIALS
        self._private = folder / PRIVATE / TRIALS
        self._parsed: dict[str, TrialRecord] = {}

    def read(self) -> TrialList:
        """List the trials. Of several records of one trial, the first that finished stands, in the first one's place.

        Raises:
            IntegrityError: A record was edited, and has no sound copy.
        """
        names = _record_names(self._tracked) | _record_names(self._private)
        found = filter(None, map(self._record, sorted(names)))
        records = sorted(found, key=lambda record: (record.time, record.number))
        by_id: dict[str, TrialRecord] = {}
        for record in records:
            if record.id not in by_id or (by_id[record.id].failed and not record.failed):
                by_id[record.id] = record
        unknown_ids = {record.previous for record in records if record.previous} - by_id.keys()
        highest_number = max((record.number for record in records), default=0)
        searched = searched_strategies(records)
        numbered = [_as_listed(record, number, searched) for number, record in enumerate(by_id.values(), 1)]
        return TrialList(tuple(numbered), missing=max(len(unknown_ids), highest_number - len(by_id)))

    def mirror(self) -> int:
        """Give each of the two places the records that only the other has. Returns how many `trials/` lacked."""
        tracked = _record_names(self._tracked)
        private = _record_names(self._private)
        for name in sorted(tracked ^ private):
            source, target = (self._tracked, self._private) if name in tracked else (self._private, self._tracked)
            record = self._record(name)
            if record is None:
                continue
            found = {file: self.file(digest) for file, digest in record.files.items()}
            self.keep_files({file: content for file, content in found.items() if content is not None})
            write_atomically(target / name, (source / name).read_bytes())
        return len(private - tracked)

    def add(self, record: TrialRecord) -> None:
        """Keep a record, whose files must have been kept."""
        name, content = _stored(record)
        for place in (self._private, self._tracked):
            write_atomically(place / name, content)
        self._parsed[name] = record

    @contextmanager
    def provisionally(self, record: TrialRecord) -> Iterator[None]:
        """Keep a record unless the block ends normally. So a trial that is interrupted or killed leaves one."""
        name, content = _stored(record)
        write_atomically(self._private / name, content)
        yield
        (self._private / name).unlink()

    def keep_files(self, files: Mapping[str, bytes]) -> None:
        """Keep a plan's files. Data files stay out of Git, since they may not be the author's to share."""
        for name, content in files.items():
            digest = self.keep_privately(content)
            if not is_data_file(name):
                _write_once(self._tracked / _FILES / digest, content)

    def keep_privately(self, content: bytes) -> str:
        """Keep some bytes on this machine only, and return their hash."""
        digest = sha256(content)
        _write_once(self._private / _FILES / digest, content)
        return digest

    def file(self, digest: str) -> bytes | None:
        """Return the kept bytes that have this hash, or None if this machine has none."""
        for place in (self._private, self._tracked):
            content = read_if_present(place / _FILES / digest)
            if content is not None and sha256(content) == digest:
                return content
        return None

    def seal(self, ledger: Ledger) -> Seal | None:
        """Return the trials that a ledger has yet to hold, for its next entry. None if there is nothing to add."""
        trials = self.read()
        seals = [entry.event.seal for entry in ledger.entries if isinstance(entry.event, Milestone)]
        sealed: dict[str, SealedTrial] = {trial.id: trial for seal in seals if seal for trial in seal.trials}
        new = [record.sealed() for record in trials.records if _supersedes(record, sealed.get(record.id))]
        if not new:
            return None
        deleted_after_sealing = sealed.keys() - {record.id for record in trials.records}
        missing = max(trials.missing - len(deleted_after_sealing), 0)
        return Seal(trials=tuple(new), missing=missing, seen_until=trials.seen_until)

    def _record(self, name: str) -> TrialRecord | None:
        """Return a record from whichever copy is sound. None if it has just gone, as a provisional one does."""
        if name in self._parsed:
            return self._parsed[name]
        copies = [read_if_present(place / name) for place in (self._private, self._tracked)]
        if copies == [None, None]:
            return None
        sound = [content for content in copies if content is not None and _name_of(content) == name]
        if not sound:
            raise IntegrityError(
                f"{TRIALS}/{name} was edited, or is no trial's record: it does not have the hash in its name.",
                "Restore it from version control, or move it elsewhere.",
                record="a trial's record was edited",
            )
        try:
            self._parsed[name] = TrialRecord.model_validate_json(sound[0])
        except ValidationError:
            fault = f"{TRIALS}/{name} is not a trial that this version knows."
            raise IntegrityError(fault, "If a later prereg wrote it, upgrade.") from None
        return self._parsed[name]


def _record_names(place: Path) -> set[str]:
    """The names of the records in a folder. Any other file there is passed over."""
    if not place.is_dir():
        return set()
    with os.scandir(place) as entries:
        return {entry.name for entry in entries if _RECORD_NAME.fullmatch(entry.name)}


def _as_listed(record: TrialRecord, number: int, searched: set[str]) -> TrialRecord:
    """A record with what only the whole list can say: its number, and whether it is still a yardstick."""
    is_yardstick = record.strategy not in searched
    if (record.number, record.is_yardstick) == (number, is_yardstick):
        return record
    return record.model_copy(update={"number": number, "is_yardstick": is_yardstick})


def _supersedes(record: SealedTrial, earlier: SealedTrial | None) -> bool:
    """Whether a trial is new, has finished since it failed, or has ceased to be a yardstick."""
    if earlier is None:
        return True
    return (earlier.failed and not record.failed) or (earlier.is_yardstick and not record.is_yardstick)


def _stored(record: TrialRecord) -> tuple[str, bytes]:
    """A record's name and bytes. They have no line ending for Git to convert."""
    content = record.model_dump_json().encode()
    return _name_of(content), content


def _name_of(content: bytes) -> str:
    return f"{sha256(content)[:_NAME_DIGITS]}.json"


def _write_once(path: Path, content: bytes) -> None:
    if not path.is_file():
        write_atomically(path, content)
