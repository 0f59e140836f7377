"""Chooses where each panel's prices come from, and makes the ledger entry that describes them.

A panel is one universe of assets. Its prices come from the source that the protocol registers, except that a rehearsal
simulates them, and that files given with `--data` stand in for any source.

The ledger entry holds a binding: the hash of the request, with the hashes of the prices that answered it. The first
binding of a request is the one that counts, so an author cannot try several sets of prices and keep the best result.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from prereg.marketdata.bars import Bars, Request
from prereg.marketdata.canonical import all_fields_sha256, canonical_sha256
from prereg.marketdata.datasets import Records
from prereg.marketdata.readers.series import Series
from prereg.marketdata.sources import all_series, files, interface, simulated, simulated_datasets
from prereg.marketdata.sources.interface import FetchContext, Fetched
from prereg.marketdata.sources.price_files import PriceFiles
from prereg.marketdata.sources.simulated import Simulation
from prereg.protocol.comparisons import numbers_compared
from prereg.protocol.errors import DataError
from prereg.protocol.folder import file_sha256
from prereg.protocol.ledger import events
from prereg.protocol.ledger.storage import MemoryLedger
from prereg.protocol.spec.data import ALL
from prereg.protocol.spec.document import Protocol
from prereg.protocol.spec.frequency import period_end
from prereg.protocol.spec.sources import FileSource
from prereg.protocol.universe import other_series, with_assets
from prereg.protocol.validation.costs import unmatched_symbols
from prereg.runner.datasets import Datasets
from prereg.strategies.features.names import dataset_requests, request_of

_LONGEST_HOLIDAY = np.timedelta64(10, "D")


class Prices:
    """One run's access to prices, and to the datasets that are read with them.

    Args:
        protocol: The protocol as it is run.
        log: The study's ledger, in which a source may record its downloads.
        paths: For every panel, the files or folders that were given with `--data`. There may be none.
        pinned: The SHA-256 of each price or dataset file that the freeze recorded, by its path in the study.
        session: An HTTP session for a source to download with.
        simulations: For a rehearsal, each panel's market to simulate.
    """

    def __init__(
        self,
        protocol: Protocol,
        log: MemoryLedger,
        paths: Mapping[str, tuple[Path, ...]],
        pinned: Mapping[str, str],
        session: object | None = None,
        simulations: Mapping[str, Simulation] | None = None,
    ) -> None:
        self.protocol = protocol
        self.log = log
        self.registered: Protocol | None = None
        """The frozen protocol, if this run explores a variant of it and may read all of its window."""
        self._files = PriceFiles(protocol, log.folder, paths, pinned)
        self._datasets = Datasets(protocol, log.folder, paths, pinned)
        self._paths = paths
        self._session = session
        self._simulations = simulations

    def under(self, protocol: Protocol, pinned: Mapping[str, str]) -> "Prices":
        """The same files and session, read as an earlier version of the study asked for them."""
        return Prices(protocol, self.log, self._paths, pinned, self._session)

    def check_available(self, panels: Sequence[str]) -> None:
        """Refuse to start without the files that these panels need."""
        if self._simulations is not None:
            return
        for panel in panels:
            if isinstance(self.protocol.data.source, FileSource):
                self._files.check_available(panel)
            self._datasets.check_available(panel)

    def check_not_frozen(self, frozen: Mapping[str, bytes]) -> None:
        """Refuse price files that are also among the study's frozen files, which a strategy's code can open."""
        self._files.check_not_frozen(frozen)

    def files(self) -> list[Path]:
        """Every path that was given with `--data`."""
        return self._files.all_given()

    @property
    def off_limits(self) -> tuple[Path, ...]:
        """What the user's code may not open: the study's folder, and those paths."""
        return (self.log.folder, *self.files())

    def file_hashes(self) -> set[str]:
        """The SHA-256 of every file that was given with `--data`, or that lies in a folder given so."""
        paths = [path for given in self.files() for path in (given, *given.rglob("*"))]
        return {file_sha256(path) for path in paths if path.is_file()}

    def as_written(self, panel: str) -> dict[str, list[Series]]:
        """The series of each of a panel's priced symbols, as the files given with `--data` write them."""
        if not self._files.given[panel]:
            return {}
        request = request_of(self._with_assets(self.protocol, panel), panel)
        pieces = self._files.catalog(panel).pieces(request)
        return {symbol: own for symbol, own in pieces.items() if symbol not in request.rates}

    def release(self) -> None:
        """Free the memory of the files, once every panel has been read."""
        self._files.release()

    def read(self, panel: str, run: str) -> tuple[Bars, events.Retrieval]:
        """A panel's bars with its datasets, and the entry that describes them, which the caller adds to the ledger."""
        listed = self._with_assets(self.protocol, panel)
        self._check_cost_symbols(panel)
        datasets, dataset_reads = self._read_datasets(listed, panel)
        context = FetchContext(listed, panel, run, self.log, self._files, self._session)
        fetched = self._fetch(_listed_request(self.protocol, listed, panel), context)
        request = request_of(self.protocol, panel)
        provenance = fetched.provenance
        also_binds = self._registered_binding(panel, request) if provenance.origin in FileSource.origins else None
        binding = _binding(request, fetched.bars)
        retrieval = events.Retrieval(
            run=run,
            panel=panel,
            request_sha256=binding.request_sha256,
            input_sha256=binding.input_sha256,
            bars_sha256=binding.bars_sha256,
            origin=provenance.origin,
            stand_in=provenance.stand_in,
            provider=dict(provenance.provider),
            files=provenance.files,
            snapshot_sha256=provenance.snapshot_sha256,
            also_binds=also_binds,
            datasets=dataset_reads,
        )
        return replace(fetched.bars, datasets=datasets), retrieval

    def _with_assets(self, protocol: Protocol, panel: str) -> Protocol:
        """The protocol in which a panel that takes `all` lists what that comes to."""
        if protocol.panels[panel].symbols != ALL:
            return protocol
        if self._simulations is not None:
            return with_assets(protocol, panel, all_series.simulated_assets(self._simulations[panel].assets))
        data = protocol.data
        assets = all_series.assets_in(self._files.catalog(panel), other_series(protocol), data.start, data.end)
        return with_assets(protocol, panel, assets)

    def _check_cost_symbols(self, panel: str) -> None:
        """Refuse a cost for a symbol that is no asset. Where a panel takes `all`, only its files can show that."""
        if self.protocol.panels[panel].symbols != ALL or self._simulations is not None:
            return
        in_files = {series.symbol for file in self._files.catalog(panel).files for series in file.series}
        fault = next(unmatched_symbols(self.protocol, sorted(in_files - other_series(self.protocol))), None)
        if fault:
            raise DataError(fault, f"Spell it as the files of {panel} do, or take it out.")

    def _read_datasets(self, listed: Protocol, panel: str) -> tuple[dict[str, Records], tuple[events.DatasetRead, ...]]:
        if self._simulations is None:
            return self._datasets.read(panel, self.registered, self._with_assets)
        simulated_records = {}
        for name, request in dataset_requests(listed, panel).items():
            compared = numbers_compared(listed, panel, name)
            simulated_records[name] = simulated_datasets.simulate(
                request, listed.data.start, self._simulations[panel].seed, compared
            )
        return simulated_records, ()

    def _fetch(self, request: Request, context: FetchContext) -> Fetched:
        source = self.protocol.data.source
        if self._simulations is not None:
            return simulated.rehearse(source, request, context, self._simulations[context.panel])
        if self._files.given[context.panel]:
            return files.fetch(source, request, context)
        return interface.fetch(source, request, context)

    def _registered_binding(self, panel: str, explored: Request) -> events.Binding | None:
        """The binding of the registered request, if an exploration asked for something else from files that answer it.

        Exploring other dates or symbols is a look at these files too, so the registered run is held to them.
        """
        frozen = self.registered
        if frozen is None or panel not in frozen.panels or not isinstance(frozen.data.source, FileSource):
            return None
        registered = request_of(frozen, panel)
        if self._files.pinned or registered == explored or frozen.data.reading != self.protocol.data.reading:
            return None
        try:
            bars = self._files.catalog(panel).select(_listed_request(frozen, self._with_assets(frozen, panel), panel))
        except DataError:
            return None
        # A file that covers only the shorter, explored window is not the one that the registered run was going to use.
        ends_early = bars.dates[-1] < np.datetime64(registered.end) - _LONGEST_HOLIDAY
        if ends_early and explored.end < registered.end:
            return None
        first_row = period_end(registered.start, registered.frequency)
        starts_late = bars.dates[0] > np.datetime64(first_row) + _LONGEST_HOLIDAY
        if starts_late and explored.start > registered.start:
            return None
        return _binding(registered, bars)


def _listed_request(protocol: Protocol, listed: Protocol, panel: str) -> Request:
    """What to ask a source for. Of the series that `all` comes to, one may prove to have no price, only a delisting."""
    request = request_of(listed, panel)
    if protocol.panels[panel].symbols != ALL:
        return request
    return replace(request, may_be_absent=listed.panels[panel].listed_symbols)


def _binding(request: Request, bars: Bars) -> events.Binding:
    closes_sha256 = canonical_sha256(bars)
    bars_sha256 = all_fields_sha256(bars, closes_sha256)
    return events.Binding(request_sha256=request.sha256, input_sha256=closes_sha256, bars_sha256=bars_sha256)
