"""A format that is not read is named, and a damaged file gets an error and never a crash."""

import bz2
import gzip
import io
import lzma
import pickle
import sqlite3
import tarfile
import zipfile
from contextlib import suppress

import numpy as np
import pytest

from prereg.marketdata.readers.catalog import read_files
from prereg.protocol.errors import DataError

from support import walks

CSV = b"date,A\n2024-01-02,1\n"


def written_by(write):
    file = io.BytesIO()
    write(file)
    return file.getvalue()


def zipped(*names):
    def write(file):
        with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
            for name in names:
                archive.writestr(name, CSV)

    return written_by(write)


def write_tar(file):
    with tarfile.open(fileobj=file, mode="w:gz") as archive:
        archive.addfile(tarfile.TarInfo("A.csv"))


def sqlite_database():
    connection = sqlite3.connect(":memory:")
    connection.execute("create table prices (close)")
    content = connection.serialize()
    connection.close()
    return content


UNREAD = {
    "xls": b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1",
    "SAS": bytes(12) + b"\xc2\xea\x81\x60\xb3\x14",
    "SPSS": b"$FL2@(#) IBM SPSS",
    "RDS": gzip.compress(b"X\n\x00\x00\x00\x03\x00\x04"),
    "HDF5": b"\x89HDF\r\n\x1a\n",
    "pickle": pickle.dumps([1]),
    "NumPy": written_by(lambda file: np.save(file, [1])),
    "SQLite": sqlite_database(),
    "JSON": b'[\n {"date": "2024-01-02", "A": 1}]',
    "PDF": b"%PDF-1.7",
    "HTML": b"\n<!DOCTYPE html><title>Too many requests</title>",
    "7z": b"7z\xbc\xaf\x27\x1c",
    "RAR": b"Rar!\x1a\x07\x01\x00",
    "tar": written_by(write_tar),
    "bz2": bz2.compress(CSV),
    "xz": lzma.compress(CSV),
    "Git LFS": b"version https://git-lfs.github.com/spec/v1\n",
}


@pytest.mark.parametrize("name", UNREAD)
def test_a_format_that_is_not_read_is_named_by_its_content(read, name):
    with pytest.raises(DataError, match=rf"A\.csv is .*{name}.*, a format that is not read"):
        read(UNREAD[name])


def test_a_folder_of_such_files_is_refused_by_their_names(tmp_path):
    (tmp_path / "A.sas7bdat").write_bytes(b"")
    with pytest.raises(DataError, match=r"(?s)SAS data set.*read_sas"):
        read_files([tmp_path], [])


@pytest.mark.parametrize("first_heading", ["ORC", "<DATE>", "{date}", "[date]", "BZh", "X"])
def test_text_is_not_taken_for_another_format(read, first_heading):
    assert len(read(f"{first_heading}\tA / 2024-01-02\t1").dates) == 1


PRICES = walks(["A"], end="2015-01-31").reset_index().assign(note="text")
SOUND = {
    "gzip": gzip.compress(CSV),
    "zip": zipped("A.csv", "B.csv"),
    "Feather": written_by(lambda file: PRICES.to_feather(file, compression="uncompressed")),
    "Stata 114": written_by(lambda file: PRICES.to_stata(file, time_stamp=PRICES["date"][0])),
    "Stata 118": written_by(lambda file: PRICES.to_stata(file, time_stamp=PRICES["date"][0], version=118)),
}


@pytest.mark.long
@pytest.mark.filterwarnings("ignore::UnicodeWarning")
@pytest.mark.parametrize("name", SOUND)
def test_a_damaged_file_never_crashes(read, name):
    content = SOUND[name]
    with pytest.raises(DataError):
        read(content[: len(content) * 3 // 4])
    random = np.random.default_rng(0)
    for position in random.integers(len(content), size=100):
        damaged = bytearray(content)
        damaged[position] = random.integers(256)
        with suppress(DataError):
            read(bytes(damaged))
