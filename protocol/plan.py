"""A protocol together with the exact bytes of every file that it runs."""

import json
from collections.abc import Mapping
from copy import deepcopy
from dataclasses import dataclass
from datetime import date
from functools import cache, cached_property
from importlib.util import find_spec
from pathlib import Path, PurePosixPath
from typing import Self

from pydantic import JsonValue

from prereg.protocol import imports as code
from prereg.protocol import jsontext
from prereg.protocol.errors import ProtocolError, UsageError, suggestion
from prereg.protocol.folder import FROZEN, LEDGER, LOCK, PRIVATE, PROSE, PROTOCOL, RUNS, read_if_present, sha256
from prereg.protocol.parsing import parse_protocol
from prereg.protocol.spec.document import Protocol
from prereg.protocol.spec.learning import EXTRAS, UserFunction
from prereg.protocol.spec.sources import FileSource
from prereg.protocol.spec.strategies import LearnedStrategy, Strategy, TapeStrategy

LARGEST_FROZEN_FILE_BYTES = 200 * 2**20


@dataclass(frozen=True)
class FrozenCode:
    """Files by their path in the study, and one hash over them all."""

    files: Mapping[str, bytes]
    sha256: str


@dataclass(frozen=True)
class Plan:
    """Everything but the prices that a result depends on."""

    protocol: Protocol
    files: Mapping[str, bytes]

    @classmethod
    def of(cls, files: Mapping[str, bytes]) -> Self:
        """The plan in a frozen version's files."""
        protocol = parse_protocol(files[PROTOCOL])
        if missing := sorted(protocol.declared_files() - files.keys()):
            raise ProtocolError(f"{', '.join(missing)}: not among the frozen files.", "New files need `prereg amend`.")
        return cls(protocol, files)

    @property
    def protocol_sha256(self) -> str:
        """The hash of the protocol's bytes."""
        return sha256(self.files[PROTOCOL])

    @cached_property
    def code(self) -> FrozenCode:
        """The user's Python, and the files it declares."""
        declared = {name for function in self.protocol.user_functions() for name in (function.file, *function.files)}
        files = {name: self.files[name] for name in sorted(self.files) if name in declared or name.endswith(".py")}
        return FrozenCode(files, sha256(json.dumps({name: sha256(files[name]) for name in files}).encode()))

    def with_settings(self, settings: Mapping[str, JsonValue]) -> Self:
        """The plan with some of its protocol's values replaced, by dotted path."""
        document = jsontext.load(self.files[PROTOCOL])
        for path, value in settings.items():
            _assign(document, path, deepcopy(value))
        try:
            text = json.dumps(document, indent=2, ensure_ascii=False, default=_plain)
        except (TypeError, ValueError, RecursionError) as error:
            raise UsageError(
                f"A setting is not a JSON value: {error}.", "Give numbers, text, lists or dicts."
            ) from None
        content = text.encode(errors="backslashreplace") + b"\n"
        return self.of({**self.files, PROTOCOL: content})

    def trials(self) -> tuple[str, ...]:
        """For each strategy, a digest of all that decides its baseline returns."""
        protocol = self.protocol
        shared = protocol.model_dump_json(
            include={"data", "panels", "schedule", "features", "execution"},
            exclude={"data": {"publication_rights"}},
            exclude_defaults=True,
        )
        shared += "".join(sha256(self.files[p.membership.file]) for p in protocol.panels.values() if p.membership)
        return tuple(
            sha256(f"{shared}{s.model_dump_json(exclude_defaults=True)}{self._files_behind(s)}".encode())
            for s in protocol.strategies.values()
        )

    def _files_behind(self, strategy: Strategy) -> str:
        if isinstance(strategy, TapeStrategy):
            return sha256(self.files[strategy.file])
        features = map(self.protocol.features.get, self.protocol.names_read_by(strategy))
        parts = (strategy.model if isinstance(strategy, LearnedStrategy) else strategy, *features)
        return self.code.sha256 if any(isinstance(part, UserFunction) for part in parts) else ""


def _plain(value: object) -> object:
    """What a notebook is likely to hand over: a date, or one of NumPy's numbers or arrays."""
    if isinstance(value, date):
        return f"{value:%Y-%m-%d}"
    if hasattr(value, "tolist"):
        return value.tolist()
    raise TypeError(f"found {type(value).__name__}")


def _assign(document: JsonValue, path: str, value: JsonValue) -> None:
    node = document
    *parents, last = path.split(".")
    for depth, key in enumerate([*parents, last]):
        final = depth == len(parents)
        if isinstance(node, list) and key.isdecimal() and len(key) < 10 and int(key) < len(node):
            if final:
                node[int(key)] = value
            node = node[int(key)]
        elif isinstance(node, dict) and (final or key in node):
            if final:
                node[key] = value
            node = node[key]
        else:
            hint = suggestion(key, node) if isinstance(node, dict) else ""
            raise UsageError(f"{path}: the protocol has no {'.'.join([*parents, last][: depth + 1])}.{hint}")


@dataclass(frozen=True)
class Draft:
    """A study's working files, which no lock vouches for."""

    plan: Plan
    imported: frozenset[str]
    """The top-level names that the user's code imports."""


def read_draft(folder: Path) -> Draft:
    """Read the protocol, the prose and all that they need, each once."""

    @cache
    def read(name: str) -> bytes | None:
        path = folder / name
        if path.is_file() and path.stat().st_size > LARGEST_FROZEN_FILE_BYTES:
            raise ProtocolError(f"{name} is larger than the limit of {LARGEST_FROZEN_FILE_BYTES // 2**20} MB.")
        return read_if_present(path)

    def require(name: str, remedy: str) -> bytes:
        if (content := read(name)) is None:
            raise ProtocolError(f"There is no {name} in {folder}.", remedy)
        return content

    files = {PROTOCOL: require(PROTOCOL, "Name a study with --study, or start one with `prereg init`.")}
    protocol = parse_protocol(files[PROTOCOL])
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
        for name in (function.file, *(name for name in function.files if name.endswith(".py"))):
            modules, names = code.local_modules(name, read)
            files |= modules
            imported |= names
        code.check_defines(function.file, files[function.file], function.function)
    return Draft(Plan(protocol, files), frozenset(imported))


def _check_freezable(name: str, protocol: Protocol) -> None:
    path = PurePosixPath(name)
    if path.parts[0] in (LOCK, LEDGER, FROZEN, RUNS, PRIVATE):
        raise ProtocolError(f"{name} belongs to the runner, so the protocol cannot declare it.")
    if isinstance(protocol.data.source, FileSource) and any(map(path.is_relative_to, protocol.data.source.pinned)):
        raise ProtocolError(
            f"{name} holds prices, so a strategy cannot declare it: it would see the future, and bundles would hold it."
        )


def extras_needed(protocol: Protocol) -> set[str]:
    """The optional libraries that the protocol's models and searches use."""
    learned = [strategy for strategy in protocol.strategies.values() if isinstance(strategy, LearnedStrategy)]
    kinds = {s.model.kind for s in learned} | {s.search.kind for s in learned if s.search}
    return {kind for kind in (*EXTRAS, "optuna") if kind in kinds}


def require_extras(names: set[str]) -> None:
    """Refuse to go on without an optional library."""
    if missing := sorted(name for name in names if find_spec(name) is None):
        extras = ",".join("cluster" if name == "distributed" else name for name in missing)
        raise ProtocolError(
            f"This needs {' and '.join(missing)}, which is not installed.",
            f'In a clone of prereg, run `pip install ".[{extras}]"`.',
            record=f"missing {', '.join(missing)}",
        )
