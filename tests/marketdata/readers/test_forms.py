"""One panel of prices, saved in every form that is read, always gives the same canonical bytes.

Each form is a function of a frame of closes, with dates down and symbols across.
"""

import hashlib
from decimal import Decimal
from functools import partial

import numpy as np
import pandas as pd
import pytest

from prereg.marketdata.bars import Request
from prereg.marketdata.canonical import canonical_sha256
from prereg.marketdata.readers.catalog import read_files

from support import SHARED, needs_shared

GERMAN = ["Jan", "Feb", "Mär", "Apr", "Mai", "Jun", "Jul", "Aug", "Sep", "Okt", "Nov", "Dez"]
SPANISH = ["ene", "feb", "mar", "abr", "may", "jun", "jul", "ago", "sept", "oct", "nov", "dic"]


def iso_date(day):
    return f"{day:%Y-%m-%d}"


def wide_text(frame, separator=",", write_date=iso_date, write_price=repr, write_heading=str, blank="", line_end="\n"):
    """Write a column for each symbol. With the defaults and sorted symbols, this is the canonical form."""
    rows = [[write_heading(name) for name in ("date", *frame)]]
    for day, prices in zip(frame.index, frame.to_numpy().tolist(), strict=True):
        cells = [blank if np.isnan(price) else write_price(price) for price in prices]
        rows.append([write_date(day), *cells])
    lines = []
    for row in rows:
        quoted = [f'"{cell}"' if separator in cell else cell for cell in row]
        lines.append(separator.join(quoted) + line_end)
    return "".join(lines)


def wide_form(**options):
    """Return the form that `wide_text` writes with these options."""
    return partial(wide_text, **options)


def date_form(pattern):
    """Return the wide form with its dates in this `strftime` pattern."""
    return wide_form(write_date=lambda day: day.strftime(pattern))


def grouped(price, thousands=",", point="."):
    """Write every digit of a price, with a mark between thousands."""
    return f"{Decimal(repr(price)):,}".translate({ord(","): thousands, ord("."): point})


def long_frame(frame, headings=("date", "symbol", "close")):
    """Return a row for each date and symbol that has a price."""
    return frame.stack().dropna().reset_index().set_axis(list(headings), axis=1)


def two_levels(frame):
    """Return the prices as yfinance gives them: as the adjusted close, beside a close that differs."""
    return pd.concat({"Adj Close": frame, "Close": frame * 2}, axis=1, names=["Price", "Ticker"])


def with_padded_quotes(frame):
    """Put a space before each quoted price. It is written with bars first, so that it is not quoted twice."""
    text = wide_text(frame, separator="|", write_price=lambda price: f' "{grouped(price)}"')
    return text.replace("|", ",")


def with_title_and_footer(frame):
    return f"Prices, daily\nAs of,2026-01-05\n\n{wide_text(frame)}\nTotal,12\nSaved 2026-01-05 by hand\n"


def with_row_of_units(frame):
    header, body = wide_text(frame).split("\n", 1)
    units = ",USD" * len(frame.columns)
    return f"{header}\n{units}\n{body}"


def in_japanese(frame):
    text = wide_text(frame, write_date=lambda day: f"{day.year}年{day.month}月{day.day}日")
    return text.replace("date", "日付")


TEXT_FORMS = {
    "clean": wide_text,
    # Separators and line ends
    "tabs": wide_form(separator="\t"),
    "bars": wide_form(separator="|"),
    "spaces": wide_form(separator="  ", blank="NaN"),
    "carriage returns": wide_form(line_end="\r"),
    "mark and CRLF": lambda frame: "\ufeff" + wide_text(frame, line_end="\r\n"),
    "empty rows": wide_form(line_end="\n\n,,\n"),
    "trailing separator": wide_form(line_end=",\n"),
    "separator line": lambda frame: "sep=;\n" + wide_text(frame, separator=";"),
    # Numbers
    "decimal commas": wide_form(separator=";", write_price=lambda price: repr(price).replace(".", ",")),
    "quoted decimal commas": wide_form(write_price=lambda price: grouped(price, ".", ",")),
    "dollars": wide_form(write_price=lambda price: f"${grouped(price)}"),
    "euros": wide_form(separator=";", write_price=lambda price: grouped(price, "\u202f", ",") + "\xa0€"),
    "francs": wide_form(separator=";", write_price=lambda price: "CHF " + grouped(price, "'")),
    "exponents": wide_form(write_price=lambda price: f"{price:.17E}"),
    "padding": wide_form(write_price=lambda price: f"  {price!r} ", write_heading=lambda name: f" {name} "),
    "padded quotes": with_padded_quotes,
    "null": wide_form(blank="null"),
    "not available": wide_form(blank="#N/A N/A"),
    # Headers, and the order of rows and columns
    "lower case": wide_form(write_heading=str.lower),
    "title and footer": with_title_and_footer,
    "units": with_row_of_units,
    "header again": lambda frame: wide_text(frame[:50]) + wide_text(frame[40:]),
    "newest first": lambda frame: wide_text(frame[::-1]),
    "shuffled": lambda frame: wide_text(frame.sample(frac=1, random_state=0).iloc[:, ::-1]),
    "row numbers": lambda frame: frame.reset_index().to_csv(),
    "remarks": lambda frame: frame.assign(Notes="checked").to_csv(),
    # Dates
    "day first": date_form("%d/%m/%Y"),
    "month first": date_form("%m/%d/%Y"),
    "dots": date_form("%d.%m.%y"),
    "two-digit year first": date_form("%y-%m-%d"),
    "compact": date_form("%Y%m%d"),
    "month names": date_form("%d-%b-%y"),
    "in full": date_form("%A, %B %d, %Y"),
    "Tokyo midnight": date_form("%Y-%m-%dT00:00:00+09:00"),
    "New York evening": date_form("%m/%d/%Y 11:30 PM"),
    "SAS": wide_form(write_date=lambda day: f"{day:%d%b%Y}:16:00:00".upper()),
    "Japanese": in_japanese,
    "German": wide_form(separator=";", write_date=lambda day: f"{day.day}. {GERMAN[day.month - 1]} {day.year}"),
    "Spanish": wide_form(write_date=lambda day: f"{day.day} de {SPANISH[day.month - 1]} de {day.year}"),
    # Layouts
    "long": lambda frame: long_frame(frame).to_csv(index=False),
    "long in French": lambda frame: long_frame(frame, ["Date", "Titre", "Clôture"]).to_csv(sep=";", decimal=","),
    "long in Finnish": lambda frame: long_frame(frame, ["Päivä", "Tunnus", "Päätös"]).to_csv(index=False),
    "fields over symbols": lambda frame: two_levels(frame).to_csv(),
    "symbols over fields": lambda frame: two_levels(frame).swaplevel(axis=1).to_csv(),
    "dates among the fields": lambda frame: two_levels(frame).reset_index().to_csv(index=False),
    "joined headings": lambda frame: frame.add_suffix(".Adjusted").join((frame * 2).add_suffix(".Close")).to_csv(),
}
"""Each returns a file's text."""


def save_folder(frame, path):
    """Save a file for each symbol, beside one that is not data."""
    path.mkdir()
    (path / "README.txt").write_text("Saved by hand.", "utf-8")
    for symbol, prices in frame.items():
        pd.DataFrame({"Close": prices * 2, "Adj Close": prices}).to_csv(path / f"{symbol}.csv")


def workbook_cell(price):
    """Return a price that needs seventeen digits as text, since openpyxl writes only sixteen."""
    if np.isnan(price) or float(f"{price:.16g}") == price:
        return price
    return repr(price)


def save_workbook(frame, path, **options):
    """Save the prices on a workbook's second sheet."""
    with pd.ExcelWriter(path, engine="openpyxl") as book:
        pd.DataFrame({"About": ["Closing prices"]}).to_excel(book, sheet_name="About")
        frame.map(workbook_cell).to_excel(book, sheet_name="Prices", **options)


def save_parquet_decimals(frame, path):
    frame.map(lambda price: Decimal(repr(price)), na_action="ignore").to_parquet(path)


FILE_FORMS = {
    "folder": save_folder,
    "workbook": lambda frame, path: save_workbook(frame, path, startrow=3, startcol=2),
    "workbook with merged cells": lambda frame, path: save_workbook(two_levels(frame), path),
    "Parquet": lambda frame, path: frame.to_parquet(path),
    "Parquet in Tokyo time": lambda frame, path: frame.tz_localize("Asia/Tokyo").rename_axis(None).to_parquet(path),
    "Parquet decimals": save_parquet_decimals,
    "long Parquet": lambda frame, path: long_frame(frame).astype({"symbol": "category"}).to_parquet(path),
    "Parquet with two levels": lambda frame, path: two_levels(frame).to_parquet(path),
    "Feather": lambda frame, path: frame.to_feather(path),
    "long Feather": lambda frame, path: long_frame(frame).astype({"symbol": "category"}).to_feather(path),
    "long Stata": lambda frame, path: long_frame(frame).to_stata(path, convert_dates={"date": "td"}),
    "Stata with labels": lambda frame, path: long_frame(frame).astype({"symbol": "category"}).to_stata(path),
    "gzip": lambda frame, path: frame.to_csv(path, compression="gzip"),
    "zip": lambda frame, path: frame.to_csv(path, compression="zip"),
}
"""Each saves a file or folder at a path."""


def awkward_prices():
    """Return random walks of very different sizes, with gaps, under symbols that look like other things."""
    days = pd.bdate_range("2023-11-01", periods=120, name="date")
    walks = np.exp(np.random.default_rng(1).normal(0, 0.02, (120, 5)).cumsum(axis=0))
    frame = pd.DataFrame(walks * [0.5, 20, 990, 12_000, 3e6], days, ["0050", "LOW", "NA", "OPEN", "TRUE"])
    frame.iloc[:3, 1] = np.nan
    frame.iloc[60, 2] = np.nan
    frame.iloc[-2:, 4] = np.nan
    return frame


@pytest.fixture(scope="module", params=["invented", pytest.param("sectors", marks=needs_shared)])
def frame(request):
    if request.param == "sectors":
        return pd.read_csv(SHARED / "data/etfs/us_sector_etfs.csv", index_col=0, parse_dates=True)
    return awkward_prices()


@pytest.fixture(scope="module")
def expected_sha256(frame):
    return hashlib.sha256(wide_text(frame.sort_index(axis=1)).encode()).hexdigest()


def sha256_as_read(path, frame):
    """Read the frame's symbols and dates from `path`, and hash their canonical form."""
    request = Request(tuple(frame), frame.index[0].date(), frame.index[-1].date())
    return canonical_sha256(read_files([path], []).select(request))


@pytest.mark.parametrize("form", TEXT_FORMS)
def test_every_text_form_gives_the_same_hash(frame, expected_sha256, form, tmp_path):
    path = tmp_path / "prices"
    path.write_bytes(TEXT_FORMS[form](frame).encode())
    assert sha256_as_read(path, frame) == expected_sha256


@pytest.mark.long
@pytest.mark.parametrize("form", FILE_FORMS)
def test_every_other_form_gives_the_same_hash(frame, expected_sha256, form, tmp_path):
    # pandas saves a workbook only under its own suffix.
    path = tmp_path / ("prices.xlsx" if "workbook" in form else "prices")
    FILE_FORMS[form](frame, path)
    assert sha256_as_read(path, frame) == expected_sha256
