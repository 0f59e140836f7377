"""What many tests share: the shared folder, and the command line as a user runs it."""

import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[1]
SHARED = ROOT.parent / "shared"
needs_shared = pytest.mark.skipif(not SHARED.is_dir(), reason="needs real prices and known answers in ../shared")
PREREG = str(Path(sys.executable).with_name("prereg"))


def cli(*arguments, cwd=None, expect=0):
    """Run `prereg` in a process of its own, and check its exit status and that it shows no traceback."""
    done = subprocess.run([PREREG, *map(str, arguments)], cwd=cwd, capture_output=True, encoding="utf-8")
    assert "Traceback" not in done.stderr, done.stderr
    assert done.returncode == expect, f"exit {done.returncode}\n{done.stdout}\n{done.stderr}"
    return done
