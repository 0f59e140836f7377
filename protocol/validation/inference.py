"""Checks the sections that hypothesis tests rely on: `scoring`, `no_signal_null` and `shuffled_labels`.

Every fault starts with the dotted path of its key.
"""

from collections.abc import Iterator

from prereg.protocol.design import label_overlap
from prereg.protocol.errors import suggestion
from prereg.protocol.spec.document import Protocol
from prereg.protocol.spec.learning import BarrierLabel, ReturnLabel
from prereg.protocol.spec.strategies import LearnedStrategy, TapeStrategy, label_of


def scoring_faults(protocol: Protocol) -> Iterator[str]:
    """Check that `scoring` has exactly the keys that the strategies' labels need, and lags enough for their overlap."""
    scoring = protocol.scoring
    if scoring is None:
        return
    labelled = [name for name, strategy in protocol.strategies.items() if label_of(strategy) is not None]
    if not labelled:
        yield "scoring: no strategy has a label; give one a `label` and a `sample`, or remove this section"

    labels = [label_of(protocol.strategies[name]) for name in labelled]
    has_return_label = any(isinstance(label, ReturnLabel) for label in labels)
    has_class_label = any(not isinstance(label, ReturnLabel) for label in labels)
    has_barrier_label = any(isinstance(label, BarrierLabel) for label in labels)
    if has_return_label != (scoring.minimum_names is not None):
        yield _goes_with_label("minimum_names", "return")
    if has_return_label != (scoring.quantiles is not None):
        yield _goes_with_label("quantiles", "return")
    if has_class_label != (scoring.probability_bins is not None):
        yield _goes_with_label("probability_bins", "direction or triple_barrier")
    if has_barrier_label != (scoring.selection is not None):
        yield _goes_with_label("selection", "triple_barrier")

    if (scoring.quantiles or 0) > (scoring.minimum_names or 0):
        yield "scoring.quantiles: expected at most scoring.minimum_names"
    for name in labelled:
        overlap = label_overlap(protocol, name)
        if scoring.newey_west_lags < overlap:
            yield f"scoring.newey_west_lags: the labels of {name} overlap, so expected at least {overlap}"


def _goes_with_label(key: str, label_kind: str) -> str:
    return f"scoring.{key}: required when a strategy has a {label_kind} label, and meaningless otherwise"


def control_faults(protocol: Protocol) -> Iterator[str]:
    """Check that `no_signal_null` and `shuffled_labels` list only strategies that can be run again under them."""
    for section, control in protocol.controls.items():
        for name in control.strategies:
            strategy = protocol.strategies.get(name)
            if strategy is None:
                yield f"{section}.strategies: there is no strategy {name!r}.{suggestion(name, protocol.strategies)}"
            elif isinstance(strategy, TapeStrategy):
                yield f"{section}.strategies: {name} is a tape, which cannot decide again; take it off the list"
            elif section == "shuffled_labels" and not isinstance(strategy, LearnedStrategy):
                yield f"{section}.strategies: {name} is not trained on labels; take it off the list"
