"""Exports a frozen plan as Markdown, under the questions that the registries OSF and AsPredicted ask.

Each question has a function that yields the paragraphs of its answer.
"""

import json
from collections.abc import Iterator, Sequence

from pydantic import BaseModel

from prereg.analysis.tables.plan_history import PlanHistory, Wording
from prereg.artifacts.export.markdown import bullets, code_block, code_span, escaped
from prereg.artifacts.export.power import power_paragraphs
from prereg.artifacts.report.wording import over_grid_words
from prereg.protocol.folder import LOCK, PROSE, PROTOCOL, sha256
from prereg.protocol.ledger.events import Amendment, Stamp
from prereg.protocol.ledger.state import StudyState
from prereg.protocol.lock import FrozenVersion
from prereg.protocol.plan import Plan
from prereg.protocol.power import RehearsedPower
from prereg.protocol.spec.document import Protocol
from prereg.protocol.spec.frequency import period_end
from prereg.protocol.spec.inference import Hypothesis

_SIDES = {"greater": "is greater than", "less": "is less than", "two_sided": "differs from"}
_COLLECTED = {
    "before data": "The study's ledger shows that no price has been read.",
    "after data": "**Prices have already been read**, or prospective sessions have passed. The ledger shows no result.",
    "after results": "**Results have already been seen**, so this document is not a preregistration of them.",
}


def registry_document(
    state: StudyState, versions: Sequence[FrozenVersion], rehearsed: Sequence[RehearsedPower] = ()
) -> bytes:
    """Return the document for the latest frozen version. It holds no result, but says whether any has been seen.

    `rehearsed` is the power that the study's rehearsals of that version found, whether or not its lock holds it.
    """
    version = versions[-1]
    plans = [Plan.of(each.files, each.withheld) for each in versions]
    history = PlanHistory.of(state, plans)
    protocol = plans[-1].protocol
    sections = {
        "Have any data been collected for this study already?": _collected(state, history),
        "Hypotheses": _hypotheses(history),
        "Data and sample size": _data(protocol),
        "Power": power_paragraphs(protocol, version.lock.power, rehearsed),
        "Variables and conditions": _conditions(protocol),
        "Analyses": _analyses(protocol),
        "Outliers and exclusions": _exclusions(protocol),
        "Amendments": _amendments(state),
        "Hashes": _hashes(state, version),
        f"The plan in prose ({PROSE})": [code_block(version.files[PROSE], "markdown")],
        f"The binding plan ({PROTOCOL})": [code_block(version.files[PROTOCOL], "json")],
    }
    blocks = [
        f"# {escaped(protocol.title)}",
        f"Version {version.lock.version}, frozen at {version.lock.time.isoformat()} by its author's clock. "
        f"The protocol's SHA-256 is `{version.lock.protocol_sha256}`.",
    ]
    for heading, body in sections.items():
        blocks += [f"## {heading}", *body]
    return "\n\n".join(blocks).encode(errors="replace") + b"\n"


def _json(part: object) -> str:
    """Return a part of the protocol as inline JSON, without the optional keys that it does not set."""
    text = json.dumps(part, default=lambda model: BaseModel.model_dump(model, mode="json", exclude_defaults=True))
    return code_span(text)


def _seen(state: StudyState, protocol: Protocol) -> Iterator[str]:
    """Say which prices have been read. Those of the development window leave the timing at "before data"."""
    developed = state.developed
    was_explored = any(attempt.is_on_development_dates for attempt in state.attempts.values())
    if state.timing != "before data" or not (developed.count or was_explored):
        yield _COLLECTED[state.timing]
    last_dates = [attempt.start.dates.end for attempt in state.attempts.values() if attempt.start.dates]
    seen_until = max([developed.seen_until, *last_dates])
    if developed.count or was_explored:
        yield f"The ledger seals {developed.count:,} development trials, and shows prices read up to {seen_until}."
        if seen_until >= protocol.data.evaluation_start:
            yield "**That reaches into the evaluation window.**"


def _collected(state: StudyState, history: PlanHistory) -> Iterator[str]:
    """Say what the ledger shows to have been seen, and whether the sessions came before the freeze or after it."""
    protocol = history.plans[-1].protocol
    data = protocol.data
    frozen = state.last_substantive_freeze.date()
    yield from _seen(state, protocol)
    if not data.source.real_market:
        yield "The prices are simulated from a frozen seed."
    elif data.end <= frozen:
        yield f"Every session is retrospective: all of this data existed before the plan was frozen, on {frozen}."
    elif data.evaluation_start > period_end(frozen, data.frequency):
        yield f"Every evaluated session is prospective: the plan was frozen before any of them, on {frozen}."
    else:
        yield f"The plan was frozen on {frozen}. Later sessions are prospective, and the others retrospective."
    already_seen = history.plans[0].protocol.disclosure.already_seen
    yield f"Already seen: {escaped(already_seen)}"
    if protocol.disclosure.already_seen != already_seen:
        yield f"Addendum, after the data: {escaped(protocol.disclosure.already_seen)}"
    yield f"Trials before the freeze: {protocol.disclosure.prior_trials}. Trials in the ledger: {state.trials()}."


def _hypotheses(history: PlanHistory) -> Iterator[str]:
    plan = history.plans[-1]
    protocol = plan.protocol
    if not protocol.hypotheses:
        yield "None is registered. The study estimates sizes."
    for name, family in protocol.families.items():
        yield f"Family `{name}`, with its family-wise error rate held to {family.level:g} by `{family.method}`:"
        members = {
            member: hypothesis for member, hypothesis in protocol.hypotheses.items() if hypothesis.family == name
        }
        yield bullets(_claim(member, each, history.wording(plan, member)) for member, each in members.items())


def _claim(name: str, hypothesis: Hypothesis, wording: Wording) -> str:
    """State one hypothesis in a sentence, followed by its author's words from before the data, and any addendum."""
    subject = f"the `{hypothesis.metric}` of `{hypothesis.subject}`"
    if hypothesis.over_grid:
        subject += f", {over_grid_words(hypothesis.over_grid)},"
    if hypothesis.model:
        subject += f" under `{hypothesis.model}`"
    if hypothesis.term:
        subject += f" on {code_span(hypothesis.term)}"
    if hypothesis.tail:
        subject += f" in its worst {100 * hypothesis.tail:g}% of sessions"
    if hypothesis.against_window:
        subject = f"from the window `{hypothesis.against_window}` to `{hypothesis.window}`, the change in {subject}"
    elif hypothesis.window:
        subject = f"in the window `{hypothesis.window}`, {subject}"
    against = "its reference" if hypothesis.against is None else f"`{hypothesis.against}`"
    claim = f"on `{hypothesis.panel}`, {subject} {_SIDES[hypothesis.side]} {against}, by the `{hypothesis.test}` test."
    if hypothesis.margin is not None:
        claim += f" An effect that is shown to fall short of {hypothesis.margin:g} is negligible."
    if hypothesis.block_volatility_bps and hypothesis.worst_block_loss_bps:
        claim += (
            f" It may be decided after any block. Of a block it expects a volatility of "
            f"{hypothesis.block_volatility_bps:g} bps, and no loss beyond {hypothesis.worst_block_loss_bps:g} bps."
        )
    words = f"`{name}`: {claim} {escaped(wording.statement or '')}".rstrip()
    if wording.addendum:
        words += f" Addendum, after the data: {escaped(wording.addendum)}"
    return words


def _data(protocol: Protocol) -> Iterator[str]:
    data = protocol.data
    yield (
        f"{data.frequency.capitalize()} prices from {_json(data.source)}, read from {data.start} to {data.end}. "
        f"Returns count from {data.evaluation_start}. "
        "These dates fix the sample size, and the study cannot be run before they end."
    )
    yield bullets(f"Panel `{name}`: {_json(panel)}" for name, panel in protocol.panels.items())
    yield f"Publication rights: {escaped(data.publication_rights)}"


def _conditions(protocol: Protocol) -> Iterator[str]:
    yield (
        f"Each strategy's {protocol.data.frequency} net return is measured, with decisions on the schedule "
        f"{_json(protocol.schedule)} unless it has its own."
    )
    yield bullets(f"Strategy `{name}`: {_json(strategy)}" for name, strategy in protocol.strategies.items())
    yield f"The baseline trades under {_json(protocol.execution)}."
    others = [f"`{variant.name}`" for variant in protocol.variants[1:]]  # The first is the baseline.
    if others:
        yield f"Each of these variants changes one convention: {', '.join(others)}."


def _analyses(protocol: Protocol) -> Iterator[str]:
    rules = protocol.uncertainty
    yield (
        f"Annual return and Sharpe ratio get {rules.intervals} intervals from {rules.draws:,} draws of a circular "
        f"block bootstrap, with blocks of {rules.block_sessions} sessions and seed {rules.seed}. "
        "Every registered test is reported. A panel's first finished run binds."
    )
    optional = [("scoring", protocol.scoring), ("predictive_ability", protocol.predictive_ability)]
    chosen = [f"`{name}`: {_json(part)}" for name, part in (*optional, *protocol.controls.items()) if part]
    chosen += [f"Factor model `{name}`: {_json(model)}" for name, model in protocol.factor_models.items()]
    chosen += [f"Fama-MacBeth regression `{name}`: {_json(each)}" for name, each in protocol.fama_macbeth.items()]
    chosen += [f"Window `{name}`: {window.start} to {window.end}" for name, window in protocol.windows.items()]
    if chosen:
        yield bullets(chosen)


def _exclusions(protocol: Protocol) -> Iterator[str]:
    data = protocol.data
    yield (
        f"Prices are aligned by the rule `{data.alignment}`. A panel with fewer than {data.minimum_history_sessions} "
        f"rows of history is excluded. Suspect prices are treated as follows: {_json(data.flags)}."
    )


def _amendments(state: StudyState) -> Iterator[str]:
    if not any(isinstance(entry.event, Amendment) for entry in state.ledger.entries):
        yield "None."
        return
    changes = []
    for deviation in state.deviations():
        if deviation.kind in ("amendment", "clarification"):
            when = f"{deviation.time:%Y-%m-%d}, {deviation.kind} {deviation.timing}"
            change = f"{escaped(deviation.what)}: {escaped(deviation.before)} to {escaped(deviation.after)}"
            changes.append(f"{when}: {change}. Reason: {escaped(deviation.reason)}")
    yield bullets(changes)


def _hashes(state: StudyState, version: FrozenVersion) -> Iterator[str]:
    """List the frozen files' hashes in the form that `sha256sum` checks, and say where the ledger stands."""
    lock = version.lock
    entries = state.ledger.entries
    digests = {**lock.files, **lock.pinned_prices, LOCK: sha256(version.lock_content)}
    listing = "".join(f"{digest}  {name}\n" for name, digest in digests.items())
    timestamps = sum(isinstance(entry.event, Stamp) for entry in entries)
    software = ", ".join(f"{name} {number}" for name, number in lock.versions.items())
    yield code_block(listing.encode(), "text")
    yield f"Entry {len(entries)} of the ledger, its latest, has the hash `{state.ledger.head}`."
    yield f"Timestamps in the ledger: {timestamps}."
    yield f"Software: {escaped(software)}."
    yield f"To check a copy of the plan: `prereg verify {PROTOCOL} --sha256 {lock.protocol_sha256}`"
