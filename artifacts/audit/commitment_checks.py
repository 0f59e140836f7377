"""Checks a live study's commitments against their weights, their stamps and their fills.

That each revealed line has its commitment's hash was checked when the bundle was read. The table `commitments` is
recomputed with the others.
"""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from prereg.analysis.commitments import decisions_in, rule_tapes
from prereg.analysis.panel import Analysis
from prereg.analysis.series import PASSIVE
from prereg.analysis.series_files import file_name
from prereg.artifacts.audit import account_checks
from prereg.artifacts.audit.outcome import Doubt, Note
from prereg.artifacts.audit.stamp_checks import are_signed
from prereg.artifacts.bundle.contents import Bundle
from prereg.artifacts.report.wording import count
from prereg.engines.tape import store
from prereg.marketdata.exchange import Exchange
from prereg.marketdata.periods import Dates
from prereg.protocol.ledger.live import LiveRecord
from prereg.protocol.spec.execution import BASELINE
from prereg.protocol.spec.strategies import DETERMINISTIC, LiveStrategy
from prereg.strategies.live.decisions import FAULTS, CalendarGaps, faults_by_live_strategy
from prereg.strategies.live.tapes import as_committed, live_tape


def commitment_remarks(analysis: Analysis) -> Iterator[str]:
    """Say what is false of one panel's commitments, and which of its decisions were not on time."""
    run = analysis.run
    record = run.plan.live
    if record is None:
        return
    faults = faults_by_live_strategy(run.plan, analysis.notes.gaps)
    for name in run.strategies:
        if isinstance(run.protocol.strategies[name], LiveStrategy):
            yield from _live_tape_faults(analysis, record, name)
        recorded = run.code[name].decisions_not_on_time if name in run.code else None
        if recorded != faults.get(name):
            yield (
                f"The ledger's result says that {recorded or 0:,} of the decisions of {name} on {run.name} were not on "
                f"time, and its commitments make it {faults.get(name, 0):,}."
            )
    if analysis.has_series and run.strategies:
        yield from _committed_account_faults(analysis, record)
    yield from _timing_remarks(analysis)


def signature_remarks(bundle: Bundle, root_certificates: bytes | None) -> Iterator[str]:
    """The times of commitments are established only by tokens that a trusted authority signed."""
    if root_certificates is None:
        yield Doubt("The tokens' times are taken as written, and anyone can write one. Give --tsa-root to check them.")
    elif not are_signed(bundle, root_certificates):
        yield Doubt("Some token was not signed by that authority, so its time shows nothing.")


def gap_faults(analysis: Analysis) -> Iterator[str]:
    """The series must have the rows that the notes say, since those decide which decisions were owed."""
    data = analysis.protocol.data
    if not data.calendar or not analysis.has_series or not analysis.run.strategies:
        return
    found = CalendarGaps.of(analysis.series.dates, data)
    if found != analysis.notes.gaps:
        yield (
            f"By the calendar of {data.calendar}, the series of {analysis.run.name} lack "
            f"{count(len(found.lacking), 'session')} and have {len(found.extra):,} too many. Its notes say otherwise."
        )


def _evaluated_dates(analysis: Analysis) -> Dates:
    if analysis.has_series:
        return analysis.series.dates
    data = analysis.protocol.data
    return analysis.notes.gaps.rows(Exchange.of(data).between(data.evaluation_start, data.end))


def _live_tape_faults(analysis: Analysis, record: LiveRecord, name: str) -> Iterator[str]:
    """A live strategy's tape must be its commitments, every one of them, each at the first fill that it could get."""
    protocol = analysis.protocol
    for commitment in record.commitments:
        key = commitment.key
        if key.strategy == name and key.session <= protocol.data.end and commitment.opening is None:
            yield f"The commitment of {key} is not revealed, and a live strategy has no other weights."
    stored = analysis.tapes[name, DETERMINISTIC, BASELINE]
    tape = stored.tape()
    due = live_tape(record.of_tape(name, DETERMINISTIC), protocol, _evaluated_dates(analysis), tape.symbols)
    if not np.array_equal(tape.dates, due.dates):
        first = np.setxor1d(tape.dates, due.dates)[0]
        yield f"The tape of {name} on {record.panel} does not trade when its commitments do, first on {first}."
    elif store(due, protocol.execution.tape_form).sha256 != stored.sha256:
        first = tape.dates[np.abs(tape.weights - due.weights).max(axis=1).argmax()]
        yield f"The tape of {name} on {record.panel} has other weights than were committed, as on {first}."


def _committed_account_faults(analysis: Analysis, record: LiveRecord) -> Iterator[str]:
    """Each rule's second account must be its baseline, or else agree with the committed weights as that does."""
    series = analysis.series
    for strategy, seed, tape in rule_tapes(analysis):
        key = (strategy, seed, BASELINE)
        accounts = series.committed[strategy, seed]
        path = file_name("committed", (strategy, seed))
        committed = as_committed(tape, record.of_tape(strategy, seed), series.dates)
        if committed is tape:
            baseline = series.accounts[key].columns
            if not all(np.array_equal(values, baseline[column]) for column, values in accounts.columns.items()):
                yield f"data/panels/{record.panel}/{path} is not the baseline, though the weights are the same."
            continue
        both = {key: accounts, PASSIVE: series.accounts[PASSIVE]}
        alone = replace(series, accounts=both, scores={}, groups={}, grids={})
        tapes = {key: store(committed, analysis.protocol.execution.tape_form)}
        faults = account_checks.series_faults(Analysis(analysis.run, analysis.notes, tapes, alone), counts_orders=True)
        yield from (fault.replace(file_name("accounts", key), path) for fault in faults)


def _timing_remarks(analysis: Analysis) -> Iterator[str]:
    panel = analysis.run.name
    decisions = decisions_in(analysis)
    on_time = Counter(each.status for each in decisions)["on_time"]
    if on_time:
        yield Note(f"On {panel}, {count(on_time, 'decision')} had a token dated before the fill.")
    else:
        yield Doubt(f"On {panel}, no decision has a token dated before its fill.")
    for decision in decisions:
        made = decision.commitment
        if decision.status in FAULTS:
            fill = f"{decision.fill:%Y-%m-%d %H:%M} UTC"
            yield Doubt(f"The decision of {decision.key} is {decision.status}. Its fill was at {fill}.")
        if made and made.opening is None and decision.key.session <= analysis.protocol.data.end:
            yield Doubt(f"The commitment of {decision.key} is not revealed.")
