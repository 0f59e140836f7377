"""Grades the auditor's prices against what the bundle noted of its own."""

from collections.abc import Iterator, Sequence

from prereg.analysis import results
from prereg.analysis.notes import Notes
from prereg.analysis.panel import Analysis
from prereg.analysis.series import Series
from prereg.analysis.tables import data
from prereg.artifacts.bundle.contents import BundledPanel
from prereg.marketdata.coverage import Coverage
from prereg.protocol.ledger.events import Retrieval
from prereg.runner.reproduction.grades import Graded

YEAR = 5e-6
_YEAR_ROUNDING = 1.5e-7
INPUT_TABLES = data.data_coverage.name, data.data_flags.name


def are_same(theirs: Retrieval, ours: Retrieval) -> bool:
    """By any hash that the two share, so that one false hash buys no tolerance."""
    files = [{file.sha256 for file in retrieval.files} for retrieval in (theirs, ours)]
    return theirs.bars_sha256 == ours.bars_sha256 or (bool(files[0]) and files[0] == files[1])


def graded_prices(panel: BundledPanel, found: results.Figures, notes: Notes, retrieval: Retrieval) -> Graded:
    """Point to each symbol and year in which the closes disagree, and to what was noted differently."""
    same = are_same(panel.run.retrieval, retrieval)
    lines = list(_years_apart(panel.notes.series, notes.series, _YEAR_ROUNDING if same else YEAR))
    ours = results.computed(Analysis(panel.run, notes, {}, Series.none()), INPUT_TABLES)
    noted = [str(difference) for difference in results.compared(INPUT_TABLES, found, ours)]
    if same:
        if retrieval.input_sha256 != panel.run.retrieval.input_sha256:
            lines.append("These are the files that the ledger names, and they give another input hash.")
        return Graded("different", (*lines, *noted)) if lines or noted else Graded("identical")
    if lines:
        return Graded("different", (*lines, *noted))
    near = "The hashes differ, and no symbol's closes differ by more than a download's noise in any year."
    flags = ["The flags or the coverage differ, as they do when noise breaks a run of equal prices."] if noted else []
    return Graded("within tolerance", (near, *flags))


def _years_apart(theirs: Sequence[Coverage], ours: Sequence[Coverage], limit: float) -> Iterator[str]:
    bundled = {series.symbol: series for series in theirs}
    for series in ours:
        other = bundled.get(series.symbol, series.model_copy(update={"years": {}, "present": 0}))
        years = [
            year
            for year in sorted(series.years.keys() | other.years.keys())
            if not (a := series.years.get(year))
            or not (b := other.years.get(year))
            or max(abs(a.log_return - b.log_return), abs(a.mean_log_path - b.mean_log_path)) > limit
        ]
        if years:
            yield f"{series.symbol} differs in {', '.join(years)}."
        if other.present != series.present:
            yield f"{series.symbol} has {series.present} prices here, and had {other.present}."
