"""Studies with a grid, and the same specifications written out as strategies of their own."""

import itertools

from support import changed, small_protocol

SYMBOLS = ["AAA", "BBB", "CCC", "DDD", "EEE", "FFF"]
MOMENTUM = {
    "kind": "expression",
    "score": "change(close, lookback)",
    "params": {"lookback": 126},
    "portfolio": {"kind": "top", "count": 3, "above": None},
    "grid": {"params.lookback": [63, 126, 252], "portfolio.count": [2, 3]},
}


def over(how, **changes):
    """A hypothesis about the grid of `mom`."""
    claim = {"family": "f", "panel": "main", "subject": "mom", "against": "buy_and_hold", "metric": "sharpe"}
    return claim | {"side": "greater", "test": "bootstrap", "over_grid": how} | changes


def grid_protocol(strategy=MOMENTUM, hypotheses=None, method="holm", **changes):
    """A study of `walks(SYMBOLS)` whose one strategy is called `mom`."""
    protocol = small_protocol(panels__main__symbols=SYMBOLS, strategies={"mom": strategy}, switches=["zero_cost"])
    protocol["uncertainty"] |= {"intervals": "studentised", "sensitivity_block_sessions": []}
    if hypotheses:
        protocol |= {"families": {"f": {"level": 0.05, "method": method}}, "hypotheses": hypotheses}
    return changed(protocol, **changes)


def written_out(strategy):
    """Each specification as a strategy, named `s1`, `s2` and so on."""
    paths = [path.replace(".", "__") for path in strategy["grid"]]
    choices = itertools.product(*strategy["grid"].values())
    return {
        f"s{number}": changed(strategy, grid=..., **dict(zip(paths, choice, strict=True)))
        for number, choice in enumerate(choices, 1)
    }
