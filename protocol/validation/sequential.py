"""Checks the hypotheses that name the `sequential` test. Every fault starts with the dotted path of its key."""

import math
from collections.abc import Iterator

from prereg.protocol.design import evidence_threshold, sequential_block_sessions
from prereg.protocol.spec.document import Protocol
from prereg.protocol.spec.frequency import count_of_sessions
from prereg.protocol.spec.inference import Hypothesis
from prereg.protocol.validation.window import most_evaluated_in

USUAL_WORST_LOSS = 4
"""In standard deviations of a block."""
_FROM_HISTORY = "`prereg develop --bundle` measures it on the dates of data.development"


def faults(protocol: Protocol) -> Iterator[str]:
    """Yield a sentence for each of the test's keys that another test has, and each pair that cannot both be true."""
    for name, hypothesis in protocol.hypotheses.items():
        volatility = hypothesis.block_volatility_bps
        worst_loss = hypothesis.worst_block_loss_bps
        if hypothesis.test != "sequential":
            for key, value in _keys_of(hypothesis).items():
                if value is not None:
                    yield f'hypotheses.{name}.{key}: only the "sequential" test uses it; remove it'
        elif volatility is not None and worst_loss is not None and worst_loss < volatility:
            yield (
                f"hypotheses.{name}.worst_block_loss_bps: it is below block_volatility_bps, so an ordinary block would "
                f"exceed it; {USUAL_WORST_LOSS} times that, {USUAL_WORST_LOSS * volatility:g}, is usual"
            )


def unregistrable(protocol: Protocol) -> Iterator[str]:
    """Yield a sentence for each key that a draft may leave open, and each window too short to reach a verdict in."""
    for name, hypothesis in protocol.hypotheses.items():
        if hypothesis.test == "sequential":
            for key, value in _keys_of(hypothesis).items():
                if value is None:
                    yield f"hypotheses.{name}.{key}: the sequential test needs it; {_FROM_HISTORY}"
            for fault in _length_faults(protocol, hypothesis):
                yield f"hypotheses.{name}: {fault}"


def _keys_of(hypothesis: Hypothesis) -> dict[str, float | None]:
    return {
        "block_volatility_bps": hypothesis.block_volatility_bps,
        "worst_block_loss_bps": hypothesis.worst_block_loss_bps,
    }


def _length_faults(protocol: Protocol, hypothesis: Hypothesis) -> Iterator[str]:
    threshold = evidence_threshold(protocol, hypothesis)
    fewest_blocks = math.ceil(math.log2(threshold))
    length = sequential_block_sessions(protocol)
    most_blocks = most_evaluated_in(protocol, hypothesis.window) // length
    if most_blocks < fewest_blocks:
        block = count_of_sessions(length, protocol.data.frequency)
        yield (
            f"its window is too short for any verdict. A block of {block} at most doubles the evidence, so "
            f"{threshold:g} takes {fewest_blocks} blocks, and there are at most {most_blocks}. Lengthen the window"
        )
