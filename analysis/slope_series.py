"""The file in which a bundle keeps a Fama-MacBeth regression's cross-sections.

Slopes are numbered from 1 in the order of the regressors, since an expression may hold a comma.
"""

from collections.abc import Mapping

import numpy as np

from prereg.analysis.series_csv import read_dated, write_columns
from prereg.marketdata.bars import Dates
from prereg.protocol.spec.fama_macbeth import INTERCEPT, FamaMacBeth
from prereg.strategies.fama_macbeth import Slopes

_OF_EACH_DATE = ("sessions", "names", "estimated", "r_squared")


def write_slopes(slopes: Slopes) -> bytes:
    """Return the CSV file of a regression's cross-sections."""
    columns = {name: getattr(slopes, name) for name in _OF_EACH_DATE}
    columns.update(zip(_term_columns(slopes.estimates.shape[1]), slopes.estimates.T, strict=True))
    return write_columns(columns, slopes.dates)


def read_slopes(files: Mapping[str, bytes], file: str, regression: FamaMacBeth, sessions: Dates) -> Slopes:
    """Return the cross-sections in `files[file]`, given the evaluated sessions.

    Raises:
        ValueError: As `read_dated` does, or if they break the protocol's rules.
    """
    terms = _term_columns(len(regression.terms))
    dates, columns = read_dated(files, file, [*_OF_EACH_DATE, *terms])
    estimates = np.column_stack([columns.pop(term) for term in terms])
    slopes = Slopes(dates=dates, estimates=estimates, **columns)
    if not np.isin(dates, sessions).all() or (slopes.sessions > sessions.searchsorted(dates) + 1).any():
        raise ValueError(f"{file} has a return from outside the evaluated sessions.")
    if (slopes.usable.names < regression.minimum_names).any():
        raise ValueError(f"{file} has slopes on a date with fewer than {regression.minimum_names} names.")
    return slopes


def _term_columns(count: int) -> list[str]:
    return [INTERCEPT, *(f"slope_{number}" for number in range(1, count))]
