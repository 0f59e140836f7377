"""Checks the protocol's `windows`, and the hypotheses that name one. Every fault starts with the path of its key."""

from collections.abc import Iterator, Mapping

from prereg.protocol.design import dates_for_lags, fewest_spans, newey_west_lags
from prereg.protocol.errors import suggestion
from prereg.protocol.spec.document import Protocol
from prereg.protocol.spec.frequency import PERIOD, period_end, period_start
from prereg.protocol.spec.inference import Hypothesis
from prereg.protocol.spec.tests import TEST_RULES
from prereg.protocol.validation.window import most_evaluated_in

FEWEST_SESSIONS = 2


def faults(protocol: Protocol) -> Iterator[str]:
    """Yield a sentence for each window outside the evaluated dates, and each hypothesis that cannot use its own."""
    data = protocol.data
    for name, window in protocol.windows.items():
        if window.start < period_start(data.evaluation_start, data.frequency):
            yield f"windows.{name}.start: no return counts before data.evaluation_start, {data.evaluation_start}"
        if not window.start < window.end <= data.end:
            yield f"windows.{name}.end: expected a date after its start, and no later than data.end, {data.end}"
        elif window.end != period_end(window.end, data.frequency):
            period = PERIOD[data.frequency]
            yield f"windows.{name}.end: expected the last day of a {period}, since that is the date of its row"
    for name, hypothesis in protocol.hypotheses.items():
        for fault in _hypothesis_faults(protocol, hypothesis):
            yield f"hypotheses.{name}.{fault}"


def length_faults(protocol: Protocol) -> Iterator[str]:
    """Yield a sentence for each window that is too short for what is asked of it, whatever the prices."""
    most = {name: most_evaluated_in(protocol, name) for name in protocol.windows}
    yield from dict.fromkeys(fault for panel in protocol.panels for fault in shortages(protocol, panel, most))


def shortages(protocol: Protocol, panel: str, sessions: Mapping[str, int]) -> Iterator[str]:
    """Yield a sentence for each window that is too short, given the most sessions that each has on a panel."""
    for name, count in sessions.items():
        if count < FEWEST_SESSIONS:
            yield f"windows.{name}: it has fewer than {FEWEST_SESSIONS} sessions"
    for name, hypothesis in protocol.hypotheses_on(panel).items():
        needed, purpose = _sessions_needed(protocol, hypothesis)
        for window in hypothesis.windows:
            if sessions[window] < needed:
                yield (
                    f"hypotheses.{name}: its test needs {needed} sessions in the window {window}, for {purpose}, "
                    f"and there are at most {sessions[window]}"
                )


def _hypothesis_faults(protocol: Protocol, hypothesis: Hypothesis) -> Iterator[str]:
    named = {"window": hypothesis.window, "against_window": hypothesis.against_window}
    for key, name in named.items():
        if name is not None and name not in protocol.windows:
            yield f"{key}: there is no window {name!r}.{suggestion(name, protocol.windows)}"
            return
    if hypothesis.against_window and not hypothesis.window:
        yield "against_window: it needs a `window` to be compared with"
        return

    rules = TEST_RULES[hypothesis.test]
    if len(hypothesis.windows) > rules.most_windows:
        if rules.most_windows:
            other = "newey_west" if hypothesis.metric in TEST_RULES["newey_west"].metrics else "bootstrap"
            yield f'against_window: the {rules.title} test cannot compare two windows; test by "{other}"'
        else:
            yield f"window: the {rules.title} test makes its draws on all the evaluated dates, so it takes no window"
    elif hypothesis.against_window:
        first, second = (protocol.windows[name] for name in hypothesis.windows)
        if first.start <= second.end and second.start <= first.end:
            yield "against_window: it shares dates with `window`; compare windows that do not overlap"


def _sessions_needed(protocol: Protocol, hypothesis: Hypothesis) -> tuple[int, str]:
    """Return how many sessions each of a hypothesis's windows must have, and words for why."""
    spans = fewest_spans(hypothesis)
    needs = [(FEWEST_SESSIONS, "a standard error")]
    if hypothesis.test == "bootstrap":
        block = protocol.uncertainty.block_sessions
        needs.append((spans * block, f"{spans} blocks of {block}"))
    elif hypothesis.test == "newey_west":
        lags = newey_west_lags(protocol, hypothesis)
        needs.append((dates_for_lags(hypothesis, lags), f"{lags} lags"))
    if hypothesis.model:
        n_factors = len(protocol.factor_models[hypothesis.model].factors)
        needs.append((spans * (n_factors + 1), f"{n_factors} factors"))
    return max(needs)
