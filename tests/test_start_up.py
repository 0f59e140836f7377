"""What each command leaves unimported until it needs it. Imports are most of the time of a short command."""

import subprocess
import sys

import pytest

ON_FIRST_USE = {"scipy.special", "scipy.sparse", "sklearn", "pandas"}


@pytest.mark.long
@pytest.mark.parametrize(
    ("module", "unwanted"),
    [
        ("cli.status", {"numpy", "jinja2", "prereg.protocol.spec.document"}),
        ("auditing", ON_FIRST_USE),
        ("preflight", ON_FIRST_USE),
    ],
)
def test_heavy_libraries_wait_until_they_are_used(module, unwanted):
    code = f"import sys, prereg.runner.{module}; print(*sys.modules)"
    imported = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert f"prereg.runner.{module}" in imported
    assert not unwanted.intersection(imported)
