"""What a live study's looks have decided. Only a sequential hypothesis can be decided before the window ends.

The first look that decides one stands. Each later run, up to the one that binds, is held to it: on that run's prices
the test must give the same verdict, both through the look's last block and on all its own blocks. A run of a plan that
no longer has the claim cannot show that, so an amendment is no way out.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

from prereg.analysis.verdicts import Found, Ruling, by_design, members_of, rulings
from prereg.protocol.ledger.attempts import Attempt
from prereg.protocol.ledger.events import Finding, Result
from prereg.protocol.ledger.state import StudyState
from prereg.protocol.plan import Plan

WITHDRAWN_NOTE = "withdrawn by a later run"
"""Is in the note of a verdict that a look gave, and that was not borne out."""
_UNREAD = Finding(
    design_sha256="0" * 64,
    estimate=None,
    standard_error=None,
    p_value=1.0,
    p_opposite=1.0,
    max_t_p_value=None,
    max_t_p_opposite=None,
    lower=None,
    upper=None,
    note="",
)
"""Stands for each member of a family that waits for the end, so that it keeps its share of the level."""


@dataclass(frozen=True)
class AtLook:
    """What one look says of one sequential hypothesis."""

    name: str
    found: Found
    ruling: Ruling
    """Its verdict is `pending` unless the look decides it."""
    plan: Plan = field(repr=False)
    undone_by: Attempt | None = None
    """The first later run on whose prices that verdict does not hold, or that did not test the claim again."""
    was_dropped: bool = False
    """Whether that run's plan had been amended, and no longer had the claim."""

    @property
    def decides(self) -> bool:
        """Whether it gives a verdict."""
        return self.ruling.verdict != "pending"


def standing_looks(state: StudyState, frozen_plans: Sequence[Plan]) -> dict[str, AtLook]:
    """Return, by each sequential claim's digest, the first look that decided it, or else the latest look."""
    standing: dict[str, AtLook] = {}
    bound: set[str] = set()
    for attempt in state.attempts.values():
        if not attempt.kind.is_registered or not isinstance(attempt.end, Result):
            continue
        plan = frozen_plans[attempt.version - 1]
        findings = _findings_of(attempt, plan)
        for digest, look in standing.items():
            if digest in bound or not look.decides or look.undone_by:
                continue
            if digest not in plan.design_digests.values():
                standing[digest] = replace(look, undone_by=attempt, was_dropped=True)
            elif digest in findings and not _holds(look, findings):
                standing[digest] = replace(look, undone_by=attempt)
        if attempt.kind.binds:
            bound.update(findings)
            continue
        for name, ruling in rulings_at_a_look(plan, findings):
            digest = plan.design_digests[name]
            if digest not in bound and not (digest in standing and standing[digest].decides):
                standing[digest] = AtLook(name, Found(findings[digest], attempt), ruling, plan)
    return standing


def rulings_at_a_look(plan: Plan, by_digest: Mapping[str, Finding]) -> Iterator[tuple[str, Ruling]]:
    """Yield the name and ruling of each hypothesis that has a finding. What is not yet decided is `pending`."""
    for family in plan.protocol.families:
        members = members_of(plan, family)
        read = [name for name, digest in members.items() if digest in by_digest]
        if not read:
            continue
        ruled = rulings(plan.protocol, family, {name: by_digest.get(members[name], _UNREAD) for name in members})
        for name in read:
            is_open = ruled[name].verdict == "inconclusive"
            yield name, replace(ruled[name], verdict="pending") if is_open else ruled[name]


def _findings_of(attempt: Attempt, plan: Plan) -> dict[str, Finding]:
    """Return a finished run's findings by digest, from the panels on which it called a strategy."""
    assert isinstance(attempt.end, Result)
    findings: dict[str, Finding] = {}
    for panel, result in attempt.end.panels.items():
        if attempt.retrievals[panel].binds:
            findings |= by_design(plan, result.findings)
    return findings


def _holds(look: AtLook, later: Mapping[str, Finding]) -> bool:
    """Return whether a look would have given its verdict on the prices of a later run, whose findings are given."""
    again = {
        digest: _through_the_block_of(then, later.get(digest, then))
        for digest, then in _findings_of(look.found.attempt, look.plan).items()
    }
    return dict(rulings_at_a_look(look.plan, again))[look.name].verdict == look.ruling.verdict


def _through_the_block_of(then: Finding, now: Finding) -> Finding:
    """Return `now` with the p-values that it had at the last block of `then`, or its latest where those are weaker.

    A p-value rises only after a block beyond the frozen worst, which shows that the test's assumption was false.
    """
    last_block = then.steps[-1].block if then.steps else 0
    reached = [step for step in now.steps if step.block <= last_block]
    if not reached:
        return _UNREAD
    p_values = {
        "p_value": max(reached[-1].p_value, now.p_value),
        "p_opposite": max(reached[-1].p_opposite, now.p_opposite),
    }
    return now.model_copy(update=p_values)
