"""Proves, from an expression's text alone, that the level of adjusted prices cannot matter to it.

Multiply each symbol's adjusted prices by a positive constant of its own. `close / lag(close, 21)` stays as it is, since
it divides one price by another of the same symbol. No rule here covers `rank(close)` or `close * volume > 1`, so
nothing is claimed of them.
"""

from collections.abc import Mapping
from enum import Enum, auto

from prereg.protocol.spec.document import PythonFeature
from prereg.protocol.spec.expressions import Name, Node, Number, parse
from prereg.protocol.spec.fields import SCALED_FIELDS


class _Unit(Enum):
    """What becomes of a value when its symbol's prices are multiplied by a constant."""

    NONE = auto()
    """It stays as it is."""
    PRICE = auto()
    """It is multiplied by the constant."""
    LOG_PRICE = auto()
    """It gains the constant's logarithm."""
    UNKNOWN = auto()


_LEVELS = ("lag", "mean", "max", "min", "ema", "ema_alpha")
_SPREADS = ("diff", "std", "ewm_std")
_COMPARISONS = ("<", "<=", ">", ">=", "==", "!=")
_OPERATORS: dict[tuple[_Unit, ...], dict[str, _Unit]] = {
    (_Unit.PRICE,): {
        **dict.fromkeys((*_LEVELS, *_SPREADS, "sum", "abs", "negate"), _Unit.PRICE),
        "change": _Unit.NONE,
        "log": _Unit.LOG_PRICE,
    },
    (_Unit.PRICE, _Unit.PRICE): {
        **dict.fromkeys(("+", "-", "maximum", "minimum"), _Unit.PRICE),
        **dict.fromkeys(("/", *_COMPARISONS), _Unit.NONE),
    },
    (_Unit.PRICE, _Unit.NONE): {"*": _Unit.PRICE, "/": _Unit.PRICE},
    (_Unit.NONE, _Unit.PRICE): {"*": _Unit.PRICE},
    (_Unit.LOG_PRICE,): {**dict.fromkeys(_LEVELS, _Unit.LOG_PRICE), **dict.fromkeys(_SPREADS, _Unit.NONE)},
    (_Unit.LOG_PRICE, _Unit.LOG_PRICE): {"-": _Unit.NONE},
}
"""By the units of the operands, the unit of each operator's result."""


class Units:
    """Works out the units of expressions that may name some features."""

    def __init__(self, features: Mapping[str, str | PythonFeature]) -> None:
        self._features = features
        self._of_feature: dict[str, _Unit] = {}

    def is_scale_free(self, text: str) -> bool:
        """Whether rescaling changes the expression by rounding at most, given the same members. False if in doubt."""
        return self._unit(parse(text)) is _Unit.NONE

    def _unit(self, node: Node) -> _Unit:
        if isinstance(node, Number):
            return _Unit.NONE
        if isinstance(node, Name):
            return self._unit_of_name(node.name)
        operands = tuple(map(self._unit, node.operands))
        if all(unit is _Unit.NONE for unit in operands):
            return _Unit.NONE
        return _OPERATORS.get(operands, {}).get(node.operator, _Unit.UNKNOWN)

    def _unit_of_name(self, name: str) -> _Unit:
        feature = self._features.get(name)
        if feature is None:
            # Volumes, raw closes, context series and datasets are not rescaled.
            return _Unit.PRICE if name in ("close", *SCALED_FIELDS) else _Unit.NONE
        if isinstance(feature, PythonFeature):
            return _Unit.UNKNOWN
        if name not in self._of_feature:
            self._of_feature[name] = self._unit(parse(feature))
        return self._of_feature[name]
