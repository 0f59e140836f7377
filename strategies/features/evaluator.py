"""Evaluates feature expressions, such as `rank(change(close, 21))`, over a panel, sharing repeated subexpressions."""

from collections import OrderedDict
from collections.abc import Callable, Sequence

import numpy as np

from prereg.marketdata.bars import Dates, Floats
from prereg.marketdata.layout import Block, Layout, Mask, Rows
from prereg.marketdata.packed import Packed, PackedFloats, PackedMask
from prereg.marketdata.panel import Late
from prereg.protocol.errors import ProtocolError
from prereg.protocol.spec.expressions import CALENDAR, Call, Name, Node, Number, parse
from prereg.strategies.features.operators import ACROSS_ASSETS, CELLWISE, across_assets
from prereg.strategies.features.tiles import along_time_packed
from prereg.strategies.features.timeseries import ALONG_TIME, along_time

MEMO_BYTES = 300_000_000
_RESULTS_KEPT = 3
"""Whatever their size. A run asks for each expression several times, and on a large panel one may not fit the memo."""

Value = Floats | PackedFloats
"""The smallest thing that holds a result: a scalar array, one column that all symbols share, or a packed matrix."""


class Evaluator:
    """Evaluates expressions on one panel. Every result is finite or NaN."""

    def __init__(self, dates: Dates, members: Mask | PackedMask, resolve: Callable[[str], Value | str]) -> None:
        """Start with nothing computed.

        Args:
            dates: The panel's dates.
            members: By row and symbol, the assets that an operator across assets counts. Results take its layout.
            resolve: Gives what a name stands for: one column, a matrix by row and symbol, or the text of another
                expression. It may be asked for the same values again, once the memo has dropped them.
        """
        self._dates = dates
        self._members = Packed.of(members)
        self._resolve = resolve
        self._definitions: dict[Node, Node] = {}
        self.forget()

    def forget(self) -> None:
        """Free the memory of the values that are kept. They are computed again if they are asked for."""
        self._memo = _Memo(MEMO_BYTES, fewest=0)
        self._results = _Memo(0, fewest=_RESULTS_KEPT)

    def packed(self, text: str, since: int = 0) -> PackedFloats:
        """Return an expression's values on the rows from `since` on, read-only, in the members' layout."""
        node = parse(text)
        layout = self._members_since(since).layout
        if not layout.n_cells:
            return Packed(layout, np.empty(0))
        try:
            with np.errstate(all="ignore"):
                value = self._value(node, since)
        except RecursionError:
            problem = f"The features behind {text!r} refer to one another too deeply."
            raise ProtocolError(problem, "Define it through a shorter chain of named features.") from None
        if isinstance(value, Packed) and not since:
            self._results.put(node, value)
        cells = _spread(value, layout).cells.view()
        cells.flags.writeable = False
        return Packed(layout, cells)

    def evaluate(self, text: str, since: int = 0) -> Floats:
        """As `packed`, but as a dense matrix."""
        return self.packed(text, since).dense()

    def carried(self, text: str, rows: Rows, late: Late, eligible: PackedMask) -> PackedFloats:
        """Return an expression's values on some rows, with each late asset keeping the value from its last price.

        Where the expression compares assets, it is the value compared that is kept, and the comparison is made afresh
        among all that are `eligible`. An old rank would not fit among new ones. Operators along time see no kept value.
        """
        whole = self.packed(text)
        if not len(late.cells.rows) or not np.isin(late.cells.rows, rows).any():
            return whole.rows(rows)
        with np.errstate(all="ignore"):
            return _Carrier(self, rows, late, eligible).value(parse(text))

    def definition(self, node: Node) -> Node:
        """Return the expression that an evaluated name stands for. Any other node is returned as it is."""
        while node in self._definitions:
            node = self._definitions[node]
        return node

    def of_node(self, node: Node) -> PackedFloats:
        """Return the values of a parsed expression on every row."""
        return _spread(self._value(node, 0), self._members.layout)

    def _members_since(self, since: int) -> PackedMask:
        return self._members.rows(slice(since, None)) if since else self._members

    def _value(self, node: Node, since: int) -> Value:
        """Return a node's value on the rows from `since` on."""
        if isinstance(node, Number):
            return np.array(node.value)
        n_rows = len(self._dates) - since
        for memo in (self._memo, self._results):
            known = memo.get(node, n_rows)
            if known is not None:
                return _last_rows(known, n_rows)
        if node in self._definitions:
            return self._value(self._definitions[node], since)
        found = self._apply(node, since) if isinstance(node, Call) else self._look_up(node)
        if isinstance(found, str):
            self._definitions[node] = parse(found)
            return self._value(self._definitions[node], since)
        value = _without_infinities(found)
        self._memo.put(node, value)
        return _last_rows(value, n_rows)

    def _look_up(self, node: Name) -> Value | str:
        """Resolve a name, and put a dense matrix into the members' layout."""
        found = self._resolve(node.name)
        if isinstance(found, str | Packed):
            return found
        layout = self._members.layout
        shape = (layout.n_rows, layout.n_symbols)
        values = np.ascontiguousarray(found, dtype=np.float64)
        if values.shape == (layout.n_rows, 1):
            return values
        if values.shape != shape:
            raise ValueError(f"{node.name} has shape {values.shape} in a panel of shape {shape}")
        return Packed.gather(layout, values, stand_in=np.nan)

    def _apply(self, call: Call, since: int) -> Value:
        """Return a call's value from `since` on. An operator along time needs every row, and so gives every row."""
        if call.operator in CALENDAR:
            return _calendar(call.operator, self._dates[since:])
        if call.operator in ALONG_TIME:
            return self._along_time(call, [self._value(operand, 0) for operand in call.operands])
        operands = [self._value(operand, since) for operand in call.operands]
        if call.operator in ACROSS_ASSETS:
            return _across_assets(call.operator, operands[0], self._members_since(since))
        return _cellwise(call.operator, operands)

    def _along_time(self, call: Call, operands: Sequence[Value]) -> Value:
        shared = [operand for operand in operands if not isinstance(operand, Packed)]
        if len(shared) == len(operands):
            columns = [np.full((len(self._dates), 1), operand) for operand in shared]
            return along_time(call.operator, columns, call.settings)
        matrices = [_spread(operand, self._members.layout) for operand in operands]
        return along_time_packed(call.operator, matrices, call.settings)


class _Carrier:
    """Evaluates the parts of an expression for `Evaluator.carried`, each once."""

    def __init__(self, evaluator: Evaluator, rows: Rows, late: Late, eligible: PackedMask) -> None:
        self._evaluator = evaluator
        self._rows = rows
        self._late = late
        self._eligible = eligible.rows(rows)
        self._comparisons: dict[Node, PackedFloats | None] = {}

    def value(self, node: Node) -> PackedFloats:
        """Return a node's values on the rows."""
        return self._comparison(node) or self._late.carried(self._evaluator.of_node(node), self._rows)

    def _comparison(self, node: Node) -> PackedFloats | None:
        """Return a node's values if it compares the assets of its own row, and otherwise None."""
        node = self._evaluator.definition(node)
        if not isinstance(node, Call) or node.operator in ALONG_TIME:
            return None
        if node not in self._comparisons:
            self._comparisons[node] = self._compared(node)
        return self._comparisons[node]

    def _compared(self, call: Call) -> PackedFloats | None:
        if call.operator in ACROSS_ASSETS:
            found = _across_assets(call.operator, self.value(call.operands[0]), self._eligible)
        elif any(self._comparison(operand) for operand in call.operands):
            found = _cellwise(call.operator, [self.value(operand) for operand in call.operands])
        else:
            return None
        return _spread(_without_infinities(found), self._eligible.layout)


class _Memo:
    """Keeps computed values, dropping those used longest ago to stay within `most_bytes`, down to the `fewest`."""

    def __init__(self, most_bytes: int, fewest: int) -> None:
        self._most_bytes = most_bytes
        self._fewest = fewest
        self._values: OrderedDict[Node, Value] = OrderedDict()
        self._bytes = 0

    def get(self, node: Node, n_rows: int) -> Value | None:
        """Return a node's value, if it is kept for at least the last `n_rows` rows."""
        value = self._values.get(node)
        if value is None:
            return None
        if _array(value).ndim and _row_count(value) < n_rows:
            return None
        self._values.move_to_end(node)
        return value

    def put(self, node: Node, value: Value) -> None:
        """Keep a node's value, in place of any earlier one."""
        if node in self._values:
            self._bytes -= _array(self._values.pop(node)).nbytes
        self._values[node] = value
        self._bytes += _array(value).nbytes
        while self._bytes > self._most_bytes and len(self._values) > self._fewest:
            _, oldest = self._values.popitem(last=False)
            self._bytes -= _array(oldest).nbytes


def _array(value: Value) -> Floats:
    return value.cells if isinstance(value, Packed) else value


def _row_count(value: Value) -> int:
    return value.layout.n_rows if isinstance(value, Packed) else len(value)


def _last_rows(value: Value, n_rows: int) -> Value:
    if not _array(value).ndim or _row_count(value) == n_rows:
        return value
    return value.rows(slice(-n_rows, None)) if isinstance(value, Packed) else value[-n_rows:]


def _without_infinities(value: Value) -> Value:
    infinite = np.isinf(_array(value))
    if not infinite.any():
        return value
    finite = np.where(infinite, np.nan, _array(value))
    return value.with_cells(finite) if isinstance(value, Packed) else finite


def _in_block(value: Value, block: Block) -> Floats:
    """Return the part of a value that lies in a block. It broadcasts to the block's shape."""
    if isinstance(value, Packed):
        return value.matrix(block)
    return value[block.rows] if value.ndim else value


def _spread(value: Value, layout: Layout) -> PackedFloats:
    """Give every symbol its own copy of a scalar or a shared column."""
    if isinstance(value, Packed):
        return value
    return Packed.of_blocks(layout, (_in_block(value, block) for block in layout.blocks))


def _cellwise(operator: str, operands: Sequence[Value]) -> Value:
    function = CELLWISE[operator]
    matrices = [operand for operand in operands if isinstance(operand, Packed)]
    if not matrices:
        return np.asarray(function(*operands))
    layout = matrices[0].layout
    results = (function(*(_in_block(operand, block) for operand in operands)) for block in layout.blocks)
    return Packed.of_blocks(layout, results)


def _across_assets(operator: str, operand: Value, members: PackedMask) -> Value:
    results = (across_assets(operator, _in_block(operand, block), mask) for block, mask in members.blocks())
    if operator == "cross_mean":
        return np.concatenate(list(results))
    return Packed.of_blocks(members.layout, results)


def _calendar(name: str, dates: Dates) -> Floats:
    """Return one column: `weekday` (Monday is 0), `month` (January is 1), or `is_month_end` (by the calendar)."""
    days = dates.astype("datetime64[D]")[:, None]
    months = days.astype("datetime64[M]")
    if name == "weekday":
        values = (days.astype(np.int64) + 3) % 7  # day 0, 1970-01-01, was a Thursday
    elif name == "month":
        values = months.astype(np.int64) % 12 + 1
    else:
        values = (days + np.timedelta64(1, "D")).astype("datetime64[M]") != months
    return np.asarray(values, dtype=np.float64)
