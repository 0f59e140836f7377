"""Gets each panel's prices from where the protocol says, and describes them for the ledger."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from os import PathLike
from pathlib import Path, PurePosixPath

import numpy as np

from prereg.marketdata.bars import Bars, Request
from prereg.marketdata.canonical import canonical_sha256
from prereg.marketdata.readers.catalog import Catalog, price_files, read_files
from prereg.marketdata.sources import snapshot, yahoo
from prereg.marketdata.sources.simulated import simulate
from prereg.protocol.errors import DataError, IntegrityError, UsageError, suggestion
from prereg.protocol.folder import PRIVATE, read_if_present, sha256, write_atomically
from prereg.protocol.ledger import events
from prereg.protocol.ledger.storage import MemoryLedger
from prereg.protocol.spec.data import RateCash
from prereg.protocol.spec.document import Protocol
from prereg.protocol.spec.sources import FileSource, RandomWalkSource
from prereg.strategies.features.names import request_of

Paths = str | PathLike[str] | Sequence[str | PathLike[str]]
Data = Paths | Mapping[str, Paths] | None
"""Price files or folders for every panel; strings of the form `PANEL=PATH`; or a mapping from panel to paths."""
_LONGEST_HOLIDAY = np.timedelta64(10, "D")


@dataclass(frozen=True)
class Simulation:
    """What a rehearsal assumes of the market."""

    annual_volatility: float = 0.2
    correlation: float = 0.5
    seed: int = 0

    def __post_init__(self) -> None:
        if not (0 < self.annual_volatility <= 2 and 0 <= self.correlation < 1 and self.seed >= 0):
            raise UsageError(
                "Expected a volatility above 0 and up to 2, a correlation from 0 to below 1, and a seed from 0."
            )


def paths_by_panel(data: Data, protocol: Protocol) -> dict[str, tuple[Path, ...]]:
    """A panel's own paths if it was given any, or else those given for all."""
    own: dict[str, list[Path]] = {}
    for panel, paths in data.items() if isinstance(data, Mapping) else [("", () if data is None else data)]:
        if not isinstance(paths, str | PathLike | Sequence):
            found = f"`data` takes paths, whose bytes can be hashed; found {type(paths).__name__}."
            raise UsageError(found, 'Save the prices first, as with frame.to_parquet("prices.parquet").')
        for path in [paths] if isinstance(paths, str | PathLike) else paths:
            name, equals, rest = str(path).partition("=")
            if not panel and equals and (name in protocol.panels or (name.isidentifier() and not Path(path).exists())):
                own.setdefault(name, []).append(Path(rest).expanduser().absolute())
            else:
                own.setdefault(panel, []).append(Path(path).expanduser().absolute())
    check_panels([name for name in own if name], protocol)
    for path in (path for paths in own.values() for path in paths if not path.exists()):
        raise DataError(f"{path} does not exist.", "Give the path of a price file, or of a folder of them.")
    return {name: tuple(own.get(name, own.get("", ()))) for name in protocol.panels}


def check_panels(names: Sequence[str], protocol: Protocol) -> None:
    """Refuse a panel that the protocol does not have."""
    for name in (name for name in names if name not in protocol.panels):
        known = ", ".join(protocol.panels)
        raise UsageError(
            f"There is no panel {name!r}.{suggestion(name, protocol.panels)}", f"The protocol has: {known}."
        )


class Prices:
    """One run's access to prices. A set of files is read once, however many panels it serves."""

    def __init__(
        self,
        protocol: Protocol,
        log: MemoryLedger,
        paths: Mapping[str, tuple[Path, ...]],
        pinned: Mapping[str, str],
        session: object | None = None,
        simulation: Simulation | None = None,
    ) -> None:
        self.protocol, self.log, self.paths, self.pinned = protocol, log, paths, pinned
        self.session, self.simulation = session, simulation
        self.registered: Protocol | None = None
        """The frozen protocol, when an exploration may read all of its window."""
        self._catalogs: dict[tuple[Path, ...], Catalog] = {}

    def check_available(self, panels: Sequence[str]) -> None:
        """Refuse to start without the files that a panel needs."""
        if isinstance(self.protocol.data.source, FileSource) and not self.simulation:
            for panel in (panel for panel in panels if not self.paths[panel]):
                if not self.pinned:
                    raise UsageError(f"Panel {panel} takes its prices from files.", "Give them with --data PATH.")
                for name in (name for name in self.pinned if not (self.log.folder / name).is_file()):
                    raise DataError(f"The pinned price file {name} is absent.", "Put it back, or give it with --data.")

    def check_not_frozen(self, frozen: Mapping[str, bytes]) -> None:
        """Refuse price files that the study also declares: its code would see the future, and bundles hold them."""
        sizes = {len(content) for content in frozen.values()}
        alike = [file for path in self.files() for file in price_files(path) if file.stat().st_size in sizes]
        for file in alike:
            for name in (name for name, content in frozen.items() if content == file.read_bytes()):
                raise DataError(
                    f"{file} is frozen with the study as {name}, so it cannot also supply the prices.",
                    "A strategy gets prices from `history` alone. Amend the protocol to leave the file out.",
                )

    def read(self, panel: str, run: str) -> tuple[Bars, events.Retrieval]:
        """A panel's bars, and the entry that describes them."""
        request, source = request_of(self.protocol, panel), self.protocol.data.source
        asked = request.sha256
        described: dict[str, object] = {"stand_in": False, "provider": {}, "files": (), "snapshot_sha256": None}
        if self.simulation or (isinstance(source, RandomWalkSource) and not self.paths[panel]):
            bars = self._simulated(panel, request, described)
        elif self.paths[panel] or isinstance(source, FileSource):
            bars = self._from_files(panel, request, described)
        else:
            bars = self._from_provider(request, asked, run, described)
        digests = dict(_binding(request, bars))
        return bars, events.Retrieval.model_validate({"run": run, "panel": panel, **digests, **described})

    def files(self) -> list[Path]:
        """Everything that was given with `--data`."""
        return sorted({path.resolve() for paths in self.paths.values() for path in paths})

    def release(self) -> None:
        """Free the files, once every panel has been read."""
        self._catalogs.clear()

    def _simulated(self, panel: str, request: Request, described: dict[str, object]) -> Bars:
        source, year, cash = (
            self.protocol.data.source,
            self.protocol.data.sessions_per_year,
            self.protocol.panels[panel].cash,
        )
        if isinstance(source, RandomWalkSource):
            stream, volatility, correlation = [source.seed], source.daily_volatility, 0.0
            if self.simulation:
                stream.append(self.simulation.seed + 1)
        else:
            assert self.simulation is not None
            stream, correlation = [self.simulation.seed], self.simulation.correlation
            volatility = self.simulation.annual_volatility / year**0.5
        described["origin"] = "simulated" if self.simulation else "random_walk"
        described["provider"] = {
            "daily_volatility": f"{volatility:.6g}",
            "correlation": f"{correlation:g}",
            "seed": str(stream),
        }
        return simulate(
            request,
            np.random.default_rng([*stream, *panel.encode()]),
            daily_volatility=volatility,
            correlation=correlation,
            sessions_per_year=year,
            cash=cash if isinstance(cash, str) else None,
            rate_scale=100 if isinstance(cash, RateCash) and cash.unit == "percent" else 1,
        )

    def _from_files(self, panel: str, request: Request, described: dict[str, object]) -> Bars:
        paths = self.paths[panel] or tuple(self.log.folder / name for name in self.pinned)
        if paths not in self._catalogs:
            rates = [each.cash.symbol for each in self.protocol.panels.values() if isinstance(each.cash, RateCash)]
            self._catalogs[paths] = read_files(paths, self.protocol.data.reading, rates)
        catalog = self._catalogs[paths]
        bars, files = catalog.select(request), catalog.sources(request)
        unpinned = bool(self.pinned) and not {file.sha256 for file in files} <= set(self.pinned.values())
        if unpinned and not self.paths[panel]:
            raise IntegrityError("A pinned price file changed while the study was running.")
        if self.pinned and not unpinned:
            self._check_all_pinned(catalog)
        described["also_binds"] = self._registered_binding(panel, request, catalog)
        described["origin"] = "files"
        described["files"] = tuple(events.SourceFile(**asdict(file)) for file in files)
        described["stand_in"] = unpinned or not isinstance(self.protocol.data.source, FileSource)
        return bars

    def _check_all_pinned(self, catalog: Catalog) -> None:
        """Leaving out one pinned file, or swapping the names of two, would give other prices under the same hashes."""
        given = {(file.name, file.sha256) for file in catalog.files}
        for name, digest in self.pinned.items() if len(self.pinned) > 1 else ():
            if (PurePosixPath(name).name, digest) not in given:
                raise DataError(
                    f"The files given are pinned ones, but {name} is not among them under its own name.",
                    "Give every pinned file, named as it was at the freeze.",
                    "only some of the pinned files were given",
                )

    def _registered_binding(self, panel: str, request: Request, catalog: Catalog) -> events.Binding | None:
        """Exploring other dates or symbols is a look at these files too, so the registered run is held to them."""
        frozen = self.registered
        if frozen is None or panel not in frozen.panels or not isinstance(frozen.data.source, FileSource):
            return None
        registered = request_of(frozen, panel)
        if self.pinned or registered == request or frozen.data.reading != self.protocol.data.reading:
            return None
        try:
            bars = catalog.select(registered)
        except DataError:
            return None
        # A file that stops well short of the registered window is not the one that the run was going to use.
        short = bars.dates[-1] < np.datetime64(registered.end) - _LONGEST_HOLIDAY
        late = bars.dates[0] > np.datetime64(registered.start) + _LONGEST_HOLIDAY
        return (
            None
            if (short and request.end < registered.end) or (late and request.start > registered.start)
            else _binding(registered, bars)
        )

    def _from_provider(self, request: Request, asked: str, run: str, described: dict[str, object]) -> Bars:
        folder = self.log.folder / PRIVATE
        earlier = [
            entry.event for entry in self.log.ledger.entries if getattr(entry.event, "request_sha256", "") == asked
        ]
        for event in earlier:
            if isinstance(event, events.Retrieval) and (content := read_snapshot(self.log.folder, event)):
                described.update(origin="snapshot", provider=event.provider, snapshot_sha256=event.snapshot_sha256)
                return snapshot.load(content)
        bars = yahoo.retrieve(
            request,
            folder / "provider",
            lambda attempt: self.log.record(events.Request(run=run, request_sha256=asked, **asdict(attempt))),
            self.session,
            finished={e.symbol: e.sha256 for e in earlier if isinstance(e, events.Request) and e.sha256},
        )
        content = snapshot.dump(bars)
        write_atomically(folder / "snapshots" / f"{sha256(content)}.bars", content)
        provider = yahoo.describe(request) | {"terms": yahoo.PROVIDER_TERMS}
        described.update(origin="yfinance", provider=provider, snapshot_sha256=sha256(content))
        return bars


def _binding(request: Request, bars: Bars) -> events.Binding:
    closes = canonical_sha256(bars)
    others = [sha256(_comparable(bars.fields[field]).data) for field in sorted(bars.fields) if field != "close"]
    everything = sha256(" ".join([closes, *others]).encode())
    return events.Binding(request_sha256=request.sha256, input_sha256=closes, bars_sha256=everything)


def _comparable(values: np.ndarray) -> np.ndarray:
    """With one bit pattern for NaN, which has many."""
    return np.ascontiguousarray(np.where(np.isnan(values), -1.0, values + 0.0), dtype="<f8")


def read_snapshot(folder: Path, retrieval: events.Retrieval) -> bytes | None:
    """The snapshot that a retrieval left, unless it is absent. One that was edited is refused."""
    name = f"{PRIVATE}/snapshots/{retrieval.snapshot_sha256}.bars"
    content = read_if_present(folder / name)
    if content is not None and sha256(content) != retrieval.snapshot_sha256:
        fault = f"The price snapshot of {retrieval.panel} was edited."
        raise IntegrityError(fault, f"Delete {name}. The next run retrieves again, and the ledger shows both.", fault)
    return content
