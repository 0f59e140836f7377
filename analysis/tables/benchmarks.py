"""The table of the protocol's `benchmarks`."""

from collections.abc import Iterator
from dataclasses import dataclass

from prereg.analysis.panel import Analysis
from prereg.analysis.series import benchmark_key
from prereg.analysis.tables.outcomes import Outcomes
from prereg.analysis.tables.spec import table


@dataclass(frozen=True, kw_only=True)
class BenchmarkRow:
    """How one benchmark did."""

    benchmark: str
    holds: str
    observations: int
    outcomes: Outcomes
    note: str


@table(BenchmarkRow, keys=("benchmark",), stage="accounts", version=1)
def benchmarks(analysis: Analysis) -> Iterator[BenchmarkRow]:
    """Each registered benchmark: fixed weights, restored on its own schedule, net of its trading costs."""
    if not analysis.run.strategies:
        return
    for name, benchmark in analysis.protocol.benchmarks_on(analysis.run.name).items():
        outcomes = Outcomes.of(analysis.metrics[benchmark_key(name)])
        yield BenchmarkRow(
            benchmark=name,
            holds=benchmark.in_words,
            observations=analysis.sessions,
            outcomes=outcomes,
            note=outcomes.note,
        )


TABLES = (benchmarks,)
