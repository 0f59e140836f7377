"""`prereg develop` and `prereg trials`."""

import json

import click
import pytest

from prereg.runner.cli.settings import parse_grid

from support import cli, saved
from support.developing import LOOKBACK, PRICES, developing_study


def test_a_grid_is_split_only_at_its_own_commas():
    grid = parse_grid(["a=21, 0.5,null", 'b=change(close, 5),"x,y",{"kind": "top", "count": 1},[1,2]'])
    assert grid == {"a": [21, 0.5, None], "b": ["change(close, 5)", "x,y", {"kind": "top", "count": 1}, [1, 2]]}
    for faulty in (["a=1,,2"], ["a"], ["a=1", "a=2"]):
        with pytest.raises(click.BadParameter):
            parse_grid(faulty)


@pytest.mark.long
def test_develop_rank_adopt_and_freeze(tmp_path):
    folder = developing_study(tmp_path / "study").folder
    data = saved(PRICES, tmp_path / "prices.csv")
    shown = cli("develop", "--data", data, "--grid", f"{LOOKBACK}=21,63", "--set", "execution.cost_bps=5", cwd=folder)
    assert "params.lookback=63" in shown.stdout and "overfitting" in shown.stdout
    best = json.loads(cli("trials", "--json", cwd=folder).stdout)["trials"][0]
    assert (best["rank"], best["evidence"]) == (1, "development")
    assert "execution.cost_bps: 13 -> 5" in cli("trials", "--adopt", best["trial"], cwd=folder).stdout
    assert "Development trials: 2." in cli("freeze", cwd=folder).stdout
