"""Bills' returns that are read in the wrong unit are refused, even when they are small."""

import numpy as np
import pytest

from prereg.protocol.errors import DataError

from support.panels import built
from support.periodic import SYMBOLS, monthly_protocol, monthly_returns
from support.predicting import prices, protocol_of


def monthly_cash(bill_returns):
    returns = monthly_returns()
    returns["RF"] = np.resize(bill_returns, len(returns))
    return built(monthly_protocol(), (1 + returns[[*SYMBOLS, "RF"]]).cumprod())[1].panel.cash_returns


def daily_cash(bill_returns):
    close = prices()
    close = close.assign(RF=np.cumprod(1 + np.resize(bill_returns, len(close))))
    protocol = protocol_of({"trend": {"kind": "ts_momentum", "lookback_sessions": 20}}, panels__main__cash="RF")
    return built(protocol, close)[1].panel.cash_returns


@pytest.mark.parametrize(
    ("cash_returns", "in_percent"),
    [(monthly_cash, [0, 0.01, 0.02]), (daily_cash, [0, 0.001, 0.002]), (daily_cash, [0.0193, 0.0204])],
)
def test_small_percentages_read_as_fractions_are_refused(cash_returns, in_percent):
    with pytest.raises(DataError, match=r"look like percentages[\s\S]*percent_returns"):
        cash_returns(in_percent)
    assert cash_returns(np.divide(in_percent, 100))[1] == pytest.approx(in_percent[1] / 100)


@pytest.mark.parametrize("rate", [0, 0.01])
def test_a_flat_round_rate_is_accepted(rate):
    assert monthly_cash([rate])[1:] == pytest.approx(rate)
