"""Choosing a workbook's sheet, and reading its cells."""

import io
import struct
import zipfile
from datetime import date, timedelta

import openpyxl
import pytest

from prereg.marketdata.readers.weights import read_weights
from prereg.protocol.errors import DataError


def test_a_workbook_with_two_tables_needs_its_sheet_named(read):
    book = openpyxl.Workbook()
    for title, price in (("old", 1), ("new", 141.264), ("broken", "#DIV/0!")):
        sheet = book.create_sheet(title)
        sheet.append(["date", "A"])
        sheet.append([date(2024, 1, 2), price])
        sheet.append([date(2024, 1, 3), "1,5"])
    saved = io.BytesIO()
    book.save(saved)
    content = saved.getvalue()

    with pytest.raises(DataError, match=r"(?s)'old', 'new'.*--sheet"):
        read(content)
    with pytest.raises(DataError, match="Did you mean 'new'"):
        read(content, sheet="nev")
    with pytest.raises(DataError, match=r"row 2.*#DIV/0!"):
        read(content, sheet="broken")
    assert read(content, sheet="new").fields["close"].dense()[:, 0].tolist() == [141.264, 1.5]


def zipped(parts):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        for name, content in parts.items():
            archive.writestr(name, content)
    return file.getvalue()


def ods(*, rows_apart=1, columns_apart=1):
    """Two prices, and a note that far below and to the right. It is padded with blanks as LibreOffice pads."""

    def blank(count):
        return f'<table:table-cell table:number-columns-repeated="{count}"/>'

    def text(value):
        return f'<table:table-cell office:value-type="string"><text:p>{value}</text:p></table:table-cell>'

    def row(cells, count=1):
        return f'<table:table-row table:number-rows-repeated="{count}">{cells}</table:table-row>'

    rows = [row(text("date") + text("A") + blank(16_382))]
    for day, price in (("2024-01-02", 141.264), ("2024-01-03", 1.5)):
        cells = f'<table:table-cell office:value-type="date" office:date-value="{day}"/>'
        rows.append(row(f'{cells}<table:table-cell office:value-type="float" office:value="{price}"/>'))
    rows += [row(blank(1), rows_apart), row(blank(columns_apart) + text("Note")), row(blank(16_384), 1_000_000)]
    sheet = f'<table:table table:name="S">{"".join(rows)}</table:table>'
    return zipped(
        {
            "mimetype": "application/vnd.oasis.opendocument.spreadsheet",
            "META-INF/manifest.xml": "<manifest:manifest/>",
            "content.xml": f"<office:document-content>{sheet}</office:document-content>",
        }
    )


def xlsb(*, rows_apart=1, columns_apart=1):
    """The same table in the records of [MS-XLSB], with its dates as text."""

    def record(kind, body=b""):
        head = bytes([kind]) if kind < 0x80 else bytes([kind & 0x7F | 0x80, kind >> 7])
        return head + bytes([len(body)]) + body

    def string(text):
        return struct.pack("<I", len(text)) + text.encode("utf-16-le")

    def cell(column, value):
        place = struct.pack("<II", column, 0)
        return (
            record(6, place + string(value)) if isinstance(value, str) else record(5, place + struct.pack("<d", value))
        )

    sheet = record(0x81) + record(0x94, bytes(16)) + record(0x91)
    for index, (first, second) in enumerate([("date", "A"), ("2024-01-02", 141.264), ("2024-01-03", 1.5)]):
        sheet += record(0, struct.pack("<I21x", index)) + cell(0, first) + cell(1, second)
    sheet += record(0, struct.pack("<I21x", 3 + rows_apart)) + cell(columns_apart, "Note") + record(0x92) + record(0x82)
    listing = record(0x9C, struct.pack("<II", 0, 1) + string("rId1") + string("S"))
    kind = "http://schemas.openxmlformats.org/officeDocument/2006/relationships"
    relation = '<Relationships><Relationship Id="rId1" Type="{}" Target="{}"/></Relationships>'
    return zipped(
        {
            "[Content_Types].xml": "<Types/>",
            "_rels/.rels": relation.format(f"{kind}/officeDocument", "xl/workbook.bin"),
            "xl/workbook.bin": record(0x83) + record(0x8F) + listing + record(0x90) + record(0x9D) + record(0x84),
            "xl/_rels/workbook.bin.rels": relation.format(f"{kind}/worksheet", "worksheets/sheet1.bin"),
            "xl/worksheets/sheet1.bin": sheet,
        }
    )


@pytest.mark.parametrize("workbook", [ods, xlsb])
def test_other_workbooks_are_read_within_the_same_limit(read, workbook):
    assert read(workbook()).fields["close"].dense()[:, 0].tolist() == [141.264, 1.5]
    with pytest.raises(DataError, match="cells in one sheet; the limit"):
        read(workbook(rows_apart=1_000_000, columns_apart=16_000))


@pytest.mark.parametrize(("workbook", "part"), [(ods, "content.xml"), (xlsb, "xl/worksheets/sheet1.bin")])
def test_a_sheet_that_is_cut_short_is_refused(read, workbook, part):
    with zipfile.ZipFile(io.BytesIO(workbook())) as archive:
        parts = {name: archive.read(name) for name in archive.namelist()}
    for length in range(1, len(parts[part]) - 6, 7):
        with pytest.raises(DataError, match="be read"):
            read(zipped(parts | {part: parts[part][:length]}))


def shown_as_percent(heading, fractions):
    """Return a workbook with a daily column that Excel shows as 60.00%, and stores as 0.6."""
    book = openpyxl.Workbook()
    book.active.append(["date", heading])
    for row, fraction in enumerate(fractions, start=2):
        book.active.append([date(2024, 1, 1) + timedelta(days=row), fraction])
        book.active.cell(row, 2).number_format = "0.00%"
    saved = io.BytesIO()
    book.save(saved)
    return saved.getvalue()


def test_weights_that_are_shown_as_percent_are_not_divided_again(read_with):
    with pytest.raises(DataError, match=r"(?s)at most 0.6% of the account.*take the % out of the heading"):
        read_with(read_weights, shown_as_percent("A (%)", [0.6, 0.4]))
    assert read_with(read_weights, shown_as_percent("A", [0.6, 0.4])).values.tolist() == [[0.6], [0.4]]
    assert read_with(read_weights, "date,A (%) / 2024-01-02,0.5%").values.tolist() == [[0.005]]
    assert read_with(read_weights, "date,A (%) / 2024-01-02,0").values.tolist() == [[0.0]]


def test_daily_returns_that_are_shown_as_percent_are_not_divided_again(read):
    content = shown_as_percent("A", [0.012, -0.01] * 15)
    with pytest.raises(DataError, match="They look like fractions"):
        read(content, values="percent_returns")
    assert read(content, values="returns").fields["close"].dense()[0, 0] == pytest.approx(1.012)

    quiet_fund = shown_as_percent("A", [0.1, -0.08] * 15)
    assert read(quiet_fund, values="percent_returns").fields["close"].dense()[0, 0] == pytest.approx(1.001)
