"""Which columns are taken for symbols, and which for one symbol's fields."""

import pandas as pd
import pytest

from prereg.protocol.errors import DataError


def test_bars_in_an_unknown_language_are_not_taken_for_symbols(read):
    days = pd.bdate_range("2024-01-01", periods=30)
    # The open and the close change places every day, between a fixed high and low.
    rows = [f"{day:%Y-%m-%d},{100 + i % 2},103,99,{101 - i % 2}" for i, day in enumerate(days)]
    content = " / ".join(["Päivä,Avaus,Ylin,Alin,Päätös", *rows])
    with pytest.raises(DataError, match="look like one symbol's open"):
        read(content, ["Ylin"])
    assert read(content, price_column="päätös").fields["close"].dense()[0, 0] == 101


def test_the_adjusted_close_is_preferred_and_sets_the_scale(read):
    content = "Date,Open,High,Low,Close,Adj Close,Volume / 2024-01-02,90,110,80,100,50,1.5M"
    bars = read(content, fields=("close", "open", "high", "low", "volume", "raw_close"), close_is="raw")
    values = {name: matrix.dense().item() for name, matrix in bars.fields.items()}
    assert values == {"close": 50, "open": 45, "high": 55, "low": 40, "volume": 1.5e6, "raw_close": 100}
    assert read(content, fields=("close", "open"), price_column="Close").fields["open"].dense().item() == 90
