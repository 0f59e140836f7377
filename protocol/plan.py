"""A plan: a protocol together with the exact bytes of every file that it runs."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from datetime import date
from functools import cache, cached_property
from importlib.util import find_spec
from pathlib import Path, PurePosixPath
from typing import Any, Self

from pydantic import JsonValue

from prereg.protocol import digests, imports
from prereg.protocol.errors import ProtocolError
from prereg.protocol.folder import FROZEN, LEDGER, LOCK, PRIVATE, PROSE, PROTOCOL, RUNS, read_if_present, sha256
from prereg.protocol.ledger.live import LiveRecord
from prereg.protocol.parsing import parse_protocol, parse_stored_protocol
from prereg.protocol.power import RehearsedPower
from prereg.protocol.settings import with_settings
from prereg.protocol.spec.document import Protocol
from prereg.protocol.spec.learning import EXTRAS
from prereg.protocol.spec.sources import FileSource
from prereg.protocol.spec.strategies import LearnedStrategy, Strategy, TapeStrategy, own_functions
from prereg.protocol.specifications import with_choices
from prereg.protocol.to_date import ProtocolToDate

LARGEST_FROZEN_FILE_BYTES = 200 * 2**20


@dataclass(frozen=True)
class FrozenCode:
    """The user's Python and the files that it declares, by their paths in the study, with one hash over them all."""

    files: Mapping[str, bytes]
    sha256: str


@dataclass(frozen=True)
class Plan:
    """Everything but the prices that a result depends on."""

    protocol: Protocol
    files: Mapping[str, bytes]
    """By their paths in the study. `protocol` was parsed from the one named `protocol.json`."""
    withheld: Mapping[str, str] = field(default_factory=dict)
    """The hash of each further file that an export left out, by its path in the study."""
    live: LiveRecord | None = None
    """While a frozen live study is run on a panel, that panel's commitments."""

    @classmethod
    def of(cls, files: Mapping[str, bytes], withheld: Mapping[str, str] | None = None) -> Self:
        """The plan in stored files, such as a frozen version's. No validation rule is applied to it again."""
        return cls._with_every_file(parse_stored_protocol(files[PROTOCOL]), files, withheld or {})

    @classmethod
    def _with_every_file(cls, protocol: Protocol, files: Mapping[str, bytes], withheld: Mapping[str, str]) -> Self:
        missing = sorted(protocol.declared_files() - files.keys() - withheld.keys())
        if missing:
            raise ProtocolError(f"{', '.join(missing)}: not among the frozen files.", "New files need `prereg amend`.")
        return cls(protocol, files, withheld)

    @cached_property
    def protocol_sha256(self) -> str:
        """The hash of the protocol's bytes."""
        return sha256(self.files[PROTOCOL])

    @cached_property
    def file_hashes(self) -> dict[str, str]:
        """The hash of every file, withheld or not, by its path in the study."""
        return {**{name: sha256(content) for name, content in self.files.items()}, **self.withheld}

    @cached_property
    def code_hashes(self) -> dict[str, str]:
        """The hashes of the user's Python, and of the files that it declares."""
        functions = self.protocol.whole.user_functions()
        declared = {name for function in functions for name in (function.file, *function.files)}
        hashes = self.file_hashes
        return {name: hashes[name] for name in sorted(hashes) if name in declared or name.endswith(".py")}

    @cached_property
    def code(self) -> FrozenCode:
        """The user's Python, and the files that it declares. The hash covers withheld files too."""
        files = {name: self.files[name] for name in self.code_hashes if name in self.files}
        return FrozenCode(files, sha256(json.dumps(self.code_hashes).encode()))

    @cached_property
    def design_digests(self) -> dict[str, str]:
        """By hypothesis, a hash of it and of all that it is tested together with."""
        return digests.design_digests(self._stored_json)

    @cached_property
    def trial_digests(self) -> tuple[str, ...]:
        """For each strategy, in order, a hash of all that decides its baseline returns.

        After those come the same for each further specification of each grid.
        """
        document = self._stored_json
        panels = self.protocol.panels.values()
        membership = [self.file_hashes[panel.membership.file] for panel in panels if panel.membership]
        primaries = []
        others = []
        for name, strategy in self.protocol.whole.strategies.items():
            written = document["strategies"][name]
            grid = strategy.specifications
            primary = grid.primary.strategy if grid else strategy
            primaries.append((with_choices(written, {}), primary))
            for each in grid.others if grid else ():
                others.append((with_choices(written, each.choices), each.strategy))
        trials = ((written, membership + self._own_file_hashes(strategy)) for written, strategy in primaries + others)
        return digests.trial_digests(document, trials)

    def with_settings(self, settings: Mapping[str, JsonValue]) -> Self:
        """The plan with some of its protocol's values replaced, by dotted path. The changed keys are validated."""
        content = with_settings(self.files[PROTOCOL], settings)
        protocol = parse_protocol(content, self.files[PROTOCOL])
        return self._with_every_file(protocol, {**self.files, PROTOCOL: content}, self.withheld)

    def through(self, day: date) -> Self:
        """The plan with its window ending on this day. Its files, and so every hash of it, stay the frozen ones."""
        return replace(self, protocol=ProtocolToDate.of(self.protocol, day))

    @property
    def _stored_json(self) -> dict[str, Any]:
        document: dict[str, Any] = json.loads(self.files[PROTOCOL])
        return document

    def _own_file_hashes(self, strategy: Strategy) -> list[str]:
        """The hash of a strategy's tape, or of the frozen code if it runs any."""
        if isinstance(strategy, TapeStrategy):
            return [self.file_hashes[strategy.file]]
        if runs_user_code(self.protocol, strategy):
            return [self.code.sha256]
        return []


def runs_user_code(protocol: Protocol, strategy: Strategy) -> bool:
    """Whether the user's Python is the strategy's rule, its model, or one of its features, in any specification."""
    return bool(own_functions(strategy) or protocol.python_features_of(strategy))


@dataclass(frozen=True)
class Draft:
    """A study's working files, which no lock vouches for."""

    plan: Plan
    imported: frozenset[str]
    """The top-level names that the user's code imports."""
    power: tuple[RehearsedPower, ...] = ()
    """What rehearsals of these files found, for a lock to keep."""


def read_draft(folder: Path, frozen: bytes | None = None, *, to_freeze: bool = False) -> Draft:
    """Read the protocol, the prose and every file that they need, each once.

    Args:
        folder: The study.
        frozen: The protocol of the latest frozen version, if there is one. See `parse_protocol`.
        to_freeze: Whether to apply the validation rules that only a freeze or an amendment must meet.
    """

    @cache
    def read(name: str) -> bytes | None:
        path = folder / name
        if path.is_file() and path.stat().st_size > LARGEST_FROZEN_FILE_BYTES:
            raise ProtocolError(
                f"{name} is larger than the limit of {LARGEST_FROZEN_FILE_BYTES // 2**20} MB.",
                "Keep only what the study needs of it. Data that is known over time belongs in `datasets`.",
            )
        return read_if_present(path)

    def require(name: str, remedy: str) -> bytes:
        content = read(name)
        if content is None:
            raise ProtocolError(f"There is no {name} in {folder}.", remedy)
        return content

    files = {PROTOCOL: require(PROTOCOL, "Name a study with --study, or start one with `prereg init`.")}
    protocol = parse_protocol(files[PROTOCOL], frozen, to_freeze=to_freeze)
    files[PROSE] = require(PROSE, "Write the plan in prose there.")
    try:
        files[PROSE].decode()
    except UnicodeDecodeError:
        raise ProtocolError(f"{PROSE} is not UTF-8 text.", "Save the file with the UTF-8 encoding.") from None
    for name in sorted(protocol.declared_files()):
        _check_freezable(name, protocol)
        files[name] = require(name, "The protocol names it; add the file or correct the name.")
    imported: set[str] = set()
    for function in protocol.user_functions():
        declared_modules = [name for name in function.files if name.endswith(".py")]
        for name in (function.file, *declared_modules):
            modules, names = imports.local_modules(name, read)
            files |= modules
            imported |= names
        imports.check_defines(function.file, files[function.file], function.function)
    return Draft(Plan(protocol, files), frozenset(imported))


def _check_freezable(name: str, protocol: Protocol) -> None:
    """Refuse a declared file that is one of the runner's own, or that holds pinned prices or a dataset."""
    path = PurePosixPath(name)
    if path.parts[0] in (LOCK, LEDGER, FROZEN, RUNS, PRIVATE):
        raise ProtocolError(
            f"{name} is one of prereg's own files, so the protocol cannot declare it.", "Take it out of the protocol."
        )
    source = protocol.data.source
    if isinstance(source, FileSource) and any(path.is_relative_to(pinned) for pinned in source.pinned):
        raise ProtocolError(
            f"{name} holds prices, so a strategy cannot declare it: it would see the future, and bundles would hold it."
        )
    for dataset_name, dataset in protocol.datasets.items():
        if path.name == dataset.file_name:
            raise ProtocolError(
                f"{name} holds the dataset {dataset_name}, so a strategy cannot declare it: it would see the future.",
                f'Read it as history.data["{dataset_name}"].',
            )


def extras_needed(protocol: Protocol) -> set[str]:
    """The optional libraries that the protocol's models and searches use."""
    kinds: set[str] = set()
    for strategy in protocol.every_specification().values():
        if isinstance(strategy, LearnedStrategy):
            kinds.add(strategy.model.kind)
            if strategy.search:
                kinds.add(strategy.search.kind)
    return kinds & {*EXTRAS, "optuna"}


def require_extras(names: set[str]) -> None:
    """Refuse to go on unless these optional libraries are installed."""
    missing = sorted(name for name in names if find_spec(name) is None)
    if missing:
        extras = ",".join("cluster" if name == "distributed" else name for name in missing)
        raise ProtocolError(
            f"This needs {' and '.join(missing)}, which is not installed.",
            f'In a clone of prereg, run `pip install ".[{extras}]"`.',
            record=f"missing {', '.join(missing)}",
        )
