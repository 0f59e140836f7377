"""Runs each chosen trial again, to check the development figures that the first screen sets beside the results."""

import math
from collections.abc import Iterator, Sequence

from prereg.analysis.panel import Analysis
from prereg.analysis.panel_run import PanelRun
from prereg.analysis.tables.development import chosen_trials
from prereg.protocol.errors import PreregError
from prereg.protocol.folder import PROTOCOL
from prereg.protocol.ledger.events import SealedTrial
from prereg.protocol.ledger.state import StudyState
from prereg.protocol.ledger.storage import MemoryLedger
from prereg.protocol.plan import Plan
from prereg.protocol.run_kinds import DEVELOPMENT
from prereg.protocol.settings import with_settings
from prereg.protocol.spec.execution import BASELINE
from prereg.protocol.trials.window import on_development_window
from prereg.runner.development.planning import Candidate
from prereg.runner.panel_steps import analyse, prepare
from prereg.runner.preflight import unfrozen_start
from prereg.runner.prices import Prices
from prereg.runner.progress import Watcher
from prereg.runner.reproduction.grades import Graded
from prereg.runner.reproduction.reading import Reading
from prereg.runner.reproduction.rounding import MATERIAL
from prereg.runner.workers.interface import Workers
from prereg.strategies.user_code.loading import UserCode


def graded_trials(
    run: PanelRun, strategies: Sequence[str], prices: Prices, reading: Reading, code: UserCode, workers: Workers
) -> Iterator[Graded]:
    """Yield a doubt for each development figure of these strategies that the auditor's prices do not give.

    None is graded `different`: a trial may honestly have run on an older download, or with other libraries.
    """
    if not run.attempt.kind.is_registered or not run.attempt.before.developed.count:
        return
    for strategy, trial in chosen_trials(run).items():
        if strategy not in strategies:
            continue
        try:
            analysis = _run_again(run.plan, strategy, trial, prices, reading, code, workers)
        except PreregError as error:
            yield Graded("not established", (f"Trial {trial.number} could not be run again: {error.message}",))
            continue
        for figure, tolerance in MATERIAL.items():
            recorded = getattr(trial, figure)
            found = analysis.mean_over_seeds(strategy, BASELINE, figure)
            if recorded is not None and not math.isclose(found, recorded, abs_tol=tolerance):
                fault = f"Trial {trial.number} recorded {figure} {recorded:.4f} in development, and gives {found:.4f}."
                yield Graded("not established", (f"{fault} Rounded or revised prices could do that.",))


def _run_again(
    frozen: Plan, strategy: str, trial: SealedTrial, prices: Prices, reading: Reading, code: UserCode, workers: Workers
) -> Analysis:
    """Run a frozen strategy's baseline on a trial's dates."""
    window = {"evaluation_start": str(trial.evaluation_start), "end": str(trial.end)}
    content = with_settings(frozen.files[PROTOCOL], {"data.development": dict(window)})
    plan = Plan.of({**frozen.files, PROTOCOL: content}, frozen.withheld)
    alone = Candidate(plan, on_development_window(plan), {}, strategy, trial.panel, trial.design_sha256).alone

    log = MemoryLedger(prices.log.folder, prices.log.clock)
    start = unfrozen_start(DEVELOPMENT, alone, log, [trial.panel])
    log.record(start)
    bars, _ = prices.under(reading.applied_to(alone.protocol), {}).read(trial.panel, start.run)
    run = PanelRun.of(trial.panel, alone, StudyState(log.ledger), start.run)
    return analyse(run, prepare(alone, trial.panel, bars, code), workers, None, Watcher())
