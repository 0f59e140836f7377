"""Puts back the frozen files that an export withheld, from among those that the auditor gives with `--data`."""

from collections.abc import Mapping
from functools import cache
from pathlib import Path, PurePosixPath

from prereg.artifacts.audit.ledger_checks import version_faults
from prereg.artifacts.audit.outcome import Doubt
from prereg.artifacts.bundle.contents import Bundle
from prereg.artifacts.export.withholding import Sources
from prereg.marketdata.readers.data_files import price_files
from prereg.protocol.errors import DataError, IntegrityError, UsageError
from prereg.protocol.folder import file_sha256, sha256
from prereg.protocol.plan import LARGEST_FROZEN_FILE_BYTES, Plan, runs_user_code
from prereg.protocol.spec.strategies import Strategy, TapeStrategy, each_specification

PathsByPanel = Mapping[str, tuple[Path, ...]]


def with_withheld_files(bundle: Bundle, paths: PathsByPanel) -> tuple[Bundle, PathsByPanel]:
    """The bundle with each withheld file that is among `paths`, and the paths that are left for prices and datasets.

    Raises:
        UsageError: A file that was given by a withheld file's name has another hash.
        IntegrityError: The files show that an amendment misstates what it changed.
    """
    if not bundle.withheld:
        return bundle, paths
    finder = _Finder(bundle)
    remaining_of = cache(finder.search)
    remaining = {panel: tuple(rest for path in given for rest in remaining_of(path)) for panel, given in paths.items()}
    restored = bundle.with_frozen_files(lambda file: finder.found.get(file.sha256, file.content))
    faults = [fault for fault in version_faults(restored) if not isinstance(fault, Doubt)]
    if faults:
        raise IntegrityError("\n  ".join(["With its withheld files, the bundle fails its audit:", *faults]))
    return restored, remaining


class _Finder:
    """Collects withheld files by their hashes, whatever they are now called."""

    def __init__(self, bundle: Bundle) -> None:
        self._wanted = set(bundle.withheld.values())
        self._names = {PurePosixPath(path).name for path in bundle.withheld}
        self._sources = Sources.of(bundle)
        self.found: dict[str, bytes] = {}

    def search(self, given: Path) -> list[Path]:
        """Keep the withheld files at or below a path. Returns the paths to read prices and datasets from instead."""
        files = [path for path in (given, *given.rglob("*")) if path.is_file()]
        taken = {path for path in files if self._take(path)}
        if taken:
            return _without(given, taken)
        has_withheld_name = given.name in self._names and given.name.lower() not in self._sources.names
        if has_withheld_name and given.is_file() and file_sha256(given) not in self._sources.hashes:
            raise UsageError(
                f"{given} is not the {given.name} that the author froze: its SHA-256 differs.",
                "Get the very same bytes, line endings too, or leave it out.",
            )
        return [given]

    def _take(self, path: Path) -> bool:
        """Keep a file if it is a withheld one. Returns whether it is only that, and supplied no prices or dataset."""
        if path.stat().st_size > LARGEST_FROZEN_FILE_BYTES:
            return False
        content = path.read_bytes()
        digest = sha256(content)
        if digest not in self._wanted:
            return False
        self.found[digest] = content
        return digest not in self._sources.hashes


def _without(given: Path, taken: set[Path]) -> list[Path]:
    """The paths that stand for the data files of `given`, less those that were taken."""
    if given in taken:
        return []
    try:
        data_files = price_files(given)
    except DataError:
        return []  # The folder holds no data file at all, such as one of code.
    if taken.isdisjoint(data_files):
        return [given]
    if any(path.parent != given for path in data_files):
        raise UsageError(f"{given} holds both partitions and withheld files.", "Move the withheld files elsewhere.")
    return [path for path in data_files if path not in taken]


def lacked_by_code(plan: Plan) -> list[str]:
    """The withheld files without which none of the user's Python is run, since any of it may import or open them."""
    return [name for name in plan.code_hashes if name in plan.withheld]


def lacked_by_strategy(plan: Plan, strategy: Strategy) -> list[str]:
    """The withheld files without which a strategy cannot decide again."""
    if isinstance(strategy, TapeStrategy):
        tapes = {each.file for each in each_specification(strategy) if isinstance(each, TapeStrategy)}
        return sorted(tapes & plan.withheld.keys())
    return lacked_by_code(plan) if runs_user_code(plan.protocol, strategy) else []


def how_to_supply(names: list[str]) -> str:
    """Two sentences that name withheld files, and say what to do about them."""
    return f"Withheld from the bundle: {', '.join(names)}. Get that from the author, and add it with --data."
