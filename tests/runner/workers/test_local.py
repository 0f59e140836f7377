"""How tasks are shared between this process and its workers."""

import itertools
import operator
import os
import signal
import sys
import threading
import time
from contextlib import closing
from functools import partial

import pytest

from prereg.runner.workers import local
from prereg.runner.workers.local import LocalWorkers


@pytest.fixture
def workers():
    with closing(LocalWorkers(2)) as two_jobs:
        yield two_jobs


def slow_tasks(task, until):
    """Yield numbered copies of a task, slowly enough for a worker to start, until the event is set."""
    for number in range(10**4):
        if until.wait(0.005):
            return
        yield number, task


def run_until_a_worker_answers(workers, function=operator.call, task=os.getpid):
    """The id of the first other process to finish a task, for a function that returns its process's id."""
    answered = threading.Event()
    others = []
    for _, pid in workers.map(function, slow_tasks(task, answered), ()):
        if pid != os.getpid():
            others.append(pid)
            answered.set()
    return others[0]


def test_small_work_starts_no_process(workers, monkeypatch):
    started = []
    monkeypatch.setattr(local, "WorkerProcess", lambda *arguments: started.append(arguments))
    monkeypatch.setattr(local, "_START_DELAY_SECONDS", 1)
    assert dict(workers.map(abs, enumerate([-1, -2]), ())) == {0: 1, 1: 2}
    time.sleep(1.1)
    assert not started


def test_a_worker_that_got_ready_needs_no_delay(workers, monkeypatch):
    monkeypatch.setattr(local, "_START_DELAY_SECONDS", 3600)
    workers.get_ready(("json",))
    assert run_until_a_worker_answers(workers) != os.getpid()


def test_a_worker_is_kept_between_maps_and_replaced_after_it_dies(workers):
    first = run_until_a_worker_answers(workers)
    assert run_until_a_worker_answers(workers) == first
    os.kill(first, signal.SIGTERM)
    assert len(list(workers.map(time.sleep, enumerate([0.1] * 5), ()))) == 5
    assert run_until_a_worker_answers(workers) != first


def test_what_the_function_holds_travels_once(workers):
    # Each copy of the counter starts at 0, so a worker that got a new copy with every task would always answer 0.
    counter = itertools.count()
    enough = threading.Event()
    outcomes = []
    for _, outcome in workers.map(partial(next, counter), slow_tasks(None, enough), ()):
        outcomes.append(outcome)
        if outcomes.count(5) == 2:
            enough.set()
    assert outcomes.count(0) == outcomes.count(5) == 2


@pytest.mark.skipif(sys.platform == "win32", reason="needs SIGKILL")
def test_other_processes_take_tasks_and_what_a_dead_one_held_is_done_here(workers):
    killed = threading.Event()
    pid_of_task = {}
    for number, pid in workers.map(operator.call, slow_tasks(os.getpid, killed), ()):
        pid_of_task[number] = pid
        if pid != os.getpid() and not killed.is_set():
            os.kill(pid, signal.SIGKILL)
            killed.set()
    assert sorted(pid_of_task) == list(range(len(pid_of_task)))
    assert len(set(pid_of_task.values())) == 2


def test_an_error_in_making_a_task_reaches_the_caller_from_any_thread(workers):
    def tasks():
        while threading.current_thread() is threading.main_thread():
            yield None, 0.005
        raise ValueError("no such task")

    with pytest.raises(ValueError, match="no such task"):
        list(workers.map(time.sleep, tasks(), ()))
