"""Which observations train a fit and which it predicts. Observations are in order of date."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from prereg.marketdata.panel import Mask, Panel, Rows
from prereg.protocol.spec.learning import (
    Calibration,
    ExpandingSplit,
    HoldoutSplit,
    KFoldSplit,
    RollingSplit,
    Split,
    WalkForwardSplit,
)


class TooShortError(Exception):
    """There is too little history to split as the protocol says. The argument says what is short."""


@dataclass(frozen=True)
class Spans:
    """Each observation's row, and the row on which its label ends."""

    rows: Rows
    ends: Rows
    sampled: Mask
    """On a sample date, rather than scored only to be traded."""
    labelled: Mask


@dataclass(frozen=True)
class Fold:
    """Positions among the observations."""

    number: int
    train: Rows
    test: Rows


def distinct(rows: Rows) -> Rows:
    """`np.unique` of rows that already ascend."""
    return rows.compress(np.diff(rows, prepend=-1) != 0)


def folds(split: Split, spans: Spans, panel: Panel) -> list[Fold]:
    """The purged folds. Raises `TooShortError` rather than shrink a purge or skip a fold."""
    if isinstance(split, KFoldSplit | WalkForwardSplit):
        found = list(_consecutive(split, spans, panel.first_evaluated))
    else:
        found = list(_forward(split, spans, panel))
    if not found:
        raise TooShortError("no evaluation date has all its features")
    for fold in found:
        if (dates := len(distinct(spans.rows[fold.train]))) < split.minimum_training_dates:
            raise TooShortError(
                f"the fit for {panel.dates[spans.rows[fold.test[0]]]} has {dates} training dates after purging, "
                f"and split.minimum_training_dates is {split.minimum_training_dates}"
            )
    return found


def _forward(split: ExpandingSplit | RollingSplit | HoldoutSplit, spans: Spans, panel: Panel) -> Iterator[Fold]:
    rows, trainable = spans.rows, spans.sampled & spans.labelled
    first = int(np.searchsorted(rows, panel.first_evaluated))
    if first == len(rows):
        return
    if isinstance(split, HoldoutSplit):
        dates = panel.dates[rows]
        trainable &= (dates >= np.datetime64(split.train_start)) & (dates <= np.datetime64(split.train_end))
        edges = [first, len(rows)]
    else:
        refits = distinct(rows[first:][spans.sampled[first:]])[split.refit_every_dates :: split.refit_every_dates]
        edges = [first, *np.searchsorted(rows, refits).tolist(), len(rows)]
    for number, (start, stop) in enumerate(pairwise(edges), 1):
        train = np.flatnonzero(trainable[:start] & (spans.ends[:start] <= rows[start] - split.gap_sessions))
        if isinstance(split, RollingSplit) and len(train):
            train = train[rows[train] >= distinct(rows[train])[-split.window_dates :][0]]
        yield Fold(number, train, np.arange(start, stop))


def _consecutive(split: KFoldSplit | WalkForwardSplit, spans: Spans, first_evaluated: int) -> Iterator[Fold]:
    rows = spans.rows
    trainable = spans.sampled & spans.labelled & (rows >= first_evaluated)
    dates = distinct(rows[trainable])
    if len(dates) < split.folds:
        raise TooShortError(f"{len(dates)} labelled evaluation dates cannot make {split.folds} folds")
    edges = [*np.searchsorted(rows, [chunk[0] for chunk in np.array_split(dates, split.folds)]).tolist(), len(rows)]
    for number in sorted(split.test_folds):
        test = np.arange(edges[number - 1], edges[number])
        train = spans.ends < rows[test[0]]
        if isinstance(split, KFoldSplit):
            after_purge = np.searchsorted(dates, spans.ends[test[trainable[test]]].max(), side="right")
            resume = after_purge + math.ceil(round(split.embargo_share * len(dates), 9))
            train |= rows >= (dates[resume] if resume < len(dates) else rows[-1] + 1)
        yield Fold(number, np.flatnonzero(train & trainable), test)


def held_out(calibration: Calibration, rows: Rows, ends: Rows) -> tuple[Rows, Rows]:
    """Cut training observations by date into those that fit, purged, and the later ones that calibrate."""
    dates = distinct(rows)
    first = dates[min(math.floor(round((1 - calibration.held_out_share) * len(dates), 9)), len(dates) - 1)]
    return _before(first, ends, "calibration.held_out_share"), np.flatnonzero(rows >= first)


def inner_folds(count: int, rows: Rows, ends: Rows) -> tuple[tuple[Rows, Rows], ...]:
    """Cut training observations into `count + 1` chunks of dates; each later one validates a fit on those before."""
    dates = distinct(rows)
    if len(dates) <= count:
        raise TooShortError(f"{len(dates)} training dates cannot make the {count + 1} chunks of search.folds")
    return tuple(
        (_before(chunk[0], ends, "search.folds"), np.flatnonzero((rows >= chunk[0]) & (rows <= chunk[-1])))
        for chunk in np.array_split(dates, count + 1)[1:]
    )


def _before(row: int, ends: Rows, setting: str) -> Rows:
    train = np.flatnonzero(ends < row)
    if len(train) < 2:
        raise TooShortError(f"{setting} leaves nothing to train on once overlapping labels are purged")
    return train
