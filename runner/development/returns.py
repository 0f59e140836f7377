"""Keeps a trial's returns on this machine, outside Git. Trials on the same sessions share one file of dates."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from prereg.marketdata.bars import Dates, Floats
from prereg.protocol.trials.records import TrialRecord
from prereg.protocol.trials.store import TrialStore

_CALENDAR = np.dtype([("date", "<M8[D]"), ("cash", "<f8")])


class TrialReturns(NamedTuple):
    """One trial's returns, as fractions."""

    dates: Dates
    cash: Floats
    net: Floats
    """After costs, by seed and session."""


def keep_returns(store: TrialStore, returns: TrialReturns) -> dict[str, str]:
    """Keep the returns, and give the hashes for the trial's record."""
    calendar = np.empty(len(returns.dates), _CALENDAR)
    calendar["date"] = returns.dates
    calendar["cash"] = returns.cash
    return {
        "calendar_sha256": store.keep_privately(calendar.tobytes()),
        "returns_sha256": store.keep_privately(returns.net.astype("<f8").tobytes()),
    }


def kept_returns(store: TrialStore, records: Sequence[TrialRecord]) -> dict[str, TrialReturns]:
    """Return the trials' returns by their ids. Those that failed, or were run on another machine, have none."""
    calendars = {digest: store.file(digest) for digest in {record.calendar_sha256 for record in records} if digest}
    kept = {}
    for record in records:
        if record.calendar_sha256 is None or record.returns_sha256 is None:
            continue
        stored_calendar = calendars[record.calendar_sha256]
        stored_returns = store.file(record.returns_sha256)
        if stored_calendar is not None and stored_returns is not None:
            calendar = np.frombuffer(stored_calendar, _CALENDAR)
            net = np.frombuffer(stored_returns, "<f8").reshape(-1, len(calendar))
            kept[record.id] = TrialReturns(calendar["date"], calendar["cash"], net)
    return kept
