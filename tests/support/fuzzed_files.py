"""Damaged copies of the files that users give, for `support.fuzzing`."""

import gzip
import io
import json
import math
from datetime import date, datetime
from functools import partial

import numpy as np
import pandas as pd

from prereg.marketdata.bars import Request
from prereg.marketdata.datasets import DatasetRequest
from prereg.marketdata.readers.catalog import read_files
from prereg.marketdata.readers.datasets import read_dataset
from prereg.marketdata.readers.one_decision import read_one_decision
from prereg.protocol.spec.datasets import Availability, Dataset
from prereg.protocol.spec.reading import ReadSettings
from prereg.runner.live.given_weights import Offer

from support import walks
from support.damage import damaged_binary, damaged_bytes, damaged_document, with_damaged_member, zipped

WIDE = walks(end="2015-02-10").round(3)
LONG = WIDE.rename_axis(columns="symbol").stack().rename("close").reset_index()


def written(write, **options):
    """The bytes that one of pandas' writers gives."""
    write(file := io.BytesIO(), **options)
    return file.getvalue()


def stata(frame, version, **options):
    return written(frame.to_stata, version=version, write_index=False, time_stamp=datetime(2020, 1, 1), **options)


def read_closes(folder, symbol, settings, name, content, frequency="daily"):
    """Read a folder that for the moment holds this file too."""
    path = folder / name
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content)
    request = Request((symbol,), date(1900, 1, 1), date(2100, 1, 1), frequency=frequency)
    try:
        bars = read_files([folder], [settings]).select(request)
    finally:
        path.unlink()
    close = bars.fields["close"].dense()
    assert not (close <= 0).any() and not np.isinf(close).any()


def damaged_copies(read, originals, rng):
    """Yield `read`, a name and damaged content. `originals` are names, contents and ways of damaging them."""
    for name, content, _ in originals:
        read(name, content)
    while True:
        name, content, damage = rng.choice(originals)
        yield read, name, damage(content, rng)


def price_files(folder, rng):
    bars = WIDE.set_axis(["Open", "Close", "Adj Close"], axis=1).assign(Volume=1000)
    originals = [
        ("wide.csv", WIDE.to_csv().encode(), damaged_bytes),
        ("european.csv", WIDE.to_csv(sep=";", decimal=",", date_format="%d.%m.%Y").encode(), damaged_bytes),
        ("long.tsv", LONG.to_csv(sep="\t", index=False, date_format="%b %d, %Y").encode(), damaged_bytes),
        ("AAA.csv", bars.tz_localize("Asia/Tokyo").to_csv().encode(), damaged_bytes),
        ("wide.xlsx", written(WIDE.to_excel), damaged_bytes),
        ("long.parquet", LONG.to_parquet(), damaged_binary),
    ]
    return damaged_copies(partial(read_closes, folder, "AAA", ReadSettings()), originals, rng)


def packed_files(folder, rng):
    labelled = LONG.astype({"symbol": "category"})
    archive = zipped({f"{symbol}.csv": WIDE[symbol].rename("close").to_csv().encode() for symbol in WIDE})
    originals = [
        ("wide.csv.gz", gzip.compress(WIDE.to_csv().encode(), mtime=0), damaged_binary),
        ("symbols.zip", archive, damaged_binary),
        ("symbols.zip", archive, with_damaged_member),
        ("long.feather", written(LONG.to_feather, compression="uncompressed"), damaged_binary),
        ("labelled.feather", written(labelled.to_feather, compression="zstd"), damaged_binary),
        ("periods.feather", written(WIDE.to_period("D").reset_index().to_feather), damaged_binary),
        ("labelled.dta", stata(labelled, 114), damaged_binary),
        ("long.dta", stata(LONG, 118, convert_strl=["symbol"]), damaged_binary),
    ]
    return damaged_copies(partial(read_closes, folder, "AAA", ReadSettings()), originals, rng)


def partitioned_tables(folder, rng):
    (folder / "symbol=BBB").mkdir()
    WIDE["BBB"].rename("close").reset_index().to_parquet(folder / "symbol=BBB/part.parquet")
    part = WIDE["AAA"].rename("close").reset_index().to_parquet(compression=None)
    originals = [("symbol=AAA/part.parquet", part, damaged_binary)]
    return damaged_copies(partial(read_closes, folder, "AAA", ReadSettings()), originals, rng)


def crsp_files(folder, rng):
    returns = WIDE["AAA"].pct_change().round(6).to_numpy()
    common = {"PERMNO": 10001, "date": WIDE.index.strftime("%Y%m%d")}
    legacy = pd.DataFrame(common | {"PRC": -WIDE["AAA"], "RET": returns, "CFACPR": 1, "DLRET": np.nan, "VOL": 5})
    legacy.loc[legacy.index[-1], "DLRET"] = -0.4
    current = pd.DataFrame(common | {"DlyPrc": WIDE["AAA"], "DlyRet": returns, "DlyDelFlg": "N"})
    current.loc[current.index[-1], "DlyDelFlg"] = "Y"
    tables = [legacy, current.rename(columns={"date": "DlyCalDt"})]
    originals = [("crsp.csv", table.to_csv(index=False).encode(), damaged_bytes) for table in tables]
    return damaged_copies(partial(read_closes, folder, "10001", ReadSettings()), originals, rng)


def factor_files(folder, rng):
    """Kenneth French's layouts: prose, then a monthly table and an annual one, with commas or with spaces."""
    months = pd.period_range("2015-01", periods=24, freq="M").strftime("%Y%m")
    returns = np.random.default_rng(0).normal(0.5, 4, (24, 3)).round(2)
    monthly = pd.DataFrame(returns, months, ["Mkt-RF", "SMB", "RF"])
    annual = monthly[:2].set_axis(["2015", "2016"])
    layouts = [pd.DataFrame.to_csv, lambda table: table.to_string() + "\n"]
    texts = [f"Made up.\n\n{lay(monthly)}\n Annual Factors\n{lay(annual)}\nCopyright\n" for lay in layouts]
    originals = [("factors.txt", text.encode(), damaged_bytes) for text in texts]
    settings = ReadSettings(values="percent_returns", table=1)
    return damaged_copies(partial(read_closes, folder, "MKT-RF", settings, frequency="monthly"), originals, rng)


def datasets(folder, rng):
    long = LONG[:18].rename(columns={"close": "book"})
    filings = long.assign(sector="Energy", filed=long["date"] + pd.Timedelta(days=40))
    quarters = WIDE[:6].set_axis(pd.period_range("2015Q1", periods=6, freq="Q", name="quarter"))
    plain = {"kind": "per_symbol", "columns": ("book",), "available": Availability(after_months=3)}
    filed = plain | {
        "columns": ("book", "sector"),
        "text_columns": ("sector",),
        "available": Availability(column="filed"),
    }
    keys_by_name = {"plain": plain, "filed": filed, "common": plain | {"kind": "common", "columns": ("AAA", "BBB")}}
    originals = [
        ("plain", long.to_csv(index=False, sep=";", decimal=",").encode(), damaged_bytes),
        ("plain", quarters.to_csv().encode(), damaged_bytes),
        ("plain", quarters.to_parquet(compression=None), damaged_binary),
        ("filed", filings.to_csv(index=False).encode(), damaged_bytes),
        ("filed", stata(filings, 118), damaged_binary),
        ("common", quarters.asfreq("M").rename_axis("month").to_csv().encode(), damaged_bytes),
    ]

    def read(name, content):
        dataset = Dataset(file=name, expires_after_days=None, **keys_by_name[name])
        symbols = ("AAA", "BBB") if dataset.kind == "per_symbol" else ()
        request = DatasetRequest("firms", dataset, symbols, date(2030, 1, 1), {}, frozenset({"book", "AAA", "BBB"}))
        records = read_dataset(content, request, [])
        assert (records.available >= records.dates).all() and records.sha256
        assert not np.isinf(records.columns[dataset.columns[0]]).any()

    return damaged_copies(read, originals, rng)


def live_weights(folder, rng):
    weights = pd.Series({"AAA": 0.5, "BBB": 0.25, "CCC": 0.125})
    tape = pd.DataFrame([weights, weights], WIDE.index[:2])

    def damaged_json(content, rng):
        return json.dumps(damaged_document(json.loads(content), rng)).encode()

    originals = [
        ("pairs.csv", b"symbol,weight\nAAA,50%\nBBB,25%\nCash,25%\nTotal,100%\n", damaged_bytes),
        ("series.csv", weights.rename("2015-01-02").to_csv().encode(), damaged_bytes),
        ("row.csv", tape[:1].to_csv(index=False).encode(), damaged_bytes),
        ("tape.csv", tape.to_csv().encode(), damaged_bytes),
        ("series.parquet", weights.to_frame("weight").to_parquet(compression=None), damaged_binary),
        ("weights.json", weights.to_json().encode(), damaged_bytes),
        ("weights.json", weights.to_json().encode(), damaged_json),
    ]

    def read(name, content):
        decision = read_one_decision(content, name, [])
        assert all(map(math.isfinite, decision.weights.values()))
        assert Offer(name, decision).by_ticker(list(weights.index), max_gross=1).shape == (1, 3)

    return damaged_copies(read, originals, rng)


KINDS = (price_files, packed_files, partitioned_tables, crsp_files, factor_files, datasets, live_weights)
