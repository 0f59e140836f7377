"""One worker process: what it inherits, what it keeps, and how it ends."""

import itertools
import os
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from functools import partial

import psutil
import pytest

from prereg.protocol.errors import StrategyError
from prereg.runner.workers.process import WorkerDiedError, WorkerProcess
from prereg.strategies.interpreter import import_path

posix_only = pytest.mark.skipif(sys.platform == "win32", reason="needs signals and forks")


@pytest.fixture
def start():
    """Starts workers whose handler is `eval`, and closes them after the test."""
    with ExitStack() as stack:

        def start_worker(**environment):
            process = stack.enter_context(closing(WorkerProcess(environment, import_path())))
            process.load(partial, eval)
            return process

        yield start_worker


def execute(process, source):
    """Run statements in a worker whose handler is `eval`."""
    process.call(f"exec({source!r}, {{}})")


def test_a_worker_has_only_the_environment_that_it_is_given(start, tmp_path, monkeypatch):
    monkeypatch.setenv("LOOKBACK", "12")
    process = start(HOME=str(tmp_path), USERPROFILE=str(tmp_path))
    environment = process.call("dict(__import__('os').environ)")
    assert not {"LOOKBACK", "PATH"} & environment.keys()
    assert process.call("__import__('pathlib').Path.home()") == tmp_path


def test_a_worker_shares_no_memory_and_imports_no_numerical_library(start, monkeypatch):
    monkeypatch.setattr(sys, "prices", [1.0], raising=False)
    process = start()
    assert not process.call("hasattr(__import__('sys'), 'prices')")
    assert not process.call("'numpy' in __import__('sys').modules")


def test_libraries_use_one_thread(start):
    process = start(OPENBLAS_NUM_THREADS="8")
    execute(process, "import numpy")
    assert all(pool["num_threads"] == 1 for pool in process.call("__import__('threadpoolctl').threadpool_info()"))


def test_nothing_is_imported_from_the_working_directory(start, tmp_path, monkeypatch):
    for module in ("pickle", "helper"):
        (tmp_path / f"{module}.py").write_text("raise SystemExit", encoding="utf-8")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", ["", str(tmp_path), *sys.path])
    with pytest.raises(ModuleNotFoundError):
        execute(start(), "import helper")


def test_state_is_kept_over_many_calls_and_not_between_workers(start):
    for process in (start(), start()):
        process.load(partial, next, itertools.count())
        assert [process.call() for _ in range(2000)] == list(range(2000))


def test_threads_that_make_large_calls_at_once_each_get_their_own_reply(start):
    process = start()
    process.load(partial, bytes)
    contents = [bytes([number]) * 2**18 for number in range(60)]
    with ThreadPoolExecutor(3) as threads:
        assert list(threads.map(process.call, contents)) == contents


def test_printing_and_reading_do_not_disturb_the_calls(start, tmp_path, capfd):
    (tmp_path / "sitecustomize.py").write_text("print('starting', end='', flush=True)", encoding="utf-8")
    process = start(PYTHONPATH=str(tmp_path))
    execute(process, "import os; print('from Python'); os.write(1, b'from C')")
    assert process.call("__import__('sys').stdin.read()") == ""
    printed = capfd.readouterr()
    assert printed.out == ""
    assert printed.err.splitlines() == ["from Python", "from C"]


def test_an_error_arrives_with_its_traceback_and_the_worker_goes_on(start):
    process = start()
    with pytest.raises(StrategyError) as raised:
        execute(process, "from prereg.protocol.errors import StrategyError\nraise StrategyError('fault', 'remedy')")
    assert raised.value.remedy == "remedy"
    assert "line 2" in raised.value.__notes__[0]
    assert process.call("1 + 1") == 2


def test_what_cannot_be_pickled_is_an_error(start):
    process = start()
    with pytest.raises(RuntimeError, match="Local: fault"):
        execute(process, "class Local(Exception): pass\nraise Local('fault')")
    with pytest.raises(TypeError, match="pickle"):
        process.call("(number for number in ())")


@pytest.mark.parametrize(
    ("source", "exit_status"),
    [
        ("import os; os._exit(7)", 7),
        ("raise SystemExit", 1),
        pytest.param("import os; os.kill(os.getpid(), 9)", -9, marks=posix_only),
    ],
)
def test_a_crash_is_an_error_and_the_worker_is_not_restarted(start, source, exit_status):
    process = start()
    for statements in (source, "pass"):
        with pytest.raises(WorkerDiedError) as raised:
            execute(process, statements)
        assert raised.value.exit_status == exit_status


@posix_only
def test_a_crash_is_seen_while_a_fork_of_the_worker_lives(start):
    process = start()
    fork_pid = process.call("__import__('os').fork() or __import__('time').sleep(60)")
    began = time.monotonic()
    try:
        with pytest.raises(WorkerDiedError):
            execute(process, "import os; os._exit(7)")
        assert time.monotonic() - began < 30
    finally:
        os.kill(fork_pid, signal.SIGKILL)


UNGUARDED_SCRIPT = """
import functools
from prereg.runner.workers.process import WorkerProcess
from prereg.strategies.interpreter import import_path

process = WorkerProcess({}, import_path())
process.load(functools.partial, exec)
process.call("import os, time; print(os.getpid()); time.sleep(60)")
"""


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_a_script_needs_no_main_guard_and_its_busy_worker_dies_with_it(tmp_path):
    script = tmp_path / "script.py"
    script.write_text(UNGUARDED_SCRIPT, encoding="utf-8")
    with subprocess.Popen([sys.executable, script], stderr=subprocess.PIPE) as parent:
        worker = psutil.Process(int(parent.stderr.readline()))
        parent.kill()
    deadline = time.monotonic() + 20
    while not has_ended(worker):
        assert time.monotonic() < deadline
        time.sleep(0.01)
