"""Grades the strategies, run again on the auditor's prices."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from prereg.artifacts.analysis import Analysis, TapeKey
from prereg.artifacts.bundle import BundledPanel
from prereg.artifacts.series import Series
from prereg.artifacts.sheet import Sheet
from prereg.artifacts.tables import catalog
from prereg.artifacts.tables.comparison import but_for_rounding
from prereg.engines import tape as tapes
from prereg.marketdata.bars import Floats
from prereg.marketdata.panel import Mask
from prereg.marketdata.simulated import jittered
from prereg.protocol.execution import BASELINE
from prereg.protocol.inference import Metric
from prereg.protocol.strategies import LearnedStrategy
from prereg.runner.pipeline import Computed, Pipeline
from prereg.runner.reproduction.accounts import ACCOUNT_TABLES, table_faults
from prereg.runner.reproduction.grades import Graded
from prereg.strategies.learned import Fitter

WEIGHT = 1e-4
JITTER = 1e-6
"""About the noise between two downloads, with a margin."""
RULE_JITTERS = 16
MODEL_JITTERS = 3
MODEL_FLIPS = 0.05
MODEL_SHARPE = 0.02
LARGEST_MODEL_SHARPE = 0.25
_FLIPS_SHOWN = 10
# On other prices or libraries a model's predictions move a little, so only these summaries are held to a tolerance.
_SUMMARIES = {
    "learned_fit_diagnostics": {},
    "information_coefficients": {"mean_ic": 0.005, "naive_t": 0.75, "newey_west_t": 0.25},
    "classification_metrics": {"accuracy": 0.01, "auc": 0.02, "brier": 0.005, "log_loss": 0.01},
    "trade_tests": {"unfiltered_win_rate": 0.01, "win_rate": 0.05, "trade_sharpe": 0.1},
    "null_tests": {"p_greater": 0.1, "p_less": 0.1},
}
_Weights = dict[TapeKey, Floats]


@dataclass(frozen=True)
class Rerun:
    """A panel's second run, beside its first."""

    panel: BundledPanel
    sheets: Mapping[str, Sheet]
    pipeline: Pipeline
    computed: Computed
    fitter: Fitter
    same_prices: bool

    def graded(self, name: str) -> Graded:
        """One strategy's tapes. A flipped decision passes only if a download's noise could have flipped it."""
        files, form = self.panel.run.tape_files(), self.pipeline.protocol.execution.tape_form
        fresh = {key: stored.tape() for key, stored in self.computed.tapes.items() if key[0] == name}
        bundled = {key: tapes.load(self.panel.files[files[key]], form)[1] for key in fresh}
        for key, tape in fresh.items():
            if not np.array_equal(tape.dates, bundled[key].dates):
                first = np.setxor1d(tape.dates, bundled[key].dates)[0]
                return Graded("different", (f"{name}: the decision dates differ, first on {first}.",))
        ours, theirs = ({key: tape.weights for key, tape in side.items()} for side in (fresh, bundled))
        if all(np.abs(ours[key] - theirs[key]).max() <= 1e-12 for key in ours):
            return Graded("identical")
        flips = {key: _flipped(ours[key], theirs[key]) for key in ours}
        if not any(flipped.any() for flipped in flips.values()):
            return Graded("within tolerance", (f"{name}: no weight differs by more than {WEIGHT:g}.",))
        effect = self._effect(name, "cash_excess_sharpe")
        if isinstance(self.pipeline.protocol.strategies[name], LearnedStrategy):
            excused = self._within_model_noise(name, ours, _share(flips), abs(effect))
        else:
            excused = self._near_ties(name, ours, theirs)
        lines = [
            f"{name}: {_share(flips):.1%} of decisions differ. With ours, the Sharpe ratio changes by {effect:+.4f} "
            f"and the annual return by {self._effect(name, 'annualized_arithmetic_return'):+.3%}."
        ]
        for key, flipped in flips.items():
            lines += _described(key, fresh[key], theirs[key], flipped)
        return Graded("within tolerance" if excused else "different", tuple(lines))

    def _effect(self, name: str, outcome: str) -> float:
        (row,) = self.sheets["family_summary"].records(strategy=name, variant=BASELINE)
        metric: Metric = "sharpe" if outcome == "cash_excess_sharpe" else "return"
        found = self.computed.series.statistic(self.pipeline.protocol, (name, BASELINE, metric))
        return float(np.nan_to_num(found)) - float(row[outcome] or 0)

    def _jittered(self, name: str, count: int) -> Iterator[tuple[_Weights, Series]]:
        """The strategy's decisions on copies of the prices that differ as two downloads do."""
        old = self.pipeline
        for seed in range(count):
            pipeline = Pipeline(old.plan, old.name, jittered(old.panel, np.random.default_rng(seed), JITTER), old.code)
            series, variants = (
                pipeline.empty_series(),
                [v for v in old.protocol.variants if v.name == BASELINE or v.survivors],
            )
            decided = pipeline.decide(name, variants, self.fitter, series)
            yield {(name, each.seed, universe): each.tape.weights for universe, each in decided}, series

    def _near_ties(self, name: str, ours: _Weights, theirs: _Weights) -> bool:
        low, high = dict(ours), dict(ours)
        for weights, _ in self._jittered(name, RULE_JITTERS):
            for key in ours:
                low[key], high[key] = np.minimum(low[key], weights[key]), np.maximum(high[key], weights[key])
            if all(((low[key] - WEIGHT <= theirs[key]) & (theirs[key] <= high[key] + WEIGHT)).all() for key in ours):
                return True
        return False

    def _within_model_noise(self, name: str, ours: _Weights, share: float, effect: float) -> bool:
        """Trees flip on a last bit. Beyond a small allowance, the model must be seen to be that unsteady."""
        most_flips, most_effect, protocol = MODEL_FLIPS, MODEL_SHARPE, self.pipeline.protocol
        sharpe = self.computed.series.statistic(protocol, (name, BASELINE, "sharpe"))
        jitters = self._jittered(name, 0 if self.same_prices or effect > LARGEST_MODEL_SHARPE else MODEL_JITTERS)
        while share > most_flips or effect > most_effect:
            if (another := next(jitters, None)) is None:
                return False
            weights, series = another
            most_flips = max(most_flips, 2 * _share({key: _flipped(ours[key], weights[key]) for key in ours}))
            most_effect = max(most_effect, 3 * abs(series.statistic(protocol, (name, BASELINE, "sharpe")) - sharpe))
        return True

    def graded_tables(self, analysis: Analysis, *, exact: bool) -> Graded:
        """The tables that the accounts do not cover: fits, predictions and nulls."""
        names = [name for name in catalog.TABLES if name not in ACCOUNT_TABLES]
        fresh = catalog.panel_sheets(analysis, names)
        if not (faults := tuple(table_faults(names, self.sheets, fresh, but_for_rounding))):
            return Graded("identical")
        if not exact:
            faults = tuple(
                fault
                for name, limits in _SUMMARIES.items()
                for fault in table_faults([name], self.sheets, fresh, _within(limits))
            )
        return Graded("different", faults) if faults else Graded("within tolerance")


def _within(limits: Mapping[str, float]) -> Callable[[str, float, float], bool]:
    return lambda column, found, expected: bool(limits) and abs(found - expected) <= limits.get(column, np.inf)


def _flipped(ours: Floats, theirs: Floats) -> Mask:
    return np.asarray((np.abs(ours - theirs) > WEIGHT).any(axis=1))


def _share(flips: Mapping[TapeKey, Mask]) -> float:
    return float(np.concatenate(list(flips.values())).mean())


def _described(key: TapeKey, ours: tapes.Tape, theirs: Floats, flipped: Mask) -> Sequence[str]:
    rows, lines = np.flatnonzero(flipped), []
    for row in rows[:_FLIPS_SHOWN]:
        columns = np.flatnonzero(np.abs(ours.weights[row] - theirs[row]) > WEIGHT)[:4]
        moves = ", ".join(f"{ours.symbols[c]} {theirs[row, c]:.3g} -> {ours.weights[row, c]:.3g}" for c in columns)
        lines.append(f"{' '.join(part for part in key if part != BASELINE)} on {ours.dates[row]}: {moves}")
    return [*lines, *([f"and {len(rows) - _FLIPS_SHOWN} more"] if len(rows) > _FLIPS_SHOWN else [])]
