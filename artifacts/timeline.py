"""A ledger in words, for `status` and for the report."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime

from prereg.protocol.ledger import events
from prereg.protocol.ledger.state import StudyState

_MOST_HEADLINES = 8


@dataclass(frozen=True)
class Moment:
    """One entry. Cached fits and a provider's successful replies are left out."""

    number: int
    time: datetime
    kind: str
    text: str


def timeline(history: StudyState) -> Iterator[Moment]:
    """The study's history, earliest first."""
    version = 0
    for entry in history.ledger.entries:
        version += isinstance(entry.event, events.Freeze | events.Amendment)
        if text := _describe(entry.event, version, history):
            clarifies = isinstance(entry.event, events.Amendment) and not entry.event.substantive
            yield Moment(entry.number, entry.time, "clarification" if clarifies else entry.event.kind, text)


def _describe(event: events.Event, version: int, history: StudyState) -> str:
    match event:
        case events.Freeze():
            return f"version 1, protocol {event.protocol_sha256[:12]}"
        case events.Amendment():
            return f"version {version}: {'; '.join(map(str, event.changes))}. Reason: {event.reason}"
        case events.Refusal():
            return f"{event.command}: {event.reason}"
        case events.Start():
            settings = f", with {'; '.join(map(str, event.explored))}" if event.explored else ""
            unfinished = "" if event.run not in history.attempts or history.attempts[event.run].end else " (unfinished)"
            return f"{event.run} on {', '.join(event.panels)}{settings}{unfinished}"
        case events.Request(sha256=None):
            return f"{event.symbol}, attempt {event.number}: {event.outcome}"
        case events.Retrieval():
            return f"{event.panel} from {event.origin}, input {event.input_sha256[:12]}"
        case events.Exclusion():
            return f"{event.strategy or 'all'} on {event.panel}: {event.reason}"
        case events.Failure():
            return f"{event.run}: {event.reason}"
        case events.Result():
            return f"{event.run}: " + " ".join(_result(name, event, history) for name in event.panels)
        case events.Stamp():
            return f"by {event.authority}"
    return ""


def _result(panel: str, result: events.Result, history: StudyState) -> str:
    found = result.panels[panel]
    binds = panel in history.binding and history.binding[panel].start.run == result.run
    sharpes = [
        f"{name} {'undefined' if figures.cash_excess_sharpe is None else format(figures.cash_excess_sharpe, '.2f')}"
        for name, figures in found.headline.items()
    ]
    shown = ", ".join([*sharpes[:_MOST_HEADLINES], *(["..."] if sharpes[_MOST_HEADLINES:] else [])])
    outcome = f"Sharpe {shown}" if shown else "excluded"
    return f"{panel} ({found.evidence}, {'binding' if binds else 'not binding'}) {outcome}."
