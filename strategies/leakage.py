"""Checks, on the run's own prices, that no feature reads the future and that no label reads past its stated end.

The panel and its datasets are cut short at some rows, and everything is computed again. A value that changes depended
on something later.
"""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence

import numpy as np

from prereg.marketdata.bars import Floats
from prereg.marketdata.layout import Mask, Rows
from prereg.marketdata.packed import Packed, PackedFloats
from prereg.marketdata.panel import Panel
from prereg.protocol.errors import NotRepeatableError, StrategyError
from prereg.protocol.spec.document import PythonFeature, expressions_of
from prereg.protocol.spec.strategies import Scorer
from prereg.strategies.backtest import Backtest
from prereg.strategies.features.names import python_feature
from prereg.strategies.learning.records import LeakageCheck
from prereg.strategies.user_code.loading import UserCode

# Expressions and labels are causal by construction, so a few cuts guard against our own faults.
_CUTS_OF_EXPRESSIONS = 2
_ROWS_BEFORE_A_CUT = 63  # A leak shows just before the cut, so only the last quarter is compared.
_CUTS_OF_USER_CODE = 24
_CUTS_AT_RARE_ROWS = 6
_CUTS_AT_DECISIONS = 4


def check(
    backtest: Backtest, names: Sequence[str], regressors: Sequence[str] = (), *, passed: Collection[str] = ()
) -> LeakageCheck:
    """Check the features and labels of the named strategies, and any regressors. Returns what was checked.

    The expressions in `passed` have passed this check on this panel, and are not computed again.

    Raises:
        StrategyError: A value changes when later prices are removed.
    """
    panel = backtest.panel
    scorers: dict[str, Scorer] = {}
    user_features: dict[str, PythonFeature] = {}
    for name in names:
        scorer = backtest.scorer(name)
        if scorer:
            scorers[name] = scorer
            user_features.update(backtest.protocol.python_features_of(scorer.without_grid()))
    user_cuts = _check_user_features(backtest, user_features, scorers)

    texts = dict.fromkeys(text for scorer in scorers.values() for text in expressions_of(scorer))
    texts.update(dict.fromkeys(regressors))
    strategy_of_label = {(scorer.label, scorer.sample): name for name, scorer in scorers.items() if scorer.label}
    cuts = _spread_rows(panel, _CUTS_OF_EXPRESSIONS) if texts else []
    for cut in cuts:
        _check_expressions([text for text in texts if text not in passed], backtest, cut)
        _check_labels({name: scorers[name] for name in strategy_of_label.values()}, backtest, cut)
    return LeakageCheck(
        expressions=len(texts),
        labels=len(strategy_of_label),
        cut_dates=tuple(panel.dates[cuts].tolist()),
        user_features=len(user_features),
        user_feature_cuts=len(user_cuts),
    )


def _spread_rows(panel: Panel, count: int) -> list[int]:
    """Spread rows over the evaluation window by the golden ratio, so that they share no weekday or day of the month."""
    fractions = np.arange(count) * (np.sqrt(5) - 1) / 2 % 1
    span = len(panel.dates) - 1 - panel.first_evaluated
    return sorted({panel.first_evaluated + int(fraction * span) for fraction in fractions})


def _rare_rows(panel: Panel) -> list[int]:
    """Return the rows where a rare leak would show: before the largest falls and rises, and at missing prices."""
    close = panel.close.dense()[panel.first_evaluated :]
    next_returns = np.nan_to_num(close[1:] / close[:-1] - 1)
    before_falls = np.argsort(next_returns.min(axis=1), kind="stable")
    before_rises = np.argsort(-next_returns.max(axis=1), kind="stable")
    ends_of_gaps = np.flatnonzero((np.isnan(close[:-1]) & ~np.isnan(close[1:])).any(axis=1))
    # A history shows the last price through a short gap, so a backfill may leak only in a long one.
    shown = panel.marked("close", panel.halted, panel.late).dense()[panel.first_evaluated :]
    ends_of_blanks = np.flatnonzero((np.isnan(shown[:-1]) & ~np.isnan(shown[1:])).any(axis=1))
    kinds = (before_falls, before_rises, ends_of_gaps, ends_of_blanks, *_rows_before_updates(panel))
    rows = np.concatenate([each[:_CUTS_AT_RARE_ROWS] for each in kinds])
    return [panel.first_evaluated + int(row) for row in rows]


def _rows_before_updates(panel: Panel) -> Iterator[Rows]:
    """Yield, for each dataset, the evaluated sessions before its largest updates, where reading it early would show."""
    for known in panel.datasets.values():
        rows = known.first_rows[(known.first_rows > panel.first_evaluated) & (known.first_rows < len(panel.dates))]
        updated, counts = np.unique(rows, return_counts=True)
        yield updated[np.argsort(-counts, kind="stable")].astype(np.intp) - 1 - panel.first_evaluated


def _deciding_rows(backtest: Backtest, name: str) -> list[int]:
    """Return a few of a strategy's decisions, evenly spread. A leak on those rows alone is enough to trade on."""
    rows = backtest.rows_of(name)
    places = np.linspace(0, len(rows) - 1, min(_CUTS_AT_DECISIONS, len(rows)), dtype=np.intp)
    return [int(row) for row in rows[places]]


def _check_user_features(backtest: Backtest, features: Mapping[str, PythonFeature], names: Iterable[str]) -> list[int]:
    """Call each Python feature on shortened histories. Returns the rows at which they were cut."""
    if not features:
        return []
    panel = backtest.panel
    deciding = [row for name in names for row in _deciding_rows(backtest, name)]
    cuts = sorted({*_spread_rows(panel, _CUTS_OF_USER_CODE), *_rare_rows(panel), *deciding})
    for name, feature in features.items():
        whole = Packed.of(backtest.evaluator.evaluate(name))
        for cut, values in zip(cuts, python_feature(name, feature, panel, cuts, backtest.code), strict=True):
            try:
                _compare(f"Feature {name} ({feature.file})", _finite(values), whole, panel)
            except StrategyError:
                check_feature_repeats(name, feature, panel, cut, backtest.code)
                raise
    return cuts


def check_feature_repeats(name: str, feature: PythonFeature, panel: Panel, row: int, code: UserCode) -> None:
    """Compute a Python feature twice on the history to one row. Raises `NotRepeatableError` if its values differ."""
    first, second = (_finite(next(python_feature(name, feature, panel, [row], code))) for _ in range(2))
    if _differences(first.cells, second.cells).any():
        fault = f"Feature {name} ({feature.file}) does not repeat: it gave other values on the same history."
        remedy = 'A feature gets none of the "seeds": seed its generator from its "params". Do not read the clock.'
        raise NotRepeatableError(fault, remedy, record=fault) from None


def _finite(values: Floats) -> PackedFloats:
    return Packed.of(np.where(np.isinf(values), np.nan, values))


def _truncated(backtest: Backtest, cut: int) -> Backtest:
    """Return a backtest on the rows up to `cut`. Each check makes its own, which frees its memory sooner."""
    return Backtest(backtest.plan, backtest.panel.until(cut), backtest.code)


def _check_expressions(texts: Sequence[str], backtest: Backtest, cut: int) -> None:
    if not texts:
        return
    evaluator = _truncated(backtest, cut).evaluator
    since = max(cut - _ROWS_BEFORE_A_CUT, 0)
    for text in texts:
        early = evaluator.packed(text, since)
        _compare(f"The expression {text}", early, backtest.evaluator.packed(text, since), backtest.panel)


def _check_labels(strategies: Mapping[str, Scorer], backtest: Backtest, cut: int) -> None:
    if not strategies:
        return
    truncated = _truncated(backtest, cut)
    for name, strategy in strategies.items():
        _check_label(name, strategy, truncated, backtest)


def _check_label(name: str, strategy: Scorer, truncated: Backtest, backtest: Backtest) -> None:
    """A label that claims to have ended by the cut must be the same on the prices up to the cut.

    The arrays here are flat, with one value for each cell (a date and a symbol) that the truncated panel stores, in
    order of date. Symbols that are not yet or no longer listed share one column, whose value is given as `stand_in`.
    """
    early = truncated.labels(strategy)
    whole = backtest.labels(strategy)
    assert early is not None and whole is not None and strategy.label is not None
    layout = truncated.panel.layout
    n_rows = layout.n_rows
    claimed = whole.returns.rows(slice(n_rows)).cells
    ends = Packed.gather(layout, whole.ends[:n_rows], stand_in=n_rows).cells
    ended = (ends < n_rows) & ~np.isnan(claimed)
    # The last rows have no label even where a barrier ends it early.
    n_labelled_rows = max(n_rows - strategy.label.sessions, 0)
    first_unlabelled_cell = early.returns.rows(slice(n_labelled_rows)).layout.n_cells
    ended[first_unlabelled_cell:] = False
    # At the cut it is too soon to tell a delisting from a pause.
    unpriced_at_cut = np.isnan(truncated.panel.close.rows(slice(-1, None)).dense())
    unpriced = Packed.gather(layout, np.broadcast_to(unpriced_at_cut, (n_rows, layout.n_symbols)), stand_in=True)
    ended &= ~(np.isnan(early.returns.cells) & unpriced.cells)
    recomputed = early.returns.with_cells(np.where(ended, early.returns.cells, claimed))
    _compare(f"The label of {name}", recomputed, whole.returns, backtest.panel)


def _compare(what: str, early: PackedFloats, whole: PackedFloats, panel: Panel) -> None:
    """Raise `StrategyError`, naming the last difference, unless two computations agree to rounding.

    Both start on the same row and have the same blocks. `early` ends at a cut, and `whole` at the panel's end.
    """
    differs = _differences(early.cells, whole.cells[: len(early.cells)])
    if not differs.any():
        return
    rows, symbols = early.with_cells(differs).nonzero()
    dates = panel.dates[-whole.layout.n_rows :]
    # The column after the panel's last symbol stands for all those that are not listed on a date.
    symbol = (*panel.symbols, "an unlisted asset")[symbols[-1]]
    removed = "prices and dataset values" if panel.datasets else "prices"
    fault = (
        f"{what} reads the future: its value for {symbol} on {dates[rows[-1]]} changes when "
        f"the {removed} after {dates[early.layout.n_rows - 1]} are removed."
    )
    remedy = "Look for a negative shift, a centred window, a backfill, or a whole-sample mean."
    raise StrategyError(fault, remedy, record=fault)


def _differences(early: Floats, later: Floats) -> Mask:
    """Mark the values that differ by more than rounding."""
    differs: Mask = (early != later) & ~(np.isnan(early) & np.isnan(later))
    if differs.any():
        differs &= ~np.isclose(early, later, rtol=1e-9, atol=1e-11 * _typical_size(later))
    return differs


def _typical_size(values: Floats) -> float:
    """Return the median absolute value, without 0 and NaN. The maximum would let an outlier inflate a tolerance."""
    sizes = np.abs(values)
    sizes = sizes[sizes > 0]
    return float(np.median(sizes)) if len(sizes) else 0.0
