"""Replies that Yahoo really sends with a status of 200, through the real yfinance library on a fake transport."""

from dataclasses import replace
from datetime import date, timedelta

import numpy as np
import pandas as pd
import pytest

from prereg.marketdata.bars import Request
from prereg.protocol.errors import DataError, UnavailableError

from support import walks
from support.fake_yahoo import SESSION_SECONDS, Retriever, blanking, columns_of, keeping

FRAME = walks(("AAA", "BBB"), "2018-01-01", "2019-12-31")
REQUEST = Request(("AAA", "BBB"), date(2018, 1, 1), date(2019, 12, 31))
OPTIONAL = replace(REQUEST, may_be_absent=("BBB",))


@pytest.fixture
def run(tmp_path):
    return Retriever(tmp_path / "cache", FRAME, REQUEST)


def unix_time(text):
    return int(pd.Timestamp(text, tz="America/New_York").timestamp())


def closes(bars):
    """BBB's closes, without its blanks."""
    return bars.closes_of(1).prices


def assert_unavailable(run, words, request=OPTIONAL):
    """The download stops with exit 5 and keeps nothing of BBB, though the study could do without that symbol."""
    with pytest.raises(UnavailableError, match=words) as raised:
        run(request)
    assert raised.value.exit_status == 5
    assert "BBB" not in run.finished()


class TestAbsentSymbols:
    @pytest.mark.parametrize(
        "meta", [{}, {"exchangeTimezoneName": None}, {"regularMarketTime": 1561759658, "instrumentType": "ECNQUOTE"}]
    )
    def test_a_placeholder_is_like_a_404(self, run, meta):
        run.yahoo.dead.add("BBB")
        run.yahoo.meta["BBB"] = meta
        with pytest.raises(DataError, match=r"BBB.*no such symbol"):
            run()
        assert not len(closes(run(OPTIONAL)))
        assert not run.waits

    @pytest.mark.parametrize(
        "meta", [{"firstTradeDate": "2020-01-02 09:30"}, {"regularMarketTime": "2017-12-29 16:00"}]
    )
    def test_an_empty_reply_for_dates_outside_the_symbols_life_is_absence(self, run, meta):
        run.yahoo.meta["BBB"] = {key: unix_time(text) for key, text in meta.items()}
        run.yahoo.fail("BBB", "empty")
        assert not len(closes(run(OPTIONAL)))
        assert run.outcomes("BBB") == ["not listed on these dates"]

    def test_prices_with_no_currency_are_not_a_placeholder(self, run):
        run.yahoo.meta["BBB"] = {"currency": None}
        np.testing.assert_array_equal(closes(run()), FRAME["BBB"])


class TestTheLastSession:
    @pytest.mark.parametrize(
        "edit",
        [
            blanking(slice(-1, None)),
            blanking(slice(-3, None)),
            keeping(slice(-1)),
            lambda chart: columns_of(chart)["adjclose"].__setitem__(-1, None),
        ],
    )
    def test_is_waited_for_until_it_is_filled_in(self, run, edit):
        run.yahoo.fail("BBB", edit, times=1)
        assert_unavailable(run, "the session of 2019-12-31 has no prices yet")
        assert not run.waits
        np.testing.assert_array_equal(closes(run(finished=run.finished())), FRAME["BBB"])

    def test_is_waited_for_when_the_window_ends_on_a_weekend(self, run):
        run.yahoo.frame = FRAME[:"2019-12-27"]
        run.yahoo.fail("BBB", blanking(slice(-1, None)))
        assert_unavailable(run, "2019-12-27", replace(OPTIONAL, end=date(2019, 12, 29)))

    def test_is_waited_for_when_the_reply_gives_no_last_trade(self, run):
        run.yahoo.meta["BBB"] = {"regularMarketTime": None}
        run.yahoo.fail("BBB", blanking(slice(-1, None)))
        assert_unavailable(run, "no prices yet")

    def test_is_waited_for_when_a_fund_has_yet_to_publish(self, run):
        end = date.today() - timedelta(days=2)
        run.yahoo.frame = pd.DataFrame({"BBB": [1.0, 2.0, np.nan]}, pd.date_range(end=end, periods=3))
        assert_unavailable(run, f"{end} has no prices yet", Request(("BBB",), end - timedelta(days=2), end))

    def test_stays_blank_if_the_symbol_has_traded_long_since(self, run):
        run.yahoo.meta["BBB"] = {"regularMarketTime": unix_time("2020-01-08 16:00")}
        run.yahoo.fail("BBB", blanking(slice(-1, None)))
        np.testing.assert_array_equal(closes(run()), FRAME["BBB"][:-1])

    @pytest.mark.parametrize("edit", [None, keeping(slice(-2))])
    def test_is_not_expected_of_a_symbol_that_was_delisted(self, run, edit):
        run.yahoo.fail("BBB", edit)
        for last in ("2019-06-28", "2019-12-27"):
            run.yahoo.frame = FRAME.assign(BBB=FRAME["BBB"][:last])
            np.testing.assert_array_equal(closes(run()), FRAME["BBB"][:last])


class TestCutHistories:
    @pytest.mark.parametrize(
        "edit", [keeping(slice(-1, None)), keeping(slice(-5, None)), keeping(slice(30, None)), blanking(slice(-5))]
    )
    def test_one_that_starts_late_is_asked_for_again(self, run, edit):
        run.yahoo.meta["BBB"] = {"firstTradeDate": unix_time("1962-01-02 09:30")}
        run.yahoo.fail("BBB", edit, times=5)
        assert_unavailable(run, "the history starts on .*, though trading began on 1962-01-02")
        np.testing.assert_array_equal(closes(run()), FRAME["BBB"])

    def test_one_of_a_symbol_that_listed_in_the_window_is_noticed(self, run):
        run.yahoo.meta["BBB"] = {"firstTradeDate": unix_time("2019-03-01 09:30")}
        run.yahoo.fail("BBB", keeping(slice(-5, None)))
        assert_unavailable(run, "trading began on 2019-03-01")

    @pytest.mark.parametrize("last_trade", ["2019-12-31", "2024-05-01"])
    def test_one_that_stops_early_is_no_delisting(self, run, last_trade):
        run.yahoo.meta["BBB"] = {"regularMarketTime": unix_time(f"{last_trade} 16:00")}
        run.yahoo.fail("BBB", keeping(slice(-20)))
        assert_unavailable(run, f"stops on 2019-12-03, though there was a trade on {last_trade}")

    def test_a_late_listing_is_not_one(self, run):
        run.yahoo.frame = FRAME.assign(BBB=FRAME["BBB"][-5:])
        run.yahoo.fail("BBB", keeping(slice(-5, None)))
        np.testing.assert_array_equal(closes(run()), FRAME["BBB"][-5:])

    @pytest.mark.parametrize(("edit", "skipped"), [(keeping(slice(7, None)), 7), (blanking(slice(200)), 200)])
    def test_nor_is_a_holiday_or_a_blank_start_to_a_real_history(self, run, edit, skipped):
        run.yahoo.fail("BBB", edit)
        np.testing.assert_array_equal(closes(run()), FRAME["BBB"][skipped:])


def adding_live_row(seconds_after_open, factor=1.01):
    def edit(chart):
        chart["timestamp"].append(chart["timestamp"][-1] + seconds_after_open)
        chart["meta"]["regularMarketTime"] = chart["timestamp"][-1]
        for name, values in columns_of(chart).items():
            values.append(5 if name == "volume" else values[-1] * factor)

    return edit


class TestALiveRow:
    @pytest.mark.parametrize("seconds_after_open", [0, SESSION_SECONDS, SESSION_SECONDS + 2])
    @pytest.mark.parametrize("factor", [1.0, 1.01])
    def test_gives_way_to_the_finished_bar(self, run, seconds_after_open, factor):
        request = replace(REQUEST, fields=("close", "open", "volume"))
        clean = run(request)
        run.yahoo.fail("BBB", adding_live_row(seconds_after_open, factor))
        for name, values in run(request).fields.items():
            np.testing.assert_array_equal(values.dense(), clean.fields[name].dense())

    def test_at_ten_in_the_evening_is_no_session_of_the_next_day(self, run):
        run.yahoo.frame = FRAME[:"2019-12-27"]
        run.yahoo.fail("BBB", adding_live_row(13 * 3600 + 1800))
        np.testing.assert_array_equal(closes(run(replace(REQUEST, end=date(2019, 12, 29)))), FRAME["BBB"][:-2])

    def test_after_the_window_is_dropped(self, run):
        run.yahoo.fail("BBB", adding_live_row(2 * 86_400))
        np.testing.assert_array_equal(closes(run()), FRAME["BBB"])

    def test_does_not_stand_in_for_a_blank_bar(self, run):
        def edit(chart):
            adding_live_row(SESSION_SECONDS)(chart)
            blanking(slice(-2, -1))(chart)

        run.yahoo.fail("BBB", edit)
        assert_unavailable(run, "2019-12-31 has no prices yet")


def test_a_bar_stamped_late_on_the_evening_before_keeps_its_session(run):
    def edit(chart):
        chart["timestamp"] = [time - 9 * 3600 - 1800 for time in chart["timestamp"]]

    run.yahoo.fail("BBB", edit)
    np.testing.assert_array_equal(run().fields["close"].dense(), FRAME)


class TestCurrencies:
    @pytest.mark.parametrize("currency", ["GBp", "JPY", "CAD"])
    def test_two_are_refused_unless_the_request_allows_it(self, run, currency):
        run.yahoo.meta["BBB"] = {"currency": currency}
        with pytest.raises(DataError, match=f"AAA is priced in USD and BBB in {currency}"):
            run()
        np.testing.assert_array_equal(closes(run(replace(REQUEST, any_currency=("AAA", "BBB")))), FRAME["BBB"])

    def test_a_wrong_one_is_forgotten_once_it_is_refused(self, run):
        run.yahoo.meta["BBB"] = {"currency": "EUR"}
        with pytest.raises(DataError, match="EUR"):
            run()
        run.yahoo.meta.clear()
        np.testing.assert_array_equal(closes(run(finished=run.finished())), FRAME["BBB"])

    def test_a_resumed_symbol_keeps_its_own(self, run):
        run.yahoo.meta["AAA"] = {"currency": "EUR"}
        run.yahoo.fail("BBB", 429, times=4)
        assert_unavailable(run, "rate limited", REQUEST)
        with pytest.raises(DataError, match="AAA is priced in EUR"):
            run(finished=run.finished())
        assert run.outcomes("AAA") == ["retrieved", "resumed"]

    @pytest.mark.parametrize(("whole", "hundredth"), [("GBP", "GBp"), ("ZAR", "ZAc"), ("ILS", "ILA")])
    def test_pence_go_with_pounds(self, run, whole, hundredth):
        run.yahoo.meta |= {"AAA": {"currency": whole}, "BBB": {"currency": hundredth}}
        np.testing.assert_array_equal(run().fields["close"].dense(), FRAME)

    def test_a_rate_has_none(self, run):
        run.yahoo.meta["AAA"] = {"currency": "EUR"}
        assert len(closes(run(replace(REQUEST, rates=("BBB",))))) == len(FRAME)


class TestHalts:
    @pytest.mark.parametrize("fields", [("close",), ("close", "open", "volume")])
    def test_are_found_whichever_fields_are_asked_for(self, run, fields):
        def edit(chart):
            columns = columns_of(chart)
            for name in ("close", "adjclose"):
                columns[name][10:12] = [columns[name][9]] * 2
            columns["adjclose"][11] *= 1.01  # A dividend goes ex during the halt.
            columns["volume"][10:12] = [0, None]
            columns["open"][30] = 0
            columns["volume"][30] = 0

        run.yahoo.fail("BBB", edit)
        bars = run(replace(REQUEST, fields=fields))
        assert np.argwhere(bars.halted.dense()).tolist() == [[10, 1], [11, 1], [30, 1]]
        assert set(bars.fields) == set(fields)

    def test_an_index_that_never_has_volume_has_none(self, run):
        def edit(chart):
            columns_of(chart)["volume"][:] = [0] * len(FRAME)

        run.yahoo.frame = FRAME.round()
        run.yahoo.fail("BBB", edit)
        assert run().halted is None
