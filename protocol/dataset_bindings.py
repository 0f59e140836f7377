"""Holds each dataset to the first values that a strategy was given, as prices are held."""

from prereg.protocol.ledger.deviations import Departure
from prereg.protocol.ledger.events import Retrieval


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
