"""Predictions against labels, reduced to sums for each date."""

import numpy as np

from prereg.marketdata.bars import Dates, Floats
from prereg.marketdata.panel import Mask, Rows
from prereg.stats.predictions import Scores
from prereg.strategies.features.operators import across_assets

_NEAREST_CERTAINTY = 1e-15


def ranking(dates: Dates, scores: Floats, labels: Floats, minimum_names: int, quantiles: int) -> Scores:
    """Each date's IC, and the labels in each quantile of the scores. The arrays have one row for each date."""
    seen = ~np.isnan(scores) & ~np.isnan(labels)
    kept = seen.sum(axis=1) >= minimum_names
    scores, labels, seen = scores[kept], labels[kept], seen[kept]
    names = seen.sum(axis=1).astype(np.float64)
    ranks = _centred_ranks(scores, seen)
    columns = {"names": names, "ic": _correlations(ranks, _centred_ranks(labels, seen))}
    cell = np.nonzero(seen)[0] * quantiles + np.minimum((ranks[seen] + 0.5) * quantiles + 1e-9, quantiles - 1).astype(
        int
    )
    return Scores(dates[kept], columns | _by_group("quantile", cell, len(names), quantiles, {"label": labels[seen]}))


def classification(
    dates: Dates, scores: Floats, labels: Floats, bins: int, trades: tuple[Mask, Floats] | None = None
) -> Scores:
    """Each date's counts and losses. `trades` marks the events taken, and gives every event's net return."""
    seen = ~np.isnan(scores) & ~np.isnan(labels)
    kept = seen.any(axis=1)
    date, p, y = np.nonzero(seen[kept])[0], scores[seen], labels[seen]
    correct = (p >= 0.5) == (y == 1)
    cells = {
        "names": np.ones(len(p)),
        "ups": y,
        "correct": correct,
        "correct_ups": correct * y,
        "brier": (p - y) ** 2,
        "log_loss": _log_losses(p, y),
        "up_rank_sum": _ranks(p) * y,
    }
    if trades:
        taken, net = trades[0][seen], trades[1][seen]
        cells |= {"event_return": net, "taken": taken, "taken_wins": taken * y, "taken_return": taken * net}
        cells["taken_return_squares"] = taken * net**2
    count = int(kept.sum())
    columns = {name: np.bincount(date, values, count).astype(np.float64) for name, values in cells.items()}
    cell = date * bins + np.minimum(p * bins, bins - 1).astype(int)
    return Scores(dates[kept], columns | _by_group("bin", cell, count, bins, {"probability": p, "ups": y}))


def validation_score(name: str, predictions: Floats, labels: Floats, rows: Rows) -> float:
    """What a search maximises. `rows` ascend."""
    if name == "squared_error":
        return -float(((predictions - labels) ** 2).mean())
    if name == "log_loss":
        return -float(_log_losses(predictions, labels).mean())
    if name == "average_precision":
        from sklearn.metrics import average_precision_score

        return float(average_precision_score(labels, predictions)) if labels.any() else 0.0
    _, first, date = np.unique(rows, return_index=True, return_inverse=True)
    place = np.arange(len(rows)) - first[date]
    by_date = np.full((2, len(first), place.max() + 1), np.nan)
    by_date[:, date, place] = predictions, labels
    seen = ~np.isnan(by_date[0])
    return float(_correlations(_centred_ranks(by_date[0], seen), _centred_ranks(by_date[1], seen)).mean())


def _centred_ranks(values: Floats, seen: Mask) -> Floats:
    """Average ranks between -0.5 and 0.5, and zero where unseen."""
    names = np.maximum(seen.sum(axis=1, keepdims=True), 1)
    return np.where(seen, across_assets("rank", values, seen) - (names + 1) / (2 * names), 0.0)


def _correlations(x: Floats, y: Floats) -> Floats:
    """Of centred rows. A score that is the same for every name shows no skill, so it counts as zero."""
    scale = np.sqrt((x * x).sum(axis=1) * (y * y).sum(axis=1))
    return np.where(scale > 1e-12, (x * y).sum(axis=1) / np.maximum(scale, 1e-12), 0.0)


def _ranks(values: Floats) -> Floats:
    _, level, counts = np.unique(values, return_inverse=True, return_counts=True)
    ranks: Floats = (np.cumsum(counts) - (counts - 1) / 2)[level]
    return ranks


def _log_losses(p: Floats, y: Floats) -> Floats:
    return -np.log(np.maximum(np.where(y == 1, p, 1 - p), _NEAREST_CERTAINTY))


def _by_group(prefix: str, cell: Rows, dates: int, groups: int, values: dict[str, Floats]) -> dict[str, Floats]:
    sums = {
        name: np.bincount(cell, weights, dates * groups).reshape(dates, groups).astype(np.float64)
        for name, weights in {"names": np.ones(len(cell)), **values}.items()
    }
    return {f"{prefix}_{n + 1}_{name}": table[:, n] for n in range(groups) for name, table in sums.items()}
