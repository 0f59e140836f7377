"""Nothing after `data.development.end` reaches anything that `develop` says, returns or writes."""

import functools
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from prereg.runner import PreregError, Watcher

from support import walks
from support.developing import MOMENTUM, developing_study
from support.lifecycle import Calendar

END = "2015-09-30"
PRICES = walks(("AAA", "BBB", "CCC", "DDD"), end="2015-12-31").round(4)
PRICES.loc["2015-05-01":"2015-06-15", "BBB"] = PRICES.loc["2015-05-01", "BBB"]  # A flag.
PRICES.loc["2015-08-01":"2015-09-30", "DDD"] = np.nan  # A delisting, unless later prices are seen.
LATER_DAYS = [f"{day:%Y-%m-%d}" for day in PRICES.loc["2015-10-01":].index]
SYMBOLS = st.sampled_from([*PRICES.columns, "NEW", "ZZZ"])
CELLS = st.sampled_from(["", "0", "-3", "1e9", "inf", "n/a?", "12.5", '"1,5"', "0.0001"])
FUNDA = {
    "kind": "per_symbol",
    "file": "funda.csv",
    "columns": ["book"],
    "available": {"column": "released"},
    "expires_after_days": None,
}


class Notes(Watcher):
    def __init__(self):
        self.notes = []

    def note(self, text):
        self.notes.append(text)


def long_rows(prices):
    return [f"{day:%Y-%m-%d},{symbol},{close},1," for (day, symbol), close in prices.stack().dropna().items()]


def price_files(layout, cells, odd_lines):
    """The prices, with these (day, symbol, text) cells after the window, and these lines at the end."""
    later = PRICES.loc[LATER_DAYS[0] :].astype(object)
    for day, symbol, text in cells:
        later.loc[day, symbol] = text
    if layout == "wide":
        return {"prices.csv": pd.concat([PRICES.loc[:END], later]).to_csv(date_format="%Y-%m-%d") + odd_lines}
    header = "date,symbol,close,split,dlret\n"
    early = "\n".join(long_rows(PRICES.loc[:END])) + "\n"
    late = "\n".join(long_rows(later)) + "\n" + odd_lines
    if layout == "long":
        return {"prices.csv": header + early + late}
    return {"early.csv": header + early, "late.csv": header + late}


def outputs(files, dataset_rows, symbols, bundle):
    """All that `develop` gives: its notes, its table or its error, and every file that it writes."""
    with tempfile.TemporaryDirectory() as scratch:
        data = Path(scratch, "data")
        data.mkdir()
        known = "".join(f"2015-01-31,{symbol},{book},2015-02-27\n" for book, symbol in enumerate(PRICES.columns, 1))
        for name, text in {**files, "funda.csv": "date,symbol,book,released\n" + known + dataset_rows}.items():
            (data / name).write_text(text)
        watcher = Notes()
        study = developing_study(
            Path(scratch, "study"),
            options={"watcher": watcher, "clock": Calendar("2020-01-06")},
            data__development={"evaluation_start": "2015-04-01", "end": END},
            data__evaluation_start="2015-10-01",
            data__minimum_history_sessions=30,
            data__alignment="ragged",
            data__delisting_return=-0.3,
            panels__main__symbols=symbols if symbols == "all" else list(symbols),
            datasets={"funda": FUNDA},
            strategies={"mom": {**MOMENTUM, "score": "change(close, lookback) * funda.book"}},
        )
        try:
            shown = repr(study.develop(data=data, bundle=bundle))
        except PreregError as error:
            shown = str(error)
        paths = [path for path in study.folder.rglob("*") if path.is_file()]
        return watcher.notes, shown, {str(path.relative_to(study.folder)): path.read_bytes() for path in paths}


@functools.cache
def unchanged(layout, symbols, bundle):
    return outputs(price_files(layout, [], ""), "", symbols, bundle)


DAYS = st.sampled_from(LATER_DAYS)
ODD_LINES = st.one_of(
    st.builds("{},{},50,2,\n".format, DAYS, SYMBOLS),  # A split, and a second price for its day.
    st.builds("{},{},,1,-0.9\n".format, DAYS, SYMBOLS),  # A delisting.
    st.builds("{},{},1,2,3,4,5,6,7\n".format, DAYS, SYMBOLS),
    st.builds("{},,5\n".format, DAYS),
    st.just("not a date,AAA,5,1,\n"),
    st.sampled_from(["25/12/2015,AAA,5,1,\n", "11/12/2015,AAA,5,1,\n", "2015-12-01T23:30:00-05:00,AAA,5,1,\n"]),
    st.just("2250-01-01,AAA,5,1,\n"),
)
DATASET_ROWS = st.builds("{},{},{},{}\n".format, st.sampled_from(["2015-06-30", "2015-10-01"]), SYMBOLS, CELLS, DAYS)
LISTED = ("AAA", "BBB", "CCC", "DDD", "NEW")


@pytest.mark.long
@settings(max_examples=40, deadline=None)
@given(
    layout=st.sampled_from(["wide", "long", "two files"]),
    symbols=st.sampled_from([LISTED, "all"]),
    cells=st.lists(st.tuples(DAYS, SYMBOLS, CELLS), max_size=30),
    odd_lines=st.lists(ODD_LINES, max_size=3),
    dataset_rows=st.lists(DATASET_ROWS, max_size=4),
)
def test_changing_later_rows_changes_no_output(layout, symbols, cells, odd_lines, dataset_rows):
    notes, shown, _ = expected = unchanged(layout, symbols, False)
    assert shown.startswith("1 trial") and "stale" in notes[0] and "DDD" in notes[-1]
    assert outputs(price_files(layout, cells, "".join(odd_lines)), "".join(dataset_rows), symbols, False) == expected


def test_nor_a_bundle_nor_an_error():
    changed = price_files("wide", [(day, "NEW", "-1") for day in LATER_DAYS], "")
    later_row = "2015-06-30,AAA,9,2015-10-01\n"
    assert outputs(changed, later_row, LISTED, True) == unchanged("wide", LISTED, True)
    assert any(name.endswith("report.html") for name in unchanged("wide", LISTED, True)[2])
    assert outputs(changed, later_row, ("NEW",), False) == unchanged("wide", ("NEW",), False)


def test_the_last_development_row_does_reach_it():
    files = price_files("long", [], "")
    last = f"{END},AAA,{PRICES.loc[END, 'AAA']},"
    moved = {"prices.csv": files["prices.csv"].replace(last, f"{END},AAA,{PRICES.loc[END, 'AAA'] * 1.01},")}
    assert outputs(moved, "", LISTED, False) != unchanged("long", LISTED, False)
