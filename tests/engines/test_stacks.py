"""Tapes that go through the engine together have, to the last bit, the accounts that each has alone."""

import numpy as np
import pytest

from prereg.engines.replay import replay, replay_each, stack_size
from prereg.protocol.spec.costs import Impact
from prereg.protocol.spec.execution import Variant

from support.markets import market_of, panel_of, tape_of
from support.naive_account import LAGS

DAYS = 120
IMPACT = Impact(coefficient=1.0, capital=1e7, dollar_volume="traded", window_sessions=2)


def mixed_tapes(panel, rng):
    """Long, levered, long-short and ruinous tapes on two schedules, in turn, and two with no decision."""
    assets = len(panel.symbols)
    tapes = [tape_of(panel, {}), tape_of(panel, {})]
    for low, gross in [(0, 1), (0, 3), (-1, 1), (0, 0), (-1, 4), (-1, 400)]:
        for rows in (range(5, DAYS, 7), range(30, DAYS)):
            tapes.append(tape_of(panel, {row: rng.uniform(low, 1, assets) * gross / assets for row in rows}))
    return tapes


@pytest.mark.parametrize("fill", LAGS)
@pytest.mark.parametrize("assets", [1, 9, 70])
@pytest.mark.parametrize("conventions", [{}, {"financing_bps_per_year": 900}, {"impact": IMPACT}, {"comparator": True}])
def test_a_stack_changes_no_account(fill, assets, conventions):
    rng = np.random.default_rng(assets)
    close = 50 * np.exp(rng.normal(0, 0.02, (DAYS, assets)).cumsum(axis=0))
    panel = panel_of(close, rng.uniform(0, 5e-4, DAYS), close * rng.uniform(0.99, 1.01, close.shape), first_evaluated=9)
    variant = Variant("test", 40.0, 300.0, fill, **conventions)
    market = market_of(panel, 40.0, variant.impact, close=close, traded=close * 1e6)
    tapes = mixed_tapes(panel, rng)
    assert stack_size(market, variant) > 6
    for tape, together in zip(tapes, replay_each(tapes, market, variant), strict=True):
        alone = replay(tape, market, variant)
        for name, series in alone.columns.items():
            assert together.columns[name].tobytes() == series.tobytes(), name


def test_where_a_price_is_missing_tapes_are_taken_one_at_a_time():
    close = np.full((DAYS, 2), 50.0)
    close[10:13, 0] = np.nan
    panel = panel_of(close)
    tapes = [tape_of(panel, {9: weights}) for weights in ([1, 0], [0, 1])]
    held_up, on_time = replay_each(tapes, market_of(panel), Variant("test", 0.0, 0.0, "next_close"))
    assert np.flatnonzero(held_up.traded_notional).tolist() == [13]
    assert np.flatnonzero(on_time.traded_notional).tolist() == [10]
