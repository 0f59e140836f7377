"""The no-signal null against the plain loop of fits, and barrier labelling against a plain Python loop."""

import json
from collections.abc import Iterator
from datetime import date
from pathlib import Path
from typing import NamedTuple

import numpy as np

from benchmarks.etf import PANEL, PRICES, plain_loop_seconds
from benchmarks.panels import panel_of
from benchmarks.timing import Ratio, best_of
from prereg.engines import barriers
from prereg.marketdata.bars import Floats, Request
from prereg.marketdata.panel import Panel
from prereg.marketdata.sources.simulated import simulate
from prereg.runner import Study

RULES = ("ts_momentum", "cross_sectional_momentum", "short_term_reversal")
DRAWS = 1_000
ASSETS = 100
SESSIONS_HELD = 5


class _Event(NamedTuple):
    row: int
    column: int
    side: float
    width: float


def _null_seconds(scratch: Path) -> float:
    """Time a whole run of the ETF study's rules with a no-signal null, bundle included, on one core."""
    study = Study.init(scratch / "nulls", "etf-contracts")
    path = study.folder / "protocol.json"
    protocol = json.loads(path.read_bytes())
    protocol["strategies"] = {name: protocol["strategies"][name] for name in RULES}
    protocol["no_signal_null"] = {"strategies": RULES, "draws": DRAWS, "seed": 0, "block_sessions": 1}
    path.write_bytes(json.dumps(protocol).encode())
    study.freeze()
    return best_of(lambda: study.run(PANEL, data=PRICES, jobs=1), 1)


def _simulated_panel() -> Panel:
    """Return ten years of open, high, low and close."""
    symbols = tuple(f"S{number:03}" for number in range(ASSETS))
    request = Request(symbols, date(2016, 1, 1), date(2025, 12, 31), ("close", "high", "low", "open"))
    rng = np.random.default_rng(0)
    bars = simulate(request, rng, daily_volatility=0.01, correlation=0, sessions_per_year=252, cash=None, rate_scale=1)
    return panel_of(bars)


def _plain_exits(panel: Panel, events: list[_Event]) -> list[float]:
    """Return each event's exit price, found a bar at a time."""
    opens = panel.fields["open"].dense()
    highs = panel.fields["high"].dense()
    lows = panel.fields["low"].dense()
    closes = panel.close.dense()
    prices = []
    for row, column, side, width in events:
        entry = opens[row + 1, column]
        upper = entry * (1 + width)
        lower = entry * (1 - width)
        for day in range(row + 1, row + SESSIONS_HELD + 1):
            opening = opens[day, column]
            above = highs[day, column] >= upper
            below = lows[day, column] <= lower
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
    """Time the exits of random events on two cells in three, after checking that both sides agree."""
    panel = _simulated_panel()
    rng = np.random.default_rng(1)
    rows, columns = np.nonzero(rng.random((len(panel.dates) - SESSIONS_HELD, ASSETS)) < 2 / 3)
    sides = rng.choice([-1.0, 1.0], len(rows))
    widths = rng.uniform(0.01, 0.02, len(rows))
    events = list(map(_Event, rows.tolist(), columns.tolist(), sides.tolist(), widths.tolist()))

    def ours() -> Floats:
        return barriers.exits(panel, rows, columns, sides, widths, SESSIONS_HELD).exit_price

    assert np.array_equal(ours(), _plain_exits(panel, events))
    plain = best_of(lambda: _plain_exits(panel, events))
    return Ratio(f"Barrier exits of {len(rows):,} events / plain Python loop", best_of(ours, 9), plain, 0.1)


def measure(scratch: Path) -> Iterator[Ratio]:
    """Yield both ratios. Each side uses one core."""
    name = f"{DRAWS:,} null draws of three ETF rules and their comparators / plain loop of 480 fits"
    yield Ratio(name, _null_seconds(scratch), plain_loop_seconds(), 1)
    yield _labelling()
