"""Declaring a table, and the declarations against the tables that 0.1.0 stored."""

import pkgutil
import re
import zipfile
from dataclasses import dataclass, make_dataclass
from datetime import date
from importlib import import_module
from pathlib import PurePosixPath
from types import SimpleNamespace

import pytest

from prereg.analysis import tables
from prereg.analysis.sheet import NUMBER, Sheet
from prereg.analysis.tables import catalog
from prereg.analysis.tables.columns import Column, Digest, DrawnNumber
from prereg.analysis.tables.spec import STAMPS, Description, LedgerTable, table

from support import ROOT

CELL_OF_KIND = {
    "integer": r"-?\d+",
    "number": NUMBER.pattern,
    "date": r"\d{4}-\d\d(-\d\d)?",
    "time": r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\dZ",
    "digest": r"[0-9a-f]{64}",
    "text": r"(?s).*",
    "mixed": r"[\w.:-]+",
}


@dataclass(frozen=True)
class Interval:
    lower: DrawnNumber
    upper: DrawnNumber


@dataclass(frozen=True)
class ExampleRow:
    symbol: str
    first: date | None
    interval: Interval
    count: int
    sha256: Digest


@table(ExampleRow, keys=("symbol",), stage="prices", version=3)
def example(analysis):
    """One row,
    for a test."""
    yield ExampleRow("7203", None, Interval(-0.0, 1 / 3), 5, "ab")


def test_a_row_dataclass_gives_the_typed_columns_and_the_cells(monkeypatch):
    assert (example.name, example.about, example.version) == ("example", "One row, for a test.", 3)
    assert example.key_columns == ("panel", "symbol")
    assert example.columns == ("panel", "symbol", "first", "lower", "upper", "count", "sha256", *STAMPS)
    assert list(example.typed_columns.values())[1:-3] == [
        Column("symbol", "text"),
        Column("first", "date"),
        Column("lower", "number", drawn=True),
        Column("upper", "number", drawn=True),
        Column("count", "integer"),
        Column("sha256", "digest"),
    ]
    monkeypatch.setitem(catalog.TABLES, "example", example)
    monkeypatch.setattr(catalog, "stamps", lambda run: ("p", "i", "registered"))
    sheets = catalog.panel_sheets(
        SimpleNamespace(
            run=SimpleNamespace(name="main", evidence="registered", evidence_of=lambda _: "registered"), protocol=None
        ),
        ["example"],
    )
    assert sheets["example"].rows == (("main", "7203", "", "0", "0.333333333333", "5", "ab", "p", "i", "registered"),)


def ledger_table(**field_types):
    row_type = make_dataclass("Row", list(field_types.items()))
    return LedgerTable(name="example", about="", row_type=row_type, keys=(), version=1, even_if_empty=True)


def test_a_row_may_have_one_field():
    declared = ledger_table(word=str)
    assert declared.sheet([declared.row_type("abc")]) == Sheet(("word",), (("abc",),))


@pytest.mark.parametrize("field_type", [bytes, bool, list[int], tuple[str], int | str])
def test_a_field_of_no_kind_is_refused(field_type):
    with pytest.raises(TypeError, match="The column odd has the type"):
        _ = ledger_table(odd=field_type).columns


def test_every_declared_table_is_registered():
    for found in pkgutil.iter_modules(tables.__path__):
        for value in vars(import_module(f"{tables.__name__}.{found.name}")).values():
            if isinstance(value, Description):
                assert catalog.DESCRIPTIONS[value.name] is value


@pytest.mark.parametrize("description", catalog.DESCRIPTIONS.values(), ids=catalog.DESCRIPTIONS)
def test_a_table_starts_with_its_keys_ends_with_the_stamps_and_marks_its_drawn_columns(description):
    assert description.about
    assert description.columns[: len(description.key_columns)] == description.key_columns
    assert description.columns[-len(STAMPS) :] == STAMPS
    for column in description.typed_columns.values():
        assert column.drawn == ("_ci_95_" in column.name or column.name == "undefined_sharpe_draws")


def stored_sheets():
    for path in sorted((ROOT / "tests/fixtures/0.1.0").glob("*/*.zip")):
        with zipfile.ZipFile(path) as archive:
            for name in archive.namelist():
                if "/data/tables/" in name and name.endswith(".csv"):
                    yield PurePosixPath(name).stem, Sheet.parse(archive.read(name))


def test_a_table_of_version_1_has_the_header_and_the_kinds_of_cell_that_were_released():
    with_rows = set()
    for name, sheet in stored_sheets():
        if sheet.rows:
            with_rows.add(name)
        description = catalog.DESCRIPTIONS[name]
        if description.version > 1:
            continue
        assert sheet.columns == description.columns
        for column in description.typed_columns.values():
            for cell in filter(None, sheet.column(column.name)):
                assert re.fullmatch(CELL_OF_KIND[column.kind], cell), (name, column, cell)
    assert len(with_rows) == 30
