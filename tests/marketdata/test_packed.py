"""Packed matrices against the dense matrices that they stand for, and the choice of a layout."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from prereg.marketdata.layout import Layout
from prereg.marketdata.packed import Packed, present


@st.composite
def matrices(draw):
    """A matrix that is NaN outside each symbol's life, and the same packed into small blocks or into one."""
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    n_rows = draw(st.integers(1, 30))
    first, last = rng.integers(0, n_rows, (2, draw(st.integers(1, 8))))
    rows = np.arange(n_rows)[:, None]
    dense = np.where((first <= rows) & (rows <= last), rng.normal(size=(n_rows, len(first))), np.nan)
    if draw(st.booleans()):
        return dense, Packed.of(dense)
    layout = Layout.in_blocks(n_rows, first, last, draw(st.integers(1, 12)))
    return dense, Packed.gather(layout, dense, stand_in=np.nan)


@given(matrices(), st.data())
def test_rows_windows_and_cells_read_as_in_the_dense_matrix(case, data):
    dense, packed = case
    n_rows, n_symbols = dense.shape
    some_rows = np.sort(data.draw(st.lists(st.integers(0, n_rows - 1)))).astype(np.intp)
    symbols = np.array(sorted(data.draw(st.sets(st.integers(0, n_symbols - 1)))), dtype=np.intp)
    a_range = slice(data.draw(st.integers(-n_rows, n_rows)), data.draw(st.integers(0, n_rows + 1)))
    for rows in (some_rows, a_range):
        np.testing.assert_array_equal(packed.rows(rows).dense(), dense[rows], strict=True)
        np.testing.assert_array_equal(packed.take(rows, symbols), dense[rows][:, symbols], strict=True)
    np.testing.assert_array_equal(packed.at(some_rows[::-1, None], symbols), dense[some_rows[::-1, None], symbols])


@given(matrices())
def test_a_mask_gives_its_cells_in_dense_order_and_each_symbols_life(case):
    dense, packed = case
    mask = ~np.isnan(dense)
    np.testing.assert_array_equal(present(packed).nonzero(), np.nonzero(mask))
    lives = present(packed).lives()
    for symbol, column in enumerate(mask.T):
        rows = np.flatnonzero(column)
        assert (lives.first[symbol], lives.last[symbol]) == (rows.min(initial=len(mask)), rows.max(initial=-1))


def test_a_sparse_matrix_stores_little_more_than_its_lives():
    starts = np.random.default_rng(0).integers(-2_250, 15_000, 2_000)
    first = np.maximum(starts, 0)
    last = np.minimum(starts + 2_250, 14_999)
    assert Layout.of_lives(15_000, first, last).n_cells < 1.25 * (last - first + 1).sum()


def test_a_small_or_mostly_full_matrix_is_dense():
    assert Layout.of_lives(100, np.arange(90), np.arange(90) + 5).is_dense
    assert Layout.of_lives(15_000, np.arange(2_000) * 7, np.full(2_000, 14_999)).is_dense
