"""When two plans hold the same claim or the same trial."""

import json

import pytest

from prereg.protocol.plan import Plan

from support import changed
from support.lifecycle import HELPER, RULE, claim, own_protocol

BASE = own_protocol(
    strategies__own__params={"window": 20, "other": 1},
    strategies__trend={"kind": "ts_momentum", "lookback_sessions": 60},
    hypotheses__second=claim() | {"against": 0},
)


def plan(rule=RULE, sort_keys=False, **changes):
    texts = {"protocol.json": json.dumps(changed(BASE, **changes), sort_keys=sort_keys), "rule.py": rule}
    return Plan.of({name: text.encode() for name, text in (texts | {"helper.py": HELPER}).items()})


@pytest.mark.parametrize(
    "changes",
    [
        {"hypotheses__works__statement": "In other words."},
        {"hypotheses__second__against": 0.0, "execution__cost_bps": 13.0},
        {"data__reading": [], "features": {}, "strategies__trend__panels": None},
        {"data__publication_rights": "None.", "title": "Another"},
        {"format": 1, "uncertainty__intervals": ...},
    ],
)
def test_another_spelling_or_wording_is_the_same(changes):
    assert plan(**changes).design_digests == plan().design_digests
    assert plan(**changes).trial_digests == plan().trial_digests


@pytest.mark.parametrize("changes", [{"families__primary__level": 0.1}, {"hypotheses__second__side": "less"}])
def test_a_change_to_a_family_or_a_member_makes_every_member_new(changes):
    assert not set(plan(**changes).design_digests.values()) & set(plan().design_digests.values())


@pytest.mark.parametrize(
    ("other", "same"),
    [
        (plan(execution__cost_bps=5), [False, False]),
        (plan(strategies__trend__lookback_sessions=61), [True, False]),
        (plan(rule=RULE + "\n"), [False, True]),
        (plan(strategies__own__params={"window": 20.0, "other": 1}), [False, True]),
        (plan(sort_keys=True), [False, True]),
    ],
    ids=["cost", "lookback", "code", "a float for an int", "parameters in another order"],
)
def test_a_trial_is_new_when_its_returns_could_differ(other, same):
    assert [new == old for new, old in zip(other.trial_digests, plan().trial_digests, strict=True)] == same
