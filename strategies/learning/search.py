"""Chooses a model's parameters by a score that the caller computes inside the training data."""

import itertools
import math
from collections.abc import Callable

import numpy as np

from prereg.protocol.spec.learning import GridSearch, Parameter, Range, SampledSearch, Search

Params = dict[str, Parameter]


def best_params(search: Search, seed: int, score: Callable[[Params], float]) -> Params:
    """The parameters with the highest score. Names are taken in sorted order, so their order in the file is moot."""
    names = sorted(search.space)
    if isinstance(search, GridSearch):
        values = itertools.product(*(search.space[name] for name in names))
        return max((dict(zip(names, chosen, strict=True)) for chosen in values), key=score)
    if search.kind == "optuna":
        return _optuna(search, names, seed, score)
    rng = np.random.default_rng(seed)
    return max(({name: _draw(search.space[name], rng) for name in names} for _ in range(search.trials)), key=score)


def _is_whole(span: Range) -> bool:
    return isinstance(span.low, int) and isinstance(span.high, int)


def _draw(values: tuple[Parameter, ...] | Range, rng: np.random.Generator) -> Parameter:
    if not isinstance(values, Range):
        return values[rng.integers(len(values))]
    low, high = values.low, values.high + _is_whole(values)
    drawn = math.exp(rng.uniform(math.log(low), math.log(high))) if values.log else rng.uniform(low, high)
    return min(int(drawn), values.high) if _is_whole(values) else drawn


def _optuna(search: SampledSearch, names: list[str], seed: int, score: Callable[[Params], float]) -> Params:
    import optuna

    def suggest(trial: optuna.Trial, name: str) -> Parameter:
        values = search.space[name]
        if not isinstance(values, Range):
            return trial.suggest_categorical(name, values)
        if _is_whole(values):
            return trial.suggest_int(name, int(values.low), int(values.high), log=values.log)
        return trial.suggest_float(name, values.low, values.high, log=values.log)

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    study = optuna.create_study(direction="maximize", sampler=optuna.samplers.TPESampler(seed=seed))
    study.optimize(lambda trial: score({name: suggest(trial, name) for name in names}), n_trials=search.trials)
    return dict(study.best_params)
