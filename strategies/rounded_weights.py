"""Tells a tape's weights that pass the cap only because they were rounded for printing, as six of 0.1667 do."""

from dataclasses import replace

import numpy as np

from prereg.engines.tape import GROSS_TOLERANCE
from prereg.marketdata.bars import Floats
from prereg.marketdata.readers.weights import Weights

_FEWEST_DIGITS = 2
"""Weights of 0.6 and 0.5 are taken to be 0.60 and 0.50."""
_MOST_DIGITS = 9
_LARGEST_EXCESS = 0.02
"""As a share of the cap. Six weights of 0.17 reach it. Beyond it, a tape is too coarse to say what was meant."""
_SINGLE_PRECISION_ERROR = 2.0**-23


def without_rounding_excess(given: Weights, max_gross: float) -> Weights:
    """Scale down to `max_gross` each decision whose weights could have been within it before they were rounded.

    Every other decision is left exactly as it is, so real excess is still there to be refused.
    """
    sizes = np.abs(given.values)
    gross = sizes.sum(axis=1)
    excess = gross - max_gross
    over = np.flatnonzero((excess > GROSS_TOLERANCE) & (excess <= _LARGEST_EXCESS * max_gross + GROSS_TOLERANCE))
    if not len(over):
        return given
    printed = np.unique(sizes[sizes > 0])
    errors = _rounding_errors(printed)[np.searchsorted(printed, sizes[over])]
    explicable = np.sum(errors, axis=1, where=sizes[over] > 0)
    rounded = over[excess[over] + GROSS_TOLERANCE < explicable]
    values = given.values.copy()
    values[rounded] *= max_gross / gross[rounded, None]
    return replace(given, values=values)


def _rounding_errors(printed: Floats) -> Floats:
    """Return the most by which each of a tape's distinct positive weights can differ from what it was rounded from.

    A tape is written to some number of decimals, or of significant digits, or in single precision.
    """
    half_decimal = 0.5 * 10.0 ** -_digits(printed)
    magnitudes = 10.0 ** (np.floor(np.log10(printed)) + 1)
    half_significant = 0.5 * 10.0 ** -_digits(printed / magnitudes) * magnitudes
    errors: Floats = np.maximum(np.maximum(half_decimal, half_significant), _SINGLE_PRECISION_ERROR * printed)
    return errors


def _digits(values: Floats) -> int:
    """Return the fewest decimals that write all these values, as nearly as single precision can hold them."""
    for digits in range(_FEWEST_DIGITS, _MOST_DIGITS):
        if np.allclose(values, np.round(values, digits), rtol=_SINGLE_PRECISION_ERROR, atol=0):
            return digits
    return _MOST_DIGITS
