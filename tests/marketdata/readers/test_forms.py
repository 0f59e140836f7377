"""One panel, rewritten in every form that is read, always gives the same canonical bytes."""

import hashlib
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest

from prereg.marketdata.bars import Request
from prereg.marketdata.canonical import canonical_sha256
from prereg.marketdata.readers.catalog import read_files

from support import SHARED, needs_shared

GERMAN = ["Jan", "Feb", "Mär", "Apr", "Mai", "Jun", "Jul", "Aug", "Sep", "Okt", "Nov", "Dez"]
SPANISH = ["ene", "feb", "mar", "abr", "may", "jun", "jul", "ago", "sept", "oct", "nov", "dic"]


def text(frame, sep=",", day=lambda d: f"{d:%Y-%m-%d}", number=repr, heading=str, blank="", end="\n"):
    rows = [[heading(name) for name in ("date", *frame)]]
    for when, prices in zip(frame.index, frame.to_numpy().tolist(), strict=True):
        rows.append([day(when), *(blank if np.isnan(price) else number(price) for price in prices)])
    return "".join(sep.join(f'"{cell}"' if sep in cell else cell for cell in row) + end for row in rows)


def grouped(price, thousands=",", point="."):
    return f"{Decimal(repr(price)):,}".translate({ord(","): thousands, ord("."): point})


def long(frame):
    return frame.stack().dropna().rename("close").rename_axis(["date", "symbol"]).reset_index()


def two_levels(frame):
    return pd.concat({"Adj Close": frame, "Close": frame * 2}, axis=1, names=["Price", "Ticker"])


def dated(pattern):
    return lambda frame: text(frame, day=lambda day: day.strftime(pattern))


TEXT_FORMS = {
    "clean": text,
    "tabs": lambda f: text(f, "\t"),
    "bars": lambda f: text(f, "|"),
    "carriage returns": lambda f: text(f, end="\r"),
    "mark and CRLF": lambda f: "\ufeff" + text(f, end="\r\n"),
    "decimal commas": lambda f: text(f, ";", number=lambda p: repr(p).replace(".", ",")),
    "quoted decimal commas": lambda f: text(f, number=lambda p: grouped(p, ".", ",")),
    "dollars": lambda f: text(f, number=lambda p: f"${grouped(p)}"),
    "euros": lambda f: text(f, ";", number=lambda p: grouped(p, "\u202f", ",") + "\xa0€"),
    "francs": lambda f: text(f, ";", number=lambda p: "CHF " + grouped(p, "'")),
    "exponents": lambda f: text(f, number=lambda p: f"{p:.17E}"),
    "lower case": lambda f: text(f, heading=str.lower),
    "padding": lambda f: text(f, number=lambda p: f"  {p!r} ", heading=lambda name: f" {name} "),
    "padded quotes": lambda f: text(f, "|", number=lambda p: f' "{grouped(p)}"').replace("|", ","),
    "SAS": lambda f: text(f, day=lambda d: f"{d:%d%b%Y}:16:00:00".upper()),
    "null": lambda f: text(f, blank="null"),
    "not available": lambda f: text(f, blank="#N/A N/A"),
    "empty rows": lambda f: text(f, end="\n\n,,\n"),
    "trailing separator": lambda f: text(f, end=",\n"),
    "title and footer": lambda f: f"Prices, daily\nAs of,2026-01-05\n\n{text(f)}\nTotal,12\nSaved 2026-01-05 by hand\n",
    "separator line": lambda f: "sep=;\n" + text(f, ";"),
    "units": lambda f: text(f).replace("\n", "\n" + ",USD" * f.shape[1] + "\n", 1),
    "header again": lambda f: text(f[:50]) + text(f[40:]),
    "newest first": lambda f: text(f[::-1]),
    "shuffled": lambda f: text(f.sample(frac=1, random_state=0).iloc[:, ::-1]),
    "row numbers": lambda f: f.reset_index().to_csv(),
    "remarks": lambda f: f.assign(Notes="checked").to_csv(),
    "day first": dated("%d/%m/%Y"),
    "month first": dated("%m/%d/%Y"),
    "dots": dated("%d.%m.%y"),
    "two-digit year first": dated("%y-%m-%d"),
    "compact": dated("%Y%m%d"),
    "month names": dated("%d-%b-%y"),
    "in full": dated("%A, %B %d, %Y"),
    "Tokyo midnight": dated("%Y-%m-%dT00:00:00+09:00"),
    "New York evening": dated("%m/%d/%Y 11:30 PM"),
    "Japanese": lambda f: text(f, day=lambda d: f"{d.year}年{d.month}月{d.day}日").replace("date", "日付"),
    "German": lambda f: text(f, ";", day=lambda d: f"{d.day}. {GERMAN[d.month - 1]} {d.year}"),
    "Spanish": lambda f: text(f, day=lambda d: f"{d.day} de {SPANISH[d.month - 1]} de {d.year}"),
    "long": lambda f: long(f).to_csv(index=False),
    "long in French": lambda f: long(f).set_axis(["Date", "Titre", "Clôture"], axis=1).to_csv(sep=";", decimal=","),
    "long in Finnish": lambda f: long(f).set_axis(["Päivä", "Tunnus", "Päätös"], axis=1).to_csv(index=False),
    "fields over symbols": lambda f: two_levels(f).to_csv(),
    "symbols over fields": lambda f: two_levels(f).swaplevel(axis=1).to_csv(),
    "dates among the fields": lambda f: two_levels(f).reset_index().to_csv(index=False),
    "joined headings": lambda f: f.add_suffix(".Adjusted").join((f * 2).add_suffix(".Close")).to_csv(),
}


def folder(frame, path):
    path.mkdir()
    (path / "README.txt").write_text("Saved by hand.", "utf-8")
    for symbol, prices in frame.items():
        pd.DataFrame({"Close": prices * 2, "Adj Close": prices}).to_csv(path / f"{symbol}.csv")


def workbook(frame, path, **options):
    # openpyxl writes sixteen digits, so a price that needs seventeen goes in as text.
    cells = frame.map(lambda price: price if np.isnan(price) or float(f"{price:.16g}") == price else repr(price))
    with pd.ExcelWriter(path, engine="openpyxl") as book:
        pd.DataFrame({"About": ["Closing prices"]}).to_excel(book, sheet_name="About")
        cells.to_excel(book, sheet_name="Prices", **options)


FILE_FORMS = {
    "folder": folder,
    "workbook": lambda f, path: workbook(f, path, startrow=3, startcol=2),
    "workbook with merged cells": lambda f, path: workbook(two_levels(f), path),
    "Parquet": lambda f, path: f.to_parquet(path),
    "Parquet in Tokyo time": lambda f, path: f.tz_localize("Asia/Tokyo").rename_axis(None).to_parquet(path),
    "Parquet decimals": lambda f, path: f.map(lambda p: Decimal(repr(p)), na_action="ignore").to_parquet(path),
    "long Parquet": lambda f, path: long(f).astype({"symbol": "category"}).to_parquet(path),
    "Parquet with two levels": lambda f, path: two_levels(f).to_parquet(path),
}


@pytest.fixture(scope="module", params=["invented", pytest.param("sectors", marks=needs_shared)])
def panel(request):
    if request.param == "sectors":
        frame = pd.read_csv(SHARED / "data/etfs/us_sector_etfs.csv", index_col=0, parse_dates=True)
    else:
        days = pd.bdate_range("2023-11-01", periods=120, name="date")
        walks = np.exp(np.random.default_rng(1).normal(0, 0.02, (120, 5)).cumsum(0)) * [0.5, 20, 990, 12_000, 3e6]
        frame = pd.DataFrame(walks, days, ["0050", "LOW", "NA", "OPEN", "TRUE"])
        frame.iloc[:3, 1] = frame.iloc[60, 2] = frame.iloc[-2:, 4] = np.nan
    return frame, hashlib.sha256(text(frame.sort_index(axis=1)).encode()).hexdigest()


@pytest.mark.parametrize("form", [*TEXT_FORMS, *FILE_FORMS])
def test_every_form_gives_the_same_hash(panel, form, tmp_path):
    frame, expected = panel
    path = tmp_path / "prices.xlsx" if "workbook" in form else tmp_path / "prices"
    if form in TEXT_FORMS:
        path.write_bytes(TEXT_FORMS[form](frame).encode())
    else:
        FILE_FORMS[form](frame, path)
    request = Request(tuple(frame), frame.index[0].date(), frame.index[-1].date())
    assert canonical_sha256(read_files([path], []).select(request)) == expected
