"""CRSP's two layouts: signs, codes, holes and delistings."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from prereg.marketdata.canonical import all_fields_sha256
from prereg.marketdata.readers.catalog import read_files
from prereg.marketdata.survey import survey
from prereg.protocol.errors import DataError

from support import SHARED, needs_shared
from support.cases import frozen_case, run_case, total_return

DAYS = pd.bdate_range("2024-01-01", periods=30).strftime("%Y-%m-%d")


def crsp(headings, *rows):
    """A file of one security, with one row to a session. A row that is None is left out, though another firm has it."""
    lines = [f"10001,{day},{row}" for day, row in zip(DAYS, rows, strict=False) if row is not None]
    others = [f"10002,{day},{rows[0]}" for day in DAYS[: len(rows)]]
    return " / ".join([f"PERMNO,date,{headings}", *lines, *others])


@pytest.fixture
def closes(read):
    return lambda content, **settings: read(content, ["10001"], **settings).fields["close"].dense()[:, 0]


def test_a_negative_price_is_a_quote_and_a_zero_is_missing(read, closes):
    assert_array_equal(closes(crsp("PRC", "-10", "-11", "0", "12"), close_is="adjusted"), [10, 11, 12])
    content = crsp("PRC,BIDLO,VOL,RET", "10,9,5,C", "-11,-10,-99,0.1")
    bars = read(content, ["10001"], ("close", "low", "volume", "raw_close"))
    assert_allclose([values.dense()[1, 0] for values in bars.fields.values()], [11, 10, np.nan, 11])


@pytest.mark.parametrize("code", ["C", "B", ".c", "", "-66", "-66.0", "-88"])
def test_a_first_return_may_be_a_code(closes, code):
    content = crsp("PRC,RET", f"10,{code}", "5.5,0.1")
    assert_allclose(closes(content), [10, 11])
    assert_allclose(closes(content, values="returns"), [1, 1.1])


@pytest.mark.parametrize("blank", ["", "-99"])
def test_the_next_return_spans_sessions_with_no_price(closes, blank):
    assert_allclose(closes(crsp("PRC,RET", "10,C", f",{blank}", f",{blank}", "5.5,0.1")), [10, 11])
    assert_allclose(closes(crsp("RET", "0", blank, blank, "0.1"), values="returns"), [1, 1.1])


@pytest.mark.parametrize("hole", [["-99", "C"], ["B"], [""] * 11])
def test_without_prices_a_hole_that_may_hide_a_move_is_refused(closes, hole):
    with pytest.raises(DataError, match="no return covers the whole time since 2024-01-01"):
        closes(crsp("RET", "0", *hole, "0.1"), values="returns")


def test_the_adjusted_price_stands_in_for_a_return_that_crsp_does_not_give(closes):
    assert_allclose(closes(crsp("PRC,RET,CFACPR", "10,C,2", ",,", "4,C,1", "4.4,0.1,1")), [10, 8, 8.8])
    with pytest.raises(DataError, match=r"row 4[\s\S]*CFACPR"):
        closes(crsp("PRC,RET", "10,C", ",", "4,C", "4.4,0.1"))


def test_rows_that_a_filter_removed_do_not_take_their_returns_with_them(closes):
    with pytest.raises(DataError, match="no return covers"):
        closes(crsp("PRC,RET", "10,C", None, "5.5,0.1"))
    assert_allclose(closes(crsp("PRC,RET,CFACPR", "10,C,1", None, "5.5,0.1,1")), [10, 5.5])
    assert_allclose(closes(crsp("PRC,RET", "10,C", None, "11,0.1")), [10, 11])


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        (crsp("PRC,RET,DLRET", "10,C,", "11,0.1,-0.4"), -0.4),
        (crsp("PRC,RET,DLRET", "10,C,", "11,0.1,", ",,-0.4"), -0.4),
        (crsp("PRC,RET,DLRET", "10,C,", "11,0.1,", ",-0.4,-0.4"), -0.4),
        (crsp("DlyPrc,DlyRet,DlyDelFlg", "10,,N", "11,0.1,N", "6.6,-0.4,Y"), -0.4),
        (crsp("DlyPrc,DlyRet,DlyDelFlg", "10,,N", "11,0.1,N", "0,-1,Y"), -1),
        *[(crsp("MthPrc,MthRet,MthDelFlg", "10,,N", "11,0.1,N", f"6.6,-0.4,{flag}"), -0.4) for flag in "APV"],
        *[(crsp("MthPrc,MthRet,MthDelFlg", "10,,N", "11,0.1,N", f"6.6,-0.4,{flag}"), None) for flag in "MG"],
        (crsp("PRC,RET", "10,C", "11,0.1", "0,-1", ","), -1),
        (crsp("PRC,RET,DLRET", "10,C,", "11,0.1,S"), None),
        (crsp("PRC,RET,DLRET", "10,C,", "11,0.1,-55"), None),
        (crsp("DlyPrc,DlyRet,DlyDelFlg", "10,,N", "11,0.1,N", ",,Y"), None),
    ],
)
@pytest.mark.parametrize("values", [None, "returns"])
def test_a_delisting_return_comes_once_after_the_last_close(read, content, expected, values):
    bars = read(content, ["10001"], values=values)
    close = bars.fields["close"].dense()[:, 0]
    assert_allclose(close / close[0], [1, 1.1])
    assert (None if bars.delisting_returns is None else bars.delisting_returns.item()) == expected


def test_delisting_returns_are_hashed(read):
    files = [crsp("PRC,RET,DLRET", "10,C,", f"11,0.1,{cell}") for cell in ("", "-0.4", "-0.5")]
    assert len({all_fields_sha256(read(content, ["10001"]), "") for content in files}) == 3


def test_nothing_follows_a_total_loss(closes):
    with pytest.raises(DataError, match=r"row 3.*loss of 100%"):
        closes(crsp("PRC,RET", "10,C", "1,-1", "1.1,0.1"))


def test_a_repeated_row_counts_once_and_must_agree(closes):
    content = "PERMNO,date,PRC,RET,DIVAMT / 10001,20240102,10,C, / 10001,20240103,9,0.1,0.5 / 10001,20240103,9,{},1.5"
    assert_allclose(closes(content.format(0.1)), [10, 11])
    with pytest.raises(DataError, match="two values of return"):
        closes(content.format(0.2))


def test_returns_in_percent_are_not_taken_for_crsps_own(closes):
    rows = [f"{100 * 1.005**day},0.5" for day in range(12)]
    with pytest.raises(DataError, match="percent_returns"):
        closes(crsp("PRC,RET", *rows))


@needs_shared
@pytest.mark.parametrize("case", ["crsp_letter_code", "return_hole"])
def test_the_market_cases(case, tmp_path):
    # These files round each return to six decimals, which moves their product by a few millionths.
    assert total_return(run_case(case, tmp_path)) == pytest.approx(-0.082989, abs=1e-5)


@needs_shared
def test_a_real_extract_gives_the_total_return_under_its_ticker():
    path = SHARED / "data" / "files" / "crsp_long_monthly.csv"
    returns = pd.read_csv(path).query("TICKER == 'IBM'")["RET"].to_numpy()
    catalog = read_files([path], [])
    (ibm,) = (entry for entry in survey(catalog).coverage if entry.symbol == "IBM")
    assert (ibm.first_value, ibm.last_value) == pytest.approx((99.15, 99.15 * np.prod(1 + returns[1:])), rel=1e-12)
    assert catalog.files[0].column == "PRC (with RET)"


def delisted_case(tmp_path, symbols, delisting_return):
    """Hold a security whose price never moves, and that is delisted in March."""

    def edit(protocol):
        protocol["data"].update(reading=[], delisting_return=-0.3)
        protocol["panels"]["main"]["symbols"] = symbols

    study, prices = frozen_case("return_hole", tmp_path, edit)
    days = pd.bdate_range("2020-12-01", "2021-04-30").strftime("%Y%m%d")
    rows = [f"10001,{day},10,0,N" for day in days[:70]]
    rows.append(f"10001,{days[70]},,{delisting_return},Y")
    rows += [f"10002,{day},10,0,N" for day in days]
    prices.write_text("\n".join(["PERMNO,DlyCalDt,DlyPrc,DlyRet,DlyDelFlg", *rows]))
    return study, prices


@needs_shared
@pytest.mark.parametrize(("cell", "expected"), [("-0.6", -0.6), ("-1", -1), ("", -0.3)])
def test_a_holder_gets_the_files_delisting_return_or_else_the_protocols(tmp_path, cell, expected):
    study, prices = delisted_case(tmp_path, ["10001", "10002"], cell)
    assert total_return(study.run(data=prices)) == pytest.approx(expected, abs=1e-9)


@needs_shared
def test_a_loss_is_not_left_out_for_want_of_a_later_session(tmp_path):
    study, prices = delisted_case(tmp_path, ["10001"], "-1")
    with pytest.raises(DataError, match="10001 is delisted after"):
        study.run(data=prices)


@pytest.mark.parametrize("heading", ["PRC", "DlyPrc", "prccd", "closeunadj"])
@pytest.mark.parametrize("close_is", [None, "raw"])
def test_a_raw_close_with_nothing_to_adjust_it_by_is_refused(read, heading, close_is):
    content = f"date,{heading},volume / 2024-01-02,10,5 / 2024-01-03,8,5"
    with pytest.raises(DataError, match=f"{heading} is the price as it was traded"):
        read(content, close_is=close_is)
    bars = read(content, fields=("close", "raw_close"), close_is="adjusted")
    assert [values.dense()[:, 0].tolist() for values in bars.fields.values()] == [[10, 8], [10, 8]]


def test_rows_that_a_filter_removed_from_returns_alone_are_refused(closes):
    with pytest.raises(DataError, match="no return covers the whole time since 2024-01-01"):
        closes(crsp("RET", "0", None, "0.1"), values="returns")


@pytest.mark.parametrize(("prefix", "values"), [("Mth", None), ("Dly", None), ("Mth", "returns")])
def test_ciz_needs_its_delisting_flag_if_a_security_ends(closes, prefix, values):
    headings = f"{prefix}Prc,{prefix}Ret"
    assert len(closes(crsp(headings, "10,0", "11,0.1"), values=values)) == 2
    with pytest.raises(DataError, match=rf"10001 ends on 2024-01-02[\s\S]*{prefix}DelFlg"):
        closes(crsp(headings, "10,0", "6,-0.4", None), values=values)
