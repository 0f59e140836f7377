"""Freezing a study, and amending a frozen one."""

import shutil
import sys
from collections.abc import Mapping
from importlib import metadata

from prereg.protocol import jsontext
from prereg.protocol.changes import file_changes, pinned_changes
from prereg.protocol.errors import IntegrityError, UsageError
from prereg.protocol.folder import (
    LOCK,
    NEXT_LOCK,
    PROSE,
    PROTOCOL,
    frozen_path,
    read_if_present,
    sha256,
    write_atomically,
    write_durably,
)
from prereg.protocol.ledger.events import Amendment, Freeze
from prereg.protocol.ledger.storage import FileLedger
from prereg.protocol.lock import ABSENT, RUNNER, Lock, installed_versions, version_changes
from prereg.protocol.parsing import refuse
from prereg.protocol.plan import Draft, extras_needed
from prereg.protocol.privacy import path_faults, without_paths
from prereg.protocol.validation import hypotheses
from prereg.protocol.verification import intact_versions

PLACEHOLDER = "TODO"
LIBRARIES = ("python", RUNNER, "arch", "numpy", "pandas", "pyarrow", "scikit-learn", "scipy", "yfinance")


def check_unfrozen(log: FileLedger) -> None:
    """Refuse a second freeze, also of a study whose lock was deleted."""
    if log.ledger.entries:
        intact_versions(log.folder, log.ledger)
        raise IntegrityError(
            f"The study was already frozen on {log.ledger.entries[0].time:%Y-%m-%d}.",
            'To change it, use `prereg amend --reason "..."`.',
            record="the study was already frozen",
        )


def freeze(log: FileLedger, draft: Draft, pinned_prices: Mapping[str, str]) -> Lock:
    """Lock the draft as version 1."""
    lock = _lock(log, draft, pinned_prices, 1)
    _commit(log, draft, lock, Freeze(lock_sha256=sha256(_content(lock)), protocol_sha256=lock.protocol_sha256))
    return lock


def amend(log: FileLedger, draft: Draft, pinned_prices: Mapping[str, str], reason: str) -> Amendment:
    """Lock the draft as the next version."""
    if not reason.strip():
        raise UsageError("An amendment needs a reason.", "Say why the plan changed.")
    last = intact_versions(log.folder, log.ledger)[-1]
    changes = file_changes(last.files, draft.plan.files) + pinned_changes(last.lock.pinned_prices, pinned_prices)
    if not changes:
        raise UsageError(f"Nothing differs from version {last.lock.version}.", "Edit the study first.")
    lock = _lock(log, draft, pinned_prices, last.lock.version + 1)
    amendment = Amendment(
        lock_sha256=sha256(_content(lock)),
        protocol_sha256=lock.protocol_sha256,
        reason=without_paths(reason.strip().encode(errors="replace").decode()),
        changes=(*changes, *version_changes(last.lock.versions)),
    )
    _commit(log, draft, lock, amendment)
    return amendment


def settle_lock(log: FileLedger) -> None:
    """Finish a freeze or an amendment that was killed after its ledger entry, or undo one killed before it."""
    if (content := read_if_present(log.folder / NEXT_LOCK)) is None:
        return
    events = [entry.event for entry in log.ledger.entries if isinstance(entry.event, Freeze | Amendment)]
    if events and events[-1].lock_sha256 == sha256(content):
        (log.folder / NEXT_LOCK).replace(log.folder / LOCK)
    else:
        shutil.rmtree(log.folder / frozen_path(len(events) + 1, ""), ignore_errors=True)
        (log.folder / NEXT_LOCK).unlink()


def _lock(log: FileLedger, draft: Draft, pinned_prices: Mapping[str, str], version: int) -> Lock:
    plan = draft.plan
    prose = enumerate(plan.files[PROSE].splitlines(), 1)
    places = [
        *(path for path, text in jsontext.strings(jsontext.load(plan.files[PROTOCOL])) if text.startswith(PLACEHOLDER)),
        *(f"{PROSE}, line {number}" for number, line in prose if PLACEHOLDER.encode() in line),
    ]
    refuse(f"{place}: a {PLACEHOLDER} placeholder is left; write your own words" for place in places)
    refuse(path_faults(plan.files))
    refuse(hypotheses.unregistrable(plan.protocol))
    refuse(
        f"pins.{pin.what}: {pin.after} is installed, not {pin.before}" for pin in version_changes(plan.protocol.pins)
    )
    if pinned_prices and (end := plan.protocol.data.end) > log.clock().date():
        refuse([f"data.source.pinned: no file can yet hold prices up to {end}; leave it out, and give --data then"])
    optional = installed_versions(_distributions(draft))
    return Lock(
        format=1,
        version=version,
        time=log.clock(),
        protocol_sha256=plan.protocol_sha256,
        files={name: sha256(content) for name, content in plan.files.items()},
        pinned_prices=dict(pinned_prices),
        versions=installed_versions(LIBRARIES) | {name: v for name, v in optional.items() if v != ABSENT},
        pins=plan.protocol.pins,
    )


def _distributions(draft: Draft) -> set[str]:
    """Those that the models need, and those that supply what the code imports, as `PyYAML` does `yaml`."""
    extras = extras_needed(draft.plan.protocol)
    imported = draft.imported - sys.stdlib_module_names - {"prereg", "sklearn", *LIBRARIES}
    imported -= {part.removesuffix(".py") for name in draft.plan.files for part in name.split("/")}
    suppliers = metadata.packages_distributions() if imported else {}
    names = {name for module in imported for name in suppliers.get(module, [module])}
    return names | extras | ({"xgboost-cpu"} if "xgboost" in extras else set())


def _content(lock: Lock) -> bytes:
    return lock.model_dump_json(indent=2).encode() + b"\n"


def _commit(log: FileLedger, draft: Draft, lock: Lock, event: Freeze | Amendment) -> None:
    """The ledger's entry is the point of no return; `settle_lock` deals with a kill on either side of it."""
    write_atomically(log.folder / NEXT_LOCK, _content(lock))
    for name, content in draft.plan.files.items():
        write_durably(log.folder / frozen_path(lock.version, name), content)
    write_atomically(log.folder / frozen_path(lock.version, LOCK), _content(lock))
    log.commit(log.ledger.extended(event, lock.time))
    settle_lock(log)
