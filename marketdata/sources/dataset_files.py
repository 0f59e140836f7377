"""Finds the file of each dataset: among those given with `--data`, or in the study's folder if it is pinned."""

from collections.abc import Mapping, Sequence
from pathlib import Path, PurePosixPath

from prereg.protocol.errors import DataError, UsageError
from prereg.protocol.file_names import recorded_name
from prereg.protocol.spec.datasets import Dataset
from prereg.protocol.spec.document import Protocol
from prereg.protocol.spec.reading import settings_for
from prereg.protocol.spec.sources import FileSource


def given_file(dataset: Dataset, paths: Sequence[Path]) -> Path | None:
    """Return a dataset's file, if it is one of the paths or lies in one of them."""
    found = {path.resolve(): path for path in _candidates(dataset, paths)}
    if len(found) > 1:
        raise DataError(f"{' and '.join(map(str, found.values()))} could each be {dataset.file}.", "Give one of them.")
    return next(iter(found.values()), None)


def _candidates(dataset: Dataset, paths: Sequence[Path]) -> list[Path]:
    inside = [path / name for path in paths for name in (dataset.file, dataset.file_name)]
    return [path for path in (*paths, *inside) if path.name == dataset.file_name and path.is_file()]


def find_file(name: str, dataset: Dataset, paths: Sequence[Path], folder: Path, pinned: Mapping[str, str]) -> Path:
    """Return the file to read for the dataset `name`. One that was given takes the place of a pinned one."""
    given = given_file(dataset, paths)
    if given:
        return given
    if pinned_sha256(dataset, pinned) is None:
        raise UsageError(
            f"Dataset {name} is read from a file named {dataset.file_name}.", "Give it with a further --data PATH."
        )
    if not (folder / dataset.file).is_file():
        raise DataError(f"The pinned dataset file {dataset.file} is absent.", "Put it back, or give it with --data.")
    return folder / dataset.file


def pinned_sha256(dataset: Dataset, pinned: Mapping[str, str]) -> str | None:
    """Return the hash that a lock's pins hold for a dataset, if it is pinned."""
    return pinned.get(recorded_name(dataset.file)) if dataset.pinned else None


def names_without_prices(protocol: Protocol) -> set[str]:
    """Return the names of the datasets' files that supply no prices: those to which no `price_column` applies."""
    names = {dataset.file_name for dataset in protocol.datasets.values()}
    return {name for name in names if not settings_for(name, protocol.data.reading).price_column}


def price_pins(protocol: Protocol, pinned: Mapping[str, str]) -> Mapping[str, str]:
    """Return those of a lock's pins that are of prices."""
    if not protocol.datasets:
        return pinned
    source = protocol.data.source
    entries = source.pinned if isinstance(source, FileSource) else ()
    without_prices = names_without_prices(protocol)
    pins = dict(pinned)
    for dataset in protocol.datasets.values():
        if not any(PurePosixPath(dataset.file).is_relative_to(entry) for entry in entries):
            pins.pop(recorded_name(dataset.file), None)
    return {name: digest for name, digest in pins.items() if PurePosixPath(name).name not in without_prices}
