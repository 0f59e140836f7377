"""Takes one trial through the pipeline of every other run. Nothing here is stored or shown, so a worker can do it."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from prereg.analysis.causality import Causality, caution_cell
from prereg.analysis.panel import Analysis
from prereg.analysis.panel_run import PanelRun
from prereg.marketdata.bars import Bars
from prereg.marketdata.calendar import exclusion_reason
from prereg.protocol.errors import DataError, PreregError
from prereg.protocol.spec.execution import BASELINE
from prereg.protocol.spec.inference import BUY_AND_HOLD
from prereg.runner.development.builds import LatestBuilds
from prereg.runner.development.returns import TrialReturns
from prereg.runner.panel_steps import Prepared, analyse, prepare
from prereg.runner.progress import Watcher
from prereg.runner.workers.interface import Workers
from prereg.runner.workers.local import LocalWorkers
from prereg.stats.metrics import finite_or_none
from prereg.strategies.user_code.loading import UserCode

FIGURES = ("annualized_arithmetic_return", "cash_excess_sharpe", "max_drawdown", "annualized_one_way_turnover")


class Found(NamedTuple):
    """What a trial that finished gave."""

    fields: dict[str, object]
    """Those of its `TrialRecord`, by name."""
    returns: TrialReturns


@dataclass(frozen=True)
class Trial:
    """One strategy on one panel's bars. The plan of `run` has no other strategy."""

    run: PanelRun
    strategy: str
    bars: Bars
    off_limits: tuple[Path, ...]
    builds: LatestBuilds

    def prepare(self, watcher: Watcher) -> Prepared:
        """Screen and align the prices, and tell `watcher` of their flags. Raises `DataError` if they cannot be used."""
        plan = self.run.plan
        code = UserCode(plan.code, self.off_limits, trusted=True)
        prepared = prepare(plan, self.run.name, self.bars, code, build=self.builds)
        prepared.tell_of_prices(watcher)
        reason = exclusion_reason(prepared.pipeline.panel, plan.protocol.data)
        if reason:
            remedy = "Give fuller prices, or change the dates in data.development."
            raise DataError(prepared.describe_exclusion(None, reason), remedy)
        return prepared

    def attempt(self, prepared: Prepared, workers: Workers, watcher: Watcher) -> Found | PreregError:
        """Run the strategy, and return what it gave or why it failed."""
        try:
            reason = prepared.pipeline.exclusions().get(self.strategy)
            if reason:
                return DataError(prepared.describe_exclusion(self.strategy, reason), record=reason)
            analysis = analyse(self.run, prepared, workers, None, watcher)
        except PreregError as error:
            return error
        return _found(analysis, self.strategy)


class Notes(Watcher):
    """Collects notes, for another process to show."""

    def __init__(self) -> None:
        self.texts: list[str] = []

    def note(self, text: str) -> None:
        """Keep one."""
        self.texts.append(text)


class Tried(NamedTuple):
    """What a worker made of a trial."""

    notes: list[str]
    outcome: Found | PreregError
    prices_are_usable: bool
    """If not, the outcome says why, and there was no trial."""


def try_elsewhere(trials: Sequence[Trial], number: int) -> Tried:
    """Do both steps of one of some trials, which have no fits and run none of the user's code.

    They travel together, so that the bars that they share reach a worker once, and it builds their panel once.
    """
    trial = trials[number]
    notes = Notes()
    try:
        prepared = trial.prepare(notes)
    except PreregError as error:
        return Tried(notes.texts, error, prices_are_usable=False)
    return Tried(notes.texts, trial.attempt(prepared, LocalWorkers(1), Watcher()), prices_are_usable=True)


def _found(analysis: Analysis, name: str) -> Found:
    series = analysis.series
    net = np.array(analysis.net_returns_by_seed(name, BASELINE))
    figures = {figure: analysis.mean_over_seeds(name, BASELINE, figure) for figure in FIGURES}
    figures["buy_and_hold_sharpe"] = analysis.estimate(BUY_AND_HOLD, BASELINE, "sharpe")
    bought = analysis.notes.buy_and_hold
    causality = Causality.of(analysis.protocol, name, analysis.run.code[name])
    fields: dict[str, object] = {
        **{figure: finite_or_none(value) for figure, value in figures.items()},
        "buy_and_hold_holds": bought.in_words if bought and bought.assets_later else "",
        "failed": False,
        "failure": None,
        "caution": caution_cell([causality]),
        "read_beyond_history": causality.read_beyond_history,
        "opened_data": bool(causality.findings.opened),
    }
    return Found(fields, TrialReturns(series.dates, series.cash_returns, net))
