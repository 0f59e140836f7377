"""The feature language: parses text such as `close / mean(close, 20) - 1` into a tree of numbers, names and calls.

The syntax is a small part of Python's, so Python's parser reads the text, and this module translates what it allows
and refuses the rest. Nothing is executed, and no operator can refer to a later row. `strategies/features` evaluates
the tree.
"""

import ast
import keyword
from collections.abc import Collection
from dataclasses import dataclass
from functools import lru_cache

from prereg.protocol.errors import suggestion
from prereg.protocol.spec.expression_functions import (
    FUNCTIONS,
    MAX_WINDOW,
    bind_arguments,
    called_function,
    literal_number,
    read_settings,
    usage,
)
from prereg.protocol.spec.expression_text import GRAMMAR_HINT, MAX_DEPTH, ExpressionText
from prereg.protocol.spec.fields import FIELDS

CALENDAR = ("weekday", "month", "is_month_end")
"""The series that are computed from the date alone."""

_RESERVED_NAMES = (
    "open high low close volume raw_close weekday month is_month_end nan abs change cov cross_mean demean diff ema "
    "ema_alpha ewm_std exp fill_missing fracdiff is_missing lag log max maximum mean min minimum ordinal_rank rank "
    "sign skew sqrt std sum var where zscore"
)
RESERVED = frozenset({*_RESERVED_NAMES.split(), *keyword.kwlist})
"""The names that a study may not give to a feature of its own. The list never grows, since a frozen study may already
use any other name. Where a feature has the name of a field that was added later, the name means the feature."""

_OPERATORS: dict[type[ast.AST], str] = {
    ast.Add: "+",
    ast.Sub: "-",
    ast.Mult: "*",
    ast.Div: "/",
    ast.Pow: "**",
    ast.Lt: "<",
    ast.LtE: "<=",
    ast.Gt: ">",
    ast.GtE: ">=",
    ast.Eq: "==",
    ast.NotEq: "!=",
    ast.And: "and",
    ast.Or: "or",
    ast.Not: "not",
    ast.USub: "negate",
}


@dataclass(frozen=True)
class Number:
    """A finite constant."""

    value: float


@dataclass(frozen=True)
class Name:
    """A series that the study supplies: `close`, `my_feature`, `vix.close`, `funda.book`.

    A comparison with text, which only the dataset can make, is a series too: `funda.exchange==NYSE`.
    """

    name: str


@dataclass(frozen=True)
class Call:
    """An operator or function applied to series. `nan` and the calendar names are calls with no operands."""

    operator: str
    operands: tuple["Node", ...] = ()
    settings: tuple[float, ...] = ()
    """Its literal numbers, such as a window, with defaults filled in."""


Node = Number | Name | Call


@lru_cache(maxsize=4096)
def parse(text: str) -> Node:
    """Return the tree of an expression. Raises a `ProtocolError` that underlines the fault if it is malformed."""
    return _Parser(text, known_names=None).tree()


def check_names(text: str, known: Collection[str]) -> None:
    """Raise `ProtocolError` if an expression is malformed, or names a series that is not in `known`."""
    _Parser(text, known_names=known).tree()


def names(node: Node) -> frozenset[str]:
    """Return the names of the series that the study must supply. Calendar names and `nan` are not among them."""
    found: set[str] = set()
    if isinstance(node, Name):
        found.add(node.name)
    elif isinstance(node, Call):
        for operand in node.operands:
            found |= names(operand)
    return frozenset(found)


def split_text_test(name: str) -> tuple[str, str | None]:
    """Return the series in a `Name`, and the text that it is compared with, if any."""
    series, is_compared, constant = name.partition("==")
    return series, constant if is_compared else None


def fracdiff_weights(d: float, tolerance: float) -> list[float]:
    """Return the weights of a fractional difference of order `d`: today's, yesterday's, and so on.

    The list stops before the first weight whose size is `tolerance` or less. It is cut at `MAX_WINDOW` + 1 weights,
    which is enough for the parser to see that there are too many.
    """
    weights = [1.0]
    for lag in range(1, MAX_WINDOW + 1):
        weight = -weights[-1] * (d - lag + 1) / lag
        if abs(weight) <= tolerance:
            break
        weights.append(weight)
    return weights


class _Parser:
    """Translates Python's syntax tree of one expression into `Node`s. With `known_names` of None, any name passes."""

    def __init__(self, text: str, known_names: Collection[str] | None) -> None:
        self._text = ExpressionText(text)
        self._known_names = known_names

    def tree(self) -> Node:
        """Translate the whole expression."""
        return self._translate(self._text.syntax_tree(), depth=1)

    def _translate(self, part: ast.expr, depth: int) -> Node:
        """Translate one part of the syntax tree, which lies `depth` levels down."""
        if depth > MAX_DEPTH:
            raise self._text.too_deep(part.col_offset)
        match part:
            case ast.Constant():
                return self._number(part)
            case ast.Name(id=name):
                return self._name(part, name)
            case ast.Attribute(value=ast.Name(id=series), attr=field):
                return self._field_of_series(part, series, field)
            case ast.Call():
                return self._call(part, depth)
            case ast.UnaryOp(op=ast.UAdd(), operand=operand):
                return self._translate(operand, depth + 1)
            case ast.UnaryOp(op=operator, operand=operand):
                return Call(_OPERATORS[type(operator)], (self._translate(operand, depth + 1),))
            case ast.BinOp(left=left, op=operator, right=right) if type(operator) in _OPERATORS:
                return self._chain(_OPERATORS[type(operator)], [left, right], depth)
            case (
                ast.Compare(
                    left=ast.Attribute() as column, ops=[ast.Eq() | ast.NotEq()], comparators=[ast.Constant(str(text))]
                )
                | ast.Compare(
                    left=ast.Constant(str(text)), ops=[ast.Eq() | ast.NotEq()], comparators=[ast.Attribute() as column]
                )
            ):
                return self._text_test(column, part.ops[0], text, depth)
            case ast.Compare(left=left, ops=[comparison], comparators=[right]) if type(comparison) in _OPERATORS:
                return self._chain(_OPERATORS[type(comparison)], [left, right], depth)
            case ast.BoolOp(op=connective, values=values):
                return self._chain(_OPERATORS[type(connective)], values, depth)
            case ast.Compare(ops=comparisons) if len(comparisons) > 1:
                raise self._text.fault(part, "Comparisons cannot be chained", "Write a < b and b < c.")
            case ast.IfExp():
                raise self._text.fault(part, "There is no 'if'", usage("where"))
        raise self._text.fault(part, "This is not part of the expression language", GRAMMAR_HINT)

    def _chain(self, operator: str, parts: list[ast.expr], depth: int) -> Node:
        """Join two or more operands in pairs from the left: `a or b or c` becomes `(a or b) or c`."""
        deepest = depth + len(parts) - 1
        joined = self._translate(parts[0], deepest)
        for part in parts[1:]:
            joined = Call(operator, (joined, self._translate(part, deepest)))
        return joined

    def _text_test(self, column: ast.Attribute, comparison: ast.cmpop, text: str, depth: int) -> Node:
        """Translate `funda.exchange == 'NYSE'`, or the same with `!=`."""
        series = self._translate(column, depth + 1)
        assert isinstance(series, Name)
        is_equal = Name(f"{series.name}=={text}")
        return is_equal if isinstance(comparison, ast.Eq) else Call("not", (is_equal,))

    def _number(self, part: ast.Constant) -> Number:
        if isinstance(part.value, str):
            hint = "Text can only be compared with a dataset's column, as in funda.exchange == 'NYSE'."
            raise self._text.fault(part, "Expected a finite number", hint)
        value = literal_number(part)
        if value is None:
            raise self._text.fault(part, "Expected a finite number", "Write 1 for true, 0 for false, nan for none.")
        return Number(value)

    def _field_of_series(self, part: ast.expr, series: str, field: str) -> Node:
        """Translate a dotted name, such as `vix.close`. A dataset's columns may have any names."""
        known = self._known_names or ()
        is_context = all(f"{series}.{each}" in known for each in FIELDS)
        if is_context and f"{series}.{field}" not in known:
            hint = f"The fields are {', '.join(FIELDS)}.{suggestion(field, FIELDS)}"
            raise self._text.fault(part, f"{field!r} is not a field", hint)
        return self._name(part, f"{series}.{field}")

    def _name(self, part: ast.expr, name: str) -> Node:
        if name == "nan" or name in CALENDAR:
            return Call(name)
        if name in FUNCTIONS:
            raise self._text.fault(part, f"{name!r} is a function", usage(name))
        if self._known_names is not None and name not in self._known_names:
            available = [*sorted(self._known_names), *CALENDAR]
            hint = suggestion(name, available).strip()
            if not hint:
                hint = f"The names here are {', '.join(available)}."
            raise self._text.fault(part, f"Unknown name {name!r}", hint)
        return Name(name)

    def _call(self, call: ast.Call, depth: int) -> Node:
        """Translate a call of a function. `maximum` and `minimum` take any number of operands from two up."""
        function = called_function(self._text, call)
        if function in ("maximum", "minimum") and len(call.args) > 2 and not call.keywords:
            return self._chain(function, call.args, depth)
        arguments = bind_arguments(self._text, function, call)
        operands = tuple(self._translate(arguments[name], depth + 1) for name in FUNCTIONS[function].operands)
        settings = read_settings(self._text, function, arguments)
        if function == "fracdiff" and len(fracdiff_weights(*settings)) > MAX_WINDOW:
            problem = f"This keeps more than {MAX_WINDOW} weights"
            raise self._text.fault(arguments["tolerance"], problem, "Raise the tolerance.")
        return Call(function, operands, settings)
