"""Departures from a study's first plan."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import datetime
from typing import Literal

from prereg.protocol.ledger.attempts import Timing
from prereg.protocol.ledger.events import Amendment, Change, Exclusion, PanelResult, Retrieval, Start
from prereg.protocol.releases import Methods

DeviationKind = Literal[
    "amendment",
    "clarification",
    "version_change",
    "method_change",
    "exploration",
    "exclusion",
    "stand_in",
    "other_prices",
    "commitments",
]
_MOST_FILES_NAMED = 5


@dataclass(frozen=True)
class Departure:
    """What departed from the plan, and why. Only amendments, stand-ins, other prices and commitments change labels."""

    kind: DeviationKind
    panel: str
    """Empty if it concerns the whole study."""
    what: str
    before: str
    after: str
    reason: str


@dataclass(frozen=True)
class Deviation(Departure):
    """A departure with its place in the study's history. Two that differ only in that place are equal."""

    timing: Timing = field(compare=False)
    time: datetime = field(compare=False)
    run: str = field(compare=False)
    """Empty for an amendment."""


def _of_change(kind: DeviationKind, change: Change, reason: str) -> Departure:
    return Departure(kind, "", change.what, change.before, change.after, reason)


def of_amendment(amendment: Amendment) -> Iterator[Departure]:
    """One for each changed value or file."""
    for change in amendment.changes:
        yield _of_change("amendment" if change.substantive else "clarification", change, amendment.reason)


def of_start(start: Start) -> Iterator[Departure]:
    """The software that differs from the lock's, and the settings of an exploration."""
    for change in start.version_changes:
        yield _of_change("version_change", change, "the environment differs from the lock's")
    for change in start.explored:
        yield _of_change("exploration", change, "set for this exploration only")


def of_exclusion(exclusion: Exclusion) -> Departure:
    """A panel or a strategy that a frozen rule left out."""
    what = exclusion.strategy or exclusion.panel
    return Departure("exclusion", exclusion.panel, what, "included", "excluded", exclusion.reason)


def of_stand_in(retrieval: Retrieval) -> Departure:
    """Files that took the place of the registered source."""
    names = [file.name for file in retrieval.files[:_MOST_FILES_NAMED]]
    if len(retrieval.files) > _MOST_FILES_NAMED:
        names.append("...")
    reason = "files were given with --data"
    return Departure("stand_in", retrieval.panel, "data.source", "the registered source", ", ".join(names), reason)


def of_other_prices(retrieval: Retrieval, first_closes: str, first_bars: str) -> Departure:
    """Prices that differ from the first that were read, whose hashes are given. It names the closes if they differ."""
    reason = "the prices differ from those that were read first"
    if retrieval.input_sha256 != first_closes:
        return Departure("other_prices", retrieval.panel, "input_sha256", first_closes, retrieval.input_sha256, reason)
    return Departure("other_prices", retrieval.panel, "bars_sha256", first_bars, retrieval.bars_sha256, reason)


def of_commitments(panel: str, result: PanelResult) -> Iterator[Departure]:
    """One for each `live` strategy with a decision that was not on time."""
    for name, found in result.code.items():
        if found.decisions_not_on_time:
            reason = "a losing decision could have been held back"
            yield Departure("commitments", panel, name, "every decision on time", "some not on time", reason)


def of_methods(used: tuple[str, ...], at_freeze: Methods, at_run: Methods) -> Iterator[Departure]:
    """The methods behind a result that have changed since the freeze. One that is new has changed nothing."""
    for name in used:
        if name in at_freeze and name in at_run and at_freeze[name] != at_run[name]:
            reason = "prereg has changed this method since the freeze"
            yield Departure("method_change", "", name, f"version {at_freeze[name]}", f"version {at_run[name]}", reason)
