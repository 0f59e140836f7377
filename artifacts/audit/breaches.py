"""What the checks of daily accounts share: a broken rule, and how closely two series must agree."""

from typing import NamedTuple

import numpy as np

from prereg.marketdata.bars import Floats
from prereg.marketdata.layout import Mask

ROUNDING = 1e-9


class Breach(NamedTuple):
    """The sessions that break one rule, and the fault in words."""

    sessions: Mask
    fault: str


def differs(found: Floats, expected: Floats | float) -> Mask:
    """Where two series differ by more than rounding, or either is NaN."""
    return np.asarray(~(np.abs(found - expected) <= ROUNDING))
