"""A live study's plan up to the last finished session, by its exchange's calendar and a clock that can be believed."""

from datetime import timedelta

import numpy as np

from prereg.artifacts.timestamp import stamped_time
from prereg.marketdata.exchange import Exchange
from prereg.protocol.errors import IntegrityError, UsageError
from prereg.protocol.ledger.events import Refusal
from prereg.protocol.ledger.stamps import stamps_in
from prereg.protocol.ledger.storage import MemoryLedger
from prereg.protocol.plan import Plan
from prereg.protocol.validation.window import FEWEST_EVALUATED_SESSIONS
from prereg.strategies.live.decisions import decision_sessions

_ORDINARY_DRIFT = timedelta(minutes=5)


def check_clock(log: MemoryLedger) -> None:
    """Refuse a clock that is behind the ledger. Call it outside `refusals_logged`: any entry would be back-dated.

    A refusal's own time counts for nothing, so that a clock which was once ahead does not stop the study for good.
    """
    now = log.clock()
    entries = [entry for entry in log.ledger.entries if not isinstance(entry.event, Refusal)]
    times = {f"ledger entry {entry.number} is dated": entry.time for entry in entries}
    for stamp in list(stamps_in(log.ledger))[-1:]:
        times["the ledger was timestamped at"] = stamped_time(stamp.token, stamp.message)
    if not times:
        return
    latest = max(times, key=times.__getitem__)
    if times[latest] - now > _ORDINARY_DRIFT:
        raise IntegrityError(
            f"This machine's clock says {now:%Y-%m-%d %H:%M} UTC, and {latest} {times[latest]:%Y-%m-%d %H:%M} UTC.",
            "Correct the clock, or wait until that time if it was the wrong one. Nothing was recorded.",
        )


def plan_to_date(plan: Plan, log: MemoryLedger) -> Plan | None:
    """Return the plan through the last session of its evaluation window that has closed, or None if none has.

    Raises:
        UsageError: The protocol names no calendar.
    """
    data = plan.protocol.data
    if data.calendar is None:
        raise UsageError(
            "The protocol has no data.calendar, so nothing says when a session is over.",
            'Name the exchange in `data`, as in "calendar": "XNYS", and `prereg amend --reason "..."`.',
        )
    now = log.clock()
    # Later years of the calendar take time to build, and are not needed.
    end = min(max(now.date(), data.evaluation_start), data.end)
    exchange = Exchange.of(data.model_copy(update={"end": end}))
    last_finished = exchange.last_finished(now)
    if last_finished is None:
        return None
    finished = exchange.between(data.evaluation_start, min(last_finished, data.end))
    return plan.through(finished[-1].item()) if len(finished) else None


def plan_of_a_look(plan: Plan, log: MemoryLedger) -> Plan:
    """Return the plan to date, for an interim. Raises `UsageError` if there is nothing to show yet, or all of it."""
    to_date = plan_to_date(plan, log)
    protocol = plan.protocol
    data = protocol.data
    if data.end < log.clock().date():
        raise UsageError(f"The study's window ended on {data.end}.", "Finish it with `prereg run`.")
    sessions = Exchange.of(data).between(data.evaluation_start, data.end)
    first_decisions = [decision_sessions(protocol, name)[:1] for name in protocol.strategies]
    earliest = np.concatenate([sessions[FEWEST_EVALUATED_SESSIONS - 1 :][:1], *first_decisions]).max().item()
    if to_date is None or to_date.protocol.data.end < earliest:
        raise UsageError(
            "There is nothing to show yet. An interim needs three sessions, and each strategy's first decision.",
            f"Try again once the session of {earliest} has closed.",
        )
    return to_date
