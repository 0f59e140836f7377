"""Holds prices and datasets to the first values that a strategy was given. Those are said to bind."""

from dataclasses import dataclass

from prereg.protocol.ledger.deviations import Departure, of_other_prices
from prereg.protocol.ledger.events import Retrieval
from prereg.protocol.releases import Methods
from prereg.protocol.spec.sources import SOURCES


@dataclass(frozen=True)
class _FirstPrices:
    """The first answer to a request for prices. Every later answer is compared with it."""

    input_sha256: str
    bars_sha256: str
    retrieval: Retrieval
    methods: Methods

    def were_read_differently(self, later: Retrieval, methods: Methods) -> bool:
        """Whether `later` read the very same input, with another version of its reader."""
        reader = reader_of(later)
        return self.methods.get(reader) != methods.get(reader) and _input_of(self.retrieval) == _input_of(later)


def reader_of(retrieval: Retrieval) -> str:
    """The name of the method that read these prices. A rehearsal's simulated prices have none, so it is empty."""
    for kind, source in SOURCES.items():
        if retrieval.origin in source.origins:
            return f"reader.{kind}"
    return ""


def is_generated(retrieval: Retrieval) -> bool:
    """Whether the prices follow from the protocol alone. Nobody can choose them, but their last digits vary by CPU."""
    return any(retrieval.origin in source.origins and not source.real_market for source in SOURCES.values())


def _input_of(retrieval: Retrieval) -> object:
    """What the reader was given: a snapshot, files, or a generator's settings."""
    return retrieval.snapshot_sha256 or {file.sha256 for file in retrieval.files} or retrieval.provider


class PriceBindings:
    """The first answer to each request for prices, among the retrievals that it has been shown."""

    def __init__(self) -> None:
        self._first_prices: dict[str, _FirstPrices] = {}

    def read(self, retrieval: Retrieval, methods: Methods) -> list[Departure]:
        """Take in the ledger's next retrieval, made under these methods, and return how it departs from the first."""
        for answer in (retrieval.also_binds, retrieval):
            if retrieval.binds and answer is not None:
                bound = _FirstPrices(answer.input_sha256, answer.bars_sha256, retrieval, methods)
                self._first_prices.setdefault(answer.request_sha256, bound)
        first = self._first_prices.get(retrieval.request_sha256)
        if first is None or retrieval.bars_sha256 == first.bars_sha256:
            return []
        if first.were_read_differently(retrieval, methods):
            return []
        return [of_other_prices(retrieval, first.input_sha256, first.bars_sha256)]


class DatasetBindings:
    """The first answer to each request for a dataset, among the retrievals that it has been shown."""

    def __init__(self) -> None:
        self._first_values: dict[str, str] = {}

    def read(self, retrieval: Retrieval) -> list[Departure]:
        """Take in the ledger's next retrieval, and return how its datasets depart from the pinned or first ones."""
        panel = retrieval.panel
        departures = []
        for dataset in retrieval.datasets:
            for answer in (dataset.also_binds, dataset):
                if retrieval.binds and answer is not None:
                    self._first_values.setdefault(answer.request_sha256, answer.values_sha256)
            what = f"datasets.{dataset.name}"
            if dataset.stand_in:
                reason = "another file was given with --data"
                departures.append(Departure("stand_in", panel, what, "the pinned file", dataset.file, reason))
            first = self._first_values.get(dataset.request_sha256, dataset.values_sha256)
            if first != dataset.values_sha256:
                reason = "the dataset's values differ from those that were read first"
                departures.append(Departure("other_prices", panel, what, first, dataset.values_sha256, reason))
        return departures
