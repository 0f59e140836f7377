"""What is kept of one trial: one strategy, on one panel, on the development window.

Git carries these records, so they hold no price, no return series and no path of the author's machine.
"""

import json
from collections.abc import Iterator
from datetime import date
from typing import Annotated, Literal, Self

from pydantic import Field, JsonValue, model_validator

from prereg.protocol.digests import SECTIONS_OF_EVERY_TRIAL
from prereg.protocol.folder import PROTOCOL, sha256
from prereg.protocol.ledger.events import Digest, SealedTrial
from prereg.protocol.plan import Plan, runs_user_code
from prereg.protocol.spec.strategies import TapeStrategy
from prereg.protocol.spec.values import StudyPath

KEYS_OF_THE_STUDY = ("development", "evaluation_start", "end", "publication_rights")
"""The keys of `data` that are no part of a strategy's design."""
DECIMALS_COMPARED = 8
"""Of a trial's figures. Later digits vary from one processor to another."""
_LONGEST_CHOICE = 200
_HASH_DIGITS = 8


class TrialRecord(SealedTrial):
    """One trial. Its `number` is its place among the trials that its own clone knew of."""

    number: Annotated[int, Field(ge=1, le=10**9)]
    format: Literal[1]
    previous: Digest | None
    """The `id` of the trial before it in that clone, so that deleting one leaves a gap."""
    seen_until: date
    """The last date that it, or any trial before it, had read."""
    files: dict[StudyPath, Digest]
    """The working files that it ran."""
    settings: dict[str, JsonValue]
    """The values that replaced the protocol's, by dotted path."""
    choices: dict[str, JsonValue]
    """See `choices_of`."""
    sessions_per_year: Annotated[int, Field(gt=0, le=366)]
    failure: str | None
    """Why it has no figures."""
    caution: str = ""
    """Why its decisions may rest on more than the past."""
    read_beyond_history: bool = False
    """Whether it trained on later dates, opened a file of data, or is a tape. It is then not ranked."""
    max_drawdown: float | None = None
    annualized_one_way_turnover: float | None = None
    buy_and_hold_sharpe: float | None = None
    """On the same panel and dates."""
    buy_and_hold_holds: str = ""
    """What it holds, if that leaves out some of the panel's assets."""
    calendar_sha256: Digest | None = None
    """Of the private file of its sessions and their cash returns."""
    returns_sha256: Digest | None = None
    """Of the private file of its net returns, by session and seed."""

    @model_validator(mode="after")
    def _has_a_protocol(self) -> Self:
        if PROTOCOL not in self.files:
            raise ValueError(f"expected {PROTOCOL} among its files")
        return self

    def sealed(self) -> SealedTrial:
        """Return the part that the ledger keeps."""
        return SealedTrial(**{name: getattr(self, name) for name in SealedTrial.model_fields})


def choices_of(plan: Plan, strategy: str) -> dict[str, JsonValue]:
    """Return the values of a strategy's design by dotted path, so that a table can show those that differ.

    The strategy's own paths start within it. `code` and `tape` are short hashes of its files.
    """
    document = json.loads(plan.files[PROTOCOL])
    shared = {section: document[section] for section in SECTIONS_OF_EVERY_TRIAL if section in document}
    shared["data"] = {key: value for key, value in shared["data"].items() if key not in KEYS_OF_THE_STUDY}
    own = {key: value for key, value in document["strategies"][strategy].items() if key != "grid"}
    choices = dict(_leaves(own, ""))
    declared = plan.protocol.strategies[strategy]
    if runs_user_code(plan.protocol, declared):
        choices["code"] = plan.code.sha256[:_HASH_DIGITS]
    if isinstance(declared, TapeStrategy):
        choices["tape"] = plan.file_hashes[declared.file][:_HASH_DIGITS]
    return dict(_leaves(shared, "")) | choices


def _leaves(section: dict[str, JsonValue], prefix: str) -> Iterator[tuple[str, JsonValue]]:
    """Yield each value that is no object, with its path. A long one, such as a list of symbols, becomes its hash."""
    for key, value in section.items():
        if isinstance(value, dict):
            yield from _leaves(value, f"{prefix}{key}.")
            continue
        text = json.dumps(value)
        if len(text) > _LONGEST_CHOICE:
            value = sha256(text.encode())[:_HASH_DIGITS]
        yield prefix + key, value
