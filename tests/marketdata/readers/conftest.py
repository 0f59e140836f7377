"""Fixtures that read small files written on one line, with ` / ` between their rows."""

from datetime import date

import pytest

from prereg.marketdata.bars import Request
from prereg.marketdata.readers.catalog import read_files
from prereg.protocol.spec.reading import ReadSettings


def file_bytes(content):
    """Return bytes as they are, and text with each ` / ` as a line end."""
    if isinstance(content, bytes):
        return content
    return content.replace(" / ", "\n").encode()


@pytest.fixture
def read(tmp_path):
    """A function that saves `content` as A.csv in `tmp_path`, reads the folder, and returns the requested bars.

    `other_files` maps further names to their content. Remaining keywords are those of `ReadSettings`.
    """

    def read_bars(
        content,
        symbols=("A",),
        fields=("close",),
        *,
        rates=(),
        start=date(1900, 1, 1),
        end=date(2100, 1, 1),
        other_files=(),
        **settings,
    ):
        files = {"A.csv": content, **dict(other_files)}
        for name, file_content in files.items():
            (tmp_path / name).write_bytes(file_bytes(file_content))
        catalog = read_files([tmp_path], [ReadSettings(**settings)], tuple(rates))
        return catalog.select(Request(tuple(symbols), start, end, fields, tuple(rates)))

    return read_bars


@pytest.fixture
def read_with():
    """A function that gives `content` and settings to `read_weights` or `read_membership`, and returns the result."""

    def read_table(reader, content, **settings):
        return reader(file_bytes(content), "table.csv", [ReadSettings(**settings)])

    return read_table
