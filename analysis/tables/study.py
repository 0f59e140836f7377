"""The two tables that follow from the ledger: verdicts, and deviations."""

from collections.abc import Iterator, Mapping, Sequence

from prereg.analysis.panel_run import PanelRun
from prereg.analysis.sheet import Cell, Sheet
from prereg.analysis.tables.spec import STAMPS
from prereg.protocol.design import panel_share
from prereg.protocol.ledger.events import Finding, Verdict
from prereg.protocol.ledger.state import Attempt, StudyState
from prereg.protocol.plan import Plan
from prereg.protocol.run_kinds import weakest
from prereg.protocol.spec.document import Protocol
from prereg.stats.families import holm, verdict

HYPOTHESES, DEVIATIONS = "hypotheses", "deviations"
ABOUT = {
    HYPOTHESES: "Every registered test and its verdict. A hypothesis's first finding binds; a later one that differs "
    "is listed beside it. The estimate is the subject less what it is tested against, or less the mean of its null.",
    DEVIATIONS: "Every departure from the first plan: what, before, after, why and when.",
}
KEYS = {HYPOTHESES: ("panel", "hypothesis", "standing"), DEVIATIONS: ("kind", "what")}
_CLAIM = ("panel", "hypothesis", "standing", "statement", "family", "level", "method", "subject", "against", "metric")
_OUTCOME = ("estimate", "standard_error", "lower", "upper", "p_value", "adjusted_p", "adjusted_p_opposite", "verdict")
_Found = Mapping[str, tuple[Finding, Attempt]]


def hypotheses(history: StudyState, plans: Sequence[Plan], runs: Sequence[PanelRun] = ()) -> Sheet:
    """The verdicts under the last of `plans`, then those under earlier ones that were amended after a finding."""
    own = {finding.design_sha256: (finding, run.attempt) for run in runs for finding in run.result.findings.values()}
    registered = all(run.attempt.start.kind == "start" for run in runs)
    first, seen = history.findings if registered else {}, set()
    rows: list[tuple[Cell, ...]] = []
    for plan in reversed(plans if registered else plans[-1:]):
        digests = plan.design_digests
        for family in plan.protocol.families:
            members = {name: digests[name] for name, h in plan.protocol.hypotheses.items() if h.family == family}
            designs = frozenset(members.values())
            if designs in seen or not (plan is plans[-1] or designs & first.keys()):
                continue
            seen.add(designs)
            if registered:
                rows += _family(plan, members, first, "binding")
            if not registered or any(_essence(own[d]) != _essence(first[d]) for d in designs & own.keys()):
                rows += _family(plan, members, {**first, **own}, "not binding", runs[-1].evidence)
    return Sheet.of((*_CLAIM, "side", "test", *_OUTCOME, "note", *STAMPS), rows)


def _essence(found: tuple[Finding, Attempt]) -> object:
    finding, attempt = found
    return finding, attempt.start.protocol_sha256, attempt.amended_after_data


def _family(
    plan: Plan, members: Mapping[str, str], found: _Found, standing: str, unrun: str = "registered"
) -> Iterator[tuple[Cell, ...]]:
    protocol = plan.protocol
    known = {name: found[digest] for name, digest in members.items() if digest in found}
    complete = len(known) == len(members)
    adjusted = _adjusted(protocol, {name: finding for name, (finding, _) in known.items()}) if complete else {}
    # A verdict depends on its whole family, so it is only as good as the family's weakest run.
    labels = {attempt.evidence(protocol.hypotheses[name].panel) for name, (_, attempt) in known.items()}
    for name in members:
        h = protocol.hypotheses[name]
        family = protocol.families[h.family]
        claim = h.panel, name, standing, h.statement, h.family, family.level, family.method, h.subject, h.against
        outcome: tuple[Cell, ...] = (*[None] * 7, "pending", "its panel has not been run", plan.protocol_sha256, None)
        if name in known:
            f, attempt = known[name]
            ruling = (*adjusted[name], verdict(*adjusted[name], family.level)) if complete else (None, None, "pending")
            note = f.note or ("" if complete else "its family waits for another panel")
            stamps = attempt.start.protocol_sha256, attempt.retrievals[h.panel].input_sha256
            outcome = f.estimate, f.standard_error, f.lower, f.upper, f.p_value, *ruling, note, *stamps
        yield *claim, h.metric, h.side, h.test, *outcome, weakest(labels) if labels else unrun


def verdicts(plan: Plan, by_digest: Mapping[str, Finding]) -> dict[str, Verdict]:
    """The verdicts that these findings give, in the families that they complete."""
    protocol, digests, settled = plan.protocol, plan.design_digests, {}
    for name, family in protocol.families.items():
        members = [member for member, hypothesis in protocol.hypotheses.items() if hypothesis.family == name]
        if all(digests[member] in by_digest for member in members):
            for member, both in _adjusted(protocol, {m: by_digest[digests[m]] for m in members}).items():
                settled[member] = verdict(*both, family.level)
    return settled


def _adjusted(protocol: Protocol, found: Mapping[str, Finding]) -> dict[str, tuple[float, float]]:
    """Each hypothesis's adjusted p-value, and that of its opposite."""
    if protocol.families[protocol.hypotheses[next(iter(found))].family].method == "holm":
        both = holm([f.p_value for f in found.values()]), holm([f.p_opposite for f in found.values()])
        return dict(zip(found, zip(*both, strict=True), strict=True))
    shares = {name: panel_share(protocol, protocol.hypotheses[name]) for name in found}
    return {
        name: (min((f.max_t_p_value or 1) / shares[name], 1.0), min((f.max_t_p_opposite or 1) / shares[name], 1.0))
        for name, f in found.items()
    }


def deviations(history: StudyState, runs: Sequence[PanelRun]) -> Sheet:
    """The whole study's deviations, stamped as the runs that report them."""
    by_panel, label = {run.name: run for run in runs}, weakest({run.evidence for run in runs})
    rows = []
    for d in history.deviations(frozenset(run.attempt.start.run for run in runs)):
        run = by_panel.get(d.panel)
        stamps = (
            (run or runs[-1]).plan.protocol_sha256,
            run.retrieval.input_sha256 if run else "",
            run.evidence if run else label,
        )
        rows.append((d.kind, d.what, d.before, d.after, d.reason, d.timing, d.time, d.panel, *stamps))
    return Sheet.of(("kind", "what", "before", "after", "reason", "timing", "time", "panel", *STAMPS), rows)
