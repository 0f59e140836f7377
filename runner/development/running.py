"""Runs trials through the pipeline of every other run, and keeps each as soon as it ends."""

import json
import math
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from prereg.analysis.causality import Causality, caution_cell
from prereg.analysis.panel import Analysis
from prereg.analysis.panel_run import PanelRun
from prereg.marketdata.calendar import exclusion_reason
from prereg.protocol.errors import DataError, PreregError
from prereg.protocol.folder import PROSE, sha256
from prereg.protocol.ledger.events import Retrieval, Start
from prereg.protocol.ledger.state import StudyState
from prereg.protocol.ledger.storage import MemoryLedger
from prereg.protocol.lock import is_data_file
from prereg.protocol.plan import Plan, runs_user_code
from prereg.protocol.privacy import without_paths
from prereg.protocol.roles import yardsticks
from prereg.protocol.settings import as_json
from prereg.protocol.spec.execution import BASELINE
from prereg.protocol.spec.inference import BUY_AND_HOLD
from prereg.protocol.trials.records import DECIMALS_COMPARED, TrialRecord, choices_of
from prereg.protocol.trials.store import TrialStore
from prereg.runner.development.planning import Candidate
from prereg.runner.development.prices import DevelopmentPrices, Inputs
from prereg.runner.development.returns import TrialReturns, keep_returns
from prereg.runner.panel_steps import Prepared, analyse, prepare
from prereg.runner.progress import Watcher
from prereg.runner.run import describe_exclusion, notes_on_prices
from prereg.runner.workers.interface import Workers
from prereg.strategies.user_code.loading import UserCode

_FIGURES = ("annualized_arithmetic_return", "cash_excess_sharpe", "max_drawdown", "annualized_one_way_turnover")
_STOPPED = "it was stopped before it finished"


class TrialRunner:
    """Runs one command's trials.

    Args:
        draft: The working files.
        log: A ledger in memory that holds only `start`.
        start: Describes the command, as a run's first entry would.
        store: Where trials are kept.
        inputs: Where prices come from.
        watcher: Is told of flags and failures, once each.
    """

    def __init__(
        self, draft: Plan, log: MemoryLedger, start: Start, store: TrialStore, inputs: Inputs, watcher: Watcher
    ) -> None:
        self._files = {name: digest for name, digest in draft.file_hashes.items() if name != PROSE}
        self._log = log
        self._run = start.run
        self._state = StudyState(log.ledger)
        self._store = store
        self._inputs = inputs
        self._watcher = watcher
        self._told: set[str] = set()
        earlier = store.read()
        self._known = {record.id: record for record in earlier.records}
        self._missing = earlier.missing
        self._latest = earlier.records[-1] if earlier.records else None
        self._seen_until = [earlier.seen_until] if earlier.records else []
        self.ids: list[str] = []
        """Those of the trials that it has run."""
        self.errors: list[PreregError] = []
        store.keep_files({name: draft.files[name] for name in self._files})

    def run(self, candidate: Candidate, workers: Workers, watcher: Watcher) -> None:
        """Run one trial, telling `watcher` of its progress. A fault in the prices is raised, and is no trial."""
        plan = candidate.alone
        prices = DevelopmentPrices(plan.protocol, self._log, self._inputs)
        bars, retrieval = prices.read_in_full(candidate.panel, self._run)
        off_limits: tuple[Path, ...] = (self._log.folder, *prices.files())
        prepared = prepare(plan, candidate.panel, bars, UserCode(plan.code, off_limits, trusted=True))
        self._tell(notes_on_prices(candidate.panel, prepared))
        reason = exclusion_reason(prepared.pipeline.panel, plan.protocol.data)
        if reason:
            remedy = "Give fuller prices, or change the dates in data.development."
            raise DataError(describe_exclusion(candidate.panel, None, reason, prepared), remedy)

        record = self._unfinished(candidate, retrieval)
        with self._store.provisionally(record):
            try:
                analysis = self._analyse(candidate, prepared, workers, watcher)
            except PreregError as error:
                self.errors.append(error)
                self._keep(record.model_copy(update={"failure": without_paths(error.record)}))
            else:
                self._keep(self._finished(record, analysis))

    def _analyse(self, candidate: Candidate, prepared: Prepared, workers: Workers, watcher: Watcher) -> Analysis:
        reason = prepared.pipeline.exclusions().get(candidate.strategy)
        if reason:
            raise DataError(describe_exclusion(candidate.panel, candidate.strategy, reason, prepared), record=reason)
        run = PanelRun.of(candidate.panel, candidate.alone, self._state, self._run)
        return analyse(run, prepared, workers, None, watcher)

    def _unfinished(self, candidate: Candidate, retrieval: Retrieval) -> TrialRecord:
        """The record of a trial as it starts."""
        data = candidate.alone.protocol.data
        values = [retrieval.bars_sha256, *(dataset.values_sha256 for dataset in retrieval.datasets)]
        trial_id = _digest(candidate.design_sha256, candidate.panel, str(data.evaluation_start), str(data.end), values)
        return TrialRecord(
            format=1,
            id=trial_id,
            number=self._number_of(trial_id),
            previous=self._latest.id if self._latest else None,
            time=self._log.clock(),
            strategy=candidate.strategy,
            panel=candidate.panel,
            design_sha256=candidate.design_sha256,
            is_yardstick=candidate.strategy in yardsticks(candidate.plan.protocol),
            evaluation_start=data.evaluation_start,
            end=data.end,
            seen_until=max([data.end, *self._seen_until]),
            files=self._files,
            settings=json.loads(json.dumps(candidate.settings, default=as_json)),
            choices=choices_of(candidate.plan, candidate.strategy),
            sessions_per_year=data.sessions_per_year,
            failed=True,
            failure=_STOPPED,
            opened_data=_may_open_data(candidate),
        )

    def _finished(self, record: TrialRecord, analysis: Analysis) -> TrialRecord:
        """The record with its figures, once its returns are kept."""
        name = record.strategy
        series = analysis.series
        net = np.array(analysis.net_returns_by_seed(name, BASELINE))
        figures = {figure: analysis.mean_over_seeds(name, BASELINE, figure) for figure in _FIGURES}
        figures["buy_and_hold_sharpe"] = analysis.estimate(BUY_AND_HOLD, BASELINE, "sharpe")
        bought = analysis.notes.buy_and_hold
        causality = Causality.of(analysis.protocol, name, analysis.run.code[name])
        found = {
            **{figure: value if math.isfinite(value) else None for figure, value in figures.items()},
            **keep_returns(self._store, TrialReturns(series.dates, series.cash_returns, net)),
            "buy_and_hold_holds": bought.in_words if bought and bought.assets_later else "",
            "failed": False,
            "failure": None,
            "caution": caution_cell([causality]),
            "read_beyond_history": causality.read_beyond_history,
            "opened_data": bool(causality.findings.opened),
        }
        finished = record.model_copy(update=found)
        same = self._known.get(record.id)
        if same is None or same.failed or _rounded(same) == _rounded(finished):
            return finished
        # Something outside the study has changed, such as a library, so this is another draw from the same dates.
        other_id = _digest(record.id, _rounded(finished))
        return finished.model_copy(update={"id": other_id, "number": self._number_of(other_id)})

    def _number_of(self, trial_id: str) -> int:
        if trial_id in self._known:
            return self._known[trial_id].number
        return len(self._known) + self._missing + 1

    def _keep(self, record: TrialRecord) -> None:
        """Store a trial, unless it only repeats one."""
        self.ids.append(record.id)
        same = self._known.get(record.id)
        if same is None:
            self._latest = record
            self._seen_until = [record.seen_until]
        elif record.failure == same.failure or not same.failed:
            return
        self._store.add(record)
        self._known[record.id] = record

    def _tell(self, notes: Iterable[str]) -> None:
        for note in notes:
            if note not in self._told:
                self._told.add(note)
                self._watcher.note(note)


def _may_open_data(candidate: Candidate) -> bool:
    """Whether a trial runs the user's code, and that declares a data file."""
    protocol = candidate.plan.protocol
    has_code = runs_user_code(protocol, protocol.strategies[candidate.strategy])
    return has_code and any(map(is_data_file, candidate.plan.code_hashes))


def _rounded(record: TrialRecord) -> list[float]:
    """A trial's figures, as they are compared."""
    return [round(getattr(record, figure) or 0.0, DECIMALS_COMPARED) for figure in _FIGURES]


def _digest(*parts: object) -> str:
    return sha256(json.dumps(parts).encode())
