"""Checks that each registered test can be carried out, and could come out either way.

What a particular test needs is in `protocol/spec/tests.py`. Every fault starts with the dotted path of its key.
"""

import math
from collections.abc import Iterator

from prereg.protocol.design import family_of, panel_share
from prereg.protocol.errors import suggestion
from prereg.protocol.spec.document import Protocol
from prereg.protocol.spec.execution import BASELINE
from prereg.protocol.spec.inference import (
    ACCOUNT_METRICS,
    BUY_AND_HOLD,
    CASH,
    METRICS_OF_LABEL,
    REGRESSION_METRICS,
    RESERVED_SERIES,
    RISK_METRICS,
    UNFILTERED,
    Hypothesis,
    SeriesName,
    split_series,
)
from prereg.protocol.spec.strategies import label_of, seed_names
from prereg.protocol.spec.tests import TEST_RULES, Reference
from prereg.protocol.validation.inference import control_faults, scoring_faults

# Keeps a quotient that should be whole, such as 1 / 0.05, from being rounded up to the next number.
_ROUNDING_TOLERANCE = 1e-9
_LOOK_AHEAD_VARIANTS = ("same_close", "signal_close", "survivors")
"""Nobody could have traded these. They exist to measure a bias."""


def faults(protocol: Protocol) -> Iterator[str]:
    """Yield a sentence for each fault in the hypotheses, and in the sections that their tests rely on."""
    yield from scoring_faults(protocol)
    yield from control_faults(protocol)

    families_in_use = {hypothesis.family for hypothesis in protocol.hypotheses.values()}
    for name in protocol.families:
        if name not in families_in_use:
            yield f"families.{name}: no hypothesis belongs to it; remove it, or name it as a hypothesis's family"

    for name, hypothesis in protocol.hypotheses.items():
        for fault in _hypothesis_faults(protocol, hypothesis):
            yield f"hypotheses.{name}.{fault}"


def unregistrable(protocol: Protocol) -> Iterator[str]:
    """Yield a sentence for each thing that may be explored but not frozen: a k-fold strategy without its null."""
    run_on_noise = protocol.no_signal_null.strategies if protocol.no_signal_null else ()
    for name in protocol.strategies:
        if protocol.is_k_fold(name) and name not in run_on_noise:
            yield (
                f"strategies.{name}.split: k-fold trains on later dates, and so shows skill even on noise. "
                "To measure how much, list it in no_signal_null.strategies"
            )


def look_ahead_faults(protocol: Protocol) -> Iterator[str]:
    """Yield a sentence for each hypothesis that compares a look-ahead variant with anything but its own baseline."""
    for name, hypothesis in protocol.hypotheses.items():
        compared = _strategy_series(protocol, hypothesis).values()
        for strategy, variant in compared:
            if variant in _LOOK_AHEAD_VARIANTS and SeriesName(strategy, BASELINE) not in compared:
                yield (
                    f"hypotheses.{name}: {strategy}:{variant} looks ahead, so it can be compared only with its own "
                    f'baseline; test "{strategy}" itself, or "{strategy}:{variant}" against "{strategy}"'
                )


def two_sided_draw_faults(protocol: Protocol) -> Iterator[str]:
    """Yield a sentence for each hypothesis whose test has too few draws to pass, when both of its tails count."""
    for name, hypothesis in protocol.hypotheses.items():
        for fault in _too_few_draws(protocol, hypothesis, count_both_tails=True):
            yield f"hypotheses.{name}.{fault}"


def _hypothesis_faults(protocol: Protocol, hypothesis: Hypothesis) -> Iterator[str]:
    """Yield one hypothesis's faults, with paths relative to it. Stop at a fault that makes the rest meaningless."""
    unknown_names = list(_unknown_names(protocol, hypothesis))
    if unknown_names:
        yield from unknown_names
        return

    rules = TEST_RULES[hypothesis.test]
    if hypothesis.metric not in rules.metrics:
        yield f"metric: the {hypothesis.test} test takes {', '.join(rules.metrics)}"
        return

    if protocol.families[hypothesis.family].method == "max_t" and not rules.allows_max_t:
        allowed = " or ".join(name for name, other in TEST_RULES.items() if other.allows_max_t)
        yield f'test: a max_t family takes {allowed} tests only; set the family\'s method to "holm"'

    series = _strategy_series(protocol, hypothesis)
    if "against" in series and series["subject"] == series["against"]:
        yield "against: the same series as the subject; name another"

    yield from _k_fold_faults(protocol, hypothesis)
    yield from _design_faults(protocol, hypothesis)
    if hypothesis.metric not in (*ACCOUNT_METRICS, *RISK_METRICS, *REGRESSION_METRICS):
        yield from _prediction_metric_faults(protocol, hypothesis)
    # An alpha belongs to an account, whichever test judges it.
    against = TEST_RULES["bootstrap"].against if hypothesis.metric == "alpha" else rules.against
    if _references_of(protocol, hypothesis).isdisjoint(against.references):
        yield f"against: the {hypothesis.test} test is run against {against.wording}"
    yield from _draw_faults(protocol, hypothesis)


def _strategy_series(protocol: Protocol, hypothesis: Hypothesis) -> dict[str, SeriesName]:
    """Return the series of the protocol's own strategies that a hypothesis names, by the key that names each."""
    if hypothesis.metric == "slope":
        return {}
    series = {"subject": split_series(hypothesis.subject)}
    if isinstance(hypothesis.against, str) and hypothesis.against not in (*RESERVED_SERIES, *protocol.benchmarks):
        series["against"] = split_series(hypothesis.against)
    return series


def _strategy_names(protocol: Protocol, hypothesis: Hypothesis) -> list[str]:
    """Return the subject's strategy, then that of `against` if it names one."""
    return [series.strategy for series in _strategy_series(protocol, hypothesis).values()]


def _unknown_names(protocol: Protocol, hypothesis: Hypothesis) -> Iterator[str]:
    """Yield a fault for each family, panel, strategy or variant that the hypothesis names and the protocol lacks."""
    if hypothesis.family not in protocol.families:
        yield f"family: there is no family {hypothesis.family!r}.{suggestion(hypothesis.family, protocol.families)}"
    if hypothesis.panel not in protocol.panels:
        yield f"panel: there is no panel {hypothesis.panel!r}.{suggestion(hypothesis.panel, protocol.panels)}"
        return
    benchmarks = protocol.benchmarks_on(hypothesis.panel)
    if hypothesis.against in protocol.benchmarks.keys() - benchmarks.keys():
        yield f"against: the `panels` of the benchmark {hypothesis.against} leave out {hypothesis.panel}"
    strategies = protocol.strategies_on(hypothesis.panel)
    variants = [variant.name for variant in protocol.variants]
    for key, (strategy, variant) in _strategy_series(protocol, hypothesis).items():
        if strategy in benchmarks:
            yield f"{key}: {strategy} is a benchmark, which has no variants and can only be tested against"
        elif strategy not in strategies:
            near = suggestion(strategy, [*strategies, *benchmarks])
            yield f"{key}: no strategy {strategy!r} runs on {hypothesis.panel}.{near}"
        elif variant not in variants:
            yield f"{key}: no switch makes the variant {variant!r}.{suggestion(variant, variants)}"


def _has_several_assets(protocol: Protocol, hypothesis: Hypothesis) -> bool:
    return protocol.panels[hypothesis.panel].has_several_assets


def _k_fold_faults(protocol: Protocol, hypothesis: Hypothesis) -> Iterator[str]:
    """Refuse tests that would take for skill what a k-fold strategy gains by training on the future."""
    if not any(protocol.is_k_fold(name) for name in _strategy_names(protocol, hypothesis)):
        return
    if not TEST_RULES[hypothesis.test].allows_k_fold:
        allowed = " or ".join(f'"{name}"' for name, rules in TEST_RULES.items() if rules.allows_k_fold)
        yield f"test: a k-fold strategy can be judged only by {allowed}"
    # Resampling takes chance correlations for real ones, so the null's draws are riskier than the real prices, and
    # show less of k-fold's bias.
    if hypothesis.metric == "sharpe" and _has_several_assets(protocol, hypothesis):
        yield 'metric: on several assets, the null understates a k-fold strategy\'s Sharpe ratio; test its "return"'


def _design_faults(protocol: Protocol, hypothesis: Hypothesis) -> Iterator[str]:
    """Check the number of assets, the side and the number of seeds against the test's rules."""
    test = hypothesis.test
    rules = TEST_RULES[test]
    if rules.needs_one_asset and _has_several_assets(protocol, hypothesis):
        yield f"test: {test} {rules.needs_one_asset}"
    if hypothesis.side not in rules.sides:
        allowed = " or ".join(f'"{side}"' for side in rules.sides)
        yield f"side: the {rules.title} test is {allowed}"
    subject = split_series(hypothesis.subject).strategy
    if rules.needs_one_seed and len(seed_names(protocol.strategies[subject])) > 1:
        yield f'test: {test} counts one set of calls; give one seed, or set average_over_seeds to "predictions"'


def _prediction_metric_faults(protocol: Protocol, hypothesis: Hypothesis) -> Iterator[str]:
    """Check that the strategies make predictions that have the hypothesis's metric, and can be compared."""
    metric = hypothesis.metric
    if hypothesis.against in protocol.benchmarks:
        yield f"against: {metric} judges predictions, and a benchmark makes none"
    labels = [label_of(protocol.strategies[name]) for name in _strategy_names(protocol, hypothesis)]
    all_have_metric = all(label is not None and metric in METRICS_OF_LABEL[label.kind] for label in labels)
    if protocol.scoring is None or not all_have_metric:
        yield f"metric: {metric} needs `scoring`, and strategies whose label has that metric"
    elif labels[0] != labels[-1]:
        yield "against: a paired comparison needs the same label on both sides"
    if any(series.variant != BASELINE for series in _strategy_series(protocol, hypothesis).values()):
        yield f"subject: {metric} judges predictions, which have no variants; name the strategy alone"


def _references_of(protocol: Protocol, hypothesis: Hypothesis) -> set[Reference]:
    """Return every kind of reference that the hypothesis's `against` counts as."""
    against = hypothesis.against
    if against is None:
        return {"nothing"}
    if not isinstance(against, str):
        return {"number", "rate"} if 0 < against < 1 else {"number"}
    if against == UNFILTERED:
        return {"unfiltered"} if hypothesis.metric == "win_rate" else set()
    if against in (BUY_AND_HOLD, CASH):
        return {"benchmark"}
    if against in protocol.benchmarks:
        # The nulls account for it in every draw, as they do for a strategy.
        return {"benchmark", "strategy"}
    return {"strategy"}


def _draw_faults(protocol: Protocol, hypothesis: Hypothesis) -> Iterator[str]:
    """Check that the random draws which the test reads will be made, and that there are enough for it to pass."""
    rules = TEST_RULES[hypothesis.test]
    if rules.control is not None:
        control = protocol.controls.get(rules.control)
        strategies = set(_strategy_names(protocol, hypothesis))
        if control is None or not strategies.issubset(control.strategies):
            yield f"test: list {' and '.join(sorted(strategies))} in {rules.control}.strategies"
            return
    # Rules of version 1 let a two-sided bootstrap test through with draws enough for one tail.
    yield from _too_few_draws(protocol, hypothesis, count_both_tails=hypothesis.test != "bootstrap")


def _too_few_draws(protocol: Protocol, hypothesis: Hypothesis, *, count_both_tails: bool) -> Iterator[str]:
    """Check that the smallest p-value, 1 / (draws + 1) for each tail, passes after the family's adjustment."""
    family = protocol.families[hypothesis.family]
    if family.method == "max_t" and hypothesis.metric not in RISK_METRICS:
        multiplier = 1 / panel_share(protocol, hypothesis)
    else:
        # Holm multiplies the smallest p-value by the size of the family, as does a claim on risk's equal share.
        multiplier = len(family_of(protocol, hypothesis))
    if hypothesis.side == "two_sided" and count_both_tails:
        multiplier *= 2
    draws = TEST_RULES[hypothesis.test].draws(protocol)
    if draws is not None:
        yield from draw_shortage(draws, multiplier, family.level)


def draw_shortage(draws: int, multiplier: float, level: float) -> Iterator[str]:
    """Yield a fault if the smallest p-value of so many draws, once multiplied for its family, is above the level."""
    fewest = math.ceil(multiplier / level - _ROUNDING_TOLERANCE) - 1
    if draws < fewest:
        yield f"test: with {draws} draws no p-value is small enough for its family's level; expected at least {fewest}"
