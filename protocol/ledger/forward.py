"""When a forward study's sessions count as data seen.

The author of a forward study can watch the market without the runner. So a prospective session is data from the day
on which it happens, though the ledger shows no price.
"""

from collections.abc import Sequence
from datetime import datetime, timedelta

from prereg.protocol.ledger.chain import Entry, Ledger
from prereg.protocol.ledger.state import StudyState
from prereg.protocol.spec.data import Data


def prospective_sessions_passed(entries: Sequence[Entry], data: Data, now: datetime) -> bool:
    """Whether a day of the evaluation window has begun since the day on which the plan was last changed.

    No exchange's calendar is known before its prices are read, so every day counts as a session.

    Args:
        entries: The ledger so far.
        data: The `data` section of the latest version among those entries.
        now: The time by the author's clock. It is taken to be no earlier than any of the entries.
    """
    if not data.source.real_market:
        return False
    frozen_on = StudyState(Ledger(tuple(entries))).last_substantive_freeze.date()
    first_prospective_day = max(frozen_on + timedelta(days=1), data.evaluation_start)
    today = max(now, *(entry.time for entry in entries)).date()
    return first_prospective_day <= min(today, data.end)
