"""The rows of the two tables that follow from the ledger: `hypotheses` and `deviations`."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from prereg.analysis.causality import behind_verdict, caution_cell, weakest_label
from prereg.analysis.looks import WITHDRAWN_NOTE, AtLook, standing_looks
from prereg.analysis.panel_run import PanelRun
from prereg.analysis.sheet import Sheet
from prereg.analysis.tables import ledger_rows
from prereg.analysis.tables.ledger_rows import DeviationRow, HypothesisRow
from prereg.analysis.tables.plan_history import PlanHistory
from prereg.analysis.verdicts import Found, Ruling, findings_of, first_findings, members_of, rulings
from prereg.protocol.design import series_behind
from prereg.protocol.ledger.state import StudyState
from prereg.protocol.plan import Plan
from prereg.protocol.run_kinds import Evidence, weakest
from prereg.stats.families import coverage

_BINDING = "binding"
_NOT_BINDING = "not binding"


def hypotheses(state: StudyState, frozen_plans: Sequence[Plan], runs: Sequence[PanelRun] = ()) -> Sheet:
    """Every verdict of the study, or those of an exploration or a rehearsal alone.

    Args:
        state: The study's ledger.
        frozen_plans: The plan of each frozen version, earliest first.
        runs: The runs that a bundle holds, earliest first.
    """
    # What an interim found is among the looks, and never a binding run's rival.
    own = findings_of(run for run in runs if not run.attempt.kind.to_date)
    if all(run.attempt.kind.is_registered for run in runs):
        return ledger_rows.hypotheses.sheet(_registered_rows(state, frozen_plans, own, runs))
    latest = runs[-1]
    history = PlanHistory.of(state, [*frozen_plans, latest.plan])
    rows: list[HypothesisRow] = []
    for family in latest.protocol.families:
        rows += _family_rows(history, latest.plan, family, own, _NOT_BINDING, latest.evidence)
    return ledger_rows.hypotheses.sheet(rows)


def _registered_rows(
    state: StudyState, frozen_plans: Sequence[Plan], own: Mapping[str, Found], runs: Sequence[PanelRun]
) -> Iterator[HypothesisRow]:
    """The latest version's families, then any earlier family that was amended after it had a finding.

    Where the bundle's own findings differ from the binding ones, the family is listed a second time, with those.
    """
    first = first_findings(state, frozen_plans)
    looks = standing_looks(state, frozen_plans)
    history = PlanHistory.of(state, frozen_plans)
    listed: set[frozenset[str]] = set()
    for plan in reversed(frozen_plans):
        for family in plan.protocol.families:
            designs = frozenset(members_of(plan, family).values())
            is_current = plan is frozen_plans[-1]
            if designs in listed or not (is_current or designs & (first.keys() | looks.keys())):
                continue
            listed.add(designs)
            for row in _family_rows(history, plan, family, first, _BINDING, "registered"):
                look = looks.get(plan.design_digests[row.hypothesis])
                if look and (look.decides or row.input_sha256 is None):
                    row = _at_a_look(row, look)
                yield row
            if not all(_is_a_repeat(own[design], first[design]) for design in designs & own.keys()):
                yield from _family_rows(history, plan, family, {**first, **own}, _NOT_BINDING, runs[-1].evidence)


def _at_a_look(row: HypothesisRow, look: AtLook) -> HypothesisRow:
    """Put in a row what a look found, and say which look that was."""
    attempt = look.found.attempt
    assert attempt.start.dates is not None
    when = f"the look through {attempt.start.dates.end}"
    notes = [f"decided at {when}" if look.decides else f"not decided by {when}", look.found.finding.note]
    evidence = _evidence_of(look.found, look.plan, look.name)
    if look.undone_by:
        later = look.undone_by.start.run
        if look.was_dropped:
            notes.append(f"{WITHDRAWN_NOTE}: it was amended away, so {later} did not check that it still crosses")
        else:
            notes.append(f"{WITHDRAWN_NOTE}: on the prices of {later}, it no longer crosses")
        evidence = "deviated"
    behind = behind_verdict(look.plan.protocol, look.plan.protocol.hypotheses[look.name], attempt)
    row = _with_finding(row, look.found, look.ruling)
    if look.found.finding.is_withheld:
        row = replace(row, p_value=None, adjusted_p=None, adjusted_p_opposite=None)
        notes.append("its figures stay out of the ledger, and are in that look's sequential_evidence")
    return replace(
        row,
        note="; ".join(filter(None, notes)),
        causality=weakest_label(behind),
        caution=caution_cell(behind),
        evidence=evidence,
    )


def _is_a_repeat(later: Found, first: Found) -> bool:
    """Whether a run found exactly what the binding run did, under the same protocol."""
    return (
        later.has_the_figures_of(first)
        and later.attempt.start.protocol_sha256 == first.attempt.start.protocol_sha256
        and later.attempt.amended_after_data == first.attempt.amended_after_data
    )


def _family_rows(
    history: PlanHistory,
    plan: Plan,
    family: str,
    by_digest: Mapping[str, Found],
    standing: str,
    evidence_if_unrun: Evidence,
) -> Iterator[HypothesisRow]:
    """A row for each member. Verdicts are pending until every member has a finding in `by_digest`."""
    protocol = plan.protocol
    members = members_of(plan, family)
    known = {name: by_digest[digest] for name, digest in members.items() if digest in by_digest}
    ruled: dict[str, Ruling] = {}
    if len(known) == len(members):
        ruled = rulings(protocol, family, {name: found.finding for name, found in known.items()})
    # A verdict depends on its whole family, so it is only as good as the family's weakest run.
    labels = [_evidence_of(found, plan, name) for name, found in known.items()]
    evidence = weakest(labels or [evidence_if_unrun])
    sides = [protocol.hypotheses[name].side for name in members]
    for name in members:
        row = _pending_row(history, plan, name, standing, evidence)
        if name in known:
            row = _with_finding(row, known[name], ruled.get(name))
            behind = behind_verdict(protocol, protocol.hypotheses[name], known[name].attempt)
            row = replace(row, causality=weakest_label(behind), caution=caution_cell(behind))
        if row.lower is not None or row.upper is not None:
            row = replace(row, coverage=coverage(row.level, sides))
        yield row


def _evidence_of(found: Found, plan: Plan, name: str) -> Evidence:
    hypothesis = plan.protocol.hypotheses[name]
    return found.attempt.evidence(hypothesis.panel, series_behind(plan.protocol, hypothesis))


def _pending_row(history: PlanHistory, plan: Plan, name: str, standing: str, evidence: Evidence) -> HypothesisRow:
    hypothesis = plan.protocol.hypotheses[name]
    family = plan.protocol.families[hypothesis.family]
    wording = history.wording(plan, name)
    return HypothesisRow(
        panel=hypothesis.panel,
        hypothesis=name,
        standing=standing,
        statement=wording.statement,
        addendum=wording.addendum,
        family=hypothesis.family,
        families=history.families,
        level=family.level,
        method=family.method,
        subject=hypothesis.subject,
        against=hypothesis.against,
        metric=hypothesis.metric,
        side=hypothesis.side,
        test=hypothesis.test,
        verdict="pending",
        note=_why_pending(plan, name),
        protocol_sha256=plan.protocol_sha256,
        evidence=evidence,
        margin=hypothesis.margin,
        model=hypothesis.model,
        term=hypothesis.term,
        window=hypothesis.window,
        against_window=hypothesis.against_window,
        over_grid=hypothesis.over_grid,
        tail=hypothesis.tail,
    )


def _why_pending(plan: Plan, name: str) -> str:
    if not plan.protocol.data.calendar:
        return "its panel has not been run"
    if plan.protocol.hypotheses[name].test == "sequential":
        return "no look has tested it yet"
    return "it waits for the end of the window"


def _with_finding(row: HypothesisRow, found: Found, ruling: Ruling | None) -> HypothesisRow:
    """Fill in a pending row. There is no ruling while the family waits for another panel."""
    finding = found.finding
    row = replace(
        row,
        estimate=finding.estimate,
        standard_error=finding.standard_error,
        lower=finding.lower,
        upper=finding.upper,
        p_value=finding.p_value,
        note=finding.note,
        protocol_sha256=found.attempt.start.protocol_sha256,
        input_sha256=found.attempt.retrievals[row.panel].input_sha256,
    )
    if ruling is None:
        return replace(row, note=finding.note or "its family waits for another panel")
    return replace(
        row,
        adjusted_p=ruling.adjusted_p,
        adjusted_p_opposite=ruling.adjusted_p_opposite,
        adjusted_p_margin=ruling.adjusted_p_margin,
        verdict=ruling.verdict,
    )


def deviations(state: StudyState, runs: Sequence[PanelRun]) -> Sheet:
    """The whole study's deviations. Each is stamped as its panel's run, or as the bundle if it has no panel here."""
    by_panel = {run.name: run for run in runs}
    bundle_evidence = weakest(run.evidence for run in runs)
    rows = []
    for deviation in state.deviations(own_runs={run.attempt.start.run for run in runs}):
        run = by_panel.get(deviation.panel)
        row = DeviationRow(
            kind=deviation.kind,
            what=deviation.what,
            before=deviation.before,
            after=deviation.after,
            reason=deviation.reason,
            timing=deviation.timing,
            time=deviation.time,
            panel=deviation.panel,
            protocol_sha256=(run or runs[-1]).plan.protocol_sha256,
            input_sha256=run.retrieval.input_sha256 if run else "",
            evidence=run.evidence if run else bundle_evidence,
        )
        rows.append(row)
    return ledger_rows.deviations.sheet(rows)
