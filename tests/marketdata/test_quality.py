"""Each kind of flag, and each thing that a rule can do with it."""

import numpy as np
import pytest

from prereg.marketdata.bars import Bars
from prereg.marketdata.quality import screen
from prereg.protocol.errors import DataError
from prereg.protocol.spec.reading import FlagRules

DATES = np.busday_offset("2024-01-01", np.arange(100))
KINDS = ("spike", "stale", "bars", "jump", "gap")


def rules(**chosen):
    """Rules that report every kind of flag but those chosen."""
    return FlagRules(**dict.fromkeys(KINDS, "report") | chosen)


def bars_with(fault=None, volatility=0.01):
    """Two random walks, A and B. From row 30, B has the kind of fault that is named."""
    close = 7777 * np.exp(np.random.default_rng(0).normal(0, volatility, (100, 2)).cumsum(0))
    if fault == "spike":
        close[30:32, 1] /= 100
    elif fault == "jump":
        close[30:, 1] /= 2
    elif fault == "stale":
        close[30:45, 1] = close[29, 1]
    elif fault == "gap":
        close[30:35, 1] = np.nan
    high = close * 1.01
    if fault == "bars":
        high[30:33, 1] *= 0.985
    return Bars.of_matrices(DATES, ("A", "B"), {"close": close, "high": high, "low": close * 0.99})


@pytest.mark.parametrize(("kind", "sessions"), [("spike", 2), ("stale", 15), ("bars", 3), ("jump", 1), ("gap", 5)])
def test_a_fault_is_reported_or_stops_the_run(kind, sessions):
    bars = bars_with(kind)
    screened, (flag,) = screen(bars, rules())
    assert screened is bars
    assert (flag.symbol, flag.kind, flag.sessions, flag.action) == ("B", kind, sessions, "report")
    assert (flag.first, flag.last) == (DATES[30].item(), DATES[29 + sessions].item())
    with pytest.raises(DataError, match=f"B, {DATES[30]}.*{kind}"):
        screen(bars, rules(**{kind: "stop"}))
    assert screen(bars, rules(**{kind: "stop"}), rates=["B"]).flags == ()
    rescaled = Bars.of_matrices(DATES, bars.symbols, {name: 8 * values.dense() for name, values in bars.fields.items()})
    assert screen(rescaled, rules()).flags == (flag,), "a flag must not give away the level of prices"


@pytest.mark.parametrize(("kind", "sessions"), [("spike", 2), ("stale", 15), ("bars", 3)])
def test_dropping_blanks_every_field_of_the_flagged_rows_and_nothing_else(kind, sessions):
    bars = bars_with(kind)
    screened, _ = screen(bars, rules(**{kind: "drop"}))
    for name, packed in bars.fields.items():
        values = packed.dense()
        assert not np.isnan(values).any()
        values[30 : 30 + sessions, 1] = np.nan
        np.testing.assert_array_equal(screened.fields[name].dense(), values)


@pytest.mark.parametrize(
    ("factor", "flagged"), [(1 / 1.5, True), (10, True), (0.52, True), (0.75, False), (1.5, False)]
)
def test_only_a_move_that_looks_like_a_split_or_a_slipped_decimal_is_a_jump(factor, flagged):
    close = bars_with(volatility=0.001).fields["close"].dense()
    close[50:, 0] *= factor
    flags = screen(Bars.of_matrices(DATES, ("A", "B"), {"close": close}), rules()).flags
    assert [flag.kind for flag in flags] == (["jump"] if flagged else [])


def test_late_starts_early_ends_and_holidays_are_no_gaps():
    bars = bars_with()
    close = bars.fields["close"].dense()
    close[:20, 0] = np.nan  # A late start.
    close[80:, 0] = np.nan  # An early end.
    close[25::7, 0] = np.nan  # Single holidays.
    close[41:45, 0] = np.nan  # Four days in a row.
    close[:, 1] = np.nan  # No prices at all.
    assert screen(bars, rules()).flags == ()


def test_a_stretch_that_every_symbol_lacks_is_a_gap():
    kept = np.r_[:40, 60:100]
    _, flags = screen(
        Bars.of_matrices(DATES[kept], ("A", "B"), {"close": bars_with().fields["close"].dense()[kept]}), rules()
    )
    assert [(flag.symbol, flag.kind, flag.sessions) for flag in flags] == [("A", "gap", 20), ("B", "gap", 20)]


def test_a_fund_of_bills_may_stand_still_for_weeks():
    assert screen(bars_with("stale", volatility=0.0001), rules()).flags == ()
