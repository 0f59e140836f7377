"""Checks that a bundle's files are the ones that its ledger tells of."""

import re
from collections.abc import Iterable, Iterator, Mapping

from prereg.analysis.comparison import differences
from prereg.analysis.series import series_layout
from prereg.analysis.sheet import Sheet
from prereg.analysis.tables import study
from prereg.analysis.tables.sheets import combined
from prereg.artifacts.audit.loading import read_sheet
from prereg.artifacts.bundle.contents import ENVIRONMENT, LISTING, NOTES, SERIES, STUDY, Bundle, BundledPanel, Index
from prereg.artifacts.bundle.formats import schema_faults
from prereg.protocol.errors import IntegrityError
from prereg.protocol.folder import LOCK, PROTOCOL, frozen_path, sha256

Faults = Iterator[str]
_DRAWN = re.compile(r"report\.html|README\.md|figures/[\w.-]+\.svg|schemas/[\w-]+\.schema\.json")


def is_drawn(name: str) -> bool:
    """Whether a file's bytes may depend on the version of the runner."""
    return bool(_DRAWN.fullmatch(name))


def format_faults(bundle: Bundle) -> Faults:
    """Locks and protocols against the published schemas. The schemas' models parsed the ledger and the notes."""
    for version in bundle.versions:
        for schema, name, content in (
            ("lock", LOCK, version.lock_content),
            ("protocol", PROTOCOL, version.files[PROTOCOL]),
        ):
            yield from schema_faults(schema, f"data/{STUDY}{frozen_path(version.lock.version, name)}", content)


def listing_faults(panel: BundledPanel, *, daily_series: bool) -> Faults:
    """A panel's notes, tapes and series, through the listing whose hash is in the ledger."""
    run, folder = panel.run, f"data/panels/{panel.run.name}/"
    if sha256(panel.files[LISTING]) != run.result.files_sha256:
        yield f"{folder}{LISTING} is not the one that the ledger records."
    listed = {line[66:]: line[:64] for line in panel.files[LISTING].decode(errors="replace").splitlines()}
    written = {NOTES, ENVIRONMENT, *run.tape_files().values(), *series_layout(run.protocol, run.name, run.strategies)}
    if panel.files[LISTING].decode(errors="replace") != "".join(f"{listed.get(f)}  {f}\n" for f in sorted(written)):
        yield f"{folder}{LISTING} does not list exactly the files that this run writes."
    expected = {file for file in written if daily_series or not file.startswith(SERIES)}
    for file in sorted((expected | panel.files.keys()) - {LISTING}):
        if file not in panel.files:
            yield f"{folder}{file} is missing."
        elif file not in expected:
            yield f"{folder}{file} is no part of this bundle."
        elif sha256(panel.files[file]) != listed.get(file):
            yield f"{folder}{file} differs from what the run wrote."


def stray_rows(bundle: Bundle, by_panel: Iterable[Mapping[str, Sheet]]) -> Faults:
    """A table is one panel's rows after another's, and nothing else."""
    whole = combined(by_panel)
    for name in (name for name, sheet in bundle.panel_sheets.items() if sheet != whole.get(name)):
        yield f"data/tables/{name}.csv has rows out of order, or of no panel in this bundle."


def derived_faults(bundle: Bundle, index: Index, payload: Mapping[str, bytes]) -> Faults:
    """Verdicts, deviations, provenance and copies, written again from the ledger. No other file may be there."""
    expected = bundle.record_files(index.renderer_sha256)
    for name, keys in study.KEYS.items():
        right = bundle.sheets[name]
        try:
            yield from map(
                str, differences(f"tables/{name}.csv", keys, read_sheet(payload, name, right.columns), right)
            )
        except IntegrityError as error:
            yield error.message
    for name in sorted(expected.keys() | payload.keys()):
        if name not in payload:
            yield f"data/{name} is missing."
        elif name not in expected and not is_drawn(name):
            yield f"data/{name} is no part of a bundle."
        elif name in expected and payload[name] != expected[name]:
            yield f"data/{name} is not what follows from the ledger and the frozen files."
