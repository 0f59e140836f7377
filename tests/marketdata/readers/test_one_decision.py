"""One decision's weights, in the forms that models and people save."""

import io
from datetime import date

import pandas as pd
import pytest

from prereg.marketdata.readers.one_decision import from_pairs, read_one_decision
from prereg.protocol.errors import DataError

WEIGHTS = {"SPY": 0.625, "TLT": -0.25}
SERIES = pd.Series(WEIGHTS)
TAPE = pd.DataFrame([{"SPY": 1.0, "TLT": 0.0}, WEIGHTS], pd.to_datetime(["2019-12-31", "2020-01-31"]))
LONG = SERIES.rename_axis("Ticker").rename("Weight").reset_index()


def read(content):
    return read_one_decision(content.encode() if isinstance(content, str) else content, "today.csv", ())


def workbook(frame):
    stream = io.BytesIO()
    frame.to_excel(stream, index=False)
    return stream.getvalue()


UNDATED = {
    "plain": "symbol,weight\nSPY,0.625\nTLT,-0.25\n",
    "typed": "\ufeffTarget weights\r\n\r\nTicker ; Name ; Weight\r\n spy ;S&P;62,5%\r\n\r\ntlt;Bonds;-25%\r\n",
    "percent heading": "symbol,weight (%)\nSPY,62.5\nTLT,-25",
    "no header": "SPY,0.625\nTLT,-0.25\n",
    "one row": "SPY,TLT\n0.625,-0.25\n\n",
    "one numbered row": pd.DataFrame([WEIGHTS]).to_csv(),
    "series": SERIES.to_csv(),
    "named series": SERIES.rename("weight").to_csv(),
    "numbered rows": LONG.to_csv(),
    "json": SERIES.to_json(),
    "parquet": LONG.to_parquet(),
    "parquet series": SERIES.to_frame("weight").to_parquet(),
    "xlsx": workbook(LONG),
}
DATED = {
    "wide": TAPE.to_csv(),
    "newest first": TAPE[::-1].to_csv(),
    "one row": TAPE.tail(1).to_csv(),
    "last row": TAPE.iloc[-1].to_csv(),
    "long": "date,symbol,weight\n2019-12-31,SPY,1\n2020-01-31,SPY,0.625\n2020-01-31,TLT,-0.25\n",
    "parquet": TAPE.to_parquet(),
}


@pytest.mark.parametrize("form", UNDATED)
def test_weights_without_a_date(form):
    found = read(UNDATED[form])
    assert (found.weights, found.dated) == (WEIGHTS, None)


@pytest.mark.parametrize("form", DATED)
def test_the_last_date_counts(form):
    found = read(DATED[form])
    assert (found.weights, found.dated) == (WEIGHTS, date(2020, 1, 31))


@pytest.mark.parametrize("content", ["SPY,1", "symbol,weight\nSPY,1\n", ",0\nSPY,1\n", ",weight\nSPY,1\n", "SPY\n1\n"])
def test_one_position(content):
    assert read(content).weights == {"SPY": 1}


@pytest.mark.parametrize(
    ("content", "fault"),
    [
        ("", "empty"),
        ("symbol,weight\n", "no rows"),
        ("symbol,shares\nSPY,1\nTLT,0\n", "no column headed `weight`"),
        ("symbol,weight\nSPY,0.5\nTLT,\n", "row 3: the weight under 'weight' is blank"),
        ("symbol,weight\nSPY,0.5\nTLT,nan\n", "row 3"),
        ("symbol,weight\nSPY,0.5\nspy,0.25\n", r"SPY has two different weights\."),
        ("symbol,weight\nSPY,0.5\nGLD,0.1\nTLT,0,25\n", "more cells"),
        ("date,symbol,weight\n2020-13-45,SPY,0.5\n", "not a date"),
        ("SPY,TLT\n0.5,#DIV/0!\n", "under 'TLT' is"),
        ('{"SPY": 0.5, "SPY": 0.25}', "SPY"),
        ('{"SPY": "0.5"}', "the weight of SPY is '0.5'"),
        ('{"SPY": 0.5', "line 1"),
    ],
)
def test_what_is_refused(content, fault):
    with pytest.raises(DataError, match=fault) as refusal:
        read(content)
    assert "symbol,weight" in refusal.value.remedy


@pytest.mark.parametrize("pairs", [[("SPY", float("nan"))], [("SPY", True)], [("SPY", 0.5), ("spy", 0.5)]])
def test_pairs_must_be_numbers_of_distinct_symbols(pairs):
    with pytest.raises(DataError, match="SPY"):
        from_pairs(pairs, "weights")
