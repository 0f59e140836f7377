"""The functions of the feature language, and the checks on the arguments of a call to one.

A function takes operands, which are series, and then settings, which are numbers written out. In `mean(close, 20)`
the operand is `close` and the setting is the window of 20 rows.
"""

import ast
import math
from dataclasses import dataclass

from prereg.protocol.errors import suggestion
from prereg.protocol.spec.expression_text import ExpressionText

MAX_WINDOW = 10_000


@dataclass(frozen=True)
class Signature:
    """The names of a function's parameters, in order."""

    operands: tuple[str, ...] = ("x",)
    settings: tuple[str, ...] = ()
    """A final `min_count`, the fewest rows that give a value, is optional."""
    fewest_rows: int = 1
    """The smallest window, span or `min_count` for which the function is defined."""


_WINDOW = ("n", "min_count")
FUNCTIONS = {
    # Cell by cell
    "log": Signature(),
    "exp": Signature(),
    "sqrt": Signature(),
    "abs": Signature(),
    "sign": Signature(),
    "is_missing": Signature(),
    "maximum": Signature(operands=("x", "y")),
    "minimum": Signature(operands=("x", "y")),
    "fill_missing": Signature(operands=("x", "y")),
    "where": Signature(operands=("condition", "x", "y")),
    # Along each asset's own history
    "lag": Signature(settings=("n",)),
    "diff": Signature(settings=("n",)),
    "change": Signature(settings=("n",)),
    "mean": Signature(settings=_WINDOW),
    "sum": Signature(settings=_WINDOW),
    "max": Signature(settings=_WINDOW),
    "min": Signature(settings=_WINDOW),
    "std": Signature(settings=_WINDOW, fewest_rows=2),
    "var": Signature(settings=_WINDOW, fewest_rows=2),
    "skew": Signature(settings=_WINDOW, fewest_rows=3),
    "cov": Signature(operands=("x", "y"), settings=_WINDOW, fewest_rows=2),
    "ema": Signature(settings=("span", "min_count")),
    "ema_alpha": Signature(settings=("alpha", "min_count")),
    "ewm_std": Signature(settings=("span", "min_count"), fewest_rows=2),
    "fracdiff": Signature(settings=("d", "tolerance")),
    # Across the assets of one date
    "rank": Signature(),
    "ordinal_rank": Signature(),
    "cross_mean": Signature(),
    "demean": Signature(),
    "zscore": Signature(),
}

# The least and greatest value of each setting that may be a fraction. Every other setting counts rows.
_FRACTION_LIMITS = {"alpha": (1 / MAX_WINDOW, 1), "d": (0, 2), "tolerance": (0, 0.5)}
# What users of other libraries are likely to type, and our name for it.
_OUR_NAME_FOR = {"ln": "log", "shift": "lag", "pct_change": "change", "sma": "mean", "fillna": "fill_missing"}


def usage(function: str) -> str:
    """Return a hint that shows how to call a function, such as "Write lag(x, n)."."""
    signature = FUNCTIONS[function]
    required = [name for name in signature.operands + signature.settings if name != "min_count"]
    hint = f"Write {function}({', '.join(required)})"
    if "min_count" in signature.settings:
        hint += ", optionally with min_count"
    if function in ("max", "min"):
        return f"{hint}. To compare two series, write {function}imum(x, y)."
    return f"{hint}."


def literal_number(part: ast.expr) -> float | None:
    """Return the value of a finite number, or of a ratio of two such as 1/14. Anything else gives None."""
    match part:
        case ast.Constant(value=bool()):
            return None
        case ast.Constant(value=int() | float() as value) if value < 1e308:
            return float(value)
        case ast.BinOp(left=ast.Constant() as left, op=ast.Div(), right=ast.Constant() as right):
            numerator = literal_number(left)
            denominator = literal_number(right)
            if numerator is not None and denominator:
                return numerator / denominator
    return None


def called_function(text: ExpressionText, call: ast.Call) -> str:
    """Return the name of the function that is called. Raises `ProtocolError` unless it is one of `FUNCTIONS`."""
    callee = call.func
    if not isinstance(callee, ast.Name):
        raise text.fault(callee, "Expected the name of a function", "There are no methods: write mean(close, 20).")
    if callee.id not in FUNCTIONS:
        typed = callee.id.lower()
        hint = suggestion(_OUR_NAME_FOR.get(typed, typed), FUNCTIONS).strip()
        if not hint:
            hint = f"The functions are {', '.join(sorted(FUNCTIONS))}."
        raise text.fault(callee, f"Unknown function {callee.id!r}", hint)
    return callee.id


def bind_arguments(text: ExpressionText, function: str, call: ast.Call) -> dict[str, ast.expr]:
    """Return a call's arguments by parameter name. Raises `ProtocolError` if one is extra, repeated or missing."""
    signature = FUNCTIONS[function]
    parameters = signature.operands + signature.settings
    if len(call.args) > len(parameters):
        raise text.fault(call.args[len(parameters)], f"Too many arguments for {function}", usage(function))
    arguments = dict(zip(parameters, call.args, strict=False))
    for keyword in call.keywords:
        if keyword.arg is None or keyword.arg not in parameters or keyword.arg in arguments:
            raise text.fault(keyword, f"Unknown or repeated argument of {function}", usage(function))
        arguments[keyword.arg] = keyword.value
    for parameter in parameters:
        if parameter not in arguments and parameter != "min_count":
            raise text.fault(call, f"{function} lacks its argument {parameter}", usage(function))
    return arguments


def read_settings(text: ExpressionText, function: str, arguments: dict[str, ast.expr]) -> tuple[float, ...]:
    """Return a call's settings in the signature's order, with `min_count` filled in if it was left out.

    Raises:
        ProtocolError: A setting is not a number written out, or is out of range.
    """
    settings: dict[str, float] = {}
    for parameter in FUNCTIONS[function].settings:
        if parameter not in arguments:
            settings[parameter] = _default_min_count(function, settings)
        elif parameter in _FRACTION_LIMITS:
            settings[parameter] = _fraction(text, function, parameter, arguments[parameter])
        else:
            settings[parameter] = _row_count(text, function, parameter, arguments[parameter])
    if FUNCTIONS[function].settings == _WINDOW and settings["min_count"] > settings["n"]:
        raise text.fault(arguments["min_count"], "min_count is larger than the window", "Lower it, or leave it out.")
    return tuple(settings.values())


def _default_min_count(function: str, settings: dict[str, float]) -> float:
    """How many rows a function waits for when the call does not say, given its other settings."""
    if function == "ema":
        return settings["span"]
    if function == "ema_alpha":
        return math.ceil(round(1 / settings["alpha"], 6))  # 1 / (1 / 49) is a little over 49
    if function == "ewm_std":
        return 2
    return settings["n"]


def _fraction(text: ExpressionText, function: str, parameter: str, argument: ast.expr) -> float:
    """Read a setting that is a number or a ratio, within its `_FRACTION_LIMITS`."""
    lowest, highest = _FRACTION_LIMITS[parameter]
    value = literal_number(argument)
    if value is None or not lowest <= value <= highest:
        problem = f"{parameter} must be a number or ratio from {lowest} to {highest}"
        raise text.fault(argument, problem, usage(function))
    return value


def _row_count(text: ExpressionText, function: str, parameter: str, argument: ast.expr) -> int:
    """Read a setting that counts rows. It must be positive, which is what keeps an expression from looking ahead."""
    fewest = FUNCTIONS[function].fewest_rows
    if isinstance(argument, ast.Constant) and type(argument.value) is int and fewest <= argument.value <= MAX_WINDOW:
        return argument.value
    remedy = usage(function)
    if isinstance(argument, ast.UnaryOp):  # such as the -1 in lag(close, -1)
        remedy = f"An expression cannot look ahead. {remedy}"
    problem = f"{parameter} must be a whole number from {fewest} to {MAX_WINDOW}, written out"
    raise text.fault(argument, problem, remedy)
