"""Whole processes: their time, and their peak memory."""

import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

import psutil

PREREG = str(Path(sys.executable).with_name("prereg"))
SHARED = Path(__file__).resolve().parents[2] / "shared"


@dataclass(frozen=True)
class Cost:
    """What a command took."""

    seconds: float
    largest_process_mb: float
    all_processes_mb: float
    """The most that the command and its children held at one time."""


def timed(*command: object, cwd: Path | None = None) -> float:
    """The wall-clock seconds of a command that must succeed."""
    start = time.perf_counter()
    subprocess.run(list(map(str, command)), cwd=cwd, check=True, capture_output=True)
    return time.perf_counter() - start


def watched(*command: object, cwd: Path | None = None) -> Cost:
    """As `timed`, with the peak resident memory of the command and its children, sampled 20 times a second."""
    start = time.perf_counter()
    largest = 0
    total = 0
    with psutil.Popen(list(map(str, command)), cwd=cwd, stdout=subprocess.DEVNULL) as process:
        while process.poll() is None:
            try:
                sizes = [each.memory_info().rss for each in (process, *process.children())]
            except psutil.NoSuchProcess:
                continue
            largest = max(largest, *sizes)
            total = max(total, sum(sizes))
            time.sleep(0.05)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, str(command))
    return Cost(time.perf_counter() - start, largest / 1e6, total / 1e6)
