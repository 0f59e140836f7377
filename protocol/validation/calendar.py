"""Checks that the data's frequency, the schedules and the fills agree. Every fault starts with the path of its key."""

from collections.abc import Iterator
from datetime import timedelta

from prereg.protocol.spec.data import Data
from prereg.protocol.spec.document import Protocol
from prereg.protocol.spec.execution import CalendarSchedule, Schedule
from prereg.protocol.spec.frequency import (
    PERIOD,
    PERIODS_PER_YEAR,
    TYPICAL_SESSIONS,
    Frequency,
    period_end,
    period_start,
)

_FEWEST_DAILY_SESSIONS = 200


def faults(protocol: Protocol) -> Iterator[str]:
    """Yield a sentence for each key that does not suit the data's frequency, or a `signal_close` baseline."""
    data = protocol.data
    yield from _count_faults(data)
    yield from schedule_faults("schedule", protocol.schedule, data.frequency)
    for name, strategy in protocol.strategies.items():
        yield from schedule_faults(f"strategies.{name}.schedule", strategy.schedule, data.frequency)
    if data.frequency != "daily":
        yield from _period_faults(protocol)
    trades_later = any(variant.trades_after_its_signal for variant in protocol.variants)
    if not trades_later:
        yield (
            'switches: execution.fill "signal_close" trades at the very close that gave the signal. '
            'Add "next_close", or another switch that trades later, to show what that is worth'
        )


def _count_faults(data: Data) -> Iterator[str]:
    declared = data.sessions_per_year
    if data.frequency == "daily" and declared < _FEWEST_DAILY_SESSIONS:
        yield (
            f"data.sessions_per_year: expected at least {_FEWEST_DAILY_SESSIONS} for daily data. "
            'For other rows, set data.frequency to "weekly" or "monthly"'
        )
    elif declared != PERIODS_PER_YEAR.get(data.frequency, declared):
        yield f"data.sessions_per_year: expected {PERIODS_PER_YEAR[data.frequency]}, since the data is {data.frequency}"


def schedule_faults(key: str, schedule: Schedule | None, frequency: Frequency) -> Iterator[str]:
    """Yield a sentence for each fault in the schedule at the dotted path `key`."""
    if not isinstance(schedule, CalendarSchedule):
        return
    if schedule.kind not in TYPICAL_SESSIONS[frequency]:
        yield f'{key}.kind: {frequency} data has no {schedule.kind} rows. Use "{frequency}" to decide on every row'
    if schedule.months is not None and schedule.kind != "monthly":
        yield f"{key}.months: only a monthly schedule takes it"
    if schedule.on == "last" and schedule.kind == "daily":
        yield f"{key}.on: only a weekly or monthly schedule takes it"


def _period_faults(protocol: Protocol) -> Iterator[str]:
    """The rules for weekly and monthly data."""
    data = protocol.data
    period = PERIOD[data.frequency]
    last_days = {"data.end": data.end}
    if data.development:
        last_days["data.development.end"] = data.development.end
    for key, day in last_days.items():
        end = period_end(day, data.frequency)
        if day != end:
            previous = period_start(day, data.frequency) - timedelta(days=1)
            yield f"{key}: a {period}'s row is dated by its last day, so expected {previous} or {end}"
    if data.source.kind == "yfinance":
        yield f"data.frequency: Yahoo is asked for daily prices. Use a {data.frequency} schedule on those, or files"
    for variant in protocol.variants:
        if variant.trades_at_open and (variant == protocol.baseline or variant.name == variant.fill):
            key = "execution.fill" if variant == protocol.baseline else "switches"
            yield f"{key}: {variant.fill} needs daily data, since interest and borrow fees accrue before each open"
