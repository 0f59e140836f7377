"""The notes that say when a sample gives a test little to go on."""

import math

from prereg.stats.significance import TestResult
from prereg.stats.studentised import Observed, Studentised

_RARE = 0.01
"""A rare loss strikes on this share of dates."""
_LARGEST_CHANCE_OF_MISSING_IT = 0.05
_FEW_BLOCKS = "the result rests on a few blocks of dates, so the test asked for stronger evidence by raising p"
_TOO_FEW_BLOCKS = "not tested: the result rests on so few blocks of dates that over 1% of the draws hold none of them"
_NOTABLE_ALLOWANCE = 0.5
"""In standard errors."""
_TURBULENCE = "the test allowed for a turbulent year that the sample may lack: the truth could be {sizes}"
_SHORT = (
    "{dates} dates are too few to be sure of meeting a rare loss: "
    "one that strikes on {rare:.0%} of dates is missing from {chance:.0%} of such samples"
)


def of_bootstrap(resampled: Studentised, sessions: int) -> str:
    """Return the note on a bootstrap test, or an empty string."""
    if resampled.observed.varies and not resampled.is_testable:
        return _TOO_FEW_BLOCKS
    notes = [of_sample(resampled.test(), sessions), _of_turbulence(resampled.observed)]
    return "; ".join(filter(None, notes))


def _of_turbulence(observed: Observed) -> str:
    notable = _NOTABLE_ALLOWANCE * observed.standard_error
    sizes = [f"{size:.2g} {way}" for way, size in observed.unseen._asdict().items() if size > notable]
    return _TURBULENCE.format(sizes=" or ".join(sizes)) if sizes and observed.varies else ""


def of_too_few_dates(dates: int, needed: int) -> str:
    """Return the note on a Newey-West test whose sample is too short for its lags."""
    return f"not tested: its lags need {needed:,} dates to hold the test's level, and there are {dates:,}"


def of_sample(result: TestResult, dates_at_risk: int | None) -> str:
    """Return the note on a test's result, or an empty string.

    Args:
        dates_at_risk: On how many dates a rare loss could have struck. None for a metric that knows no losses.
    """
    if math.isnan(result.standard_error):
        return ""
    notes = []
    if result.rests_on_few_blocks:
        notes.append(_FEW_BLOCKS)
    if dates_at_risk is not None:
        chance = (1 - _RARE) ** dates_at_risk
        if chance > _LARGEST_CHANCE_OF_MISSING_IT:
            notes.append(_SHORT.format(dates=dates_at_risk, rare=_RARE, chance=chance))
    return "; ".join(notes)
