"""Where Python, its libraries and the system keep the files that code needs, and which of those files are data."""

import os
import re
import sys
import sysconfig
from collections.abc import Sequence
from functools import cache
from importlib.util import find_spec
from pathlib import Path, PurePath

_OWN_PACKAGES = ("protocol", "marketdata", "stats", "engines", "strategies", "analysis", "artifacts", "runner")
_INSTALL_FOLDERS = {"site-packages", "dist-packages"}
# Never a whole prefix: a virtual environment's may be the study's folder.
_INSIDE_A_PREFIX = ("bin", "lib", "lib64", "share", "ssl", "Lib", "Library", "DLLs", "Scripts", "pyvenv.cfg")
_SYSTEM_PREFIXES = ("/", "/usr", "/usr/local")
_PACKAGE_STORES = ("/nix/store", "/gnu/store")
_SETTINGS = (
    *("/dev/random", "/dev/urandom", "/dev/zero", "/sys/devices/system", "/sys/fs/cgroup", "/sys/kernel/mm"),
    *("/proc/cpuinfo", "/proc/meminfo", "/proc/stat", "/proc/sys"),
    *("/etc/ld.so.cache", "/etc/localtime", "/etc/timezone", "/etc/os-release", "/etc/mime.types"),
    *("/etc/passwd", "/etc/group", "/etc/nsswitch.conf", "/etc/fonts", "/etc/ssl/certs", "/etc/ssl/openssl.cnf"),
    *("/System/Library", "/var/db/timezone", "/Windows"),
)

_CODE_OR_SETTINGS = re.compile(
    r"""\.(py|pyc|pyi|pyd|pth|dll|dylib|a|so(\.[\w.]+)?|h|ttf|ttc|otf|afm|pem|cnf|mplstyle|nbi|nbc)$
    | (^|/)(VERSION(\.txt)?|pyvenv\.cfg|matplotlibrc|python\d+\.zip|pybuilddir\.txt)$
    | (^|/)([^/]+\.(dist|egg)-info|zoneinfo|tzdata|fonts|fontconfig|poppler|locale|gconv)(/|$)""",
    re.VERBOSE,
)
_TOOLS = {
    "numpy",
    "scipy",
    "pandas",
    "sklearn",
    "pyarrow",
    "cvxpy",
    "plotly",
    "matplotlib",
    "jsonschema_specifications",
}
"""Libraries whose other files are constants and templates, outside the folders below."""
_DATA_FOLDERS = {"data", "datasets", "sample_data", "tests"}


@cache
def library_folders(import_path: tuple[str, ...]) -> tuple[Path, ...]:
    """Return what holds Python, the runner, the installed libraries and the system's programs, resolved.

    A library that is imported from elsewhere, as an editable install is, has no version that fixes its contents.
    """
    places = [Path(sysconfig.get_path("stdlib")), *map(Path, _PACKAGE_STORES)]
    for prefix in (sys.prefix, sys.base_prefix, *_SYSTEM_PREFIXES):
        places += [Path(prefix, name) for name in _INSIDE_A_PREFIX]
    places += [Path(entry) for entry in import_path if _INSTALL_FOLDERS.intersection(Path(entry).parts)]
    for folder in map(Path, os.environ.get("LD_LIBRARY_PATH", "").split(os.pathsep)):
        if folder.is_absolute():
            places.append(folder)
    for name in _OWN_PACKAGES:
        package = find_spec(f"prereg.{name}")
        assert package and package.origin
        places.append(Path(package.origin).parent)
    return _existing(places)


@cache
def system_settings() -> tuple[Path, ...]:
    """Return the system's files and folders that libraries consult as they work, resolved. None holds data."""
    return _existing([Path(place) for place in _SETTINGS])


def is_data(file: PurePath) -> bool:
    """Whether a file, given by its path inside a library folder, could hold observations. An unknown kind could."""
    if _CODE_OR_SETTINGS.search(file.as_posix()):
        return False
    is_a_tools = bool(file.parts) and file.parts[0] in _TOOLS
    return not is_a_tools or bool(_DATA_FOLDERS.intersection(file.parts))


def _existing(places: Sequence[Path]) -> tuple[Path, ...]:
    return tuple(dict.fromkeys(place.resolve() for place in places if os.access(place, os.F_OK)))
