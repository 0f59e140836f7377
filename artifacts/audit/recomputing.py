"""Computes a panel's tables again from its bundled series and tapes."""

from collections.abc import Iterator, Mapping

import numpy as np

from prereg.artifacts.analysis import Analysis, TapeKey, starts_digest
from prereg.artifacts.bundle import ENVIRONMENT, SERIES, BundledPanel
from prereg.artifacts.findings import findings, headlines
from prereg.artifacts.series import Series, read_series
from prereg.artifacts.sheet import Sheet
from prereg.artifacts.tables import catalog
from prereg.artifacts.tables.comparison import but_for_rounding, differences, exactly
from prereg.engines import tape as tapes
from prereg.protocol.errors import IntegrityError, StrategyError
from prereg.protocol.strict import Strict

Faults = Iterator[str]


def read_tapes(panel: BundledPanel) -> Iterator[tuple[TapeKey, tapes.StoredTape, tapes.Tape]]:
    """Each tape, which must be canonical and within the protocol's symbols, dates and limits."""
    protocol = panel.run.protocol
    symbols = tuple(sorted(protocol.panels[panel.run.name].symbols))
    first, last = np.datetime64(protocol.data.evaluation_start), np.datetime64(protocol.data.end)
    for key, name in panel.run.tape_files().items():
        try:
            stored, tape = tapes.load(panel.files.get(name, b""), protocol.execution.tape_form)
            tapes.check_weights(tape, protocol.execution, key[0])
            if tape.symbols != symbols or not len(tape.dates) or tape.dates[0] < first or tape.dates[-1] > last:
                raise ValueError("its symbols or dates are not the protocol's")
        except (ValueError, StrategyError) as error:
            raise IntegrityError(f"data/panels/{panel.run.name}/{name}: {error!s:.200}") from None
        yield key, stored, tape


def read_analysis(panel: BundledPanel) -> Analysis:
    """A panel's series and tapes, checked for shape and for the accounting identity."""
    run, notes = panel.run, panel.notes
    if not run.strategies:
        return Analysis(run, notes, {}, Series.none())
    try:
        series = read_series(panel.files, run.protocol, run.name, run.strategies)
        first, last = series.dates[0].item(), series.dates[-1].item()
        in_window = run.protocol.data.evaluation_start <= first and last <= run.protocol.data.end
        if not in_window or len(series.dates) != notes.rows_kept - notes.history_rows:
            raise ValueError("the series do not cover the protocol's evaluation rows")
        for key, accounts in series.accounts.items():
            try:
                accounts.check_identity()
            except IntegrityError as error:
                raise ValueError(f"{SERIES}accounts/{'.'.join(key)}.csv: {error}") from None
    except ValueError as error:
        raise IntegrityError(f"data/panels/{run.name}: {error}") from None
    return Analysis(run, notes, {key: stored for key, stored, _ in read_tapes(panel)}, series)


def has_other_stream(panel: BundledPanel, analysis: Analysis) -> bool:
    """Whether the author's NumPy drew other random numbers than this one does. The same version cannot."""
    if not panel.run.strategies or panel.notes.bootstrap_starts == starts_digest(panel.run.protocol, analysis.sessions):
        return False
    if f"\nnumpy=={np.__version__}\n".encode() in panel.files[ENVIRONMENT]:
        raise IntegrityError(f"The bootstrap of {panel.run.name} did not use the protocol's seed.")
    return True


def table_faults(analysis: Analysis, found: Mapping[str, Sheet], altered: list[str], *, resampled: bool) -> Faults:
    """The tables that need the random stream, or the others. In one already known to be altered, any digit counts."""
    names = [name for name, table in catalog.TABLES.items() if table.resampled == resampled]
    expected = catalog.panel_sheets(analysis, names)
    for name in names:
        table = catalog.TABLES[name]
        both = found.get(name, Sheet(table.columns, ())), expected.get(name, Sheet(table.columns, ()))
        keys = ("panel", *table.keys)
        beyond_rounding = list(differences(name, keys, *both, but_for_rounding))
        yield from beyond_rounding or (differences(name, keys, *both, exactly) if name in altered else ())
    recorded = analysis.run.result
    if resampled:
        yield from _ledger_faults(analysis.run.name, recorded.findings, findings(analysis))
    else:
        yield from _ledger_faults(analysis.run.name, recorded.headline, headlines(analysis))


def _ledger_faults(panel: str, recorded: Mapping[str, Strict], expected: Mapping[str, Strict]) -> Faults:
    for name in {**expected, **recorded}:
        found, right = (side[name].model_dump() if name in side else {} for side in (recorded, expected))
        for key in {**right, **found}:
            pair = found.get(key), right.get(key)
            if pair[0] != pair[1] and not (
                isinstance(pair[0], float) and isinstance(pair[1], float) and but_for_rounding(key, pair[0], pair[1])
            ):
                yield f"The ledger's {key} of {name} on {panel} is {pair[0]}, and the series give {pair[1]}."
