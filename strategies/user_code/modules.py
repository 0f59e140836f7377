"""Imports a frozen file in the user's process, from the bytes that were hashed at the freeze."""

import sys
import sysconfig
from importlib import import_module
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path, PurePosixPath
from types import ModuleType

from prereg.protocol.imports import import_roots

# The package under which a file is imported when its own name would not find it.
_ALIAS_PACKAGE = "_frozen_code"


def import_frozen(folder: Path, file: str) -> ModuleType:
    """Run a frozen file, and return its module. The standard library comes first, then frozen files, then libraries.

    It keeps its own name if Python would find it by that. `code/rule.py` and `signal.py`, whose names belong to the
    standard library, are imported under an alias.

    Args:
        folder: Where the frozen files are laid out.
        file: The user's file, as a path inside `folder`. Its neighbours can be imported, as can the folder's top level.
    """
    roots = [folder / root for root in import_roots(file)]
    sys.path[:0] = [sysconfig.get_path("stdlib"), *map(str, roots)]
    _forget_namesakes(roots)
    path = PurePosixPath(file)
    if _is_found_by_name(folder, path):
        return import_module(".".join(path.with_suffix("").parts))
    return _import_under_alias(folder, path)


def _forget_namesakes(roots: list[Path]) -> None:
    """Forget each loaded library that has the name of a frozen module. None displaces Python's own, or the runner."""
    names: set[str] = set()
    for root in roots:
        names.update(path.stem for path in root.glob("*.py"))
        names.update(path.parent.name for path in root.glob("*/__init__.py"))
    names -= {*sys.stdlib_module_names, "prereg", "__main__"}
    for name in list(sys.modules):
        if name.partition(".")[0] in names:
            del sys.modules[name]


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
