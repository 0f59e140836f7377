"""Recomputes one panel's results, and compares them with those that the bundle holds.

Both kinds of export come through here. With the daily series, everything is recomputed. Without them the same code
runs on the stored outcomes of each account, and whatever asks for a series or a random draw is left unchecked.
"""

from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from importlib import metadata

import numpy as np

from prereg.analysis import results
from prereg.analysis.comparison import Difference
from prereg.analysis.grid_resampling import resampled
from prereg.analysis.panel import Analysis, SeriesWithheldError
from prereg.analysis.sheet import Sheet, text_of
from prereg.analysis.tables import catalog, execution, portfolios, selection_bias
from prereg.analysis.tables.commitments import commitments
from prereg.analysis.tables.spec import STAMPS
from prereg.analysis.tests.findings import Tester
from prereg.artifacts import methods
from prereg.artifacts.audit import account_checks, commitment_checks, panel_files
from prereg.artifacts.audit.outcome import Check, Doubt, Note, Unchecked, sentences_of, unless_method_changed
from prereg.artifacts.audit.random_streams import has_other_stream, other_library
from prereg.artifacts.bundle.contents import Bundle, BundledPanel, table_path
from prereg.marketdata.exchange import DISTRIBUTION
from prereg.stats.spreading import Spread

_NO_SERIES = Unchecked("This export has no daily series. Ask for one made with --for-auditor, or reproduce it.")
_WITHOUT_SERIES = Doubt(
    "Summaries, ranks, estimates and labels agree with each seed's outcomes, the tapes and the notes."
)
_GRID_WITHOUT_TAPES = (
    "Of the grid of {strategy}, only the primary specification has a tape. Any other's returns, turnover or failure "
    "are taken as given, and only `prereg reproduce` checks them."
)
_GRID_WITHOUT_SERIES = Doubt("That leaves out a grid's tables, and the estimates of hypotheses over a grid.")
_STORED_ROUNDING = 1e-8
"""Stored outcomes have twelve digits, and a difference of two large ones shows it."""
_NEAR_TIE = 1e-9


class PanelChecks:
    """The checks of one panel's numbers, which share what they read.

    Args:
        bundle: What the audit has read.
        panel: One of its panels.
        altered: The tables whose rows of this panel do not have the ledger's hash. In those, any digit counts.
    """

    def __init__(self, bundle: Bundle, panel: BundledPanel, altered: Iterable[str]) -> None:
        self._panel = panel
        self._run = panel.run
        self._altered = set(altered)
        self._daily_series = bundle.daily_series
        self._sheets = bundle.sheets_of(panel.run.name)
        self._recorded = results.recorded(panel.run, self._sheets)
        self._made_by = methods.MadeBy(panel.run.attempt.start.methods)

    def series(self) -> Iterator[str]:
        """Check the daily series against the tapes and the frozen costs."""
        if not self._daily_series:
            yield _NO_SERIES
            return
        rests_on = [methods.FILES, *methods.engines_used(self._run)]
        counts_orders = self._made_by.had(f"table.{execution.held_up_orders.name}")
        yield from self._excusing(
            lambda: account_checks.series_faults(self.analysis, counts_orders=counts_orders), rests_on
        )
        for strategy in self._strategies_with_grids:
            yield Doubt(_GRID_WITHOUT_TAPES.format(strategy=strategy))

    def tables(self) -> Iterator[str]:
        """Check the tables that need no random draws, and the ledger's headline figures."""
        if not self._daily_series:
            yield _NO_SERIES
            yield _WITHOUT_SERIES
            if self._strategies_with_grids:
                yield _GRID_WITHOUT_SERIES
        names = [name for name, table in catalog.TABLES.items() if not table.resampled]
        yield from self._recompute([*names, results.HEADLINES])
        for name in sorted(self._sheets.keys() - catalog.TABLES.keys()):
            yield unless_method_changed(
                f"{table_path(name)} is not a table of this release.", self._made_by, [f"table.{name}"]
            )

    def intervals(self) -> Iterator[str]:
        """Check the tables that rest on random draws, and the ledger's findings."""
        if not self._daily_series:
            yield _NO_SERIES
        elif has_other_stream(self._panel) and self._panel.versions.get("numpy") == np.__version__:
            yield f"The bootstrap of {self._run.name} did not use the protocol's seed."
        names = [name for name, table in catalog.TABLES.items() if table.resampled]
        yield from self._recompute([*names, results.FINDINGS])

    def commitments(self) -> Iterator[str]:
        """Check a live study's commitments against the tapes, and its notes on the calendar against the series."""
        if unreadable := self._unreadable():
            yield from unreadable
            return
        yield from map(self._unless_other_calendar, commitment_checks.gap_faults(self.analysis))
        yield from commitment_checks.commitment_remarks(self.analysis)

    def _unless_other_calendar(self, fault: str) -> str:
        """A later release of the calendars may know of a closure, or a half day, that the author's did not."""
        theirs = self._panel.versions.get(DISTRIBUTION.replace("-", "_")) or self._panel.versions.get(DISTRIBUTION)
        if theirs == metadata.version(DISTRIBUTION):
            return fault
        return Unchecked(f"{fault} The run says that it had {DISTRIBUTION} {theirs}. Install that to check it.")

    @cached_property
    def analysis(self) -> Analysis:
        """What today's tables and tests are computed from. Raises `IntegrityError` if a file is unsound."""
        stored = {key: stored for key, stored, _ in panel_files.read_tapes(self._panel)}
        if self._daily_series or not self._run.strategies:
            return panel_files.read_analysis(self._panel, stored)
        outcomes = panel_files.read_outcomes(self._panel, self._sheets)
        return Analysis.without_series(self._run, self._panel.notes, stored, outcomes)

    @property
    def _strategies_with_grids(self) -> list[str]:
        return [name for name in self._run.strategies if self._run.protocol.strategies[name].grid]

    def _excusing(self, check: Check, rests_on: list[str]) -> Iterator[str]:
        for sentence in sentences_of(check):
            yield unless_method_changed(sentence, self._made_by, rests_on)

    def _unreadable(self) -> list[str]:
        """Why the panel's files cannot be read, if they cannot. An earlier release may have named them otherwise."""
        return list(self._excusing(self._read_files, [methods.FILES]))

    def _read_files(self) -> Iterable[str]:
        """A check that raises if the panel's files cannot be read, and otherwise says nothing."""
        _ = self.analysis
        return ()

    def _recompute(self, names: list[str]) -> Iterator[str]:
        """A sentence for each difference in the named results. Those beyond rounding come first."""
        if unreadable := self._unreadable():
            yield from unreadable
            return
        later = [name for name in names if name in catalog.TABLES and not self._made_by.had(f"table.{name}")]
        yield from self._later_tables(later)
        found = [difference for name in names if name not in later for difference in self._differences(name)]
        kept = [each for each in found if each.table in self._altered or not each.is_rounding]
        for difference in sorted(kept, key=lambda each: each.is_rounding):
            yield self._judged(difference)

    def _later_tables(self, names: list[str]) -> Iterator[str]:
        """A table that the run's release did not have claims nothing, unless the bundle has rows of it."""
        for name in names:
            if name in self._sheets:
                yield f"{table_path(name)} has rows of {self._run.name}, and the release that ran it had no such table."
        absent = ", ".join(name for name in names if name not in self._sheets)
        if absent:
            yield Note(f"{self._run.name} was run by prereg {self._made_by.release}, which had no table {absent}.")

    def _judged(self, difference: Difference) -> str:
        """A difference as a fault, or as a doubt if an earlier method or other random numbers can explain it."""
        if difference.column in STAMPS:
            return str(difference)
        if difference.table == commitments.name and difference.column == "fill_time":
            return self._unless_other_calendar(str(difference))
        sentence = unless_method_changed(str(difference), self._made_by, [results.method_behind(difference)])
        if isinstance(sentence, Doubt) or not self._daily_series:
            return sentence
        library = other_library(self._panel, difference)
        if library is None:
            return sentence
        return Unchecked(
            f"{self._run.name} says that another version of {library} made its draws, and its figures agree "
            "with ours only within sampling error. Install the version in environment.txt to check them."
        )

    def _differences(self, name: str) -> list[Difference]:
        """Compare one table, or one kind of the ledger's figures, as far as the bundle allows."""
        try:
            expected = self._computed(name)
        except SeriesWithheldError:
            return self._fixed_cell_differences(name)
        differences = list(results.compared([name], self._recorded, expected))
        if self.analysis.has_series:
            return differences
        return [self._with_its_source(each) for each in differences if self._follows_without_series(each)]

    def _computed(self, name: str) -> results.Results:
        """Today's values. Raises `SeriesWithheldError` if no value of the table can be had without the series."""
        if not self.analysis.has_series:
            if name == results.FINDINGS:
                return {name: self._findings_with_todays_estimates()}
            if name in catalog.TABLES and self._needs_series(name):
                raise SeriesWithheldError
        return results.computed(self.analysis, [name])

    def _findings_with_todays_estimates(self) -> Sheet:
        """The recorded findings, each with its estimate worked out again if that needs no series."""
        tester = Tester(self.analysis)
        findings = dict(self._run.result.findings)
        for name in findings.keys() & tester.hypotheses.keys():
            with suppress(SeriesWithheldError):
                findings[name] = findings[name].model_copy(update={"estimate": tester.estimate(name)})
        return results.findings_sheet(self._run, findings)

    def _needs_series(self, name: str) -> bool:
        """Whether a table would compute without the series, and yet tell nothing."""
        table = catalog.TABLES[name]
        if table is portfolios.rank_reversals:
            return self._has_near_tie()
        marks_its_draws = any(column.drawn for column in table.typed_columns.values())
        return table.resampled and not marks_its_draws

    def _has_near_tie(self) -> bool:
        """Whether two Sharpe ratios are so close that their stored digits cannot be trusted to rank them."""
        for variant in self._run.protocol.variants:
            sharpes = [self.analysis.estimate(name, variant.name, "sharpe") for name in self._run.strategies]
            gaps = np.diff(np.sort(sharpes))
            if ((gaps > 0) & (gaps < _NEAR_TIE)).any():
                return True
        return False

    def _follows_without_series(self, difference: Difference) -> bool:
        """Whether a difference is real, when there were no draws and the outcomes had been rounded."""
        table = catalog.TABLES.get(difference.table)
        column = table.typed_columns.get(difference.column) if table else None
        is_drawn = column is not None and column.drawn
        is_rounding = _is_from_outcomes(difference) and difference.within(_STORED_ROUNDING, _STORED_ROUNDING)
        return not is_drawn and not is_rounding

    def _with_its_source(self, difference: Difference) -> Difference:
        """Either of two stored tables may be the false one, so say where the expected value came from."""
        if not _is_from_outcomes(difference) or not difference.column or difference.column in STAMPS:
            return difference
        source = table_path(portfolios.seed_variant_metrics.name)
        return replace(difference, expected=f"{difference.expected or 'nothing'} from {source}")

    def _fixed_cell_differences(self, name: str) -> list[Difference]:
        """Compare the cells that the ledger alone decides: the stamps, and the count of trials."""
        if name not in self._sheets:
            return []
        sheet = self._sheets[name]
        fixed = {}
        if name == selection_bias.deflated_sharpe.name:
            fixed["trials"] = text_of(selection_bias.counted_trials(self._run))
        rows = [[fixed.get(column, cell) for column, cell in record.items()] for record in sheet.records()]
        due = catalog.stamped(self._run, sheet.columns, (row[: -len(STAMPS)] for row in rows))
        return list(results.compared([name], {name: sheet}, {name: Sheet.of(sheet.columns, due)}))


def _is_from_outcomes(difference: Difference) -> bool:
    """Whether the result is one that is computed from the accounts' outcomes."""
    if difference.table == portfolios.target_tapes.name:
        return False
    return difference.table in (results.FINDINGS, *results.names_of_stage("accounts"))


class Bootstraps:
    """Makes the panels' bootstrap draws on other threads, ahead of the checks that need them.

    The draws take longer than all else, and run outside the interpreter's lock. Both methods are checks that report
    nothing: a draw that fails is made again, and reported, by the first table that needs it. A grid's draws hold
    the lock for most of their time, so `spread` makes those, before any other check of the series.
    """

    def __init__(self, panels: Iterable[PanelChecks], threads: ThreadPoolExecutor, spread: Spread) -> None:
        self._panels = panels
        self._threads = threads
        self._spread = spread
        self._started: list[Future[None]] = []

    def start(self) -> list[str]:
        """Read each panel's series, and begin its draws. A panel that cannot be read is left to its own checks."""
        for panel in self._panels:
            with suppress(Exception):
                self._start_draws(panel.analysis)
        return []

    def wait(self) -> list[str]:
        """Return once every draw has been made."""
        wait(self._started)
        return []

    def _start_draws(self, analysis: Analysis) -> None:
        if not (analysis.has_series and analysis.run.strategies):
            return
        # Only the effects of switches are shown at the further block lengths.
        lengths = analysis.block_lengths if analysis.protocol.switches else analysis.block_lengths[:1]
        self._started += [self._threads.submit(_draw, analysis, block_sessions) for block_sessions in lengths]
        for name, grid in analysis.grids.items():
            resampled(analysis, name, self._spread)
            grid.probability_of_overfitting(self._spread)


def _draw(analysis: Analysis, block_sessions: int) -> None:
    with np.errstate(all="ignore"):
        analysis.intervals(block_sessions)
