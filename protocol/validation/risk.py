"""Checks the hypotheses about volatility and expected shortfall. Every fault starts with the dotted path of its key."""

from collections.abc import Iterator

from prereg.protocol.spec.document import Protocol
from prereg.protocol.spec.inference import CASH, RISK_METRICS, Hypothesis
from prereg.protocol.validation.window import most_evaluated_in

_FEWEST_TAIL_SESSIONS = 5
_HIGHEST_REFERENCES = {
    "volatility": (3, "a volatility of 12% a year is 0.12"),
    "expected_shortfall": (1, "a mean loss of 2% in one session is 0.02"),
}
"""A larger number is a percentage by mistake, and would make a claim of less risk true of any strategy."""


def faults(protocol: Protocol) -> Iterator[str]:
    """Yield a sentence for each `tail` that is missing, idle or too small, and each reference that is no risk."""
    for name, hypothesis in protocol.hypotheses.items():
        for fault in (*_tail_faults(protocol, hypothesis), *_reference_faults(hypothesis)):
            yield f"hypotheses.{name}.{fault}"


def _tail_faults(protocol: Protocol, hypothesis: Hypothesis) -> Iterator[str]:
    tail = hypothesis.tail
    if (hypothesis.metric == "expected_shortfall") != (tail is not None):
        yield (
            'tail: required when the metric is "expected_shortfall", such as 0.05 for the worst 5% of sessions, and '
            "meaningless otherwise"
        )
    elif tail is not None:
        sessions = most_evaluated_in(protocol, hypothesis.window)
        if tail * sessions < _FEWEST_TAIL_SESSIONS:
            yield (
                f"tail: it would hold fewer than {_FEWEST_TAIL_SESSIONS} of at most {sessions:,} sessions; "
                "widen it, or evaluate for longer"
            )


def _reference_faults(hypothesis: Hypothesis) -> Iterator[str]:
    if hypothesis.metric not in RISK_METRICS:
        return
    if hypothesis.against_window:
        yield "against_window: risk comes in spells, so any two windows differ in it; test each by itself"
    if hypothesis.over_grid:
        yield (
            "over_grid: a test of risk needs a strategy's exposure, which only the primary specification keeps; "
            "register each specification that you want tested as a strategy"
        )
    highest, example = _HIGHEST_REFERENCES[hypothesis.metric]
    if hypothesis.against == CASH:
        yield "against: any strategy is riskier than cash; name another strategy, a benchmark or a number"
    elif isinstance(hypothesis.against, float | int) and not 0 < hypothesis.against < highest:
        yield f"against: expected a number above 0 and below {highest}; {example}"
