"""Checks the protocol's named features, and that every name in an expression means something on each panel.

Every fault starts with the dotted path of its key.
"""

import graphlib
from collections.abc import Iterator

from prereg.protocol.errors import ProtocolError
from prereg.protocol.spec import expressions
from prereg.protocol.spec.data import Panel
from prereg.protocol.spec.document import Protocol, expressions_of
from prereg.protocol.spec.fields import FIELDS

_DEEPEST_FEATURE = 20


def feature_faults(protocol: Protocol) -> Iterator[str]:
    """Yield a sentence for each feature that is circular, too deep, badly named or unused, and each unknown name."""
    # The other features are the user's Python functions, which name no feature.
    formulas = {name: feature for name, feature in protocol.features.items() if isinstance(feature, str)}
    yield from _dependency_faults(formulas)

    used = set().union(*map(protocol.names_read_by, protocol.strategies.values()))
    used.update(*map(protocol.names_read_on, protocol.panels))
    for name in protocol.features:
        if name in expressions.RESERVED:
            yield f"features.{name}: that name is reserved; choose another"
        elif name not in used:
            yield f"features.{name}: no strategy uses it; remove it, or name it in an expression"

    for panel_name, panel in protocol.panels.items():
        known = _known_names(protocol, panel)
        if panel.eligible:
            yield from _unknown_name_faults(f"panels.{panel_name}.eligible", panel.eligible, known)
        for key, text in protocol.execution.cost_expressions.items():
            yield from _unknown_name_faults(f"{key} (on panel {panel_name})", text, known)
        for name, strategy in protocol.strategies_on(panel_name).items():
            for text in expressions_of(strategy):
                yield from _unknown_name_faults(f"strategies.{name} (on panel {panel_name})", text, known)
        for name, regression in protocol.regressions_on(panel_name).items():
            for text in regression.regressors:
                yield from _unknown_name_faults(f"fama_macbeth.{name} (on panel {panel_name})", text, known)
        for feature in sorted(protocol.names_read_on(panel_name) & formulas.keys()):
            yield from _unknown_name_faults(f"features.{feature} (on panel {panel_name})", formulas[feature], known)


def _dependency_faults(formulas: dict[str, str]) -> Iterator[str]:
    """Check that features which use other features form no circle, and no chain that is too long."""
    names_used = {name: expressions.names(expressions.parse(text)) for name, text in formulas.items()}
    try:
        dependencies_first = list(graphlib.TopologicalSorter(names_used).static_order())
    except graphlib.CycleError as error:
        circle = error.args[1]
        yield f"features: defined in a circle: {' -> '.join(circle)}"
        return

    # A name that uses no other, such as `close`, has depth 0.
    depths: dict[str, int] = {}
    for name in dependencies_first:
        depths[name] = max((1 + depths[used] for used in names_used.get(name, ())), default=0)
    if max(depths.values(), default=0) > _DEEPEST_FEATURE:
        yield f"features: named features may build on each other at most {_DEEPEST_FEATURE} deep"


def _known_names(protocol: Protocol, panel: Panel) -> set[str]:
    """Return every name that an expression may use on this panel."""
    context_fields = [f"{series}.{field}" for series in panel.context for field in FIELDS]
    columns = [f"{name}.{column}" for name, dataset in protocol.datasets.items() for column in dataset.columns]
    return {*FIELDS, *expressions.CALENDAR, *protocol.features, *context_fields, *columns}


def _unknown_name_faults(place: str, text: str, known: set[str]) -> Iterator[str]:
    try:
        expressions.check_names(text, known)
    except ProtocolError as error:
        yield f"{place}: {error}"
