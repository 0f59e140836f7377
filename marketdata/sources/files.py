"""The source that reads the user's own price files. Files given with `--data` also stand in for any other source."""

from prereg.marketdata.bars import Request
from prereg.marketdata.sources.interface import FetchContext, Fetched, Provenance
from prereg.protocol.ledger.events import SourceFile
from prereg.protocol.spec.sources import FileSource, SourceModel


def fetch(source: SourceModel, request: Request, context: FetchContext) -> Fetched:
    """Select the requested bars from the panel's files, and name the files that supplied them.

    The files are recorded as a stand-in if `source`, the registered one, is not files or pins different files.
    """
    catalog = context.files.catalog(context.panel)
    bars = catalog.select(request)
    used = tuple(
        SourceFile(name=file.name, sha256=file.sha256, column=file.column) for file in catalog.sources(request)
    )
    replaces_pinned = context.files.used_in_place_of_pinned(context.panel, [file.sha256 for file in used])
    stand_in = replaces_pinned or not isinstance(source, FileSource)
    return Fetched(bars, Provenance("files", files=used, stand_in=stand_in))
