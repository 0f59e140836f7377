"""Checks the Fama-MacBeth regressions, and the hypotheses about an alpha or a slope.

Every fault starts with the dotted path of its key.
"""

from collections.abc import Iterator

from prereg.protocol.errors import suggestion
from prereg.protocol.spec.document import Protocol, PythonFeature
from prereg.protocol.spec.fama_macbeth import INTERCEPT, FamaMacBeth
from prereg.protocol.spec.inference import RESERVED_SERIES, Hypothesis
from prereg.protocol.validation.window import most_decisions, most_evaluated

_MOST_FACTORS_TO_RESAMPLE = 15
"""A draw needs the sum of every pair of factors, so its cost grows with the square of their number."""


def faults(protocol: Protocol) -> Iterator[str]:
    """Yield a sentence for each regression that cannot be run, and each `model` or `term` that is wrong or missing."""
    taken = {*RESERVED_SERIES, *map(str.lower, protocol.strategies)}
    for name, regression in protocol.fama_macbeth.items():
        if name.lower() in taken:
            yield f"fama_macbeth.{name}: that name is reserved, or is a strategy's or another regression's"
        taken.add(name.lower())
        for fault in _regression_faults(protocol, regression):
            yield f"fama_macbeth.{name}.{fault}"
    for name, hypothesis in protocol.hypotheses.items():
        for fault in (*_alpha_faults(protocol, hypothesis), *_slope_faults(protocol, hypothesis)):
            yield f"hypotheses.{name}.{fault}"


def length_faults(protocol: Protocol) -> Iterator[str]:
    """Yield a sentence for each regression or alpha whose lags or factors need more dates than any prices have."""
    for name, regression in protocol.fama_macbeth.items():
        if most_decisions(protocol) < regression.fewest_dates:
            yield (
                f"fama_macbeth.{name}.newey_west_lags: {regression.newey_west_lags} lags need "
                f"{regression.fewest_dates} decisions, and the schedule has at most {most_decisions(protocol)}"
            )
    for name, model in protocol.factor_models.items():
        if most_evaluated(protocol.data) < model.fewest_sessions:
            yield (
                f"factor_models.{name}: its factors and lags need {model.fewest_sessions} sessions, and there are at "
                f"most {most_evaluated(protocol.data)}"
            )


def _regression_faults(protocol: Protocol, regression: FamaMacBeth) -> Iterator[str]:
    if regression.minimum_names <= len(regression.terms):
        yield f"minimum_names: expected more than its {len(regression.terms)} terms, the intercept included"
    if INTERCEPT in regression.regressors:
        yield f"regressors: {INTERCEPT!r} is the name of the first term; give the feature another"
    for read in sorted(protocol.names_in(regression.regressors)):
        if isinstance(protocol.features.get(read), PythonFeature):
            yield (
                f"regressors: {read} is a Python feature, which is handed all dates at once; "
                "write it as an expression, or supply it as a dataset"
            )
    for name in regression.panels or protocol.panels:
        if name not in protocol.panels:
            yield f"panels: there is no panel {name!r}.{suggestion(name, protocol.panels)}"
        elif 0 < len(protocol.panels[name].listed_symbols) < regression.minimum_names:
            yield f"minimum_names: {name} has only {len(protocol.panels[name].listed_symbols)} assets"


def _alpha_faults(protocol: Protocol, hypothesis: Hypothesis) -> Iterator[str]:
    model = hypothesis.model
    if (hypothesis.metric == "alpha") != (model is not None):
        yield 'model: required when the metric is "alpha", to name one of factor_models, and meaningless otherwise'
        return
    if model is None:
        return
    if model not in protocol.factor_models:
        yield f"model: factor_models has no {model!r}.{suggestion(model, protocol.factor_models)}"
    elif hypothesis.test == "bootstrap" and len(protocol.factor_models[model].factors) > _MOST_FACTORS_TO_RESAMPLE:
        yield f'model: the bootstrap takes at most {_MOST_FACTORS_TO_RESAMPLE} factors; test by "newey_west"'


def _slope_faults(protocol: Protocol, hypothesis: Hypothesis) -> Iterator[str]:
    term = hypothesis.term
    subject = hypothesis.subject
    if (hypothesis.metric == "slope") != (term is not None):
        yield 'term: required when the metric is "slope", to name one of its regressors, and meaningless otherwise'
        return
    if term is None:
        return
    regressions = protocol.regressions_on(hypothesis.panel)
    if subject not in regressions:
        yield f"subject: no regression {subject!r} of fama_macbeth runs on its panel.{suggestion(subject, regressions)}"
    elif term not in regressions[subject].regressors:
        yield f"term: expected one of the regressors as it is written: {'; '.join(regressions[subject].regressors)}"
    if not isinstance(hypothesis.against, float | int):
        yield "against: a slope is tested against a number, such as 0"
