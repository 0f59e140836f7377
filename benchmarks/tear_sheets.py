"""What the tear sheets cost in a study of 100 strategies, against the whole run."""

import json
import time
from collections.abc import Iterator
from pathlib import Path

from benchmarks.etf import PANEL, PRICES
from benchmarks.timing import Ratio, best_of
from prereg.analysis.tables import catalog, target_holdings, tear_sheets
from prereg.artifacts.audit.panel_files import read_analysis, read_tapes
from prereg.artifacts.report.context import Report
from prereg.artifacts.report.sections import tear_sheets as section
from prereg.runner import Study

_STRATEGIES = 100


def measure(scratch: Path) -> Iterator[Ratio]:
    """Momentum rules on nine funds over eight years, with the ETF study's switches and draws."""
    study = Study.init(scratch / "tear_sheets", "etf-contracts")
    file = study.folder / "protocol.json"
    protocol = json.loads(file.read_text(encoding="utf-8"))
    rules = {f"trend_{i}": {"kind": "ts_momentum", "lookback_sessions": 20 + 2 * i} for i in range(_STRATEGIES)}
    file.write_text(json.dumps(protocol | {"strategies": rules}), encoding="utf-8")
    study.freeze()
    start = time.perf_counter()
    results = study.run(PANEL, data=PRICES, jobs=1)
    whole_run = time.perf_counter() - start

    panel = results.bundle.panels[PANEL]
    analysis = read_analysis(panel, {key: stored for key, stored, _ in read_tapes(panel)})
    names = [table.name for table in (*tear_sheets.TABLES, *target_holdings.TABLES)]

    def work() -> None:
        catalog.panel_sheets(analysis, names)
        section.tear_sheets(Report(results.bundle))

    yield Ratio("Tear sheets of a study of 100 strategies / its whole run", best_of(work), whole_run, 0.15)
    yield Ratio("Its report / 2 MB", results.report.stat().st_size / 1e6, 2, 1, "MB")
