"""Evaluates feature expressions over a panel, sharing the subexpressions that repeat."""

from collections import OrderedDict
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from prereg.marketdata.bars import Dates, Floats
from prereg.protocol.errors import ProtocolError
from prereg.protocol.spec.expressions import CALENDAR, Call, Name, Node, Number, parse
from prereg.strategies.features.operators import ACROSS_ASSETS, CELLWISE, across_assets
from prereg.strategies.features.timeseries import ALONG_TIME, along_time

MEMO_BYTES = 300_000_000


class Evaluator:
    """Expressions over T dates and N assets in symbol order; `members` (T x N) says which assets count on each date.

    `resolve` gives a name's values, T x N or T x 1, or the text of the expression that it stands for. It may be asked
    for the same array again once the memo has dropped it.
    """

    def __init__(self, dates: Dates, members: NDArray[np.bool_], resolve: Callable[[str], Floats | str]) -> None:
        self._dates = dates
        self._members = np.ascontiguousarray(members)
        self._resolve = resolve
        self._definitions: dict[Node, Node] = {}
        self._memo: OrderedDict[Node, Floats] = OrderedDict()
        self._memo_bytes = 0

    def evaluate(self, text: str, since: int = 0) -> Floats:
        """The rows from `since` on, as a read-only array with N columns in which every cell is finite or NaN."""
        node, members = parse(text), self._members[since:]
        if not members.size:
            return np.empty(members.shape)
        try:
            with np.errstate(all="ignore"):
                return np.broadcast_to(self._value(node, since), members.shape)
        except RecursionError:
            problem = f"The features behind {text!r} refer to one another too deeply."
            raise ProtocolError(problem, "Define it through a shorter chain of named features.") from None

    def _value(self, node: Node, since: int) -> Floats:
        """A scalar, one column or N columns, whichever is the smallest that holds the result."""
        count = len(self._members) - since
        if isinstance(node, Number):
            return np.array(node.value)
        if (known := self._memo.get(node)) is not None and (not known.ndim or len(known) >= count):
            self._memo.move_to_end(node)
            return _last(known, count)
        if isinstance(node, Call):
            return _last(self._remember(node, self._apply(node, since)), count)
        if node not in self._definitions:
            resolved = self._resolve(node.name)
            if not isinstance(resolved, str):
                return _last(self._remember(node, self._checked(node, resolved)), count)
            self._definitions[node] = parse(resolved)
        return self._value(self._definitions[node], since)

    def _checked(self, node: Name, values: Floats) -> Floats:
        if values.shape not in (self._members.shape, (len(self._members), 1)):
            raise ValueError(f"{node.name} has shape {values.shape} in a panel of shape {self._members.shape}")
        return np.ascontiguousarray(values, dtype=np.float64)

    def _apply(self, call: Call, since: int) -> Floats:
        """Only an operator along time needs the rows before `since`, and gives them too."""
        operands = [self._value(operand, 0 if call.operator in ALONG_TIME else since) for operand in call.operands]
        if call.operator in CALENDAR:
            return _calendar(call.operator, self._dates[since:])
        if call.operator in ACROSS_ASSETS:
            return across_assets(call.operator, operands[0], self._members[since:])
        if call.operator in ALONG_TIME:
            columns = [each if each.ndim else np.full((len(self._members), 1), each) for each in operands]
            return along_time(call.operator, columns, call.settings)
        return np.asarray(CELLWISE[call.operator](*operands))

    def _remember(self, node: Node, values: Floats) -> Floats:
        """Replaces infinities, and keeps the result in place of those used longest ago."""
        if (infinite := np.isinf(values)).any():
            values = np.where(infinite, np.nan, values)
        if node in self._memo:
            self._memo_bytes -= self._memo.pop(node).nbytes
        self._memo[node] = values
        self._memo_bytes += values.nbytes
        while self._memo_bytes > MEMO_BYTES:
            self._memo_bytes -= self._memo.popitem(last=False)[1].nbytes
        return values


def _last(values: Floats, count: int) -> Floats:
    return values[-count:] if values.ndim else values


def _calendar(name: str, dates: Dates) -> Floats:
    days = dates.astype("datetime64[D]")[:, None]
    months = days.astype("datetime64[M]")
    if name == "weekday":
        values = (days.astype(np.int64) + 3) % 7  # day 0, 1970-01-01, was a Thursday
    elif name == "month":
        values = months.astype(np.int64) % 12 + 1
    else:
        values = (days + np.timedelta64(1, "D")).astype("datetime64[M]") != months
    return np.asarray(values, dtype=np.float64)
