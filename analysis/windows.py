"""Cuts a panel's series to one of the protocol's windows. `Analysis.within` then gives any result on that window.

The strategies are not run again: a window shows what the one account earned on its sessions.
"""

from dataclasses import replace

import numpy as np

from prereg.analysis.series import Series
from prereg.engines.accounts import Accounts, is_ruin
from prereg.marketdata.bars import Dates
from prereg.marketdata.calendar import sessions_per_year_in
from prereg.protocol.errors import DataError
from prereg.protocol.spec.document import Protocol
from prereg.protocol.spec.windows import Window
from prereg.protocol.validation.subperiods import shortages
from prereg.strategies.fama_macbeth import Slopes, check_slopes
from prereg.strategies.sorting import GroupAccounts, GroupCounts, GroupSeries


def rows_in(window: Window, dates: Dates) -> slice:
    """Return which of some ascending dates lie in a window."""
    first = dates.searchsorted(np.datetime64(window.start))
    stop = dates.searchsorted(np.datetime64(window.end), side="right")
    return slice(int(first), int(stop))


def protocol_within(protocol: Protocol, window: Window, dates: Dates) -> Protocol:
    """Return the protocol with a window's own rows a year, and without the further blocks that are too long for it."""
    rows = rows_in(window, dates)
    data = protocol.data.model_copy(update={"sessions_per_year": sessions_per_year_in(rows, dates, protocol.data)})
    blocks = tuple(each for each in protocol.uncertainty.sensitivity_block_sessions if 2 * each <= len(dates[rows]))
    uncertainty = protocol.uncertainty.model_copy(update={"sensitivity_block_sessions": blocks})
    return protocol.model_copy(update={"data": data, "uncertainty": uncertainty})


def series_within(series: Series, window: Window) -> Series:
    """Return the series of a window's sessions. The draws of selections and nulls are still those of all sessions."""
    rows = rows_in(window, series.dates)
    dates = series.dates[rows]
    return replace(
        series,
        dates=dates,
        cash_returns=series.cash_returns[rows],
        accounts={key: _accounts_within(accounts, rows) for key, accounts in series.accounts.items()},
        scores={key: scores.on(dates) for key, scores in series.scores.items()},
        groups={key: _groups_within(groups, rows, dates) for key, groups in series.groups.items()},
        factors={symbol: returns[rows] for symbol, returns in series.factors.items()},
        grids={},
        slopes={name: _slopes_within(slopes, dates) for name, slopes in series.slopes.items()},
    )


def _accounts_within(accounts: Accounts, rows: slice) -> Accounts:
    """An account that was ruined earlier is ruined on the first row. Its empty rows would pass for returns of zero."""
    within = accounts.rows(rows)
    if not is_ruin(accounts.net_return[: rows.start]).any():
        return within
    ruined = Accounts.zeros(len(within.net_return))
    ruined.net_return[0] = -1
    return ruined.until_ruin()


def _groups_within(groups: GroupSeries, rows: slice, dates: Dates) -> GroupSeries:
    """Keep the decisions that were made by the window's last session but one, from the last that precedes it."""
    was_ruined = is_ruin(groups.accounts.returns[: rows.start]).any(axis=0)
    accounts = GroupAccounts(
        np.where(was_ruined, np.nan, groups.accounts.returns[rows]), groups.accounts.turnover[rows]
    )
    first, stop = groups.decision_dates.searchsorted(dates[[0, -1]])
    decisions = slice(max(first - 1, 0), max(stop, 1))
    counts = GroupCounts(**{name: values[decisions] for name, values in vars(groups.counts).items()})
    return GroupSeries(accounts, groups.decision_dates[decisions], counts)


def _slopes_within(slopes: Slopes, dates: Dates) -> Slopes:
    """Keep the cross-sections whose whole return lies on these sessions."""
    return slopes.only(np.isin(slopes.dates, dates) & (slopes.sessions <= dates.searchsorted(slopes.dates) + 1))


def check_windows(protocol: Protocol, panel: str, series: Series) -> None:
    """Raise `DataError` for a window that has too few sessions or slopes for what is asked of it."""
    sessions = {name: series.dates[rows_in(window, series.dates)] for name, window in protocol.windows.items()}
    for fault in shortages(protocol, panel, {name: len(dates) for name, dates in sessions.items()}):
        raise DataError(fault, "Lengthen the window.", record=fault)
    for name, hypothesis in protocol.hypotheses_on(panel).items():
        if hypothesis.metric == "slope":
            for window in hypothesis.windows:
                slopes = _slopes_within(series.slopes[hypothesis.subject], sessions[window])
                check_slopes(f"hypotheses.{name}, in {window}", protocol.fama_macbeth[hypothesis.subject], slopes)
