"""The no-signal null and the shuffled-label control: the whole pipeline again, many times, with nothing to find."""

import math
from collections import deque
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from prereg.analysis.series import Statistic, column_of, rerun_statistics
from prereg.engines.accounts import RuinError
from prereg.marketdata.bars import Floats
from prereg.marketdata.panel import Panel
from prereg.marketdata.resampling import WithoutSignal
from prereg.protocol.errors import StrategyError
from prereg.protocol.plan import Plan
from prereg.protocol.spec.inference import Control, NoSignalNull
from prereg.protocol.spec.strategies import LearnedStrategy
from prereg.runner.pipeline import Pipeline
from prereg.runner.progress import Watcher
from prereg.runner.workers.local import Workers
from prereg.strategies.learning.estimators import libraries
from prereg.strategies.learning.fitting import FitJob, Fitted, fit
from prereg.strategies.learning.splits import TooShortError
from prereg.strategies.user_code.loading import UserCode

_TASKS = 100


@dataclass(frozen=True)
class _Batch:
    plan: Plan
    name: str
    panel: Panel
    code: UserCode
    control: Control
    statistics: Sequence[Statistic]
    draws: range


def reruns(
    pipeline: Pipeline, strategies: Sequence[str], workers: Workers, watcher: Watcher
) -> dict[Control, dict[str, Floats]]:
    """For each registered control, each statistic's value in each draw."""
    protocol, found = pipeline.protocol, {}
    for control, rules in protocol.controls.items():
        if not (statistics := rerun_statistics(protocol, pipeline.name, control, strategies)):
            continue
        learned = [s for name in rules.strategies if isinstance(s := protocol.strategies[name], LearnedStrategy)]
        modules = tuple(sorted({module for strategy in learned for module in libraries(strategy)}))
        size = math.ceil(rules.draws / _TASKS)
        parts = [range(start, min(start + size, rules.draws)) for start in range(0, rules.draws, size)]
        shared = pipeline.plan, pipeline.name, pipeline.panel, pipeline.code, control, statistics
        values, done = np.empty((rules.draws, len(statistics))), 0
        for draws, rows in workers.map(_rerun, ((part, _Batch(*shared, part)) for part in parts), modules):
            values[draws.start : draws.stop], done = rows, done + len(draws)
            watcher.progress(f"{pipeline.name}: {control}", done, rules.draws)
        found[control] = dict(zip(map(column_of, statistics), values.T, strict=True))
    return found


def _fit_here(jobs: Iterable[FitJob], _: int) -> Iterable[Fitted]:
    return map(fit, jobs)


def _rerun(batch: _Batch) -> list[list[float]]:
    """Each draw has a stream of its own, so it is the same whichever worker makes it."""
    rules = batch.plan.protocol.controls[batch.control]
    if not isinstance(rules, NoSignalNull):
        return [_draw(batch, number, batch.panel, [rules.seed, number]) for number in batch.draws]
    noise = WithoutSignal(batch.panel, rules.block_sessions)
    return [_draw(batch, n, noise.draw(np.random.default_rng([rules.seed, n])), None) for n in batch.draws]


def _draw(batch: _Batch, number: int, panel: Panel, shuffle_seed: list[int] | None) -> list[float]:
    """A strategy that has too few events to fit in this draw, or that loses everything, has undefined statistics."""
    protocol, pipeline = batch.plan.protocol, Pipeline(batch.plan, batch.name, panel, batch.code)
    series, undefined = pipeline.empty_series(), set()
    for name in dict.fromkeys(name for name, _, _ in batch.statistics):
        wanted = {variant for strategy, variant, _ in batch.statistics if strategy == name}
        variants = [variant for variant in protocol.variants if variant.name in wanted]
        shuffle = np.random.default_rng(shuffle_seed) if shuffle_seed else None
        try:
            deque(pipeline.decide(name, variants, _fit_here, series, shuffle), maxlen=0)
        except TooShortError:
            undefined.add(name)
        except StrategyError as error:
            if not isinstance(error.__context__, RuinError):
                where = f"In draw {number + 1} of {batch.control}: "
                raise StrategyError(where + error.message, error.remedy, where + error.record) from error
            undefined.add(name)
    return [math.nan if each[0] in undefined else series.statistic(protocol, each) for each in batch.statistics]
