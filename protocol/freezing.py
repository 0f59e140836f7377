"""Freezing a study, and amending a frozen one.

Both write a lock, keep a copy of every file under `frozen/`, and add an entry to the ledger. That entry is the point of
no return: `settle_lock` undoes a freeze that was killed before it, and finishes one that was killed after it.
"""

import shutil
import sys
from collections.abc import Iterator, Mapping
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
from prereg.protocol.ledger.events import Amendment, Dates, Freeze
from prereg.protocol.ledger.forward import prospective_sessions_passed
from prereg.protocol.ledger.storage import FileLedger
from prereg.protocol.lock import ABSENT, RUNNER, Lock, installed_versions, version_changes
from prereg.protocol.parsing import refuse
from prereg.protocol.plan import Draft, Plan, extras_needed
from prereg.protocol.privacy import path_faults, without_paths
from prereg.protocol.releases import Methods
from prereg.protocol.trials.store import TrialStore
from prereg.protocol.validation.live import begun_window_faults
from prereg.protocol.verification import intact_versions

PLACEHOLDER = "TODO"
LIBRARIES = ("python", RUNNER, "arch", "numpy", "pandas", "pyarrow", "scikit-learn", "scipy", "yfinance")
"""The software whose versions every lock records."""


def check_unfrozen(log: FileLedger) -> None:
    """Refuse a second freeze, also of a study whose lock was deleted."""
    if log.ledger.entries:
        intact_versions(log.folder, log.ledger)
        raise IntegrityError(
            f"The study was already frozen on {log.ledger.entries[0].time:%Y-%m-%d}.",
            'To change it, use `prereg amend --reason "..."`.',
            record="the study was already frozen",
        )


def freeze(log: FileLedger, draft: Draft, pinned_prices: Mapping[str, str], methods: Methods) -> Lock:
    """Lock the draft as version 1, and seal the list of development trials.

    Args:
        log: The study's ledger.
        draft: The working files, already validated for a freeze.
        pinned_prices: The hash of each price file that the protocol pins, by its path in the study.
        methods: Today's method versions.
    """
    lock = _new_lock(log, draft, pinned_prices, version=1)
    refuse(begun_window_faults(draft.plan.protocol, None, lock.time.date()))
    event = Freeze(
        lock_sha256=sha256(_content(lock)),
        protocol_sha256=lock.protocol_sha256,
        methods=dict(methods),
        dates=Dates.of(draft.plan.protocol.data),
        seal=TrialStore(log.folder).seal(log.ledger),
    )
    _commit(log, draft, lock, event)
    return lock


def amend(log: FileLedger, draft: Draft, pinned_prices: Mapping[str, str], methods: Methods, reason: str) -> Amendment:
    """Lock the draft as the next version, and record what changed and why. The other arguments are `freeze`'s."""
    if not reason.strip():
        raise UsageError("An amendment needs a reason.", "Say why the plan changed.")
    last = intact_versions(log.folder, log.ledger)[-1]
    changes = file_changes(last.files, draft.plan.files) + pinned_changes(last.lock.pinned_prices, pinned_prices)
    if not changes:
        raise UsageError(f"Nothing differs from version {last.lock.version}.", "Edit the study first.")
    lock = _new_lock(log, draft, pinned_prices, version=last.lock.version + 1)
    storable_reason = reason.strip().encode(errors="replace").decode()
    last_protocol = Plan.of(last.files).protocol
    refuse(begun_window_faults(draft.plan.protocol, last_protocol, lock.time.date()))
    amendment = Amendment(
        lock_sha256=sha256(_content(lock)),
        protocol_sha256=lock.protocol_sha256,
        reason=without_paths(storable_reason),
        changes=(*changes, *version_changes(last.lock.versions)),
        methods=dict(methods),
        after_prospective_sessions=prospective_sessions_passed(log.ledger.entries, last_protocol.data, lock.time),
        dates=Dates.of(draft.plan.protocol.data),
        seal=TrialStore(log.folder).seal(log.ledger),
    )
    _commit(log, draft, lock, amendment)
    return amendment


def settle_lock(log: FileLedger) -> None:
    """Move a waiting lock into place if the ledger names it. If not, remove it, with the copies made for it."""
    waiting = log.folder / NEXT_LOCK
    content = read_if_present(waiting)
    if content is None:
        return
    recorded = log.ledger.lock_events
    if recorded and recorded[-1].lock_sha256 == sha256(content):
        waiting.replace(log.folder / LOCK)
    else:
        shutil.rmtree(log.folder / frozen_path(len(recorded) + 1, ""), ignore_errors=True)
        waiting.unlink()


def _new_lock(log: FileLedger, draft: Draft, pinned_prices: Mapping[str, str], version: int) -> Lock:
    """The lock of a draft. Raises `ProtocolError` if the draft is not ready to be frozen on this machine today."""
    plan = draft.plan
    refuse(_placeholder_faults(plan))
    refuse(path_faults(plan.files))
    refuse(
        f"pins.{pin.what}: {pin.after} is installed, not {pin.before}" for pin in version_changes(plan.protocol.pins)
    )
    end = plan.protocol.data.end
    if pinned_prices and end > log.clock().date():
        fault = f"pinned: data.end, {end}, is still to come, so no file can yet hold all the data"
        refuse([f"{fault}. Pin nothing, and give the files with --data when you run"])
    versions = installed_versions(LIBRARIES)
    for name, found in installed_versions(_further_distributions(draft)).items():
        if found != ABSENT:
            versions[name] = found
    return Lock(
        format=1,
        version=version,
        time=log.clock(),
        protocol_sha256=plan.protocol_sha256,
        files={name: sha256(content) for name, content in plan.files.items()},
        pinned_prices=dict(pinned_prices),
        versions=versions,
        pins=plan.protocol.pins,
        power=draft.power,
    )


def _placeholder_faults(plan: Plan) -> Iterator[str]:
    """The places where a template's placeholder was left, in the protocol or in the prose."""
    fault = f"a {PLACEHOLDER} placeholder is left; write your own words"
    for path, text in jsontext.strings(jsontext.load(plan.files[PROTOCOL])):
        if text.startswith(PLACEHOLDER):
            yield f"{path}: {fault}"
    for number, line in enumerate(plan.files[PROSE].splitlines(), 1):
        if PLACEHOLDER.encode() in line:
            yield f"{PROSE}, line {number}: {fault}"


def _further_distributions(draft: Draft) -> set[str]:
    """The distributions that the models need, and those that supply what the code imports, as `PyYAML` does `yaml`."""
    names = extras_needed(draft.plan.protocol)
    if "xgboost" in names:
        names.add("xgboost-cpu")
    local = {part.removesuffix(".py") for name in draft.plan.files for part in name.split("/")}
    third_party = draft.imported - sys.stdlib_module_names - local - {"prereg", "sklearn", *LIBRARIES}
    if third_party:
        suppliers = metadata.packages_distributions()
        for module in third_party:
            names.update(suppliers.get(module, [module]))
    return names


def _content(lock: Lock) -> bytes:
    return lock.model_dump_json(indent=2).encode() + b"\n"


def _commit(log: FileLedger, draft: Draft, lock: Lock, event: Freeze | Amendment) -> None:
    write_atomically(log.folder / NEXT_LOCK, _content(lock))
    for name, content in draft.plan.files.items():
        write_durably(log.folder / frozen_path(lock.version, name), content)
    write_atomically(log.folder / frozen_path(lock.version, LOCK), _content(lock))
    log.commit(log.ledger.extended(event, lock.time))
    settle_lock(log)
