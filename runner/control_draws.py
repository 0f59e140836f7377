"""Computes the draws of the two controls, which show what a strategy scores when there is nothing to find.

A draw runs the whole pipeline again, fits included. Under the no-signal null it runs on prices resampled so that they
cannot be predicted. Under the shuffled-label control it runs on the real prices, with the training labels shuffled.
Each draw is seeded by its own number, so it is the same whichever worker computes it.
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from prereg.analysis.series import StatisticKey, benchmark_key, column_of, rerun_statistics
from prereg.marketdata.bars import Floats
from prereg.marketdata.panel import Panel
from prereg.marketdata.resampling import WithoutSignal
from prereg.protocol.errors import StrategyError
from prereg.protocol.plan import Plan
from prereg.protocol.spec.document import Protocol
from prereg.protocol.spec.inference import Control, NoSignalNull
from prereg.protocol.spec.strategies import LearnedStrategy
from prereg.runner.pipeline import Pipeline
from prereg.runner.progress import Watcher
from prereg.runner.workers.interface import Workers
from prereg.strategies.learning.estimators import libraries
from prereg.strategies.learning.fitting import FitJob, Fitted, fit
from prereg.strategies.learning.splits import TooShortError
from prereg.strategies.user_code.loading import UserCode

# Draws go to the workers in batches, since each batch must first prepare the panel for resampling, or compute features.
_MOST_BATCHES = 100
_FEWEST_SHUFFLES_IN_A_BATCH = 5


@dataclass(frozen=True)
class _DrawInputs:
    """What all the draws of one control on one panel share. It travels to each worker once."""

    plan: Plan
    panel_name: str
    panel: Panel
    """Before its `eligible` expression, which each draw applies to its own prices."""
    code: UserCode
    control: Control
    statistics: Sequence[StatisticKey]
    """What each draw records: a metric of a strategy under a variant, which is one way to execute its decisions."""

    def pipeline_on(self, panel: Panel) -> Pipeline:
        """Return the plan's pipeline on the real prices, or on resampled ones."""
        return Pipeline(self.plan, self.panel_name, panel, self.code)


def control_draws(
    pipeline: Pipeline, strategies: Sequence[str], workers: Workers, watcher: Watcher
) -> dict[Control, dict[str, Floats]]:
    """Compute every registered control that covers any of these strategies on the pipeline's panel.

    Returns:
        By control and then by a statistic's column name, its value in each draw, shaped (draws,). NaN is undefined.
    """
    columns_by_control = {}
    for control in pipeline.protocol.controls:
        statistics = rerun_statistics(pipeline.protocol, pipeline.name, control, strategies)
        if not statistics:
            continue
        inputs = _DrawInputs(pipeline.plan, pipeline.name, pipeline.unscreened, pipeline.code, control, statistics)
        values = _compute_all_draws(inputs, workers, watcher)
        columns_by_control[control] = dict(zip(map(column_of, statistics), values.T, strict=True))
    return columns_by_control


def _compute_all_draws(inputs: _DrawInputs, workers: Workers, watcher: Watcher) -> Floats:
    """Spread a control's draws over the workers. Returns an array shaped (draws, statistics)."""
    protocol = inputs.plan.protocol
    settings = protocol.controls[inputs.control]
    batch_size = math.ceil(settings.draws / _MOST_BATCHES)
    if not isinstance(settings, NoSignalNull):
        batch_size = max(batch_size, _FEWEST_SHUFFLES_IN_A_BATCH)
    numbers = range(settings.draws)
    batches = [numbers[start : start + batch_size] for start in numbers[::batch_size]]
    tasks = [(batch, batch) for batch in batches]  # A batch is its own key.
    modules = _model_libraries(protocol, settings.strategies)

    values = np.empty((settings.draws, len(inputs.statistics)))
    done = 0
    for batch, rows in workers.map(partial(_compute_batch, inputs), tasks, modules):
        values[batch.start : batch.stop] = rows
        done += len(batch)
        watcher.progress(f"{inputs.panel_name}: {inputs.control}", done, settings.draws)
    return values


def _model_libraries(protocol: Protocol, strategies: Iterable[str]) -> tuple[str, ...]:
    """The modules that these strategies' fits import."""
    modules: set[str] = set()
    for name in strategies:
        strategy = protocol.strategies[name]
        if isinstance(strategy, LearnedStrategy):
            modules.update(libraries(strategy))
    return tuple(sorted(modules))


def _compute_batch(inputs: _DrawInputs, numbers: range) -> list[list[float]]:
    """One row of statistics for each of these draws. This is a worker's task."""
    settings = inputs.plan.protocol.controls[inputs.control]
    if not isinstance(settings, NoSignalNull):
        # The prices are the same in every draw, so one pipeline keeps their features and labels for all.
        pipeline = inputs.pipeline_on(inputs.panel)
        return [_compute_draw(inputs, number, pipeline, shuffle_seed=[settings.seed, number]) for number in numbers]

    resampler = WithoutSignal(inputs.panel, settings.block_sessions)
    rows = []
    for number in numbers:
        rng = np.random.default_rng([settings.seed, number])
        rows.append(_compute_draw(inputs, number, inputs.pipeline_on(resampler.draw(rng)), shuffle_seed=None))
    return rows


def _compute_draw(inputs: _DrawInputs, number: int, pipeline: Pipeline, shuffle_seed: list[int] | None) -> list[float]:
    """Run the strategies, with labels shuffled if a seed is given, and return the draw's statistics.

    A strategy that has too few events to fit in this draw gets NaN for its statistics, and so does an account that
    loses everything. Such a draw counts against any claim.
    """
    protocol = inputs.plan.protocol
    series = pipeline.empty_series()
    undefined = set()
    for strategy, variant_names in _variants_by_strategy(inputs.statistics).items():
        if strategy in protocol.benchmarks:
            series.accounts[benchmark_key(strategy)] = pipeline.benchmark(strategy)
            continue
        variants = [variant for variant in protocol.variants if variant.name in variant_names]
        shuffle = np.random.default_rng(shuffle_seed) if shuffle_seed else None
        try:
            for _ in pipeline.decide(strategy, variants, _fit_serially, series, shuffle):
                pass  # Only the accounts and scores are needed, and `decide` adds those to `series`.
        except TooShortError:
            undefined.add(strategy)
        except StrategyError as error:
            raise error.within(f"draw {number + 1} of {inputs.control}") from error

    row = []
    for statistic in inputs.statistics:
        strategy, _variant, _metric = statistic
        row.append(math.nan if strategy in undefined else series.statistic(protocol, statistic))
    return row


def _variants_by_strategy(statistics: Iterable[StatisticKey]) -> dict[str, set[str]]:
    """The names of the variants that the statistics need of each strategy."""
    variants: dict[str, set[str]] = {}
    for strategy, variant, _metric in statistics:
        variants.setdefault(strategy, set()).add(variant)
    return variants


def _fit_serially(jobs: Iterable[FitJob], _count: int) -> Iterable[Fitted]:
    """Fit in this process and with no cache: the draws are already spread over the workers, and none repeats a fit."""
    return map(fit, jobs)
