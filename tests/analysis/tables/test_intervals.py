"""The intervals of switches' effects."""

import pytest

from support import make_study, saved, small_protocol, walks

BOUNDS = ["annualized_mean_ci_95_lower", "annualized_mean_ci_95_upper"]


@pytest.fixture(scope="module")
def effects(tmp_path_factory):
    """Of a portfolio whose first purchase is most of all that it ever trades."""
    folder = tmp_path_factory.mktemp("effects")
    protocol = small_protocol(
        strategies={
            "equal": {"kind": "expression", "score": "1", "portfolio": {"kind": "top", "count": 3, "above": None}}
        },
        switches=["zero_cost", {"kind": "cost", "bps": 50}, "vectorized", "zero_cash"],
        uncertainty__intervals="studentised",
        uncertainty__sensitivity_block_sessions=[],
    )
    results = make_study(folder / "study", protocol).run(data=saved(walks(), folder / "prices.csv"), jobs=1)
    return results.tables["contract_effects"].set_index("switch")


def test_the_interval_of_a_change_in_costs_holds_no_impossible_value(effects):
    free = effects.loc["zero_cost_minus_baseline"]
    assert 0 == free[BOUNDS[0]] < free["annualized_mean_difference"] < free[BOUNDS[1]]
    dearer = effects.loc["cost_50bps_minus_baseline"]
    assert dearer[BOUNDS[0]] < dearer["annualized_mean_difference"] < dearer[BOUNDS[1]] == 0


def test_an_effect_of_unknown_sign_keeps_both_sides(effects):
    lower, upper = effects.loc["vectorized_minus_event", BOUNDS]
    assert lower < 0 < upper


def test_an_effect_that_never_showed_has_no_interval(effects):
    assert effects.loc["zero_cash_minus_baseline", "annualized_mean_difference"] == 0
    assert effects.loc["zero_cash_minus_baseline", BOUNDS].isna().all()
