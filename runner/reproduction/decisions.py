"""Grades the strategies, run again on the auditor's prices."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from prereg.analysis import results
from prereg.analysis.notes import Notes
from prereg.analysis.panel import Analysis
from prereg.analysis.panel_run import TapeKey
from prereg.analysis.tables import catalog
from prereg.artifacts.bundle.contents import BundledPanel
from prereg.engines import tape as tapes
from prereg.marketdata.bars import Floats
from prereg.marketdata.panel import Mask
from prereg.protocol.spec.execution import BASELINE
from prereg.protocol.spec.inference import Metric
from prereg.protocol.spec.strategies import LearnedStrategy
from prereg.runner.pipeline import Computed, Pipeline
from prereg.runner.progress import Watcher
from prereg.runner.reproduction import noise
from prereg.runner.reproduction.accounts import ACCOUNT_FIGURES
from prereg.runner.reproduction.grades import Grade, Graded
from prereg.runner.reproduction.inputs import INPUT_TABLES
from prereg.runner.reproduction.perturbation import perturbed
from prereg.strategies.learning.learner import Fitter

WEIGHT = 1e-4
FLIPS_FACTOR = 2
EFFECT_FACTOR = 3
CHAOTIC_SHARE, CHAOTIC_SHARPE = 0.2, 0.05
"""A model is chaotic if jitter alone flips more of its decisions, or moves its Sharpe ratio further."""
_SAME_WEIGHT = 1e-12
_FLIPS_SHOWN = 10
_DECISION_FIGURES = (*(n for n in catalog.TABLES if n not in (*ACCOUNT_FIGURES, *INPUT_TABLES)), results.FINDINGS)
_Weights = dict[TapeKey, Floats]


@dataclass(frozen=True)
class Rerun:
    """A panel's second run, beside its first."""

    panel: BundledPanel
    found: results.Figures
    pipeline: Pipeline
    notes: Notes
    computed: Computed
    fitter: Fitter
    same_prices: bool
    _jitters: dict[tuple[str, int], Computed] = field(default_factory=dict)
    _chaotic: dict[str, str] = field(default_factory=dict)
    """What jitter was seen to do to each chaotic model."""

    def graded(self, name: str) -> Graded:
        """One strategy's tapes. A flipped decision passes only if noise is seen to flip as much."""
        files, form = self.panel.run.tape_files(), self.pipeline.protocol.execution.tape_form
        fresh = {key: stored.tape() for key, stored in self.computed.tapes.items() if key[0] == name}
        bundled = {key: tapes.load(self.panel.files[files[key]], form)[1] for key in fresh}
        for key, tape in fresh.items():
            if not np.array_equal(tape.dates, bundled[key].dates):
                first = np.setxor1d(tape.dates, bundled[key].dates)[0]
                return Graded("different", (f"{name}: the decision dates differ, first on {first}.",))
        ours, theirs = ({key: tape.weights for key, tape in side.items()} for side in (fresh, bundled))
        if all(np.abs(ours[key] - theirs[key]).max() <= _SAME_WEIGHT for key in ours):
            return Graded("identical")
        flips = {key: _flipped(ours[key], theirs[key]) for key in ours}
        count, effect = _count(flips), self._effect(name, "cash_excess_sharpe")
        # Nudges too small to count as flips still add up, over many assets and dates, if made with hindsight.
        if not count and abs(effect) <= noise.CELL_ABSOLUTE:
            return Graded("within tolerance", (f"{name}: no weight differs by more than {WEIGHT:g}.",))
        lines = [
            f"{name}: {count} of {sum(map(len, flips.values()))} decisions differ. With ours, the Sharpe ratio changes "
            f"by {effect:+.4f} and the annual return by {self._effect(name, 'annualized_arithmetic_return'):+.3%}."
        ]
        for key, flipped in flips.items():
            lines += _described(key, fresh[key], theirs[key], flipped)
        grade = self._grade_of_flips(name, ours, theirs, count, abs(effect))
        return Graded(grade, (*lines, *([self._chaotic[name]] if name in self._chaotic else [])))

    def analysis(self, computed: Computed) -> Analysis:
        """The statistics of what was computed here."""
        notes = self.notes.model_copy(update={"fits": tuple(computed.fits)})
        return Analysis(self.panel.run, notes, computed.tapes, computed.series)

    def graded_figures(self) -> Graded:
        """What the accounts do not cover: fits, predictions, nulls and the registered tests."""
        ours = results.computed(self.analysis(self.computed), _DECISION_FIGURES)
        if not (cells := noise.cells_apart(_DECISION_FIGURES, self.found, ours)):
            return Graded("identical")
        spread = noise.Spread(self.pipeline.protocol, ours, same_prices=self.same_prices)
        for number in range(noise.MODEL_JITTERS):
            cells = spread.beyond(cells)
            if all(noise.strategies_of(cell) & self._chaotic.keys() for cell in cells):
                break
            spread.observe(results.computed(self.analysis(self._all_jittered(number)), _DECISION_FIGURES))
        parts, steady = [Graded("within tolerance")], []
        for cell in spread.beyond(cells):
            if chaotic := sorted(noise.strategies_of(cell) & self._chaotic.keys()):
                parts.append(Graded("not established", (self._chaotic[chaotic[0]], str(cell))))
            else:
                steady.append(cell)
        return Graded.of([*parts, *noise.other_draws(self.panel, steady)])

    def _statistic(self, computed: Computed, name: str, metric: Metric) -> float:
        return float(np.nan_to_num(computed.series.statistic(self.pipeline.protocol, (name, BASELINE, metric))))

    def _effect(self, name: str, outcome: str) -> float:
        (row,) = self.found["family_summary"].records(strategy=name, variant=BASELINE)
        metric: Metric = "sharpe" if outcome == "cash_excess_sharpe" else "return"
        return self._statistic(self.computed, name, metric) - float(row[outcome] or 0)

    def _is_learned(self, name: str) -> bool:
        return isinstance(self.pipeline.protocol.strategies[name], LearnedStrategy)

    def _jittered(self, name: str, number: int) -> Computed:
        if (name, number) not in self._jitters:
            download = noise.MODEL_NOISE if self._is_learned(name) else noise.RULE_NOISE
            pipeline = perturbed(self.pipeline, number, noise.SAME_PRICES_NOISE if self.same_prices else download)
            self._jitters[name, number] = pipeline.compute([name], self.fitter, Watcher())
            self._note_chaos(name, self._jitters[name, number])
        return self._jitters[name, number]

    def _all_jittered(self, number: int) -> Computed:
        """Every strategy, beside the nulls that were already run."""
        whole = Computed(replace(self.pipeline.empty_series(), reruns=self.computed.series.reruns))
        for part in (self._jittered(name, number) for name in self.panel.run.strategies):
            whole.series.accounts.update(part.series.accounts)
            whole.series.scores.update(part.series.scores)
            whole.series.selections.update(part.series.selections)
            whole.fits.extend(part.fits)
        return whole

    def _moved(self, name: str, other: Computed) -> tuple[_Weights, dict[TapeKey, Mask], float]:
        """A jittered run's weights, the decisions that it flips, and how far it moves the Sharpe ratio."""
        weights = {key: stored.tape().weights for key, stored in other.tapes.items()}
        flips = {key: _flipped(self.computed.tapes[key].tape().weights, weights[key]) for key in weights}
        return (
            weights,
            flips,
            abs(self._statistic(other, name, "sharpe") - self._statistic(self.computed, name, "sharpe")),
        )

    def _note_chaos(self, name: str, other: Computed) -> None:
        if self._is_learned(name) and name not in self._chaotic:
            _, flips, effect = self._moved(name, other)
            if (share := _count(flips) / sum(map(len, flips.values()))) > CHAOTIC_SHARE or effect > CHAOTIC_SHARPE:
                self._chaotic[name] = (
                    f"{name} is chaotic: noise alone flips {share:.1%} of its decisions, and moves its Sharpe ratio by "
                    f"{effect:.2f}. Only the author's own prices and libraries can establish its figures."
                )

    def _grade_of_flips(self, name: str, ours: _Weights, theirs: _Weights, count: int, effect: float) -> Grade:
        """A rule's flips must each be met again. A model's scatter, so they must only be as few and as small."""
        low, high, most_flips, most_effect = dict(ours), dict(ours), 0, noise.CELL_ABSOLUTE
        for number in range(noise.MODEL_JITTERS if self._is_learned(name) else noise.RULE_JITTERS):
            weights, flips, moved = self._moved(name, self._jittered(name, number))
            if _count(flips) and not count and not self._is_learned(name):
                continue  # What a flip does is no measure of what smaller changes may.
            for key in ours:
                low[key], high[key] = np.minimum(low[key], weights[key]), np.maximum(high[key], weights[key])
            most_flips, most_effect = max(most_flips, _count(flips)), max(most_effect, moved)
            if effect > EFFECT_FACTOR * most_effect:
                continue
            # Noise that can do this much could also hide a forgery.
            if name in self._chaotic:
                return "not established"
            met = all(((low[key] - WEIGHT <= theirs[key]) & (theirs[key] <= high[key] + WEIGHT)).all() for key in ours)
            if met or (self._is_learned(name) and count <= FLIPS_FACTOR * most_flips):
                return "within tolerance" if met or effect <= CHAOTIC_SHARPE else "not established"
        return "different"


def _flipped(ours: Floats, theirs: Floats) -> Mask:
    return np.asarray((np.abs(ours - theirs) > WEIGHT).any(axis=1))


def _count(flips: Mapping[TapeKey, Mask]) -> int:
    return sum(int(flipped.sum()) for flipped in flips.values())


def _described(key: TapeKey, ours: tapes.Tape, theirs: Floats, flipped: Mask) -> Iterator[str]:
    rows = np.flatnonzero(flipped)
    for row in rows[:_FLIPS_SHOWN]:
        columns: Sequence[int] = np.flatnonzero(np.abs(ours.weights[row] - theirs[row]) > WEIGHT)[:4].tolist()
        moves = ", ".join(f"{ours.symbols[c]} {theirs[row, c]:.3g} -> {ours.weights[row, c]:.3g}" for c in columns)
        yield f"{' '.join(part for part in key if part != BASELINE)} on {ours.dates[row]}: {moves}"
    if len(rows) > _FLIPS_SHOWN:
        yield f"and {len(rows) - _FLIPS_SHOWN} more"
