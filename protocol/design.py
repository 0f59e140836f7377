"""What a protocol implies: which hypotheses go together, when strategies decide, how labels overlap."""

from dataclasses import replace
from itertools import pairwise

from prereg.protocol.spec.document import Protocol
from prereg.protocol.spec.execution import EverySchedule, Schedule, Variant
from prereg.protocol.spec.frequency import TYPICAL_SESSIONS, Frequency
from prereg.protocol.spec.inference import BUY_AND_HOLD, Hypothesis, split_series
from prereg.protocol.spec.strategies import Scorer


def family_of(protocol: Protocol, hypothesis: Hypothesis) -> list[Hypothesis]:
    """Return every hypothesis of this one's family, on any panel, itself included."""
    return [other for other in protocol.hypotheses.values() if other.family == hypothesis.family]


def series_behind(protocol: Protocol, hypothesis: Hypothesis) -> set[str]:
    """Return the strategies and benchmarks that its family names on its panel. Each verdict rests on all of them."""
    members = [member for member in family_of(protocol, hypothesis) if member.panel == hypothesis.panel]
    return {split_series(series).strategy for member in members for series in member.named_series}


def panel_share(protocol: Protocol, hypothesis: Hypothesis) -> float:
    """Return the fraction of a family's level that goes to this hypothesis's panel.

    Panels have calendars of their own, so they cannot share bootstrap draws. A `max_t` family is therefore tested panel
    by panel, and its level is divided in proportion to the number of hypotheses on each.
    """
    panels = [other.panel for other in family_of(protocol, hypothesis)]
    return panels.count(hypothesis.panel) / len(panels)


def schedule_of(protocol: Protocol, name: str) -> Schedule:
    """Return a strategy's own schedule, or else the protocol's, which buy-and-hold follows too."""
    strategy = protocol.strategies.get(name)
    if strategy is None or strategy.schedule is None:
        return protocol.schedule
    return strategy.schedule


def benchmarks_of(protocol: Protocol, panel: str) -> list[str]:
    """Return the benchmarks that have an account on a panel: buy-and-hold, and then the registered ones."""
    return [BUY_AND_HOLD, *protocol.benchmarks_on(panel)]


def benchmark_variant(protocol: Protocol, name: str) -> Variant:
    """Return the conventions under which one of `benchmarks_of` trades."""
    baseline = protocol.baseline
    # An `open_to_close` fill would sell again every evening.
    fill = "next_open" if baseline.trades_at_open else baseline.fill
    variant = replace(baseline, fill=fill, borrow_bps_per_year=0.0, financing_bps_per_year=0.0)
    benchmark = protocol.benchmarks.get(name)
    if benchmark is None:
        return variant
    cost_bps = baseline.cost_bps if benchmark.cost_bps is None else benchmark.cost_bps
    return replace(variant, cost_bps=cost_bps, impact=None)


def label_overlap(protocol: Protocol, name: str) -> int:
    """Return how many of the following scored dates have a label that shares sessions with a given date's label.

    For example, a label over 5 sessions that is scored daily overlaps the next 4. It is 0 if the strategy `name` has
    no label.
    """
    strategy = protocol.strategies[name]
    if not isinstance(strategy, Scorer) or strategy.label is None:
        return 0
    sessions_between_scores = 1
    if strategy.sample == "schedule":
        sessions_between_scores = _sessions_between_decisions(schedule_of(protocol, name), protocol.data.frequency)
    return (strategy.label.sessions - 1) // sessions_between_scores


def fewest_spans(hypothesis: Hypothesis) -> int:
    """Return how many blocks, or spans of the lags, a test needs in each of the hypothesis's windows.

    With a few, the variance is poorly known. The bootstrap's draws allow for that, but not in the shorter of two
    windows. Newey-West has no draws, and on two spans of skewed returns it rejects at about three times its level.
    """
    return 8 if hypothesis.against_window or hypothesis.test == "newey_west" else 2


def dates_for_lags(hypothesis: Hypothesis, lags: int) -> int:
    """Return how many dates a Newey-West test with these lags needs in each of the hypothesis's windows."""
    return fewest_spans(hypothesis) * (lags + 1)


def newey_west_lags(protocol: Protocol, hypothesis: Hypothesis) -> int:
    """Return the lags of a hypothesis's Newey-West test: its model's, its regression's, or those of `scoring`."""
    if hypothesis.model:
        return protocol.factor_models[hypothesis.model].newey_west_lags
    if hypothesis.metric == "slope":
        return protocol.fama_macbeth[hypothesis.subject].newey_west_lags
    assert protocol.scoring is not None
    return protocol.scoring.newey_west_lags


def sequential_block_sessions(protocol: Protocol) -> int:
    """Return the length of the sequential test's blocks, which is about a month."""
    return TYPICAL_SESSIONS[protocol.data.frequency]["monthly"]


def evidence_threshold(protocol: Protocol, hypothesis: Hypothesis) -> float:
    """Return the evidence at which a sequential hypothesis gets a verdict, with no help from the rest of its family."""
    tails = 2 if hypothesis.side == "two_sided" else 1
    return tails * len(family_of(protocol, hypothesis)) / protocol.families[hypothesis.family].level


def _sessions_between_decisions(schedule: Schedule, frequency: Frequency) -> int:
    """Where the months of a schedule are unevenly spaced, the closest two count."""
    if isinstance(schedule, EverySchedule):
        return schedule.sessions
    periods = 1
    if schedule.months is not None:
        months = sorted(schedule.months)
        periods = min(later - earlier for earlier, later in pairwise([*months, months[0] + 12]))
    return periods * TYPICAL_SESSIONS[frequency][schedule.kind]
