"""What a grid's failed specification does to the verdicts, and to their label."""

import pytest

from support import make_study, saved, walks
from support.grids import SYMBOLS, grid_protocol, over

RULE = """
def decide(history, window):
    if window == 0:
        return None
    if window == 17:
        open(__file__.replace("rule.py", "hints.csv")).read()
        raise RuntimeError("it would lose")
    return {history.close.pct_change(window).iloc[-1].idxmax(): 0.1}
"""
FILES = {"rule.py": RULE, "hints.csv": "1\n"}
PYTHON = {"kind": "python", "file": "rule.py", "function": "decide", "params": {"window": 20}, "files": ["hints.csv"]}


@pytest.fixture
def run(tmp_path):
    def run(windows, claims):
        protocol = grid_protocol(PYTHON | {"grid": {"params.window": windows}}, claims)
        prices = saved(walks(SYMBOLS), tmp_path / "prices.csv")
        return make_study(tmp_path / "study", protocol, FILES).run(data=prices, jobs=1).tables

    return run


def test_one_that_never_trades_fails_as_it_would_alone(run):
    claims = {how: over(how, metric="return", against=0.5, side="less") for how in ("all", "most")}
    tables = run([0, 5, 20], claims)
    assert tables["specifications"]["status"].tolist() == ["failed", "run", "run"]
    assert "returned None at every decision" in tables["specifications"]["failure"][0]
    assert tables["hypotheses"]["verdict"].tolist() == ["inconclusive", "supported"]
    assert "the least favourable, among the 2 that were tested" in tables["hypotheses"]["note"][0]


def test_one_that_opens_a_file_and_then_fails_weakens_the_label(run):
    (verdict,) = run([17, 20], {"h": over("all")})["hypotheses"].to_dict("records")
    assert verdict["causality"] == "not established"
    assert "hints.csv" in verdict["caution"]
