"""Runs the specifications of a grid, as so many strategies, through the pipeline of every other run.

They go in batches. Those of one batch share every expression that they have in common, and only their returns outlive
it. A specification that fails is recorded as failed, and the rest go on.
"""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain, islice
from typing import NamedTuple

import numpy as np

from prereg.analysis.grid_resampling import resampled
from prereg.analysis.grid_series import GridSeries
from prereg.analysis.panel import Analysis
from prereg.engines.accounts import Accounts
from prereg.engines.replay import stack_size
from prereg.engines.tape import Tape
from prereg.marketdata.bars import Floats
from prereg.marketdata.panel import Panel
from prereg.protocol.code_findings import CodeFindings
from prereg.protocol.errors import DataError, PreregError, ProtocolError, StrategyError
from prereg.protocol.lock import is_data_file
from prereg.protocol.plan import Plan
from prereg.protocol.privacy import without_paths
from prereg.protocol.spec.document import Protocol, expressions_of
from prereg.protocol.spec.execution import BASELINE, Variant
from prereg.protocol.spec.strategies import (
    PythonStrategy,
    Specification,
    Specifications,
    own_functions,
    seed_names,
)
from prereg.protocol.specifications import describe, one_by_one
from prereg.runner.parallel_rules import started_early
from prereg.runner.pipeline import Computed, Pipeline
from prereg.runner.placement import can_run_elsewhere
from prereg.runner.progress import Watcher
from prereg.runner.workers.interface import Workers
from prereg.runner.workers.spreading import OverWorkers
from prereg.strategies import leakage
from prereg.strategies.learning.fitting import fit_each
from prereg.strategies.learning.learner import Fitter
from prereg.strategies.learning.splits import TooShortError
from prereg.strategies.user_code.findings import combined
from prereg.strategies.user_code.loading import UserCode

_LARGEST_BATCH = 250
_BATCHES_FOR_EACH_JOB = 2
"""More would even out the work better, but each batch computes its expressions afresh."""
_SURE_TO_NEED_WORKERS = 1_000
"""Specifications."""
_OWN_FAULTS = (StrategyError, ProtocolError, DataError)
"""What one specification can cause. Any other error, such as an outage, ends the run."""


@dataclass(frozen=True)
class _Inputs:
    """What all of a grid's batches share."""

    plan: Plan
    """With no strategies."""
    panel_name: str
    panel: Panel
    """Before its `eligible` expression."""
    code: UserCode
    passed: tuple[str, ...]
    """The primary's expressions, which have passed the leakage check."""


class _Decided(NamedTuple):
    """A specification that has yet to be accounted for."""

    specification: Specification
    tapes: list[Tape]
    """One for each seed."""
    findings: CodeFindings


class _Finished(NamedTuple):
    """What is kept of a specification that ran."""

    number: int
    net_returns: Floats
    """Shape (seeds, sessions)."""
    mean_turnover: list[float]
    findings: CodeFindings


class _Failed(NamedTuple):
    """Why a specification did not."""

    number: int
    record: str
    """Fit to publish."""
    message: str
    findings: CodeFindings
    """What it may have opened still counts: a rule that had seen its result could choose to fail."""


def get_workers_ready(protocol: Protocol, workers: Workers) -> None:
    """Have the workers start while the prices are read, if a grid is large enough to need them."""
    count = sum(len(each.specifications.all) for each in protocol.strategies.values() if each.specifications)
    if count >= _SURE_TO_NEED_WORKERS:
        workers.get_ready((__name__, "scipy.sparse"))


def add_grids(
    computed: Computed, pipeline: Pipeline, fitter: Fitter, watcher: Watcher, workers: Workers | None = None
) -> None:
    """Run the grid of each strategy in `computed`. What is found of its code counts as found of that strategy's."""
    for name, strategy in pipeline.protocol.strategies.items():
        specifications = strategy.specifications
        of_primary = computed.findings.get(name)
        if specifications is None or of_primary is None:
            continue
        grid = GridSeries.zeros(specifications, len(computed.series.dates))
        by_seed = [computed.series.accounts[name, seed, BASELINE] for seed in seed_names(strategy)]
        _keep(grid, _finished(specifications.primary, by_seed, of_primary))
        findings = {of_primary}
        first_failure = None
        label = f"{pipeline.name}: specifications of {name}"
        watcher.progress(label, 0, len(specifications.others))
        for done, outcome in enumerate(_outcomes(pipeline, name, specifications, fitter, workers), start=1):
            findings.add(outcome.findings)
            if isinstance(outcome, _Failed):
                grid.failures[outcome.number] = outcome.record
                first_failure = min(first_failure or outcome, outcome)
            else:
                _keep(grid, outcome)
            watcher.progress(label, done, len(specifications.others))
        if first_failure:
            values = describe(specifications.all[first_failure.number - 1].choices)
            watcher.note(
                f"{len(grid.failures):,} of the {len(specifications.all):,} specifications of {name} failed on "
                f"{pipeline.name}. The first has {values}. {first_failure.message}"
            )
        computed.series.grids[name] = grid
        computed.findings[name] = combined(findings)


def resample_grids(analysis: Analysis, workers: Workers, watcher: Watcher) -> None:
    """Have the workers resample a panel's grids. Otherwise this process does, when a table or a test first asks."""
    panel = analysis.run.name
    for name, grid in analysis.grids.items():
        resampled(analysis, name, OverWorkers(workers, watcher, f"{panel}: bootstrap of the grid of {name}"))
        grid.probability_of_overfitting(OverWorkers(workers, watcher, f"{panel}: overfitting in the grid of {name}"))


def _keep(grid: GridSeries, outcome: _Finished) -> None:
    rows = grid.rows(grid.specifications.all[outcome.number - 1])
    grid.net_returns[rows] = outcome.net_returns
    grid.mean_turnover[rows] = outcome.mean_turnover


def _outcomes(
    pipeline: Pipeline, name: str, specifications: Specifications, fitter: Fitter, workers: Workers | None
) -> Iterator[_Finished | _Failed]:
    """Yield the outcome of every specification but the primary, in any order."""
    protocol = pipeline.protocol
    plan = replace(pipeline.plan, protocol=one_by_one(protocol, {}))
    passed = tuple(expressions_of(protocol.strategies[name]))
    inputs = _Inputs(plan, pipeline.name, pipeline.unscreened, pipeline.code, passed)
    # Each batch has an evaluator of its own.
    pipeline.backtest.evaluator.forget()
    if workers is None or not can_run_elsewhere(protocol, protocol.strategies[name]):
        for batch in _batches(specifications.others, fewest=1):
            yield from _run_batch(inputs, batch, fitter, workers.local_jobs if workers else 1)
    else:
        batches = _batches(specifications.others, fewest=_BATCHES_FOR_EACH_JOB * workers.jobs)
        for _, outcomes in workers.map(partial(_run_batch_elsewhere, inputs), enumerate(batches), ()):
            yield from outcomes


def _batches(specifications: Sequence[Specification], fewest: int) -> Iterator[Sequence[Specification]]:
    """Cut specifications into runs of neighbours, which have the most in common. No result depends on the cuts."""
    size = min(math.ceil(len(specifications) / fewest), _LARGEST_BATCH) or 1
    for start in range(0, len(specifications), size):
        yield specifications[start : start + size]


def _run_batch_elsewhere(inputs: _Inputs, batch: Sequence[Specification]) -> list[_Finished | _Failed]:
    return list(_run_batch(inputs, batch, fit_each, jobs=1))


def _run_batch(
    inputs: _Inputs, batch: Sequence[Specification], fitter: Fitter, jobs: int
) -> Iterator[_Finished | _Failed]:
    """Yield each specification's outcome. Up to `jobs` of the user's rules run at once."""
    protocol = one_by_one(inputs.plan.protocol, {each.name: each.strategy for each in batch})
    pipeline = Pipeline(replace(inputs.plan, protocol=protocol), inputs.panel_name, inputs.panel, inputs.code)
    # Checking all at once is far quicker. Only if that fails is each checked alone, to tell which it was.
    are_checked = _pass_leakage_check(pipeline, protocol.strategies, inputs.passed)
    baseline = protocol.baseline
    by_name = {each.name: each for each in batch}

    def decide(name: str) -> list[_Decided | _Failed]:
        return [_decide(pipeline, by_name[name], baseline, fitter, is_checked=are_checked)]

    rules = [each.name for each in batch if isinstance(each.strategy, PythonStrategy)]
    with started_early(decide, rules, jobs) as decisions_of:
        outcomes = chain.from_iterable(map(decisions_of, by_name))
        while stack := list(islice(outcomes, stack_size(pipeline.backtest.market, baseline))):
            yield from (each for each in stack if isinstance(each, _Failed))
            yield from _account(pipeline, [each for each in stack if isinstance(each, _Decided)], baseline)
            del stack  # A tape may be as large as the prices.


def _decide(
    pipeline: Pipeline, specification: Specification, baseline: Variant, fitter: Fitter, *, is_checked: bool
) -> _Decided | _Failed:
    protocol = pipeline.protocol
    name = specification.name
    try:
        if not is_checked:
            leakage.check(pipeline.backtest, [name])
        tapes = [decided.tape for decided in pipeline.backtest.decide(name, fitter, variants=[baseline])]
        pipeline.check_trades(name, tapes[0])
        on_price_level = pipeline.replays.depends_on_price_level(name, tapes[0])
    except TooShortError as short:
        fault = f"Strategy {name} has too little history: {short}."
        return _Failed(specification.number, fault, fault, CodeFindings())
    except _OWN_FAULTS as error:
        return _failed(protocol, specification, error)
    opened = pipeline.code.findings.of(name, protocol.python_features_of(specification.strategy))
    return _Decided(specification, tapes, opened.model_copy(update={"depends_on_price_level": on_price_level}))


def _account(pipeline: Pipeline, stack: Sequence[_Decided], baseline: Variant) -> Iterator[_Finished | _Failed]:
    """Account for some specifications together. Only if that fails is each taken alone, to tell which it was."""
    tapes = [(each.specification.name, tape) for each in stack for tape in each.tapes]
    try:
        accounts = iter(pipeline.backtest.accounts_of_each(tapes, baseline))
    except _OWN_FAULTS as error:
        if len(stack) == 1:
            yield _failed(pipeline.protocol, stack[0].specification, error)
        else:
            for each in stack:
                yield from _account(pipeline, [each], baseline)
        return
    for each in stack:
        yield _finished(each.specification, list(islice(accounts, len(each.tapes))), each.findings)


def _failed(protocol: Protocol, specification: Specification, error: PreregError) -> _Failed:
    record = without_paths(error.record)
    return _Failed(specification.number, record, error.message, _may_have_opened(protocol, specification))


def _may_have_opened(protocol: Protocol, specification: Specification) -> CodeFindings:
    """Return the data files that a specification's code declares. Code that fails leaves no list of what it opened."""
    strategy = specification.strategy
    functions = [*own_functions(strategy), *protocol.python_features_of(strategy).values()]
    declared = {file for function in functions for file in function.files}
    return CodeFindings(files=tuple(sorted(filter(is_data_file, declared))))


def _finished(specification: Specification, by_seed: Sequence[Accounts], findings: CodeFindings) -> _Finished:
    net_returns = np.array([accounts.net_return for accounts in by_seed])
    mean_turnover = [float(accounts.one_way_turnover.mean()) for accounts in by_seed]
    return _Finished(specification.number, net_returns, mean_turnover, findings)


def _pass_leakage_check(pipeline: Pipeline, names: Iterable[str], passed: Sequence[str]) -> bool:
    try:
        leakage.check(pipeline.backtest, list(names), passed=passed)
    except _OWN_FAULTS:
        return False
    return True
