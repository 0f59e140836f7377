"""Copies of a real panel: with a download's noise added, or rebuilt from resampled dates so that it has no signal."""

import math
from collections.abc import Callable, Mapping
from dataclasses import replace

import numpy as np

from prereg.marketdata.bars import Floats
from prereg.marketdata.layout import Rows
from prereg.marketdata.packed import Packed, PackedFloats, PackedMask, present
from prereg.marketdata.panel import ContextSeries, Panel
from prereg.protocol.spec.fields import QUANTITY_FIELDS, PriceField

_Fields = Mapping[PriceField, PackedFloats]


def with_each_field(panel: Panel, change: Callable[[PackedFloats], PackedFloats]) -> Panel:
    """Return the panel with a change applied to every field: the context series', the assets', then the benchmarks'."""

    def changed(fields: _Fields) -> _Fields:
        return {field: change(values) for field, values in fields.items()}

    def each_changed(by_name: Mapping[str, ContextSeries]) -> dict[str, ContextSeries]:
        return {name: _with_fields(series, changed(_packed_fields(series))) for name, series in by_name.items()}

    context = each_changed(panel.context)
    fields = changed(panel.fields)
    return replace(panel, fields=fields, context=context, benchmark_prices=each_changed(panel.benchmark_prices))


def jittered(panel: Panel, rng: np.random.Generator, noise: float) -> Panel:
    """Return the panel with every value off by a normal relative error, whose standard deviation is `noise`."""

    def jitter(values: PackedFloats) -> PackedFloats:
        layout = values.layout
        factors = np.ones(layout.n_cells)
        for block, matrix in values.with_cells(factors).blocks():
            # Every symbol gets a number, stored or not, so that the result does not depend on the layout.
            errors = rng.standard_normal((len(matrix), layout.n_symbols))
            symbols = layout.symbols_in(block)
            matrix[:, : len(symbols)] += noise * Packed.of(errors).take(slice(None), symbols)
        return values.with_cells(values.cells * factors)

    return with_each_field(panel, jitter)


class WithoutSignal:
    """Rebuilds a panel from whole dates, drawn with replacement in circular blocks, each series' mean return removed.

    The calendar, membership, missing prices, halts, price adjustments, cash and datasets stay where they were.
    """

    def __init__(self, panel: Panel, block_sessions: int) -> None:
        self._panel = panel
        self._block_sessions = block_sessions
        market = _growth(panel.close).per_row(_mean_return)
        self._assets = _Moves(panel.fields, market)
        self._context = _SideMoves(panel.context, market)
        self._benchmarks = _SideMoves(panel.benchmark_prices, market)

    def draw(self, rng: np.random.Generator) -> Panel:
        """Return one such panel."""
        n_moves = len(self._panel.dates) - 1
        starts = rng.integers(0, n_moves, size=(math.ceil(n_moves / self._block_sessions), 1))
        moves = ((starts + np.arange(self._block_sessions)) % n_moves).ravel()[:n_moves]
        # The first row has no move, and stays as it is.
        drawn = np.concatenate([[0], moves + 1])
        return replace(
            self._panel,
            fields=self._assets.rebuilt(drawn),
            context=self._context.rebuilt(drawn),
            benchmark_prices=self._benchmarks.rebuilt(drawn),
        )


class _SideMoves:
    """The moves of some series beside a panel's assets, by name."""

    def __init__(self, by_name: Mapping[str, ContextSeries], market: Floats) -> None:
        self._real = by_name
        self._moves = {name: _Moves(_packed_fields(series), market) for name, series in by_name.items()}

    def rebuilt(self, drawn: Rows) -> dict[str, ContextSeries]:
        """Return the series that result when each row takes the bars of the row in `drawn`."""
        return {name: _with_fields(series, self._moves[name].rebuilt(drawn)) for name, series in self._real.items()}


def _packed_fields(series: ContextSeries) -> _Fields:
    return {field: Packed.of(values) for field, values in series.fields.items()}


def _with_fields(series: ContextSeries, fields: _Fields) -> ContextSeries:
    return replace(series, fields={field: values.dense() for field, values in fields.items()})


def _growth(close: PackedFloats) -> PackedFloats:
    """Return each close over the close on the row before, which is NaN on the first row."""
    growth = close.with_cells(np.full(close.layout.n_cells, np.nan))
    for block, matrix in growth.blocks():
        start = max(block.start, 1)
        before = close.take(slice(start - 1, block.stop - 1), block.columns)
        matrix[start - block.start :] = close.matrix(block)[start - block.start :] / before
    return growth


def _mean_return(growth: Floats) -> Floats:
    counts = (~np.isnan(growth)).sum(axis=1)
    means: Floats = np.nansum(growth - 1, axis=1) / np.maximum(counts, 1)
    return means


class _Substitutes:
    """For a date on which a symbol has no whole bar, finds its own bar from the date when the market moved most alike.

    A bar picked at random would cut a late listing loose from the market, and a portfolio's null would be too narrow.

    Dates are ranked by the market's move. Each of a symbol's bars serves a range of ranks, which begins halfway from
    the move of the bar below. All symbols' ranges lie end to end on one line, so that one search serves them all.
    """

    def __init__(self, whole: PackedMask, market: Floats) -> None:
        """`whole` marks the bars that have a move and every field, and `market` is each row's mean return."""
        layout = whole.layout
        self._n_moves = layout.n_rows - 1
        by_move = np.argsort(market[1:], kind="stable") + 1
        ascending = market[by_move]
        self._rank_of_row = np.searchsorted(ascending, market)
        order_of_row = np.zeros(layout.n_rows, dtype=np.intp)
        order_of_row[by_move] = np.arange(self._n_moves)

        bars = whole.nonzero()
        keys = np.sort(bars.symbols * self._n_moves + order_of_row[bars.rows])
        self.symbols, order = np.divmod(keys, self._n_moves)
        self.positions = layout.positions(by_move[order], self.symbols)
        self.has_bars = np.bincount(self.symbols, minlength=layout.n_symbols + 1) > 0

        moves = ascending[order]
        lowest_ranks = np.zeros(len(moves), dtype=np.intp)
        lowest_ranks[1:] = np.searchsorted(ascending, (moves[1:] + moves[:-1]) / 2, side="right")
        lowest_ranks[np.diff(self.symbols, prepend=-1) > 0] = 0
        self._range_starts = self.symbols * self._n_moves + lowest_ranks

    def find(self, rows: Rows, symbols: Rows) -> Rows:
        """Return the index, into `symbols` and `positions`, of each pair's substitute. The symbols must have bars."""
        return np.searchsorted(self._range_starts, symbols * self._n_moves + self._rank_of_row[rows], side="right") - 1

    def dates_served(self) -> Rows:
        """Return how many dates fall in each bar's range."""
        next_starts = np.append(self._range_starts[1:], np.iinfo(np.intp).max)
        served: Rows = np.minimum(next_starts, (self.symbols + 1) * self._n_moves) - self._range_starts
        return served


class _Moves:
    """Some series' bars, each as the growth of its close, and its other fields over that close."""

    def __init__(self, fields: _Fields, market: Floats) -> None:
        close = fields["close"]
        layout = close.layout
        self._real = fields
        self._layout = layout
        self._missing = {field: np.isnan(values.cells) for field, values in fields.items()}
        first_rows = present(close).lives().first
        listed = np.flatnonzero(first_rows < layout.n_rows)
        self._first_closes = layout.positions(first_rows[listed], listed)

        # Every field but the close and the raw close is drawn. Volume is drawn as it is.
        self._shapes: dict[PriceField, Floats] = {}
        for field, values in fields.items():
            if field not in ("close", "raw_close"):
                self._shapes[field] = values.cells if field in QUANTITY_FIELDS else values.cells / close.cells
        if "open" in self._shapes:
            # A switch can be what reads the open, so a missing one must not change which closes are drawn.
            self._shapes["open"] = np.nan_to_num(self._shapes["open"], nan=1.0)
        growth = _growth(close).cells
        self._whole = ~np.isnan(sum(self._shapes.values(), growth))
        self._substitutes = None
        if np.count_nonzero(self._whole) < (layout.n_rows - 1) * layout.n_symbols:
            self._substitutes = _Substitutes(close.with_cells(self._whole), market)
            sources = self._sources(np.arange(layout.n_rows))
            self._shapes = {field: shapes[sources] for field, shapes in self._shapes.items()}
            growth = growth[sources]
        self._growth = close.with_cells(np.nan_to_num(growth, nan=1.0))
        self._drift = self._mean_growth()

    def rebuilt(self, drawn: Rows) -> _Fields:
        """Return the fields that result when each row takes the bars of the row in `drawn`."""
        real = self._real
        fields = self._redrawn({"close": self._growth.cells, **self._shapes}, drawn)
        close = fields["close"]
        self._compound(Packed(self._layout, close))
        first_row = slice(len(self._layout.blocks[0].columns))
        for field in self._shapes:
            if field not in QUANTITY_FIELDS:
                fields[field] *= close
            fields[field][first_row] = real[field].cells[first_row]
        if "raw_close" in real:
            fields["raw_close"] = close * (real["raw_close"].cells / real["close"].cells)
        for field, cells in fields.items():
            cells[self._missing[field]] = np.nan
        return {field: Packed(self._layout, cells) for field, cells in fields.items()}

    def _redrawn(self, moves: Mapping[PriceField, Floats], drawn: Rows) -> dict[PriceField, Floats]:
        """Return copies of some cells, in which each row has the values of the row in `drawn`."""
        if self._layout.is_dense:
            # Every cell is stored, with its substitute in place, so whole rows can be copied.
            return {field: cells.reshape(len(drawn), -1).take(drawn, axis=0).ravel() for field, cells in moves.items()}
        sources = self._sources(drawn)
        return {field: cells[sources] for field, cells in moves.items()}

    def _sources(self, drawn: Rows) -> Rows:
        """Return, for each cell, the position of its symbol's bar on the row in `drawn`, or else of a substitute."""
        substitutes = self._substitutes
        sources = Packed(self._layout, np.empty(self._layout.n_cells, dtype=np.intp))
        for block, positions in sources.blocks():
            rows = drawn[block.rows]
            positions[:] = self._layout.positions(rows[:, None], block.columns)
            if substitutes:
                lacking = ~self._whole[positions] & substitutes.has_bars[block.columns]
                # Symbol by symbol, so that successive searches read the same memory.
                places, within = np.nonzero(lacking.T)
                positions[within, places] = substitutes.positions[substitutes.find(rows[within], block.columns[places])]
        return sources.cells

    def _compound(self, growth: PackedFloats) -> None:
        """Turn drawn growth into closes, in place. Each symbol starts at its real first close, and has no drift."""
        for block, matrix in growth.blocks():
            matrix /= self._drift[block.columns]
        growth.cells[self._missing["close"]] = 1.0
        growth.cells[self._first_closes] = self._real["close"].cells[self._first_closes]
        latest = np.ones(self._layout.n_symbols + 1)
        for block, matrix in growth.blocks():
            matrix[0] *= latest[block.columns]
            np.cumprod(matrix, axis=0, out=matrix)
            latest[block.columns] = matrix[-1]

    def _mean_growth(self) -> Floats:
        """Return each symbol's mean growth over every date that can be drawn, with substitutes where it has no bar."""
        n_moves = self._layout.n_rows - 1
        totals = np.zeros(self._layout.n_symbols + 1)
        dates_left_out = np.full(self._layout.n_symbols + 1, n_moves)
        for block, matrix in self._growth.rows(slice(1, None)).blocks():
            totals[block.columns] += matrix.sum(axis=0)
            dates_left_out[block.columns] -= len(matrix)
        if self._substitutes and not self._layout.is_dense:
            totals += self._returns_left_out(self._substitutes)
        means: Floats = (totals + dates_left_out) / n_moves
        return means

    def _returns_left_out(self, substitutes: _Substitutes) -> Floats:
        """Sum, by symbol, its substitutes' returns on the dates that the layout leaves out, without visiting those."""
        uses = substitutes.dates_served()
        for block in self._layout.blocks:
            rows = np.arange(max(block.start, 1), block.stop)
            symbols = block.columns[substitutes.has_bars[block.columns]]
            np.subtract.at(uses, substitutes.find(rows, symbols[:, None]).ravel(), 1)
        returns = uses * (self._growth.cells[substitutes.positions] - 1)
        return np.bincount(substitutes.symbols, returns, self._layout.n_symbols + 1).astype(np.float64)
