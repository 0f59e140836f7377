"""Grades the decisions: the strategies, run again on the auditor's prices."""

from collections.abc import Iterator

import numpy as np

from prereg.analysis import results
from prereg.analysis.comparison import Difference
from prereg.analysis.notes import Notes
from prereg.analysis.panel import Analysis
from prereg.analysis.panel_run import TapeKey
from prereg.engines.positions import Positions
from prereg.marketdata.layout import Mask
from prereg.protocol.spec.execution import BASELINE
from prereg.protocol.spec.inference import Metric
from prereg.runner.pipeline import Computed
from prereg.runner.reproduction import noise
from prereg.runner.reproduction.grades import Grade, Graded
from prereg.runner.reproduction.jitter import (
    CHAOTIC_SHARPE,
    WEIGHT,
    Jitters,
    Weights,
    count_decisions,
    count_flips,
    flipped_decisions,
    weights_of,
)
from prereg.runner.reproduction.original import Original
from prereg.runner.reproduction.rounding import MATERIAL, USE_FINER_PRICES

FLIPS_FACTOR = 2
"""A model may differ from the bundle in this many times the decisions that one jitter flips."""
EFFECT_FACTOR = 3
"""Differing decisions may move a Sharpe ratio this many times as far as any jitter does."""
_SHARPE = "cash_excess_sharpe"
_RETURN = "annualized_arithmetic_return"
_SAME_WEIGHT = 1e-12
_FLIPS_SHOWN = 10
_SYMBOLS_SHOWN = 4


class SecondRun:
    """What a panel's strategies did on the auditor's prices, to be graded against the author's run.

    Args:
        original: The author's run.
        notes: What was noted of the auditor's prices.
        computed: The tapes, series and fits on those prices.
        jitters: The same on jittered copies of them.
        same_prices: Whether they are the author's very prices.
    """

    def __init__(
        self, original: Original, notes: Notes, computed: Computed, jitters: Jitters, *, same_prices: bool
    ) -> None:
        self._original = original
        self._notes = notes
        self._computed = computed
        self._jitters = jitters
        self._same_prices = same_prices
        self.analysis = self._analysis_of(computed)

    def graded_tapes(self, strategy: str) -> Graded:
        """Grade one strategy's target weights. A flipped decision passes only if noise is seen to flip as much."""
        our_tapes = self._jitters.tapes(strategy, self._computed)
        their_tapes = {key: self._jitters.comparable(strategy, self._bundled_tape(key)) for key in our_tapes}
        for key, tape in our_tapes.items():
            if not np.array_equal(tape.dates, their_tapes[key].dates):
                first = np.setxor1d(tape.dates, their_tapes[key].dates)[0]
                return Graded("different", (f"{strategy}: the decision dates differ, first on {first}.",))
        ours = {key: weights_of(tape) for key, tape in our_tapes.items()}
        theirs = {key: weights_of(tape) for key, tape in their_tapes.items()}
        if all(abs(ours[key] - theirs[key]).max() <= _SAME_WEIGHT for key in ours):
            return Graded("identical")

        flips = flipped_decisions(ours, theirs)
        flip_count = count_flips(flips)
        sharpe_change = self._change_from_bundle(strategy, "sharpe", _SHARPE)
        # Nudges too small to count as flips still add up, over many assets and dates, if made with hindsight.
        if not flip_count and abs(sharpe_change) <= noise.CELL_ABSOLUTE:
            return Graded("within tolerance", (f"{strategy}: no weight differs by more than {WEIGHT:g}.",))
        return_change = self._change_from_bundle(strategy, "return", _RETURN)
        details = [
            f"{strategy}: {flip_count} of {count_decisions(flips)} decisions differ. With ours, the Sharpe ratio "
            f"changes by {sharpe_change:+.4f} and the annual return by {return_change:+.3%}."
        ]
        for key, flipped in flips.items():
            details += _described(key, our_tapes[key], their_tapes[key], flipped)
        grade = self._grade_of_flips(strategy, ours, theirs, flip_count, abs(sharpe_change))
        if strategy in self._jitters.chaotic:
            details.insert(0, self._jitters.chaotic[strategy])
        elif self._jitters.rounding and grade != "different":
            matters = abs(sharpe_change) > MATERIAL[_SHARPE] or abs(return_change) > MATERIAL[_RETURN]
            if matters or grade == "not established":
                grade = "not established"
                details.insert(
                    0, f"Your prices are too coarse to settle the decisions of {strategy}. {USE_FINER_PRICES}"
                )
        return Graded(grade, tuple(details))

    def graded_results(self) -> Graded:
        """Grade what the accounts do not cover: fits, predictions, nulls and the registered tests."""
        original = self._original
        names = original.names_of_stage("decisions")
        ours = results.computed(self.analysis, names)
        cells = noise.cells_apart(names, original.results, ours)
        if not cells:
            return Graded("identical")
        spread = noise.Spread(original.run.protocol, ours, same_prices=self._same_prices)
        for number in range(noise.MODEL_JITTERS):
            cells = spread.beyond(cells)
            if all(self._chaotic_in(cell) or original.is_by_earlier_method(cell) for cell in cells):
                break
            jittered = self._jitters.all_together(original.run.strategies, number)
            spread.observe(results.computed(self._analysis_of(jittered), names))

        parts = [Graded("within tolerance")]
        for cell in spread.beyond(cells):
            chaotic = self._chaotic_in(cell)
            if chaotic:
                parts.append(Graded("not established", (self._jitters.chaotic[chaotic[0]], str(cell))))
            else:
                parts += original.graded_cells([cell])
        return Graded.of(parts)

    def _analysis_of(self, computed: Computed) -> Analysis:
        notes = self._notes.model_copy(update={"fits": tuple(computed.fits)})
        return Analysis(self._original.run, notes, computed.tapes, computed.series)

    def _bundled_tape(self, key: TapeKey) -> Positions:
        return self._original.panel.stored_tape(self._original.run.tape_files()[key]).positions()

    def _chaotic_in(self, cell: Difference) -> list[str]:
        """The chaotic models that a cell's row names."""
        return sorted(noise.strategies_of(cell) & self._jitters.chaotic.keys())

    def _change_from_bundle(self, strategy: str, metric: Metric, column: str) -> float:
        """Our baseline's metric, less the bundle's figure in that column of `family_summary`."""
        (row,) = self._original.results["family_summary"].records(strategy=strategy, variant=BASELINE)
        return self._jitters.statistic(self._computed, strategy, metric) - float(row[column] or 0)

    def _grade_of_flips(
        self, strategy: str, ours: Weights, theirs: Weights, flip_count: int, sharpe_change: float
    ) -> Grade:
        """Jitter the prices until noise explains the bundle's weights, or the jitters run out.

        A rule's flips must each be met again. A model's scatter, so they need only be as few and as small as jitter's.
        """
        is_learned = self._jitters.is_learned(strategy)
        rounding = self._jitters.rounding
        lowest = dict(ours)
        highest = dict(ours)
        most_flips = 0
        largest_change = noise.CELL_ABSOLUTE
        for number in range(self._jitters.count(strategy)):
            movement = self._jitters.movement(strategy, number)
            if count_flips(movement.flips) and not flip_count and not is_learned and not rounding:
                continue  # What a flip does is no measure of what smaller changes may.
            for key, weights in movement.weights.items():
                lowest[key] = lowest[key].minimum(weights)
                highest[key] = highest[key].maximum(weights)
            most_flips = max(most_flips, count_flips(movement.flips))
            largest_change = max(largest_change, movement.sharpe_change)
            if sharpe_change > EFFECT_FACTOR * largest_change:
                continue
            if strategy in self._jitters.chaotic:
                return "not established"  # Noise that can do this much could also hide a forgery.
            if _lie_between(theirs, lowest, highest, margin=1 if rounding else 0):
                return "within tolerance"
            if is_learned and flip_count <= FLIPS_FACTOR * most_flips:
                return "within tolerance" if sharpe_change <= CHAOTIC_SHARPE else "not established"
        # Rounding flips so many decisions of a busy rule that some will not recur by chance.
        is_as_noise = flip_count <= FLIPS_FACTOR * most_flips and sharpe_change <= EFFECT_FACTOR * largest_change
        return "not established" if rounding and is_as_noise else "different"


def _lie_between(weights: Weights, lowest: Weights, highest: Weights, margin: float) -> bool:
    """Whether every weight is in the range that jitter gave it, widened on each side by `margin` times its width."""
    for key, each in weights.items():
        slack = margin * (highest[key] - lowest[key])
        if (lowest[key] - slack - each).max() > WEIGHT or (each - highest[key] - slack).max() > WEIGHT:
            return False
    return True


def _described(key: TapeKey, ours: Positions, theirs: Positions, flipped: Mask) -> Iterator[str]:
    """A line for each of the first flipped decisions, with the bundle's weights and then ours."""
    tape_name = " ".join(part for part in key if part != BASELINE)
    rows = np.flatnonzero(flipped)
    for row in rows[:_FLIPS_SHOWN].tolist():
        (our_weights,) = ours.dense(row, row + 1)
        (their_weights,) = theirs.dense(row, row + 1)
        columns = np.flatnonzero(np.abs(our_weights - their_weights) > WEIGHT)[:_SYMBOLS_SHOWN]
        moves = [f"{ours.symbols[n]} {their_weights[n]:.3g} -> {our_weights[n]:.3g}" for n in columns]
        yield f"{tape_name} on {ours.dates[row]}: {', '.join(moves)}"
    if len(rows) > _FLIPS_SHOWN:
        yield f"and {len(rows) - _FLIPS_SHOWN} more"
