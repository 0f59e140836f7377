"""Membership tables: spells that abut, tickers that pass to another firm, and symbols that match nothing."""

from unittest import mock

import numpy as np
import pandas as pd
import pytest

from prereg.marketdata.layout import Layout
from prereg.marketdata.readers.membership import read_membership
from prereg.marketdata.universe import check_table
from prereg.protocol.errors import DataError, StrategyError
from prereg.strategies import leakage

from support import needs_shared
from support.cases import run_case, total_return
from support.panels import MEMBERS, built, computed, pipeline_on, returns_of, weights_of, with_halt
from support.predicting import RAGGED, SYMBOLS, learned, own, plan_of, prices, protocol_of

CLOSE = prices()
DAYS = CLOSE.index.strftime("%Y-%m-%d")
TREND = {"s": {"kind": "ts_momentum", "lookback_sessions": 5}}
CODE = """
def while_a_member(history):
    return {"AAA": 1.0} if history.members["AAA"].iloc[-1] else {}

def age(history):
    return {"AAA": history.traded["AAA"].sum() / 1000}

def momentum(history):
    return history.close / history.close.shift(40) - 1

def equal_slots(history):
    return (history.close > history.close.shift(5)) / len(history.symbols)

def by_name(history):
    sizes = {"AAA": 0.2, "BBB": 0.1}
    return (history.close > 0) * [sizes.get(symbol, 0) for symbol in history.symbols]

def tomorrow(history):
    return (history.close.shift(-1) > history.close) / 10
"""


def files_with(*rows):
    """The study's files, with a table that has these rows and lists every symbol after AAA throughout."""
    table = "\n".join(["symbol,added,removed", *rows, *(f"{symbol},," for symbol in SYMBOLS[1:])])
    return {"members.csv": table, "own.py": CODE}


def study(strategies=TREND, **changes):
    return protocol_of(strategies, **{**RAGGED, **MEMBERS, "execution__cost_bps": 0, **changes})


def reused():
    """AAA dies after row 299, and from row 330 its ticker is that of a firm priced ten times as high."""
    close = CLOSE.copy()
    close.iloc[300:330, 0] = np.nan
    close.iloc[330:, 0] *= 10
    return close, files_with(f"AAA,,{DAYS[300]}", f"AAA,{DAYS[335]},")


@needs_shared
@pytest.mark.parametrize(("case", "right"), [("membership_inclusive_end", -0.082989), ("ticker_reuse", -0.314514)])
def test_cases(tmp_path, case, right):
    assert total_return(run_case(case, tmp_path)) == pytest.approx(right, abs=1e-6)


@pytest.mark.parametrize(
    ("rows", "days_out"),
    [
        (["AAA,,2016-03-01", "AAA,2016-03-02,"], []),
        (["AAA,,2016-03-04", "AAA,2016-03-07,"], []),
        (["AAA,,2016-03-04", "AAA,2016-03-05,"], []),
        (["AAA,,2016-03-01", "AAA,2016-03-01,"], []),
        (["AAA,,2016-03-01", "AAA,2016-03-02,2016-03-02", "AAA,2016-03-03,"], []),
        (["OLD,,2016-03-01", "AAA,2016-03-02,"], []),
        (["AAA,,2016-03-01", "AAA,2016-03-03,"], ["2016-03-01", "2016-03-02"]),
        (["AAA,,2016-12-30", "AAA,2019-01-02,"], ["2016-12-30"]),
    ],
)
def test_spells_that_abut_leave_no_day_out(rows, days_out):
    _, made = built(study(panels__main__membership__renames={"OLD": "AAA"}), CLOSE, files_with(*rows))
    assert DAYS[~made.panel.members.dense()[:, 0]].tolist() == days_out


def test_the_holder_of_a_dead_firm_gets_its_delisting_return_and_nothing_of_the_next():
    close, files = reused()
    protocol = study({"s": own("while_a_member")}, schedule={"kind": "every_n", "sessions": 100})
    returns = returns_of(pipeline_on(protocol, close, files), "s")
    moves = close["AAA"].pct_change().to_numpy()
    np.testing.assert_allclose(returns, [0, 0, *moves[263:300], -0.3, *[0] * 62, *moves[363:]], atol=1e-14)


def test_a_new_firm_is_flagged_as_that_and_not_as_a_jump_or_a_gap():
    close, files = reused()
    _, made = built(study(data__flags__jump="stop", data__flags__gap="stop"), close, files)
    assert [(flag.symbol, flag.kind, str(flag.first)) for flag in made.flags] == [("AAA", "reuse", DAYS[330])]
    assert made.panel.delisted == ["AAA"]


@pytest.mark.parametrize("block_rows", [None, 17])
def test_two_firms_under_one_ticker_fare_as_under_two(block_rows):
    close, files = reused()
    close["CASH"] = 1.0
    apart = close.assign(AAB=close["AAA"].iloc[330:], AAA=close["AAA"].iloc[:330])
    files_apart = files_with(f"AAA,,{DAYS[300]}", f"AAB,{DAYS[335]},")
    strategies = {
        "rule": {"kind": "cross_sectional_momentum", "lookback_sessions": 40, "skip_sessions": 0, "top": 5},
        "model": learned(label__sessions=40, split__refit_every_dates=50),
    }
    switches = ["costed_comparator", "survivors", "vectorized"]
    changes = {"panels__main__cash": "CASH", "switches": switches, "scoring": None}

    def layout(n_rows, first, last):
        return Layout.in_blocks(n_rows, first, last, block_rows) if block_rows else Layout.dense(n_rows, len(first))

    with mock.patch.object(Layout, "of_lives", layout):
        pipeline = pipeline_on(study(strategies, **changes), close, files)
        found = computed(pipeline)
    leakage.check(pipeline.backtest, list(strategies))
    expected = computed(
        pipeline_on(study(strategies, panels__main__symbols=[*SYMBOLS, "AAB"], **changes), apart, files_apart)
    )
    assert list(weights_of(pipeline, "rule")) == SYMBOLS
    assert [fit.training_rows for fit in found.fits] == [fit.training_rows for fit in expected.fits]
    for key, accounts in expected.series.accounts.items():
        np.testing.assert_allclose(found.series.accounts[key].net_return, accounts.net_return, atol=1e-13)


@pytest.mark.long
def test_a_users_code_never_looks_back_from_one_firm_to_the_other():
    close, _ = reused()
    by_feature = {"kind": "expression", "score": "0.1 * (momentum > -1)", "portfolio": {"kind": "weights"}}
    strategies = {"age": own("age"), "feature": by_feature}
    protocol = study(strategies, features={"momentum": own("momentum")}, schedule={"kind": "daily"})
    pipeline = pipeline_on(protocol, close, files_with(f"AAA,,{DAYS[300]}", f"AAA,{DAYS[330]},"))
    assert weights_of(pipeline, "age").loc[DAYS[[299, 329, 330, 340]], "AAA"].tolist() == [0.3, 0.3, 0.001, 0.011]
    assert weights_of(pipeline, "feature").loc[DAYS[[299, 330, 369, 370]], "AAA"].tolist() == [0.1, 0, 0, 0.1]
    leakage.check(pipeline.backtest, list(strategies))


def on_feature(function, close, files):
    """The pipeline of a daily strategy whose weights are one of the code's features."""
    strategy = {"kind": "expression", "score": "feature", "portfolio": {"kind": "weights"}}
    protocol = study({"s": strategy}, features={"feature": own(function)}, schedule={"kind": "daily"})
    return pipeline_on(protocol, close, files)


def test_a_feature_cannot_tell_that_a_ticker_will_be_reused():
    close, files = reused()
    never_again = close.copy()
    never_again.iloc[330:, 0] = np.nan
    found, expected = (weights_of(on_feature("equal_slots", each, files), "s") for each in (close, never_again))
    pd.testing.assert_frame_equal(found[: DAYS[329]], expected[: DAYS[329]])
    assert found.loc[DAYS[335] :, "AAA"].max() == 1 / 6


@pytest.mark.long
def test_a_feature_knows_each_firm_by_its_ticker():
    close, _ = reused()
    close.iloc[380:400, 0] = np.nan
    close.iloc[340:360, 1] = np.nan
    spells = [f"AAA,,{DAYS[300]}", f"AAA,{DAYS[330]},{DAYS[380]}", f"AAA,{DAYS[400]},"]
    files = files_with(*spells)
    files["members.csv"] = files["members.csv"].replace("BBB,,", f"BBB,,{DAYS[340]}\nBBB,{DAYS[360]},")
    pipeline = on_feature("by_name", close, files)
    assert len(pipeline.panel.symbols) == 9
    weights = weights_of(pipeline, "s").loc[DAYS[[299, 329, 330, 359, 360, 399, 400]]]
    assert weights["AAA"].tolist() == [0.2, 0, 0.2, 0.2, 0.2, 0, 0.2]
    assert weights["BBB"].tolist() == [0.1, 0.1, 0.1, 0, 0.1, 0.1, 0.1]
    leakage.check(pipeline.backtest, ["s"])


def test_a_feature_that_reads_the_future_is_caught_where_a_ticker_is_reused():
    with pytest.raises(StrategyError, match="reads the future"):
        leakage.check(on_feature("tomorrow", *reused()).backtest, ["s"])


@pytest.mark.parametrize(
    ("blank", "rows", "firms"),
    [
        (slice(0), [f"AAA,,{DAYS[300]}", f"AAA,{DAYS[400]},"], 1),
        (slice(310, 315), [f"AAA,,{DAYS[300]}", f"AAA,{DAYS[400]},"], 1),
        (slice(310, 316), [f"AAA,,{DAYS[300]}", f"AAA,{DAYS[400]},"], 2),
        (slice(300, 400), ["AAA,,"], 1),
        (slice(300, 400), [f"AAA,,{DAYS[350]}", f"AAA,{DAYS[351]},"], 1),
        (slice(100, 120), [f"AAA,{DAYS[400]},"], 1),
        (slice(100, 200), [f"AAA,{DAYS[400]},"], 2),
    ],
)
def test_only_a_gap_outside_the_universe_ends_a_firm(blank, rows, firms):
    close = CLOSE.copy()
    close.iloc[blank, 0] = np.nan
    assert len(built(study(), close, files_with(*rows))[1].panel.symbols) == 5 + firms


def test_a_firm_that_leaves_the_index_during_a_halt_is_one_firm():
    close, halted = with_halt(CLOSE, "AAA", slice(300, 330))
    assert built(study(), close, reused()[1], halted=halted)[1].panel.reused is None


def test_complete_rows_refuse_a_reused_ticker():
    with pytest.raises(DataError, match=f"another firm from {DAYS[330]}"):
        built(protocol_of(TREND, **MEMBERS), *reused())


@pytest.mark.parametrize(
    ("strangers", "flagged"),
    [
        (["AAA.,2016-03-01,"], ["AAA."]),
        (["AAAA,2016-03-01,", "GONE,,2001-01-02"], ["AAAA"]),
        ([f"X{number},," for number in range(500)], []),
        (["A-AA,,", *(f"X{number},," for number in range(500))], ["A-AA"]),
    ],
)
def test_a_symbol_that_matches_nothing_is_flagged_unless_many_do(strangers, flagged):
    _, made = built(study(), CLOSE, files_with("AAA,,2016-02-01", *strangers))
    assert [(flag.symbol, flag.kind) for flag in made.flags] == [(symbol, "unmatched") for symbol in flagged]


def test_a_lookalike_is_refused_until_it_is_renamed():
    def check(files, **renames):
        plan = plan_of(study(panels__main__membership__renames=renames), files)
        check_table(read_membership(plan.files["members.csv"], "members.csv", ()), plan.protocol.panels["main"])

    both = files_with("AAA,,2016-02-01", "AAA.,2016-03-01,")
    with pytest.raises(DataError, match=r"lists 'AAA\.', which is not in the panel, though 'AAA' is"):
        check(both)
    with pytest.raises(DataError, match=r"does not list AAA\..*AAA\."):
        check(files_with("AAA.,,"))
    check(both, **{"AAA.": "AAA"})
    check(files_with("AAA,,", *pd.Series(range(500)).map("X{},,".format)))
