"""Checks, on the run's own prices, that no feature reads ahead and that no label reads past its end."""

from collections.abc import Sequence

import numpy as np

from prereg.marketdata.bars import Floats
from prereg.marketdata.panel import Panel
from prereg.protocol.errors import StrategyError
from prereg.protocol.spec.document import expressions_of
from prereg.protocol.spec.strategies import Scorer
from prereg.strategies.backtest import Backtest
from prereg.strategies.features import names as features
from prereg.strategies.learning.records import LeakageCheck

# Expressions and labels are causal by construction, so a few cuts guard against our own faults.
_CUTS_OF_EXPRESSIONS = 2
_ROWS_BEFORE_A_CUT = 63
_CUTS_OF_USER_CODE = 24
_CUTS_AT_RARE_ROWS = 6


def cut_rows(panel: Panel, count: int) -> list[int]:
    """Rows spread over the evaluation window by the golden ratio, so that they share no weekday or day of the month."""
    fractions = np.arange(count) * (np.sqrt(5) - 1) / 2 % 1
    return sorted({panel.first_evaluated + int(f * (len(panel.dates) - 1 - panel.first_evaluated)) for f in fractions})


def _rare_rows(panel: Panel) -> list[int]:
    """Where a leak that seldom fires would: on the eve of the largest rises and falls, and where a price is missing."""
    close, first = panel.close[panel.first_evaluated :], panel.first_evaluated
    moves = np.nan_to_num(close[1:] / close[:-1] - 1)
    eves = [np.argsort(sizes, kind="stable")[:_CUTS_AT_RARE_ROWS] for sizes in (moves.min(axis=1), -moves.max(axis=1))]
    holes = np.flatnonzero((np.isnan(close[:-1]) & ~np.isnan(close[1:])).any(axis=1))[:_CUTS_AT_RARE_ROWS]
    return [first + int(row) for row in np.concatenate([*eves, holes])]


def check(backtest: Backtest, names: Sequence[str]) -> LeakageCheck:
    """Recompute what these strategies read on shortened histories. Raises `StrategyError` if anything differs."""
    panel, protocol = backtest.panel, backtest.protocol
    scorers = {name: scorer for name in names if (scorer := backtest.scorer(name))}
    own = {name: f for scorer in scorers.values() for name, f in protocol.python_features_of(scorer).items()}
    own_cuts = sorted({*cut_rows(panel, _CUTS_OF_USER_CODE), *_rare_rows(panel)}) if own else []
    for name, feature in own.items():
        whole = backtest.evaluator.evaluate(name)
        for early in features.python_feature(name, feature, panel, own_cuts, backtest.code):
            _compare(f"Feature {name} ({feature.file})", np.where(np.isinf(early), np.nan, early), whole, panel)
    texts = dict.fromkeys(text for scorer in scorers.values() for text in expressions_of(scorer))
    labelled = {(scorer.label, scorer.sample): name for name, scorer in scorers.items() if scorer.label}
    cuts = cut_rows(panel, _CUTS_OF_EXPRESSIONS) if scorers else []
    for cut in cuts:
        short = Backtest(backtest.plan, panel.until(cut), backtest.code)
        since = max(cut - _ROWS_BEFORE_A_CUT, 0)
        for text in texts:
            early, whole = short.evaluator.evaluate(text, since), backtest.evaluator.evaluate(text, since)
            _compare(f"The expression {text}", early, whole, panel)
        for name in labelled.values():
            _check_label(name, scorers[name], short, backtest)
    return LeakageCheck(
        expressions=len(texts),
        labels=len(labelled),
        cut_dates=tuple(panel.dates[cuts].tolist()),
        user_features=len(own),
        user_feature_cuts=len(own_cuts),
    )


def _check_label(name: str, strategy: Scorer, short: Backtest, backtest: Backtest) -> None:
    """A label that claims to have ended by the cut must be known from the prices up to it."""
    early, whole, rows = short.labels(strategy), backtest.labels(strategy), len(short.panel.dates)
    assert early and whole and strategy.label
    claimed = whole.returns[:rows]
    ended = (
        (whole.ends[:rows] < rows) & (np.arange(rows)[:, None] + strategy.label.sessions < rows) & ~np.isnan(claimed)
    )
    # At the cut it is too soon to tell a delisting from a pause.
    ended &= ~(np.isnan(early.returns) & np.isnan(short.panel.close[-1]))
    _compare(f"The label of {name}", np.where(ended, early.returns, claimed), whole.returns, backtest.panel)


def _compare(what: str, early: Floats, whole: Floats, panel: Panel) -> None:
    """Both start on one row, and `whole` runs to the panel's end."""
    late, dates = whole[: len(early)], panel.dates[-len(whole) :]
    differs = (early != late) & ~(np.isnan(early) & np.isnan(late))
    if differs.any():
        # Rounding is judged against the typical size, since one outlier would excuse every difference.
        sizes = np.abs(late[np.abs(late) > 0])
        differs &= ~np.isclose(early, late, rtol=1e-9, atol=1e-11 * np.median(sizes) if len(sizes) else 0)
    for row, column in np.argwhere(differs)[-1:]:
        fault = (
            f"{what} reads the future: its value for {panel.symbols[column]} on {dates[row]} changes when "
            f"the prices after {dates[len(early) - 1]} are removed."
        )
        remedy = "Look for a negative shift, a centred window, a backfill, a whole-sample mean, or unseeded randomness."
        raise StrategyError(fault, remedy, fault)
