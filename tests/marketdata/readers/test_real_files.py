"""Files as vendors export them. Each expected value is copied from the file's own text."""

import hashlib
from datetime import date

import numpy as np
import pytest

from prereg.marketdata.bars import Request
from prereg.marketdata.canonical import canonical_sha256
from prereg.marketdata.readers.catalog import read_files
from prereg.marketdata.readers.membership import Spell, read_membership
from prereg.marketdata.survey import survey
from prereg.protocol.errors import DataError
from prereg.protocol.spec.reading import ReadSettings

from support import SHARED, needs_shared

pytestmark = needs_shared
DATA = SHARED / "data"


def request_for(symbol, rates=()):
    """Ask for all of one symbol's closes."""
    return Request((symbol,), date(1900, 1, 1), date(2100, 1, 1), rates=rates)


def read_catalog(name, **settings):
    return read_files([DATA / "files" / name], [ReadSettings(**settings)])


def first_and_last(catalog, symbol):
    """Return a symbol's first date and value, then its last date and value, as one string."""
    (entry,) = (entry for entry in survey(catalog).coverage if entry.symbol == symbol)
    return f"{entry.first} {entry.first_value} {entry.last} {entry.last_value}"


@pytest.mark.parametrize(
    ("name", "symbol", "column", "expected"),
    [
        ("yahoo_web_sp500.csv", None, "Adj Close", "2017-08-08 2474.919922 2018-10-12 2767.129883"),
        ("yahoo_web_bvsp_nulls.csv", None, "Adj Close", "1993-04-27 24.5 1994-06-17 3237.600098"),
        ("yfinance_download_single.csv", "AAPL", "Close", "2024-10-29 232.36227416992188 2026-01-06 262.3599853515625"),
        ("yfinance_download_multi.csv", "TSLA", "Close", "2023-01-03 108.0999984741211 2024-03-08 175.33999633789062"),
        ("yfinance_download_multi_ddmmyy.csv", "GOOGL", "Close", "2023-01-03 88.50954437 2024-03-08 134.4824524"),
        ("yfinance_history_tz.csv", None, "Close", "2024-06-12 5421.02978515625 2025-08-21 6370.169921875"),
        (
            "yfinance_history_tz_india.csv",
            "GOLDBEES",
            "close",
            "2024-07-24 59.599998474121094 2025-10-01 97.62999725341797",
        ),
        ("stooq_aapl_us_d.csv", None, "Close", "2018-02-26 176.28 2019-05-03 211.75"),
        ("stooq_polish_spy_us_d.csv", None, "Zamkniecie", "2024-05-17 522.798 2025-07-28 636.94"),
        ("investing_en_sp500.csv", None, "Price", "2023-09-20 4402.2 2024-11-25 5991.95"),
        ("investing_pt_ibovespa.csv", None, "Último", "2024-04-24 124741.0 2025-07-04 141264.0"),
        ("nasdaq_com_aapl.csv", None, "Close/Last", "2018-12-20 156.83 2020-02-28 273.36"),
        ("tiingo_datareader_aapl.csv", "AAPL", "adjClose", "2015-05-27 121.6825575315 2016-08-01 99.7277939011"),
        ("nse_nifty50.csv", None, "Close", "2024-01-01 21741.9 2024-12-31 23644.8"),
        ("bloomberg_spx.xlsx", "SPX INDEX", "Last Price", "2000-01-03 1455.22 2001-03-02 1234.18"),
    ],
)
def test_files_that_need_no_setting(name, symbol, column, expected):
    catalog = read_catalog(name)
    assert first_and_last(catalog, symbol or name.removesuffix(".csv").upper()) == expected
    assert catalog.files[0].column == column
    assert not [warning for warning in survey(catalog).warnings if "monthly" not in warning]


def test_an_index_beside_its_returns_needs_its_column_named():
    with pytest.raises(DataError, match="--price-column"):
        read_catalog("crsp_index_daily.csv")
    catalog = read_catalog("crsp_index_daily.csv", price_column="spindx", symbol="SPX")
    assert first_and_last(catalog, "SPX") == "2023-10-24 4247.68 2024-12-31 5881.63"


@pytest.mark.parametrize(
    ("name", "symbol", "first_percent", "last_percent"),
    [
        ("french_factors_daily.CSV", "Mkt-RF", -3.07, 0.79),
        ("french_10_industry_daily_no_title.csv", "NoDur", 0.37, 0.70),
    ],
)
def test_percent_returns_are_read_only_when_declared(name, symbol, first_percent, last_percent):
    with pytest.raises(DataError, match="--values"):
        read_catalog(name)
    with pytest.raises(DataError, match="percent_returns"):
        read_catalog(name, values="returns").select(request_for(symbol))
    index = read_catalog(name, values="percent_returns").select(request_for(symbol)).fields["close"].dense()[:, 0]
    np.testing.assert_allclose(index[0], 1 + first_percent / 100, rtol=1e-15)
    np.testing.assert_allclose(index[-1] / index[-2], 1 + last_percent / 100, rtol=1e-15)


def test_a_rate_is_never_taken_for_a_price():
    for settings in ({}, {"values": "rate"}, {"symbol": "DTB3"}):
        with pytest.raises(DataError, match="interest rate"):
            read_catalog("fred_DTB3.csv", **settings).select(request_for("DTB3"))
    assert first_and_last(read_catalog("fred_DTB3.csv", values="rate"), "DTB3") == "2023-01-12 4.5 2024-03-05 5.23"
    as_rate = read_catalog("fred_DTB3.csv").select(request_for("DTB3", rates=("DTB3",)))
    assert as_rate.fields["close"].dense()[0, 0] == 4.5


def test_monthly_prices_are_refused_by_a_study():
    with pytest.raises(DataError, match=r"MSFT in crsp_long_monthly\.csv is monthly"):
        read_catalog("crsp_long_monthly.csv").select(request_for("MSFT"))


def test_the_etf_panels_raise_no_flag_and_keep_every_digit():
    assert survey(read_files([DATA / "etfs"], [])).flags == ()
    path = DATA / "etfs" / "us_sector_etfs.csv"
    rows = [line.split(",") for line in path.read_text("utf-8").splitlines()]
    # The file is already canonical, except that its last symbol sorts first.
    canonical = "".join(",".join([row[0], row[-1], *row[1:-1]]) + "\n" for row in rows)
    bars = survey(read_files([path], [])).bars
    assert canonical_sha256(bars) == hashlib.sha256(canonical.encode()).hexdigest()


def test_the_known_faults_in_the_indian_prices_are_flagged():
    flags = survey(read_files([DATA / "stocks" / "india.parquet"], [])).flags
    others = [(flag.symbol, flag.kind, flag.first, flag.last) for flag in flags if flag.symbol != "INR=X"]
    assert others == [("GOLDBEES.NS", "spike", date(2019, 12, 19), date(2019, 12, 20))]
    assert sum(flag.sessions for flag in flags if (flag.symbol, flag.kind) == ("INR=X", "bars")) == 110


def test_the_index_membership_table():
    spells = read_membership((DATA / "stocks" / "sp500_ticker_start_end.csv").read_bytes(), "members.csv", [])
    assert len(spells) == 1230
    assert spells[0] == Spell("A", date(2000, 6, 5), None)
    assert spells[-2] == Spell("ZION", date(2001, 6, 25), date(2024, 3, 18))
