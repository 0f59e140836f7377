"""Grades the auditor's prices against what the bundle noted of the author's."""

from collections.abc import Iterator, Sequence

from prereg.analysis import results
from prereg.analysis.assets import assets_of
from prereg.analysis.notes import Notes
from prereg.analysis.panel import Analysis
from prereg.analysis.series import Series
from prereg.marketdata.coverage import Coverage, YearSummary
from prereg.marketdata.readers.wording import listing
from prereg.protocol.ledger.events import Retrieval
from prereg.runner.reproduction.grades import Graded
from prereg.runner.reproduction.original import Original
from prereg.runner.reproduction.rounding import Rounding

YEAR = 5e-6
"""How far two downloads' log returns over a year may differ."""
_YEAR_ROUNDING = 1.5e-7
"""The same for identical prices, whose summaries are stored to seven decimals."""


def are_same(theirs: Retrieval, ours: Retrieval) -> bool:
    """Whether two retrievals read the same prices, by either kind of hash, so that one false hash buys no tolerance."""
    their_datasets = {dataset.sha256 for dataset in theirs.datasets}
    our_datasets = {dataset.sha256 for dataset in ours.datasets}
    if their_datasets != our_datasets and _datasets_apart(theirs, ours):
        return False
    their_files = {file.sha256 for file in theirs.files}
    our_files = {file.sha256 for file in ours.files}
    return theirs.bars_sha256 == ours.bars_sha256 or (bool(their_files) and their_files == our_files)


def graded_prices(original: Original, notes: Notes, retrieval: Retrieval, rounding: Rounding) -> Graded:
    """Name each symbol and year in which the closes disagree, and any difference in coverage or flags.

    Args:
        original: The author's run.
        notes: What was noted of the auditor's prices.
        retrieval: Where those came from.
        rounding: How coarse they are.
    """
    run = original.run
    same = are_same(run.retrieval, retrieval)
    closes = list(_closes_apart(original.panel.notes.series, notes.series, _YEAR_ROUNDING if same else YEAR, rounding))
    if same and retrieval.input_sha256 != run.retrieval.input_sha256:
        closes.append("These are the files that the ledger names, and they give another input hash.")
    closes += _datasets_apart(run.retrieval, retrieval)
    names = original.names_of_stage("prices")
    ours = results.computed(Analysis(run, notes, {}, Series.none()), names)
    cells = list(results.compared(names, original.results, ours))
    if closes:
        return Graded("different", (*closes, *map(str, cells)))
    if same:
        return Graded.of(original.graded_cells(cells))
    details = ["The hashes differ, and no symbol's closes differ by more than noise and rounding in any year."]
    if cells:
        details.append("The flags or the coverage differ, as they do when noise breaks a run of equal prices.")
    return Graded("within tolerance", tuple(details))


def assets_apart(original: Original, notes: Notes) -> list[str]:
    """Name the assets that only the author's files have, and those that only the auditor's have, under `all`."""
    theirs = set(assets_of(original.run, original.panel.notes))
    ours = set(assets_of(original.run, notes))
    sentences = []
    if theirs - ours:
        sentences.append(f"These files lack the author's {listing(sorted(theirs - ours))}.")
    if ours - theirs:
        sentences.append(f"The author's files lacked {listing(sorted(ours - theirs))}.")
    return sentences


def _datasets_apart(theirs: Retrieval, ours: Retrieval) -> list[str]:
    """A sentence for each dataset whose values differ."""
    their_values = {dataset.name: dataset.values_sha256 for dataset in theirs.datasets}
    differing = [dataset for dataset in ours.datasets if dataset.values_sha256 != their_values.get(dataset.name)]
    return [f"Dataset {dataset.name} ({dataset.file}) has other values than the author's." for dataset in differing]


def _closes_apart(
    theirs: Sequence[Coverage], ours: Sequence[Coverage], noise: float, rounding: Rounding
) -> Iterator[str]:
    bundled = {series.symbol: series for series in theirs}
    for series in ours:
        limit = noise + rounding.largest_error(series.symbol)
        other = bundled.get(series.symbol)
        their_years = other.years if other else {}
        their_count = other.present if other else 0
        years = sorted(series.years.keys() | their_years.keys())
        apart = [year for year in years if not _agree(series.years.get(year), their_years.get(year), limit)]
        if apart:
            yield f"{series.symbol} differs in {', '.join(apart)}."
        if their_count != series.present:
            yield f"{series.symbol} has {series.present} prices here, and had {their_count}."


def _agree(ours: YearSummary | None, theirs: YearSummary | None, limit: float) -> bool:
    if ours is None or theirs is None:
        return False
    return abs(ours.log_return - theirs.log_return) <= limit and abs(ours.mean_log_path - theirs.mean_log_path) <= limit
