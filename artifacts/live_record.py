"""Reads from a ledger, and from the tokens in it, when each commitment was made. No signature is checked here."""

import json
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import datetime

from prereg.artifacts.timestamp import stamped_time
from prereg.protocol.errors import IntegrityError
from prereg.protocol.folder import PROTOCOL
from prereg.protocol.ledger.chain import Ledger
from prereg.protocol.ledger.events import Amendment, Commitment, Freeze, Start
from prereg.protocol.ledger.live import LiveRecord, TimedCommitment, VersionInForce
from prereg.protocol.ledger.openings import DecisionKey, Opening, study_of
from prereg.protocol.ledger.stamps import stamps_in
from prereg.protocol.lock import FrozenVersion
from prereg.protocol.plan import Plan
from prereg.protocol.run_kinds import RUN_KINDS
from prereg.protocol.spec.strategies import LiveStrategy

Opener = Callable[[Commitment], Opening | None]
"""Reveals a commitment, or leaves it sealed."""


def live_record(
    ledger: Ledger, versions: Sequence[FrozenVersion], panel: str, opener: Opener = lambda _: None
) -> LiveRecord:
    """Return a panel's record. Of two commitments for one decision, which no honest ledger has, the first counts."""
    token_times = _token_times(ledger)
    stamped = _earliest_at_or_below(ledger, token_times)
    terms: list[VersionInForce] = []
    commitments: dict[DecisionKey, TimedCommitment] = {}
    # Turning the clock back must not make anything earlier than what is above it.
    logged = ledger.entries[0].time
    for entry in ledger.entries:
        event = entry.event
        logged = max(logged, entry.time, token_times.get(entry.number, logged))
        if isinstance(event, Freeze | Amendment):
            version = versions[len(terms)]
            terms.append(VersionInForce(logged, Plan.of(version.files, version.withheld).protocol))
        elif isinstance(event, Commitment) and event.panel == panel and _is_in_the_window(event, terms):
            key = DecisionKey.of(event)
            if key in commitments:
                continue
            commitments[key] = TimedCommitment(
                key=key,
                sha256=event.sha256,
                entry_number=entry.number,
                version=len(terms),
                logged=logged,
                stamped=stamped.get(entry.number),
                opening=opener(event),
            )
    return LiveRecord(panel, tuple(terms), tuple(commitments.values()))


def _is_in_the_window(commitment: Commitment, terms: Sequence[VersionInForce]) -> bool:
    """Return whether the version in force has a calendar and the session in its window. If not, it has no fill."""
    data = terms[-1].protocol.data
    return data.calendar is not None and data.evaluation_start <= commitment.session <= data.end


def has_live_record(plan: Plan, start: Start, ledger: Ledger, versions: Sequence[FrozenVersion]) -> bool:
    """Return whether a run has one, given the ledger above its start. No amendment can take it away.

    An exploration's rules were never committed, so it needs the record only for a `live` strategy.
    """
    if RUN_KINDS[start.kind].changes_settings:
        return any(isinstance(strategy, LiveStrategy) for strategy in plan.protocol.strategies.values())
    frozen = versions[: len(ledger.lock_events)]
    # Parsing a whole protocol expands its grids, which studies with no calendar need not wait for.
    return any(json.loads(version.files[PROTOCOL])["data"].get("calendar") for version in frozen)


def revealed_lines(record: LiveRecord) -> bytes:
    """Return what a bundle keeps of the revealed commitments: each one's hashed line, in the ledger's order."""
    return b"".join(each.opening.line for each in record.commitments if each.opening)


def with_revealed_lines(
    plan: Plan, ledger: Ledger, versions: Sequence[FrozenVersion], panel: str, lines: bytes
) -> Plan:
    """Return a plan with the record that a bundle's `revealed_lines` open. `ledger` ends before the run.

    Raises:
        IntegrityError: A line is not one that was committed.
    """
    study = study_of(ledger)
    openings = {DecisionKey.of(each): each for each in map(Opening.parse, lines.splitlines(keepends=True))}

    def opener(commitment: Commitment) -> Opening | None:
        opening = openings.get(DecisionKey.of(commitment))
        if opening and not opening.opens(commitment, study):
            raise IntegrityError(
                f"The revealed weights of {DecisionKey.of(opening)} are not those that were committed."
            )
        return opening

    record = live_record(ledger, versions, panel, opener)
    if revealed_lines(record) != lines:
        raise IntegrityError(f"The revealed weights of {panel} are out of order, repeated, or were never committed.")
    return replace(plan, live=record)


def before_run(ledger: Ledger, run: str) -> Ledger:
    """Return the entries above a run's start. They are all that its live record rests on."""
    for place, entry in enumerate(ledger.entries):
        if isinstance(entry.event, Start) and entry.event.run == run:
            return Ledger(ledger.entries[:place])
    return ledger


def _token_times(ledger: Ledger) -> dict[int, datetime]:
    """Return the time in each token, by its entry's number. One that does not cover its entry attests nothing."""
    times = {}
    for stamp in stamps_in(ledger):
        with suppress(IntegrityError):
            times[stamp.entry.number] = stamped_time(stamp.token, stamp.message)
    return times


def _earliest_at_or_below(ledger: Ledger, token_times: dict[int, datetime]) -> dict[int, datetime]:
    """Return, by the number of each entry that some token covers, the earliest time in those that do."""
    covered = {}
    earliest = None
    for entry in reversed(ledger.entries):
        if entry.number in token_times:
            earliest = min(token_times[entry.number], earliest or token_times[entry.number])
        if earliest is not None:
            covered[entry.number] = earliest
    return covered
