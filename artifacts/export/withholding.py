"""Decides which of a study's frozen files an export holds. The others go as hashes."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import Self

from prereg.artifacts.bundle.contents import Bundle, FrozenFile
from prereg.artifacts.bundle.withheld import hashes_by_line_endings
from prereg.artifacts.export.data_copies import suspicion
from prereg.protocol.errors import UsageError, suggestion
from prereg.protocol.folder import PROSE, PROTOCOL
from prereg.protocol.ledger.chain import Ledger
from prereg.protocol.ledger.events import Retrieval
from prereg.protocol.lock import FrozenVersion, is_data_file
from prereg.protocol.plan import Plan
from prereg.protocol.typed_tables import holds_table


@dataclass(frozen=True)
class Sources:
    """The files that a study pinned or read as prices or as datasets, in any version, run or exploration."""

    hashes: frozenset[str]
    names: frozenset[str]
    """Without their folders, and in lower case."""

    @classmethod
    def of(cls, bundle: Bundle, other_ledgers: Iterable[Ledger] = ()) -> Self:
        """Those that a bundle tells of. `other_ledgers` may know of files that were read after it was written."""
        plans = (*bundle.frozen_plans, bundle.plan)
        return cls.named_in(bundle.versions, plans, (bundle.state.ledger, *other_ledgers))

    @classmethod
    def named_in(cls, versions: Iterable[FrozenVersion], plans: Iterable[Plan], ledgers: Iterable[Ledger]) -> Self:
        """Those that these locks, protocols and ledgers tell of."""
        files = [pinned for version in versions for pinned in version.lock.pinned_prices.items()]
        canonical = set()
        for ledger in ledgers:
            for entry in ledger.entries:
                if isinstance(entry.event, Retrieval):
                    files += [(file.name, file.sha256) for file in entry.event.files]
                    files += [(dataset.file, dataset.sha256) for dataset in entry.event.datasets]
                    canonical |= {entry.event.input_sha256, entry.event.snapshot_sha256 or ""}
        names = [name for name, _ in files]
        for plan in plans:
            names += [dataset.file for dataset in plan.protocol.datasets.values()]
        return cls(frozenset(canonical | {digest for _, digest in files}), frozenset(map(_bare_name, names)))

    def __contains__(self, file: FrozenFile) -> bool:
        """A copy with other line endings counts too, and so does a namesake, which is likely an earlier download."""
        if file.name in (PROTOCOL, PROSE):
            return False
        if file.sha256 in self.hashes or _bare_name(file.name) in self.names:
            return True
        return file.content is not None and not self.hashes.isdisjoint(hashes_by_line_endings(file.content))


def _bare_name(name: str) -> str:
    return PurePosixPath(name).name.lower()


def goes_unasked(file: FrozenFile, sources: Sources, *, withhold_code: bool) -> bool:
    """Whether an export holds a file that `--include` does not name: the protocol, the prose, and code."""
    if file.name in (PROTOCOL, PROSE):
        return True
    return not (file in sources or is_data_file(file.name) or withhold_code or holds_table(file.content or b""))


def for_export(bundle: Bundle, sources: Sources, include: Collection[str], *, withhold_code: bool) -> Bundle:
    """The bundle with only those frozen files that may leave the author's machine.

    Args:
        bundle: All that there is to export, with any daily series: they show a copy of the prices for what it is.
        sources: The files that never leave.
        include: Paths in the study of further files to hold, or of folders of them.
        withhold_code: Whether Python files go as hashes too, unless `include` names them.

    Raises:
        UsageError: `include` names something that is not frozen, or that cannot be exported.
    """
    included = {file.name for path in include for file in _named_by(path, bundle, sources)}

    def is_shipped(file: FrozenFile) -> bool:
        if file.name in included:
            return file not in sources
        whole = file._replace(content=held.get((file.name, file.sha256)))
        return goes_unasked(whole, sources, withhold_code=withhold_code)

    # A run's own bundle may lack a file that the study's frozen copy supplies.
    held = {(file.name, file.sha256): file.content for file in bundle.frozen_files if file.content is not None}
    return bundle.with_frozen_files(
        lambda file: held.get((file.name, file.sha256), file.content) if is_shipped(file) else None
    )


def _named_by(path: str, bundle: Bundle, sources: Sources) -> list[FrozenFile]:
    """Every version of the frozen file at this path, or of each one in this folder."""
    wanted = PurePosixPath(path.replace("\\", "/"))
    files = [file for file in bundle.frozen_files if PurePosixPath(file.name).is_relative_to(wanted)]
    if not files or not path:
        names = dict.fromkeys(file.name for file in bundle.frozen_files)
        raise UsageError(
            f"There is no frozen file {path!r} to include.{suggestion(path, names)}",
            "Give its path in the study, as the protocol declares it. Prices and datasets are never exported.",
        )
    for file in files:
        if file in sources:
            raise UsageError(
                f"{file.name} has the content or the name of a file of prices or a dataset, so no export may hold it.",
                "Leave it out of --include. The export holds its hash, and still passes its audit.",
            )
        if file.content is None:
            raise UsageError(f"This bundle holds only the hash of {file.name}.", "Export from the study.")
        reason = suspicion(file.name, file.content, bundle) if is_data_file(file.name) else None
        if reason:
            raise UsageError(
                f"{file.name} {reason}, so no export may hold it.",
                "Leave it out of --include. The export holds its hash, and an auditor can give the file with --data.",
            )
    return files
