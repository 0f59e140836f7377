"""Rules that read their holdings, or make no trade, against an account that is kept share by share."""

from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from prereg.engines.running_account import RunningAccount
from prereg.engines.tape import Tape
from prereg.protocol.errors import NotRepeatableError, StrategyError
from prereg.protocol.spec.execution import Variant
from prereg.runner import audit, reproduce
from prereg.runner.reproduction.jitter import flipped_decisions, weights_of, with_every_decision

from support import changed, make_study, saved, small_protocol, walks
from support.markets import in_blocks, market_of, rough_market
from support.naive_account import naive_sessions
from support.panels import computed, pipeline_on, with_halt

RULES = """
import numpy as np

peaks = {}


def equal(history):
    can_trade = history.members.iloc[-1] & (history.traded.sum() > 4)
    return can_trade / can_trade.sum()


def band(history):
    if (history.holdings - equal(history)).abs().max() > 0.02:
        return equal(history)


def stop_loss(history):
    close = history.close.iloc[-1]
    held = history.holdings
    if held.sum() < 0.3:
        peaks.clear()
        return equal(history)
    peaks.update({symbol: max(peaks.get(symbol, 0), close[symbol]) for symbol in held.index[held > 0]})
    stopped = [symbol for symbol in held.index[held > 0] if close[symbol] < 0.9 * peaks[symbol]]
    if stopped:
        return held.drop(stopped)


def volatility_target(history):
    realised = history.close.tail(11).pct_change().mean(axis=1).std() * np.sqrt(252)
    exposure = min(0.4 / realised, 3)
    if abs(history.holdings.sum() - exposure) > 0.25:
        return exposure * equal(history)
"""
SYMBOLS = ["AAA", "BBB", "CCC", "DDD", "EEE"]
LENIENT = dict.fromkeys(["spike", "stale", "bars", "jump", "gap"], "report")
SHORT = small_protocol(
    data__start="2018-10-01",
    data__evaluation_start="2019-01-02",
    data__end="2019-06-28",
    data__minimum_history_sessions=20,
    data__flags=LENIENT,
    schedule={"kind": "daily"},
    switches=[],
    uncertainty__draws=19,
)


def own(function):
    return {"kind": "python", "file": "rule.py", "function": function, "params": {}}


def one_rule(*lines, prices=None, **changes):
    source = "import numpy as np\nkept = []\ndef decide(history):\n" + "".join(f"    {line}\n" for line in lines)
    protocol = changed(SHORT, strategies={"own": own("decide")}, **changes)
    return computed(pipeline_on(protocol, short_walks() if prices is None else prices, {"rule.py": source}))


def short_walks(symbols=SYMBOLS[:3], seed=0):
    return walks(symbols, "2018-10-01", "2019-06-28", seed, volatility=0.025)


def rough_frames(seed):
    """A halt, a long pause over the end of the first replayed decisions, a late listing and a delisting."""
    rng = np.random.default_rng(seed)
    close = short_walks(SYMBOLS, seed)
    close.iloc[82:100, 1] = np.nan
    close.iloc[:110, 3] = np.nan
    close.iloc[150:, 4] = np.nan
    close, halted = with_halt(close, "CCC", slice(120, 132))
    opens = close * rng.uniform(0.99, 1.01, close.shape)
    return close, {"halted": halted, "open": opens, "volume": rng.lognormal(13, 0.5, close.shape) + 0 * close}


@pytest.mark.long
@pytest.mark.parametrize(("seed", "fill"), [(0, "next_close"), (1, "next_open"), (2, "signal_close")])
def test_three_rules_with_every_kind_of_cost_agree_with_a_naive_loop(seed, fill):
    close, frames = rough_frames(seed)
    close["BILL"] = 100 * 1.0001 ** np.arange(len(close))
    frames = {name: frame.assign(BILL=name != "halted" and 1.0) for name, frame in frames.items()}
    protocol = changed(
        SHORT,
        data__alignment="ragged",
        data__delisting_return=-0.3,
        panels__main={"symbols": SYMBOLS, "cash": "BILL"},
        strategies={name: own(name) for name in ("band", "stop_loss", "volatility_target")},
        execution__fill=fill,
        execution__max_gross=3,
        execution__cost_bps="volume / 20000",
        execution__financing_bps_per_year=150,
        execution__impact={"capital": 1e6, "coefficient": 0.7, "dollar_volume": "100 * volume", "window_sessions": 5},
        switches=["zero_impact", {"kind": "delay", "sessions": 2}],
    )
    pipeline = pipeline_on(protocol, close, {"rule.py": RULES}, **frames)
    found = computed(pipeline)
    panel = pipeline.panel
    volume = frames["volume"][SYMBOLS].to_numpy()
    traded = pd.DataFrame(panel.close.dense(), columns=SYMBOLS).notna()
    shown = pd.DataFrame(panel.marked("close", panel.halted, panel.late).dense(), columns=SYMBOLS)
    members = pd.DataFrame(panel.eligible.dense(), columns=SYMBOLS)
    first = panel.first_evaluated
    costs = {"financing_bps": 150, "impact": pipeline.protocol.execution.impact, "dollar_volume": 100 * volume}

    for name in protocol["strategies"]:
        namespace = {}
        exec(RULES, namespace)
        decided = {}

        def rule(row, weights, function=namespace[name], decided=decided):
            if row < first - (fill == "signal_close"):
                return None
            past = {"close": shown, "members": members, "traded": traded}
            history = SimpleNamespace(**{key: frame[: row + 1] for key, frame in past.items()})
            history.holdings = pd.Series(weights, SYMBOLS)
            target = function(history)
            if target is not None:
                decided[row] = target.reindex(SYMBOLS, fill_value=0.0).tolist()
            return decided.get(row)

        baseline = naive_sessions(panel, {}, 3, volume / 20000, 0, fill, **costs, rule=rule)
        delayed = naive_sessions(panel, decided, 3, volume / 20000, 0, fill, delay=2, **costs)
        tape = found.tapes[name, "deterministic", "baseline"].tape()
        assert 5 < len(decided) < 100
        assert tape.dates.tolist() == panel.dates[list(decided)].tolist()
        np.testing.assert_allclose(tape.weights, list(decided.values()), rtol=0, atol=1e-10)
        for variant, sessions in (("baseline", baseline), ("delay_2", delayed)):
            accounts = found.series.accounts[name, "deterministic", variant]
            # The first session also pays for a purchase that was made before it.
            expected = np.cumprod([1 + session.net_return for session in sessions])[first:]
            expected /= np.prod(1 + panel.cash_returns[:first])
            np.testing.assert_allclose(np.cumprod(1 + accounts.net_return), expected, rtol=0, atol=1e-10)
            np.testing.assert_allclose(accounts.net_return, accounts.explained_return, rtol=0, atol=1e-12)
    assert found.series.accounts["volatility_target", "deterministic", "baseline"].risky_exposure.max() > 2


@pytest.mark.long
@settings(max_examples=150)
@given(
    st.integers(0, 2**32), st.sampled_from(["next_close", "next_open", "signal_close"]), st.none() | st.integers(1, 9)
)
def test_a_running_account_holds_what_a_naive_one_does_whenever_it_is_asked(seed, fill, block_rows):
    panel, targets, cap, _ = rough_market(seed)
    rng = np.random.default_rng(seed)
    targets = {row: weights for row, weights in targets.items() if rng.random() < 0.5}
    expected = np.zeros((len(panel.dates), len(panel.symbols)))

    def rule(row, weights):
        expected[row] = weights
        return list(targets[row]) if row in targets else None

    naive_sessions(panel, {}, cap, 30, 200, fill, financing_bps=300, rule=rule)
    variant = Variant("baseline", 30, 200, fill, financing_bps_per_year=300)
    market = market_of(in_blocks(panel, block_rows) if block_rows else panel)
    account = RunningAccount(market, variant, cap, lambda rows, each: Tape(panel.dates[rows], panel.symbols, each, cap))
    share_asked = rng.choice([0.2, 1.0])
    for row in range(len(panel.dates)):
        if rng.random() < share_asked:
            np.testing.assert_allclose(account.holdings(row), expected[row], rtol=1e-10, atol=1e-10)
        if row in targets:
            account.order(row, targets[row])


def test_a_ruined_account_holds_nothing_even_after_a_new_order():
    prices = short_walks()
    prices.loc["2019-03-01":"2019-03-04", "AAA"] *= 0.3
    lines = ["assert history.holdings.any() == ('01-03' <= f'{history.date:%m-%d}' < '03-01')", "return {'AAA': 2}"]
    found = one_rule(*lines, prices=prices, execution__max_gross=2)
    assert found.series.accounts["own", "deterministic", "baseline"].ruin_row is not None


def test_each_offset_sees_its_own_account():
    lines = ["if not history.holdings.any():", "    return {'AAA': 1}"]
    found = one_rule(*lines, schedule={"kind": "every_n", "sessions": 3}, switches=["every_offset"])
    assert found.tapes["own", "deterministic", "baseline"].decisions == 3


@pytest.mark.parametrize(
    ("lines", "error", "message"),
    [
        (["pass"], StrategyError, "returned None at every decision"),
        (["kept.append(history)", "kept[0].holdings if kept[1:] else 0"], StrategyError, "during its own decision"),
        (["return history.holdings + np.nan"], StrategyError, "on 2019-01-02: the weight of AAA is nan"),
        (["return {} if np.random.default_rng().random() < 0.5 else None"], NotRepeatableError, "does not repeat"),
    ],
)
def test_mistakes_are_named(lines, error, message):
    with pytest.raises(error, match=message):
        one_rule(*lines)


@pytest.mark.long
@pytest.mark.parametrize("form", ["records", "compact"])
def test_no_trade_survives_in_the_tape_the_audit_and_a_reproduction(tmp_path, form):
    prices = short_walks()
    switches = ["vectorized", "costed_comparator", "same_close"]
    protocol = changed(SHORT, strategies={"band": own("band")}, execution__tape_form=form, switches=switches)
    file = saved(prices, tmp_path / "prices.csv")
    results = make_study(tmp_path / "study", protocol, {"rule.py": RULES}).run(data=file)
    assert 2 < len(results.weights["band"]) < 40
    assert audit(results.path).consistent
    assert reproduce(results.path, data=file, trust_code=True).grade == "identical"


def test_a_trade_that_moves_to_another_day_is_a_flipped_decision():
    days = np.arange("2019-01-01", "2019-01-05", dtype="datetime64[D]")
    early, late = (Tape(days[rows], ("AAA",), np.zeros((2, 1)), 1).positions() for rows in ([0, 1], [0, 2]))
    ours, theirs = ({"tape": weights_of(with_every_decision(each, days))} for each in (early, late))
    assert flipped_decisions(ours, theirs)["tape"].tolist() == [False, True, True, False]
