"""What still follows, in an export with no daily series, from the tapes, the notes and each seed's outcomes."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import cached_property
from itertools import pairwise

import numpy as np

from prereg.analysis import results
from prereg.analysis.comparison import Difference
from prereg.analysis.panel import Analysis
from prereg.analysis.panel_run import TapeKey
from prereg.analysis.series import PASSIVE, Series
from prereg.analysis.sheet import NUMBER, Sheet
from prereg.analysis.tables import catalog, data, portfolios, predictions
from prereg.analysis.tables.spec import STAMPS
from prereg.artifacts.bundle.contents import BundledPanel
from prereg.engines.tape import StoredTape
from prereg.marketdata.bars import Floats
from prereg.protocol.errors import IntegrityError
from prereg.protocol.spec.inference import CASH, Metric, split_series

SOURCE = portfolios.seed_variant_metrics.name
_FROM_NOTES = (
    data.data_coverage,
    data.data_flags,
    portfolios.target_tapes,
    predictions.learned_fit_diagnostics,
    predictions.fits,
    predictions.feature_importance,
)
_FROM_OUTCOMES = (
    portfolios.seed_variant_metrics,
    portfolios.buy_and_hold,
    portfolios.family_summary,
    portfolios.seed_dispersion,
    portfolios.contract_effects,
    portfolios.baseline_intervals,
)
_NEAR_TIE = 1e-9


class _Published(Analysis):
    """Outcomes are read where a run computes them, and every draw is undefined."""

    def __init__(self, panel: BundledPanel, tapes: Mapping[TapeKey, StoredTape], figures: results.Figures) -> None:
        super().__init__(panel.run, panel.notes, tapes, Series.none())
        self.figures = figures
        self.sessions = (panel.notes.rows_kept - panel.notes.history_rows) * bool(panel.run.strategies)

    def rows(self, table: str) -> list[dict[str, str]]:
        return self.figures[table].records() if table in self.figures else []

    @cached_property
    def metrics(self) -> dict[tuple[str, str, str], dict[str, float]]:
        rows = {(row["strategy"], row["seed"], row["variant"]): row for row in self.rows(SOURCE)}
        rows |= zip([PASSIVE], self.rows(portfolios.buy_and_hold.name), strict=False)
        wanted = [(*pair, variant.name) for pair in self.run.seeded() for variant in self.protocol.variants]
        for key in (key for key in (*wanted, PASSIVE) if wanted and key not in rows):
            table = portfolios.buy_and_hold.name if key == PASSIVE else SOURCE
            raise IntegrityError(f"tables/{table}.csv lacks the row of {', '.join(key)} on {self.run.name}.")
        found = {key: {column: _number(cell) for column, cell in row.items()} for key, row in rows.items()}
        for outcomes in found.values():
            # Near a total loss, twelve digits of the total return no longer tell the growth.
            if (
                growth := 1 + outcomes["total_return"]
            ) > 0.01 and self.sessions >= self.protocol.data.sessions_per_year:
                outcomes["cagr"] = growth ** (self.protocol.data.sessions_per_year / self.sessions) - 1
        return found

    def resampled(self, strategy: str, variant: str, metric: Metric, block_sessions: int) -> tuple[float, Floats]:
        return self.estimate(strategy, variant, metric), np.full(1, math.nan)


def _number(cell: str) -> float:
    return float(cell) if NUMBER.fullmatch(cell) else math.nan


def published_differences(
    panel: BundledPanel, tapes: Mapping[TapeKey, StoredTape], found: results.Figures
) -> Iterator[Difference]:
    """The cells that disagree with the ledger, the notes, the tapes or the seeds' outcomes."""
    analysis, from_notes = _Published(panel, tapes, found), [table.name for table in _FROM_NOTES]
    yield from results.compared(from_notes, found, results.computed(analysis, from_notes))
    yield from _fixed_cells(analysis)
    names = [*(table.name for table in _FROM_OUTCOMES), results.HEADLINES]
    names += [] if _has_near_tie(analysis) else [portfolios.rank_reversals.name]
    for difference in results.compared(names, found, results.computed(analysis, names)):
        drawn = "_ci_95_" in difference.column or difference.column == "undefined_sharpe_draws"
        # The outcomes were rounded to twelve digits, and a difference of two large ones shows it.
        if not drawn and not difference.within(1e-8, 1e-8) and difference.column not in STAMPS:
            yield replace(difference, expected=f"{difference.expected or 'nothing'} from {results.source_of(SOURCE)}")
    yield from _estimates(analysis)


def _fixed_cells(analysis: _Published) -> Iterator[Difference]:
    """The stamps and the count of trials, in every row that has them."""
    fixed = dict(zip(STAMPS, catalog.stamps(analysis.run), strict=True)) | {"trials": str(analysis.run.trials)}
    for name in (name for name in catalog.TABLES if name in analysis.figures):
        sheet = analysis.figures[name]
        rows = tuple(tuple(fixed.get(*cell) for cell in zip(sheet.columns, row, strict=True)) for row in sheet.rows)
        yield from results.compared([name], {name: sheet}, {name: Sheet(sheet.columns, rows)})


def _has_near_tie(analysis: _Published) -> bool:
    for variant in analysis.protocol.variants:
        sharpes = np.sort([analysis.estimate(name, variant.name, "sharpe") for name in analysis.run.strategies])
        if any(0 < high - low < _NEAR_TIE for low, high in pairwise(sharpes)):
            return True
    return False


def _estimates(analysis: _Published) -> Iterator[Difference]:
    """Each bootstrap hypothesis's estimate, but for those against a cash return that no table holds."""
    known = {*analysis.run.strategies, PASSIVE[0]} if analysis.run.strategies else set()
    for row in analysis.rows(results.FINDINGS):
        h = analysis.protocol.hypotheses.get(row["hypothesis"])
        if h is None or h.test != "bootstrap":
            continue
        against = 0.0 if (h.against, h.metric) == (CASH, "sharpe") else h.against or 0.0
        terms = [split_series(term) if isinstance(term, str) else term for term in (h.subject, against)]
        if all(term[0] in known for term in terms if isinstance(term, tuple)):
            first, second = (analysis.estimate(*term, h.metric) if isinstance(term, tuple) else term for term in terms)
            label = f"panel={row['panel']}, hypothesis={row['hypothesis']}"
            if not np.isclose(_number(row["estimate"]), first - second, rtol=1e-8, atol=1e-8, equal_nan=True):
                yield Difference(results.FINDINGS, label, "estimate", row["estimate"], f"{first - second:.12g}", row)
