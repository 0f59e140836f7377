"""Compares predictions with labels, and reduces them to sums for each date, from which every metric is computed.

Scores and labels have one row for each date and one column for each symbol. A pair counts where neither is NaN.
"""

import numpy as np

from prereg.marketdata.bars import Dates, Floats
from prereg.marketdata.layout import Mask, Rows
from prereg.marketdata.packed import Packed, PackedFloats, PackedMask
from prereg.stats.predictions import Scores
from prereg.strategies.features.operators import across_assets

_NEAREST_CERTAINTY = 1e-15
"""The least probability that the log loss counts, so that one confident mistake is not infinite."""


def ranking(
    dates: Dates, scores: Floats | PackedFloats, labels: Floats | PackedFloats, minimum_names: int, quantiles: int
) -> Scores:
    """Judge scores that rank assets, on the dates that have at least `minimum_names` pairs.

    Returns:
        For each date, `names` (the count of pairs) and `ic` (the information coefficient, their rank correlation).
        For each quantile of the scores, from the lowest, `quantile_N_names` and the sum `quantile_N_label`.
    """
    packed_labels = Packed.of(labels)
    parts = [
        _ranking_of_block(dates[block.rows], matrix, packed_labels.matrix(block), minimum_names, quantiles)
        for block, matrix in Packed.of(scores).blocks()
    ]
    columns = {name: np.concatenate([part.columns[name] for part in parts]) for name in parts[0].columns}
    return Scores(np.concatenate([part.dates for part in parts]), columns)


def classification(
    dates: Dates,
    scores: Floats | PackedFloats,
    labels: Floats | PackedFloats,
    bins: int,
    trades: tuple[Mask | PackedMask, Floats | PackedFloats] | None = None,
) -> Scores:
    """Judge probabilities of a gain, on the dates that have any pair.

    Args:
        dates: The date of each row.
        scores: Probabilities.
        labels: 1 for a gain, and 0 otherwise.
        bins: How many equal bins of probability to count, for a reliability table.
        trades: For events, which of them were taken, and every event's net return.

    Returns:
        For each date, the sum of each of the terms below, and for each bin `bin_N_names`, `bin_N_probability` and
        `bin_N_ups`.
    """
    all_scores = Packed.of(scores)
    all_labels = Packed.of(labels)
    seen = ~np.isnan(all_scores.cells) & ~np.isnan(all_labels.cells)
    pairs_by_row = all_scores.with_cells(seen).per_row(lambda mask: mask.sum(axis=1))
    kept = pairs_by_row > 0
    n_dates = int(kept.sum())
    date_of_pair = np.repeat(np.arange(n_dates), pairs_by_row[kept])

    probabilities = all_scores.cells[seen]
    ups = all_labels.cells[seen]
    correct = (probabilities >= 0.5) == (ups == 1)
    terms = {
        "names": np.ones(len(ups)),
        "ups": ups,
        "correct": correct,
        "correct_ups": correct * ups,
        "brier": (probabilities - ups) ** 2,
        "log_loss": _log_losses(probabilities, ups),
        "up_rank_sum": _ranks(probabilities) * ups,
    }
    if trades:
        taken, net_returns = trades
        terms |= _trade_terms(Packed.of(taken).cells[seen], Packed.of(net_returns).cells[seen], ups)
    columns = {name: np.bincount(date_of_pair, values, n_dates).astype(np.float64) for name, values in terms.items()}
    bin_of_pair = np.minimum(probabilities * bins, bins - 1).astype(int)
    by_bin = _sums_by_group(
        "bin", date_of_pair, bin_of_pair, (n_dates, bins), {"probability": probabilities, "ups": ups}
    )
    return Scores(dates[kept], columns | by_bin)


def validation_score(name: str, predictions: Floats, labels: Floats, rows: Rows) -> float:
    """Return the score that a search for parameters maximises. The arrays have one value for each observation.

    A loss is negated. The mean information coefficient groups the observations by `rows`, which must ascend.
    """
    if name == "squared_error":
        return -float(((predictions - labels) ** 2).mean())
    if name == "log_loss":
        return -float(_log_losses(predictions, labels).mean())
    if name == "average_precision":
        from sklearn.metrics import average_precision_score

        return float(average_precision_score(labels, predictions)) if labels.any() else 0.0
    return _mean_ic(predictions, labels, rows)


def _ranking_of_block(dates: Dates, scores: Floats, labels: Floats, minimum_names: int, quantiles: int) -> Scores:
    seen = ~np.isnan(scores) & ~np.isnan(labels)
    kept = seen.sum(axis=1) >= minimum_names
    scores = scores[kept]
    labels = labels[kept]
    seen = seen[kept]
    score_ranks = _centred_ranks(scores, seen)
    columns = {
        "names": seen.sum(axis=1).astype(np.float64),
        "ic": _correlations(score_ranks, _centred_ranks(labels, seen)),
    }
    date_of_pair, _ = np.nonzero(seen)
    # The nudge puts a rank that lies on a boundary in the upper quantile, whichever way it was rounded.
    quantile_of_pair = np.minimum((score_ranks[seen] + 0.5) * quantiles + 1e-9, quantiles - 1).astype(int)
    shape = (len(seen), quantiles)
    by_quantile = _sums_by_group("quantile", date_of_pair, quantile_of_pair, shape, {"label": labels[seen]})
    return Scores(dates[kept], columns | by_quantile)


def _trade_terms(taken: Mask, net_returns: Floats, ups: Floats) -> dict[str, Floats]:
    return {
        "event_return": net_returns,
        "taken": taken.astype(np.float64),
        "taken_wins": taken * ups,
        "taken_return": taken * net_returns,
        "taken_return_squares": taken * net_returns**2,
    }


def _mean_ic(predictions: Floats, labels: Floats, rows: Rows) -> float:
    """Lay the observations out with one row for each date, and average the dates' rank correlations."""
    _, first_of_date, date = np.unique(rows, return_index=True, return_inverse=True)
    place = np.arange(len(rows)) - first_of_date[date]
    predictions_by_date = np.full((len(first_of_date), place.max() + 1), np.nan)
    labels_by_date = predictions_by_date.copy()
    predictions_by_date[date, place] = predictions
    labels_by_date[date, place] = labels
    seen = ~np.isnan(predictions_by_date)
    return float(_correlations(_centred_ranks(predictions_by_date, seen), _centred_ranks(labels_by_date, seen)).mean())


def _centred_ranks(values: Floats, seen: Mask) -> Floats:
    """Return average ranks within each row, between -0.5 and 0.5, and zero where unseen."""
    names = np.maximum(seen.sum(axis=1, keepdims=True), 1)
    return np.where(seen, across_assets("rank", values, seen) - (names + 1) / (2 * names), 0.0)


def _correlations(x: Floats, y: Floats) -> Floats:
    """Correlate each pair of centred rows. A score that is the same for every name shows no skill, and gives zero."""
    scale = np.sqrt((x * x).sum(axis=1) * (y * y).sum(axis=1))
    return np.where(scale > 1e-12, (x * y).sum(axis=1) / np.maximum(scale, 1e-12), 0.0)


def _ranks(values: Floats) -> Floats:
    """Return ranks from 1 among all the values. Ties share their mean rank."""
    _, level, counts = np.unique(values, return_inverse=True, return_counts=True)
    ranks: Floats = (np.cumsum(counts) - (counts - 1) / 2)[level]
    return ranks


def _log_losses(probabilities: Floats, ups: Floats) -> Floats:
    of_outcome = np.where(ups == 1, probabilities, 1 - probabilities)
    return -np.log(np.maximum(of_outcome, _NEAREST_CERTAINTY))


def _sums_by_group(
    prefix: str, date_of_pair: Rows, group_of_pair: Rows, shape: tuple[int, int], terms: dict[str, Floats]
) -> dict[str, Floats]:
    """Count the pairs (as `names`) and sum each term, by date and group, into columns named like `bin_3_ups`.

    `shape` is the number of dates and the number of groups.
    """
    n_dates, n_groups = shape
    cell_of_pair = date_of_pair * n_groups + group_of_pair
    sums = {}
    for name, values in {"names": np.ones(len(cell_of_pair)), **terms}.items():
        sums[name] = np.bincount(cell_of_pair, values, n_dates * n_groups).reshape(shape).astype(np.float64)
    columns = {}
    for group in range(n_groups):
        for name, table in sums.items():
            columns[f"{prefix}_{group + 1}_{name}"] = table[:, group]
    return columns
