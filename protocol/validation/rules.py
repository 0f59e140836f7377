"""Every validation rule, with the version of the rules that introduced it.

A frozen protocol is only ever held to the rules that existed when it was frozen. So a released rule is never made
stricter, and neither is a key's range: add a new rule, with the next `since`.
"""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Self

from prereg.protocol.changes import protocol_changes
from prereg.protocol.spec.document import Protocol
from prereg.protocol.validation import (
    benchmarks,
    calendar,
    development,
    grids,
    hypotheses,
    idle_parameters,
    live,
    margins,
    regressions,
    risk,
    sections,
    sequential,
    subperiods,
    untestable,
    window,
)


@dataclass(frozen=True)
class Rule:
    """A check that yields one sentence for each fault. Each starts with the dotted path of the key at fault."""

    check: Callable[[Protocol], Iterator[str]]
    since: int
    stage: int
    """A rule may assume that every rule of an earlier stage holds."""
    only_to_freeze: bool = False
    """Whether a protocol that breaks it may still be rehearsed or explored."""


RULES = [
    Rule(sections.faults, since=1, stage=1),
    Rule(development.faults, since=2, stage=1),
    Rule(benchmarks.faults, since=2, stage=1),
    Rule(calendar.faults, since=2, stage=1),
    Rule(live.faults, since=2, stage=1),
    Rule(regressions.faults, since=2, stage=1),
    Rule(subperiods.faults, since=2, stage=1),
    Rule(hypotheses.faults, since=1, stage=2),
    Rule(margins.faults, since=2, stage=2),
    Rule(risk.faults, since=2, stage=2),
    Rule(sequential.faults, since=2, stage=2),
    Rule(idle_parameters.faults, since=2, stage=2),
    Rule(hypotheses.two_sided_draw_faults, since=2, stage=3),
    Rule(grids.hypothesis_faults, since=2, stage=3),
    Rule(hypotheses.unregistrable, since=1, stage=3, only_to_freeze=True),
    Rule(hypotheses.look_ahead_faults, since=2, stage=3, only_to_freeze=True),
    Rule(window.faults, since=2, stage=4),
    Rule(regressions.length_faults, since=2, stage=4),
    Rule(subperiods.length_faults, since=2, stage=4),
    Rule(grids.specification_faults, since=2, stage=5),
    Rule(sequential.unregistrable, since=2, stage=5, only_to_freeze=True),
    Rule(untestable.faults, since=2, stage=5, only_to_freeze=True),
]


def latest_version() -> int:
    """The version of the rules that a freeze applies today."""
    return max(rule.since for rule in RULES)


@dataclass(frozen=True)
class Earlier:
    """The frozen protocol that an amendment or an exploration starts from."""

    protocol: Protocol
    changed_paths: tuple[str, ...]
    """The dotted paths of the values that were changed. Changes of wording are left out."""

    @classmethod
    def compared(cls, protocol: Protocol, content: bytes, new_content: bytes) -> Self:
        """Describe the frozen `protocol`, whose bytes are `content`, by how `new_content` differs from it."""
        changes = protocol_changes(content, new_content)
        return cls(protocol, tuple(change.what for change in changes if change.substantive))

    def untouched_faults(self, rule: Rule) -> set[str]:
        """The faults that a rule finds in the frozen protocol, at keys that were left alone."""
        return {fault for fault in rule.check(self.protocol) if not self._was_changed(_path_of(fault))}

    def _was_changed(self, path: str) -> bool:
        """Whether this key was changed, or a key inside it, or a section that holds it."""
        return any(_holds(path, changed) or _holds(changed, path) for changed in self.changed_paths)


def faults(protocol: Protocol, earlier: Earlier | None, version: int, *, to_freeze: bool) -> list[str]:
    """The faults of the first stage that has any.

    Args:
        protocol: What to check.
        earlier: The frozen protocol that it changes. Its faults are let through, at keys that were left alone.
        version: Only the rules that existed at this version are applied.
        to_freeze: Whether to apply the rules that only a freeze or an amendment must meet.
    """
    applied = [rule for rule in RULES if rule.since <= version and (to_freeze or not rule.only_to_freeze)]
    for stage in sorted({rule.stage for rule in applied}):
        found = []
        for rule in applied:
            if rule.stage == stage:
                found += _new_faults(rule, protocol, earlier)
        if found:
            return found
    return []


def _new_faults(rule: Rule, protocol: Protocol, earlier: Earlier | None) -> list[str]:
    found = list(rule.check(protocol))
    if not found or earlier is None:
        return found
    inherited = earlier.untouched_faults(rule)
    return [fault for fault in found if fault not in inherited]


def _path_of(fault: str) -> str:
    return re.split(r"[: ]", fault, maxsplit=1)[0]


def _holds(section: str, path: str) -> bool:
    return f"{path}.".startswith(f"{section}.")
