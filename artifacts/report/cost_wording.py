"""Says in words what a protocol charges for trading."""

from prereg.artifacts.report.abridging import excerpt
from prereg.artifacts.report.number_formats import POWER_OF_WORD
from prereg.protocol.spec.costs import CostBps, range_bps
from prereg.protocol.spec.execution import Execution

_LONGEST_EXPRESSION = 120


def rate(cost_bps: CostBps) -> str:
    """Return words such as `13 bp` or `2 to 30 bp`."""
    if isinstance(cost_bps, str):
        return f"({excerpt(cost_bps, _LONGEST_EXPRESSION)}) bp"
    lowest, highest = range_bps(cost_bps)
    return f"{lowest:g} bp" if lowest == highest else f"{lowest:g} to {highest:g} bp"


def capital(amount: float) -> str:
    """Return words such as `250 million`."""
    for word, power in reversed(POWER_OF_WORD.items()):
        if amount >= 10**power:
            return f"{amount / 10**power:g} {word}"
    return f"{amount:,.0f}"


def and_impact(execution: Execution) -> str:
    """Return the words that follow a rate where market impact is charged too, and otherwise none."""
    return f" plus market impact on a capital of {capital(execution.impact.capital)}" if execution.impact else ""
