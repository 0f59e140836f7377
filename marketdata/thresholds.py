"""How large a move, or how long a standstill, makes a price suspect. `quality.py` applies these."""

from typing import NamedTuple

from prereg.protocol.spec.frequency import Frequency

THREE_FOR_TWO_TOLERANCE = 0.02
"""A fall looks like a split if its log return is this close to that of a three-for-two split."""
SPIKE_RESIDUE = 1.25
"""A move has reversed if the price comes back to within this factor of where it was."""
SPIKE_REVERSAL_SHARE = 0.75
"""The price must come back in one step of at least this share of the move, and not by drifting."""
GAP_WEEKDAYS = 5
"""This many weekdays in a row without a price are a gap."""
BRACKET_TOLERANCE = 1e-6
"""The relative error allowed in a high or low. Providers round to single precision, and adjust the close separately."""


class Thresholds(NamedTuple):
    """What is suspect at one frequency."""

    jump_factor: float
    """A move by this factor, up or down. On daily data it catches a two-for-one split on a day that gains a tenth."""
    flags_three_for_two: bool
    """Whether a fall by a third is rare enough to be taken for a split."""
    spike_sessions: int
    """A suspect move is a spike if it reverses within this many sessions."""
    stale_sessions: int
    """A price is stale if it repeats this many times in a row."""
    quiet_move: float
    """A series is quiet if its median log move is below this. A fund of bills stands still while rates are zero."""
    quiet_stale_sessions: int
    """Takes the place of `stale_sessions` for a quiet series."""


THRESHOLDS: dict[Frequency, Thresholds] = {
    "daily": Thresholds(
        jump_factor=1.8,
        flags_three_for_two=True,
        spike_sessions=5,
        stale_sessions=10,
        quiet_move=0.0005,
        quiet_stale_sessions=42,
    ),
    "weekly": Thresholds(
        jump_factor=1.8,
        flags_three_for_two=False,
        spike_sessions=1,
        stale_sessions=4,
        quiet_move=0.002,
        quiet_stale_sessions=260,
    ),
    "monthly": Thresholds(
        jump_factor=3.0,
        flags_three_for_two=False,
        spike_sessions=1,
        stale_sessions=4,
        quiet_move=0.008,
        quiet_stale_sessions=60,
    ),
}
