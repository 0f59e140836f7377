"""A live study's prices end at the last finished session, or are refused with nothing written."""

import os
from datetime import UTC, datetime

import numpy as np
import pytest

from prereg.protocol.errors import DataError, IntegrityError, UnavailableError

from support import saved, walks
from support.fake_yahoo import FakeYahoo, blanking, no_real_session  # noqa: F401
from support.lifecycle import assert_private, events
from support.live import Life
from support.looking import caution, finish, look

RAGGED = {"data__alignment": "ragged", "data__delisting_return": -0.5}
YAHOO = {"data__source": {"kind": "yfinance"}}


def refused(life, error, words, **options):
    before = life.ledger
    with pytest.raises(error, match=words) as caught:
        look(life, **options)
    assert life.ledger == before
    return str(caught.value)


def last_session(results):
    return results.tables["panels"].last_session.item()


@pytest.mark.parametrize(
    ("time", "expected"),
    [
        ("2019-03-14 19:59", "2019-03-13"),  # The day's row is unfinished.
        ("2019-04-21 12:00", "2019-04-18"),  # Easter.
        ("2019-11-29 18:00", "2019-11-29"),  # A half day.
    ],
)
def test_a_look_ends_at_the_last_session_that_has_closed(tmp_path, time, expected):
    assert last_session(look(Life(tmp_path), time)) == expected


def test_stale_prices_and_a_clock_that_is_ahead_are_refused_alike(tmp_path):
    life = Life(tmp_path).at("2019-03-15")
    message = refused(life, DataError, "closed its session of 2019-03-15", data=life.prices[:"2019-03-14"])
    assert "end on 2019-03-14" in message
    assert "stale, or the clock is ahead" in message
    assert last_session(look(life, "2019-03-14")) == "2019-03-14"


def test_a_clock_that_is_behind_the_prices_or_the_ledger_is_refused(tmp_path):
    life = Life(tmp_path).at("2019-03-15")
    refused(life, DataError, "has a row for 2019-04-30", data=life.prices[:"2019-04-30"])
    look(life)
    refused(life.at("2019-03-15 21:00"), IntegrityError, "ledger entry .* is dated 2019-03-15 22:00")


def test_a_file_that_was_saved_before_the_close_is_refused(tmp_path):
    life = Life(tmp_path / "study").at("2019-03-15")
    path = saved(life.download(), tmp_path / "today.csv")
    at_noon = datetime(2019, 3, 15, 16, tzinfo=UTC).timestamp()
    os.utime(path, (at_noon, at_noon))
    refused(life, DataError, "today.csv was saved at 2019-03-15 16:00 UTC", data=path)


def test_one_halted_stock_is_not_stale_and_most_of_them_are(tmp_path):
    life = Life(tmp_path / "ragged", **RAGGED).at("2019-03-15")
    life.prices.loc["2019-03-15", "AAA"] = np.nan
    assert abs(look(life).returns.loc["2019-03-15", "buy_and_hold"]) < 0.03
    refused(Life(tmp_path / "complete", life.prices).at("2019-03-15"), DataError, "lack 'AAA' on that day")
    life.prices.loc["2019-03-15", "BBB"] = np.nan
    refused(life, DataError, "lack 'AAA'.* 'BBB' on that day")


def test_sessions_that_the_prices_or_the_calendar_lack_are_counted(tmp_path):
    life = Life(tmp_path)
    life.prices = life.prices.drop("2019-02-05")
    life.prices.loc[np.datetime64("2019-01-21")] = life.prices.loc["2019-01-18"]
    life.prices = life.prices.sort_index()
    results = look(life, "2019-03-15")
    assert "lack 1 session of the calendar: 2019-02-05." in caution(results, "Missing sessions")
    assert caution(results, "Extra sessions").endswith("1 priced date: 2019-01-21.")


def test_a_final_run_on_cut_prices_is_refused_at_first_and_counted_later(tmp_path):
    life = Life(tmp_path)
    life.prices = life.prices[:"2020-06-26"]
    with pytest.raises(DataError, match="end on 2020-06-26"):
        finish(life)
    assert "2020-06-29, 2020-06-30." in caution(finish(life, "2020-07-15"), "Missing sessions")


def test_growing_rescaled_and_revised_prices_are_shown_and_are_no_deviation(tmp_path):
    life = Life(tmp_path)
    look(life, "2019-03-29")
    life.prices["AAA"] *= 0.99
    look(life)
    life.prices.loc["2019-02-12", "BBB"] *= 1.001
    results = finish(life)

    assert results.evidence == "registered"
    assert results.tables["deviations"].empty
    changes = results.tables["price_changes"]
    assert changes[["through", "change", "symbol", "period"]].to_numpy().tolist() == [
        ["2019-03-29", "rescaled", "AAA", ""],
        ["2020-06-30", "grown", "", ""],
        ["2020-06-30", "revised", "BBB", "2019-02"],
    ]
    assert changes["size"][:2].tolist() == pytest.approx([0.99, len(life.prices["2019-04-01":"2020-06-30"])], rel=1e-5)
    assert "1 past month or year" in caution(results, "Revised prices")
    assert "Each rescaling" in results.report.read_text("utf-8")
    assert_private(life.study, life.prices)


def test_yahoo_is_read_on_the_day_itself_and_adds_no_entry_for_each_symbol(tmp_path):
    life = Life(tmp_path, **YAHOO)
    for time, expected in (("2019-03-14 15:00", "2019-03-13"), ("2019-03-15 21:00", "2019-03-15")):
        life.prices *= 0.99
        results = look(life, time, data=None, session=FakeYahoo(life.at(time).download()).session)
        assert (last_session(results), results.evidence) == (expected, "registered")
    assert results.tables["price_changes"].change.tolist() == ["grown", *["rescaled"] * 3]
    assert not events(life.study.folder, "request")


def test_yahoo_that_is_behind_or_ahead_of_the_clock_is_refused(tmp_path):
    life = Life(tmp_path, **YAHOO).at("2019-03-15")
    stale = FakeYahoo(life.prices[:"2019-03-14"])
    refused(life, UnavailableError, "end on 2019-03-14", data=None, session=stale.session)
    later = FakeYahoo(life.prices[:"2019-04-30"])
    refused(life, DataError, "has a trade on 2019-04-30", data=None, session=later.session)
    trading = FakeYahoo(life.download())
    for symbol in life.prices:
        trading.meta[symbol]["regularMarketTime"] = int(datetime(2019, 3, 15, 16, tzinfo=UTC).timestamp())
    refused(life, UnavailableError, "latest trade was at 2019-03-15 16:00", data=None, session=trading.session)


def test_a_download_that_lacks_the_last_close_is_resumed(tmp_path):
    life = Life(tmp_path, **YAHOO, **RAGGED).at("2019-03-15")
    life.prices.loc["2019-03-15", "AAA"] = np.nan  # It is halted, which is no reason to wait.
    yahoo = FakeYahoo(life.download())
    yahoo.fail("CCC", blanking(slice(-1, None)), times=1)
    refused(life, UnavailableError, "CCC .*has no prices yet", data=None, session=yahoo.session)
    assert last_session(look(life, data=None, session=yahoo.session)) == "2019-03-15"
    assert yahoo.fetched == ["AAA", "BBB", "CCC", "CCC"]


def test_an_exchanges_holidays_are_no_gap(tmp_path):
    import exchange_calendars

    sessions = exchange_calendars.get_calendar("XTKS", start="2017-01-04", end="2020-12-30").sessions
    prices = walks(start="2017-01-04", end="2020-12-30").loc[sessions]
    assert prices["2019-04-27":"2019-05-06"].empty  # Golden Week had six weekdays.
    changes = {"data__calendar": "XTKS", "data__evaluation_start": "2019-01-04", "data__flags__gap": "stop"}
    life = Life(tmp_path, prices, **changes)
    assert life.at("2019-05-31 07:00").decide().outcome == "committed"
    life.prices = prices.drop(prices["2019-06-03":"2019-06-07"].index)
    with pytest.raises(DataError, match="no price for 5 weekdays"):
        life.at("2019-06-28 07:00").decide()
