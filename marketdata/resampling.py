"""Copies of a real panel: with a download's noise added, or rebuilt from resampled dates with no signal."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from prereg.marketdata.bars import Floats
from prereg.marketdata.panel import Mask, Panel, Rows
from prereg.protocol.spec.fields import PriceField


def jittered(panel: Panel, rng: np.random.Generator, noise: float) -> Panel:
    """The panel with every value off by a tiny share, as in another download."""

    def perturbed(fields: Mapping[PriceField, Floats]) -> dict[PriceField, Floats]:
        return {field: values * (1 + noise * rng.standard_normal(values.shape)) for field, values in fields.items()}

    context = {name: replace(series, fields=perturbed(series.fields)) for name, series in panel.context.items()}
    return replace(panel, fields=perturbed(panel.fields), context=context)


class WithoutSignal:
    """Rebuilds a panel from whole dates, drawn with replacement in circular blocks, each series' mean return removed.

    The calendar, membership, missing prices, price adjustments and cash stay where they were.
    """

    def __init__(self, panel: Panel, block_sessions: int) -> None:
        self._panel, self._block_sessions = panel, block_sessions
        growth = panel.close[1:] / panel.close[:-1]
        market = np.nansum(growth - 1, axis=1) / np.maximum((~np.isnan(growth)).sum(axis=1), 1)
        self._assets = _Moves(panel.fields, market)
        self._context = {name: _Moves(series.fields, market) for name, series in panel.context.items()}

    def draw(self, rng: np.random.Generator) -> Panel:
        """One such panel."""
        panel, block = self._panel, self._block_sessions
        moves = len(panel.dates) - 1
        drawn = ((rng.integers(0, moves, size=(-(-moves // block), 1)) + np.arange(block)) % moves).ravel()[:moves]
        context = {name: replace(c, fields=self._context[name].rebuilt(drawn)) for name, c in panel.context.items()}
        return replace(panel, fields=self._assets.rebuilt(drawn), context=context)


class _Moves:
    """Every row after the first, as the growth of its close and the shape of its bar."""

    def __init__(self, fields: Mapping[PriceField, Floats], market: Floats) -> None:
        close = fields["close"]
        self._fields, self._missing = fields, {field: np.isnan(values) for field, values in fields.items()}
        self._first = self._missing["close"].argmin(axis=0), np.arange(close.shape[1])
        growth = close[1:] / close[:-1]
        shapes: dict[PriceField, Floats] = {
            field: values[1:] if field == "volume" else values[1:] / close[1:]
            for field, values in fields.items()
            if field not in ("close", "raw_close")
        }
        source = _whole_bars(np.isnan(sum(shapes.values(), growth)), market)
        self._shapes = {field: np.take_along_axis(values, source, axis=0) for field, values in shapes.items()}
        self._growth = np.nan_to_num(np.take_along_axis(growth, source, axis=0), nan=1.0)
        self._growth /= self._growth.mean(axis=0)

    def rebuilt(self, drawn: Rows) -> dict[PriceField, Floats]:
        real, missing = self._fields, self._missing
        close = np.concatenate([real["close"][:1], self._growth.take(drawn, axis=0)])
        close[missing["close"]] = 1.0
        close[self._first] = real["close"][self._first]
        fields: dict[PriceField, Floats] = {"close": np.cumprod(close, axis=0, out=close)}
        for field, shapes in self._shapes.items():
            later = shapes.take(drawn, axis=0)
            fields[field] = np.concatenate([real[field][:1], later if field == "volume" else later * close[1:]])
        if "raw_close" in real:
            fields["raw_close"] = close * (real["raw_close"] / real["close"])
        for field, values in fields.items():
            values[missing[field]] = np.nan
        return fields


def _whole_bars(lacking: Mask, market: Floats) -> Rows:
    """Each cell's own row, or where it lacks a bar, the series' row on which the market moved most alike.

    A row picked at random would cut a late listing loose from the market, and a portfolio's null would be too narrow.
    """
    source = np.repeat(np.arange(len(market))[:, None], lacking.shape[1], axis=1)
    by_move = np.argsort(market, kind="stable")
    for column in np.flatnonzero(lacking.any(axis=0) & ~lacking.all(axis=0)):
        own, holes = by_move[~lacking[by_move, column]], lacking[:, column]
        source[holes, column] = own[np.searchsorted((market[own][1:] + market[own][:-1]) / 2, market[holes])]
    return source
