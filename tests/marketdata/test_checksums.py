"""Checksums tell a rescaling from a revision, and give no price away."""

from datetime import date

import numpy as np
import pytest

from prereg.marketdata.bars import Bars
from prereg.marketdata.checksums import checksums
from prereg.protocol.ledger.price_history import PriceHistory

from support import walks

PRICES = walks(start="2017-01-02", end="2019-06-28")


def read(history, prices, rates=(), next_session=date(2019, 7, 1)):
    """Add a read to the history. Returns its entry, and its changes as (kind, symbol, period, size)."""
    dates = prices.index.to_numpy().astype("datetime64[D]")
    bars = Bars.of_matrices(dates, tuple(prices), {"close": prices.to_numpy(copy=True)})
    event = checksums("main", bars, rates, history, date(2019, 1, 1), next_session)
    known = len(history.changes)
    history.read(1, event)
    return event, [(each.kind, each.symbol, each.period, each.size) for each in history.changes[known:]]


@pytest.fixture
def history():
    history = PriceHistory()
    assert read(history, PRICES)[1] == []
    return history


def test_only_whole_periods_are_summed_and_each_is_stored_once():
    history = PriceHistory()
    first, _ = read(history, PRICES[:"2019-02-14"], next_session=date(2019, 2, 15))
    second, changes = read(history, PRICES[:"2019-02-28"], next_session=date(2019, 3, 1))
    assert list(first.returns) == ["2017", "2018", "2019-01"]
    assert (list(second.returns), second.levels) == (["2019-02"], {})
    assert changes == [("grown", "", "", 10)]


def test_a_rescaled_and_rounded_download_is_no_revision(history):
    event, changes = read(history, (PRICES * [0.987, 1, 0.25]).astype("float32").astype(float))
    assert changes == [
        ("rescaled", "AAA", "", pytest.approx(0.987, rel=1e-5)),
        ("rescaled", "CCC", "", pytest.approx(0.25, rel=1e-5)),
    ]
    assert not event.returns


@pytest.mark.parametrize("day", PRICES.loc["2019-03"].index[:-1])
def test_any_one_changed_close_or_return_is_found(history, day):
    close = PRICES.copy()
    close.loc[day, "BBB"] *= 1.0002
    ((kind, symbol, period, size),) = read(history, close)[1]
    assert (kind, symbol, period) == ("revised", "BBB", "2019-03")
    assert 1.9e-4 < size < 8.1e-4

    late_dividend = close.copy()
    late_dividend.loc[day:, "AAA"] *= 1.0002
    assert [change[:3] for change in read(history, late_dividend)[1]] == [("revised", "AAA", "2019-03")]


def test_prices_that_vanish_and_come_back_are_listed(history):
    holed = PRICES.copy()
    holed.loc["2019-06", "CCC"] = np.nan
    assert read(history, holed)[1] == [("removed", "CCC", "2019-06", None)]
    assert read(history, PRICES)[1] == [("added", "CCC", "2019-06", None)]


def test_a_rate_may_be_negative_and_has_no_level():
    event, _ = read(PriceHistory(), PRICES - [0, 0, 100], rates=("CCC",))
    assert set(event.levels) == {"AAA", "BBB"}
    assert "CCC" in event.returns["2018"]


def test_a_period_with_a_few_prices_has_no_checksum_that_would_give_them_away():
    listed_late = PRICES.copy()
    listed_late.loc[:"2019-06-25", "CCC"] = np.nan
    event, _ = read(PriceHistory(), listed_late)
    assert "CCC" not in event.model_dump_json()
