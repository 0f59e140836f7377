"""Simulated prices have every field that is asked for, and asking for one field changes no other."""

from datetime import date

import numpy as np

from prereg.marketdata.bars import Request
from prereg.marketdata.sources.simulated import simulate
from prereg.protocol.spec.fields import FIELDS


def simulated(*fields):
    request = Request(("AAA", "BBB"), date(2024, 1, 1), date(2024, 12, 31), fields)
    market = {"daily_volatility": 0.01, "correlation": 0.5, "sessions_per_year": 252, "cash": None, "rate_scale": 1}
    bars = simulate(request, np.random.default_rng(0), **market)
    return {name: values.dense() for name, values in bars.fields.items()}


def test_every_field_is_simulated_even_one_with_no_model_of_its_own():
    fields = simulated(*FIELDS, "unheard_of")
    assert list(fields) == [*FIELDS, "unheard_of"]
    for values in fields.values():
        assert values.shape == (262, 2)
        assert (values > 0).all()


def test_a_field_does_not_depend_on_which_others_are_asked_for():
    together = simulated("unheard_of", *FIELDS)
    for name in ("close", "open", "high", "low", "volume", "raw_close"):
        np.testing.assert_array_equal(simulated("close", name)[name], together[name])
