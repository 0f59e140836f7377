"""Works out, from `--data` or the `data` argument, which price files are meant for which panel."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import NamedTuple

from prereg.protocol.errors import DataError, UsageError, suggestion
from prereg.protocol.spec.document import Protocol

Paths = str | PathLike[str] | Sequence[str | PathLike[str]]
Data = Paths | Mapping[str, Paths] | None
"""Price files or folders for every panel; strings of the form `PANEL=PATH`; or a mapping from panel to paths."""

_EVERY_PANEL = ""


class _GivenPath(NamedTuple):
    panel: str
    path: Path


def paths_by_panel(data: Data, protocol: Protocol) -> dict[str, tuple[Path, ...]]:
    """The absolute paths for each of the protocol's panels: its own if it was given any, or else those given for all.

    Raises:
        UsageError: `data` names a panel that the protocol lacks.
        DataError: A path does not exist.
    """
    given: dict[str, list[Path]] = defaultdict(list)
    for panel, path in _given_paths(data, protocol):
        given[panel].append(path.expanduser().absolute())
    check_panels([panel for panel in given if panel != _EVERY_PANEL], protocol)
    for paths in given.values():
        for path in paths:
            if not path.exists():
                raise DataError(f"{path} does not exist.", "Give the path of a price file, or of a folder of them.")
    shared = given.get(_EVERY_PANEL, [])
    return {panel: tuple(given.get(panel, shared)) for panel in protocol.panels}


def check_panels(names: Sequence[str], protocol: Protocol) -> None:
    """Refuse a panel that the protocol does not have."""
    for name in names:
        if name not in protocol.panels:
            raise UsageError(
                f"There is no panel {name!r}.{suggestion(name, protocol.panels)}",
                f"The protocol has: {', '.join(protocol.panels)}.",
            )


def _given_paths(data: Data, protocol: Protocol) -> list[_GivenPath]:
    """Every path in `data`, in order, with the panel that it is for."""
    if data is None:
        return []
    by_panel = data if isinstance(data, Mapping) else {_EVERY_PANEL: data}
    given = []
    for panel, paths in by_panel.items():
        for path in _as_sequence(paths):
            if panel == _EVERY_PANEL:
                given.append(_split_off_panel(path, protocol))
            else:
                given.append(_GivenPath(panel, Path(path)))
    return given


def _as_sequence(paths: Paths) -> Sequence[str | PathLike[str]]:
    return [paths] if isinstance(paths, str | PathLike) else paths


def _split_off_panel(argument: str | PathLike[str], protocol: Protocol) -> _GivenPath:
    """Read `PANEL=PATH`, or a plain path, which may itself have an equals sign in it."""
    prefix, equals, rest = str(argument).partition("=")
    if equals and prefix in protocol.panels:
        return _GivenPath(prefix, Path(rest))
    if equals and prefix.isidentifier() and not Path(argument).exists():
        # Most likely a misspelt panel, for which `check_panels` will suggest the right name.
        return _GivenPath(prefix, Path(rest))
    return _GivenPath(_EVERY_PANEL, Path(argument))
