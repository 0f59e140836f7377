"""Workers that give a result every chance to depend on where, and in what order, its tasks ran."""

from contextlib import closing
from functools import partial

from prereg.runner.workers.interface import Workers
from prereg.runner.workers.process import WorkerProcess
from prereg.strategies.interpreter import import_path


class Backwards(Workers):
    """Runs every task in another process, last first. Two jobs may finish a short run before the second starts."""

    def __init__(self):
        self.keys = []

    def map(self, function, tasks, modules):
        with closing(WorkerProcess({}, import_path())) as process:
            process.load(partial, function)
            for key, task in reversed(list(tasks)):
                self.keys.append(key)
                yield key, process.call(task)
