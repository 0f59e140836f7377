"""What a live study's first screen says of where its results end, and of who chose that end."""

from collections.abc import Iterator
from itertools import pairwise

from prereg.analysis.looks import standing_looks
from prereg.artifacts.bundle.contents import Bundle
from prereg.artifacts.currency import Currency
from prereg.artifacts.report.abridging import short_list
from prereg.artifacts.report.blocks import Fact
from prereg.artifacts.report.cells import distinct
from prereg.artifacts.report.context import Report
from prereg.artifacts.report.sections.price_changes import revisions
from prereg.artifacts.report.wording import count
from prereg.protocol.ledger.events import Commitment, Refusal

_MOST_DATES = 3


def extent_of_the_record(report: Report) -> Iterator[Fact]:
    """Yield the cautions of a study that has, or had, a calendar."""
    if not any(plan.protocol.data.calendar for plan in report.bundle.frozen_plans):
        return
    yield from _interim(report)
    yield from _after_the_results(report.bundle)
    yield from _moved_end(report.bundle)
    yield from _undone_looks(report.bundle)
    yield from _calendar_gaps(report)
    yield from revisions(report)


def _interim(report: Report) -> Iterator[Fact]:
    protocol = report.bundle.plan.protocol
    if not protocol.is_to_date:
        return
    words = (
        f"The record runs to {protocol.data.end}, and its window ends on {protocol.whole.data.end}. Before that "
        "end, only a sequential hypothesis can have a verdict, and intervals only describe."
    )
    needed = 2 * protocol.uncertainty.block_sessions
    if any(panel.notes.rows_kept - panel.notes.history_rows < needed for panel in report.panels):
        words += f" They are blank until two of the bootstrap's blocks have passed, which is {needed:,} sessions."
    yield Fact("Interim", words)


def _after_the_results(bundle: Bundle) -> Iterator[Fact]:
    """Count what the ledger shows to have come after an interim. Only a reader's own clock can show more."""
    entries = bundle.state.ledger.entries
    latest = max(entry.time for entry in entries if not isinstance(entry.event, Refusal))
    currency = Currency.of(bundle, latest)
    if currency is None or not currency.sessions_since:
        return
    later = sum(isinstance(entry.event, Commitment) and entry.event.session > currency.runs_to for entry in entries)
    yield Fact(
        "Not current",
        f"The ledger goes on to {currency.as_of}. These results leave out {count(currency.sessions_since, 'session')} "
        f"after {currency.runs_to}, for which it has {count(later, 'commitment')}.",
    )


def _moved_end(bundle: Bundle) -> Iterator[Fact]:
    """Name each change of the window's end that was made once data had been seen."""
    ends = [plan.protocol.data.end for plan in bundle.frozen_plans]
    first = bundle.state.versions_before_data
    for version, (before, after) in zip(bundle.versions[first:], pairwise(ends[first - 1 :]), strict=True):
        if after != before:
            yield Fact(
                "Stopped early" if after < before else "Extended",
                f"On {version.lock.time:%Y-%m-%d}, after data had been seen, the window's end was moved from "
                f"{before} to {after}. An end that is chosen so can flatter every figure.",
            )


def _undone_looks(bundle: Bundle) -> Iterator[Fact]:
    looks = standing_looks(bundle.state, bundle.frozen_plans).values()
    names = [look.name for look in looks if look.undone_by]
    if names:
        yield Fact(
            "Withdrawn verdict",
            f"An interim look gave a verdict on {short_list(names)}, and a later run does not bear it out. "
            "That verdict is labelled deviated.",
        )


def _calendar_gaps(report: Report) -> Iterator[Fact]:
    unpriced = distinct(report.tables.rows("calendar_gaps", lacked_by="prices"), "session")
    if unpriced:
        dates = short_list(unpriced, _MOST_DATES)
        yield Fact(
            "Missing sessions",
            f"The prices lack {count(len(unpriced), 'session')} of the calendar: {dates}. Rows were left out, or the "
            "exchange shut without notice, which a later exchange-calendars would show.",
        )
    unscheduled = distinct(report.tables.rows("calendar_gaps", lacked_by="calendar"), "session")
    if unscheduled:
        dates = short_list(unscheduled, _MOST_DATES)
        yield Fact("Extra sessions", f"The exchange was shut on {count(len(unscheduled), 'priced date')}: {dates}.")
