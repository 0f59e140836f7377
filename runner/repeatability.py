"""Refuses code that does not repeat before a run reads any price, where simulated prices can show it."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import timedelta
from itertools import islice

from prereg.marketdata.sources.simulated import Simulation
from prereg.protocol.errors import NotRepeatableError, PreregError
from prereg.protocol.ledger.storage import MemoryLedger
from prereg.protocol.plan import Plan, runs_user_code
from prereg.protocol.spec.learning import UserFunction
from prereg.protocol.spec.strategies import LearnedStrategy, PythonStrategy
from prereg.runner.cache import TapeCache
from prereg.runner.data_paths import paths_by_panel
from prereg.runner.panel_steps import prepare
from prereg.runner.pipeline import Pipeline
from prereg.runner.prices import Prices
from prereg.strategies import leakage
from prereg.strategies.learning.fitting import FitJob, Fitted, fit
from prereg.strategies.learning.splits import TooShortError
from prereg.strategies.user_code.loading import UserCode

_DECISIONS = 8
_WINDOW = timedelta(days=400)


class _FirstFitDone(Exception):
    """Ends a strategy's fits early."""


def refuse_unrepeatable(plan: Plan, panels: Sequence[str], prices: Prices, tapes: TapeCache | None) -> None:
    """Call each of the user's functions twice on the start of a rehearsal, and raise `NotRepeatableError` if it varies.

    Any other failure may be due to the simulation, so it is left for the run to meet.

    Args:
        plan: What is about to be run.
        panels: On which panels.
        prices: The run's access to real prices. None is read.
        tapes: The run's cache. A rule whose tape of the simulated prices is there has passed this very check.
    """
    if not plan.code.files:
        return
    data = plan.protocol.data
    shortened = data.model_copy(update={"end": min(data.end, data.evaluation_start + _WINDOW)})
    plan = replace(plan, protocol=plan.protocol.model_copy(update={"data": shortened}))
    log = MemoryLedger(prices.log.folder, prices.log.clock)
    simulations = dict.fromkeys(panels, Simulation())
    simulated = Prices(plan.protocol, log, paths_by_panel(None, plan.protocol), {}, simulations=simulations)
    code = UserCode(plan.code, prices.off_limits, trusted=True, silent=True)
    tried: set[tuple[str, str]] = set()
    for panel in panels:
        strategies = plan.protocol.strategies_on(panel)
        names = [name for name, strategy in strategies.items() if runs_user_code(plan.protocol, strategy)]
        if not names:
            continue
        try:
            bars, _ = simulated.read(panel, "rehearsal")
            pipeline = prepare(plan, panel, bars, code, tapes).pipeline
        except PreregError:
            continue
        for name in names:
            try:
                _try_twice(pipeline, name, tried)
            except NotRepeatableError as error:
                remedy = f"{error.remedy}\nThen `prereg amend`. This showed on simulated prices: no real one was read."
                raise NotRepeatableError(error.message, remedy, error.record) from None
            except (PreregError, TooShortError):
                continue


def _try_twice(pipeline: Pipeline, name: str, tried: set[tuple[str, str]]) -> None:
    """Try a strategy's features, and its rule or its estimator. `tried` has the functions that need no second try."""

    def is_new(function: UserFunction) -> bool:
        known = (function.file, function.function) in tried
        tried.add((function.file, function.function))
        return not known

    strategy = pipeline.protocol.strategies[name]
    panel = pipeline.panel
    for feature_name, feature in pipeline.protocol.python_features_of(strategy).items():
        if is_new(feature):
            leakage.check_feature_repeats(feature_name, feature, panel, len(panel.dates) - 1, pipeline.code)
    if isinstance(strategy, PythonStrategy) and is_new(strategy):
        pipeline.replays.check_rule_repeats(name, _DECISIONS)
    if isinstance(strategy, LearnedStrategy) and isinstance(strategy.model, UserFunction) and is_new(strategy.model):
        with suppress(_FirstFitDone):
            next(pipeline.backtest.decide(name, _fit_first_twice))


def _fit_first_twice(jobs: Iterable[FitJob], _count: int) -> Iterable[Fitted]:
    for job in islice(jobs, 1):
        fit(replace(job, twice=True))
    raise _FirstFitDone
