"""Writes a strategy's `params` into its expressions, so that all later code sees only constants.

With `"params": {"lookback": 126}`, `change(close, 2 * lookback)` becomes `change(close, 252)`.
"""

import ast
import operator
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from copy import deepcopy
from typing import Any

from prereg.protocol.errors import ProtocolError
from prereg.protocol.spec.expression_text import ExpressionText
from prereg.protocol.spec.expressions import RESERVED

_KINDS_WITH_EXPRESSIONS = ("expression", "learned")
_EXPRESSION_KEYS = frozenset({"score", "features", "side", "width", "weight", "breakpoints_among"})
_SECTIONS_WITHOUT_EXPRESSIONS = frozenset({"params", "model", "search", "grid"})
_ARITHMETIC = {ast.Add: operator.add, ast.Sub: operator.sub, ast.Mult: operator.mul}


def with_params_written_out(document: Any) -> Any:
    """Return a protocol's JSON with each param's value in place of its name.

    Whatever is malformed is left as it is, for the protocol's model to refuse.

    Raises:
        ValueError: A param has a name that is taken, or no expression reads it.
    """
    strategies = document.get("strategies") if isinstance(document, dict) else None
    if not isinstance(strategies, dict):
        return document
    features = document.get("features")
    names = features if isinstance(features, dict) else ()
    return {**document, "strategies": {name: written_out(name, each, names) for name, each in strategies.items()}}


def written_out(name: str, strategy: Any, features: Collection[str]) -> Any:
    """Return one strategy's JSON with its params written into its expressions. `features` are the protocol's."""
    if not isinstance(strategy, dict) or strategy.get("kind") not in _KINDS_WITH_EXPRESSIONS:
        return strategy
    params = strategy.get("params")
    if not params or not isinstance(params, dict):
        return strategy
    for param, value in params.items():
        if param in RESERVED or param in features:
            raise ValueError(f"strategies.{name}.params.{param}: a field, function or feature has that name")
        if type(value) not in (int, float, str):
            raise ValueError(f"strategies.{name}.params.{param}: expected a number or text")

    strategy = deepcopy(strategy)
    substitution = _Substitution(params)
    with suppress(ProtocolError, RecursionError):
        for holder, key in _expression_places(strategy):
            tree = ExpressionText(holder[key]).syntax_tree()
            holder[key] = ast.unparse(substitution.visit(tree))
        for param in params:
            if param not in substitution.used:
                raise ValueError(f"strategies.{name}.params.{param}: none of the strategy's own expressions reads it")
    return strategy


def _expression_places(section: dict[str, Any]) -> Iterator[tuple[Any, str | int]]:
    """Yield each expression in a section of a strategy, as the dict or list that holds it and its key there."""
    for key, value in section.items():
        if isinstance(value, dict) and key not in _SECTIONS_WITHOUT_EXPRESSIONS:
            yield from _expression_places(value)
        elif key in _EXPRESSION_KEYS and isinstance(value, str):
            yield section, key
        elif key in _EXPRESSION_KEYS and isinstance(value, list):
            yield from ((value, place) for place, item in enumerate(value) if isinstance(item, str))


class _Substitution(ast.NodeTransformer):
    """Replaces names by their values, and works out sums and products of whole numbers, so that they can be windows."""

    def __init__(self, params: Mapping[str, float | str]) -> None:
        self._params = params
        self.used: set[str] = set()

    def visit_Name(self, node: ast.Name) -> ast.expr:
        if node.id not in self._params:
            return node
        self.used.add(node.id)
        return _literal(self._params[node.id])

    def visit_Attribute(self, node: ast.Attribute) -> ast.expr:
        """Leave a dotted name alone: `size` is no part of `size.close`."""
        return node

    def visit_BinOp(self, node: ast.BinOp) -> ast.expr:
        self.generic_visit(node)
        match node:
            case ast.BinOp(left=ast.Constant(int(left)), right=ast.Constant(int(right))) if (
                type(node.op) in _ARITHMETIC
            ):
                return _literal(_ARITHMETIC[type(node.op)](left, right))
        return node


def _literal(value: float | str) -> ast.expr:
    """Return a value as Python's parser would give it, with a minus sign as an operator, and 21.0 as 21."""
    if isinstance(value, str):
        return ast.Constant(value)
    if value < 0:
        return ast.UnaryOp(ast.USub(), _literal(-value))
    if isinstance(value, float) and value.is_integer():
        return ast.Constant(int(value))
    return ast.Constant(value)
