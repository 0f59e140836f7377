"""Divides observations into those that train a model and those that it is tested on.

An observation is one asset on one date. Observations come in order of date, a date is given as a row of the panel, and
the results are positions among the observations.

A label takes some sessions to end, so one that starts before the test dates can reach into them and give away their
returns. Every division here is purged: it drops such observations from training, and never any from the test.
"""

import math
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from prereg.marketdata.layout import Mask, Rows
from prereg.marketdata.panel import Panel
from prereg.protocol.spec.learning import (
    Calibration,
    ExpandingSplit,
    HoldoutSplit,
    KFoldSplit,
    RollingSplit,
    Split,
    WalkForwardSplit,
)

# A share of a count is rounded to this many decimals before it is made whole: 0.07 * 100 is a little over 7.
_SHARE_DECIMALS = 9


class TooShortError(Exception):
    """There is too little history to split as the protocol says. The argument says what is short."""


@dataclass(frozen=True)
class Spans:
    """When each observation and its label fall. Every array has one entry for each observation."""

    rows: Rows
    """The row of its date. These ascend."""
    ends: Rows
    """The row on which its label ends."""
    sampled: Mask
    """Whether its features are its own date's. The others are predicted only so that a late asset can be held."""
    labelled: Mask
    """Whether its label is known."""

    def trainable(self) -> Mask:
        """Mark the observations that a model may learn from, before any purge."""
        return self.sampled & self.labelled


@dataclass(frozen=True)
class Fold:
    """The positions of the observations that one fit trains on, and of those that it predicts."""

    number: int
    """Counted from 1."""
    train: Rows
    test: Rows


class InnerSplit(NamedTuple):
    """A division of one fold's training observations, as positions among them."""

    train: Rows
    validation: Rows
    """Observations whose dates come after every label in `train` has ended."""


def distinct(rows: Rows) -> Rows:
    """Return ascending rows without their repeats. This is `np.unique` without the sort."""
    is_first = np.ones(len(rows), dtype=np.bool_)
    is_first[1:] = rows[1:] != rows[:-1]
    return rows[is_first]


def folds(split: Split, spans: Spans, panel: Panel) -> list[Fold]:
    """Return a split's purged folds, in order of date. Only dates in the panel's evaluation window are tested.

    Raises:
        TooShortError: There is nothing to test, or a fold has too few training dates. A purge is never shrunk, and a
            fold never skipped, to avoid this.
    """
    if isinstance(split, KFoldSplit | WalkForwardSplit):
        found = _consecutive_folds(split, spans, panel.first_evaluated)
    else:
        found = _forward_folds(split, spans, panel)
    if not found:
        raise TooShortError("no evaluation date has all its features")
    for fold in found:
        training_dates = len(distinct(spans.rows[fold.train]))
        if training_dates < split.minimum_training_dates:
            first_test_date = panel.dates[spans.rows[fold.test[0]]]
            raise TooShortError(
                f"the fit for {first_test_date} has {training_dates} training dates after purging, "
                f"and split.minimum_training_dates is {split.minimum_training_dates}"
            )
    return found


def _forward_folds(split: ExpandingSplit | RollingSplit | HoldoutSplit, spans: Spans, panel: Panel) -> list[Fold]:
    """Folds that cover the whole evaluation window, each trained on labels that ended by its first test date."""
    rows = spans.rows
    first_test = int(np.searchsorted(rows, panel.first_evaluated))
    if first_test == len(rows):
        return []
    trainable = spans.trainable()
    fold_starts = [first_test]
    if isinstance(split, HoldoutSplit):
        in_window = (panel.dates >= np.datetime64(split.train_start)) & (panel.dates <= np.datetime64(split.train_end))
        trainable &= in_window[rows]
    else:
        sampled_test_rows = distinct(rows[first_test:][spans.sampled[first_test:]])
        refit_rows = sampled_test_rows[split.refit_every_dates :: split.refit_every_dates]
        fold_starts += np.searchsorted(rows, refit_rows).tolist()

    found = []
    for number, (start, stop) in enumerate(pairwise([*fold_starts, len(rows)]), start=1):
        ended_in_time = spans.ends[:start] <= rows[start] - split.gap_sessions
        train = np.flatnonzero(trainable[:start] & ended_in_time)
        if isinstance(split, RollingSplit) and len(train):
            window_rows = distinct(rows[train])[-split.window_dates :]
            train = train[rows[train] >= window_rows[0]]
        found.append(Fold(number, train, test=np.arange(start, stop)))
    return found


def _consecutive_folds(split: KFoldSplit | WalkForwardSplit, spans: Spans, first_evaluated: int) -> list[Fold]:
    """Cut the evaluation dates into `split.folds` equal parts, and test those that the split lists.

    Walk-forward trains on the parts before the one that is tested. K-fold trains on the parts after it too.
    """
    rows = spans.rows
    trainable = spans.trainable() & (rows >= first_evaluated)
    date_rows = distinct(rows[trainable])
    if len(date_rows) < split.folds:
        raise TooShortError(f"{len(date_rows)} labelled evaluation dates cannot make {split.folds} folds")
    first_rows = [part[0] for part in np.array_split(date_rows, split.folds)]
    boundaries = [*np.searchsorted(rows, first_rows).tolist(), len(rows)]

    found = []
    for number in sorted(split.test_folds):
        test = np.arange(boundaries[number - 1], boundaries[number])
        clear_of_test = spans.ends < rows[test[0]]
        if isinstance(split, KFoldSplit):
            # Training resumes once the last test label has ended and the embargo has passed.
            last_test_end = spans.ends[test[trainable[test]]].max()
            embargo_dates = math.ceil(round(split.embargo_share * len(date_rows), _SHARE_DECIMALS))
            resumes_at = np.searchsorted(date_rows, last_test_end, side="right") + embargo_dates
            if resumes_at < len(date_rows):
                clear_of_test |= rows >= date_rows[resumes_at]
        found.append(Fold(number, np.flatnonzero(clear_of_test & trainable), test))
    return found


def held_out(calibration: Calibration, rows: Rows, ends: Rows) -> InnerSplit:
    """Hold the latest training dates out of a fit, to calibrate it on. At least one date is held out.

    Args:
        calibration: Gives the share of dates to hold out.
        rows: The row of each training observation's date, ascending.
        ends: The row on which each one's label ends.

    Raises:
        TooShortError: The purge leaves nothing to train on.
    """
    date_rows = distinct(rows)
    kept_dates = math.floor(round((1 - calibration.held_out_share) * len(date_rows), _SHARE_DECIMALS))
    first_held_out = date_rows[min(kept_dates, len(date_rows) - 1)]
    train = _ended_before(first_held_out, ends, "calibration.held_out_share")
    return InnerSplit(train, validation=np.flatnonzero(rows >= first_held_out))


def inner_folds(count: int, rows: Rows, ends: Rows) -> tuple[InnerSplit, ...]:
    """Cut the training dates into `count + 1` chunks for a search. Each but the first validates a fit on earlier ones.

    Args:
        count: How many folds the search has.
        rows: The row of each training observation's date, ascending.
        ends: The row on which each one's label ends.

    Raises:
        TooShortError: There are too few dates, or the purge leaves nothing to train on.
    """
    date_rows = distinct(rows)
    if len(date_rows) <= count:
        raise TooShortError(f"{len(date_rows)} training dates cannot make the {count + 1} chunks of search.folds")
    found = []
    for chunk in np.array_split(date_rows, count + 1)[1:]:
        train = _ended_before(chunk[0], ends, "search.folds")
        validation = np.flatnonzero((rows >= chunk[0]) & (rows <= chunk[-1]))
        found.append(InnerSplit(train, validation))
    return tuple(found)


def _ended_before(row: int, ends: Rows, key: str) -> Rows:
    """The positions of the labels that end before `row`. With fewer than two, the error blames the protocol's `key`."""
    train = np.flatnonzero(ends < row)
    if len(train) < 2:
        raise TooShortError(f"{key} leaves nothing to train on once overlapping labels are purged")
    return train
