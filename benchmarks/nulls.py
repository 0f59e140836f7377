"""The no-signal null against the plain loop of fits, and barrier labelling against a plain Python loop."""

import json
import math
from collections.abc import Iterator
from datetime import date
from pathlib import Path

import numpy as np

from benchmarks.etf import PANEL, PRICES, plain_loop_seconds
from benchmarks.timing import Ratio, best_of
from prereg.engines import barriers
from prereg.marketdata.bars import Floats, Request
from prereg.marketdata.panel import Panel
from prereg.marketdata.sources.simulated import simulate
from prereg.runner import Study

RULES = ("ts_momentum", "cross_sectional_momentum", "short_term_reversal")
DRAWS, ASSETS, SESSIONS_HELD = 1_000, 100, 5


def _null_seconds(scratch: Path) -> float:
    """The whole run, bundle included, on one core."""
    study = Study.init(scratch / "nulls", "etf-contracts")
    path = study.folder / "protocol.json"
    protocol = json.loads(path.read_bytes())
    protocol["strategies"] = {name: protocol["strategies"][name] for name in RULES}
    protocol["no_signal_null"] = {"strategies": RULES, "draws": DRAWS, "seed": 0, "block_sessions": 1}
    path.write_bytes(json.dumps(protocol).encode())
    study.freeze()
    return best_of(lambda: study.run(PANEL, data=PRICES, jobs=1), 1)


def _panel() -> Panel:
    symbols = tuple(f"S{number:03}" for number in range(ASSETS))
    request = Request(symbols, date(2016, 1, 1), date(2025, 12, 31), ("close", "high", "low", "open"))
    rng = np.random.default_rng(0)
    bars = simulate(request, rng, daily_volatility=0.01, correlation=0, sessions_per_year=252, cash=None, rate_scale=1)
    members = np.ones(bars.fields["close"].shape, dtype=bool)
    return Panel(bars.dates, symbols, bars.fields, {}, np.zeros(len(bars.dates)), members, members[0], 0, 252, 0.0)


def _plain_exits(panel: Panel, events: list[tuple[int, int, float, float]]) -> list[float]:
    opens, highs, lows, closes = (panel.fields[field] for field in ("open", "high", "low", "close"))
    prices = []
    for row, column, side, width in events:
        entry, price = opens[row + 1, column], math.nan
        upper, lower = entry * (1 + width), entry * (1 - width)
        for day in range(row + 1, row + SESSIONS_HELD + 1):
            opening, above, below = opens[day, column], highs[day, column] >= upper, lows[day, column] <= lower
            if opening >= upper or opening <= lower:
                price = opening
            elif above and below:
                price = lower if side > 0 else upper
            elif above or below:
                price = upper if above else lower
            else:
                continue
            break
        else:
            price = closes[row + SESSIONS_HELD, column]
        prices.append(price)
    return prices


def _labelling() -> Ratio:
    panel, rng = _panel(), np.random.default_rng(1)
    rows, columns = np.nonzero(rng.random((len(panel.dates) - SESSIONS_HELD, ASSETS)) < 2 / 3)
    sides, widths = rng.choice([-1.0, 1.0], len(rows)), rng.uniform(0.01, 0.02, len(rows))
    events = list(zip(rows.tolist(), columns.tolist(), sides.tolist(), widths.tolist(), strict=True))

    def ours() -> Floats:
        return barriers.exits(panel, rows, columns, sides, widths, SESSIONS_HELD).price

    assert np.array_equal(ours(), _plain_exits(panel, events))
    plain = best_of(lambda: _plain_exits(panel, events))
    return Ratio(f"Barrier exits of {len(rows):,} events / plain Python loop", best_of(ours, 9), plain, 0.1)


def measure(scratch: Path) -> Iterator[Ratio]:
    """Both sides of each ratio use one core."""
    name = f"{DRAWS:,} null reruns of three ETF rules and their comparators / plain loop of 480 fits"
    yield Ratio(name, _null_seconds(scratch), plain_loop_seconds(), 1)
    yield _labelling()
