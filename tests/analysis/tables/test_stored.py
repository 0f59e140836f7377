"""What the columns of a stored table are taken to hold, whichever release wrote it."""

import pytest

from prereg.analysis.sheet import Sheet
from prereg.analysis.tables.stored import StoredTable
from prereg.runner.results import Tables


def sheet_of(*lines):
    return Sheet.parse("\n".join(lines).encode())


def kinds(table):
    return {name: column.kind for name, column in table.columns.items()}


def test_a_known_table_keeps_its_keys_and_kinds_under_another_header():
    table = StoredTable.of("data_coverage", sheet_of("panel,symbol,rows_present,gaps", "main,7203,5,2"))
    assert table.keys == ("panel", "symbol")
    assert kinds(table) == {"panel": "text", "symbol": "text", "rows_present": "integer", "gaps": "mixed"}
    assert [column.is_number("7203") for column in table.columns.values()] == [False, False, True, True]


@pytest.mark.parametrize("name", ["retired", "seed_variant_metrics"])
def test_unknown_keys_are_the_leading_columns_that_tell_rows_apart(name):
    sheet = sheet_of("panel,strategy,cagr,input_sha256", "main,a,0.1,12", "main,b,0.2,12", "main,b,0.2,12")
    table = StoredTable.of(name, sheet)
    assert table.keys == ("panel", "strategy")
    assert table.columns["input_sha256"].kind == "digest"


def test_a_data_frame_keeps_text_that_looks_like_a_number_or_a_formula():
    sheet = Sheet(
        ("panel", "strategy", "seed", "asset", "fold", "chosen_parameters", "threshold"),
        (("NA", "s", "11", "0700", "1", "=1", "0.5"), ("NA", "s", "11", "7203", "2", "", "")),
    )
    frame = Tables({"fits": sheet})["fits"]
    assert frame.iloc[0].tolist() == ["NA", "s", "11", "0700", 1, "=1", 0.5]
    assert frame["chosen_parameters"][1] == ""
    assert frame["threshold"].isna().tolist() == [False, True]
