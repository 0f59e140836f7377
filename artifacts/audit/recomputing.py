"""Computes a panel's tables again from its bundled series and tapes."""

from collections.abc import Collection, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from importlib import metadata

import numpy as np

from prereg.analysis import results
from prereg.analysis.comparison import Difference
from prereg.analysis.panel import Analysis, starts_digest
from prereg.analysis.panel_run import TapeKey
from prereg.analysis.series import Series, read_series
from prereg.analysis.tables import catalog, inference
from prereg.artifacts.bundle.contents import BundledPanel
from prereg.engines import tape as tapes
from prereg.protocol.errors import IntegrityError, StrategyError

Tapes = dict[TapeKey, tuple[tapes.StoredTape, tapes.Tape]]
PLAIN = (*(name for name, table in catalog.TABLES.items() if not table.resampled), results.HEADLINES)
RESAMPLED = (*(name for name, table in catalog.TABLES.items() if table.resampled), results.FINDINGS)


def read_tapes(panel: BundledPanel) -> Iterator[tuple[TapeKey, tapes.StoredTape, tapes.Tape]]:
    """Each tape, which must be canonical and within the protocol's symbols, dates and limits."""
    protocol, faults = panel.run.protocol, []
    shape = tuple(sorted(protocol.panels[panel.run.name].symbols)), protocol.execution.max_gross
    first, last = np.datetime64(protocol.data.evaluation_start), np.datetime64(protocol.data.end)
    for key, name in panel.run.tape_files().items():
        try:
            stored, tape = tapes.load(panel.files.get(name, b""), protocol.execution.tape_form)
            inside = len(tape.dates) and first <= tape.dates[0] and tape.dates[-1] <= last
            if (tape.symbols, tape.max_gross) != shape or not inside:
                raise ValueError("its symbols, dates or cap are not the protocol's")
            tapes.check_weights(tape, protocol.execution, key[0])
        except (ValueError, StrategyError) as error:
            faults.append(f"data/panels/{panel.run.name}/{name}: {' '.join(str(error).split()):.200}")
        else:
            yield key, stored, tape
    if faults:
        raise IntegrityError("\n".join(faults))


def read_analysis(panel: BundledPanel, stored: dict[TapeKey, tapes.StoredTape]) -> Analysis:
    """A panel's series, checked for their shape."""
    run, notes = panel.run, panel.notes
    if not run.strategies:
        return Analysis(run, notes, {}, Series.none())
    try:
        series = read_series(panel.files, run.protocol, run.name, run.strategies)
    except ValueError as error:
        raise IntegrityError("\n".join(f"data/panels/{run.name}/{line}" for line in error.args)) from None
    if len(series.dates) != notes.rows_kept - notes.history_rows:
        raise IntegrityError(f"data/panels/{run.name}: the series do not have the rows that notes.json counts.")
    return Analysis(run, notes, stored, series)


def resample(analyses: Iterable[Analysis]) -> None:
    """Do the bootstraps side by side. They take longer than all else, and outside the interpreter's lock."""

    def draw(analysis: Analysis, block_sessions: int) -> None:
        with np.errstate(all="ignore"):
            analysis.bootstrap(block_sessions)

    # One that fails is done again, and reported, by the first table that needs it.
    with ThreadPoolExecutor(2) as pool:
        for analysis in (analysis for analysis in analyses if analysis.run.strategies):
            for block_sessions in analysis.block_lengths[: None if analysis.protocol.switches else 1]:
                pool.submit(draw, analysis, block_sessions)


def has_other_stream(panel: BundledPanel) -> bool:
    """Whether the run says that it drew other random numbers than this NumPy does."""
    sessions = panel.notes.rows_kept - panel.notes.history_rows
    return bool(panel.run.strategies) and panel.notes.bootstrap_starts != starts_digest(panel.run.protocol, sessions)


def other_library(panel: BundledPanel, difference: Difference) -> str | None:
    """The library whose other version can explain a difference. Saying so buys no more than sampling error."""
    if not results.is_sampling_error(difference, panel.run.protocol):
        return None
    if has_other_stream(panel):
        return "numpy"
    # `arch` makes the draws of its own test, so no digest of ours covers them.
    own_draws = difference.source == results.source_of(inference.predictive_ability.name)
    return "arch" if own_draws and panel.versions.get("arch") != metadata.version("arch") else None


def unexplained(found: Iterable[Difference], altered: Collection[str]) -> list[Difference]:
    """Those beyond rounding first. In a table that is known to be altered, any digit counts."""
    suspect = set(map(results.source_of, altered))
    kept = [difference for difference in found if difference.source in suspect or not difference.is_rounding]
    return sorted(kept, key=lambda difference: difference.is_rounding)
