"""Imports the user's frozen Python files, and keeps them apart from the modules that the process already holds.

A process, such as a notebook's, may have imported an edited copy of the same files, or other code that is neither
frozen nor installed. While the user's function runs, those modules are hidden, so that an `import` cannot find them.
"""

import os
import sys
import sysconfig
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from importlib import import_module
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path, PurePosixPath
from types import ModuleType

from prereg.protocol.imports import import_roots
from prereg.strategies.user_code.confinement import is_installed

# The package under which a file is imported when its own name would not find it.
_ALIAS_PACKAGE = "_frozen_code"
_MAIN_MODULES = ("__main__", "__mp_main__")


@dataclass(frozen=True)
class _FrozenNames:
    """The top-level module names under which frozen files can be imported."""

    every: set[str]
    overriding: set[str]
    """Those that win over an installed library of the same name: files, and folders that have an `__init__.py`."""


@contextmanager
def isolated_imports(folder: Path, file: str) -> Iterator[None]:
    """Hide the modules that are neither installed nor frozen, and forget the frozen ones afterwards.

    Inside the block the standard library comes first, then the frozen files, then other libraries, whatever was
    imported before.

    Args:
        folder: Where the frozen files are laid out.
        file: The user's file, as a path inside `folder`. Its neighbours can be imported, as can the folder's top level.
    """
    roots = [folder / root for root in import_roots(file)]
    frozen_names = _frozen_names(roots)
    hidden = _remove_local_modules(frozen_names)
    saved_path = list(sys.path)
    saved_bytecode_setting = sys.dont_write_bytecode
    sys.path[:0] = [sysconfig.get_path("stdlib"), *map(str, roots)]
    sys.dont_write_bytecode = True
    try:
        yield
    finally:
        _remove_local_modules(frozen_names)
        sys.modules.update(hidden)
        sys.path[:] = saved_path
        sys.dont_write_bytecode = saved_bytecode_setting


def import_frozen(folder: Path, file: PurePosixPath) -> ModuleType:
    """Run the frozen `file` in `folder` and return its module. Call this inside `isolated_imports`.

    It keeps its own name if Python would find it by that. `code/rule.py` and `signal.py`, whose names belong to the
    standard library, are imported under an alias.
    """
    if _is_found_by_name(folder, file):
        return import_module(".".join(file.with_suffix("").parts))
    return _import_under_alias(folder, file)


def _frozen_names(roots: list[Path]) -> _FrozenNames:
    """List what can be imported from these folders. No frozen file may displace the standard library or the runner."""
    every = {_ALIAS_PACKAGE}
    overriding = set()
    for root in roots:
        for path in root.iterdir():
            if not path.is_dir() and path.suffix != ".py":
                continue
            if path.stem in sys.stdlib_module_names or path.stem == "prereg":
                continue
            every.add(path.stem)
            if path.is_file() or (path / "__init__.py").is_file():
                overriding.add(path.stem)
    return _FrozenNames(every, overriding)


def _remove_local_modules(frozen_names: _FrozenNames) -> dict[str, ModuleType]:
    """Take every local module out of `sys.modules`, and return them by name."""
    removed = {}
    for name, module in list(sys.modules.items()):
        if _is_local(name, module, frozen_names):
            removed[name] = sys.modules.pop(name)
    return removed


def _is_local(name: str, module: ModuleType, frozen_names: _FrozenNames) -> bool:
    """Whether an imported module has the name of a frozen file, or comes from a file that is not installed."""
    top_level = name.partition(".")[0]
    if top_level in frozen_names.overriding:
        return True
    if top_level in _MAIN_MODULES:
        return False
    # Asking a lazily loaded module for an attribute would load it.
    origin = getattr(module, "__dict__", {}).get("__file__")
    if isinstance(origin, str) and os.sep in origin:
        return not is_installed(origin)
    # A built-in module has no file, and nor has a folder without an `__init__.py`.
    return top_level in frozen_names.every


def _is_found_by_name(folder: Path, file: PurePosixPath) -> bool:
    """Whether importing the dotted form of the file's path would give this very file."""
    parts = file.with_suffix("").parts
    if file.suffix != ".py" or not all(part.isidentifier() for part in parts):
        return False
    if parts[0] in sys.modules:
        return False
    found = PathFinder.find_spec(parts[0])
    if found is None:
        return False
    locations = [found.origin, *(found.submodule_search_locations or ())]
    return str(folder / file.parts[0]) in locations


def _import_under_alias(folder: Path, file: PurePosixPath) -> ModuleType:
    """Import the file as a member of a stand-in package for its own folder, so that its relative imports work."""
    package_spec = ModuleSpec(_ALIAS_PACKAGE, loader=None, is_package=True)
    package_spec.submodule_search_locations = [str(folder / file.parent)]
    sys.modules[_ALIAS_PACKAGE] = module_from_spec(package_spec)

    name = f"{_ALIAS_PACKAGE}.{file.stem.replace('.', '_')}"
    loader = SourceFileLoader(name, str(folder / file))
    module_spec = spec_from_file_location(name, folder / file, loader=loader)
    assert module_spec is not None
    sys.modules[name] = module_from_spec(module_spec)
    loader.exec_module(sys.modules[name])
    return sys.modules[name]
