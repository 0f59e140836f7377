"""The block bootstrap, against `arch` and against statistics of resampled copies."""

import numpy as np
import pytest
from arch.bootstrap import CircularBlockBootstrap

from prereg.protocol.errors import IntegrityError, ProtocolError
from prereg.stats.bootstrap import Resampler, block_starts, bootstrap, percentile_interval


def resample(returns, cash, seed_counts, block=21, draws=300, explained=None):
    explained = returns if explained is None else explained
    return bootstrap(returns, explained, cash, seed_counts, Resampler(len(returns), block, draws, seed=7), 252)


def times_drawn(block, draws, seed):
    """How often each draw holds each of 250 sessions."""
    resampler = Resampler(250, block, draws, seed)
    return np.hstack(list(resampler.totals(np.eye(250)))).T


@pytest.mark.parametrize("block", [1, 5, 21, 50, 63])
def test_draws_use_the_rows_that_arch_does(block):
    counts = times_drawn(block, 2600, seed=20260618)
    theirs = CircularBlockBootstrap(block, np.arange(250), seed=np.random.default_rng(20260618))
    assert np.array_equal(counts, [np.bincount(rows, minlength=250) for (rows,), _ in theirs.bootstrap(2600)])


def test_chunks_continue_one_stream():
    whole = np.random.default_rng(3).integers(0, 101, size=(50, 21))
    assert np.array_equal(np.vstack(list(block_starts(101, 5, 50, 3, chunk=7))), whole)


def test_statistics_equal_those_of_resampled_copies():
    rng = np.random.default_rng(0)
    returns = rng.normal(0.001, 0.01, (400, 4))
    cash = rng.uniform(0, 2e-4, 400)
    found = resample(returns, cash, [1, 3])
    copies = CircularBlockBootstrap(21, returns, cash, seed=np.random.default_rng(7)).bootstrap(300)
    for draw, ((drawn_returns, drawn_cash), _) in enumerate(copies):
        means = 252 * drawn_returns.mean(axis=0)
        excess = drawn_returns - drawn_cash[:, None]
        sharpes = np.sqrt(252) * excess.mean(axis=0) / excess.std(axis=0, ddof=1)
        assert found.returns[:, draw] == pytest.approx([means[0], means[1:].mean()], abs=1e-12)
        assert found.sharpes[:, draw] == pytest.approx([sharpes[0], sharpes[1:].mean()], abs=1e-11)


def test_a_draw_with_no_variance_has_no_sharpe_ratio():
    returns = np.full((250, 2), 0.001)
    returns[100, 1] = 0.05
    found = resample(returns, np.zeros(250), [1, 1])
    has_the_one_move = times_drawn(21, 300, 7)[:, 100] > 0
    assert np.isnan(found.sharpes[0]).all()
    assert np.isnan(percentile_interval(found.sharpes[0])).all()
    assert np.array_equal(np.isfinite(found.sharpes[1]), has_the_one_move)


def test_a_percentile_interval_is_numpys_to_the_last_bit():
    rng = np.random.default_rng(0)
    for draws in (*range(1, 130), 999, 5_000):
        values = rng.standard_cauchy(draws)
        assert list(percentile_interval(values)) == np.quantile(values, [0.025, 0.975]).tolist()


def test_a_broken_identity_is_found_in_the_draws():
    returns = np.random.default_rng(0).normal(0, 0.01, (250, 2))
    explained = returns.copy()
    explained[[10, 200], 1] += 1e-7, -1e-7
    with pytest.raises(IntegrityError, match="bootstrap draw"):
        resample(returns, np.zeros(250), [2], explained=explained)


def test_a_block_too_long_for_the_series_is_refused():
    with pytest.raises(ProtocolError, match="more than half"):
        resample(np.zeros((40, 1)), np.zeros(40), [1], block=63)
