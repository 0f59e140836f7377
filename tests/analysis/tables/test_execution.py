"""Held-up orders and ruin, from a study's prices to its tables, its audit and its reproduction."""

import pytest

from prereg.runner import audit

from support import needs_shared
from support.cases import run_case, total_return


@needs_shared
@pytest.mark.parametrize(
    ("case", "variants", "right", "delayed"),
    [
        ("fill_on_closed_day", ["baseline", "vectorized"], 0.100587, 1),
        ("halt_blank", ["baseline", "vectorized"], -0.245502, 2),
        ("halt_zero_open", ["baseline"], -0.247130, 1),
    ],
)
def test_the_cases_of_an_asset_that_cannot_trade(case, variants, right, delayed, tmp_path):
    results = run_case(case, tmp_path)
    held_up = results.tables["held_up_orders"].set_index(["strategy", "variant"])
    for variant in variants:
        assert total_return(results, variant=variant) == pytest.approx(right, abs=5e-7)
        assert held_up.loc[("s", variant), ["delayed_orders", "unfilled_orders"]].tolist() == [delayed, 0]
    assert audit(results.path).headline == "internally consistent"


@needs_shared
def test_the_case_of_a_short_that_is_wiped_out(tmp_path):
    results = run_case("short_wiped_out", tmp_path)
    assert total_return(results, "short") == -1
    assert total_return(results, "long") == pytest.approx(0.012894, abs=5e-7)
    assert results.tables["ruined_accounts"]["strategy"].tolist() == ["short"]
    assert audit(results.path).headline == "internally consistent"
