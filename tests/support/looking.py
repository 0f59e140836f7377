"""A live study with a sequential hypothesis that is true, and ways to look at it."""

import numpy as np

from prereg.artifacts.report.header.cautions import main_cautions

from support.clocks import SECRET
from support.live import LIVE, RULE, Life, new_york_walks

CLAIM = {"family": "primary", "panel": "main", "subject": "trend", "against": 0, "side": "greater"}
SEQUENTIAL = {"metric": "return", "test": "sequential", "block_volatility_bps": 150, "worst_block_loss_bps": 600}
HYPOTHESES = {
    "families": {"primary": {"level": 0.05, "method": "holm"}},
    "hypotheses": {"gains": CLAIM | SEQUENTIAL, "sharpe": CLAIM | {"metric": "sharpe", "test": "bootstrap"}},
}


def rising_prices():
    """Three assets that gain about 4% a month."""
    prices = new_york_walks(volatility=0.003)
    return prices.mul(np.exp(0.002 * np.arange(len(prices))), axis=0)


def rising_life(folder, **changes):
    return Life(folder, rising_prices(), **HYPOTHESES | changes)


def look(life, time=None, **options):
    """An interim, after the close of a day or else at the clock's time."""
    if time:
        life.at(time)
    return life.study.interim(**{"data": life.download(), "secret": SECRET, "jobs": 1} | options)


def finish(life, day="2020-07-01"):
    life.at(day)
    return life.study.run(data=life.download(), secret=SECRET, jobs=1)


def verdicts(results):
    return results.tables["hypotheses"].query("standing == 'binding'").set_index("hypothesis")


def caution(results_or_audit, heading):
    """The first screen's line under this heading, or None."""
    lines = [line for line in main_cautions(results_or_audit.bundle) if line.startswith(f"{heading}: ")]
    return lines[0] if lines else None


def looked_twice(folder):
    """A study with commitments and looks, on prices that were rescaled and revised, and its latest look.

    It has no stamp, which would give away any damage above it before the code that reads the entry was reached.
    """
    strategies = {"trend": LIVE, "rule": RULE}
    life = rising_life(folder / "study", strategies=strategies, switches=[], hypotheses={"gains": CLAIM | SEQUENTIAL})
    for day in ("2019-01-31", "2019-03-29"):
        life.at(day).decide(weights={"AAA": 1})
        results = look(life)
        life.prices = life.prices * 0.99
        life.prices.loc["2019-01-15"] *= 1.01
    return life, results
