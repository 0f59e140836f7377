"""Checks what the protocol asks of its dates against the most sessions that any prices could have on them.

A run makes the same checks on the sessions that it finds. So each fault here is one that it would meet, whatever the
prices. Every fault starts with the dotted path of its key.
"""

import math
from collections.abc import Iterator
from datetime import date, timedelta

from prereg.protocol.design import schedule_of
from prereg.protocol.spec import expressions
from prereg.protocol.spec.data import Data
from prereg.protocol.spec.document import Protocol
from prereg.protocol.spec.execution import EverySchedule, Schedule
from prereg.protocol.spec.expression_functions import FUNCTIONS, MAX_WINDOW
from prereg.protocol.spec.frequency import Frequency, period_start
from prereg.protocol.spec.learning import HoldoutSplit, KFoldSplit, WalkForwardSplit
from prereg.protocol.spec.strategies import ExpressionStrategy, LearnedStrategy, Rule

DAYS_TO_JUDGE_A_CALENDAR = 90
CALENDAR_SLACK = 1.25
"""The factor by which the evaluated rows in a year may differ from `sessions_per_year`."""
FEWEST_EVALUATED_SESSIONS = 3

_DAY = timedelta(days=1)
_LONGEST_PERIOD_DAYS = {"monthly": 31, "weekly": 7, "daily": 0}
_EARLIER = "Start the data earlier"


def faults(protocol: Protocol) -> Iterator[str]:
    """Yield a sentence for each block, lookback or split that is too long for the protocol's dates."""
    data = protocol.data
    if most_evaluated(data) < FEWEST_EVALUATED_SESSIONS:
        yield "data.end: the window has fewer than three evaluation rows. Lengthen it."
        return
    if data.minimum_history_sessions > _most_history(data):
        yield (
            f"data.minimum_history_sessions: there are at most {_most_history(data)} rows before evaluation; "
            f"the protocol requires {data.minimum_history_sessions}. {_EARLIER}."
        )
    yield from _block_faults(protocol)
    warm_up = WarmUp(protocol)
    for name, strategy in protocol.strategies.items():
        if isinstance(strategy, Rule | ExpressionStrategy):
            yield from _lookback_faults(protocol, name, strategy, warm_up)
        elif isinstance(strategy, LearnedStrategy) and strategy.split.if_too_short == "stop":
            shortage = _shortage(protocol, strategy)
            if shortage:
                remedy = f"{_EARLIER} or the evaluation later, or ask for less in `split`."
                yield f"strategies.{name}.split: it has too little history: {shortage}. {remedy}"


def _most_history(data: Data) -> int:
    return _most_periods(data.frequency, data.start, period_start(data.evaluation_start, data.frequency) - _DAY)


def most_evaluated(data: Data) -> int:
    """One session a day, or as many as pass the check against `sessions_per_year`, which spares a short window."""
    if data.frequency != "daily":
        return _most_periods(data.frequency, data.evaluation_start, data.end)
    days = (data.end - data.evaluation_start).days
    at_the_declared_rate = math.floor(CALENDAR_SLACK * data.sessions_per_year * days / 365.25)
    return min(days, max(DAYS_TO_JUDGE_A_CALENDAR, at_the_declared_rate)) + 1


def most_evaluated_in(protocol: Protocol, window: str | None) -> int:
    """Return the most sessions in one of the protocol's `windows`, or for None in the whole evaluation."""
    if window is None:
        return most_evaluated(protocol.data)
    dates = protocol.windows[window]
    return most_evaluated(protocol.data.model_copy(update={"evaluation_start": dates.start, "end": dates.end}))


def most_decisions(protocol: Protocol) -> int:
    """Return the most decisions of the protocol's schedule whose holdings can end among the evaluated sessions."""
    data = protocol.data
    return min(_most_dates(data, protocol.schedule, data.evaluation_start, data.end), most_evaluated(data))


def _block_faults(protocol: Protocol) -> Iterator[str]:
    evaluated = most_evaluated(protocol.data)
    uncertainty = protocol.uncertainty
    yield from _block_fault("uncertainty.block_sessions", uncertainty.block_sessions, evaluated)
    for block_sessions in uncertainty.sensitivity_block_sessions:
        yield from _block_fault("uncertainty.sensitivity_block_sessions", block_sessions, evaluated)
    if protocol.no_signal_null:
        resampled = _most_history(protocol.data) + evaluated
        yield from _block_fault("no_signal_null.block_sessions", protocol.no_signal_null.block_sessions, resampled)


def _block_fault(key: str, block_sessions: int, sessions: int) -> Iterator[str]:
    if 2 * block_sessions > sessions:
        yield (
            f"{key}: a block of {block_sessions} sessions is more than half of the sessions, of which there are at "
            f"most {sessions}. Shorten it, or lengthen the window."
        )


class WarmUp:
    """Counts the first rows on which an expression is sure to have no value."""

    def __init__(self, protocol: Protocol) -> None:
        self._features = protocol.features
        self._rows_by_name: dict[str, int] = {}

    def rows(self, node: expressions.Node) -> int:
        """Return a number of rows that is never too high. It may be too low."""
        if isinstance(node, expressions.Name):
            return self._of_name(node.name)
        if isinstance(node, expressions.Number) or not node.operands or node.operator == "is_missing":
            return 0
        operands = [self.rows(operand) for operand in node.operands]
        if node.operator in ("lag", "diff", "change"):
            return operands[0] + int(node.settings[0])
        if node.operator in FUNCTIONS and "min_count" in FUNCTIONS[node.operator].settings:
            return max(operands) + int(node.settings[-1]) - 1
        needs_every_operand = node.operator in ("+", "-", "*", "/", "<", "<=", ">", ">=")
        return max(operands) if needs_every_operand else min(operands)

    def _of_name(self, name: str) -> int:
        feature = self._features.get(name)
        if isinstance(feature, str) and name not in self._rows_by_name:
            self._rows_by_name[name] = self.rows(expressions.parse(feature))
        return self._rows_by_name.get(name, 0)


def _lookback_faults(
    protocol: Protocol, name: str, strategy: Rule | ExpressionStrategy, warm_up: WarmUp
) -> Iterator[str]:
    if isinstance(strategy, ExpressionStrategy):
        key = f"strategies.{name}.score"
        needed = warm_up.rows(expressions.parse(strategy.score))
    else:
        key = f"strategies.{name}.lookback_sessions"
        needed = strategy.lookback_sessions
        if needed > MAX_WINDOW:
            yield f"{key}: expected at most {MAX_WINDOW:,}"
            return
    earlier_rows = _most_rows_before_first_decision(protocol, schedule_of(protocol, name))
    if needed > earlier_rows:
        yield (
            f"{key}: no asset has a score at the first decision. It needs {needed} earlier rows, and there are at most "
            f"{earlier_rows}. {_EARLIER}, or shorten the lookback."
        )


def _most_rows_before_first_decision(protocol: Protocol, schedule: Schedule) -> int:
    data = protocol.data
    history = _most_history(data)
    if protocol.execution.fill == "signal_close":
        return max(history - 1, 0)
    if isinstance(schedule, EverySchedule):
        return history
    longest_wait = _LONGEST_PERIOD_DAYS[schedule.kind] * (12 if schedule.months else 1)
    last_day_waited = data.evaluation_start + (longest_wait - 1) * _DAY
    return history + _most_periods(data.frequency, data.evaluation_start, last_day_waited)


def _shortage(protocol: Protocol, strategy: LearnedStrategy) -> str | None:
    """Say what a split lacks, even if every day is a session and nothing is purged. None if it may lack nothing."""
    data = protocol.data
    split = strategy.split
    schedule = (strategy.schedule or protocol.schedule) if strategy.sample == "schedule" else None
    if isinstance(split, KFoldSplit | WalkForwardSplit):
        dates = min(_most_dates(data, schedule, data.evaluation_start, data.end), most_evaluated(data))
        if protocol.execution.fill == "signal_close":
            dates += 1 if schedule else _most_history(data)
        if dates < split.folds:
            return f"at most {dates} labelled evaluation dates cannot make {split.folds} folds"
        training_folds = min(split.test_folds) - 1 if isinstance(split, WalkForwardSplit) else split.folds - 1
        training_dates = training_folds * math.ceil(dates / split.folds)
    elif isinstance(split, HoldoutSplit):
        training_dates = _most_dates(data, schedule, max(split.train_start, data.start), split.train_end)
    else:
        training_dates = _most_dates(data, schedule, data.start, data.evaluation_start - _DAY)
    if training_dates >= split.minimum_training_dates:
        return None
    return (
        f"the first fit has at most {training_dates} training dates, "
        f"and split.minimum_training_dates is {split.minimum_training_dates}"
    )


def _most_dates(data: Data, schedule: Schedule | None, first: date, last: date) -> int:
    """The most dates that a schedule has from `first` to `last`. With no schedule, every row counts."""
    rows = _most_periods(data.frequency, first, last)
    if schedule is None:
        return rows
    if isinstance(schedule, EverySchedule):
        return math.ceil(rows / schedule.sessions)
    periods = _most_periods(schedule.kind, first, last)
    if schedule.months is None:
        return periods
    return sum((first.month - 1 + later) % 12 + 1 in schedule.months for later in range(periods))


def _most_periods(frequency: Frequency, first: date, last: date) -> int:
    """How many days, weeks or months have a day from `first` to `last`."""
    days = (last - first).days + 1
    if days <= 0:
        return 0
    if frequency == "daily":
        return days
    if frequency == "weekly":
        return math.ceil((days + first.weekday()) / 7)
    return 12 * (last.year - first.year) + last.month - first.month + 1
