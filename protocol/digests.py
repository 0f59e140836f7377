"""Hashes that say when two parts of a plan are the same: the same claim, or the same trial.

They are taken from the protocol's stored JSON. A model's dump would change whenever a release added an optional key.
"""

import json
from collections.abc import Iterable, Mapping
from typing import Any

from prereg.protocol.folder import sha256

DIGESTS_VERSION = 2
"""Raised whenever a change gives the same plan other digests."""
ORDERED_KEYS = frozenset({"params", "context", "space"})
"""Keys whose contents count exactly as written. A user's function sees the order of its parameters and its context
series, and a search walks its space in order."""
SECTIONS_OF_EVERY_TRIAL = ("data", "panels", "datasets", "schedule", "features", "execution")


def design_digests(document: Mapping[str, Any]) -> dict[str, str]:
    """For each hypothesis, a hash of it and of its whole family, but for their statements.

    An amendment to a family's level, or to any of its members, makes every member a new claim.
    """
    hypotheses = document.get("hypotheses", {})
    families = {name: {"rules": rules, "members": {}} for name, rules in document.get("families", {}).items()}
    for name, hypothesis in hypotheses.items():
        families[hypothesis["family"]]["members"][name] = _without(hypothesis, "statement")
    family_digests = {name: _digest(family) for name, family in families.items()}
    return {name: _digest([name, family_digests[hypothesis["family"]]]) for name, hypothesis in hypotheses.items()}


def trial_digests(document: Mapping[str, Any], trials: Iterable[tuple[Any, list[str]]]) -> tuple[str, ...]:
    """For each strategy, a hash of all that decides its baseline returns. A strategy's name is no part of it.

    Args:
        document: The protocol's JSON.
        trials: Each strategy's JSON, and the hashes of the study's files that its returns depend on.
    """
    shared = {section: document.get(section) for section in SECTIONS_OF_EVERY_TRIAL}
    shared["data"] = _without(document["data"], "publication_rights", "development")
    shared_digest = _digest(shared)
    return tuple(_digest([shared_digest, strategy, files_read]) for strategy, files_read in trials)


def _without(section: Mapping[str, Any], *keys: str) -> dict[str, Any]:
    return {name: value for name, value in section.items() if name not in keys}


def _digest(value: object) -> str:
    return sha256(json.dumps(canonical(value)).encode())


def canonical(value: object) -> object:
    """One spelling for values that mean the same: keys in order, 13.0 as 13, and no key that is null or empty."""
    if isinstance(value, float) and value.is_integer():
        return int(value)
    if isinstance(value, list):
        return [canonical(item) for item in value]
    if not isinstance(value, dict):
        return value
    members = {}
    for key in sorted(value):
        if value[key] in (None, [], {}):
            continue
        members[key] = value[key] if key in ORDERED_KEYS else canonical(value[key])
    return members
