"""What units prove of an expression, against evaluating it on rescaled prices."""

import itertools

import numpy as np
import pytest

from prereg.protocol.spec.document import PythonFeature
from prereg.protocol.spec.expressions import FUNCTIONS
from prereg.strategies.features.evaluator import Evaluator
from prereg.strategies.features.units import Units

FEATURES = {
    "r": "diff(log(close), 1)",
    "level": "lag(close, 1)",
    "mine": PythonFeature(kind="python", file="own.py", function="mine", params={}),
}
OPERANDS = ("close", "high", "log(close)", "log(high)", "volume", "2")
SIGNS = ("+", "-", "*", "/", "**", "<", "<=", ">", ">=", "==", "!=", "and", "or")
SETTINGS = {"n": "3", "span": "3", "min_count": "3", "alpha": "0.5", "d": "0.4", "tolerance": "0.05"}


def every_operation():
    """Every operator and function, on operands of every unit."""
    for x in OPERANDS:
        yield from (f"-{x}", f"not {x}")
    for sign, x, y in itertools.product(SIGNS, OPERANDS, OPERANDS):
        yield f"{x} {sign} {y}"
    for name, signature in FUNCTIONS.items():
        for operands in itertools.product(OPERANDS, repeat=len(signature.operands)):
            yield f"{name}({', '.join([*operands, *(SETTINGS[each] for each in signature.settings)])})"


def evaluator(factors):
    close, high, volume = np.exp(np.random.default_rng(0).normal(size=(3, 30, 4)))
    series = {"close": close * factors, "high": high * factors, "volume": volume}
    return Evaluator(np.datetime64("2020-01-01") + np.arange(30), np.ones((30, 4), bool), series.__getitem__)


def test_whatever_is_proved_scale_free_is_unchanged_by_rescaling():
    true = evaluator(np.ones(4))
    rescaled = evaluator(np.array([0.003, 0.7, 5, 900]))
    units = Units({})
    # The last two forms are scale-free exactly if the operation gives a price, or the logarithm of one.
    forms = ("{}", "({}) / close", "({}) - log(close)")
    texts = [form.format(operation) for operation in every_operation() for form in forms]
    proved = list(filter(units.is_scale_free, texts))
    assert len(proved) > 200
    for text in proved:
        np.testing.assert_allclose(rescaled.evaluate(text), true.evaluate(text), rtol=1e-8, atol=1e-9, err_msg=text)


@pytest.mark.parametrize("text", ["rank(ewm_std(r, 20))", "log(close / max(level, 252))", "vix.close * raw_close"])
def test_returns_ratios_and_other_series_are_proved(text):
    assert Units(FEATURES).is_scale_free(text)


@pytest.mark.parametrize("text", ["rank(level)", "log(close * volume)", "close > 5", "mine", "mine / mine"])
def test_levels_and_python_features_are_not(text):
    assert not Units(FEATURES).is_scale_free(text)
