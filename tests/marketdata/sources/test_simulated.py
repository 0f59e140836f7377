"""Simulated prices have every field that is asked for, and asking for one field changes no other."""

from datetime import date
from types import SimpleNamespace

import numpy as np

from prereg.marketdata.bars import Request
from prereg.marketdata.sources.simulated import fetch, simulate
from prereg.protocol.spec.fields import FIELDS
from prereg.strategies.features.names import request_of

from support import changed, small_protocol
from support.predicting import plan_of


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


def test_random_walks_that_differ_never_share_a_request_and_a_provenance():
    rate = {"kind": "rate", "symbol": "X", "unit": "percent", "day_count": "sessions"}
    main = small_protocol()["panels"]["main"]
    changes = [
        {},
        {"data__source__seed": 2},
        {"data__source__daily_volatility": 0.010000001},
        {"data__sessions_per_year": 365},
        {"panels": {"other": main}},
        {"panels__main__symbols": [*main["symbols"], "X"]},
        {"panels__main__cash": "X"},
        {"panels__main__cash": "X", "data__sessions_per_year": 260},
        {"panels__main__cash": rate},
        {"panels__main__cash": rate | {"unit": "fraction"}},
    ]
    walks = small_protocol(data__source={"kind": "random_walk", "seed": 1, "daily_volatility": 0.01})
    prices = set()
    descriptions = set()
    for change in [*changes, {"execution__cost_bps": 99}]:
        protocol = plan_of(changed(walks, **change)).protocol
        (panel,) = protocol.panels
        request = request_of(protocol, panel)
        fetched = fetch(protocol.data.source, request, SimpleNamespace(protocol=protocol, panel=panel))
        prices.add(fetched.bars.fields["close"].cells.tobytes())
        descriptions.add((request.sha256, *fetched.provenance.provider.items()))
    assert len(prices) == len(descriptions) == len(changes)
