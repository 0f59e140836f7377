"""Reads a panel's datasets from their files, and describes them for the ledger. They bind as `prices.py` explains."""

from collections.abc import Callable, Mapping
from pathlib import Path

import numpy as np

from prereg.marketdata import limits
from prereg.marketdata.datasets import DatasetRequest, Records
from prereg.marketdata.readers.datasets import read_dataset
from prereg.marketdata.sources.dataset_files import find_file, given_file, pinned_sha256
from prereg.protocol.errors import DataError, IntegrityError
from prereg.protocol.folder import sha256
from prereg.protocol.ledger.events import DatasetBinding, DatasetRead
from prereg.protocol.spec.document import Protocol
from prereg.strategies.features.names import dataset_requests

WithAssets = Callable[[Protocol, str], Protocol]
"""Returns a protocol in which one panel lists its assets, even if it takes `all`."""


class Datasets:
    """One run's access to datasets.

    Args:
        protocol: The protocol as it is run.
        folder: The study's folder.
        paths: For every panel, the files or folders that were given with `--data`.
        pinned: The SHA-256 of each file that the freeze recorded, by its path in the study.
    """

    def __init__(
        self, protocol: Protocol, folder: Path, paths: Mapping[str, tuple[Path, ...]], pinned: Mapping[str, str]
    ) -> None:
        self._protocol = protocol
        self._folder = folder
        self._paths = paths
        self._pinned = pinned

    def check_available(self, panel: str) -> None:
        """Refuse to start without the files of a panel's datasets."""
        for request in dataset_requests(self._protocol, panel).values():
            self._file(panel, request)

    def read(
        self, panel: str, registered: Protocol | None, with_assets: WithAssets
    ) -> tuple[dict[str, Records], tuple[DatasetRead, ...]]:
        """A panel's datasets by name, and what the ledger keeps of them.

        Args:
            panel: The panel.
            registered: The frozen protocol, if this run explores a variant of it and may read all of its window.
            with_assets: Finds the panel's assets.
        """
        records = {}
        reads = []
        listed_requests = dataset_requests(with_assets(self._protocol, panel), panel) if self._protocol.datasets else {}
        for name, request in dataset_requests(self._protocol, panel).items():
            dataset = request.dataset
            path = self._file(panel, request)
            limits.FILE_BYTES.check(path.stat().st_size, dataset.file_name)
            content = path.read_bytes()
            digest = sha256(content)
            stand_in = pinned_sha256(dataset, self._pinned) not in (None, digest)
            if stand_in and not given_file(dataset, self._paths[panel]):
                raise IntegrityError("A pinned dataset file changed while the study was running.")
            records[name] = read_dataset(content, listed_requests[name], self._protocol.data.reading)
            read = DatasetRead(
                request_sha256=request.sha256,
                values_sha256=records[name].sha256,
                name=name,
                file=dataset.file_name,
                sha256=digest,
                stand_in=stand_in,
                also_binds=_registered_binding(registered, panel, request, content, with_assets)
                if registered
                else None,
            )
            reads.append(read)
        return records, tuple(reads)

    def _file(self, panel: str, request: DatasetRequest) -> Path:
        return find_file(request.name, request.dataset, self._paths[panel], self._folder, self._pinned)


def _registered_binding(
    frozen: Protocol, panel: str, explored: DatasetRequest, content: bytes, with_assets: WithAssets
) -> DatasetBinding | None:
    """The binding of the registered request, if an exploration asked for something else from a file that answers it."""
    requests = dataset_requests(frozen, panel) if panel in frozen.panels else {}
    # Giving the dataset another name, or its file, does not make it another look.
    by_file = {request.dataset.file_name: request for request in requests.values()}
    registered = requests.get(explored.name) or by_file.get(explored.dataset.file_name)
    if registered is None or registered.dataset.pinned or registered.sha256 == explored.sha256:
        return None
    try:
        listed_request = dataset_requests(with_assets(frozen, panel), panel)[registered.name]
        records = read_dataset(content, listed_request, frozen.data.reading)
    except DataError:
        return None
    # A file that covers only the shorter, explored window is not the one that the registered run was going to use.
    if explored.end < registered.end and records.dates.max() <= np.datetime64(explored.end):
        return None
    return DatasetBinding(request_sha256=registered.sha256, values_sha256=records.sha256)
