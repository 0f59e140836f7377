"""A frozen plan as a Markdown document for a stage-one referee, or for a registry such as OSF or AsPredicted.

Each section has a function that yields its paragraphs. Whatever the author wrote is escaped or set as code.
"""

from collections.abc import Collection, Iterator, Sequence

from prereg.analysis.tables.plan_history import PlanHistory
from prereg.artifacts.export.markdown import bullets, code_block, code_span, escaped
from prereg.artifacts.export.plan import data
from prereg.artifacts.export.plan.analyses import analyses
from prereg.artifacts.export.plan.hypotheses import hypotheses
from prereg.artifacts.export.plan.power import power_paragraphs
from prereg.artifacts.export.plan.strategies import strategies
from prereg.artifacts.export.plan.trading import trading
from prereg.artifacts.report.wording import count, utc_time
from prereg.protocol.folder import LOCK, PROSE, PROTOCOL, sha256
from prereg.protocol.ledger.events import Amendment, Stamp
from prereg.protocol.ledger.state import StudyState
from prereg.protocol.lock import FrozenVersion, is_data_file
from prereg.protocol.plan import Plan
from prereg.protocol.power import RehearsedPower
from prereg.protocol.spec.document import Protocol
from prereg.protocol.spec.frequency import period_end
from prereg.protocol.strict import Strict

LEFT_TO_THE_APPENDIX = {
    "reading": "how the files are read",
    "text_columns": "which columns of a dataset hold text",
    "renames": "symbols that a membership table renames",
    "fields": "which price fields the author's functions are handed",
    "space": "the values that a search tries",
    "by_symbol": "the costs of single assets",
    "also_assets": "which of a benchmark's symbols are assets too",
    "tape_form": "the form in which weights are hashed",
    "pins": "required versions of software",
}
"""The protocol's keys whose values no sentence gives, with what they govern."""
_COLLECTED = {
    "before data": "The study's ledger, which logs every run, shows that no price has been read.",
    "after data": "**Prices have already been read**, or prospective sessions have passed. The ledger shows no result.",
    "after results": "**Results have already been seen**, so this document is not a preregistration of them.",
}


def plan_document(
    state: StudyState,
    versions: Sequence[FrozenVersion],
    plans: Sequence[Plan],
    rehearsed: Sequence[RehearsedPower],
    shown: Collection[str],
) -> str:
    """Return the document for the latest frozen version. It holds no result, but says whether any has been seen.

    Args:
        state: The study's ledger.
        versions: Each frozen version, earliest first.
        plans: The plan of each.
        rehearsed: The power that the study's rehearsals of the latest found, whether or not its lock holds it.
        shown: The frozen files that may be printed. Any other is only named.
    """
    version = versions[-1]
    history = PlanHistory.of(state, plans)
    protocol = plans[-1].protocol
    sections = {
        "The question": _question(history),
        "Have any data been collected for this study already?": _collected(state, history),
        "Hypotheses": hypotheses(history),
        "Power": power_paragraphs(protocol, version.lock.power, rehearsed),
        "Data and sample size": data.sample(protocol),
        "Outliers and exclusions": data.exclusions(protocol),
        "Strategies": strategies(protocol),
        "Trading and costs": trading(protocol),
        "Analyses": analyses(protocol),
        "Code": _code(version, shown),
        "Amendments": _amendments(state),
        "Hashes": _hashes(state, version),
        "Appendix: the binding plan": _appendix(protocol, version),
    }
    blocks = [f"# {escaped(protocol.title)}", *_opening(protocol, version)]
    for heading, body in sections.items():
        blocks += [f"## {heading}", *body]
    return "\n\n".join(blocks) + "\n"


def _opening(protocol: Protocol, version: FrozenVersion) -> Iterator[str]:
    yield (
        f"This is version {version.lock.version} of a research plan, frozen at {utc_time(version.lock.time)} by its "
        f"author's clock. It registers {count(len(protocol.hypotheses), 'hypothesis', 'hypotheses')} and "
        f"{count(len(protocol.strategies), 'strategy', 'strategies')}, on {protocol.data.frequency} returns from "
        f"{protocol.data.evaluation_start} to {protocol.data.end}."
    )
    yield (
        "The first section, and anything in quotation marks, is in the author's words. The program `prereg` wrote the "
        "rest from the protocol in the appendix, which is what it runs. Where they differ, the protocol binds."
    )


def _question(history: PlanHistory) -> Iterator[str]:
    prose = history.plans[-1].files[PROSE]
    if prose != history.plans[0].files[PROSE]:
        yield "**These words were changed after the data.** See the amendments."
    yield code_block(prose, "markdown")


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
    frozen = state.last_substantive_freeze.date()
    yield from _seen(state, protocol)
    if not protocol.data.source.real_market:
        yield "The prices are simulated from a frozen seed."
    elif protocol.data.end <= frozen:
        yield f"Every session is retrospective: all of this data existed before the plan was frozen, on {frozen}."
    elif protocol.data.evaluation_start > period_end(frozen, protocol.data.frequency):
        yield f"Every evaluated session is prospective: the plan was frozen before any of them, on {frozen}."
    else:
        yield f"The plan was frozen on {frozen}. Later sessions are prospective, and the others retrospective."
    already_seen = history.plans[0].protocol.disclosure.already_seen
    yield f"Already seen: “{escaped(already_seen)}”"
    if protocol.disclosure.already_seen != already_seen:
        yield f"Addendum, after the data: “{escaped(protocol.disclosure.already_seen)}”"
    yield (
        f"The author declares {count(protocol.disclosure.prior_trials, 'trial')} of other strategies or settings "
        f"before the freeze. The ledger has {count(state.trials(), 'trial')}."
    )


def _code(version: FrozenVersion, shown: Collection[str]) -> Iterator[str]:
    """Print the author's Python, and name each frozen file that is not printed."""
    names = [name for name in version.lock.files if name not in (PROTOCOL, PROSE)]
    if all(map(is_data_file, names)):
        yield "The study has no code of its own."
    for name in names:
        if name in shown:
            yield f"### {code_span(name)}"
            yield code_block(version.files[name], "python")
    if withheld := [name for name in names if name not in shown]:
        yield "### Withheld"
        yield "These files are part of the frozen plan, and are not printed. Their hashes are below."
        yield bullets(map(code_span, withheld))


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
    yield "These SHA-256 hashes identify the frozen files."
    yield code_block(listing.encode(), "text")
    yield (
        f"Entry {len(entries)} of the ledger, its latest, has the hash `{state.ledger.head}`. "
        f"The ledger has {count(timestamps, 'timestamp')} from a third party."
    )
    yield f"Software: {escaped(software)}."
    yield f"To check a copy of the plan: `prereg verify {PROTOCOL} --sha256 {lock.protocol_sha256}`"


def _appendix(protocol: Protocol, version: FrozenVersion) -> Iterator[str]:
    used = set(_keys_in(protocol))
    left = [f"{words} (`{key}`)" for key, words in LEFT_TO_THE_APPENDIX.items() if key in used]
    yield (
        f"This is {code_span(PROTOCOL)}, which has every setting. The sections above shorten long lists, and leave "
        f"these to it: {'; '.join(left)}."
    )
    yield code_block(version.files[PROTOCOL], "json")


def _keys_in(part: object) -> Iterator[str]:
    """Yield each key that has a value, at any depth of a part of the protocol. The author's own names are no keys."""
    if isinstance(part, Strict):
        for key, value in part:
            if value:
                yield key
                yield from _keys_in(value)
    elif isinstance(part, dict | tuple):
        for member in part.values() if isinstance(part, dict) else part:
            yield from _keys_in(member)
