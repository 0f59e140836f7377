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


def cash_at_a_rate(quotes, unit):
    close = prices()
    close = close.assign(RATE=np.resize(quotes, len(close)))
    cash = {"kind": "rate", "symbol": "RATE", "unit": unit, "day_count": "sessions"}
    protocol = protocol_of({"trend": {"kind": "ts_momentum", "lookback_sessions": 20}}, panels__main__cash=cash)
    return built(protocol, close)[1].panel.cash_returns[1] * protocol["data"]["sessions_per_year"]


def test_a_rate_in_fractions_that_is_declared_in_percent_is_refused():
    with pytest.raises(DataError, match=r'looks like a fraction[\s\S]*"unit" to "fraction"'):
        cash_at_a_rate([0.0525, 0.0531], "percent")
    assert cash_at_a_rate([0.0525, 0.0531], "fraction") == pytest.approx(0.0525)


@pytest.mark.parametrize("quotes", [[0.03, 0.11], [float(np.float32(0.013)), 0.095], [5.25125, 0.0531]])
def test_rates_near_zero_and_finely_quoted_ones_are_accepted_in_percent(quotes):
    assert cash_at_a_rate(quotes, "percent") == pytest.approx(quotes[0] / 100)
