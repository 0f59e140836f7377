"""No switch changes a live strategy's baseline. tests/strategies/test_switches.py tries every other kind."""

import pandas as pd

from support.clocks import SECRET
from support.live import LIVE, Life

SWITCHES = ["zero_cost", "vectorized", "same_close", {"kind": "cost", "bps": 40}, {"kind": "delay", "sessions": 2}]
WEIGHTS = {"2019-01-31": {"AAA": 0.5}, "2019-02-28": {"BBB": 0.3, "CCC": 0.7}}


def results_so_far(folder, switches):
    life = Life(folder, strategies={"private": LIVE}, switches=switches)
    for day, weights in WEIGHTS.items():
        life.at(day).decide(weights=weights)
    life.at("2019-03-20")
    return life.study.interim(data=life.download(), secret=SECRET, jobs=1)


def test_no_switch_changes_the_baseline(tmp_path):
    alone = results_so_far(tmp_path / "alone", [])
    switched = results_so_far(tmp_path / "switched", SWITCHES)
    assert switched.tables["family_summary"]["variant"].nunique() == 1 + len(SWITCHES)
    assert alone.returns["private"].std() > 0
    pd.testing.assert_frame_equal(switched.returns, alone.returns, check_exact=True)
