"""What a source of prices is given, what it returns, and how it is found.

A source is a module in this folder with one function:

    def fetch(source: ItsModel, request: Request, context: FetchContext) -> Fetched

Its model in `protocol/spec/sources.py` names the module, which is imported only when a study uses it.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime
from importlib import import_module
from typing import TYPE_CHECKING

from prereg.marketdata.bars import Bars, Request
from prereg.protocol.ledger.events import SourceFile
from prereg.protocol.ledger.storage import MemoryLedger
from prereg.protocol.spec.document import Protocol
from prereg.protocol.spec.sources import SourceModel

if TYPE_CHECKING:  # The file readers load pyarrow, which other sources do not need.
    from prereg.marketdata.sources.price_files import PriceFiles


@dataclass(frozen=True)
class FetchContext:
    """The run and the panel (one universe of assets) that prices are fetched for."""

    protocol: Protocol
    panel: str
    run: str
    """The run's name, for any entries that the source adds to the ledger."""
    log: MemoryLedger
    """The study's ledger. `log.folder` is the study's folder."""
    files: "PriceFiles"
    """The price files that were given with `--data` or pinned by the freeze."""
    session: object | None
    """An HTTP session to download with, if the caller supplied one."""
    live_at: datetime | None = None
    """For a live study, the time of the read. Its calendar shows that the request's last session had closed by then."""
    keeps_download: bool = True
    """Whether to write a snapshot of a download."""


@dataclass(frozen=True)
class Provenance:
    """Where some bars came from. It goes into the ledger, which is published, so it holds no price and no path."""

    origin: str
    """One of the `origins` that the source's model declares."""
    provider: Mapping[str, str] = field(default_factory=dict)
    """What the provider was asked, or the parameters of a simulation."""
    files: tuple[SourceFile, ...] = ()
    """The files that supplied the prices."""
    snapshot_sha256: str | None = None
    """The hash of the local copy of a download."""
    stand_in: bool = False
    """Whether files replaced the source that the protocol registered."""


@dataclass(frozen=True)
class Fetched:
    """A source's answer to a request."""

    bars: Bars
    provenance: Provenance
    latest_trade: datetime | None = None
    """The latest trade in any of the symbols that a provider knew of, whatever dates it was asked for."""


def fetch(source: SourceModel, request: Request, context: FetchContext) -> Fetched:
    """Get the requested bars from the module that the source's model names."""
    module = import_module(f"{__package__}.{source.module}")
    fetched: Fetched = module.fetch(source, request, context)
    return fetched
