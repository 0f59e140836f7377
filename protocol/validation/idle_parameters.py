"""Finds the parameters that an estimator's library would accept and then ignore, given the others beside them.

A reader of the protocol would take such a parameter to have shaped the model. The tests fit each library, to show that
every entry here is idle without its condition and acts with it.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from prereg.protocol.spec.document import Protocol
from prereg.protocol.spec.learning import Estimator, Parameter, Range, ReturnLabel
from prereg.protocol.spec.strategies import LearnedStrategy

_ABSENT = "(absent)"
"""Stands for the value of a parameter that is left to the library's default."""


@dataclass(frozen=True)
class _Settings:
    """All the values that a strategy's fits may give its estimator."""

    strategy: LearnedStrategy
    model: Estimator

    def values(self, name: str) -> tuple[Parameter, ...]:
        """Return a parameter's fixed value, its choices in the search, or the two ends of its range."""
        searched = self.strategy.search.space.get(name) if self.strategy.search else None
        if isinstance(searched, Range):
            return (searched.low, searched.high)
        return searched or (self.model.params.get(name, _ABSENT),)

    def may_be(self, name: str, *choices: Parameter) -> bool:
        """Whether some fit may give the parameter one of these values."""
        return any(value in choices for value in self.values(name))

    def may_not_be(self, name: str, *choices: Parameter) -> bool:
        """Whether some fit may give the parameter a value other than these."""
        return any(value not in choices for value in self.values(name))

    def may_be_between(self, name: str, low: float, high: float) -> bool:
        """Whether some fit may give the parameter a number strictly between these."""
        numbers = [value for value in self.values(name) if isinstance(value, int | float)]
        return any(low < number < high for number in numbers)

    @property
    def classifies(self) -> bool:
        """Whether the labels are 0 or 1."""
        return not isinstance(self.strategy.label, ReturnLabel)


@dataclass(frozen=True)
class _Condition:
    """What some parameters of one estimator need, if they are to do anything."""

    kind: str
    parameters: tuple[str, ...]
    needs: str
    holds: Callable[[_Settings], bool]
    harmless: tuple[Parameter, ...] = ()
    """The values that ask for nothing, and so mislead nobody."""


_UNBOUNDED = float("inf")
_A_CLASSIFIER = "a direction or triple_barrier label"
_EARLY_STOPPING = "early stopping, which is never used"
_CONDITIONS = (
    _Condition(
        "lightgbm",
        ("subsample",),
        "a subsample_freq of 1 or more",
        lambda given: given.may_be_between("subsample_freq", 0, _UNBOUNDED),
        harmless=(1,),
    ),
    _Condition(
        "lightgbm",
        ("subsample_freq",),
        "a subsample below 1",
        lambda given: given.may_be_between("subsample", 0, 1),
        harmless=(0,),
    ),
    _Condition(
        "lightgbm",
        ("learning_rate",),
        "a boosting_type other than a random forest",
        lambda given: given.may_not_be("boosting_type", "rf", "random_forest"),
    ),
    _Condition("lightgbm", ("class_weight",), _A_CLASSIFIER, lambda given: given.classifies, harmless=(None,)),
    _Condition("xgboost", ("scale_pos_weight",), _A_CLASSIFIER, lambda given: given.classifies, harmless=(1, None)),
    _Condition(
        "xgboost",
        ("max_bin", "max_leaves"),
        'a tree_method other than "exact"',
        lambda given: given.may_not_be("tree_method", "exact"),
        harmless=(0, None),
    ),
    _Condition(
        "xgboost",
        ("grow_policy",),
        "a max_leaves above 0",
        lambda given: given.may_be_between("max_leaves", 0, _UNBOUNDED),
        harmless=("depthwise", None),
    ),
    _Condition(
        "catboost",
        ("min_data_in_leaf",),
        'a grow_policy of "Depthwise" or "Lossguide"',
        lambda given: given.may_be("grow_policy", "Depthwise", "Lossguide"),
        harmless=(1, None),
    ),
    _Condition(
        "catboost",
        ("bagging_temperature",),
        'a bootstrap_type of "Bayesian"',
        lambda given: given.may_be("bootstrap_type", "Bayesian"),
        harmless=(None,),
    ),
    _Condition(
        "catboost",
        ("loss_function",),
        "leaving out objective, which overrides it",
        lambda given: given.may_be("objective", _ABSENT, None),
    ),
    _Condition(
        "gradient_boosting",
        ("alpha",),
        'a loss of "huber" or "quantile"',
        lambda given: given.may_be("loss", "huber", "quantile"),
    ),
    _Condition("gradient_boosting", ("tol",), _EARLY_STOPPING, lambda _: False),
    _Condition("hist_gradient_boosting", ("tol", "scoring"), _EARLY_STOPPING, lambda _: False),
    _Condition(
        "hist_gradient_boosting",
        ("quantile",),
        'a loss of "quantile"',
        lambda given: given.may_be("loss", "quantile"),
        harmless=(None,),
    ),
    _Condition(
        "ridge",
        ("tol", "max_iter"),
        'an iterative solver, such as "lsqr"',
        lambda given: given.may_not_be("solver", _ABSENT, "auto", "cholesky", "svd") or given.may_be("positive", True),
        harmless=(None,),
    ),
    _Condition(
        "logistic",
        ("intercept_scaling",),
        'the solver "liblinear", with an intercept',
        lambda given: given.may_be("solver", "liblinear") and given.may_not_be("fit_intercept", False),
        harmless=(1,),
    ),
    _Condition(
        "logistic",
        ("l1_ratio",),
        'a penalty of "elasticnet", or leaving out penalty',
        lambda given: given.may_be("penalty", _ABSENT, "elasticnet"),
        harmless=(None,),
    ),
    _Condition("logistic", ("C",), "a penalty that is not null", lambda given: given.may_not_be("penalty", None)),
)


def faults(protocol: Protocol) -> Iterator[str]:
    """Yield a sentence for each parameter, fixed or searched, that could change none of its strategy's fits."""
    for name, strategy in protocol.strategies.items():
        if isinstance(strategy, LearnedStrategy) and isinstance(strategy.model, Estimator):
            for fault in _idle(_Settings(strategy, strategy.model)):
                yield f"strategies.{name}.{fault}"


def _idle(given: _Settings) -> Iterator[str]:
    for condition in _CONDITIONS:
        if condition.kind != given.model.kind or condition.holds(given):
            continue
        for name in condition.parameters:
            if given.may_not_be(name, _ABSENT, *condition.harmless):
                section = "model.params" if name in given.model.params else "search.space"
                yield f"{section}.{name}: {condition.kind} ignores it without {condition.needs}"
