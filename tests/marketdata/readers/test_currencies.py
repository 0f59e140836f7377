"""Prices in different currencies are neither added up nor joined, unless the protocol asks for the first."""

from datetime import date

import pytest

from prereg.protocol.errors import DataError

from support import needs_shared
from support.cases import run_case


@pytest.mark.parametrize(
    "content",
    [
        "date,symbol,close,currency / 2024-01-02,A,1,usd / 2024-01-02,B,1,EUR",
        "datadate,tic,prccd,ajexdi,curcdd / 2024-01-02,A,1,1,USD / 2024-01-02,B,1,1,CAD",
        "date,symbol,close / 2024-01-02,A,$1.5 / 2024-01-02,B,1.5 €",
        "date,A,B / 2024-01-02,R$ 1.5,US$1.5",
        "date,A,B / 2024-01-02,£1.5,1.5 CHF",
        "date,A (USD),B [€] / 2024-01-02,1,1",
        "date,A,B / ,USD,EUR / 2024-01-02,1,1",
    ],
)
def test_two_currencies_are_refused_only_if_both_are_used(read, content):
    with pytest.raises(DataError, match=r"A is priced in[\s\S]*local_currency_returns"):
        read(content, ["A", "B"])
    assert read(content, ["B"]).symbols == ("B",)


@pytest.mark.parametrize("cells", ["$1.5,1.5 USD", "1.5 GBp,£1.5", "1.5,€1.5", "n/a,€1.5"])
def test_what_may_be_one_currency_is_accepted(read, cells):
    assert read(f"date,A,B / 2024-01-02,{cells} / 2024-01-03,2,2", ["A", "B"]).symbols == ("A", "B")


@pytest.mark.parametrize(
    "content",
    [
        "date,close,currency / 2024-01-02,2,DEM / 2024-01-03,2, / 2024-01-04,1,EUR",
        "date,close,ccy / 2024-01-02,100,GBp / 2024-01-03,100,GBp / 2024-01-04,1,GBP",
        "date,A / 2024-01-02,$2 / 2024-01-03,2 / 2024-01-04,€1",
    ],
)
def test_a_series_cannot_change_its_currency_within_the_dates(read, content):
    with pytest.raises(DataError, match=r"One symbol has prices in.*row 4"):
        read(content)
    assert len(read(content, end=date(2024, 1, 3)).dates) == 2
    assert len(read(content, start=date(2024, 1, 4), symbol="A").dates) == 1


@needs_shared
def test_a_protocol_can_ask_for_returns_in_local_currencies(tmp_path):
    with pytest.raises(DataError, match="AAA is priced in USD and BBB in TRY"):
        run_case("currency_column", tmp_path / "refused")
    results = run_case("currency_column", tmp_path, lambda study: study["data"].update(local_currency_returns=True))
    assert len(results.tables["family_summary"]) == 1
