"""No switch changes the baseline, for any kind of strategy, and each offset is a study of its own."""

from typing import get_args

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from prereg.protocol.errors import ProtocolError
from prereg.protocol.spec.execution import NamedSwitch
from prereg.protocol.spec.strategies import Strategy

from support import changed
from support.panels import MEMBERS, computed, pipeline_on, with_halt
from support.predicting import DIRECTION, RAGGED, RETURN, SYMBOLS, estimator, learned, own, prices, protocol_of

CODE = """
import random
import numpy as np

calls = []

def remembers(history, seen, seed):
    calls.append(history.date)
    seen.append(history.date)
    members = history.symbols[history.members.iloc[-1]]
    size = (random.random() + np.random.random() + len(seen) % 3) / 4
    return {members[(len(calls) + seed) % len(members)]: size}

def momentum(history):
    return history.close / history.close.shift(7)
"""
TABLE = "symbol,added,removed\nAAA,,\nBBB,,\nCCC,,2016-09-01\nCCC,2016-10-12,\nDDD,,2016-11-15\nEEE,,\nFFF,,\n"
TAPE = "date,AAA,BBB\n2016-10-03,0.5,0.5\n2016-11-02,1,0\n"
FILES = {"own.py": CODE, "members.csv": TABLE, "tape.csv": TAPE}
RANDOM = {"kind": "random"}
BY_SCHEDULE = {"sample": "schedule", "split__refit_every_dates": 9}
TOP = {"kind": "top", "count": 2, "above": None}
STRATEGIES = {
    "trend": {"kind": "ts_momentum", "lookback_sessions": 20},
    "winners": {"kind": "cross_sectional_momentum", "lookback_sessions": 20, "skip_sessions": 2, "top": 2},
    "losers": {"kind": "short_term_reversal", "lookback_sessions": 3, "top": 2},
    "ranges": {"kind": "expression", "score": "rank(high / low) + momentum", "portfolio": TOP},
    "judged": {"kind": "expression", "score": "-close", "portfolio": TOP, "label": RETURN, "sample": "schedule"},
    "stateful": own("remembers", seen=[]) | {"seeds": [1, 2]},
    "daily": learned(),
    "scheduled": learned(**BY_SCHEDULE),
    "each_asset": learned(pooling="per_asset", split__minimum_training_dates=2, **BY_SCHEDULE),
    "random": learned(RANDOM, seeds=[1, 2], **BY_SCHEDULE),
    "random_daily": learned(RANDOM),
    "logistic": learned(estimator("logistic", True), DIRECTION, sample="schedule"),
    "tape": {"kind": "tape", "file": "tape.csv"},
}
# The first is the baseline's own fill. The second is required with impact, so no such study lacks it.
SWITCHES = [switch for switch in get_args(NamedSwitch) if switch not in ("next_close", "zero_impact")]
SWITCHES += [{"kind": "cost", "bps": 40}, {"kind": "delay", "sessions": 2}]
NEED_NEW_DECISIONS = ("every_offset", "survivors")


def study(strategies, switches, **changes):
    protocol = protocol_of(
        strategies,
        features={"momentum": own("momentum")} if "ranges" in strategies else {},
        schedule={"kind": "every_n", "sessions": 3},
        switches=switches,
        data__evaluation_start="2016-10-03",
        data__flags__bars="drop",
        execution__shorts={"borrow_bps_per_year": 50},
    )
    return changed(protocol, **changes)


def market(seed):
    """Closes with holes and a halt, and opens of which some are missing and some outside the day's range."""
    rng = np.random.default_rng(seed)
    close, halted = with_halt(prices(seed), "EEE", slice(470, 479))
    holes = rng.random(close.shape) < 0.01
    holes[-3:] = holes[450:480] = False
    close = close.mask(holes)
    opens = close * rng.choice([1.001, 0.999, np.nan, 1.2], close.shape, p=[0.49, 0.49, 0.01, 0.01])
    high = close * rng.uniform(1.002, 1.02, close.shape)
    return {"close": close, "halted": halted, "open": opens, "high": high, "low": close * 0.99}


def test_every_kind_of_strategy_is_tried():
    kinds = {get_args(model.model_fields["kind"].annotation)[0] for model in get_args(get_args(Strategy)[0])}
    # A live strategy needs a ledger of commitments, so tests/runner/live/test_switches.py tries it.
    assert {strategy["kind"] for strategy in STRATEGIES.values()} | {"live"} == kinds


@pytest.mark.long
@settings(max_examples=4)
@given(st.integers(0, 999), st.lists(st.sampled_from(SWITCHES), min_size=1, max_size=3, unique_by=str), st.booleans())
@example(0, SWITCHES, True)
@example(1, SWITCHES, False)
@example(2, [switch for switch in SWITCHES if switch not in NEED_NEW_DECISIONS], False)
def test_no_switch_changes_the_baseline(seed, switches, ragged):
    strategies = dict(STRATEGIES)
    if any(switch in NEED_NEW_DECISIONS for switch in switches):
        del strategies["tape"]
    changes = MEMBERS | (RAGGED if ragged else {})
    if "zero_financing" in switches:
        changes |= {"execution__max_gross": 1.5, "execution__financing_bps_per_year": 50}
    alone, switched = (
        computed(pipeline_on(study(strategies, listed, **changes), files=FILES, **market(seed)))
        for listed in ([], switches)
    )
    assert np.array_equal(alone.series.dates, switched.series.dates)
    assert alone.fits == switched.fits
    for key, accounts in alone.series.accounts.items():
        np.testing.assert_equal(switched.series.accounts[key].columns, accounts.columns, err_msg=str(key))
    for key, scores in alone.series.scores.items():
        np.testing.assert_equal(dict(switched.series.scores[key].columns), dict(scores.columns), err_msg=str(key))


def with_one_late_survivor(strategies):
    """The pipeline on a panel whose only member at the end lists after the first decision."""
    spells = [f"{symbol},,2016-11-15" for symbol in SYMBOLS[:-1]] + [f"{SYMBOLS[-1]},2016-11-15,"]
    files = {"members.csv": "\n".join(["symbol,added,removed", *spells, ""])}
    close = prices()
    close.loc[:"2016-11-01", SYMBOLS[-1]] = np.nan
    return pipeline_on(study(strategies, ["survivors"], **MEMBERS, **RAGGED), close, files)


def test_a_fit_that_is_too_short_only_among_survivors_names_the_switch():
    with pytest.raises(ProtocolError, match="too little history: under the survivors switch, "):
        with_one_late_survivor({"model": learned()}).exclusions()


def test_survivors_that_all_joined_late_hold_cash_until_then_and_stop_nothing():
    pipeline = with_one_late_survivor({"ranked": {"kind": "expression", "score": "rank(close)", "portfolio": TOP}})
    assert pipeline.exclusions() == {}
    series = computed(pipeline).series
    exposure = series.accounts["ranked", "deterministic", "survivors"].risky_exposure
    assert not exposure[series.dates <= np.datetime64("2016-11-01")].any()
    assert exposure[-1] > 0


@pytest.mark.parametrize("name", ["stateful", "scheduled", "random"])
def test_each_offset_is_the_same_study_started_that_much_later(name):
    close = prices()[SYMBOLS]
    strategy = {name: STRATEGIES[name]}
    together = computed(pipeline_on(study(strategy, ["every_offset"]), close, FILES)).series.accounts
    for offset in (1, 2):
        later = study(strategy, [], data__evaluation_start=f"2016-10-0{3 + offset}")
        alone = computed(pipeline_on(later, close, FILES)).series.accounts
        found = together[name, "1", f"offset_{offset}"].net_return[offset:]
        np.testing.assert_allclose(found, alone[name, "1", "baseline"].net_return, atol=1e-14, rtol=0)
