"""Archives and partitioned tables: which tables they hold, what those are called, and what is hashed."""

import gzip
import hashlib
import io
import tracemalloc
import zipfile
from dataclasses import replace
from datetime import date

import pandas as pd
import pytest

from prereg.marketdata import limits
from prereg.marketdata.bars import Request
from prereg.marketdata.readers.catalog import read_files
from prereg.marketdata.readers.formats.archives import gunzip
from prereg.marketdata.readers.membership import read_membership
from prereg.marketdata.readers.weights import read_weights
from prereg.protocol.errors import DataError
from prereg.protocol.ledger.events import SourceFile
from prereg.protocol.spec.reading import ReadSettings
from prereg.runner import inspect

from support import walks

CLOSE = b"date,close\n2024-01-02,1.5\n"


def zipped(files, method=zipfile.ZIP_DEFLATED):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", method) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return file.getvalue()


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("AAA.csv.gz", gzip.compress(CLOSE)),
        ("AAA.GZ", gzip.compress(CLOSE[:15]) + gzip.compress(CLOSE[15:])),
        ("AAA.csv.gz", CLOSE),
        ("download.zip", zipped({"AAA.csv": CLOSE, "__MACOSX/._AAA.csv": b"\0\5", ".DS_Store": b"\0", "empty/": b""})),
        ("all.zip", zipped({"us/AAA.txt": CLOSE, "README.txt": b"Hello", "m.csv": b"symbol,added,removed\nAAA,,"})),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_packed_file_names_its_symbol_and_is_hashed_as_it_lies(name, content, tmp_path):
    (tmp_path / name).write_bytes(content)
    for path in (tmp_path, tmp_path / name):
        catalog = read_files([path], [])
        request = Request(("AAA",), date(2024, 1, 1), date(2024, 2, 1))
        assert catalog.select(request).fields["close"].dense().tolist() == [[1.5]]
        assert catalog.sources(request) == (
            SourceFile(name=name, sha256=hashlib.sha256(content).hexdigest(), column="close"),
        )


@pytest.mark.parametrize("pattern", ["b3.zip", "A.csv", "b3.zip/2024/*"])
def test_settings_apply_by_the_name_of_an_archive_or_of_its_file(pattern, tmp_path):
    (tmp_path / "b3.zip").write_bytes(zipped({"2024/A.csv": b"date,close\n01/02/2024,1"}))
    (file,) = read_files([tmp_path], [ReadSettings(files=pattern, date_order="dmy")]).files
    assert str(file.series[0].dates[0]) == "2024-02-01"


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (zipped({"A.csv": CLOSE, "B.csv": CLOSE + b"x,2"}), r"p\.zip/B\.csv, row 3"),
        (zipped({"A.csv.gz": gzip.compress(CLOSE)}), "compressed twice"),
        (zipped({"A.zip": zipped({"A.csv": CLOSE})}), "compressed twice"),
        (gzip.compress(gzip.compress(CLOSE)), "compressed twice"),
        (zipped({"A.csv": CLOSE}, zipfile.ZIP_BZIP2), "another method"),
        (zipped({"A.xls": b"", "B.xls": b""}), r"p\.zip/A\.xls is .*Excel"),
        (zipped({}), "holds no file"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_faulty_archive_is_refused(content, message, tmp_path):
    (tmp_path / "p.zip").write_bytes(content)
    with pytest.raises(DataError, match=message):
        read_files([tmp_path / "p.zip"], [])


@pytest.mark.parametrize(
    ("limit", "content"),
    [
        ("GZIP_BYTES", gzip.compress(CLOSE)),
        ("ZIP_BYTES", zipped({"A.csv": CLOSE})),
        ("ZIP_FILES", zipped({"A": "", "B": ""})),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_unpacking_stops_at_its_limits(read, limit, content, monkeypatch):
    monkeypatch.setattr(limits, limit, replace(getattr(limits, limit), most=1))
    with pytest.raises(DataError, match="the limit is 1"):
        read(content)


@pytest.mark.parametrize("parts", [1, 64])
def test_a_small_gzip_file_that_holds_too_much_is_refused_without_keeping_it(read, parts, monkeypatch):
    monkeypatch.setattr(limits, "GZIP_BYTES", replace(limits.GZIP_BYTES, most=2**26 - 1))
    content = gzip.compress(bytes(2**26 // parts)) * parts
    tracemalloc.start()
    with pytest.raises(DataError, match="once unpacked"):
        read(content)
    _, peak_bytes = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak_bytes < 2**25


def test_a_gzip_file_that_is_packed_unusually_well_is_read_whole():
    content = bytes(10_000_000) + b"end"
    assert gunzip(gzip.compress(content), "A.gz") == content


def test_a_stray_file_in_a_folder_is_refused_with_a_way_out(read):
    with pytest.raises(DataError, match=r"(?s)old\.zip/firms\.csv.*not meant as prices, move it"):
        read(CLOSE, other_files={"old.zip": zipped({"firms.csv": b"firm,sector\nA,Energy"})})


def test_a_tape_or_a_membership_table_may_be_packed_alone(read_with):
    tape = b"date,A\n2024-01-31,0.5"
    assert read_with(read_weights, gzip.compress(tape)).values.tolist() == [[0.5]]
    assert read_with(read_membership, zipped({"m.csv": b"symbol,added,removed\nA,,"}))[0].symbol == "A"
    with pytest.raises(DataError, match="where one table is needed"):
        read_with(read_weights, zipped({"a.csv": tape, "b.csv": tape}))


WIDE = walks(["0050", "BRK/B", "NA", "^GSPC"], end="2015-02-10").rename_axis(columns="symbol")
LONG = WIDE.stack().reset_index(name="close")
DAYS = LONG["date"].dt


@pytest.mark.parametrize(
    ("frame", "keys"),
    [
        (LONG, ["symbol"]),
        (LONG, ["date"]),
        (LONG.assign(date=DAYS.date), ["date", "symbol"]),
        (LONG.assign(date=DAYS.tz_localize("Asia/Tokyo")), ["symbol"]),
        (LONG.assign(month=DAYS.month, venue="X"), ["venue", "month"]),
        (LONG.assign(year=DAYS.year, month=DAYS.month, day=DAYS.day), ["year", "month", "day"]),
        (LONG.assign(year=DAYS.year, month=DAYS.month, day=DAYS.day).drop(columns="date"), ["year", "month", "day"]),
        (WIDE.assign(month=WIDE.index.month), ["month"]),
        (WIDE.reset_index(), ["date"]),
    ],
    ids=lambda value: "/".join(value) if isinstance(value, list) else "",
)
def test_a_partitioned_table_is_read_as_the_whole_one(frame, keys, tmp_path):
    folder = tmp_path / "prices"
    frame.to_parquet(folder, partition_cols=keys)
    (folder / "_SUCCESS").touch()
    parts = {str(path.relative_to(tmp_path)): path.read_bytes() for path in folder.rglob("*.parquet")}
    (tmp_path / "all.zip").write_bytes(zipped(parts))
    for path in (folder, tmp_path / "all.zip"):
        close = inspect(path).close
        assert list(close) == list(WIDE)
        assert close.index.tolist() == WIDE.index.tolist()
        assert close.to_numpy().tolist() == WIDE.to_numpy().tolist()


def test_folders_above_the_given_path_are_no_partitions(tmp_path):
    folder = tmp_path / "symbol=B"
    folder.mkdir()
    pd.read_csv(io.BytesIO(CLOSE)).to_parquet(folder / "A.parquet")
    assert list(inspect(folder).close) == list(inspect(folder / "A.parquet").close) == ["A"]


def test_files_of_two_securities_that_differ_in_case_are_not_joined(tmp_path):
    (tmp_path / "p.zip").write_bytes(zipped({"XPC.csv": CLOSE, "XpC.csv": b"date,close\n2024-01-03,25\n"}))
    (tmp_path / "xpc.csv").write_bytes(b"date,close\n2024-01-04,1.6\n")
    assert inspect(tmp_path).close["XPC"].dropna().tolist() == [1.5, 1.6]
