"""Auditing a bundle on disk."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from os import PathLike
from pathlib import Path

from prereg.artifacts.audit.claims import Defers, audit_files
from prereg.artifacts.audit.outcome import Audit
from prereg.artifacts.bundle.container import read_container
from prereg.artifacts.bundle.contents import Bundle
from prereg.artifacts.bundle.member_names import quoted
from prereg.artifacts.currency import Currency
from prereg.artifacts.report.abridging import short_list
from prereg.artifacts.report.header.overview import Overview
from prereg.artifacts.report.pages import pages
from prereg.protocol.errors import IntegrityError, UsageError, disk_errors
from prereg.protocol.folder import write_atomically
from prereg.protocol.ledger.storage import Clock, utc_now
from prereg.runner.progress import Watcher
from prereg.runner.workers.spreading import over_cores

_FAULTS_SHOWN = 20
_LITTER_SHOWN = 5
_SEE_AUDIT = "See `prereg audit`."


def audit(
    bundle: str | PathLike[str],
    *,
    tsa_root: str | PathLike[str] | None = None,
    report: str | PathLike[str] | None = None,
    clock: Clock = utc_now,
    watcher: Watcher | None = None,
) -> Audit:
    """Check a bundle, folder or zip. If it is consistent, `report` names a file to draw a fresh report into.

    `clock` is the auditor's own, which tells how current a live record is. `watcher` is told of progress.
    """
    check_report_path(report, Path(bundle))
    litter: list[str] = []
    files = read_container(Path(bundle), litter.append)
    found = audit_bag(files, watcher or Watcher(), tsa_root=tsa_root)
    if report is not None and found.bundle:
        write_report(report, Path(bundle), pages(found.bundle)["report.html"])
    if found.bundle:
        found = replace(found, currency=Currency.of(found.bundle, clock()), overview=Overview.of(found.bundle))
    return _noting(found, litter)


def audit_bag(
    files: Mapping[str, bytes],
    watcher: Watcher,
    task: str = "Auditing the bundle",
    tsa_root: str | PathLike[str] | None = None,
    defers: Defers | None = None,
) -> Audit:
    """Run `audit_files` on every core, and show its progress as `task`."""
    root_certificates = None if tsa_root is None else Path(tsa_root).read_bytes()
    with over_cores() as spread:
        return audit_files(files, root_certificates, defers, partial(watcher.progress, task), spread)


def check_report_path(report: str | PathLike[str] | None, bundle: Path) -> None:
    """Refuse, before any work is done, a report that would overwrite a file or change the bundle."""
    if report is not None and (Path(report).exists() or Path(report).resolve().is_relative_to(bundle.resolve())):
        raise UsageError(f"{report} already exists, or is inside the bundle.", "Name a new file elsewhere.")


def write_report(report: str | PathLike[str], bundle: Path, page: bytes) -> None:
    """Write a page about a bundle, unless another file has taken its name while the work was done."""
    check_report_path(report, bundle)
    with disk_errors():
        write_atomically(Path(report), page)


def _noting(found: Audit, litter: list[str]) -> Audit:
    """The audit, with a note on its first claim, which is about the files, that names the litter."""
    files, *others = found.claims
    if not litter or files.status == "failed":
        return found
    names = short_list([quoted(name) for name in sorted(litter)], _LITTER_SHOWN)
    note = f"Ignored and not read, as left by a file manager or an editor: {names}."
    return replace(found, claims=(replace(files, details=(*files.details, note)), *others))


def sound_bundle(
    path: str | PathLike[str], watcher: Watcher, remedy: str = _SEE_AUDIT, defers: Defers | None = None
) -> Bundle:
    """A bundle's contents. Raises `IntegrityError` if its audit fails. `defers` is as in `audit_files`."""
    found = audit_bag(read_container(Path(path)), watcher, defers=defers)
    return sound(found, str(path), remedy)


def sound(found: Audit, subject: str, remedy: str = _SEE_AUDIT) -> Bundle:
    """The bundle that was audited. If any claim failed, raises `IntegrityError`, calling it `subject`."""
    if found.bundle is None:
        raise IntegrityError("\n  ".join([f"{subject} fails its audit:", *found.faults[:_FAULTS_SHOWN]]), remedy)
    return found.bundle
