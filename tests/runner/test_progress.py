"""What a watcher is told as a run advances."""

from prereg.runner import Watcher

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
