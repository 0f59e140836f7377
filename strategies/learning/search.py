"""Searches for a model's best parameters: over a grid, by random draws, or with Optuna."""

import itertools
import math
from collections.abc import Callable, Iterator

import numpy as np

from prereg.protocol.spec.learning import GridSearch, Parameter, Range, SampledSearch, Search

Params = dict[str, Parameter]


def best_params(search: Search, seed: int, score: Callable[[Params], float]) -> Params:
    """Return the combination of parameters that scores highest. A tie goes to the first one tried.

    Parameters are always taken in the order of their names, so their order in the protocol's file changes nothing.

    Args:
        search: The method, and the values that each parameter may take.
        seed: Seeds the random draws, or Optuna's sampler.
        score: Rates one combination, from training data alone.
    """
    if isinstance(search, GridSearch):
        return max(_grid(search), key=score)
    if search.kind == "optuna":
        return _best_by_optuna(search, seed, score)
    return max(_random_combinations(search, seed), key=score)


def _grid(search: GridSearch) -> Iterator[Params]:
    """Yield every combination."""
    names = sorted(search.space)
    choices = [search.space[name] for name in names]
    for values in itertools.product(*choices):
        yield dict(zip(names, values, strict=True))


def _random_combinations(search: SampledSearch, seed: int) -> Iterator[Params]:
    """Yield `search.trials` combinations, each parameter drawn independently."""
    rng = np.random.default_rng(seed)
    for _ in range(search.trials):
        yield {name: _draw(search.space[name], rng) for name in sorted(search.space)}


def _draw(values: tuple[Parameter, ...] | Range, rng: np.random.Generator) -> Parameter:
    """Draw one of the listed values, or a number from the range."""
    if not isinstance(values, Range):
        return values[rng.integers(len(values))]
    if _holds_whole_numbers(values):
        # The draw is cut to a whole number, so it must reach `high` + 1 for `high` to get its share.
        drawn = _uniform(values.low, values.high + 1, rng, log=values.log)
        return min(int(drawn), values.high)
    return _uniform(values.low, values.high, rng, log=values.log)


def _uniform(low: float, high: float, rng: np.random.Generator, *, log: bool) -> float:
    """Draw evenly between `low` and `high`, or evenly in the logarithm."""
    if log:
        return math.exp(rng.uniform(math.log(low), math.log(high)))
    return rng.uniform(low, high)


def _holds_whole_numbers(values: Range) -> bool:
    return isinstance(values.low, int) and isinstance(values.high, int)


def _best_by_optuna(search: SampledSearch, seed: int, score: Callable[[Params], float]) -> Params:
    """Let Optuna's TPE sampler propose `search.trials` combinations, and return the best."""
    import optuna

    def suggest(trial: optuna.Trial, name: str) -> Parameter:
        values = search.space[name]
        if not isinstance(values, Range):
            return trial.suggest_categorical(name, values)
        if _holds_whole_numbers(values):
            return trial.suggest_int(name, int(values.low), int(values.high), log=values.log)
        return trial.suggest_float(name, values.low, values.high, log=values.log)

    def objective(trial: optuna.Trial) -> float:
        return score({name: suggest(trial, name) for name in sorted(search.space)})

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    study = optuna.create_study(direction="maximize", sampler=optuna.samplers.TPESampler(seed=seed))
    study.optimize(objective, n_trials=search.trials)
    return dict(study.best_params)
