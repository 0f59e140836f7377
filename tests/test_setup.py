"""`make` sets up with a Python that is recent enough, and the lock of floors holds the floors that we declare."""

import shutil
import subprocess
import sys
import tomllib

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version

from support import ROOT

needs_make = pytest.mark.skipif(not shutil.which("make"), reason="needs make")


def old_python(path):
    """Write a command that stands for Python 3.9."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text('#!/bin/sh\n[ "$1" = -V ] && echo Python 3.9.18\n', encoding="utf-8")
    path.chmod(0o755)
    return path


def make_environment(folder, *settings):
    command = [shutil.which("make"), "--file", ROOT / "Makefile", ".venv/bin/pip", *settings]
    return subprocess.run(command, cwd=folder, env={"PATH": "/usr/bin:/bin"}, capture_output=True, encoding="utf-8")


@needs_make
def test_make_names_a_python_that_is_too_old_and_leaves_nothing(tmp_path):
    done = make_environment(tmp_path, f"PYTHON={old_python(tmp_path / 'python3')}")
    assert done.returncode != 0
    assert done.stderr.startswith("prereg needs Python 3.11 or later")
    assert "Python 3.9.18" in done.stderr
    assert not (tmp_path / ".venv").exists()


@pytest.mark.long
@needs_make
def test_make_replaces_an_old_environment_when_given_another_python_and_then_keeps_it(tmp_path):
    old_python(tmp_path / ".venv/bin/python")
    old_python(tmp_path / ".venv/bin/pip")
    assert "Python 3.9.18" in make_environment(tmp_path).stderr

    assert make_environment(tmp_path, f"PYTHON={sys.executable}").returncode == 0
    subprocess.run([tmp_path / ".venv/bin/pip", "--version"], check=True, capture_output=True)

    (tmp_path / ".venv/kept").touch()
    assert make_environment(tmp_path).returncode == 0
    assert (tmp_path / ".venv/kept").exists()


def test_the_lock_of_floors_pins_every_declared_floor():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    extras = [line for lines in project["optional-dependencies"].values() for line in lines]
    floors = {}
    for requirement in map(Requirement, project["dependencies"] + extras):
        if requirement.marker and not requirement.marker.evaluate({"sys_platform": "linux"}):
            continue
        for specifier in requirement.specifier:
            if specifier.operator == ">=":
                floors[canonicalize_name(requirement.name)] = Version(specifier.version)

    lines = (ROOT / "requirements-floors.lock").read_text(encoding="utf-8").splitlines()
    pins = [Requirement(line) for line in lines if not line.startswith("#")]
    pinned = {pin.name: Version(str(pin.specifier).removeprefix("==")) for pin in pins}
    assert len(floors) >= len(project["dependencies"])
    assert {name: pinned.get(name) for name in floors} == floors
