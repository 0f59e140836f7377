"""Runs a command's trials, and keeps each in turn as soon as it ends."""

import json
from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import closing
from functools import partial
from itertools import groupby
from typing import NamedTuple

from prereg.analysis.panel_run import PanelRun
from prereg.protocol.errors import PreregError
from prereg.protocol.folder import PROSE, sha256
from prereg.protocol.ledger.events import Retrieval, Start
from prereg.protocol.ledger.state import StudyState
from prereg.protocol.ledger.storage import MemoryLedger
from prereg.protocol.lock import is_data_file
from prereg.protocol.plan import Plan, runs_user_code
from prereg.protocol.privacy import without_paths
from prereg.protocol.roles import yardsticks
from prereg.protocol.settings import as_json
from prereg.protocol.trials.records import DECIMALS_COMPARED, TrialRecord, choices_of
from prereg.protocol.trials.store import TrialStore
from prereg.runner.development.builds import LatestBuilds
from prereg.runner.development.planning import Candidate
from prereg.runner.development.prices import MOST_BARS_KEPT, DevelopmentPrices, Inputs
from prereg.runner.development.returns import keep_returns
from prereg.runner.development.trying import FIGURES, Found, Trial, Tried, try_elsewhere
from prereg.runner.placement import can_run_elsewhere
from prereg.runner.progress import Watcher, one_step
from prereg.runner.workers.interface import Workers

_TRIALS_FOR_EACH_JOB = 32
"""How many are planned, and so held in memory, at once."""
_STOPPED = "it was stopped before it finished"


class _Ready(NamedTuple):
    """A candidate whose prices have been read."""

    candidate: Candidate
    trial: Trial
    retrieval: Retrieval


class TrialRunner:
    """Runs one command's trials.

    Args:
        draft: The working files.
        log: A ledger in memory that holds only `start`.
        start: Describes the command, as a run's first entry would.
        store: Where trials are kept.
        inputs: Where prices come from.
        builds: Makes panels of them.
        watcher: Is told of flags and failures, once each.
    """

    def __init__(
        self,
        draft: Plan,
        log: MemoryLedger,
        start: Start,
        store: TrialStore,
        inputs: Inputs,
        builds: LatestBuilds,
        watcher: Watcher,
    ) -> None:
        self._files = {name: digest for name, digest in draft.file_hashes.items() if name != PROSE}
        self._log = log
        self._run = start.run
        self._state = StudyState(log.ledger)
        self._store = store
        self._inputs = inputs
        self._builds = builds
        self._once = _EachNoteOnce(watcher)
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
        with one_step(watcher, f"{candidate.panel}: reading prices"):
            _, trial, retrieval = self._ready(candidate)
            prepared = trial.prepare(self._once)
        record = self._unfinished(candidate, retrieval)
        with self._store.provisionally(record):
            self._end(record, trial.attempt(prepared, workers, watcher))

    def run_all(self, candidates: Iterable[Candidate], workers: Workers) -> Iterator[None]:
        """Run trials side by side where they can be, and yield as each is kept. They are kept in order."""
        for stays_here, group in groupby(candidates, _stays_here):
            if stays_here:
                for candidate in group:
                    self.run(candidate, workers, Watcher())
                    yield
            else:
                for batch in _batches(map(self._ready, group), _TRIALS_FOR_EACH_JOB * workers.jobs):
                    yield from self._run_elsewhere(batch, workers)

    def _run_elsewhere(self, batch: Sequence[_Ready], workers: Workers) -> Iterator[None]:
        """Nothing is shown of a trial before its turn, so one that a killed command had run ahead was never seen."""
        try_one = partial(try_elsewhere, [ready.trial for ready in batch])
        with closing(_in_order(workers.map(try_one, enumerate(range(len(batch))), ()))) as tried:
            for candidate, _, retrieval in batch:
                record = self._unfinished(candidate, retrieval)
                with self._store.provisionally(record):
                    notes, outcome, prices_are_usable = next(tried)
                    if prices_are_usable:
                        self._end(record, outcome)
                for note in notes:
                    self._once.note(note)
                if not prices_are_usable:
                    assert isinstance(outcome, PreregError)
                    raise outcome
                yield

    def _ready(self, candidate: Candidate) -> _Ready:
        """Read a candidate's prices."""
        plan = candidate.alone
        prices = DevelopmentPrices(plan.protocol, self._log, self._inputs)
        bars, retrieval = prices.read_in_full(candidate.panel, self._run)
        run = PanelRun.of(candidate.panel, plan, self._state, self._run)
        trial = Trial(run, candidate.strategy, bars, prices.off_limits, self._builds)
        return _Ready(candidate, trial, retrieval)

    def _end(self, record: TrialRecord, outcome: Found | PreregError) -> None:
        if isinstance(outcome, PreregError):
            self.errors.append(outcome)
            self._keep(record.model_copy(update={"failure": without_paths(outcome.record)}))
        else:
            self._keep(self._finished(record, outcome))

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

    def _finished(self, record: TrialRecord, found: Found) -> TrialRecord:
        """The record with its figures, once its returns are kept."""
        finished = record.model_copy(update=found.fields | keep_returns(self._store, found.returns))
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


class _EachNoteOnce(Watcher):
    """Passes on the notes that it has not had before."""

    def __init__(self, watcher: Watcher) -> None:
        self._watcher = watcher
        self._told: set[str] = set()

    def note(self, text: str) -> None:
        if text not in self._told:
            self._told.add(text)
            self._watcher.note(text)


def _batches(trials: Iterable[_Ready], size: int) -> Iterator[list[_Ready]]:
    """Yield trials `size` at a time, or fewer if they would hold too many sets of bars."""
    batch: list[_Ready] = []
    bars_held: set[int] = set()
    for ready in trials:
        bars_held.add(id(ready.trial.bars))
        if len(batch) == size or len(bars_held) > MOST_BARS_KEPT:
            yield batch
            batch = []
            bars_held = {id(ready.trial.bars)}
        batch.append(ready)
    yield batch


def _in_order(numbered: Iterable[tuple[int, Tried]]) -> Generator[Tried, None, None]:
    """Yield outcomes that are numbered from 0, each as soon as it and all before it have come."""
    waiting = {}
    turn = 0
    for number, tried in numbered:
        waiting[number] = tried
        while turn in waiting:
            yield waiting.pop(turn)
            turn += 1


def _stays_here(candidate: Candidate) -> bool:
    protocol = candidate.plan.protocol
    return not can_run_elsewhere(protocol, protocol.strategies[candidate.strategy])


def _may_open_data(candidate: Candidate) -> bool:
    """Whether a trial runs the user's code, and that declares a data file."""
    protocol = candidate.plan.protocol
    has_code = runs_user_code(protocol, protocol.strategies[candidate.strategy])
    return has_code and any(map(is_data_file, candidate.plan.code_hashes))


def _rounded(record: TrialRecord) -> list[float]:
    """A trial's figures, as they are compared."""
    return [round(getattr(record, figure) or 0.0, DECIMALS_COMPARED) for figure in FIGURES]


def _digest(*parts: object) -> str:
    return sha256(json.dumps(parts).encode())
