"""Timestamps give the exchange's own dates, or are refused. They are moved between zones here by pandas."""

import io

import pandas as pd
import pytest

from prereg.marketdata.readers.membership import read_membership
from prereg.marketdata.readers.weights import read_weights
from prereg.protocol.errors import DataError

from support import needs_shared
from support.cases import reading, run_case, total_return

WEEKDAYS = pd.bdate_range("2021-01-04", "2021-12-31")
EVERY_DAY = pd.date_range("2021-01-04", "2021-12-31")
SUNDAY_TO_THURSDAY = WEEKDAYS - pd.Timedelta(days=1)


def instants(days, clock, zone, written_in="UTC"):
    return (days + pd.Timedelta(f"{clock}:00")).tz_localize(zone).tz_convert(written_in)


def as_csv(cells):
    return pd.DataFrame({"date": cells, "close": 1.5}).to_csv(index=False).encode()


def saved_by(method, stamps, **options):
    file = io.BytesIO()
    getattr(pd.DataFrame({"date": stamps, "close": 1.5}), method)(file, **options)
    return file.getvalue()


SPELLINGS = {
    "offset": lambda stamps: (as_csv(stamps), {}),
    "Z": lambda stamps: (as_csv(stamps.strftime("%Y-%m-%dT%H:%M:%S.000Z")), {}),
    "no offset": lambda stamps: (as_csv(stamps.tz_localize(None)), {}),
    "American": lambda stamps: (as_csv(stamps.strftime("%m/%d/%Y %I:%M %p GMT")), {"date_order": "mdy"}),
    "two columns": lambda stamps: (as_csv(stamps.strftime("%F %H:%M")).replace(b" ", b",").replace(b"e,", b"e,t,"), {}),
    "pattern": lambda stamps: (as_csv(stamps.strftime("%Y%m%d_%H%M%z")), {"date_format": "%Y%m%d_%H%M%z"}),
    "seconds": lambda stamps: (as_csv(stamps.as_unit("s").asi8), {"date_format": "unix"}),
    "nanoseconds": lambda stamps: (as_csv(stamps.as_unit("ns").asi8), {"date_format": "unix_ms"}),
    "Excel": lambda stamps: (as_csv(stamps.as_unit("s").asi8 / 86_400 + 25_569), {"date_format": "excel"}),
    "Parquet": lambda stamps: (saved_by("to_parquet", stamps), {}),
    "Feather with no zone": lambda stamps: (saved_by("to_feather", stamps.tz_localize(None)), {}),
    "Stata": lambda stamps: (saved_by("to_stata", stamps.tz_localize(None), write_index=False), {}),
    "workbook": lambda stamps: (saved_by("to_excel", stamps.tz_localize(None), index=False), {}),
}
"""Each takes instants in UTC, and returns a file with the settings that describe its dates."""
WITH_NO_OFFSET = ("no offset", "two columns", "Excel", "Feather with no zone", "Stata", "workbook")


def dates_of(bars):
    return pd.DatetimeIndex(bars.dates).tolist()


@pytest.mark.parametrize("spelling", SPELLINGS)
@pytest.mark.parametrize(
    ("days", "clock", "zone"),
    [
        (WEEKDAYS, "00:00", "Europe/Paris"),
        (WEEKDAYS, "00:00", "Asia/Kolkata"),
        (WEEKDAYS, "00:00", "Pacific/Auckland"),
        (WEEKDAYS[:62], "00:00", "Europe/London"),  # Only the last three days are in summer time.
        (WEEKDAYS[1:4], "00:00", "Asia/Tokyo"),
        (WEEKDAYS, "10:00", "Australia/Sydney"),
        (WEEKDAYS, "20:00", "America/New_York"),  # A day late in UTC.
        (SUNDAY_TO_THURSDAY, "00:00", "Asia/Riyadh"),
        (EVERY_DAY, "00:00", "Asia/Hong_Kong"),
    ],
    ids=lambda value: value if isinstance(value, str) else len(value),
)
def test_times_on_another_day_in_utc_need_their_zone(read, days, clock, zone, spelling):
    content, settings = SPELLINGS[spelling](instants(days, clock, zone))
    if len(days) < 5 and spelling in WITH_NO_OFFSET:
        # Three afternoons with no offset show nothing amiss.
        assert dates_of(read(content, **settings)) == (days - pd.Timedelta(days=1)).tolist()
        return
    with pytest.raises(DataError, match=r'(?s)a day off.*"time_zone"'):
        read(content, **settings)
    assert dates_of(read(content, time_zone=zone, **settings)) == days.tolist()


@pytest.mark.parametrize("spelling", SPELLINGS)
@pytest.mark.parametrize(
    ("days", "clock", "zone"),
    [
        (WEEKDAYS, "00:00", "America/New_York"),
        (WEEKDAYS, "09:30", "America/New_York"),
        (WEEKDAYS, "16:00", "America/New_York"),
        (WEEKDAYS[1:4], "16:00", "America/New_York"),
        (WEEKDAYS, "17:30", "Europe/Paris"),
        (WEEKDAYS, "15:00", "Asia/Tokyo"),
        (EVERY_DAY, "00:00", "UTC"),
        (EVERY_DAY, "23:59", "UTC"),
    ],
    ids=lambda value: value if isinstance(value, str) else len(value),
)
def test_times_on_the_same_day_in_utc_need_no_setting_and_bear_one(read, days, clock, zone, spelling):
    content, settings = SPELLINGS[spelling](instants(days, clock, zone))
    assert dates_of(read(content, **settings)) == days.tolist()
    assert dates_of(read(content, time_zone=zone, **settings)) == days.tolist()


@pytest.mark.parametrize(
    ("days", "clock", "zone"),
    [
        (WEEKDAYS, "00:00", "Asia/Tokyo"),
        (WEEKDAYS, "23:00", "Europe/Paris"),
        (SUNDAY_TO_THURSDAY, "00:00", "Asia/Jerusalem"),
        (SUNDAY_TO_THURSDAY, "15:00", "Asia/Riyadh"),
        (EVERY_DAY, "16:00", "America/New_York"),
    ],
    ids=lambda value: value if isinstance(value, str) else len(value),
)
def test_times_in_the_exchanges_own_zone_need_no_setting(read, days, clock, zone):
    stamps = instants(days, clock, zone, written_in=zone)
    for content in (as_csv(stamps), saved_by("to_parquet", stamps)):
        assert dates_of(read(content)) == days.tolist()


@pytest.mark.parametrize(
    ("days", "clock", "zone", "written_in"),
    [
        (WEEKDAYS, "00:00", "Asia/Tokyo", "America/New_York"),
        (WEEKDAYS, "00:00", "America/New_York", "America/Los_Angeles"),
        (WEEKDAYS, "16:00", "America/New_York", "Asia/Singapore"),
        (EVERY_DAY, "00:00", "UTC", "America/New_York"),
    ],
    ids=lambda value: value if isinstance(value, str) else len(value),
)
def test_times_in_the_authors_zone_need_the_exchanges(read, days, clock, zone, written_in):
    content = as_csv(instants(days, clock, zone, written_in))
    with pytest.raises(DataError, match="--time-zone"):
        read(content)
    assert dates_of(read(content, time_zone=zone)) == days.tolist()


@pytest.mark.parametrize("zone", ["UTC", "America/New_York", "Europe/Paris"])
def test_a_zone_that_leaves_the_dates_a_day_off_is_refused(read, zone):
    with pytest.raises(DataError, match=f"is a Sunday in {zone}"):
        read(as_csv(instants(WEEKDAYS, "00:00", "Asia/Tokyo")), time_zone=zone)


@pytest.mark.parametrize("pattern", ["%Y-%m-%d", "%Y-%m-%d 00:00:00", "%Y-%m-%dT00:00:00Z", "%Y-%m-%d 16:00"])
@pytest.mark.parametrize("zone", ["America/New_York", "Asia/Tokyo"])
def test_a_zone_moves_neither_plain_dates_nor_local_times(read, pattern, zone):
    assert dates_of(read(as_csv(WEEKDAYS.strftime(pattern)), time_zone=zone)) == WEEKDAYS.tolist()


def test_one_shifted_exchange_is_found_among_others(read):
    new_york = pd.DataFrame({"date": instants(WEEKDAYS, "16:00", "America/New_York"), "symbol": "A", "close": 1})
    paris = pd.DataFrame({"date": instants(WEEKDAYS, "00:00", "Europe/Paris"), "symbol": "B", "close": 1})
    content = pd.concat([new_york, paris]).to_csv(index=False).encode()
    with pytest.raises(DataError, match="--time-zone"):
        read(content)
    assert dates_of(read(content, ["A", "B"], time_zone="Europe/Paris")) == WEEKDAYS.tolist()


def test_a_special_session_on_a_sunday_is_no_sign(read):
    days = WEEKDAYS.union([pd.Timestamp("2021-11-07")])
    assert dates_of(read(as_csv(days.strftime("%Y-%m-%d 15:30")))) == days.tolist()


def test_a_tape_of_fridays_is_not_read_as_thursdays(read_with):
    fridays = WEEKDAYS[4::5]
    content = pd.DataFrame({"date": instants(fridays, "00:00", "Europe/Paris"), "A": 1}).to_csv(index=False)
    with pytest.raises(DataError, match="--time-zone"):
        read_with(read_weights, content)
    assert dates_of(read_with(read_weights, content, time_zone="Europe/Paris")) == fridays.tolist()


def test_a_membership_table_is_dated_in_the_same_way(read_with):
    content = "symbol,added,removed / A,2021-03-21T23:00:00Z,2021-09-19T22:00:00Z / B,2021-06-20T22:00:00Z,"
    with pytest.raises(DataError, match="--time-zone"):
        read_with(read_membership, content)
    spells = read_with(read_membership, content, time_zone="Europe/Paris")
    assert [str(spell.added) for spell in spells] == ["2021-03-22", "2021-06-21"]


def test_unix_times_may_turn_finer_within_a_column(read):
    content = "time,close / 1735516800000,1 / 1735603200000000,2 / 1735775999999999999,3"
    assert read(content, date_format="unix_ms").dates.astype(str).tolist() == ["2024-12-30", "2024-12-31", "2025-01-01"]


@needs_shared
def test_the_case_of_paris_midnights(tmp_path):
    with pytest.raises(DataError, match="time_zone"):
        run_case("utc_day_early", tmp_path / "default")
    results = run_case("utc_day_early", tmp_path, reading(time_zone="Europe/Paris"))
    assert total_return(results) == pytest.approx(-0.062247, abs=5e-7)


@needs_shared
def test_the_case_of_microseconds(tmp_path):
    assert total_return(run_case("binance_microseconds", tmp_path)) == pytest.approx(-0.173891, abs=5e-7)
