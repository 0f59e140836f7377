"""Names a run's trials for the ledger. A trial is one strategy with all the settings that decide its returns."""

from collections.abc import Sequence
from pathlib import Path

from prereg.artifacts.bundle.contents import EXPLORED
from prereg.artifacts.methods import DIGESTS, MadeBy
from prereg.protocol.folder import PROTOCOL, RUNS, read_if_present, sha256
from prereg.protocol.ledger.attempts import Attempt
from prereg.protocol.ledger.state import StudyState
from prereg.protocol.lock import FrozenVersion
from prereg.protocol.plan import Plan


def trial_names(plan: Plan, state: StudyState, versions: Sequence[FrozenVersion], folder: Path) -> tuple[str, ...]:
    """A digest for each of the plan's strategies. The ledger counts distinct digests as distinct trials.

    A trial that an earlier release logged under another digest keeps that one, so that it is not counted twice.
    """
    logged_as: dict[str, str] = {}
    for attempt in state.attempts.values():
        if MadeBy(attempt.start.methods).changed([DIGESTS]):
            earlier = _plan_of(attempt, versions[attempt.version - 1], folder)
            if earlier is not None:
                logged_as.update(zip(earlier.trial_digests, attempt.start.trials, strict=False))
    return tuple(logged_as.get(digest, digest) for digest in plan.trial_digests)


def _plan_of(attempt: Attempt, version: FrozenVersion, folder: Path) -> Plan | None:
    """The plan that an attempt ran. An exploration's is kept only in its bundle, and is None if that is absent."""
    if not attempt.kind.changes_settings:
        return Plan.of(version.files)
    explored = read_if_present(folder / RUNS / attempt.start.run / "data" / EXPLORED)
    if explored is None or sha256(explored) != attempt.start.protocol_sha256:
        return None
    return Plan.of({**version.files, PROTOCOL: explored})
