"""Prices rebuilt from resampled dates: what is kept, and what is removed."""

from dataclasses import replace
from datetime import date

import numpy as np
import pytest

from prereg.marketdata.bars import Request
from prereg.marketdata.panel import ContextSeries
from prereg.marketdata.resampling import WithoutSignal
from prereg.marketdata.sources.simulated import simulate

from support.markets import dense_fields, panel_of, with_fields

FIELDS = "close", "high", "low", "open", "raw_close", "volume"


@pytest.fixture
def panel():
    """Three rising assets, of which the first is also a context series and splits halfway."""
    request = Request(("A", "B", "C"), date(2015, 1, 1), date(2018, 12, 31), FIELDS)
    market = {"daily_volatility": 0.01, "correlation": 0.8, "sessions_per_year": 252, "cash": None, "rate_scale": 1}
    bars = simulate(request, np.random.default_rng(0), **market)
    trend = 1.002 ** np.arange(len(bars.dates))[:, None]
    fields = {name: values.dense() * trend for name, values in bars.fields.items()}
    fields["raw_close"][:500, 0] *= 2
    context = {"first": ContextSeries({name: values[:, :1] for name, values in fields.items()}, 1)}
    return replace(with_fields(panel_of(fields["close"], cash=1e-4), **fields), context=context)


def growth(panel):
    return panel.close.dense()[1:] / panel.close.dense()[:-1]


def over_close(panel, field):
    return panel.fields[field].dense() / panel.close.dense()


def drawn_rows(real, null):
    """The real row that each of a null's rows took, found by the volumes, which are all different."""
    row_of = {volume: row for row, volume in enumerate(real.fields["volume"].dense()[:, 0])}
    return np.array([row_of[volume] for volume in null.fields["volume"].dense()[1:, 0]])


def test_each_row_is_one_real_date_with_its_bars_whole_and_the_mean_removed(panel):
    null = WithoutSignal(panel, 1).draw(np.random.default_rng(1))
    rows = drawn_rows(panel, null)
    assert 0.6 < len(set(rows)) / len(rows) < 0.67
    assert growth(null) == pytest.approx((growth(panel) / growth(panel).mean(axis=0))[rows - 1], rel=1e-12)
    for field in ("open", "high", "low"):
        assert over_close(null, field)[1:] == pytest.approx(over_close(panel, field)[rows])
    assert np.array_equal(null.fields["volume"].dense()[1:], panel.fields["volume"].dense()[rows])
    assert over_close(null, "raw_close") == pytest.approx(over_close(panel, "raw_close"))
    assert np.array_equal(null.close.dense()[0], panel.close.dense()[0])
    assert np.array_equal(null.cash_returns, panel.cash_returns)


def test_context_is_drawn_on_the_same_dates_and_keeps_its_lag(panel):
    null = WithoutSignal(panel, 5).draw(np.random.default_rng(1))
    for field in FIELDS:
        assert null.context["first"].lagged(field)[1:] == pytest.approx(null.fields[field].dense()[:-1, :1], rel=1e-12)


def test_blocks_are_consecutive_dates_that_wrap_round(panel):
    rows = drawn_rows(panel, WithoutSignal(panel, 20).draw(np.random.default_rng(1)))
    consecutive = np.diff(rows) % len(rows) == 1
    assert np.array_equal(np.flatnonzero(~consecutive), np.arange(19, len(rows) - 1, 20))


def test_a_ragged_panel_keeps_its_holes_its_correlations_and_no_drift(panel):
    for values in dense_fields(panel).values():
        values[:600, 1] = values[700:705, 2] = values[900:, 2] = np.nan
    panel.fields["open"].dense()[650, 1] = np.nan
    noise = WithoutSignal(panel, 1)
    rng = np.random.default_rng(1)
    nulls = [noise.draw(rng) for _ in range(200)]
    for field in FIELDS:
        assert np.array_equal(np.isnan(nulls[0].fields[field].dense()), np.isnan(panel.fields[field].dense()))
    assert nulls[0].close.dense()[600, 1] == panel.close.dense()[600, 1]
    bars = dense_fields(nulls[0])
    assert not (bars["high"] < np.maximum(bars["open"], bars["close"])).any()
    moves = np.concatenate([growth(null)[600:] for null in nulls]) - 1
    assert np.abs(np.nanmean(moves, axis=0)).max() < 1.5e-4
    assert np.corrcoef(moves[:, 0], moves[:, 1])[0, 1] == pytest.approx(0.8, abs=0.08)


def test_a_member_with_no_price_or_with_one_stays_so():
    close = np.array([[10, np.nan, np.nan], [11, np.nan, 5], [12, np.nan, np.nan], [9, np.nan, np.nan]])
    null = WithoutSignal(panel_of(close), 1).draw(np.random.default_rng(0))
    assert np.array_equal(null.close.dense()[:, 1:], close[:, 1:], equal_nan=True)
