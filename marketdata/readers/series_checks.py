"""Refuses values that a study must not use: cells that are no number, impossible prices, and two values for a date."""

from collections.abc import Sequence

import numpy as np

from prereg.marketdata.readers.returns import RETURN_KINDS, as_fractions
from prereg.marketdata.readers.series import Series
from prereg.marketdata.readers.wording import DECLARE_VALUES
from prereg.protocol.errors import DataError
from prereg.protocol.spec.fields import QUANTITY_FIELDS, SCALED_FIELDS
from prereg.protocol.spec.frequency import Frequency
from prereg.protocol.spec.reading import setting

_FEWEST_RETURNS_TO_JUDGE = 24
_SHARE_OF_LOSSES = 0.3
_SMALLEST_LARGE_RETURN: dict[Frequency, float] = {"daily": 0.0005, "weekly": 0.005, "monthly": 0.005}
"""An asset that often loses also moves by more than this on one row out of twenty."""


def refuse_unreadable_cells(series: Series) -> None:
    """Refuse a cell that holds no number, if it is among the rows and fields that the series still has."""
    if series.row_numbers is None:
        return
    for name, texts_by_row in series.unreadable.items():
        if name not in series.columns:
            continue
        faulty = np.flatnonzero(np.isin(series.row_numbers, list(texts_by_row)))
        if not faulty.size:
            continue
        text = texts_by_row[series.row_numbers[faulty[0]]]
        remedy = f"Correct it, or leave it blank. If the decimal mark was mistaken, use {setting('decimal', 'MARK')}."
        if name in series.adjusters and series.close_is is None:
            remedy = f"{remedy} If the close needs no adjusting, say {setting('close_is', 'adjusted')}."
        elif "%" in text:
            remedy = f"{remedy} {DECLARE_VALUES}"
        raise DataError(f"{series.where(faulty[0])}: the {name.replace('_', ' ')} {text!r} is not a number.", remedy)


def refuse_impossible_values(series: Series, *, is_rate: bool) -> None:
    """Refuse infinity, a negative quantity or a price of zero or less. A rate or return need only be finite."""
    for name, values in series.fields.items():
        if is_rate or (name == "close" and series.values in RETURN_KINDS):
            impossible = np.isinf(values)
        elif name in QUANTITY_FIELDS:
            impossible = np.isinf(values) | (values < 0)
        else:
            impossible = np.isinf(values) | (values <= 0)
        if not impossible.any():
            continue
        index = int(np.argmax(impossible))
        fault = f"{series.where(index)}: the {name} is {float(values[index])!r}, which cannot be right."
        if series.row_numbers is None:
            raise DataError(fault, "Use another source for it.")
        raise DataError(fault, f"Correct it, or leave it blank. {DECLARE_VALUES}")


def refuse_split_returns(pieces: Sequence[Series]) -> None:
    """Refuse declared returns that begin on different dates in different files: some may be missing between them.

    CRSP's are accepted beside their prices, which show such a loss.
    """
    if not any(series.values in RETURN_KINDS for series in pieces):
        return
    if all(series.crsp_sessions is not None and "price" in series.adjusters for series in pieces):
        return
    first_dates = {series.origin: series.without_blanks("close").dates[:1] for series in reversed(pieces)}
    if len(np.unique(np.concatenate(list(first_dates.values())))) > 1:
        origins = " and ".join(series.origin for series in pieces)
        raise DataError(
            f"{pieces[0].symbol} comes as returns, and is spread over {origins}.",
            "Put all its returns in one file, so that they compound into one index.",
        )


def refuse_fractions_as_percent(in_file: Sequence[Series], frequency: Frequency) -> None:
    """Refuse one file's series of percent returns if they are far too small to be that."""
    if not in_file:
        return
    returns = as_fractions(np.concatenate([series.fields["close"] for series in in_file]), in_percent=True)
    returns = returns[~np.isnan(returns)]
    if len(returns) < _FEWEST_RETURNS_TO_JUDGE or np.mean(returns < 0) < _SHARE_OF_LOSSES:
        return
    smallest = _SMALLEST_LARGE_RETURN[frequency]
    if np.quantile(np.abs(returns), 0.95) < smallest:
        raise DataError(
            f"{in_file[0].origin} is declared as percent returns, and nearly all are below {100 * smallest:g}% either "
            "way. They look like fractions. A spreadsheet stores a cell that it shows as 1.2% as 0.012.",
            f"Use {setting('values', 'returns')}.",
            "fractions were declared as percent",
        )


def refuse_unclear_scale(series: Series) -> None:
    """Refuse an open, high or low beside a price that may or may not be on their scale."""
    if series.unclear_scale and any(name in series.fields for name in SCALED_FIELDS):
        raise DataError(
            f"{series.origin}: {series.unclear_scale!r} may or may not be on the scale of the open, high and low.",
            f"Say {setting('close_is', 'raw')} if it is a price as quoted, or adjusted if it is the close adjusted.",
        )


def refuse_conflicts(pieces: Sequence[Series], name: str) -> None:
    """Refuse two different values of a field or adjuster on one date, in or among one symbol's series."""
    if not pieces:
        return
    pieces = [series.without_blanks(name) for series in pieces]
    dates = np.concatenate([series.dates for series in pieces])
    values = np.concatenate([series.columns[name] for series in pieces])
    order = np.argsort(dates, kind="stable")
    same_date = np.diff(dates[order]).view(np.int64) == 0
    sorted_values = values[order]
    conflicts = np.flatnonzero(same_date & (sorted_values[1:] != sorted_values[:-1]))
    if conflicts.size:
        one = _describe_value(pieces, name, order[conflicts[0]])
        other = _describe_value(pieces, name, order[conflicts[0] + 1])
        raise DataError(
            f"One date has two values of {name}: {one}, and {other}.",
            "Keep one value for each date and symbol; intraday data must be reduced to daily bars. "
            f"If the rows are of different symbols, name their column with {setting('symbol_column', 'HEADING')}.",
        )


def _describe_value(pieces: Sequence[Series], name: str, index: int) -> str:
    """Give a value and its place, for a message. `index` counts through the series as if they were laid end to end."""
    for series in pieces:
        if index < len(series.dates):
            break
        index -= len(series.dates)
    return f"{float(series.columns[name][index])!r} in {series.where(index)}"
