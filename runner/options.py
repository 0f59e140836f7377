"""The options of a run: where its work is done, who is told of its progress, and what opens its commitments."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, field

from prereg.protocol.errors import UsageError
from prereg.protocol.freezing import LIBRARIES
from prereg.protocol.lock import installed_versions
from prereg.protocol.plan import Plan, extras_needed, require_extras
from prereg.runner.progress import Watcher
from prereg.runner.workers.interface import Workers
from prereg.runner.workers.local import LocalWorkers


@dataclass(frozen=True)
class RunOptions:
    """The choices that a user makes for one command, outside the protocol."""

    jobs: int | None = None
    """How many processes to use on this machine. None means one for each core."""
    scheduler: str | None = None
    """The address of a Dask scheduler, to use in place of this machine's cores."""
    watcher: Watcher = field(default_factory=Watcher)
    secret: str | None = field(default=None, repr=False)
    """A live study's. If None, it is read from the environment."""
    lost_secret: bool = False
    """Whether to leave frozen rules' commitments sealed, and have them counted as not revealed."""

    @contextmanager
    def workers(self, plan: Plan) -> Iterator[Workers]:
        """Open this machine's cores or the cluster, once the optional libraries that the plan needs are found."""
        extras = extras_needed(plan.protocol)
        cluster_extras = {"distributed"} if self.scheduler else set()
        require_extras(extras | cluster_extras)
        if self.jobs is not None and (self.jobs < 1 or self.scheduler):
            raise UsageError("Give a count of jobs from 1, or a scheduler, and not both.")

        workers: Workers
        if self.scheduler:
            from prereg.runner.workers.cluster import ClusterWorkers

            # XGBoost is installed under either of two names.
            versions = installed_versions({*LIBRARIES, *extras, "xgboost-cpu"})
            workers = ClusterWorkers(self.scheduler, versions)
        else:
            workers = LocalWorkers(self.jobs)
        with closing(workers):
            yield workers
