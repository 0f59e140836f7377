"""Finds the local modules that a user's Python file imports, without running it."""

import ast
import symtable
import sys
from collections.abc import Iterator
from importlib.util import decode_source
from pathlib import PurePosixPath

from prereg.protocol.errors import StrategyError, suggestion
from prereg.protocol.lock import Reader


def import_roots(file: str) -> list[PurePosixPath]:
    """Where a file's imports are looked for: beside it, then at the top of the study."""
    return list(dict.fromkeys([PurePosixPath(file).parent, PurePosixPath()]))


def local_modules(file: str, read: Reader) -> tuple[dict[str, bytes], set[str]]:
    """The file with every local module that it reaches, and the top-level names of all that they import."""
    modules: dict[str, bytes] = {}
    imported: set[str] = set()
    waiting = [file, *(f"{package}/__init__.py" for package in PurePosixPath(file).parents[:-1])]
    while waiting:
        name = waiting.pop()
        if name in modules or (source := read(name)) is None:
            continue
        modules[name] = source
        for level, parts in _imports(name, source):
            imported.update(parts[:1] if not level else ())
            for root in PurePosixPath(name).parents[level - 1 : level] if level else import_roots(file):
                for depth in range(len(parts) + 1):
                    stem = root.joinpath(*parts[:depth])
                    candidates = [f"{stem}.py", f"{stem}/__init__.py"] if stem.parts else []
                    if depth and not level and parts[0] in sys.stdlib_module_names:
                        _refuse_hidden(name, parts[0], [found for found in candidates if read(found) is not None])
                    waiting += candidates
    return modules, imported


def _refuse_hidden(importer: str, module: str, local: list[str]) -> None:
    if local:
        raise StrategyError(
            f"{importer} imports {module!r}, which is both {local[0]} and a part of Python's own library.",
            "Give yours another name.",
        )


def _imports(name: str, source: bytes) -> Iterator[tuple[int, list[str]]]:
    """Each import's count of leading dots, and its dotted name."""
    try:
        tree = ast.parse(source, name)
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
        where = f"{name}, line {error.lineno}: {error.msg}" if isinstance(error, SyntaxError) else f"{name}: {error}"
        raise StrategyError(f"{where}.", "Correct the file.") from None
    for node in ast.walk(tree):
        match node:
            case ast.Import(names=names):
                yield from ((0, alias.name.split(".")) for alias in names)
            case ast.ImportFrom(module=module, names=names, level=level):
                yield from ((level, [*(module.split(".") if module else ()), alias.name]) for alias in names)
            case ast.Call(
                func=ast.Attribute(attr="import_module") | ast.Name(id="import_module" | "__import__"),
                args=[ast.Constant(value=str(module)), *_],
            ) if all(part.isidentifier() for part in module.split(".")):
                yield 0, module.split(".")


def check_defines(file: str, source: bytes, function: str) -> None:
    """Refuse a file that cannot define `function`."""
    try:
        names = symtable.symtable(decode_source(source), file, "exec").get_identifiers()
    except SyntaxError as error:
        raise StrategyError(f"{file}, line {error.lineno}: {error.msg}.", "Correct the file.") from None
    if function not in names and b"import *" not in source:
        raise StrategyError(f"{file} defines no {function!r}.{suggestion(function, names)}", "Correct the name.")
