"""CRSP's conventions, in its legacy (SIZ) layout and in CIZ.

A negative price is the midpoint of the bid and the ask on a day with no trade, and a price of 0 is missing. A return
runs from the security's latest earlier price, however many rows lie between. Where there is none, a code says why.
WRDS writes those codes as letters in a CSV, and as blanks elsewhere.
"""

import numpy as np

from prereg.marketdata.bars import Floats

NO_PRICE = -99.0
"""The code of a session with no price. The next return spans it."""
BREAKS = (-44.0, -55.0, -66.0, -77.0, -88.0)
"""The other codes. Under -66, there is a price and the one before it is too far back; no later return spans that."""
LONGEST_SPAN = 10
"""A return reaches back over at most this many sessions."""
CODE_OF_LETTER = {"E": -44, "D": -55, "C": -66, "B": -77, "A": -88, "S": -55, "T": -66, "P": -99}
"""The code that each of SAS's special missing values stands for, among returns and delisting returns."""


def prices(values: Floats) -> Floats:
    """Return a column of prices without their signs, and with NaN for 0."""
    unsigned = np.abs(values)
    unsigned[unsigned == 0] = np.nan
    return unsigned


def volumes(values: Floats) -> Floats:
    """Return a column of volumes with NaN for the code of a missing one."""
    return np.where(values == NO_PRICE, np.nan, values)
