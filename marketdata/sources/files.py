"""The source that reads the user's own price files. Files given with `--data` also stand in for any other source."""

import numpy as np

from prereg.marketdata.bars import Bars, Request
from prereg.marketdata.sources.interface import FetchContext, Fetched, Provenance
from prereg.protocol.errors import DataError
from prereg.protocol.spec.sources import FileSource, SourceModel


def fetch(source: SourceModel, request: Request, context: FetchContext) -> Fetched:
    """Select the requested bars from the panel's files, and name the files that supplied them.

    The files are recorded as a stand-in if `source`, the registered one, is not files or pins different files.
    """
    catalog = context.files.catalog(context.panel)
    bars = catalog.select(request)
    _refuse_delisting_of_all(bars, request)
    used = catalog.sources(request)
    replaces_pinned = context.files.used_in_place_of_pinned(context.panel, [file.sha256 for file in used])
    stand_in = replaces_pinned or not isinstance(source, FileSource)
    return Fetched(bars, Provenance("files", files=used, stand_in=stand_in))


def _refuse_delisting_of_all(bars: Bars, request: Request) -> None:
    """Refuse bars that end early because all that is left is delisted: no later session would count that return."""
    if bars.delisting_returns is None or bars.dates[-1] == np.datetime64(request.end):
        return
    is_priced_last = ~np.isnan(bars.fields["close"].rows(slice(-1, None)).dense()[0])
    returns = bars.delisting_returns[is_priced_last]
    if not np.isnan(returns).any() and returns.any():
        symbol = bars.symbols[int(is_priced_last.argmax())]
        raise DataError(
            f"{symbol} is delisted after {bars.dates[-1]}, and nothing has a later price on which to count its return.",
            "Add an asset that trades on, or end the study on that date.",
            "nothing trades after a delisting",
        )
