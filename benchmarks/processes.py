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


def timed(*command: object, cwd: Path | None = None) -> float:
    """The wall-clock seconds of a command that must succeed."""
    start = time.perf_counter()
    subprocess.run(list(map(str, command)), cwd=cwd, check=True, capture_output=True)
    return time.perf_counter() - start


def watched(*command: object, cwd: Path | None = None) -> Cost:
    """As `timed`, with the peak resident memory of the command or any one child, sampled 20 times a second."""
    start, peak = time.perf_counter(), 0
    with psutil.Popen(list(map(str, command)), cwd=cwd, stdout=subprocess.DEVNULL) as process:
        while process.poll() is None:
            try:
                peak = max(peak, *(each.memory_info().rss for each in (process, *process.children())))
            except psutil.NoSuchProcess:
                continue
            time.sleep(0.05)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, str(command))
    return Cost(time.perf_counter() - start, peak / 1e6)
