"""What many tests share: the shared folder, and the command line as a user runs it."""

import copy
import functools
import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from prereg.runner import Study, Watcher
from prereg.runner.scaffold import template_files

ROOT = Path(__file__).resolve().parents[2]
SHARED = ROOT.parent / "shared"
needs_shared = pytest.mark.skipif(not SHARED.is_dir(), reason="needs real prices and known answers in ../shared")
PREREG = str(Path(sys.executable).with_name("prereg"))


class NoteCollector(Watcher):
    """Keeps the notes that commands give the user."""

    def __init__(self):
        self.notes = []

    def note(self, text):
        self.notes.append(text)


def cli(*arguments, cwd=None, expect=0):
    """Run `prereg` in a process of its own, and check its exit status and that it shows no traceback."""
    done = subprocess.run([PREREG, *map(str, arguments)], cwd=cwd, capture_output=True, encoding="utf-8")
    assert "Traceback" not in done.stderr, done.stderr
    assert done.returncode == expect, f"exit {done.returncode}\n{done.stdout}\n{done.stderr}"
    return done


def walks(symbols=("AAA", "BBB", "CCC"), start="2015-01-01", end="2019-12-31", seed=0, volatility=0.01):
    """Simulated closes on weekdays."""
    dates = pd.bdate_range(start, end, name="date")
    steps = np.random.default_rng(seed).normal(0, volatility, (len(dates), len(symbols)))
    return pd.DataFrame(100 * np.exp(steps.cumsum(axis=0)), dates, list(symbols))


def small_protocol(**changes):
    """A quick study of `walks()`. A change's key is a path with `__` for each dot; the value `...` removes the key."""
    protocol = json.loads(template_files("etf-contracts")["protocol.json"])
    protocol["title"] = "A small study"
    protocol["disclosure"] = {"already_seen": "Nothing.", "prior_trials": 0}
    protocol["data"] |= {"source": {"kind": "files"}, "start": "2015-01-01", "evaluation_start": "2017-01-02"}
    protocol["data"]["end"] = "2019-12-31"
    protocol["panels"] = {"main": {"symbols": ["AAA", "BBB", "CCC"], "cash": {"kind": "zero"}}}
    protocol["strategies"] = {"trend": {"kind": "ts_momentum", "lookback_sessions": 60}}
    protocol["uncertainty"] |= {"draws": 200, "block_sessions": 21, "sensitivity_block_sessions": [5], "seed": 1}
    return changed(protocol, **changes)


def changed(protocol, **changes):
    """The protocol with some values replaced, as `small_protocol` describes."""
    protocol = copy.deepcopy(protocol)
    for path, value in changes.items():
        *parents, last = path.split("__")
        node = functools.reduce(dict.__getitem__, parents, protocol)
        if value is ...:
            del node[last]
        else:
            node[last] = copy.deepcopy(value)
    return protocol


def make_study(folder, protocol=None, files=(), freeze=True, **options):
    """A study with this protocol and these other files (name to text)."""
    texts = {"protocol.json": json.dumps(protocol or small_protocol(), indent=1), "PREREGISTRATION.md": "The plan.\n"}
    for name, text in (texts | dict(files)).items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(text.encode())
    study = Study(folder, **options)
    if freeze:
        study.freeze()
    return study


def saved(frame, path):
    """Write prices as a CSV file, and return its path."""
    frame.to_csv(path)
    return path
