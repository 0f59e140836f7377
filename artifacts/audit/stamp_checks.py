"""What a bundle's timestamps show, set against the times that its ledger claims."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import lru_cache
from itertools import accumulate
from operator import attrgetter

from prereg.analysis.panel_run import PanelRun
from prereg.artifacts.audit.outcome import Doubt, Note
from prereg.artifacts.bundle.contents import Bundle
from prereg.artifacts.timestamp import stamped_time, verify_stamp
from prereg.protocol.errors import IntegrityError
from prereg.protocol.ledger.events import Amendment, Commitment, Request, Retrieval
from prereg.protocol.ledger.stamps import stamps_in
from prereg.protocol.ledger.state import CLOCK_SLACK
from prereg.protocol.spec.frequency import period_end, period_start

_MOST_TOKENS_KEPT = 10_000
"""Several claims rest on the same signatures, and each is verified once."""
_ORDINARY_DRIFT = timedelta(minutes=5)
"""How far the author's clock may trail an authority's, for a stamp still to count as before a run."""


@dataclass(frozen=True)
class _Attested:
    """An authority's word that a version of the plan existed by some time."""

    entry_number: int
    time: datetime
    version: int


def stamp_remarks(bundle: Bundle, root_certificates: bytes | None) -> Iterator[str]:
    """Verified only if each run's plan was stamped before the run, and before the sessions it calls prospective."""
    entries = bundle.state.ledger.entries
    versions = list(accumulate((isinstance(entry.event, Amendment) for entry in entries), initial=1))
    reads = [entry.number for entry in entries if isinstance(entry.event, Request | Retrieval | Commitment)]
    commitments = [entry.number for entry in entries if isinstance(entry.event, Commitment)]
    earliest_from = list(accumulate(reversed(entries), lambda *two: min(two[::-1], key=attrgetter("time"))))[::-1]
    attested: list[_Attested] = []
    for stamp in stamps_in(bundle.state.ledger):
        number = stamp.entry.number
        try:
            time = _time_of(stamp.token, stamp.message, root_certificates)
        except IntegrityError as error:
            yield f"data/stamps/entry-{number}.tsr: {error.message}"
            continue
        version = versions[number]
        # A live study has a stamp for every decision, and the claim on those speaks of them.
        follows_a_commitment = bool(commitments) and commitments[0] < number
        repeats_a_version = follows_a_commitment and bool(attested) and attested[-1].version == version
        attested.append(_Attested(number, time, version))
        if not repeats_a_version:
            when = "after prices were read" if reads and reads[0] < number else "before the first prices in the ledger"
            note = f"Version {version} existed by {time:%Y-%m-%d %H:%M:%S} UTC; it was stamped {when}."
            yield Note(f"Unchecked: {note}" if root_certificates is None else note)

        # The stamp's own entry, and all that follow it, were written after the authority signed.
        earliest = earliest_from[number - 1]
        if time - earliest.time > CLOCK_SLACK:
            dates = f"{earliest.time:%Y-%m-%d}: its stamp is of {time:%Y-%m-%d}"
            yield f"Ledger entry {earliest.number} is backdated to {dates}."
    if not attested:
        yield Doubt("There is no timestamp. Times come from the author's clock.")
        return
    if root_certificates is None:
        yield Doubt("Give the authority's root with --tsa-root.")
    for run in bundle.runs:
        yield from _run_doubts(bundle, run, attested)


def are_signed(bundle: Bundle, root_certificates: bytes) -> bool:
    """Whether every token in the ledger was signed under these roots."""
    try:
        for stamp in bundle.stamps():
            _time_of(stamp.token, stamp.message, root_certificates)
    except IntegrityError:
        return False
    return True


@lru_cache(maxsize=_MOST_TOKENS_KEPT)
def _time_of(token: bytes, message: bytes, root_certificates: bytes | None) -> datetime:
    """The time in a token that covers its message. Its signature is checked only if there are roots to trust."""
    if root_certificates is None:
        return stamped_time(token, message)
    return verify_stamp(token, message, root_certificates)


def _run_doubts(bundle: Bundle, run: PanelRun, attested: list[_Attested]) -> Iterator[Doubt]:
    attempt = run.attempt
    if attempt.kind.changes_settings:
        yield Doubt(f"{run.name} was explored with settings that no stamp covers.")
        return
    stamped = _first_stamp_before(bundle, run, attested)
    if stamped is None or stamped > attempt.time + _ORDINARY_DRIFT:
        yield Doubt(f"{run.name} ran version {attempt.version}, and no stamp shows that it existed before that run.")
        return
    claims_prospective = any(
        row["prospective_sessions"] != "0" for row in bundle.sheets["panels"].records(panel=run.name)
    )
    data = run.protocol.data
    last_day_of_history = period_start(data.evaluation_start, data.frequency) - timedelta(days=1)
    last_retrospective_day = max(
        period_end(attempt.last_substantive_freeze.date(), data.frequency), last_day_of_history
    )
    if claims_prospective and stamped.date() > last_retrospective_day:
        yield Doubt(f"Sessions up to {stamped:%Y-%m-%d} precede the stamp, and {run.name} calls them prospective.")


def _first_stamp_before(bundle: Bundle, run: PanelRun, attested: list[_Attested]) -> datetime | None:
    """The earliest stamp above the run's start that covers its plan. Later changes of wording need no new stamp."""
    entries = bundle.state.ledger.entries
    start_number = next(entry.number for entry in entries if entry.event is run.attempt.start)
    amendments = [entry.event for entry in entries[:start_number] if isinstance(entry.event, Amendment)]
    substantive_versions = [version for version, amendment in enumerate(amendments, 2) if amendment.substantive]
    version = max(substantive_versions, default=1)
    times = [stamp.time for stamp in attested if stamp.version >= version and stamp.entry_number < start_number]
    return min(times, default=None)
