"""The audit of the two-panel ETF bundle as a whole process, against starting Python and importing pandas."""

import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from benchmarks.etf import two_panel_bundle
from benchmarks.processes import PREREG, timed
from benchmarks.timing import Ratio


def measure(scratch: Path) -> Iterator[Ratio]:
    """It includes every table, the six bootstraps and the redrawn report. The two commands take turns."""
    bundle = two_panel_bundle(scratch)
    pairs = [(timed(PREREG, "audit", bundle), timed(sys.executable, "-c", "import pandas")) for _ in range(7)]
    yield Ratio("prereg audit of both ETF panels / import pandas", *map(float, np.min(pairs, axis=0)), 4)
