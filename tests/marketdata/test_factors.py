"""Factors that would give a wrong alpha are refused, and good ones change nothing else."""

import numpy as np
import pytest

from prereg.protocol.errors import DataError

from support import walks
from support.panels import pipeline_on
from support.predicting import prices, protocol_of


def pipeline_with(factors, lags=5):
    models = {"model": {"factors": list(factors), "newey_west_lags": lags}}
    protocol = protocol_of({"trend": {"kind": "ts_momentum", "lookback_sessions": 20}}, factor_models=models)
    return pipeline_on(protocol, prices().join(factors))


def market(volatility=0.01):
    return walks(["MKT"], "2015-01-01", "2016-12-30", seed=5, volatility=volatility)


def test_a_factor_needs_only_the_window_and_drops_no_row():
    pipeline = pipeline_with(market().loc["2015-12-31":])
    assert len(pipeline.panel.dates) == len(prices())
    np.testing.assert_allclose(pipeline.empty_series().factors["MKT"], market()["MKT"].pct_change().loc["2016":])


@pytest.mark.parametrize(
    ("factors", "message"),
    [
        (market().drop("2016-03-01"), "MKT has no return on 2 of the 261 .* first being 2016-03-01"),
        (market().loc[:"2016-12-20"], "MKT has no return on 8 of .* the last 2016-12-30"),
        (market(0.2), "annual volatility of 3.*percent_returns"),
        (market(0.0001), "annual volatility of 0.1.*as fractions"),
        (market().assign(TWIN=market()["MKT"]), "a combination of the others"),
    ],
)
def test_a_bad_factor_is_refused(factors, message):
    with pytest.raises(DataError, match=f"(?s){message}"):
        pipeline_with(factors).exclusions()


def test_too_many_lags_are_refused():
    with pytest.raises(DataError, match="need 282 sessions, and 261 are evaluated"):
        pipeline_with(market(), lags=140).exclusions()
