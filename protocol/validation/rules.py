"""Every validation rule, with the version of the rules that introduced it.

A frozen protocol is only ever held to the rules that existed when it was frozen. So a released rule is never made
stricter: add a new one, with the next `since`.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from prereg.protocol.spec.document import Protocol
from prereg.protocol.validation import hypotheses, sections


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
    Rule(hypotheses.faults, since=1, stage=2),
    Rule(hypotheses.unregistrable, since=1, stage=3, only_to_freeze=True),
]
