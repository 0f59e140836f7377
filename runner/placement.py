"""Which strategies may leave this process."""

from prereg.protocol.plan import runs_user_code
from prereg.protocol.spec.document import Protocol
from prereg.protocol.spec.strategies import LearnedStrategy, Strategy


def can_run_elsewhere(protocol: Protocol, strategy: Strategy) -> bool:
    """Whether a worker may run all of a strategy. Fits go to workers by themselves, and the user's code stays here."""
    return not isinstance(strategy, LearnedStrategy) and not runs_user_code(protocol, strategy)
