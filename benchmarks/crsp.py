"""A whole monthly long-short study of 30,000 stocks over 60 years, from files in the layouts of CRSP and Compustat."""

import json
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from benchmarks import crsp_files
from benchmarks.processes import PREREG, Cost, watched
from benchmarks.timing import Ratio
from prereg.runner import Study

READ_WITH_PANDAS = """
import pandas as pd
for name in ("crsp.csv", "compustat.csv"):
    pd.read_csv(name, low_memory=False)
"""


def protocol(years: int) -> dict[str, Any]:
    """Return a study of value-weighted deciles of book-to-market, with NYSE breakpoints, on the generated files."""
    first_year = crsp_files.FIRST_YEAR
    return {
        "format": 2,
        "title": "Book-to-market deciles",
        "disclosure": {"already_seen": "Nothing.", "prior_trials": 0},
        "data": {
            "source": {"kind": "files"},
            "start": f"{first_year}-01-01",
            "evaluation_start": f"{first_year + 2}-07-01",
            "end": f"{first_year + years - 1}-12-31",
            "frequency": "monthly",
            "sessions_per_year": 12,
            "minimum_history_sessions": 24,
            "alignment": "ragged",
            "delisting_return": -0.3,
            "flags": {"spike": "report", "stale": "report", "bars": "report", "jump": "report", "gap": "report"},
            "reading": [
                {"files": crsp_files.STOCKS_FILE, "price_column": "PRC"},
                {"files": crsp_files.FACTORS_FILE, "values": "percent_returns"},
            ],
            "publication_rights": "The files are made up.",
        },
        "panels": {
            "stocks": {
                "symbols": "all",
                "cash": "RF",
                "eligible": "raw_close > 5 and (crsp.shrcd == 10 or crsp.shrcd == 11) and crsp.exchcd >= 1",
            }
        },
        "datasets": {
            "crsp": {
                "kind": "per_symbol",
                "file": crsp_files.STOCKS_FILE,
                "columns": ["shrcd", "exchcd", "shrout"],
                "available": {"after_days": 0},
                "expires_after_days": 27,
            },
            "funda": {
                "kind": "per_symbol",
                "file": crsp_files.ACCOUNTS_FILE,
                "columns": ["ceq"],
                "available": {"after_months": 6},
                "expires_after_days": 550,
            },
        },
        "schedule": {"kind": "monthly", "on": "last"},
        "features": {"size": "raw_close * crsp.shrout / 1000"},
        "strategies": {
            "value": {
                "kind": "expression",
                "score": "where(funda.ceq > 0, funda.ceq / size, nan)",
                "portfolio": {
                    "kind": "sort",
                    "groups": 10,
                    "breakpoints_among": "crsp.exchcd == 1",
                    "weight": "size",
                    "cohorts": 1,
                },
            }
        },
        "execution": {
            "cost_bps": 10,
            "fill": "signal_close",
            "max_gross": 2,
            "shorts": {"borrow_bps_per_year": 0},
            "tape_form": "compact",
        },
        "switches": ["zero_cost", "next_close"],
        "uncertainty": {
            "draws": 5_000,
            "block_sessions": 6,
            "sensitivity_block_sessions": [3, 12],
            "seed": 1,
            "intervals": "percentile",
        },
    }


def _run(folder: Path, *, stocks: int, years: int) -> tuple[Study, Cost]:
    """Write the files, and freeze and run the study on them, as a whole process."""
    crsp_files.write(folder / "data", stocks=stocks, years=years)
    study = Study.init(folder / "study", "etf-contracts")
    (study.folder / "protocol.json").write_text(json.dumps(protocol(years)), encoding="utf-8")
    study.freeze()
    return study, watched(PREREG, "run", "--data", folder / "data", cwd=study.folder)


def measure(scratch: Path) -> Iterator[Ratio]:
    """Yield the study's memory, and its time beside that of reading its files, of a tenth of it, and of its audit."""
    study, run = _run(scratch / "crsp", stocks=30_000, years=60)
    _, tenth = _run(scratch / "crsp-tenth", stocks=3_000, years=60)
    reading = watched(sys.executable, "-c", READ_WITH_PANDAS, cwd=scratch / "crsp" / "data")
    (bundle,) = (study.folder / "runs").iterdir()
    audit = watched(PREREG, "audit", bundle)
    name = "A monthly sort of 30,000 stocks x 60 years, from CRSP's layout to a bundle: peak memory / 3 GB"
    yield Ratio(name, run.largest_process_mb, 3_000, 1, "MB")
    yield Ratio("The same: its run / pandas reading its files", run.seconds, reading.seconds, None)
    yield Ratio("The same: its run / that of 3,000 stocks", run.seconds, tenth.seconds, 12)
    yield Ratio("The same: its audit / its run", audit.seconds, run.seconds, None)
