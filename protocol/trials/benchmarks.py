"""Which of a run's trials are benchmarks, and so are no part of the search that deflates a Sharpe ratio."""

from prereg.protocol.roles import benchmarks
from prereg.protocol.spec.document import Protocol


def benchmark_trials(protocol: Protocol, trials: tuple[str, ...]) -> tuple[str, ...]:
    """Return those of the digests of a protocol's strategies, given in order, that stand for benchmarks alone."""
    names = benchmarks(protocol)
    others = {trial for name, trial in zip(protocol.strategies, trials, strict=False) if name not in names}
    return tuple(trial for trial in trials if trial not in others)
