"""Checks that each registered test can be carried out, and could come out either way."""

import math
from collections.abc import Iterator

from prereg.protocol.design import family_of, label_overlap, panel_share
from prereg.protocol.errors import suggestion
from prereg.protocol.spec.document import Protocol
from prereg.protocol.spec.execution import BASELINE
from prereg.protocol.spec.inference import (
    ACCOUNT_METRICS,
    BUY_AND_HOLD,
    CASH,
    METRICS_OF_LABEL,
    METRICS_OF_TEST,
    UNFILTERED,
    Hypothesis,
    split_series,
)
from prereg.protocol.spec.learning import BarrierLabel, ReturnLabel
from prereg.protocol.spec.strategies import LearnedStrategy, Scorer, TapeStrategy, label_of, seed_names

Faults = Iterator[str]
_ONE_SERIES_TESTS = ("binomial", "kupiec", "t", "random_selection", "shifted_selection")


def faults(protocol: Protocol) -> Faults:
    """Each test that cannot be run as written, after the path of the key at fault."""
    yield from _scoring(protocol)
    yield from _controls(protocol)
    used = {hypothesis.family for hypothesis in protocol.hypotheses.values()}
    yield from (f"families.{name}: no hypothesis belongs to it" for name in protocol.families if name not in used)
    for name, hypothesis in protocol.hypotheses.items():
        found = list(_references(protocol, hypothesis)) or list(_test(protocol, hypothesis))
        yield from (f"hypotheses.{name}.{fault}" for fault in found)


def unregistrable(protocol: Protocol) -> Faults:
    """What may be explored but never frozen."""
    covered = protocol.no_signal_null.strategies if protocol.no_signal_null else ()
    for name in protocol.strategies:
        if protocol.causality(name) == "not causal" and name not in covered:
            yield f"strategies.{name}.split: k-fold finds skill in noise, so list it in no_signal_null.strategies"


def _scoring(protocol: Protocol) -> Faults:
    scoring = protocol.scoring
    labelled = {name: s for name, s in protocol.strategies.items() if isinstance(s, Scorer) and s.label}
    if scoring is None:
        return
    if not labelled:
        yield "scoring: no strategy has a label"
    returns = [isinstance(s.label, ReturnLabel) for s in labelled.values()]
    for key, needed, kind in (
        ("minimum_names", any(returns), "return"),
        ("quantiles", any(returns), "return"),
        ("probability_bins", not all(returns), "direction or triple_barrier"),
        ("selection", any(isinstance(s.label, BarrierLabel) for s in labelled.values()), "triple_barrier"),
    ):
        if needed != (getattr(scoring, key) is not None):
            yield f"scoring.{key}: required when a strategy has a {kind} label, and meaningless otherwise"
    if (scoring.quantiles or 0) > (scoring.minimum_names or 0):
        yield "scoring.quantiles: expected at most scoring.minimum_names"
    for name in labelled:
        if scoring.newey_west_lags < (overlap := label_overlap(protocol, name)):
            yield f"scoring.newey_west_lags: the labels of {name} overlap, so expected at least {overlap}"


def _controls(protocol: Protocol) -> Faults:
    for control, reruns in protocol.controls.items():
        for name in reruns.strategies:
            strategy = protocol.strategies.get(name)
            if strategy is None:
                yield f"{control}.strategies: there is no strategy {name!r}.{suggestion(name, protocol.strategies)}"
            elif isinstance(strategy, TapeStrategy):
                yield f"{control}.strategies: {name} is a tape, which cannot decide again"
            elif control == "shuffled_labels" and not isinstance(strategy, LearnedStrategy):
                yield f"{control}.strategies: {name} is not trained on labels"


def _references(protocol: Protocol, hypothesis: Hypothesis) -> Faults:
    if hypothesis.family not in protocol.families:
        yield f"family: there is no family {hypothesis.family!r}.{suggestion(hypothesis.family, protocol.families)}"
    if hypothesis.panel not in protocol.panels:
        yield f"panel: there is no panel {hypothesis.panel!r}.{suggestion(hypothesis.panel, protocol.panels)}"
        return
    strategies, variants = protocol.strategies_on(hypothesis.panel), [variant.name for variant in protocol.variants]
    for key, (name, variant) in _sides(hypothesis).items():
        if name not in strategies:
            yield f"{key}: no strategy {name!r} runs on {hypothesis.panel}.{suggestion(name, strategies)}"
        elif variant not in variants:
            yield f"{key}: no switch makes the variant {variant!r}.{suggestion(variant, variants)}"


def _sides(hypothesis: Hypothesis) -> dict[str, tuple[str, str]]:
    sides = {"subject": split_series(hypothesis.subject)}
    if isinstance(hypothesis.against, str) and hypothesis.against not in (BUY_AND_HOLD, CASH, UNFILTERED):
        sides["against"] = split_series(hypothesis.against)
    return sides


def _test(protocol: Protocol, hypothesis: Hypothesis) -> Faults:
    test, metric, sides = hypothesis.test, hypothesis.metric, _sides(hypothesis)
    strategies = {name: protocol.strategies[name] for name, _ in sides.values()}
    if metric not in METRICS_OF_TEST[test]:
        yield f"metric: the {test} test takes {', '.join(METRICS_OF_TEST[test])}"
        return
    if protocol.families[hypothesis.family].method == "max_t" and test != "bootstrap":
        yield 'test: a max_t family takes bootstrap tests only; set the family\'s method to "holm"'
    if sides["subject"] == sides.get("against"):
        yield "against: the same series as the subject"
    yield from _validity(protocol, hypothesis, any(protocol.causality(s) == "not causal" for s in strategies))
    if test == "kupiec" and hypothesis.side != "two_sided":
        yield 'side: the Kupiec test is "two_sided"'
    if test in _ONE_SERIES_TESTS and len(seed_names(strategies[sides["subject"][0]])) > 1:
        yield f'test: {test} counts one set of calls; give one seed, or set average_over_seeds to "predictions"'
    if metric not in ACCOUNT_METRICS:
        labels = [label_of(strategy) for strategy in strategies.values()]
        if protocol.scoring is None or not all(label and metric in METRICS_OF_LABEL[label.kind] for label in labels):
            yield f"metric: {metric} needs `scoring`, and strategies whose label has that metric"
        elif labels[0] != labels[-1]:
            yield "against: a paired comparison needs the same label on both sides"
        if any(variant != BASELINE for _, variant in sides.values()):
            yield f"subject: {metric} judges predictions, which have no variants"
    yield from _against(hypothesis, "against" in sides)
    yield from _draws(protocol, hypothesis, set(strategies))


def _validity(protocol: Protocol, hypothesis: Hypothesis, sees_the_future: bool) -> Faults:
    """Tests that would run, and would find skill in noise."""
    several_assets = len(protocol.panels[hypothesis.panel].symbols) > 1
    if sees_the_future and hypothesis.test != "no_signal_null":
        yield 'test: a k-fold strategy can be judged only by "no_signal_null"'
    # Resampling takes chance correlations for real ones, so reruns are riskier and show less of k-fold's bias.
    if sees_the_future and several_assets and hypothesis.metric == "sharpe":
        yield 'metric: on several assets, the null understates a k-fold strategy\'s Sharpe ratio; test its "return"'
    if several_assets and hypothesis.test == "shifted_selection":
        yield 'test: shifted_selection slides the events of one asset; on several, use "no_signal_null"'


def _against(hypothesis: Hypothesis, is_strategy: bool) -> Faults:
    against, test = hypothesis.against, hypothesis.test
    is_number = isinstance(against, float | int)
    match test:
        case "bootstrap":
            allowed, wanted = against not in (None, UNFILTERED), "a strategy, buy_and_hold, cash or a number"
        case "newey_west":
            allowed = is_strategy or is_number or (against == UNFILTERED and hypothesis.metric == "win_rate")
            wanted = "a strategy, a number, or (for win_rate) unfiltered"
        case "binomial" | "kupiec":
            allowed = (isinstance(against, float) and 0 < against < 1) or (
                against == UNFILTERED and hypothesis.metric == "win_rate"
            )
            wanted = "a rate between 0 and 1, or (for win_rate) unfiltered"
        case "t":
            allowed, wanted = is_number, "a number"
        case "random_selection" | "shifted_selection":
            allowed, wanted = against is None, "nothing, since it draws its own reference"
        case _:
            allowed, wanted = against is None or is_strategy, "nothing, or another strategy or variant"
    if not allowed:
        yield f"against: the {test} test is run against {wanted}"


def _draws(protocol: Protocol, hypothesis: Hypothesis, strategies: set[str]) -> Faults:
    draws = None
    if hypothesis.test in ("no_signal_null", "shuffled_labels"):
        reruns = protocol.controls.get(hypothesis.test)
        if reruns is None or not strategies <= set(reruns.strategies):
            yield f"test: list {' and '.join(sorted(strategies))} in {hypothesis.test}.strategies"
        else:
            draws = reruns.draws
    elif hypothesis.test == "bootstrap":
        draws = protocol.uncertainty.draws
    elif hypothesis.test.endswith("_selection") and protocol.scoring and protocol.scoring.selection:
        draws = protocol.scoring.selection.draws
    level, family = protocol.families[hypothesis.family].level, family_of(protocol, hypothesis)
    needed = len(family) * (2 if hypothesis.side == "two_sided" and hypothesis.test != "bootstrap" else 1) / level
    if protocol.families[hypothesis.family].method == "max_t":
        needed = 1 / (level * panel_share(protocol, hypothesis))
    if draws is not None and draws < (fewest := math.ceil(needed - 1e-9) - 1):
        yield f"test: with {draws} draws it could not pass its family's level by itself; expected at least {fewest}"
