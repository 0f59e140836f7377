"""Describes each entry of a study's ledger in a line of words, for `prereg status` and for the report."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import datetime

from prereg.protocol.ledger import events
from prereg.protocol.ledger.state import StudyState

_MOST_STRATEGIES = 8


@dataclass(frozen=True)
class Moment:
    """One ledger entry, in words."""

    number: int
    """The entry's number in the ledger."""
    time: datetime
    kind: str
    """The event's kind, `clarification` for an amendment that can change no number, or `trials` for a seal."""
    text: str


def timeline(state: StudyState) -> Iterator[Moment]:
    """Yield the ledger's entries, earliest first. Cached fits and a provider's successful replies are left out.

    So are a live study's commitments and the stamps that follow them, which have a table of their own.
    """
    version = 0
    entries = state.ledger.entries
    for above, entry in zip((None, *entries), entries, strict=False):
        if isinstance(entry.event, events.Stamp) and above and isinstance(above.event, events.Commitment):
            continue
        if isinstance(entry.event, events.Freeze | events.Amendment):
            version += 1
        text = _describe(entry.event, version, state)
        if isinstance(entry.event, events.Milestone) and entry.event.seal:
            yield Moment(entry.number, entry.time, "trials", _describe_seal(entry.event.seal))
        if text is not None:
            yield Moment(entry.number, entry.time, _kind(entry.event), text)


def _kind(event: events.Event) -> str:
    if isinstance(event, events.Amendment) and not event.substantive:
        return "clarification"
    return event.kind


def _describe(event: events.Event, version: int, state: StudyState) -> str | None:
    """Say what happened, or return None if the timeline leaves it out. `version` is the plan's, after the event."""
    match event:
        case events.Freeze():
            return f"version 1, protocol {event.protocol_sha256[:12]}"
        case events.Amendment():
            return f"version {version}: {_list_changes(event.changes)}. Reason: {event.reason}"
        case events.Refusal():
            return f"{event.command}: {event.reason}"
        case events.Start():
            return _describe_start(event, state)
        case events.Request(sha256=None):
            return f"{event.symbol}, attempt {event.number}: {event.outcome}"
        case events.Retrieval():
            text = f"{event.panel} from {event.origin}, input {event.input_sha256[:12]}"
            return text if event.binds else f"{text}; no strategy ran on these prices, so a later run may use others"
        case events.Exclusion():
            return f"{event.strategy or 'all'} on {event.panel}: {event.reason}"
        case events.Failure():
            return f"{event.run}: {event.reason}"
        case events.Result():
            panels = " ".join(_describe_panel_result(panel, event, state) for panel in event.panels)
            return f"{event.run}: {panels}"
        case events.Restoration():
            return f"{event.run} on {', '.join(event.files_sha256)}: {event.rerun} gave the same tables"
        case events.Stamp():
            return f"by {event.authority}"
    return None


def _describe_seal(seal: events.Seal) -> str:
    """Count the trials on each window, so that a window which was moved shows."""
    windows = Counter((trial.evaluation_start, trial.end) for trial in seal.trials)
    counts = [f"{number:,} on {start} to {end}" for (start, end), number in windows.items()]
    if seal.missing:
        counts.append(f"at least {seal.missing:,} deleted")
    return f"sealed: {'; '.join(counts)}"


def _list_changes(changes: Iterable[events.Change]) -> str:
    return "; ".join(str(change) for change in changes)


def _describe_start(start: events.Start, state: StudyState) -> str:
    text = f"{start.run} on {', '.join(start.panels)}"
    if start.explored:
        text += f", with {_list_changes(start.explored)}"
    attempt = state.attempts.get(start.run)
    if attempt is not None and attempt.end is None:
        text += " (unfinished)"
    return text


def _describe_panel_result(panel: str, result: events.Result, state: StudyState) -> str:
    """Give a panel's label, whether this is the run that counts for it, and its first strategies' Sharpe ratios."""
    panel_result = result.panels[panel]
    attempt = state.attempts.get(result.run)
    if attempt and attempt.kind.to_date and attempt.start.dates:
        return f"{panel} ({panel_result.evidence}) through {attempt.start.dates.end}."
    first = state.binding.get(panel)
    binds = first is not None and first.start.run == result.run and first.binds(panel)
    standing = "binding" if binds else "not binding"
    sharpes = [f"{strategy} {_sharpe(headline)}" for strategy, headline in panel_result.headline.items()]
    if len(sharpes) > _MOST_STRATEGIES:
        sharpes = [*sharpes[:_MOST_STRATEGIES], "..."]
    outcome = f"Sharpe {', '.join(sharpes)}" if sharpes else "excluded"
    return f"{panel} ({panel_result.evidence}, {standing}) {outcome}."


def _sharpe(headline: events.Headline) -> str:
    if headline.cash_excess_sharpe is None:
        return "undefined"
    return f"{headline.cash_excess_sharpe:.2f}"
