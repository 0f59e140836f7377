"""Checks between a protocol's sections: what one names must exist, and no key may govern nothing."""

import graphlib
import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

from prereg.protocol.errors import ProtocolError, suggestion
from prereg.protocol.spec import expressions
from prereg.protocol.spec.document import Protocol, expressions_of
from prereg.protocol.spec.execution import EverySchedule, Shorts
from prereg.protocol.spec.fields import FIELDS
from prereg.protocol.spec.inference import BUY_AND_HOLD, CASH, UNFILTERED
from prereg.protocol.spec.learning import (
    Baseline,
    GridSearch,
    HoldoutSplit,
    KFoldSplit,
    Range,
    ReturnLabel,
    RollingSplit,
    UserFunction,
    WalkForwardSplit,
)
from prereg.protocol.spec.strategies import LearnedStrategy, PythonStrategy, Scorer, TapeStrategy
from prereg.protocol.validation.portfolios import portfolio_faults

Faults = Iterator[str]
_LARGEST_GRID = 10_000
_DEEPEST_FEATURE = 20


def faults(protocol: Protocol) -> Faults:
    """Each contradiction, after the path of the key at fault."""
    yield from _data(protocol)
    yield from _names(protocol)
    yield from _features(protocol)
    yield from _switches(protocol)
    for name, strategy in protocol.strategies.items():
        if isinstance(strategy, Scorer):
            yield from (f"strategies.{name}.{fault}" for fault in portfolio_faults(protocol, strategy))
        if isinstance(strategy, LearnedStrategy):
            yield from (f"strategies.{name}.{fault}" for fault in (*_split(protocol, strategy), *_model(strategy)))
        if isinstance(strategy, PythonStrategy) and strategy.seeds and "seed" in strategy.params:
            yield f"strategies.{name}.params.seed: `seeds` already sets it"


def _data(protocol: Protocol) -> Faults:
    data = protocol.data
    if not data.start < data.evaluation_start < data.end:
        yield "data.evaluation_start: expected a date after data.start and before data.end"
    if (data.alignment == "ragged") != (data.delisting_return is not None):
        yield 'data.delisting_return: required when data.alignment is "ragged", and meaningless otherwise'
    for name, panel in protocol.panels.items():
        if (panel.cash if isinstance(panel.cash, str) else getattr(panel.cash, "symbol", None)) in panel.symbols:
            yield f"panels.{name}.cash: the cash series cannot also be a risky asset"
        for symbol, count in Counter(map(str.upper, panel.symbols)).items():
            if count > 1:
                yield f"panels.{name}.symbols: {symbol} is listed twice, since letter case is ignored"
        if panel.cash in ("zero", "none"):
            yield f'panels.{name}.cash: that would be read as a symbol; write {{"kind": "zero"}}'
        if not protocol.strategies_on(name):
            yield f"panels.{name}: no strategy runs on it"
        for old, new in panel.membership.renames.items() if panel.membership else ():
            if new not in panel.symbols:
                yield f"panels.{name}.membership.renames.{old}: {new!r} is not one of the panel's symbols"


def _names(protocol: Protocol) -> Faults:
    for section, names in (("panels", protocol.panels), ("strategies", protocol.strategies)):
        for name, count in Counter(map(str.lower, names)).items():
            if count > 1:
                yield f"{section}.{name}: two names differ only in letter case, so their files would collide"
    for name, strategy in protocol.strategies.items():
        if name in (BUY_AND_HOLD, CASH, UNFILTERED):
            yield f"strategies.{name}: that name is reserved"
        for panel in strategy.panels or ():
            if panel not in protocol.panels:
                yield f"strategies.{name}.panels: there is no panel {panel!r}.{suggestion(panel, protocol.panels)}"


def _features(protocol: Protocol) -> Faults:
    named = {name: text for name, text in protocol.features.items() if isinstance(text, str)}
    uses = {name: expressions.names(expressions.parse(text)) for name, text in named.items()}
    depth: dict[str, int] = {}
    try:
        for name in graphlib.TopologicalSorter(uses).static_order():
            depth[name] = 1 + max((depth[used] for used in uses.get(name, ())), default=-1)
    except graphlib.CycleError as error:
        yield f"features: defined in a circle: {' -> '.join(error.args[1])}"
    if max(depth.values(), default=0) > _DEEPEST_FEATURE:
        yield f"features: named features may build on each other at most {_DEEPEST_FEATURE} deep"
    reads = {name: protocol.names_read_by(strategy) for name, strategy in protocol.strategies.items()}
    for name in protocol.features:
        if name in expressions.RESERVED:
            yield f"features.{name}: that name is reserved"
        elif not any(name in read for read in reads.values()):
            yield f"features.{name}: no strategy uses it"
    for panel_name, panel in protocol.panels.items():
        context = [f"{series}.{field}" for series in panel.context for field in FIELDS]
        known = {*FIELDS, *expressions.CALENDAR, *protocol.features, *context}
        for name, strategy in protocol.strategies_on(panel_name).items():
            texts = [(f"strategies.{name}", text) for text in expressions_of(strategy)]
            texts += [(f"features.{used}", named[used]) for used in sorted(reads[name] & named.keys())]
            for path, text in texts:
                try:
                    expressions.check_names(text, known)
                except ProtocolError as error:
                    yield f"{path} (on panel {panel_name}): {error}"


def _switches(protocol: Protocol) -> Faults:
    baseline, *others = protocol.variants
    for name, count in Counter(variant.name for variant in others).items():
        if count > 1:
            yield f"switches: {name} is listed twice"
    for variant in others:
        if variant.name.startswith(("next_", "open_")) and replace(variant, name=baseline.name) == baseline:
            yield f"switches: {variant.name} is what execution.fill already does"
    if "zero_borrow" in protocol.switches and not isinstance(protocol.execution.shorts, Shorts):
        yield "switches: zero_borrow needs execution.shorts"
    if "every_offset" in protocol.switches and not isinstance(protocol.schedule, EverySchedule):
        yield 'switches: every_offset needs a schedule of kind "every_n"'
    if "survivors" in protocol.switches and not all(panel.membership for panel in protocol.panels.values()):
        yield "switches: survivors needs a membership table in every panel"
    for switch in ("every_offset", "survivors"):
        if switch in protocol.switches and any(isinstance(s, TapeStrategy) for s in protocol.strategies.values()):
            yield f"switches: {switch} needs new decisions, which a tape cannot make"


def _split(protocol: Protocol, strategy: LearnedStrategy) -> Faults:
    split = strategy.split
    if isinstance(split, RollingSplit) and split.window_dates < split.minimum_training_dates:
        yield "split.window_dates: less than minimum_training_dates, so no fit could ever be made"
    if isinstance(split, HoldoutSplit) and not split.train_start < split.train_end < protocol.data.evaluation_start:
        yield "split.train_end: expected a date after train_start and before data.evaluation_start"
    if isinstance(split, KFoldSplit | WalkForwardSplit) and max(split.test_folds) > split.folds:
        yield f"split.test_folds: there are only {split.folds} folds"
    if isinstance(split, WalkForwardSplit) and 1 in split.test_folds:
        yield "split.test_folds: fold 1 has no earlier fold to train on"


def _model(strategy: LearnedStrategy) -> Faults:
    model, search, regression = strategy.model, strategy.search, isinstance(strategy.label, ReturnLabel)
    if not strategy.features and model.kind not in ("random", "majority"):
        yield "features: this model needs at least one"
    if model.kind in ("logistic", "mean_rule") and regression:
        yield f"model.kind: {model.kind} needs a direction or triple_barrier label"
    if model.kind in ("least_squares", "ridge", "lasso", "elastic_net") and not regression:
        yield f"model.kind: {model.kind} needs a return or log_return label"
    if strategy.calibration and regression:
        yield "calibration: only probabilities are calibrated"
    if isinstance(model, UserFunction) and "seed" in {*model.params, *(search.space if search else ())}:
        yield "model.params.seed: `seeds` already sets it"
    if search is None:
        return
    if isinstance(model, Baseline):
        yield "search: a baseline has no parameters"
    if regression != (search.score in ("ic", "squared_error")):
        yield f"search.score: {search.score} does not suit a {strategy.label.kind} label"
    if search.score == "ic" and strategy.pooling == "per_asset":
        yield "search.score: ic compares assets, so it needs a pooled model"
    if isinstance(search, GridSearch) and math.prod(map(len, search.space.values())) > _LARGEST_GRID:
        yield f"search.space: more than {_LARGEST_GRID:,} combinations"
    for name, values in search.space.items():
        if not isinstance(model, Baseline) and name in model.params:
            yield f"search.space.{name}: model.params already fixes it"
        if isinstance(values, Range) and not (0 if values.log else -1e18) < values.low < values.high < 1e18:
            yield f"search.space.{name}: expected low below high, and above zero on a log scale"
