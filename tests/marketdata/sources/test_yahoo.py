"""Downloads from Yahoo Finance, with the real yfinance library talking to a fake transport."""

import shutil
from dataclasses import replace
from datetime import date, timedelta

import numpy as np
import pandas as pd
import pytest

from prereg.marketdata.bars import Request
from prereg.marketdata.sources.yahoo import BACK_OFF_SECONDS, describe
from prereg.protocol.errors import DataError, UnavailableError

from support.fake_yahoo import FakeYahoo, Retriever

DAYS = pd.bdate_range("2025-12-22", "2026-01-09").drop(pd.to_datetime(["2025-12-25", "2026-01-01"]))
FRAME = pd.DataFrame({"AAA": 50 + np.arange(len(DAYS)) / 7, "BBB": 100.0 + np.arange(len(DAYS))}, DAYS)
REQUEST = Request(("BBB", "AAA"), date(2025, 12, 22), date(2026, 1, 9))


@pytest.fixture
def run(tmp_path):
    return Retriever(tmp_path / "cache", FRAME, REQUEST)


def test_the_adjusted_close_is_used_and_other_fields_are_scaled_to_it(run):
    bars = run(replace(REQUEST, fields=("close", "open", "high", "low", "volume")))
    assert bars.symbols == ("AAA", "BBB")
    assert bars.dates.tolist() == list(DAYS.date)
    np.testing.assert_array_equal(bars.fields["close"].dense(), FRAME)
    for name, factor in {"open": 0.99, "high": 1.02, "low": 0.98}.items():
        np.testing.assert_allclose(bars.fields[name].dense(), factor * FRAME, rtol=1e-15)
    assert (bars.fields["volume"].dense() == 1e6).all()
    assert not list((run.cache / "finished").iterdir())


@pytest.mark.parametrize(
    ("how", "outcome"),
    [
        (429, "rate limited"),
        (500, "HTTP 500"),
        (401, "HTTP 401"),
        ("disconnect", "no connection"),
        ("empty", "empty reply"),
        ("blank page", "empty reply"),
        ("nulls", "no prices in the reply"),
    ],
)
class TestTransientFailures:
    def test_are_never_taken_for_an_absent_symbol(self, run, how, outcome):
        run.yahoo.fail("BBB", how)
        with pytest.raises(UnavailableError, match=outcome) as raised:
            run(replace(REQUEST, may_be_absent=("BBB",)))
        assert raised.value.exit_status == 5
        assert run.outcomes("BBB") == [outcome] * 4
        assert run.waits == list(BACK_OFF_SECONDS)

    def test_are_followed_by_a_fresh_request(self, run, how, outcome):
        run.yahoo.fail("BBB", how, times=1)
        np.testing.assert_array_equal(run().fields["close"].dense(), FRAME)
        attempts = [(attempt.number, attempt.outcome) for attempt in run.attempts[1:]]
        assert attempts == [(1, outcome), (2, "retrieved")]


def test_an_unknown_symbol_is_bad_data_and_is_not_retried(run):
    with pytest.raises(DataError, match=r"NOPE.*no such symbol"):
        run(replace(REQUEST, symbols=("AAA", "NOPE")))
    assert run.outcomes("NOPE") == ["no such symbol"]
    assert not run.waits


def test_a_field_that_yahoo_lacks_is_refused_before_anything_is_sent(run):
    with pytest.raises(DataError, match="market_cap, which Yahoo does not supply"):
        run(replace(REQUEST, fields=("close", "market_cap")))
    assert not run.yahoo.requests


def test_a_close_that_knows_later_splits_is_no_raw_close(run):
    with pytest.raises(DataError, match="raw_close, which Yahoo does not supply: its Close is adjusted"):
        run(replace(REQUEST, fields=("close", "raw_close")))
    assert not run.yahoo.requests


def test_an_isin_is_not_resolved_to_some_listing(run):
    with pytest.raises(DataError, match="ISIN"):
        run(replace(REQUEST, symbols=("US0378331005",)))
    assert not run.yahoo.requests


@pytest.mark.parametrize("how", [404, "not listed"])
def test_a_symbol_that_may_be_absent_comes_back_empty(run, how):
    run.yahoo.fail("BBB", how)
    close = run(replace(REQUEST, may_be_absent=("BBB",))).fields["close"].dense()
    np.testing.assert_array_equal(close[:, 0], FRAME["AAA"])
    assert np.isnan(close[:, 1]).all()


def test_a_close_never_stands_in_for_the_adjusted_close(run):
    run.yahoo.fail("BBB", "no adjclose")
    with pytest.raises(DataError, match="no adjusted close"):
        run()


def test_a_rate_is_kept_as_quoted_and_may_be_negative(run):
    run.yahoo.frame = FRAME.assign(BBB=-0.01)
    run.yahoo.fail("BBB", "no adjclose")
    assert (run(replace(REQUEST, rates=("BBB",))).fields["close"].dense()[:, 1] == -0.02).all()


def test_rows_outside_the_window_are_clipped(run):
    run.yahoo.fail("AAA", "whole history")
    bars = run(Request(("AAA",), date(2025, 12, 29), date(2026, 1, 1)))
    assert bars.dates.tolist() == [date(2025, 12, day) for day in (29, 30, 31)]
    np.testing.assert_array_equal(bars.fields["close"].dense()[:, 0], FRAME["AAA"]["2025-12-29":"2025-12-31"])


def test_tokyo_keeps_its_own_dates_beside_new_york(run):
    run.yahoo = FakeYahoo(FRAME.rename(columns={"BBB": "7203.T"}), zones={"7203.T": "Asia/Tokyo"})
    bars = run(replace(REQUEST, symbols=("AAA", "7203.T")))
    assert bars.dates.tolist() == list(DAYS.date)
    np.testing.assert_array_equal(bars.fields["close"].dense(), FRAME[["BBB", "AAA"]])


def test_an_omitted_session_stays_missing(run):
    run.yahoo.frame = pd.DataFrame({"AAA": [100, np.nan, 121], "BBB": [1, 2, 3]}, DAYS[:3])
    np.testing.assert_array_equal(run().fields["close"].dense()[:, 0], [100, np.nan, 121])


@pytest.mark.parametrize("price", [0.0, -1.0, np.inf])
def test_an_impossible_price_is_refused(run, price):
    run.yahoo.frame = FRAME.copy()
    run.yahoo.frame.loc["2025-12-30", "BBB"] = price
    with pytest.raises(DataError, match="BBB on 2025-12-30"):
        run()
    assert run.outcomes("BBB") == ["bad prices"]


def test_two_prices_for_one_date_are_refused(run):
    def repeat_a_date(result):
        result["timestamp"][3] = result["timestamp"][2] + 3600

    run.yahoo.fail("BBB", repeat_a_date)
    with pytest.raises(DataError, match="two different closes for 2025-12-24"):
        run()


def test_an_unfinished_bar_is_refused(run):
    tomorrow = date.today() + timedelta(1)
    run.yahoo.frame = pd.DataFrame({"AAA": 1.0}, pd.date_range(end=tomorrow, periods=9))
    with pytest.raises(UnavailableError, match="unfinished"):
        run(Request(("AAA",), tomorrow - timedelta(8), tomorrow))
    assert not run.waits


def interrupt(run):
    """Leave a download that finished AAA and failed on BBB."""
    run.yahoo.fail("BBB", 429)
    with pytest.raises(UnavailableError):
        run()
    run.yahoo.recover()
    run.yahoo.fetched.clear()


def test_a_failed_retrieval_resumes(run):
    interrupt(run)
    np.testing.assert_array_equal(run(finished=run.finished()).fields["close"].dense(), FRAME)
    assert run.yahoo.fetched == ["BBB"]
    assert run.outcomes("AAA") == ["retrieved", "resumed"]


def test_an_edited_resume_file_is_fetched_again(run):
    interrupt(run)
    (file,) = (run.cache / "finished").iterdir()
    file.write_bytes(file.read_bytes()[:-8] + np.float64(999).tobytes())
    np.testing.assert_array_equal(run(finished=run.finished()).fields["close"].dense(), FRAME)
    assert run.yahoo.fetched == ["AAA", "BBB"]


def test_a_resume_file_needs_a_digest_for_the_same_dates(run):
    interrupt(run)
    run(replace(REQUEST, end=date(2026, 1, 8)), finished=run.finished())
    run()
    assert run.yahoo.fetched == ["AAA", "BBB"] * 2


def test_each_retrieval_keeps_the_librarys_databases_in_its_own_folder(tmp_path):
    for name in ("first", "second"):
        Retriever(tmp_path / name, FRAME, REQUEST)()
        assert list((tmp_path / name / "yfinance").glob("*.db"))
        shutil.rmtree(tmp_path / name)


def test_the_description_matches_what_is_sent(run):
    run()
    described = describe(REQUEST)
    stop = int(pd.Timestamp(described["end_exclusive"], tz="America/New_York").timestamp())
    assert f"period2={stop}&interval={described['interval']}" in run.yahoo.requests[-1]
    assert described["end_exclusive"] == "2026-01-10"
