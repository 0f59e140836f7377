"""The checks before a freeze that need more than the protocol room: files must parse, and models must build."""

from collections.abc import Mapping
from pathlib import Path, PurePosixPath

from prereg.artifacts.member_names import name_faults
from prereg.protocol.data import FileSource
from prereg.protocol.errors import ProtocolError
from prereg.protocol.folder import file_sha256, frozen_path
from prereg.protocol.parsing import refuse
from prereg.protocol.plan import Draft, Plan, extras_needed, read_draft, require_extras
from prereg.protocol.strategies import LearnedStrategy, TapeStrategy


def checked_draft(folder: Path, pinned_before: Mapping[str, str]) -> tuple[Draft, dict[str, str]]:
    """The working files, and the hashes of the price files that they pin. No price is parsed."""
    draft = read_draft(folder)
    protocol = draft.plan.protocol
    refuse(name_faults(f"data/study/{frozen_path(1, name)}" for name in draft.plan.files))
    require_extras(extras_needed(protocol))
    _check_tables(draft.plan)
    for name, strategy in protocol.strategies.items():
        if isinstance(strategy, LearnedStrategy):
            from prereg.strategies.estimators import check_parameters

            try:
                check_parameters(strategy)
            except ProtocolError as error:
                refuse([f"strategies.{name}.model: {error}"])
    source = protocol.data.source
    return draft, _pinned(folder, source, pinned_before) if isinstance(source, FileSource) and source.pinned else {}


def _check_tables(plan: Plan) -> None:
    tapes = [s.file for s in plan.protocol.strategies.values() if isinstance(s, TapeStrategy)]
    tables = [panel.membership.file for panel in plan.protocol.panels.values() if panel.membership]
    if tapes or tables:
        from prereg.marketdata.membership import read_membership
        from prereg.marketdata.weights import read_weights

        for names, read in ((tapes, read_weights), (tables, read_membership)):
            for name in names:
                read(plan.files[name], name, plan.protocol.data.reading)


def _pinned(folder: Path, source: FileSource, before: Mapping[str, str]) -> dict[str, str]:
    """A clone that lacks the prices can still be amended: what is absent keeps the hash that it had."""
    from prereg.marketdata.files import price_files

    pinned: dict[str, str] = {}
    for name in source.pinned:
        known = {file: digest for file, digest in before.items() if PurePosixPath(file).is_relative_to(name)}
        if known and not (folder / name).exists():
            pinned |= known
        else:
            pinned |= {path.relative_to(folder).as_posix(): file_sha256(path) for path in price_files(folder / name)}
    return pinned
