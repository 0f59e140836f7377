"""Finds the study's own modules that a user's Python file imports, without running it, so that all can be frozen."""

import ast
import symtable
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from importlib.util import decode_source
from pathlib import PurePosixPath
from typing import NamedTuple

from prereg.protocol.errors import StrategyError, suggestion
from prereg.protocol.lock import Reader


class LocalModules(NamedTuple):
    """The code that a file reaches through its imports."""

    sources: dict[str, bytes]
    """The file and every module of the study that it reaches, by their paths in the study."""
    imported_names: set[str]
    """The top-level name of each absolute import in those files, whether of a library or of a local module."""


@dataclass(frozen=True)
class _Import:
    """One imported name. `from ..a import b` has 2 leading dots, and the parts `a` and `b`."""

    leading_dots: int
    parts: list[str]

    @property
    def is_absolute(self) -> bool:
        return self.leading_dots == 0


def import_roots(file: str) -> list[PurePosixPath]:
    """Return the folders in which a file's absolute imports are looked for: its own, then the top of the study."""
    own_folder = PurePosixPath(file).parent
    study_folder = PurePosixPath()
    if own_folder == study_folder:
        return [study_folder]
    return [own_folder, study_folder]


def local_modules(file: str, read: Reader) -> LocalModules:
    """Follow a file's imports, and theirs in turn, through the study's folder.

    Args:
        file: Its path in the study.
        read: Gives the bytes at a path in the study, or None if there is no such file.

    Raises:
        StrategyError: A file is not valid Python, or an imported module has the name of one of Python's own.
    """
    found = LocalModules({}, set())
    roots = import_roots(file)
    enclosing_packages = PurePosixPath(file).parents[:-1]
    waiting = [file, *(f"{package}/__init__.py" for package in enclosing_packages)]
    while waiting:
        path = waiting.pop()
        if path in found.sources:
            continue
        source = read(path)
        if source is None:
            continue
        found.sources[path] = source
        for imported in _imports_in(path, source):
            if imported.is_absolute:
                found.imported_names.add(imported.parts[0])
                _refuse_hiding_standard_library(path, imported, roots, read)
            for folder in _folders_searched(path, imported, roots):
                waiting += _module_files(folder)
                waiting += _files_along(folder, imported.parts)
    return found


def _folders_searched(importer: str, imported: _Import, roots: list[PurePosixPath]) -> list[PurePosixPath]:
    """Return where an import starts from. A relative import that would leave the study starts nowhere."""
    if imported.is_absolute:
        return roots
    parents = PurePosixPath(importer).parents
    if imported.leading_dots > len(parents):
        return []
    return [parents[imported.leading_dots - 1]]


def _files_along(folder: PurePosixPath, parts: list[str]) -> Iterator[str]:
    """Yield each file that importing `a.b.c` from a folder could run: those of `a`, of `a.b` and of `a.b.c`."""
    module = folder
    for part in parts:
        module /= part
        yield from _module_files(module)


def _module_files(module: PurePosixPath) -> list[str]:
    """Return the two files that could define a module. The study's own folder is not a module."""
    if not module.parts:
        return []
    return [f"{module}.py", f"{module}/__init__.py"]


def _refuse_hiding_standard_library(importer: str, imported: _Import, roots: list[PurePosixPath], read: Reader) -> None:
    """Raise `StrategyError` if an absolute import could mean both a file of the study and one of Python's modules."""
    name = imported.parts[0]
    if name not in sys.stdlib_module_names:
        return
    for root in roots:
        for path in _files_along(root, imported.parts):
            if read(path) is not None:
                raise StrategyError(
                    f"{importer} imports {name!r}, which is both {path} and a part of Python's own library.",
                    "Give yours another name.",
                )


def _imports_in(path: str, source: bytes) -> Iterator[_Import]:
    """Yield every import statement's names, and those passed as literal text to `import_module` or `__import__`."""
    try:
        tree = ast.parse(source, path)
    except SyntaxError as error:
        raise _syntax_error(path, error) from None
    except (ValueError, RecursionError, MemoryError) as error:
        raise StrategyError(f"{path}: {error}.", "Correct the file.") from None

    for node in ast.walk(tree):
        match node:
            case ast.Import(names=aliases):
                for alias in aliases:
                    yield _Import(0, alias.name.split("."))
            case ast.ImportFrom(module=module, names=aliases, level=leading_dots):
                package = module.split(".") if module else []
                # Each imported name may itself be a module.
                for alias in aliases:
                    yield _Import(leading_dots, [*package, alias.name])
            case ast.Call(
                func=ast.Attribute(attr="import_module") | ast.Name(id="import_module" | "__import__"),
                args=[ast.Constant(value=str(dotted_name)), *_],
            ):
                parts = dotted_name.split(".")
                if all(part.isidentifier() for part in parts):
                    yield _Import(0, parts)


def check_defines(file: str, source: bytes, function: str) -> None:
    """Raise `StrategyError` if a file has no top-level name `function`, and no `import *` that could bring it in."""
    try:
        names = symtable.symtable(decode_source(source), file, "exec").get_identifiers()
    except SyntaxError as error:
        raise _syntax_error(file, error) from None
    if function not in names and b"import *" not in source:
        raise StrategyError(f"{file} defines no {function!r}.{suggestion(function, names)}", "Correct the name.")


def _syntax_error(path: str, error: SyntaxError) -> StrategyError:
    return StrategyError(f"{path}, line {error.lineno}: {error.msg}.", "Correct the file.")
