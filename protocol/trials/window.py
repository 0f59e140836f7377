"""Moves a plan to its development window, and names its strategies whatever the window."""

from dataclasses import replace

from pydantic import JsonValue

from prereg.protocol.errors import ProtocolError
from prereg.protocol.folder import PROTOCOL
from prereg.protocol.plan import Plan
from prereg.protocol.settings import with_settings
from prereg.protocol.spec.data import Development
from prereg.protocol.spec.document import Protocol


def development_of(protocol: Protocol) -> Development:
    """Return a protocol's development window. Raises `ProtocolError` if it has none."""
    if protocol.data.development is None:
        raise ProtocolError(
            "The protocol has no data.development, which gives the dates to develop on.",
            'Add to `data`: "development": {"evaluation_start": DATE, "end": DATE}, '
            f"ending before {protocol.data.evaluation_start}.",
        )
    return protocol.data.development


def on_development_window(plan: Plan) -> Plan:
    """Return the plan that evaluates the development window, and reads no row of any file after it."""
    window = development_of(plan.protocol)
    reading: list[JsonValue] = [{"until": str(window.end)}]
    for entry in plan.protocol.data.reading:
        if entry.until is not None:
            entry = entry.model_copy(update={"until": min(entry.until, window.end)})
        reading.append(entry.model_dump(mode="json", exclude_none=True))
    settings: dict[str, JsonValue] = {
        "data.evaluation_start": str(window.evaluation_start),
        "data.end": str(window.end),
        "data.reading": reading,
        **_without_windows_outside(plan.protocol, window),
    }
    return Plan.of({**plan.files, PROTOCOL: with_settings(plan.files[PROTOCOL], settings)}, plan.withheld)


def _without_windows_outside(protocol: Protocol, development: Development) -> dict[str, JsonValue]:
    """Return the settings that remove each of `windows` that is not within the development dates.

    A hypothesis about such a window is then about all of those dates. One that compares it with another is removed.
    """
    inside = {
        name: window
        for name, window in protocol.windows.items()
        if development.evaluation_start <= window.start and window.end <= development.end
    }
    if inside == protocol.windows:
        return {}
    hypotheses = {}
    for name, hypothesis in protocol.hypotheses.items():
        if inside.keys() >= set(hypothesis.windows):
            hypotheses[name] = hypothesis
        elif not hypothesis.against_window:
            hypotheses[name] = hypothesis.model_copy(update={"window": None})
    families = {each.family: protocol.families[each.family] for each in hypotheses.values()}
    kept = protocol.model_copy(update={"windows": inside, "hypotheses": hypotheses, "families": families})
    return kept.model_dump(mode="json", include={"windows", "hypotheses", "families"}, exclude_none=True)


def designs(plan: Plan) -> dict[str, str]:
    """Return, by strategy, a hash of all that decides its baseline returns except the dates that are evaluated.

    So a frozen strategy has the same design as the trial that it was chosen from.
    """
    undated = with_settings(plan.files[PROTOCOL], {"data.evaluation_start": None, "data.end": None})
    digests = replace(plan, files={**plan.files, PROTOCOL: undated}).trial_digests
    return dict(zip(plan.protocol.strategies, digests, strict=False))  # Any further ones are those of grids.
