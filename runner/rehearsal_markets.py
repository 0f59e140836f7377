"""Runs a rehearsal's design again on further simulated markets, to see how far its precision varies among them."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from prereg.analysis.notes import Notes, Precision
from prereg.analysis.panel import Analysis
from prereg.analysis.panel_run import PanelRun
from prereg.analysis.power import precisions
from prereg.marketdata.panel import Panel
from prereg.marketdata.simulated_markets import another_market
from prereg.marketdata.sources.simulated import Simulation
from prereg.protocol.errors import StrategyError
from prereg.protocol.grids import size_of
from prereg.protocol.power import RehearsedMarket
from prereg.protocol.spec.document import Protocol
from prereg.protocol.spec.inference import split_series
from prereg.protocol.spec.strategies import LearnedStrategy, PythonStrategy, Strategy
from prereg.protocol.spec.tests import TEST_RULES
from prereg.runner.fit_cache import fit_all
from prereg.runner.grids import add_grids
from prereg.runner.pipeline import Pipeline
from prereg.runner.progress import Watcher
from prereg.runner.workers.interface import Workers
from prereg.runner.workers.local import LocalWorkers
from prereg.strategies.learning.splits import TooShortError
from prereg.strategies.user_code.loading import UserCode

DEFAULT_MARKETS = 40
MOST_MARKETS = 1_000
_FEWEST_FOR_A_RANGE = 10


@dataclass(frozen=True)
class _Design:
    """What all the further markets of one panel share. It travels to each worker once."""

    run: PanelRun
    notes: Notes
    panel: Panel
    """The first market, before its `eligible` expression."""
    code: UserCode
    simulation: Simulation

    def precisions_on(self, number: int, workers: Workers) -> list[Precision]:
        """Run the design on one more market, with its fits and no nulls. One that is too short to fit gives none."""
        run = self.run
        protocol = run.protocol
        context_symbols = {name: series.symbol for name, series in protocol.panels[run.name].context.items()}
        rng = np.random.default_rng([self.simulation.seed, number, *run.name.encode()])
        plain = not protocol.data.source.real_market
        panel = another_market(self.panel, context_symbols, self.simulation, rng, plain=plain)
        silent = Watcher()
        try:
            pipeline = Pipeline(run.plan, run.name, panel, self.code)
            fitter = partial(fit_all, workers, None, silent)
            computed = pipeline.compute(run.strategies, fitter, silent)
            add_grids(computed, pipeline, fitter, silent)
        except TooShortError:
            return []
        except StrategyError as error:
            raise error.within(f"simulated market {number}") from error
        found = precisions(Analysis(run, self.notes, computed.tapes, computed.series))
        return [each for each in found if each.standard_error is not None]


@dataclass(frozen=True)
class Markets:
    """The markets that a rehearsal simulates. Each is seeded by its number, so a count gives the same ones again."""

    by_panel: Mapping[str, RehearsedMarket]
    seed: int
    count: int | None
    """For each panel, the first included. None leaves it to `default_count`."""
    watcher: Watcher

    @property
    def simulations(self) -> dict[str, Simulation]:
        """Each panel's first market."""
        return {
            name: Simulation(each.annual_volatility, each.correlation, self.seed, each.assets or Simulation.assets)
            for name, each in self.by_panel.items()
        }

    def added_to(self, first: Analysis, pipeline: Pipeline, workers: Workers) -> Analysis:
        """Return the analysis of a panel's first market, with what the further ones show in its notes.

        Args:
            first: That analysis.
            pipeline: The first market's.
            workers: For the further markets, or their fits.
        """
        name = first.run.name
        self.watcher.note(f"Markets for {name} are simulated with {self.by_panel[name]}.")
        run = _with_needed_strategies(first.run)
        wanted = 1
        if run.strategies or run.regressions:
            wanted = self.count or default_count(run.protocol, name)
            if self.count is None and wanted < DEFAULT_MARKETS:
                self.watcher.note(
                    f"Models, code and grids run in every market, so {name} gets {wanted} of the usual "
                    f"{DEFAULT_MARKETS}. Fewer give a narrower range of power, and one gives none. "
                    "Choose another count with --markets."
                )
        design = _Design(run, first.notes, pipeline.unscreened, pipeline.code, self.simulations[name])
        further = self._further_precisions(design, wanted, workers) if wanted > 1 else ()
        notes = first.notes.model_copy(update={"market": self.by_panel[name], "further_markets": further})
        return Analysis(first.run, notes, first.tapes, first.series)

    def _further_precisions(self, design: _Design, count: int, workers: Workers) -> tuple[Precision, ...]:
        """Return what each market from the second to the `count`-th shows, in that order."""
        numbers = range(2, count + 1)
        protocol = design.run.protocol
        if any(isinstance(protocol.strategies[name], LearnedStrategy) for name in design.run.strategies):
            # Fits are then nearly all of the work, and can keep more workers busy than a few markets could.
            outcomes: Iterable[tuple[int, list[Precision]]] = (
                (number, design.precisions_on(number, workers)) for number in numbers
            )
        else:
            on_one_core = partial(design.precisions_on, workers=LocalWorkers(1))
            outcomes = workers.map(on_one_core, zip(numbers, numbers, strict=True), modules=())

        task = f"{design.run.name}: markets"
        self.watcher.progress(task, 1, count)
        by_number = {}
        for number, found in outcomes:
            by_number[number] = found
            self.watcher.progress(task, 1 + len(by_number), count)
        return tuple(each for number in numbers for each in by_number[number])


def default_count(protocol: Protocol, panel: str) -> int:
    """Return how many markets to rehearse a panel on. It follows from the protocol, so any machine gives the same."""
    slow_runs = sum(_slow_runs(protocol, strategy) for strategy in protocol.strategies_on(panel).values())
    if slow_runs and not protocol.hypotheses_on(panel):
        return 1
    return max(DEFAULT_MARKETS // (1 + slow_runs), _FEWEST_FOR_A_RANGE)


def _slow_runs(protocol: Protocol, strategy: Strategy) -> int:
    """Return how many times one market has a strategy's model fitted, its Python code run, or its grid varied."""
    if strategy.grid:
        return size_of(strategy.grid)
    if isinstance(strategy, LearnedStrategy):
        return len(strategy.seeds)
    return int(isinstance(strategy, PythonStrategy) or bool(protocol.python_features_of(strategy)))


def _with_needed_strategies(run: PanelRun) -> PanelRun:
    """Keep the strategies and regressions that a further market can say something of.

    Those are the ones whose hypotheses need no null. A panel with no hypothesis keeps all, if there are switches.
    A grid is kept only if some hypothesis is about all of it.
    """
    protocol = run.protocol
    hypotheses = protocol.hypotheses_on(run.name).values()
    needed = set(protocol.strategies) if protocol.switches and not hypotheses else set()
    for hypothesis in hypotheses:
        if TEST_RULES[hypothesis.test].control is None:
            needed.update(split_series(series).strategy for series in hypothesis.named_series)
    over_grids = {split_series(hypothesis.subject).strategy for hypothesis in hypotheses if hypothesis.over_grid}
    strategies = {
        name: strategy if name in over_grids else strategy.without_grid()
        for name, strategy in protocol.strategies.items()
        if name in needed
    }
    regressions = {name: regression for name, regression in protocol.fama_macbeth.items() if name in needed}
    protocol = protocol.model_copy(update={"strategies": strategies, "fama_macbeth": regressions})
    return replace(run, plan=replace(run.plan, protocol=protocol))
