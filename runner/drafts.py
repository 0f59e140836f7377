"""The checks before a freeze that need more than the protocol room: files must parse, and models must build."""

from collections.abc import Mapping
from pathlib import Path, PurePosixPath

from prereg.artifacts.bundle.member_names import name_faults
from prereg.protocol.errors import ProtocolError
from prereg.protocol.folder import file_sha256, frozen_path
from prereg.protocol.parsing import refuse
from prereg.protocol.plan import Draft, Plan, extras_needed, read_draft, require_extras
from prereg.protocol.spec.sources import FileSource
from prereg.protocol.spec.strategies import LearnedStrategy, TapeStrategy


def checked_draft(folder: Path, pinned_before: Mapping[str, str]) -> tuple[Draft, dict[str, str]]:
    """The working files, and the hashes of the price files that they pin. No price is parsed."""
    draft = read_draft(folder)
    protocol = draft.plan.protocol
    refuse(name_faults(f"data/study/{frozen_path(1, name)}" for name in draft.plan.files))
    require_extras(extras_needed(protocol))
    _check_tables(draft.plan)
    for name, strategy in protocol.strategies.items():
        if isinstance(strategy, LearnedStrategy):
            from prereg.strategies.learning.estimators import check_parameters

            try:
                check_parameters(strategy)
            except ProtocolError as error:
                refuse([f"strategies.{name}.model: {error}"])
    source = protocol.data.source
    return draft, _pinned(folder, source, pinned_before) if isinstance(source, FileSource) and source.pinned else {}


def _check_tables(plan: Plan) -> None:
    """A fault in a tape or a membership table that shows without prices must not cost an amendment."""
    protocol = plan.protocol
    for panel_name, panel in protocol.panels.items():
        if table := panel.membership:
            from prereg.marketdata.readers.membership import read_membership

            read_membership(plan.files[table.file], table.file, protocol.data.reading)
        for name, strategy in protocol.strategies_on(panel_name).items():
            if isinstance(strategy, TapeStrategy):
                _check_tape(plan, name, strategy.file, tuple(sorted(panel.symbols)))


def _check_tape(plan: Plan, name: str, file: str, symbols: tuple[str, ...]) -> None:
    import numpy as np

    from prereg.engines.tape import Tape, check_weights
    from prereg.marketdata.readers.weights import read_weights
    from prereg.strategies.user_code.rules import tape_weights

    data, execution = plan.protocol.data, plan.protocol.execution
    days = np.arange(np.datetime64(data.evaluation_start), np.datetime64(data.end) + 1)
    positions, weights = tape_weights(name, read_weights(plan.files[file], file, data.reading), days, symbols)
    check_weights(Tape(days[positions], symbols, weights, execution.max_gross), execution, name)


def _pinned(folder: Path, source: FileSource, before: Mapping[str, str]) -> dict[str, str]:
    """A clone that lacks the prices can still be amended: what is absent keeps the hash that it had."""
    from prereg.marketdata.readers.catalog import price_files

    pinned: dict[str, str] = {}
    for name in source.pinned:
        known = {file: digest for file, digest in before.items() if PurePosixPath(file).is_relative_to(name)}
        if known and not (folder / name).exists():
            pinned |= known
        else:
            pinned |= {path.relative_to(folder).as_posix(): file_sha256(path) for path in price_files(folder / name)}
    return pinned
