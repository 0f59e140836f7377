"""Recognises a copy of a study's prices that was saved again, under another name or in another format."""

import tempfile
from pathlib import Path, PurePosixPath

import numpy as np

from prereg.analysis.series import PASSIVE
from prereg.artifacts.audit.panel_files import read_analysis
from prereg.artifacts.bundle.contents import Bundle, BundledPanel
from prereg.marketdata.bars import Bars
from prereg.protocol.errors import DataError

_FEWEST_RETURNS = 20
_LEAST_CORRELATION = 0.5
"""A single stock's returns follow its market's about this closely. A signal's changes seldom do."""


def is_copy_of_prices(name: str, content: bytes, bundle: Bundle) -> bool:
    """Whether a file can be read as prices, and their mean return follows that of some panel's buy-and-hold.

    No bundle holds an asset's own prices, and one without daily series has nothing to compare the file with.
    """
    panels = [panel for panel in bundle.panels.values() if panel.run.strategies]
    if not bundle.daily_series or not panels:
        return False
    # An audit imports this module too, and needs no reader.
    from prereg.marketdata.readers.catalog import read_files
    from prereg.marketdata.survey import survey

    with tempfile.TemporaryDirectory(prefix="prereg-export-") as folder:
        path = Path(folder, PurePosixPath(name).name)
        path.write_bytes(content)
        for reading in (bundle.plan.protocol.data.reading, ()):
            try:
                bars = survey(read_files([path], reading)).bars
            except DataError:
                continue
            return any(_follows(bars, panel) for panel in panels)
    return False


def _follows(bars: Bars, panel: BundledPanel) -> bool:
    """Compare returns between the dates that both have, so that a copy may be shorter, or monthly."""
    series = read_analysis(panel, {}).series
    _, in_file, in_panel = np.intersect1d(bars.dates, series.dates, return_indices=True)
    with np.errstate(all="ignore"):
        growth = np.log1p(series.accounts[PASSIVE].net_return).cumsum()
        by_symbol = np.diff(np.log(bars.fields["close"].rows(in_file).dense()), axis=0)
        mean_return = np.nansum(by_symbol, axis=1) / np.isfinite(by_symbol).sum(axis=1)
        returns = np.stack([mean_return, np.diff(growth[in_panel])])
        returns = returns[:, np.isfinite(returns).all(axis=0)]
        return returns.shape[1] >= _FEWEST_RETURNS and bool(np.corrcoef(returns)[0, 1] > _LEAST_CORRELATION)
