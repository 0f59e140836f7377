"""From the findings in a ledger to verdicts.

A finding is what one panel says about one hypothesis. Once every member of a family has one, their p-values are
adjusted together and compared with the family's level. That last step is part of the ledger's format and never
changes, so a verdict stands as it was recorded, whatever later releases do to the tests themselves.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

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
    """A hypothesis's verdict, with the p-values behind it, each adjusted for the size of its family."""

    adjusted_p: float
    adjusted_p_opposite: float
    adjusted_p_margin: float | None
    """None if the hypothesis has no margin."""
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


def settled_rulings(plan: Plan, by_digest: Mapping[str, Finding]) -> dict[str, Ruling]:
    """The rulings that these findings give, by hypothesis, in the families that they complete."""
    settled: dict[str, Ruling] = {}
    for family in plan.protocol.families:
        members = members_of(plan, family)
        if all(digest in by_digest for digest in members.values()):
            settled |= rulings(plan.protocol, family, {name: by_digest[digest] for name, digest in members.items()})
    return settled


def rulings(protocol: Protocol, family: str, found: Mapping[str, Finding]) -> dict[str, Ruling]:
    """Rule on a whole family, given the finding of every member by name.

    A finding that is for comparison only is always inconclusive. Its p-values may be far too small, so the others are
    adjusted as if they were 1.
    """
    uninformative = {"p_value": 1.0, "p_opposite": 1.0}
    deciding = {
        name: each.model_copy(update=uninformative) if each.for_comparison else each for name, each in found.items()
    }
    ruled = _at_face_value(protocol, family, deciding)
    for name, shown in _at_face_value(protocol, family, found).items():
        if found[name].for_comparison:
            ruled[name] = replace(shown, verdict="inconclusive")
    return ruled


def _at_face_value(protocol: Protocol, family: str, found: Mapping[str, Finding]) -> dict[str, Ruling]:
    """Adjust a family's p-values by its method, and compare them with its level."""
    rules = protocol.families[family]
    with_margin = {name: found[name] for name in found if protocol.hypotheses[name].margin is not None}
    if rules.method == "holm":
        claims = _holm({name: each.p_value for name, each in found.items()})
        opposites = _holm({name: each.p_opposite for name, each in found.items()})
        margins = _holm({name: _or_one(each.p_margin) for name, each in with_margin.items()})
    else:
        claims = _across_panels(protocol, {name: each.max_t_p_value for name, each in found.items()})
        opposites = _across_panels(protocol, {name: each.max_t_p_opposite for name, each in found.items()})
        margins = _across_panels(protocol, {name: each.max_t_p_margin for name, each in with_margin.items()})
    ruled = {}
    for name in found:
        p_values = (claims[name], opposites[name], margins.get(name))
        ruled[name] = Ruling(*p_values, verdict(*p_values, rules.level))
    return ruled


def _holm(p_values: Mapping[str, float]) -> dict[str, float]:
    return dict(zip(p_values, holm(list(p_values.values())), strict=True))


def _across_panels(protocol: Protocol, p_values: Mapping[str, float | None]) -> dict[str, float]:
    """A max-t p-value is already adjusted within its panel. Each panel has only its share of the family's level."""
    return {
        name: min(_or_one(p_value) / panel_share(protocol, protocol.hypotheses[name]), 1.0)
        for name, p_value in p_values.items()
    }


def _or_one(p_value: float | None) -> float:
    """A test that was not made gives no evidence. One that was may give so much that its p-value rounds to 0."""
    return 1.0 if p_value is None else p_value
