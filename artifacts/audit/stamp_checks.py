"""What a bundle's timestamps show, set against the times that its ledger claims."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta

from prereg.analysis.panel_run import PanelRun
from prereg.artifacts.audit.outcome import Doubt, Note
from prereg.artifacts.bundle.contents import Bundle
from prereg.artifacts.timestamp import stamped_time, verify_stamp
from prereg.protocol.errors import IntegrityError
from prereg.protocol.ledger.events import Amendment, Request, Retrieval
from prereg.protocol.ledger.state import CLOCK_SLACK

_ORDINARY_DRIFT = timedelta(minutes=5)


@dataclass(frozen=True)
class _Attested:
    entry: int
    time: datetime
    version: int


def stamp_remarks(bundle: Bundle, root_certificates: bytes | None) -> Iterator[str]:
    """Verified only if each run's plan was stamped before the run, and before the sessions it calls prospective."""
    entries, stamps = bundle.state.ledger.entries, []
    for entry, message, token in bundle.stamps():
        try:
            checked = root_certificates is not None
            time = verify_stamp(token, message, root_certificates or b"") if checked else stamped_time(token, message)
        except IntegrityError as error:
            yield f"data/stamps/entry-{entry.number}.tsr: {error.message}"
            continue
        earlier = [each.event for each in entries[: entry.number]]
        stamps.append(_Attested(entry.number, time, 1 + sum(isinstance(event, Amendment) for event in earlier)))
        after_prices = any(isinstance(event, Request | Retrieval) for event in earlier)
        yield Note(
            f"{'' if checked else 'Unchecked: '}Version {stamps[-1].version} existed by {time:%Y-%m-%d %H:%M:%S} UTC; "
            f"it was stamped {'after prices were read' if after_prices else 'before the first prices in the ledger'}."
        )
        first = min(entries[entry.number - 1 :], key=lambda each: each.time)
        if time - first.time > CLOCK_SLACK:
            yield f"Ledger entry {first.number} is backdated to {first.time:%Y-%m-%d}: its stamp is of {time:%Y-%m-%d}."
    if not stamps:
        yield Doubt("There is no timestamp. Times come from the author's clock.")
        return
    if root_certificates is None:
        yield Doubt("Give the authority's root with --tsa-root.")
    for run in bundle.runs:
        yield from _run_doubts(bundle, run, stamps)


def _run_doubts(bundle: Bundle, run: PanelRun, stamps: list[_Attested]) -> Iterator[Doubt]:
    entries, attempt = bundle.state.ledger.entries, run.attempt
    started = next(entry.number for entry in entries if entry.event is attempt.start)
    amendments = [entry.event for entry in entries[:started] if isinstance(entry.event, Amendment)]
    version = max((number for number, event in enumerate(amendments, 2) if event.substantive), default=1)
    times = [stamp.time for stamp in stamps if stamp.version >= version and stamp.entry < started]
    if attempt.exploratory:
        yield Doubt(f"{run.name} was explored with settings that no stamp covers.")
    elif not times or min(times) > attempt.time + _ORDINARY_DRIFT:
        yield Doubt(f"{run.name} ran version {attempt.version}, and no stamp shows that it existed before that run.")
    elif any(row["prospective_sessions"] != "0" for row in bundle.sheets["panels"].records(panel=run.name)):
        history_ends = run.protocol.data.evaluation_start - timedelta(days=1)
        if min(times).date() > max(attempt.last_substantive_freeze.date(), history_ends):
            yield Doubt(
                f"Sessions up to {min(times):%Y-%m-%d} precede the stamp, and {run.name} calls them prospective."
            )
