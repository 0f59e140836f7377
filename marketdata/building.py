"""The steps from a source's bars to a panel, in order, with what each found for a reviewer to see."""

from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

from prereg.marketdata import benchmarks, limits, universe
from prereg.marketdata.alignment import Needs, align, request_for
from prereg.marketdata.bars import Bars
from prereg.marketdata.coverage import PanelCoverage, coverage
from prereg.marketdata.exchange import holidays
from prereg.marketdata.panel import Panel
from prereg.marketdata.quality import Flag, screen
from prereg.protocol.spec import data as spec

if TYPE_CHECKING:
    from prereg.marketdata.readers.membership import Spell


class Built(NamedTuple):
    """A panel, what was suspect in its bars and its membership table, and what its bars covered."""

    panel: Panel
    flags: tuple[Flag, ...]
    coverage: PanelCoverage


def build(bars: Bars, data: spec.Data, panel: spec.Panel, needs: Needs, spells: Sequence["Spell"]) -> Built:
    """Tell firms apart, screen their prices, and align them. The arguments are those of `alignment.align`.

    Raises:
        DataError: A flag stops the run, or the bars cannot be aligned.
    """
    datasets = bars.datasets
    request = request_for(data, panel, needs)
    rates = request.rates
    bars = benchmarks.without_dates_of(bars, request.only_for_benchmarks)
    reused = universe.successions(bars, panel, spells, data.frequency)
    bars, flags = screen(bars, data.flags, rates, reused, data.frequency, partial(holidays, data))
    flags += tuple(universe.unmatched_flags(spells, panel, data))
    aligned = align(bars, data, panel, needs, spells, reused)
    if needs.dense_history or needs.every_cell:
        columns = sum(len(records.columns) for records in datasets.values() if records.dataset.kind == "per_symbol")
        limits.DENSE_DATASETS.check(len(aligned.dates) * len(aligned.symbols) * columns, "history.data")
    return Built(aligned.with_datasets(datasets), flags, coverage(bars, rates))
