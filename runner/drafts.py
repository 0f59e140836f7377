"""Reads a study's working files for a freeze or an amendment, and hashes the prices and datasets that they pin."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path, PurePosixPath

from prereg.protocol.errors import DataError
from prereg.protocol.file_names import recorded_name
from prereg.protocol.folder import PROTOCOL, file_sha256
from prereg.protocol.lock import FrozenVersion
from prereg.protocol.plan import Draft, Plan, read_draft
from prereg.protocol.spec.document import Protocol
from prereg.protocol.spec.sources import FileSource
from prereg.runner.rehearsed_power import rehearsed_power
from prereg.runner.runnable import check_runnable


def checked_draft(folder: Path, last: FrozenVersion | None) -> tuple[Draft, dict[str, str]]:
    """The working files, ready to freeze, and the hashes of the data files that they pin. No price is parsed.

    Args:
        folder: The study.
        last: The version that is being amended, or None for the first freeze.
    """
    draft = read_draft(folder, last.files[PROTOCOL] if last else None, to_freeze=True)
    frozen = Plan.of(last.files) if last else None
    check_runnable(draft.plan, frozen, folder, version=last.lock.version + 1 if last else 1)
    draft = replace(draft, power=rehearsed_power(folder, draft.plan.files, last))
    return draft, pinned_hashes(folder, draft.plan.protocol, last.lock.pinned_prices if last else {})


def pinned_hashes(folder: Path, protocol: Protocol, before: Mapping[str, str]) -> dict[str, str]:
    """The hash of each file of prices or of a dataset that a protocol pins. `before` has the last freeze's."""
    source = protocol.data.source
    pins = _pinned_prices(folder, source, before) if isinstance(source, FileSource) and source.pinned else {}
    return pins | _pinned_datasets(folder, protocol, before)


def _pinned_datasets(folder: Path, protocol: Protocol, before: Mapping[str, str]) -> dict[str, str]:
    """Hash each pinned dataset's file. As with prices, a clone that lacks it keeps the hash in `before`."""
    hashes = {}
    for name, dataset in protocol.datasets.items():
        if not dataset.pinned:
            continue
        recorded = recorded_name(dataset.file)
        if (folder / dataset.file).is_file():
            hashes[recorded] = file_sha256(folder / dataset.file)
        elif recorded in before:
            hashes[recorded] = before[recorded]
        else:
            raise DataError(
                f"Dataset {name} is pinned, and there is no {dataset.file} in {folder}.",
                'Put it there, or leave out "pinned" and give it with --data when you run.',
            )
    return hashes


def _pinned_prices(folder: Path, source: FileSource, before: Mapping[str, str]) -> dict[str, str]:
    """Hash each pinned file. A clone that lacks the prices can still be amended: they keep the hashes in `before`."""
    from prereg.marketdata.readers.data_files import price_files

    hashes: dict[str, str] = {}
    for name in source.pinned:
        known = {file: digest for file, digest in before.items() if PurePosixPath(file).is_relative_to(name)}
        if known and not (folder / name).exists():
            hashes |= known
        else:
            for path in price_files(folder / name, known):
                hashes[recorded_name(path.relative_to(folder).as_posix())] = file_sha256(path)
    return hashes
