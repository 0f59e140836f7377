"""Says in words when a protocol's strategies decide and trade."""

from collections.abc import Iterable, Iterator

from prereg.artifacts.report.abridging import short_list
from prereg.artifacts.report.blocks import Fact
from prereg.protocol.spec.document import Protocol
from prereg.protocol.spec.execution import EverySchedule, Fill, Schedule
from prereg.protocol.spec.frequency import PERIOD, Frequency, count_of_sessions

# `calendar.month_name` follows the locale, and an audit must draw the same bytes anywhere.
_MONTHS = (
    *("January", "February", "March", "April", "May", "June"),
    *("July", "August", "September", "October", "November", "December"),
)
_FILLS: dict[Fill, str] = {
    "next_close": "at the next close",
    "next_open": "at the next open",
    "open_to_close": "open to close",
    "signal_close": "at the close that gave the signal",
}


def decisions_and_fill(protocol: Protocol) -> str:
    """Return words such as `Decided monthly; filled at the next close`, which name any strategy's own schedule."""
    frequency = protocol.data.frequency
    words = f"Decided {when_decided(protocol.schedule, frequency)}"
    own = [
        f"{name}: {when_decided(each.schedule, frequency)}"
        for name, each in protocol.strategies.items()
        if each.schedule
    ]
    if own:
        words += f" ({short_list(own)})"
    return f"{words}; filled {_FILLS[protocol.execution.fill]}"


def when_decided(schedule: Schedule, frequency: Frequency) -> str:
    """Return words such as `monthly` or `on the last session of each week`."""
    if isinstance(schedule, EverySchedule):
        return f"every {count_of_sessions(schedule.sessions, frequency)}"
    period = f"each {PERIOD[schedule.kind]}"
    if schedule.months is not None:
        period = f"each {month_names(schedule.months)}"
    if schedule.kind == frequency != "daily":
        return f"at the end of {period}"
    if schedule.on == "first" and schedule.months is None:
        return schedule.kind
    return f"on the {schedule.on} session of {period}"


def month_names(months: Iterable[int]) -> str:
    """Return words such as `June/December`."""
    return "/".join(_MONTHS[month - 1] for month in sorted(months))


def trades_on_its_signal(protocol: Protocol) -> Iterator[Fact]:
    """State the assumption of a `signal_close` baseline, and name the switches that do without it."""
    if protocol.baseline.trades_after_its_signal:
        return
    later = [variant.name for variant in protocol.variants if variant.trades_after_its_signal]
    yield Fact(
        "No time to trade",
        "The baseline trades at the very close that gave its signal, which nobody can quite do. "
        f"For the effect of trading later, see {short_list(later)}.",
    )
