"""The bootstrap, and the analyses that are reported beside the hypotheses."""

from collections.abc import Iterator

from prereg.artifacts.export.markdown import bullets, code_span, code_spans
from prereg.artifacts.export.plan.trading import only_on, schedule_words
from prereg.protocol.spec.document import Protocol
from prereg.protocol.spec.frequency import count_of_sessions
from prereg.protocol.spec.inference import Scoring


def analyses(protocol: Protocol) -> Iterator[str]:
    """Yield how intervals are drawn, and then a list of any further analyses."""
    rules = protocol.uncertainty
    block = count_of_sessions(rules.block_sessions, protocol.data.frequency)
    words = (
        f"Mean returns and Sharpe ratios get {rules.intervals} 95% intervals from {rules.draws:,} draws of a circular "
        f"block bootstrap, with blocks of {block} and seed {rules.seed}."
    )
    if rules.sensitivity_block_sessions:
        others = ", ".join(map(str, rules.sensitivity_block_sessions))
        words += f" Intervals are also given for these block lengths: {others}."
    if any(hypothesis.test == "bootstrap" for hypothesis in protocol.hypotheses.values()):
        words += f" A bootstrap test is studentised, and uses blocks of {block}."
    yield words
    if further := [*_regressions(protocol), *_controls(protocol)]:
        yield "These are reported too. None gives a verdict, unless a hypothesis above names it."
        yield bullets(further)


def _regressions(protocol: Protocol) -> Iterator[str]:
    for name, model in protocol.factor_models.items():
        yield (
            f"The factor model {code_span(name)} regresses each strategy's return less cash on "
            f"{code_spans(model.factors, most=50)}, with {model.newey_west_lags} Newey-West lags."
        )
    for name, regression in protocol.fama_macbeth.items():
        yield (
            f"The Fama-MacBeth regression {code_span(name)} is run "
            f"{schedule_words(protocol.schedule, protocol.data.frequency)}. It regresses the assets' returns to the "
            f"next such date on {code_spans(regression.regressors, most=50)}, if there are at least "
            f"{regression.minimum_names} assets. The mean slopes take {regression.newey_west_lags} Newey-West lags."
            f"{only_on(regression.panels)}"
        )
    for name, window in protocol.windows.items():
        yield f"Results are also given for the window {code_span(name)}, from {window.start} to {window.end}."


def _controls(protocol: Protocol) -> Iterator[str]:
    if protocol.scoring:
        yield " ".join(_scoring(protocol.scoring))
    if null := protocol.no_signal_null:
        yield (
            f"The no-signal null runs {code_spans(null.strategies)} again {null.draws:,} times, with every fit and "
            "selection, on prices rebuilt from demeaned returns. Those are resampled in blocks of "
            f"{count_of_sessions(null.block_sessions, protocol.data.frequency)}, with seed {null.seed}."
        )
    if shuffled := protocol.shuffled_labels:
        yield (
            f"The shuffled-labels control fits {code_spans(shuffled.strategies)} again {shuffled.draws:,} times, on "
            f"training outcomes that are moved to other dates and assets, with seed {shuffled.seed}."
        )
    if test := protocol.predictive_ability:
        yield (
            "Hansen's test of superior predictive ability asks whether any strategy's mean return beats that of "
            f"{code_span(test.benchmark)}, with {test.draws:,} draws."
        )


def _scoring(scoring: Scoring) -> Iterator[str]:
    yield f"Predictions are scored against their outcomes, with {scoring.newey_west_lags} Newey-West lags."
    if scoring.minimum_names:
        yield f"A date needs {scoring.minimum_names} assets to have a rank correlation."
    if scoring.quantiles:
        yield f"Mean outcomes are given for {scoring.quantiles} groups of predictions."
    if scoring.probability_bins:
        yield f"Calibration is measured in {scoring.probability_bins} bins of equal width."
    if selection := scoring.selection:
        yield f"The events taken are compared with {selection.draws:,} other selections, with seed {selection.seed}."
