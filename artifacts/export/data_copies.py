"""Recognises a file that may be a study's prices or a dataset, saved again under another name or in another format.

An audit imports this module too, and needs no reader, so those are imported only when they are used.
"""

import tempfile
from collections.abc import Sequence
from pathlib import Path, PurePosixPath

import numpy as np

from prereg.analysis.series import PASSIVE
from prereg.artifacts.audit.panel_files import read_analysis
from prereg.artifacts.bundle.contents import Bundle, BundledPanel
from prereg.marketdata.bars import Bars
from prereg.protocol.errors import DataError
from prereg.protocol.spec.reading import settings_for
from prereg.protocol.typed_tables import holds_table

_FEWEST_RETURNS = 20
_LEAST_CORRELATION = 0.5
"""A single stock's returns follow its market's about this closely. A signal's changes seldom do."""


def suspicion(name: str, content: bytes, bundle: Bundle) -> str | None:
    """Why a frozen data file may be a copy, in words that follow its name, or None if nothing suggests that."""
    from prereg.marketdata.readers.vocabulary import heading_key

    try:
        headings = set(map(heading_key, _possible_headings(name, content, bundle)))
    except DataError:
        # A few settings in JSON hold no table. A pickle counts as one.
        return "is in a format that cannot be checked for prices or a dataset" if holds_table(content) else None
    for plan in (*bundle.frozen_plans, bundle.plan):
        for dataset_name, dataset in plan.protocol.datasets.items():
            for column in dataset.columns:
                if heading_key(column) in headings:
                    return f"has the column {column}, as the dataset {dataset_name} does"
    if _is_copy_of_prices(name, content, bundle):
        return "reads as prices, and they move with the study's own"
    return None


def _possible_headings(name: str, content: bytes, bundle: Bundle) -> Sequence[str]:
    """The cells at the top of each of a file's tables. Raises `DataError` if its format is not read."""
    from prereg.marketdata.readers.formats.registry import read_grids
    from prereg.marketdata.readers.formats.unread import refuse_by_suffix
    from prereg.marketdata.readers.grids import HEAD_ROWS, cell_texts

    refuse_by_suffix(name)
    settings = settings_for(PurePosixPath(name).name, bundle.plan.protocol.data.reading)
    cells = []
    for grid in read_grids(content, name, settings):
        cells += [heading for row in grid.header for heading in row]
        cells += [cell for column in grid.columns for cell in cell_texts(column[:HEAD_ROWS])]
    return cells


def _is_copy_of_prices(name: str, content: bytes, bundle: Bundle) -> bool:
    """Whether a file can be read as prices, and their mean return follows that of some panel's buy-and-hold.

    No bundle holds an asset's own prices, and one without daily series has nothing to compare the file with.
    """
    panels = [panel for panel in bundle.panels.values() if panel.run.strategies]
    if not bundle.daily_series or not panels:
        return False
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
