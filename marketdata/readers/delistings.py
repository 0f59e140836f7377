"""Finds the return that a file gives for an asset's delisting. It comes after the last close, and is not in it."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from prereg.marketdata.bars import Floats
from prereg.marketdata.readers import crsp
from prereg.marketdata.readers.returns import RETURN_KINDS, as_fractions
from prereg.marketdata.readers.series import Series
from prereg.marketdata.readers.vocabulary import heading_key
from prereg.protocol.errors import DataError

if TYPE_CHECKING:
    # Resuming a download needs this module, and not the libraries that read files.
    from prereg.marketdata.readers.roles import ColumnGroup
    from prereg.marketdata.readers.securities import SecurityRows

_FLAG_OF_CIZ_RETURN = {"dlyret": "DlyDelFlg", "mthret": "MthDelFlg"}


def refuse_unflagged_endings(
    headings: Sequence[str], group: "ColumnGroup", securities: Sequence["SecurityRows"], file_name: str
) -> None:
    """Refuse a file in CRSP's CIZ layout in which a security ends, and no column marks delistings.

    CIZ puts a delisting's return among the others. Unmarked, it would be followed by `data.delisting_return`.
    """
    heading = headings[group.other_positions.get("return", group.price_position)]
    flag = _FLAG_OF_CIZ_RETURN.get(heading_key(heading))
    if flag is None or group.other_positions.keys() & {"delisting_flag", "delisting_return"}:
        return
    last_date = max(rows.dates[-1] for rows in securities)
    for rows in securities:
        if rows.dates[-1] < last_date:
            raise DataError(
                f"{file_name}: {rows.symbol} ends on {rows.dates[-1]}, and nothing says whether its last {heading} "
                "includes a delisting return. The loss could be counted twice.",
                f"Export the file again with {flag}.",
                "the delisting flag is missing",
            )


def set_apart(series: Series) -> Series:
    """Move a delisting return from among the returns to its own adjuster, and blank the price on its row.

    CRSP's CIZ layout gives a delisting a flagged row. In the legacy layout, users often copy DLRET into a blank RET.
    A return that stops at the last trade is dropped, since it would pass for the whole and hide the usual loss.
    """
    adjusters = dict(series.adjusters)
    holds_returns = series.values in RETURN_KINDS
    returns = series.fields["close"] if holds_returns else adjusters.get("return")
    if returns is None or adjusters.keys().isdisjoint(("delisting_return", "delisting_flag")):
        return series
    stated = adjusters.get("delisting_return", np.full(len(returns), np.nan))
    if "delisting_flag" not in adjusters and not (returns == stated).any():
        return series
    is_delisting = (returns == stated) & (returns >= -1) & (returns != 0)
    delisting_returns = np.where(is_delisting, returns, stated)
    if "delisting_flag" in adjusters:
        kinds = adjusters.pop("delisting_flag")
        is_whole = kinds == crsp.WHOLE_DELISTING
        delisting_returns[is_whole] = returns[is_whole]
        is_delisting |= is_whole | (kinds == crsp.PARTIAL_DELISTING)
    adjusters["delisting_return"] = delisting_returns
    for name in ("return", "price"):
        if name in adjusters:
            adjusters[name] = np.where(is_delisting, np.nan, adjusters[name])
    close = np.where(is_delisting, np.nan, series.fields["close"])
    return replace(series, fields={**series.fields, "close": close}, adjusters=adjusters)


def delisting_return(series: Series, close: Floats) -> float:
    """Return the delisting return that stands on or after the row of the last adjusted `close`, or NaN."""
    priced = np.flatnonzero(~np.isnan(close))
    if "delisting_return" not in series.adjusters or not priced.size:
        return np.nan
    returns = as_fractions(series.adjusters["delisting_return"], in_percent=series.values == "percent_returns")
    rows = priced[-1] + np.flatnonzero(~np.isnan(returns[priced[-1] :]))
    if not rows.size:
        return np.nan
    value = float(returns[rows[0]])
    if not -1 <= value < np.inf:
        fault = f"the delisting return is {value!r}, which cannot be right."
        raise DataError(f"{series.where(rows[0])}: {fault}", "Correct it, or leave it blank.")
    return value
