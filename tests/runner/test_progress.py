"""What a watcher is told as a run, an export or an audit advances."""

import io
import time

import click

from prereg.runner import Watcher, audit, export
from prereg.runner.cli.output import Terminal

from support import saved, walks
from support.lifecycle import own_study


class Recorder(Watcher):
    def __init__(self):
        self.calls = []

    def progress(self, task, done, total):
        self.calls.append((task, done, total))


def test_each_long_step_before_the_first_strategy_is_shown_and_then_ended(tmp_path):
    watcher = Recorder()
    own_study(tmp_path / "study", watcher=watcher).run(data=saved(walks(), tmp_path / "prices.csv"), jobs=1)
    steps = ("reading prices", "checking prices", "computing features", "checking for leaks")
    assert watcher.calls[:8] == [(f"main: {step}", done, 1) for step in steps for done in (0, 1)]
    assert watcher.calls[8][:2] == ("main: strategies", 0)


def test_the_end_of_a_run_an_export_and_an_audit_are_shown_and_ended(tmp_path):
    watcher = Recorder()
    study = own_study(tmp_path / "study", watcher=watcher)
    study.run(data=saved(walks(), tmp_path / "prices.csv"), jobs=1)
    export(tmp_path / "study.zip", study=study.folder, for_auditor=True, watcher=watcher)
    audit(tmp_path / "study.zip", watcher=watcher)
    ended = [task for task, done, total in watcher.calls if done == total]
    assert ended[-6:] == [
        "main: tables and tests",
        "Writing the bundle",
        "Auditing the bundle",
        "Drawing the report",
        "Auditing the export",
        "Auditing the bundle",
    ]


def test_a_terminals_clock_runs_on_during_one_long_step(monkeypatch):
    screen = io.StringIO()
    screen.isatty = lambda: True
    monkeypatch.setattr("sys.stderr", screen)
    with click.Context(click.Command("run")):
        Terminal().progress("Reading", 0, 1)
        give_up = time.monotonic() + 30
        while screen.getvalue().count("Reading, 00:") < 2 and time.monotonic() < give_up:
            time.sleep(0.05)
    assert screen.getvalue().count("Reading, 00:") >= 2
    assert screen.getvalue().endswith(" \r")
