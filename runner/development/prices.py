"""Reads the development window's prices, and keeps them in memory from one trial to the next."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from prereg.marketdata.bars import Bars
from prereg.marketdata.readers.data_files import price_files
from prereg.protocol.errors import IntegrityError
from prereg.protocol.folder import PRIVATE, file_sha256, read_if_present, write_atomically
from prereg.protocol.ledger.chain import parse_ledger
from prereg.protocol.ledger.events import Retrieval
from prereg.protocol.ledger.storage import MemoryLedger
from prereg.protocol.spec.datasets import Dataset
from prereg.protocol.spec.document import Protocol
from prereg.runner.prices import Prices
from prereg.strategies.features.names import dataset_requests, request_of

_DOWNLOADS = f"{PRIVATE}/development-downloads.jsonl"
"""A private ledger of downloads, by which a source finds its snapshot of the development window again."""
MOST_BARS_KEPT = 4


@dataclass
class PriceCache:
    """The bars that were last read, by all that decided them. The hashes of the files are part of that."""

    bars: dict[str, tuple[Bars, Retrieval]] = field(default_factory=dict)

    def keep(self, key: str, read: tuple[Bars, Retrieval]) -> None:
        """Add some bars, and forget the oldest if there are too many."""
        self.bars[key] = read
        if len(self.bars) > MOST_BARS_KEPT:
            del self.bars[next(iter(self.bars))]


@dataclass(frozen=True)
class Inputs:
    """What one command was given to read prices from."""

    paths: Mapping[str, tuple[Path, ...]]
    pinned: Mapping[str, str]
    """The SHA-256 of each file that the working protocol pins, by its path in the study."""
    session: object
    cache: PriceCache
    datasets: Mapping[str, Dataset]
    """The protocol's, whose files may also lie below a folder that was given."""

    @cached_property
    def contents(self) -> dict[str, list[tuple[str, str]]]:
        """By panel, the name and hash of each of its files."""
        files = {panel: self._files_in(paths) for panel, paths in self.paths.items()}
        hashes = {file: file_sha256(file) for file in {file for own in files.values() for file in own}}
        return {panel: [(name, hashes[file]) for file, name in own.items()] for panel, own in files.items()}

    def _files_in(self, paths: tuple[Path, ...]) -> dict[Path, str]:
        """The data files at or below these paths, each with its name from the given path down."""
        found = {}
        for path in paths:
            datasets = [path / name for each in self.datasets.values() for name in (each.file, Path(each.file).name)]
            for file in (*price_files(path), *filter(Path.is_file, datasets)):
                found[file] = str(file.relative_to(path.parent))
        return found


class DevelopmentPrices(Prices):
    """Prices for a protocol that has been moved to its development window."""

    def __init__(self, protocol: Protocol, log: MemoryLedger, inputs: Inputs) -> None:
        super().__init__(protocol, log, inputs.paths, inputs.pinned, inputs.session)
        self._inputs = inputs

    def read(self, panel: str, run: str) -> tuple[Bars, Retrieval]:
        """A panel's bars and their description. That names no file, since a file's hash covers later rows too."""
        bars, retrieval = self.read_in_full(panel, run)
        return bars, retrieval.model_copy(update={"run": run, "files": (), "datasets": (), "stand_in": False})

    def read_in_full(self, panel: str, run: str) -> tuple[Bars, Retrieval]:
        """A panel's bars and their whole description, which must not be published."""
        protocol = self.protocol
        inputs = self._inputs
        request = (panel, request_of(protocol, panel), dataset_requests(protocol, panel))
        key = repr((request, protocol.data, protocol.panels, protocol.datasets, inputs.contents[panel], inputs.pinned))
        if key not in inputs.cache.bars:
            self.check_available([panel])
            inputs.cache.keep(key, self._fetch_once(panel, run))
        return inputs.cache.bars[key]

    def _fetch_once(self, panel: str, run: str) -> tuple[Bars, Retrieval]:
        """Read from the source. A download is made once, and is described as it was then."""
        path = self.log.folder / _DOWNLOADS
        downloads = MemoryLedger(self.log.folder, self.log.clock)
        try:
            downloads.commit(parse_ledger(read_if_present(path) or b""))
        except IntegrityError:
            remedy = "Delete it. The development window will be downloaded again."
            raise IntegrityError(f"{_DOWNLOADS} is damaged.", remedy) from None
        inputs = self._inputs
        bars, retrieval = Prices(self.protocol, downloads, inputs.paths, inputs.pinned, inputs.session).read(panel, run)
        if retrieval.snapshot_sha256 is None:
            return bars, retrieval
        for entry in downloads.ledger.entries:
            if isinstance(entry.event, Retrieval) and entry.event.snapshot_sha256 == retrieval.snapshot_sha256:
                return bars, retrieval.model_copy(update={"origin": entry.event.origin})
        downloads.record(retrieval)
        write_atomically(path, downloads.ledger.content)
        return bars, retrieval
