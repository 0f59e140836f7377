"""A grid's specifications, and the grids that are refused."""

import json

import pytest

from prereg.protocol.errors import ProtocolError
from prereg.protocol.parsing import parse_protocol
from prereg.protocol.plan import Plan

from support import changed
from support.grids import MOMENTUM, grid_protocol, over, written_out


def parsed(protocol):
    return parse_protocol(json.dumps(protocol).encode(), to_freeze=True)


def plan_of(protocol):
    return Plan.of({"protocol.json": json.dumps(protocol).encode()})


def test_each_specification_is_the_strategy_written_out():
    specifications = parsed(grid_protocol()).strategies["mom"].specifications
    one_by_one = parsed(grid_protocol(strategies=written_out(MOMENTUM))).strategies
    assert [each.strategy for each in specifications.all] == list(one_by_one.values())
    assert specifications.all[0].strategy.score == "change(close, 63)"
    assert (specifications.primary.number, len(specifications.others)) == (4, 5)


def test_a_primary_that_the_grid_does_not_list_comes_last():
    specifications = parsed(grid_protocol(changed(MOMENTUM, params__lookback=100))).strategies["mom"].specifications
    assert len(specifications.all) == specifications.primary.number == 7
    assert specifications.primary.choices == {"params.lookback": 100, "portfolio.count": 3}


def test_the_protocols_own_schedule_in_a_grid_is_the_primary():
    grid = {"schedule": [{"kind": "weekly"}, {"kind": "monthly"}]}
    protocol = grid_protocol(changed(MOMENTUM, grid=grid), schedule={"kind": "monthly"})
    specifications = parsed(protocol).strategies["mom"].specifications
    assert len(specifications.all) == specifications.primary.number == 2
    assert len(plan_of(protocol).trial_digests) == 2


def test_each_specification_is_the_trial_that_it_would_be_alone():
    with_grid = plan_of(grid_protocol()).trial_digests
    one_by_one = plan_of(grid_protocol(strategies=written_out(MOMENTUM))).trial_digests
    assert with_grid[0] == one_by_one[3]
    assert sorted(with_grid) == sorted(one_by_one)


def test_a_feature_may_be_read_by_one_specification_alone():
    strategy = changed(MOMENTUM, score="close", params=..., grid={"score": ["close", "calm"]})
    protocol = parsed(grid_protocol(strategy, features={"calm": "-change(volume, 5)"}))
    assert protocol.names_read_on("main") == {"close", "calm", "volume"}


@pytest.mark.parametrize(
    ("grid", "fault"),
    [
        ({"params.lookbak": [1]}, "the strategy has no params.lookbak. Did you mean 'lookback'?"),
        ({"schedule.kind": ["weekly"]}, "the strategy has no schedule.kind. Write it in the strategy"),
        ({"portfolio.count": [2, 0]}, "with portfolio.count=0, portfolio.count: expected greater than or equal to 1"),
        ({"portfolio.count": ["2"]}, "Write a number without quotes"),
        ({"params.lookback": [21, -5]}, "with params.lookback=-5, score:"),
        ({"params.lookback": [21, 5000]}, "with params.lookback=5000, "),
        ({"score": ["change(clsoe, lookback)"]}, "clsoe"),
        ({"portfolio.count": [2, 2.0]}, "portfolio.count lists a value twice"),
        ({"portfolio.count": []}, "at least 1 item"),
        ({"portfolio": [MOMENTUM["portfolio"]], "portfolio.count": [2]}, "portfolio.count lies inside portfolio"),
        ({"execution.cost_bps": [5, 10]}, "To vary costs or fills, use switches"),
        ({"strategies.mom.portfolio.count": [2]}, "Leave out the start that names the strategy"),
        ({"panels": [["main"]]}, "panels cannot vary"),
        ({"=cmd()": [1]}, "is no dotted path"),
    ],
)
def test_a_bad_grid_is_refused(grid, fault):
    with pytest.raises(ProtocolError, match=r"strategies\.mom\.grid") as refusal:
        parsed(grid_protocol(changed(MOMENTUM, grid=grid)))
    assert fault in str(refusal.value)


def test_a_grid_past_the_limit_is_refused_before_it_is_crossed():
    values = list(range(1, 2_001))
    grid = {"params.lookback": values, "portfolio.count": values, "portfolio.above": values}
    with pytest.raises(ProtocolError, match="8,000,000,000 specifications, and the limit is 100,000"):
        parsed(grid_protocol(changed(MOMENTUM, grid=grid)))


@pytest.mark.parametrize(
    ("changes", "fault"),
    [
        ({"strategies__mom__grid": ...}, "over_grid: mom has no grid"),
        ({"hypotheses__h__subject": "mom:zero_cost"}, "only the primary specification gets the switches"),
        ({"hypotheses__g": over("all"), "uncertainty__draws": 100, "families__f__level": 0.01}, "at least 199"),
    ],
)
def test_a_bad_claim_over_a_grid_is_refused(changes, fault):
    with pytest.raises(ProtocolError, match=fault):
        parsed(changed(grid_protocol(hypotheses={"h": over("most")}, method="max_t"), **changes))
