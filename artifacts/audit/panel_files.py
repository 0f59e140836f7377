"""Reads a bundled panel's tapes and daily series, or the outcomes that stand in for series which were withheld."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping

import numpy as np

from prereg.analysis.assets import assets_of
from prereg.analysis.panel import Analysis, Outcomes
from prereg.analysis.panel_run import TapeKey
from prereg.analysis.series import Series, benchmark_key
from prereg.analysis.series_files import read_series
from prereg.analysis.sheet import NUMBER, Sheet
from prereg.analysis.tables import benchmarks, portfolios
from prereg.artifacts.bundle.contents import BundledPanel, table_path
from prereg.engines import tape as tapes
from prereg.engines.tape import StoredTape, Tape
from prereg.protocol.errors import IntegrityError, StrategyError
from prereg.protocol.spec.inference import BUY_AND_HOLD

_LEAST_TELLING_GROWTH = 0.01
"""Nearer to a total loss than this, twelve digits of the total return no longer tell the rate of growth."""


def read_tapes(panel: BundledPanel) -> Iterator[tuple[TapeKey, StoredTape, Tape]]:
    """Each tape, as stored and as weights. At the end it raises `IntegrityError` naming every one that is unsound."""
    faults = []
    for key, name in panel.run.tape_files().items():
        try:
            stored = panel.stored_tape(name)
            tape = stored.tape()
            _check_fits_protocol(tape, panel, strategy=key[0])
        except (ValueError, StrategyError) as error:
            on_one_line = " ".join(str(error).split())
            faults.append(f"data/panels/{panel.run.name}/{panel.stored_names[name]}: {on_one_line:.200}")
        else:
            yield key, stored, tape
    if faults:
        raise IntegrityError("\n".join(faults))


def _check_fits_protocol(tape: Tape, panel: BundledPanel, strategy: str) -> None:
    run = panel.run
    protocol = run.protocol
    decides_early = protocol.execution.fill == "signal_close"
    first = np.datetime64(protocol.data.start if decides_early else protocol.data.evaluation_start)
    last = np.datetime64(protocol.data.end)
    has_its_dates = len(tape.dates) > 0 and first <= tape.dates[0] and tape.dates[-1] <= last
    has_its_symbols = list(tape.symbols) == sorted(assets_of(run, panel.notes))
    if not (has_its_dates and has_its_symbols and tape.max_gross == protocol.execution.max_gross):
        raise ValueError("its symbols, dates or cap are not the protocol's")
    tapes.check_weights(tape, protocol.execution, strategy)


def read_analysis(panel: BundledPanel, stored: Mapping[TapeKey, StoredTape]) -> Analysis:
    """The analysis of a panel's daily series, which must have the files, columns and rows that its run writes."""
    run = panel.run
    notes = panel.notes
    if not run.strategies:
        return Analysis(run, notes, {}, Series.none())
    try:
        series = read_series(panel.files, run.protocol, run.name, run.strategies)
    except ValueError as error:
        raise IntegrityError("\n".join(f"data/panels/{run.name}/{fault}" for fault in error.args)) from None
    if len(series.dates) != notes.rows_kept - notes.history_rows:
        raise IntegrityError(f"data/panels/{run.name}: the series do not have the rows that notes.json counts.")
    return Analysis(run, notes, stored, series)


def read_outcomes(panel: BundledPanel, sheets: Mapping[str, Sheet]) -> Outcomes:
    """Each account's outcomes, from the panel's rows of `seed_variant_metrics`, `buy_and_hold` and `benchmarks`."""
    by_seed = portfolios.seed_variant_metrics.name
    passive = portfolios.buy_and_hold.name
    registered = benchmarks.benchmarks.name
    rows = {}
    if by_seed in sheets:
        rows = {(row["strategy"], row["seed"], row["variant"]): row for row in sheets[by_seed].records()}
    if passive in sheets:
        rows[benchmark_key(BUY_AND_HOLD)] = sheets[passive].records()[0]
    if registered in sheets:
        rows |= {benchmark_key(row["benchmark"]): row for row in sheets[registered].records()}
    run = panel.run
    table_of = {(*seeded, variant.name): by_seed for seeded in run.seeded() for variant in run.protocol.variants}
    table_of[benchmark_key(BUY_AND_HOLD)] = passive
    table_of |= {benchmark_key(name): registered for name in run.protocol.benchmarks_on(run.name)}
    for key, table in table_of.items():
        if key not in rows:
            raise IntegrityError(f"{table_path(table)} lacks the row of {', '.join(key)} on {run.name}.")
    return {key: _outcomes(row, panel) for key, row in rows.items()}


def _outcomes(row: Mapping[str, str], panel: BundledPanel) -> Mapping[str, float]:
    """A row's numbers. One that is blank, or that the row's release did not have, is NaN.

    The compound growth rate follows from the total return, so it is worked out again, and thereby checked.
    """
    outcomes: dict[str, float] = defaultdict(lambda: math.nan)
    outcomes.update({column: float(cell) for column, cell in row.items() if NUMBER.fullmatch(cell)})
    sessions = panel.notes.rows_kept - panel.notes.history_rows
    sessions_per_year = panel.run.protocol.data.sessions_per_year
    growth = 1 + outcomes["total_return"]
    if growth > _LEAST_TELLING_GROWTH and sessions >= sessions_per_year:
        outcomes["cagr"] = growth ** (sessions_per_year / sessions) - 1
    return outcomes
