"""The `anomaly` template, with its grid, on 30,000 stocks over 60 years in the layouts of CRSP and Compustat."""

import json
import sys
from collections.abc import Iterator
from pathlib import Path

from benchmarks import crsp_files
from benchmarks.processes import PREREG, Cost, watched
from benchmarks.timing import Ratio
from prereg.runner import Study

READ_WITH_PANDAS = """
import pandas as pd
for name in ("crsp.csv", "compustat.csv"):
    pd.read_csv(name, low_memory=False)
"""


def _run(folder: Path, *, stocks: int, years: int) -> tuple[Study, Cost]:
    """Write the files, and run the template on them as a whole process. Only its dates are changed."""
    crsp_files.write(folder / "data", stocks=stocks, years=years)
    study = Study.init(folder / "study", "anomaly")
    path = study.folder / "protocol.json"
    protocol = json.loads(path.read_bytes())
    protocol["data"] |= crsp_files.study_dates(years)
    path.write_text(json.dumps(protocol), encoding="utf-8")
    study.freeze()
    return study, watched(PREREG, "run", "--data", folder / "data", cwd=study.folder)


def measure(scratch: Path) -> Iterator[Ratio]:
    """Yield the study's memory, and its time beside that of reading its files, of a tenth of it, and of its audit."""
    study, run = _run(scratch / "crsp", stocks=30_000, years=60)
    _, tenth = _run(scratch / "crsp-tenth", stocks=3_000, years=60)
    reading = watched(sys.executable, "-c", READ_WITH_PANDAS, cwd=scratch / "crsp" / "data")
    (bundle,) = (study.folder / "runs").iterdir()
    audit = watched(PREREG, "audit", bundle)
    name = "The anomaly template's 24 sorts of 30,000 stocks x 60 years, from files to a bundle: peak memory / 3 GB"
    yield Ratio(name, run.all_processes_mb, 3_000, 1, "MB")
    yield Ratio("The same: its run / pandas reading its files", run.seconds, reading.seconds, None)
    yield Ratio("The same: its run / that of 3,000 stocks", run.seconds, tenth.seconds, 12)
    yield Ratio("The same: its audit / its run", audit.seconds, run.seconds, None)
