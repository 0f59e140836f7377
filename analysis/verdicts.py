"""From the findings in a ledger to verdicts.

A finding is what one panel says about one hypothesis. Once every member of a family has one, their p-values are
adjusted together and compared with the family's level. That last step is part of the ledger's format and never
changes, so a verdict stands as it was recorded, whatever later releases do to the tests themselves.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from prereg.analysis.panel_run import PanelRun
from prereg.protocol.design import panel_share
from prereg.protocol.ledger.attempts import Attempt
from prereg.protocol.ledger.events import Finding, Result, Verdict
from prereg.protocol.ledger.state import StudyState
from prereg.protocol.plan import Plan
from prereg.protocol.spec.document import Protocol
from prereg.stats.families import holm, verdict


@dataclass(frozen=True)
class Found:
    """A finding, and the run that made it."""

    finding: Finding
    attempt: Attempt

    def has_the_figures_of(self, other: "Found") -> bool:
        """Whether both findings are the same, but for the digest of the claim, which differs between releases."""
        return self.finding.model_copy(update={"design_sha256": other.finding.design_sha256}) == other.finding


@dataclass(frozen=True)
class Ruling:
    """A hypothesis's verdict, with its p-value and its opposite's, both adjusted for the size of its family."""

    adjusted_p: float
    adjusted_p_opposite: float
    verdict: Verdict


def first_findings(state: StudyState, frozen_plans: Sequence[Plan]) -> dict[str, Found]:
    """Each claim's binding finding, the first from a registered run, by its digest in `Plan.design_digests`.

    A finding is matched to its claim through the frozen version that its run used. The digest stored beside it is not
    relied on, since another release may have computed that in another way. A run that excluded a panel stands for
    it only until another run calls a strategy there.
    """
    first: dict[str, Found] = {}
    of_excluded_panels: dict[str, Found] = {}
    for attempt in state.attempts.values():
        if attempt.kind.binds and isinstance(attempt.end, Result):
            plan = frozen_plans[attempt.version - 1]
            for panel, result in attempt.end.panels.items():
                kept = first if attempt.binds(panel) else of_excluded_panels
                for digest, finding in by_design(plan, result.findings).items():
                    kept.setdefault(digest, Found(finding, attempt))
    return of_excluded_panels | first


def findings_of(runs: Iterable[PanelRun]) -> dict[str, Found]:
    """The findings of these runs, whether or not they bind, by digest."""
    return {
        digest: Found(finding, run.attempt)
        for run in runs
        for digest, finding in by_design(run.plan, run.result.findings).items()
    }


def by_design(plan: Plan, by_name: Mapping[str, Finding]) -> dict[str, Finding]:
    """Findings by the digests of their hypotheses. One that the plan does not have is left out."""
    digests = plan.design_digests
    return {digests[name]: finding for name, finding in by_name.items() if name in digests}


def members_of(plan: Plan, family: str) -> dict[str, str]:
    """The digest of each of a family's hypotheses, by name."""
    hypotheses = plan.protocol.hypotheses
    return {name: plan.design_digests[name] for name in hypotheses if hypotheses[name].family == family}


def verdicts(plan: Plan, by_digest: Mapping[str, Finding]) -> dict[str, Verdict]:
    """The verdicts that these findings give, by hypothesis, in the families that they complete."""
    settled: dict[str, Verdict] = {}
    for family in plan.protocol.families:
        members = members_of(plan, family)
        if all(digest in by_digest for digest in members.values()):
            found = {name: by_digest[digest] for name, digest in members.items()}
            settled |= {name: ruling.verdict for name, ruling in rulings(plan.protocol, family, found).items()}
    return settled


def rulings(protocol: Protocol, family: str, found: Mapping[str, Finding]) -> dict[str, Ruling]:
    """Rule on a whole family, given the finding of every member by name."""
    rules = protocol.families[family]
    if rules.method == "holm":
        claims = holm([finding.p_value for finding in found.values()])
        opposites = holm([finding.p_opposite for finding in found.values()])
    else:
        # A max-t p-value is already adjusted within its panel. Each panel has only its share of the family's level.
        claims = []
        opposites = []
        for name, finding in found.items():
            share = panel_share(protocol, protocol.hypotheses[name])
            claims.append(min((finding.max_t_p_value or 1) / share, 1.0))
            opposites.append(min((finding.max_t_p_opposite or 1) / share, 1.0))
    return {
        name: Ruling(claim, opposite, verdict(claim, opposite, rules.level))
        for name, claim, opposite in zip(found, claims, opposites, strict=True)
    }
