"""Screens and aligns prices once for all the trials that would get the same panel from them."""

from collections import deque
from collections.abc import Sequence
from typing import NamedTuple, Self

from prereg.marketdata.alignment import Needs
from prereg.marketdata.bars import Bars
from prereg.marketdata.building import Built, build
from prereg.marketdata.readers.membership import Spell
from prereg.protocol.spec import data as spec
from prereg.runner.development.prices import MOST_BARS_KEPT


class _Build(NamedTuple):
    bars: Bars
    terms: tuple[object, ...]
    """The other arguments of `build`."""
    built: Built


class LatestBuilds:
    """Stands in for `build`, and keeps its latest results. A copy that is sent to a worker starts with none."""

    def __init__(self) -> None:
        self._kept: deque[_Build] = deque(maxlen=MOST_BARS_KEPT)

    def __call__(self, bars: Bars, data: spec.Data, panel: spec.Panel, needs: Needs, spells: Sequence[Spell]) -> Built:
        """Return what `build` gives for these arguments."""
        terms = (data, panel, needs, spells)
        # Another of a cluster worker's threads may add to them meanwhile.
        for kept in self._kept.copy():
            if kept.bars is bars and kept.terms == terms:
                return kept.built
        built = build(bars, data, panel, needs, spells)
        self._kept.append(_Build(bars, terms, built))
        return built

    def __reduce__(self) -> tuple[type[Self], tuple[()]]:
        return type(self), ()
