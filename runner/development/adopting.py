"""Puts a trial's settings and code back in a study's folder. Whatever that replaces is kept."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from itertools import count
from pathlib import Path, PurePosixPath

from prereg.protocol.changes import file_changes
from prereg.protocol.digests import SECTIONS_OF_EVERY_TRIAL
from prereg.protocol.errors import IntegrityError, ProtocolError, UsageError
from prereg.protocol.folder import (
    FROZEN,
    LEDGER,
    LOCK,
    PRIVATE,
    PROTOCOL,
    RUNS,
    TRIALS,
    read_if_present,
    sha256,
    sync_folder,
    write_atomically,
)
from prereg.protocol.ledger.events import Change
from prereg.protocol.parsing import parse_protocol, parse_stored_protocol
from prereg.protocol.settings import with_settings
from prereg.protocol.trials.records import KEYS_OF_THE_STUDY, TrialRecord
from prereg.protocol.trials.store import TrialStore


@dataclass(frozen=True)
class Adopted:
    """What adopting a trial did to the working files."""

    trial: int
    changes: tuple[Change, ...]
    backup: Path | None
    """The folder that holds the files as they were. None if no file was replaced."""

    def __repr__(self) -> str:
        if not self.changes:
            return f"The working files are already those of trial {self.trial}."
        lines = [f"Adopted trial {self.trial}:", *(f"  {change}" for change in self.changes)]
        if self.backup:
            lines.append(f"The files that it replaced are in {self.backup}")
        return "\n".join(lines)


def adopt(folder: Path, store: TrialStore, number: int | None, now: datetime) -> Adopted:
    """Make the working files run the trial of this number. Nothing is written unless all its files are at hand."""
    records = store.read().records
    if number is None or number not in range(1, len(records) + 1):
        raise UsageError(f"There is no trial {number!r}; there are {len(records):,}.", "`prereg trials` lists them.")
    record = records[int(number) - 1]
    files = {name: _kept_file(folder, store, record, name) for name in record.files}
    found = {name: read_if_present(folder / name) for name in files}
    present = {name: content for name, content in found.items() if content is not None}
    files[PROTOCOL] = _protocol_for(record, files[PROTOCOL], present.get(PROTOCOL, b""))

    changed = {name: content for name, content in files.items() if content != present.get(name)}
    replaced = {name: present[name] for name in changed if name in present}
    backup = _back_up(folder, replaced, now) if replaced else None
    for name, content in changed.items():
        write_atomically(folder / name, content)
    return Adopted(record.number, tuple(file_changes(replaced, changed)), backup)


def _kept_file(folder: Path, store: TrialStore, record: TrialRecord, name: str) -> bytes:
    """One of a trial's files. A record may come from anyone's clone, so it cannot name the runner's files, or Git's."""
    parts = PurePosixPath(name.casefold()).parts
    if parts[0] in (LOCK, LEDGER, FROZEN, RUNS, PRIVATE) or ".git" in parts:
        raise IntegrityError(f"Trial {record.number} names {name}, which is no file of a plan.")
    digest = record.files[name]
    working = read_if_present(folder / name)
    content = working if working is not None and sha256(working) == digest else store.file(digest)
    if content is None:
        raise UsageError(
            f"Trial {record.number} ran a version of {name} that is not on this machine.",
            f"Restore {TRIALS}/ from version control. A data file is kept only where the trial ran.",
        )
    return content


def _protocol_for(record: TrialRecord, base: bytes, working: bytes) -> bytes:
    """The working protocol, with the trial's strategy and the sections that decide its returns.

    The dates, the hypotheses, the disclosure and the other strategies stay as they are. If that makes no valid
    protocol, as when a hypothesis names a panel that the trial lacked, it is the trial's own protocol, whole.
    """
    as_run = with_settings(base, record.settings) if record.settings else base
    theirs = json.loads(with_settings(as_run, {}))
    if record.strategy not in theirs["strategies"]:
        raise IntegrityError(f"Trial {record.number} names a strategy that its protocol lacks.")
    try:
        parse_stored_protocol(working)
        ours = json.loads(with_settings(working, {}))
        merged = {key: value for key, value in ours.items() if key in theirs or key not in SECTIONS_OF_EVERY_TRIAL}
        merged |= {key: theirs[key] for key in SECTIONS_OF_EVERY_TRIAL if key in theirs}
        merged["data"] = theirs["data"] | {key: ours["data"][key] for key in KEYS_OF_THE_STUDY if key in ours["data"]}
        merged["strategies"] = ours["strategies"] | {record.strategy: theirs["strategies"][record.strategy]}
        content = with_settings(json.dumps(merged).encode(), {})
        parse_protocol(content)
    except ProtocolError:
        return as_run
    return working if content == with_settings(working, {}) else content


def _back_up(folder: Path, files: Mapping[str, bytes], now: datetime) -> Path:
    names = (folder / PRIVATE / "replaced" / f"{now:%Y%m%dT%H%M%SZ}-{number}" for number in count(1))
    backup = next(name for name in names if not name.exists())
    for name, content in files.items():
        write_atomically(backup / name, content)
    # The originals are about to be replaced, so the copies must outlast a power cut.
    for holder in {each for name in files for each in (backup / name).parents if each.is_relative_to(folder)}:
        sync_folder(holder)
    return backup
