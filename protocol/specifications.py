"""Expands a strategy's `grid` into its specifications. Each is a strategy in its own right, with no grid."""

import json
import re
from collections.abc import Iterator, Mapping
from functools import cache, lru_cache
from typing import Any

from pydantic import JsonValue, TypeAdapter, ValidationError

from prereg.protocol.digests import canonical
from prereg.protocol.errors import ProtocolError, suggestion
from prereg.protocol.expression_params import written_out
from prereg.protocol.grids import MOST_SPECIFICATIONS, Grid, crossed, size_of
from prereg.protocol.jsontext import shown
from prereg.protocol.key_faults import key_faults
from prereg.protocol.spec import expressions
from prereg.protocol.spec.document import Protocol, expressions_of
from prereg.protocol.spec.execution import Schedule
from prereg.protocol.spec.strategies import Specification, Specifications, Strategy

_FIXED_KEYS = ("grid", "kind", "panels")
"""All of a grid's specifications share these."""
_OUTSIDE_A_STRATEGY = {
    "strategies": "Leave out the start that names the strategy, as in portfolio.count",
    "execution": "To vary costs or fills, use switches",
}
"""Remedies for paths that `develop --grid` takes, and a strategy's own grid does not."""
_PATH = re.compile(r"[\w.-]+", re.ASCII)


def expand_grids(protocol: Protocol, document: Any) -> None:
    """Give each strategy that has a grid its `specifications`.

    Args:
        protocol: Just parsed.
        document: Its JSON, before any params were written out.

    Raises:
        ValueError: With a sentence for each fault, which starts with the dotted path of its key.
    """
    sizes = {name: size_of(strategy.grid) for name, strategy in protocol.strategies.items() if strategy.grid}
    if sum(sizes.values()) > MOST_SPECIFICATIONS:
        raise ValueError(
            f"strategies.{max(sizes, key=sizes.__getitem__)}.grid: the protocol has {sum(sizes.values()):,} "
            f"specifications, and the limit is {MOST_SPECIFICATIONS:,}. Give fewer paths, or fewer values"
        )
    for name in sizes:
        written = json.dumps(document["strategies"][name])
        specifications = _specifications(name, written, frozenset(protocol.features), protocol.schedule)
        protocol.strategies[name].expand_to(specifications)


def with_choices(strategy: Mapping[str, Any], choices: Mapping[str, JsonValue]) -> dict[str, Any]:
    """Return the JSON of one specification, given that of its strategy. Unchanged sections are shared, not copied."""
    changed = {key: value for key, value in strategy.items() if key != "grid"}
    for path, value in choices.items():
        changed = _replaced(changed, path.split("."), value)
    return changed


def describe(choices: Mapping[str, JsonValue]) -> str:
    """Return a specification's values for a message, such as `params.lookback=63, portfolio.count=2`."""
    return ", ".join(f"{path}={shown(value):.60}" for path, value in choices.items())


def one_by_one(protocol: Protocol, strategies: Mapping[str, Strategy]) -> Protocol:
    """Return the protocol that gives these strategies' baseline accounts, and nothing else."""
    parts = {
        "strategies": dict(strategies),
        "switches": (),
        "scoring": None,
        "factor_models": {},
        "fama_macbeth": {},
        "windows": {},
        "benchmarks": {},
        "hypotheses": {},
        "no_signal_null": None,
        "shuffled_labels": None,
    }
    return protocol.model_copy(update=parts)


# One command parses the same protocol several times.
@lru_cache(maxsize=8)
def _specifications(name: str, written_json: str, features: frozenset[str], schedule: Schedule) -> Specifications:
    written = json.loads(written_json)
    grid: Grid = written["grid"]
    primary = _parsed(name, with_choices(written, {}), features)
    with_defaults = primary.model_dump(mode="json")
    faults = [f"strategies.{name}.grid: {fault}" for fault in _grid_faults(grid, with_defaults)]
    if faults:
        raise ValueError(*faults)

    found = []
    for number, choices in enumerate(crossed(grid), start=1):
        try:
            strategy = _parsed(name, with_choices(written, choices), features)
        except ValueError as error:
            where = f"strategies.{name}.grid: with {describe(choices)}"
            causes = [fault.removeprefix(f"strategies.{name}.") for fault in error.args]
            raise ValueError(*(f"{where}, {cause}" for cause in causes)) from None
        found.append(Specification(f"{name}#{number}", number, choices, strategy))

    # With no schedule of its own, the primary is also the specification that spells out the protocol's.
    spellings = (primary, primary.model_copy(update={"schedule": primary.schedule or schedule}))
    own = next((each for each in found if each.strategy in spellings), None)
    if own is None:
        choices = {path: _value_at(with_defaults, written, path) for path in grid}
        own = Specification(f"{name}#{len(found) + 1}", len(found) + 1, choices, primary)
        found.append(own)
    texts = dict.fromkeys(text for each in found for text in expressions_of(each.strategy))
    by_names_read = {expressions.names(expressions.parse(text)): text for text in texts}
    return Specifications(tuple(found), own, tuple(by_names_read.values()))


@cache
def _adapter() -> TypeAdapter[Strategy]:
    return TypeAdapter(Strategy)


def _parsed(name: str, strategy: dict[str, Any], features: frozenset[str]) -> Strategy:
    """Raises `ValueError`, with a sentence for each fault."""
    try:
        strategy = written_out(name, strategy, features)
        return _adapter().validate_json(json.dumps(strategy))
    except ValidationError as error:
        faults = key_faults(error, strategy, _adapter().json_schema())
        raise ValueError(*(fault.removeprefix(": ") for fault in faults)) from None
    except ProtocolError as error:
        raise ValueError(error.message) from None


def _grid_faults(grid: Grid, strategy: JsonValue) -> Iterator[str]:
    """Check that each path names a value of its own in the strategy, and that no value is listed twice."""
    for path, values in grid.items():
        keys = path.split(".")
        if keys[0] in _FIXED_KEYS:
            yield f"{path} cannot vary within a grid. Write another strategy"
            continue
        if not _PATH.fullmatch(path):
            yield f"{shown(path)} is no dotted path of plain names, such as portfolio.count"
            continue
        if keys[0] in _OUTSIDE_A_STRATEGY:
            yield f"{path} is no path within the strategy. {_OUTSIDE_A_STRATEGY[keys[0]]}"
            continue
        node = strategy
        for depth, key in enumerate(keys, start=1):
            members = _members(node)
            if key not in members:
                hint = suggestion(key, members) or " Write it in the strategy, with its primary value."
                yield f"the strategy has no {'.'.join(keys[:depth])}.{hint}"
                break
            node = members[key]
        for other in grid:
            if path.startswith(f"{other}."):
                yield f"{path} lies inside {other}, which varies too. Keep one of them"
        if len({json.dumps(canonical(value)) for value in values}) < len(values):
            yield f"{path} lists a value twice"


def _members(node: JsonValue) -> Mapping[str, JsonValue]:
    """Return what an object or a list holds, by the part of a path that names each."""
    if isinstance(node, list):
        return {str(position): item for position, item in enumerate(node)}
    return node if isinstance(node, dict) else {}


def _value_at(with_defaults: JsonValue, written: JsonValue, path: str) -> JsonValue:
    """Return a value as the author wrote it, or its default if they left it out."""
    for key in path.split("."):
        with_defaults = _members(with_defaults)[key]
        written = _members(written).get(key, with_defaults)
    return written


def _replaced(node: Any, keys: list[str], value: JsonValue) -> Any:
    if not keys:
        return value
    key, *deeper = keys
    if isinstance(node, list):
        return [_replaced(item, deeper, value) if str(place) == key else item for place, item in enumerate(node)]
    return {**node, key: _replaced(node.get(key, {}), deeper, value)}
