"""The account of a study's development: the trials that came before a registered run, and what they had read."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date, datetime

from prereg.analysis.panel import Analysis
from prereg.analysis.panel_run import PanelRun
from prereg.analysis.tables.spec import table
from prereg.protocol.ledger.events import SealedTrial
from prereg.protocol.spec.execution import BASELINE
from prereg.protocol.trials.window import designs

HOLDOUT = "holdout"
RETROSPECTIVE = "retrospective"


@dataclass(frozen=True, kw_only=True)
class DevelopmentRow:
    """The study's trials, and one frozen strategy beside the trial that had its settings and code."""

    strategy: str
    evaluation_window: str
    development_trials: int
    failed_trials: int
    missing_trials: int
    development_start: date
    """The first date that any trial evaluated."""
    development_end: date
    """The last date that any trial read."""
    first_read: datetime
    """When a run first called a strategy on the evaluation window."""
    chosen_trial: int | None
    chosen_trial_start: date | None
    chosen_trial_end: date | None
    development_annualized_arithmetic_return: float | None
    development_cash_excess_sharpe: float | None
    annualized_arithmetic_return: float
    cash_excess_sharpe: float
    trials_that_opened_data: int
    """Their code read a file whose dates are not known, so the holdout rests on the author's word."""


@table(DevelopmentRow, keys=("strategy",), stage="accounts", version=1)
def development(analysis: Analysis) -> Iterator[DevelopmentRow]:
    """The development trials that the ledger had sealed by a registered run, missing ones included. The evaluation
    window is a holdout if no trial, exploration or run of an earlier plan had read it, and otherwise retrospective. A
    strategy's chosen trial is the latest with its settings and code, and is blank if it was never tried as frozen. A
    study with no trials has no rows."""
    run = analysis.run
    before = run.attempt.before
    if not run.attempt.kind.is_registered or not before.developed.count:
        return
    developed = before.developed
    trials = developed.trials.values()
    first_read = min([run.attempt.retrieval_times[run.name], *(look.time for look in before.looks)])
    by_strategy = chosen_trials(run)
    for strategy in run.strategies:
        chosen = by_strategy.get(strategy)
        yield DevelopmentRow(
            strategy=strategy,
            evaluation_window=HOLDOUT if before.is_untouched else RETROSPECTIVE,
            development_trials=developed.count,
            failed_trials=sum(trial.failed for trial in trials),
            missing_trials=developed.missing,
            development_start=min(trial.evaluation_start for trial in trials),
            development_end=developed.seen_until,
            first_read=first_read,
            chosen_trial=chosen.number if chosen else None,
            chosen_trial_start=chosen.evaluation_start if chosen else None,
            chosen_trial_end=chosen.end if chosen else None,
            development_annualized_arithmetic_return=chosen.annualized_arithmetic_return if chosen else None,
            development_cash_excess_sharpe=chosen.cash_excess_sharpe if chosen else None,
            annualized_arithmetic_return=analysis.estimate(strategy, BASELINE, "return"),
            cash_excess_sharpe=analysis.estimate(strategy, BASELINE, "sharpe"),
            trials_that_opened_data=sum(trial.opened_data for trial in trials),
        )


def chosen_trials(run: PanelRun) -> dict[str, SealedTrial]:
    """By strategy, the latest trial on the run's panel that finished with that strategy's design."""
    trials = run.attempt.before.developed.trials.values()
    by_design = {trial.design_sha256: trial for trial in trials if trial.panel == run.name and not trial.failed}
    return {name: by_design[design] for name, design in designs(run.plan).items() if design in by_design}


TABLES = (development,)
