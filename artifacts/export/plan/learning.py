"""A fitted model: what it predicts from what, and on which dates it is trained."""

import json
from collections.abc import Iterator, Mapping, Sequence

from prereg.artifacts.export.markdown import code_span, code_spans
from prereg.artifacts.report.abridging import short_list
from prereg.artifacts.report.wording import count
from prereg.protocol.spec import learning as kinds
from prereg.protocol.spec.frequency import Frequency, count_of_sessions
from prereg.protocol.spec.strategies import LearnedStrategy

_ENTRIES = {"signal_close": "the signal's close", "next_close": "the next close", "next_open": "the next open"}
_BASELINES = {
    "random": "a naive one, which draws a uniform score",
    "majority": "a naive one, which gives the mean of the training outcomes",
    "mean_rule": "a naive one, which predicts a rise when the first feature is below its training mean",
}
_SEARCHES = {"random": "random combinations", "optuna": "combinations that Optuna proposes"}


def parameter_words(params: Mapping[str, object]) -> str:
    """Return words such as `depth = 3`, `rate = 0.1`."""
    return code_spans(f"{name} = {json.dumps(value)}" for name, value in params.items())


def function_words(function: kinds.UserFunction) -> str:
    """Name one of the author's functions, with its arguments and the files that it reads."""
    words = f"the function {code_span(function.function)} in {code_span(function.file)}"
    details = [f"with {parameter_words(function.params)}"] if function.params else []
    if function.files:
        details.append(f"reading {code_spans(function.files)}")
    return f"{words} ({'; '.join(details)})" if details else words


def seed_words(seeds: Sequence[int]) -> str:
    """Return words such as `2 seeds (1, 2)`."""
    return f"{count(len(seeds), 'seed')} ({short_list([str(seed) for seed in seeds], 20)})"


def label_words(label: kinds.Label, frequency: Frequency) -> str:
    """Name the outcome that is predicted."""
    horizon = count_of_sessions(label.sessions, frequency)
    if isinstance(label, kinds.BarrierLabel):
        return (
            "whether a trade gains, if it is entered at the next open and ends when the price has moved either way "
            f"by the fraction {code_span(label.width)}, or else after {horizon}"
        )
    span = f"over {horizon} from {_ENTRIES[label.entry]}"
    if isinstance(label, kinds.DirectionLabel):
        return f"whether the return {span} is above zero"
    words = f"the {label.kind.replace('_', ' ')} {span}"
    return f"{words}, less the panel's mean" if label.demean else words


def sample_sentence(sample: kinds.Sample) -> str:
    """Say which dates give observations."""
    if isinstance(sample, kinds.Events):
        return (
            f"The observations are events: long where {code_span(sample.side)} is positive, and short where negative."
        )
    return "Each decision date gives observations." if sample == "schedule" else "Every session gives observations."


def model_sentences(strategy: LearnedStrategy, frequency: Frequency) -> Iterator[str]:
    """Yield sentences on how a strategy's scores are fitted."""
    features = count(len(strategy.features), "feature")
    if strategy.features:
        features += f": {code_spans(strategy.features)}"
    yield f"Its score is a prediction of {label_words(strategy.label, frequency)}."
    yield f"The model is {_model(strategy.model)}. It has {features}."
    yield sample_sentence(strategy.sample)
    yield "One model is fitted to all assets." if strategy.pooling == "pooled" else "Each asset has its own model."
    yield " ".join(_split(strategy.split, frequency))
    if search := strategy.search:
        tried = "every combination"
        if isinstance(search, kinds.SampledSearch):
            tried = f"{search.trials:,} {_SEARCHES[search.kind]}"
        yield (
            f"Within each fit's training dates, a search tries {tried} of {code_spans(search.space)}, and chooses by "
            f"{code_span(search.score)} over {count(search.folds, 'forward fold')}."
        )
    if calibration := strategy.calibration:
        use = "" if calibration.method == "none" else f" for {calibration.method} calibration"
        yield (
            f"The latest {100 * calibration.held_out_share:g}% of training dates are held out{use}, "
            f"if they have at least {calibration.minimum_rows:,} rows and both outcomes."
        )
    fitted = f"It is fitted with {seed_words(strategy.seeds)}"
    if strategy.average_over_seeds == "predictions":
        yield f"{fitted}, and the mean prediction is traded."
    else:
        yield f"{fitted}. Each seed is traded, and the results are averaged."


def _model(model: kinds.Model) -> str:
    if isinstance(model, kinds.UserFunction):
        return f"the estimator from {function_words(model)}"
    if isinstance(model, kinds.Baseline):
        return _BASELINES[model.kind]
    words = code_span(model.kind)
    if model.standardize:
        words += " on standardised features"
    return f"{words}, with {parameter_words(model.params)}" if model.params else words


def _split(split: kinds.Split, frequency: Frequency) -> Iterator[str]:
    match split:
        case kinds.ExpandingSplit():
            yield f"It trains on all earlier dates, and each fit serves {count(split.refit_every_dates, 'date')}."
        case kinds.RollingSplit():
            serves = count(split.refit_every_dates, "date")
            yield f"It trains on the latest {count(split.window_dates, 'date')}, and each fit serves {serves}."
        case kinds.HoldoutSplit():
            yield f"It trains once, on {split.train_start} to {split.train_end}."
        case kinds.WalkForwardSplit() | kinds.KFoldSplit():
            predicted = ", ".join(map(str, split.test_folds))
            yield f"The evaluated dates are cut into {split.folds} folds, of which these are predicted: {predicted}."
    if isinstance(split, kinds.KFoldSplit):
        yield (
            "**Each is trained on the other folds, later ones too, so this is not causal.** Overlapping outcomes are "
            f"purged, and a further {100 * split.embargo_share:g}% of all dates after the fold are left out."
        )
    elif isinstance(split, kinds.WalkForwardSplit):
        yield "Each is trained on earlier folds only, with overlapping outcomes purged."
    elif split.gap_sessions:
        gap = count_of_sessions(split.gap_sessions, frequency)
        yield f"A training outcome must be known at least {gap} before the first date that is predicted."
    else:
        yield "A training outcome must be known by the first date that is predicted."
    consequence = "the run stops" if split.if_too_short == "stop" else "the strategy is excluded"
    yield f"If a fit has fewer than {count(split.minimum_training_dates, 'training date')}, {consequence}."
