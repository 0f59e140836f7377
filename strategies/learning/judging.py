"""Judges one strategy's scores against its labels, in the way that its kind of label calls for."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from prereg.marketdata.bars import Dates, Floats
from prereg.marketdata.layout import Mask, Rows
from prereg.marketdata.packed import Cells, PackedFloats, PackedMask
from prereg.protocol.errors import StrategyError
from prereg.protocol.spec.inference import Scoring
from prereg.protocol.spec.learning import Label, ReturnLabel
from prereg.stats.predictions import Scores
from prereg.strategies.learning import scoring
from prereg.strategies.learning.labels import Labels


class EventOutcomes(NamedTuple):
    """One value for each event that has both a score and a label."""

    net_returns: Floats
    taken: Mask


class Judgement(NamedTuple):
    """How good some predictions were."""

    scores: Scores
    events: EventOutcomes | None = None


@dataclass(frozen=True)
class Judge:
    """What one strategy's predictions are held against."""

    name: str
    """The strategy's."""
    label: Label
    labels: Labels
    rules: Scoring
    rows: Rows
    """The rows on which predictions are judged."""
    dates: Dates
    """The dates of those rows."""
    round_trip_cost: Callable[[Cells], Floats]
    """Gives what entering and leaving a trade on each of some events costs, as a fraction of its size."""

    def judge(self, scores: PackedFloats, taken: PackedMask | None) -> Judgement:
        """Judge scores as ranks if the label is a return, and otherwise as probabilities.

        Args:
            scores: By the panel's row and symbol.
            taken: For a strategy that trades events, those whose score reached its threshold.

        Raises:
            StrategyError: A score that should be a probability is not.
        """
        scores = scores.rows(self.rows)
        values = self.labels.values.rows(self.rows)
        if isinstance(self.label, ReturnLabel):
            minimum_names = self.rules.minimum_names or 0
            return Judgement(scoring.ranking(self.dates, scores, values, minimum_names, self.rules.quantiles or 0))
        self._check_probabilities(scores)
        bins = self.rules.probability_bins or 0
        if taken is None:
            return Judgement(scoring.classification(self.dates, scores, values, bins))
        taken = taken.rows(self.rows)
        seen = ~np.isnan(scores.cells) & ~np.isnan(values.cells)
        events = values.with_cells(seen).nonzero()
        returns = self.labels.returns.rows(self.rows)
        costs = self.round_trip_cost(Cells(self.rows[events.rows], events.symbols))
        net_returns = returns.replaced(events, returns.at(*events) - costs)
        return Judgement(
            scoring.classification(self.dates, scores, values, bins, (taken, net_returns)),
            EventOutcomes(net_returns.cells[seen], taken.cells[seen]),
        )

    def _check_probabilities(self, scores: PackedFloats) -> None:
        outside = scores.per_row(lambda matrix: ((matrix < 0) | (matrix > 1)).any(axis=1))
        if outside.any():
            fault = (
                f"Strategy {self.name} on {self.dates[outside.argmax()]}: its label makes its score a probability, "
                "but it is outside 0 to 1."
            )
            raise StrategyError(fault, "Scale the score, or give a return label.", record=fault)
