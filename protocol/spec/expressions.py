"""The feature language: text becomes a tree of listed operators, none of which can refer to a later row."""

import ast
import keyword
import math
import re
import warnings
from collections.abc import Collection
from dataclasses import dataclass
from functools import lru_cache, reduce

from prereg.protocol.errors import ProtocolError, suggestion
from prereg.protocol.spec.fields import FIELDS

MAX_LENGTH = 2_000
MAX_DEPTH = 64
MAX_WINDOW = 10_000

CALENDAR = ("weekday", "month", "is_month_end")


@dataclass(frozen=True)
class Number:
    value: float


@dataclass(frozen=True)
class Name:
    """A series that the study supplies: `close`, `my_feature`, `vix.close`."""

    name: str


@dataclass(frozen=True)
class Call:
    """An operator on series. `settings` are its literal numbers, such as a window, with defaults filled in."""

    operator: str
    operands: tuple["Node", ...] = ()
    settings: tuple[float, ...] = ()


Node = Number | Name | Call


@dataclass(frozen=True)
class Signature:
    operands: tuple[str, ...] = ("x",)
    settings: tuple[str, ...] = ()
    """A final `min_count` is optional."""
    fewest_rows: int = 1
    """The smallest window, span or `min_count` for which the operator is defined."""


_WINDOW = ("n", "min_count")
FUNCTIONS = {
    **dict.fromkeys(("log", "exp", "sqrt", "abs", "sign", "is_missing"), Signature()),
    **dict.fromkeys(("maximum", "minimum", "fill_missing"), Signature(("x", "y"))),
    "where": Signature(("condition", "x", "y")),
    **dict.fromkeys(("lag", "diff", "change"), Signature(settings=("n",))),
    **dict.fromkeys(("mean", "sum", "max", "min"), Signature(settings=_WINDOW)),
    **dict.fromkeys(("std", "var"), Signature(settings=_WINDOW, fewest_rows=2)),
    "skew": Signature(settings=_WINDOW, fewest_rows=3),
    "cov": Signature(("x", "y"), _WINDOW, fewest_rows=2),
    "ema": Signature(settings=("span", "min_count")),
    "ema_alpha": Signature(settings=("alpha", "min_count")),
    "ewm_std": Signature(settings=("span", "min_count"), fewest_rows=2),
    "fracdiff": Signature(settings=("d", "tolerance")),
    **dict.fromkeys(("rank", "ordinal_rank", "cross_mean", "demean", "zscore"), Signature()),
}
RESERVED = frozenset({*FIELDS, *CALENDAR, *FUNCTIONS, "nan", *keyword.kwlist})

_SYMBOLS: dict[type[ast.AST], str] = {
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
_GRAMMAR = "An expression has numbers, names, functions, + - * / **, comparisons, and, or, not."
_CHARACTER_HINTS = {
    "^": "Write a power as x ** 2.",
    "&": "Write 'and'.",
    "|": "Write 'or'.",
    "~": "Write 'not'.",
    "[": "Write an earlier value as lag(x, n).",
}
_USUAL_NAMES = {"ln": "log", "shift": "lag", "pct_change": "change", "sma": "mean", "fillna": "fill_missing"}


@lru_cache(maxsize=4096)
def parse(text: str) -> Node:
    """The tree of an expression, or a `ProtocolError` that points at the fault."""
    return _Parser(text, None).tree()


def check_names(text: str, known: Collection[str]) -> None:
    """Refuse an expression that is malformed or has a free name outside `known`."""
    _Parser(text, known).tree()


def names(node: Node) -> frozenset[str]:
    """The series that must be supplied. Calendar names and `nan` belong to the language and are not among them."""
    if isinstance(node, Call):
        return frozenset().union(*map(names, node.operands))
    return frozenset({node.name} if isinstance(node, Name) else ())


def fracdiff_weights(d: float, tolerance: float) -> list[float]:
    """The weights of today, yesterday and so on, while above `tolerance` in size; at most one past `MAX_WINDOW`."""
    weights = [1.0]
    for j in range(1, MAX_WINDOW + 1):
        weight = -weights[-1] * (d - j + 1) / j
        if abs(weight) <= tolerance:
            break
        weights.append(weight)
    return weights


def _usage(function: str) -> str:
    signature = FUNCTIONS[function]
    required = [name for name in signature.operands + signature.settings if name != "min_count"]
    optional = ", optionally with min_count" if "min_count" in signature.settings else ""
    across = f" To compare two series, write {function}imum(x, y)." if function in ("max", "min") else ""
    return f"Write {function}({', '.join(required)}){optional}.{across}"


def _default_min_count(function: str, setting: float) -> float:
    if function == "ema_alpha":
        return math.ceil(round(1 / setting, 6))  # 1 / (1 / 49) is a little over 49
    return 2 if function == "ewm_std" else setting


def _literal(node: ast.expr) -> float | None:
    """The value of a number, or of a ratio of two numbers such as 1/14."""
    match node:
        case ast.Constant(value=int() | float() as value) if not isinstance(value, bool) and value < 1e308:
            return float(value)
        case ast.BinOp(left=ast.Constant() as left, op=ast.Div(), right=ast.Constant() as right):
            above, below = _literal(left), _literal(right)
            return above / below if above is not None and below else None
    return None


class _Parser:
    def __init__(self, text: str, known: Collection[str] | None) -> None:
        self.text = re.sub(r"[\t\r\n]", " ", text).strip(" ")
        self.known = known

    def tree(self) -> Node:
        if len(self.text) > MAX_LENGTH:
            problem = f"An expression may have {MAX_LENGTH} characters, and this has {len(self.text)}"
            raise self.fault_at(MAX_LENGTH, 1, problem, "Split it into named features.")
        if not self.text:
            raise self.fault_at(0, 1, "The expression is empty", "Write one such as change(close, 21).")
        if stray := re.search(r"[^A-Za-z0-9_ .,()+\-*/<>=!]", self.text):
            hint = _CHARACTER_HINTS.get(stray[0], _GRAMMAR)
            raise self.fault_at(stray.start(), 1, f"The character {stray[0]!a} is not allowed", hint)
        try:
            with warnings.catch_warnings(action="error"):
                body = ast.parse(self.text, mode="eval").body
        except SyntaxError as error:
            start = error.offset - 1 if error.offset else len(self.text)
            raise self.fault_at(start, 1, f"The expression cannot be read ({error.msg})", _GRAMMAR) from None
        except (RecursionError, MemoryError):
            raise self.too_deep(0) from None
        return self.node(body, 1)

    def node(self, source: ast.expr, depth: int) -> Node:
        if depth > MAX_DEPTH:
            raise self.too_deep(source.col_offset)
        match source:
            case ast.Constant():
                if (value := _literal(source)) is None:
                    raise self.fault(source, "Expected a finite number", "Write 1 for true, 0 for false, nan for none.")
                return Number(value)
            case ast.Name(id=name):
                return self.name(source, name)
            case ast.Attribute(value=ast.Name(id=series), attr=field):
                if field not in FIELDS:
                    hint = f"The fields are {', '.join(FIELDS)}.{suggestion(field, FIELDS)}"
                    raise self.fault(source, f"{field!r} is not a field", hint)
                return self.name(source, f"{series}.{field}")
            case ast.Call():
                return self.call(source, depth)
            case ast.UnaryOp(op=ast.UAdd(), operand=operand):
                return self.node(operand, depth + 1)
            case ast.UnaryOp(op=op, operand=operand):
                return Call(_SYMBOLS[type(op)], (self.node(operand, depth + 1),))
            case ast.BinOp(left=left, op=op, right=right) | ast.Compare(left=left, ops=[op], comparators=[right]):
                if type(op) in _SYMBOLS:
                    return self.fold(_SYMBOLS[type(op)], [left, right], depth)
            case ast.BoolOp(op=op, values=values):
                return self.fold(_SYMBOLS[type(op)], values, depth)
            case ast.Compare():
                raise self.fault(source, "Comparisons cannot be chained", "Write a < b and b < c.")
            case ast.IfExp():
                raise self.fault(source, "There is no 'if'", _usage("where"))
        raise self.fault(source, "This is not part of the expression language", _GRAMMAR)

    def fold(self, operator: str, sources: list[ast.expr], depth: int) -> Node:
        operands = [self.node(source, depth + len(sources) - 1) for source in sources]
        return reduce(lambda left, right: Call(operator, (left, right)), operands)

    def name(self, source: ast.expr, name: str) -> Node:
        if name == "nan" or name in CALENDAR:
            return Call(name)
        if name in FUNCTIONS:
            raise self.fault(source, f"{name!r} is a function", _usage(name))
        if self.known is not None and name not in self.known:
            known = [*sorted(self.known), *CALENDAR]
            hint = suggestion(name, known).strip() or f"The names here are {', '.join(known)}."
            raise self.fault(source, f"Unknown name {name!r}", hint)
        return Name(name)

    def call(self, source: ast.Call, depth: int) -> Node:
        function = self.function(source.func)
        if function in ("maximum", "minimum") and len(source.args) > 2 and not source.keywords:
            return self.fold(function, source.args, depth)
        signature = FUNCTIONS[function]
        given = self.arguments(function, source)
        operands = tuple(self.node(given[name], depth + 1) for name in signature.operands)
        settings = [self.setting(function, name, given[name]) for name in signature.settings if name in given]
        if len(settings) < len(signature.settings):
            settings.append(_default_min_count(function, settings[0]))
        if signature.settings == _WINDOW and settings[1] > settings[0]:
            raise self.fault(given["min_count"], "min_count is larger than the window", "Lower it, or leave it out.")
        if function == "fracdiff" and len(fracdiff_weights(*settings)) > MAX_WINDOW:
            raise self.fault(given["tolerance"], f"This keeps more than {MAX_WINDOW} weights", "Raise the tolerance.")
        return Call(function, operands, tuple(settings))

    def function(self, source: ast.expr) -> str:
        if not isinstance(source, ast.Name):
            raise self.fault(source, "Expected the name of a function", "There are no methods: write mean(close, 20).")
        if source.id not in FUNCTIONS:
            near = suggestion(_USUAL_NAMES.get(source.id.lower(), source.id.lower()), FUNCTIONS).strip()
            hint = near or f"The functions are {', '.join(sorted(FUNCTIONS))}."
            raise self.fault(source, f"Unknown function {source.id!r}", hint)
        return source.id

    def arguments(self, function: str, source: ast.Call) -> dict[str, ast.expr]:
        parameters = FUNCTIONS[function].operands + FUNCTIONS[function].settings
        if len(source.args) > len(parameters):
            raise self.fault(source.args[len(parameters)], f"Too many arguments for {function}", _usage(function))
        given = dict(zip(parameters, source.args, strict=False))
        for named in source.keywords:
            if named.arg is None or named.arg not in parameters or named.arg in given:
                raise self.fault(named, f"Unknown or repeated argument of {function}", _usage(function))
            given[named.arg] = named.value
        for parameter in parameters:
            if parameter not in given and parameter != "min_count":
                raise self.fault(source, f"{function} lacks its argument {parameter}", _usage(function))
        return given

    def setting(self, function: str, parameter: str, source: ast.expr) -> float:
        if parameter in ("alpha", "d", "tolerance"):
            value = _literal(source)
            lowest, highest = {"alpha": (1 / MAX_WINDOW, 1), "d": (0, 2), "tolerance": (0, 0.5)}[parameter]
            if value is not None and lowest <= value <= highest:
                return value
            problem = f"{parameter} must be a number or ratio from {lowest} to {highest}"
            raise self.fault(source, problem, _usage(function))
        fewest = FUNCTIONS[function].fewest_rows
        if isinstance(source, ast.Constant) and type(source.value) is int and fewest <= source.value <= MAX_WINDOW:
            return source.value
        backwards = "An expression cannot look ahead. " if isinstance(source, ast.UnaryOp) else ""
        problem = f"{parameter} must be a whole number from {fewest} to {MAX_WINDOW}, written out"
        raise self.fault(source, problem, backwards + _usage(function))

    def too_deep(self, start: int) -> ProtocolError:
        problem = f"The expression is nested more than {MAX_DEPTH} deep"
        return self.fault_at(start, 1, problem, "Split it into named features.")

    def fault(self, source: ast.expr | ast.keyword, problem: str, remedy: str) -> ProtocolError:
        return self.fault_at(source.col_offset, (source.end_col_offset or 0) - source.col_offset, problem, remedy)

    def fault_at(self, start: int, width: int, problem: str, remedy: str) -> ProtocolError:
        """Shows at most a terminal line of the text, so that the carets stay under the fault."""
        left = max(0, min(start - 40, len(self.text) - 100))
        before, after = "..." * (left > 0), "..." * (len(self.text) > left + 100)
        shown = re.sub(r"[^ -~]", "?", self.text[left : left + 100])
        carets = " " * (len(before) + start - left) + "^" * max(1, min(width, left + 100 - start))
        return ProtocolError(f"{problem}:\n    {before}{shown}{after}\n    {carets}", remedy)
