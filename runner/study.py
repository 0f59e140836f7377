"""The Python API. The command line changes a study only through this, so both keep the same rules.

Each method imports what it needs when it is called, which is what keeps `verify` quick.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import UTC, date, datetime
from functools import cached_property, partial
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Self

from prereg.protocol.errors import DataError, disk_errors
from prereg.protocol.ledger.storage import Clock, FileLedger, read_ledger, utc_now
from prereg.protocol.run_kinds import EXPLORATION, INTERIM, REGISTERED, RunKind
from prereg.protocol.verification import VerifiedProtocol, verify
from prereg.runner.progress import Watcher

if TYPE_CHECKING:
    from contextlib import AbstractContextManager

    from pydantic import JsonValue

    from prereg.protocol.ledger.events import Amendment
    from prereg.protocol.lock import Lock
    from prereg.runner.development.adopting import Adopted
    from prereg.runner.development.command import Workbench
    from prereg.runner.development.ranking import Trials
    from prereg.runner.frames import Given
    from prereg.runner.live.decisions import Decisions
    from prereg.runner.live.given_weights import GivenWeights
    from prereg.runner.options import RunOptions
    from prereg.runner.preflight import Arguments
    from prereg.runner.results import Results
    from prereg.runner.run import Run
    from prereg.runner.status import Status


class Study:
    """A study's folder. Every failure is a `PreregError` that says what to do next."""

    def __init__(
        self, folder: str | PathLike[str] = ".", *, watcher: Watcher | None = None, clock: Clock = utc_now
    ) -> None:
        self.folder = Path(folder).expanduser().resolve()
        self.watcher = watcher or Watcher()
        self._clock: Clock = lambda: clock().astimezone(UTC)

    def __repr__(self) -> str:
        return f"Study({str(self.folder)!r})"

    @classmethod
    def init(cls, folder: str | PathLike[str], template: str = "starter") -> Self:
        """Make a new, unfrozen study."""
        from prereg.runner.scaffold import create

        study = cls(folder)
        with disk_errors():
            create(study.folder, template, utc_now().date())
        return study

    def develop(
        self,
        settings: "Mapping[str, JsonValue] | None" = None,
        panels: str | Sequence[str] = (),
        *,
        grid: "Mapping[str, Iterable[JsonValue]] | None" = None,
        data: "Given" = None,
        bundle: bool = False,
        jobs: int | None = None,
        scheduler: str | None = None,
        session: object = None,
    ) -> "Trials":
        """Try the working files on the development window, and return every trial so far, ranked.

        Args:
            settings: Values to replace, by dotted path, such as `{"execution.cost_bps": 5}`.
            grid: Several values for each of some paths. Every combination is a trial.
            bundle: Whether to write a full report too, which the result holds as `results`.
        """
        from prereg.runner.development.command import develop
        from prereg.runner.development.planning import listed
        from prereg.runner.frames import as_paths
        from prereg.runner.options import RunOptions
        from prereg.runner.preflight import Arguments

        with as_paths(data) as paths, self._exclusive() as log:
            arguments = Arguments(_names(panels), paths, session, RunOptions(jobs, scheduler, self.watcher))
            return develop(log, self._workbench, settings or {}, listed(grid or {}), arguments, bundle)

    def trials(self) -> "Trials":
        """Every development trial, ranked."""
        from prereg.protocol.trials.store import TrialStore
        from prereg.runner.development.ranking import Trials, working_protocol

        with disk_errors():
            return Trials(TrialStore(self.folder), working_protocol(self.folder))

    def adopt(self, trial: int | None) -> "Adopted":
        """Put back the settings and code of the trial with this number. The files that they replace are kept."""
        from prereg.protocol.trials.store import TrialStore
        from prereg.runner.development.adopting import adopt

        with self._exclusive() as log:
            adopted = adopt(self.folder, TrialStore(self.folder), trial, log.clock())
            if log.ledger.entries and adopted.changes:
                self.watcher.note('The study is frozen. To run this trial, first `prereg amend --reason "..."`.')
            return adopted

    def rehearse(
        self,
        panels: str | Sequence[str] = (),
        *,
        annual_volatility: float | None = None,
        correlation: float | None = None,
        assets: int | None = None,
        seed: int = 0,
        markets: int | None = None,
        data: "Given" = None,
        jobs: int | None = None,
        scheduler: str | None = None,
    ) -> "Results":
        """Run the working files on simulated prices, and find the smallest effects that the design could detect.

        A volatility or correlation that is not stated is measured in the development window, whose prices `data` may
        give, or else is 0.2 and 0.5. A panel whose symbols are `all` gets 300, unless `assets` is given. Without a
        count of `markets` there are 40, or fewer if a model, a grid or your own code must run in each.
        """
        from prereg.runner import preflight
        from prereg.runner.frames import as_paths
        from prereg.runner.options import RunOptions
        from prereg.runner.rehearsal import RehearsalArguments
        from prereg.runner.results import Results

        options = RunOptions(jobs, scheduler, self.watcher)
        with as_paths(data) as paths, self._exclusive() as log:
            arguments = RehearsalArguments(annual_volatility, correlation, assets, seed, markets, paths)
            run = preflight.rehearsal(log, _names(panels), arguments, options)
            try:
                return Results(*run.execute())
            except DataError as error:
                fault = f"In the rehearsal, whose prices are simulated: {error.message}"
                raise DataError(fault, error.remedy, error.record) from error

    def freeze(self) -> "Lock":
        """Validate the study, lock it as version 1, and seal the list of its trials."""
        from prereg.artifacts.methods import current_methods
        from prereg.protocol import freezing
        from prereg.runner.drafts import checked_draft
        from prereg.runner.locking import refusals_logged
        from prereg.runner.scaffold import add_missing_git_rules

        with self._exclusive() as log:
            with refusals_logged(log, "freeze"):
                freezing.check_unfrozen(log)
            draft, pinned = checked_draft(self.folder, None)
            add_missing_git_rules(self.folder)
            return freezing.freeze(log, draft, pinned, current_methods())

    def verify(self) -> VerifiedProtocol:
        """Check the study against its lock and ledger. Raises `IntegrityError` listing every change."""
        with disk_errors():
            return verify(self.folder, read_ledger(self.folder))

    def run(
        self,
        panels: str | Sequence[str] = (),
        *,
        data: "Given" = None,
        jobs: int | None = None,
        scheduler: str | None = None,
        session: object = None,
        secret: str | None = None,
        lost_secret: bool = False,
    ) -> "Results":
        """Verify, get the prices, run, and write a bundle.

        Args:
            session: An HTTP session for yfinance to use.
            secret: What opens a live study's commitments. By default, the variable `PREREG_SECRET`.
            lost_secret: Whether to leave frozen rules' commitments sealed. They then count as not revealed.
        """
        from prereg.runner import preflight
        from prereg.runner.options import RunOptions

        options = RunOptions(jobs, scheduler, self.watcher, secret, lost_secret)
        return self._run_frozen(REGISTERED, preflight.registered, panels, data, session, options)

    def interim(
        self,
        *,
        data: "Given" = None,
        jobs: int | None = None,
        scheduler: str | None = None,
        session: object = None,
        secret: str | None = None,
        lost_secret: bool = False,
    ) -> "Results":
        """Run a live study through its last finished session, and write a bundle. The arguments are those of `run`.

        A `sequential` hypothesis that this look decides keeps that verdict. Any other stays pending until the end.
        """
        from prereg.runner import preflight
        from prereg.runner.options import RunOptions

        options = RunOptions(jobs, scheduler, self.watcher, secret, lost_secret)
        return self._run_frozen(INTERIM, preflight.interim, (), data, session, options)

    def explore(
        self,
        settings: "Mapping[str, JsonValue]",
        panels: str | Sequence[str] = (),
        *,
        data: "Given" = None,
        jobs: int | None = None,
        scheduler: str | None = None,
        session: object = None,
        secret: str | None = None,
    ) -> "Results":
        """Run with values replaced, such as `{"execution.cost_bps": 5}`. It counts as a trial, and is labelled so."""
        from prereg.runner import preflight
        from prereg.runner.options import RunOptions

        options = RunOptions(jobs, scheduler, self.watcher, secret)
        prepare = partial(preflight.exploration, settings=settings)
        return self._run_frozen(EXPLORATION, prepare, panels, data, session, options)

    def decide(
        self,
        panels: str | Sequence[str] = (),
        *,
        data: "Given" = None,
        weights: "GivenWeights" = None,
        tsa: str | None = None,
        secret: str | None = None,
        on_weights: "Callable[[Decisions], None] | None" = None,
        shut: Sequence[date] = (),
        jobs: int | None = None,
        scheduler: str | None = None,
        session: object = None,
    ) -> "Decisions":
        """Commit a live study's weights that are due, and return those that wait to be traded. It is safe to repeat.

        Args:
            weights: A `live` strategy's: a file, a table, or a mapping from symbols. Several go under their names.
            tsa: The URL of an RFC 3161 authority, to stamp every commitment that has no stamp. An outage is no error.
            secret: What seals the weights in the ledger. By default, the variable `PREREG_SECRET`.
            on_weights: Is handed the result before the authority is asked, so that an order need not wait for it.
            shut: Days on which the exchange stayed shut, though its calendar has a session.
        """
        from prereg.runner.frames import as_paths
        from prereg.runner.live.deciding import decide
        from prereg.runner.options import RunOptions
        from prereg.runner.preflight import Arguments

        with as_paths(data) as paths, self._exclusive() as log:
            arguments = Arguments(_names(panels), paths, session, RunOptions(jobs, scheduler, self.watcher))
            return decide(log, arguments, weights, secret, tsa, on_weights, shut)

    def amend(self, reason: str) -> "Amendment":
        """Accept the current edits as a new version, and keep the old one."""
        from prereg.artifacts.methods import current_methods, refuse_unknown_release
        from prereg.protocol import freezing
        from prereg.protocol.ledger.state import StudyState
        from prereg.protocol.verification import intact_versions
        from prereg.runner.drafts import checked_draft
        from prereg.runner.locking import refusals_logged

        with self._exclusive() as log:
            with refusals_logged(log, "amend"):
                last = intact_versions(self.folder, log.ledger)[-1]
                refuse_unknown_release(StudyState(log.ledger))
            draft, pinned = checked_draft(self.folder, last)
            return freezing.amend(log, draft, pinned, current_methods(), reason)

    def status(self) -> "Status":
        """Where the study stands, its history, and the next step."""
        from prereg.runner.status import status

        with disk_errors():
            return status(self.folder, self._clock())

    def stamp(self, url: str) -> datetime:
        """Have an RFC 3161 authority sign the time at which the lock and the ledger so far existed."""
        from prereg.runner.locking import refusals_logged
        from prereg.runner.stamping import add_stamp

        with self._exclusive() as log:
            with refusals_logged(log, "stamp"):
                verified = verify(self.folder, log.ledger)
            return add_stamp(log, verified, url, utc_now)

    def _run_frozen(
        self,
        kind: RunKind,
        prepare: "Callable[[VerifiedProtocol, FileLedger, Arguments], Run]",
        panels: str | Sequence[str],
        data: "Given",
        session: object,
        options: "RunOptions",
    ) -> "Results":
        """Verify the study, and execute the run that `prepare`, from `preflight`, makes ready."""
        from prereg.runner.frames import as_paths
        from prereg.runner.live.to_date import check_clock
        from prereg.runner.locking import refusals_logged
        from prereg.runner.preflight import Arguments
        from prereg.runner.results import Results

        with as_paths(data) as paths, self._exclusive() as log:
            if kind.to_date:
                check_clock(log)
            with refusals_logged(log, kind.command):
                verified = verify(self.folder, log.ledger)
                run = prepare(verified, log, Arguments(_names(panels), paths, session, options))
            return Results(*run.execute())

    @cached_property
    def _workbench(self) -> "Workbench":
        from prereg.protocol.trials.store import TrialStore
        from prereg.runner.development.command import Workbench

        return Workbench(TrialStore(self.folder))

    def _exclusive(self) -> "AbstractContextManager[FileLedger]":
        """Wait until no other command is writing to the study, and give its ledger."""
        from prereg.runner.locking import locked_study

        return locked_study(self.folder, self._clock, self.watcher)


def _names(panels: str | Sequence[str]) -> Sequence[str]:
    return [panels] if isinstance(panels, str) else panels
