"""The order of `prereg develop`: check every trial, then run each, then write a bundle if one was asked for."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import islice

from pydantic import JsonValue

from prereg.protocol.errors import UsageError
from prereg.protocol.folder import PROTOCOL, TRIALS
from prereg.protocol.grids import Grid
from prereg.protocol.ledger.events import Start
from prereg.protocol.ledger.storage import FileLedger, MemoryLedger
from prereg.protocol.plan import Plan, read_draft
from prereg.protocol.run_kinds import DEVELOPMENT
from prereg.protocol.spec.document import Protocol
from prereg.protocol.spec.inference import split_series
from prereg.protocol.spec.strategies import LiveStrategy
from prereg.protocol.trials.store import TrialStore
from prereg.protocol.validation.sequential import USUAL_WORST_LOSS
from prereg.protocol.verification import intact_versions
from prereg.runner.data_paths import paths_by_panel
from prereg.runner.development.builds import LatestBuilds
from prereg.runner.development.planning import Search
from prereg.runner.development.prices import DevelopmentPrices, Inputs, PriceCache
from prereg.runner.development.ranking import Trials
from prereg.runner.development.running import TrialRunner
from prereg.runner.drafts import pinned_hashes
from prereg.runner.preflight import Arguments, unfrozen_start
from prereg.runner.progress import Watcher, one_step
from prereg.runner.results import Results
from prereg.runner.run import Run
from prereg.runner.scaffold import add_missing_git_rules

_MOST_CANDIDATES_KEPT = 500
"""A larger search is planned again as it runs, to save memory."""


@dataclass
class Workbench:
    """What a `Study` keeps in memory between calls, so that one more trial costs little. Files decide everything."""

    store: TrialStore
    prices: PriceCache = field(default_factory=PriceCache)
    builds: LatestBuilds = field(default_factory=LatestBuilds)


def develop(
    log: FileLedger, bench: Workbench, settings: Mapping[str, JsonValue], grid: Grid, arguments: Arguments, bundle: bool
) -> Trials:
    """Run the working files on the development window, with these settings, for every choice in the grid.

    A trial that fails is kept, and the rest go on. If none finishes, the first one's error is raised.
    """
    if bundle and grid:
        raise UsageError("A bundle is of one set of settings, and not of a grid.", "Set the values that you want.")
    folder = log.folder
    watcher = arguments.options.watcher
    last = intact_versions(folder, log.ledger)[-1] if log.ledger.entries else None
    frozen = Plan.of(last.files) if last else None
    draft = read_draft(folder, frozen.files[PROTOCOL] if frozen else None).plan
    search = Search(draft, settings, grid, arguments.panels, frozen.protocol if frozen else None, log.clock().date())
    with one_step(watcher, "Checking the settings"):
        candidates = search.candidates()
        earliest = list(islice(candidates, _MOST_CANDIDATES_KEPT))
        total = len(earliest) + sum(1 for _ in candidates)
    first = earliest[0]

    protocol = first.plan.protocol
    pinned = pinned_hashes(folder, protocol, last.lock.pinned_prices if last else {})
    paths = paths_by_panel(arguments.data, protocol)
    inputs = Inputs(paths, pinned, arguments.session, bench.prices, protocol.datasets)
    DevelopmentPrices(protocol, log, inputs).check_not_frozen(draft.files)
    add_missing_git_rules(folder)
    restore_deleted(bench.store, watcher)

    start = unfrozen_start(DEVELOPMENT, first.windowed, log, arguments.panels)
    own_log = MemoryLedger(folder, log.clock)
    own_log.record(start)
    runner = TrialRunner(draft, own_log, start, bench.store, inputs, bench.builds, watcher)
    with arguments.options.workers(first.plan) as workers:
        if total == 1:
            runner.run(first, workers, watcher)
        else:
            to_run = earliest if total == len(earliest) else search.candidates()
            watcher.progress("Trials", 0, total)
            for done, _ in enumerate(runner.run_all(to_run, workers), 1):
                watcher.progress("Trials", done, total)
    if len(runner.errors) == total:
        raise runner.errors[0]
    _tell_of_failures([error.message for error in runner.errors], watcher)

    results = _bundled(first.windowed, start, log, bench, inputs, arguments) if bundle else None
    return Trials(bench.store, protocol, runner.ids, results)


def restore_deleted(store: TrialStore, watcher: Watcher) -> None:
    """Put back the trials that have gone from the tracked folder, and say so."""
    restored = store.mirror()
    if restored:
        watcher.note(
            f"{TRIALS}/ lacked {restored:,} of the trials that this machine knows of. They have been put back."
        )


def _tell_of_failures(messages: Sequence[str], watcher: Watcher) -> None:
    if messages:
        watcher.note(f"{len(messages):,} of the trials failed. The first: {messages[0]}")


def _bundled(
    windowed: Plan, start: Start, log: FileLedger, bench: Workbench, inputs: Inputs, arguments: Arguments
) -> Results:
    """Run the whole plan on the development window, switches and tests too. Its ledger holds every trial."""
    own_log = MemoryLedger(log.folder, log.clock)
    sealed = start.model_copy(update={"seal": bench.store.seal(own_log.ledger)})
    run = Run(windowed, sealed, (), DevelopmentPrices(windowed.protocol, own_log, inputs), arguments.options)
    results = Results(*run.execute())
    _tell_of_blocks(results, arguments.options.watcher)
    return results


def _tell_of_blocks(results: Results, watcher: Watcher) -> None:
    """Give the values that history suggests for each sequential hypothesis."""
    sheet = results.bundle.sheets.get("sequential_tests")
    for row in sheet.records() if sheet else ():
        if _has_a_stand_in(results.bundle.plan.protocol, row["hypothesis"]):
            watcher.note(f"No history suggests settings for {row['hypothesis']}, which is about a live strategy.")
        elif row["observed_volatility_bps"]:
            volatility = math.ceil(float(row["observed_volatility_bps"]))
            largest_move = math.ceil(max(float(row["largest_loss_bps"]), float(row["largest_gain_bps"])))
            worst_loss = max(USUAL_WORST_LOSS * volatility, largest_move)
            watcher.note(
                f"For {row['hypothesis']}, {row['blocks']} blocks of history suggest "
                f'"block_volatility_bps": {volatility}, "worst_block_loss_bps": {worst_loss}. '
                f"The largest move was {largest_move} bps."
            )


def _has_a_stand_in(protocol: Protocol, hypothesis: str) -> bool:
    """Whether a hypothesis names a `live` strategy, whose weights on these dates are random."""
    names = (split_series(series).strategy for series in protocol.hypotheses[hypothesis].named_series)
    return any(isinstance(protocol.strategies.get(name), LiveStrategy) for name in names)
