"""The checks before a freeze that need more than the protocol room: files must parse, and models must build.

A fault that shows without prices must be found here, since later it would cost an amendment. Readers and libraries are
imported only for a protocol that uses them.
"""

from collections.abc import Mapping
from pathlib import Path, PurePosixPath

from prereg.artifacts.bundle.member_names import name_faults
from prereg.protocol.errors import ProtocolError
from prereg.protocol.folder import PROTOCOL, file_sha256, frozen_path
from prereg.protocol.lock import FrozenVersion
from prereg.protocol.parsing import refuse
from prereg.protocol.plan import Draft, Plan, extras_needed, read_draft, require_extras
from prereg.protocol.spec.document import Protocol
from prereg.protocol.spec.sources import FileSource
from prereg.protocol.spec.strategies import LearnedStrategy, TapeStrategy


def checked_draft(folder: Path, last: FrozenVersion | None) -> tuple[Draft, dict[str, str]]:
    """The working files, ready to freeze, and the hashes of the price files that they pin. No price is parsed.

    Args:
        folder: The study.
        last: The version that is being amended, or None for the first freeze.
    """
    draft = read_draft(folder, last.files[PROTOCOL] if last else None, to_freeze=True)
    protocol = draft.plan.protocol
    refuse(name_faults(f"data/study/{frozen_path(1, name)}" for name in draft.plan.files))
    require_extras(extras_needed(protocol))
    _check_tables(draft.plan)
    _check_models(protocol)
    source = protocol.data.source
    if not isinstance(source, FileSource) or not source.pinned:
        return draft, {}
    return draft, _pinned_hashes(folder, source, last.lock.pinned_prices if last else {})


def _check_tables(plan: Plan) -> None:
    """Read every membership table and every tape of weights."""
    protocol = plan.protocol
    for panel_name, panel in protocol.panels.items():
        if panel.membership:
            from prereg.marketdata.readers.membership import read_membership

            read_membership(plan.files[panel.membership.file], panel.membership.file, protocol.data.reading)
        for name, strategy in protocol.strategies_on(panel_name).items():
            if isinstance(strategy, TapeStrategy):
                _check_tape(plan, name, strategy.file, tuple(sorted(panel.symbols)))


def _check_tape(plan: Plan, name: str, file: str, symbols: tuple[str, ...]) -> None:
    """Hold a tape to the panel's symbols and the protocol's limits. Every day stands in for a session."""
    import numpy as np

    from prereg.engines.tape import Tape, check_weights
    from prereg.marketdata.readers.weights import read_weights
    from prereg.strategies.user_code.rules import tape_weights

    data = plan.protocol.data
    execution = plan.protocol.execution
    days = np.arange(np.datetime64(data.evaluation_start), np.datetime64(data.end) + 1)
    positions, weights = tape_weights(name, read_weights(plan.files[file], file, data.reading), days, symbols)
    check_weights(Tape(days[positions], symbols, weights, execution.max_gross), execution, name)


def _check_models(protocol: Protocol) -> None:
    """Build every listed estimator, which refuses a parameter that it does not take."""
    for name, strategy in protocol.strategies.items():
        if isinstance(strategy, LearnedStrategy):
            from prereg.strategies.learning.estimators import check_parameters

            try:
                check_parameters(strategy)
            except ProtocolError as error:
                refuse([f"strategies.{name}.model: {error}"])


def _pinned_hashes(folder: Path, source: FileSource, before: Mapping[str, str]) -> dict[str, str]:
    """Hash each pinned file. A clone that lacks the prices can still be amended: they keep the hashes in `before`."""
    from prereg.marketdata.readers.catalog import price_files

    hashes: dict[str, str] = {}
    for name in source.pinned:
        known = {file: digest for file, digest in before.items() if PurePosixPath(file).is_relative_to(name)}
        if known and not (folder / name).exists():
            hashes |= known
        else:
            hashes |= {path.relative_to(folder).as_posix(): file_sha256(path) for path in price_files(folder / name)}
    return hashes
