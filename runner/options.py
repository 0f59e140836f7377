"""The options of a run. None of them can change a number."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, field

from prereg.protocol.errors import UsageError
from prereg.protocol.freezing import LIBRARIES
from prereg.protocol.lock import installed_versions
from prereg.protocol.plan import Plan, extras_needed, require_extras
from prereg.runner.progress import Watcher
from prereg.runner.workers.local import LocalWorkers, Workers


@dataclass(frozen=True)
class RunOptions:
    """What a run works with. None of it can change a number."""

    jobs: int | None = None
    scheduler: str | None = None
    watcher: Watcher = field(default_factory=Watcher)

    @contextmanager
    def workers(self, plan: Plan) -> Iterator[Workers]:
        """This machine's cores, or the cluster."""
        extras = extras_needed(plan.protocol)
        require_extras(extras | ({"distributed"} if self.scheduler else set()))
        if self.jobs is not None and (self.jobs < 1 or self.scheduler):
            raise UsageError("Give a count of jobs from 1, or a scheduler, and not both.")
        workers: Workers = LocalWorkers(self.jobs)
        if self.scheduler:
            from prereg.runner.workers.cluster import ClusterWorkers

            workers = ClusterWorkers(self.scheduler, installed_versions({*LIBRARIES, *extras, "xgboost-cpu"}))
        with closing(workers):
            yield workers
