"""From bars to a panel: the rows that count, what cash earns, and who is a member when."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import date
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from prereg.marketdata.bars import Bars, Dates, Field, Floats, Request
from prereg.marketdata.vocabulary import symbol_key
from prereg.protocol import data as spec
from prereg.protocol.errors import DataError

if TYPE_CHECKING:
    # An audit needs panels' types, and not the file readers behind this.
    from prereg.marketdata.membership import Spell

Mask = NDArray[np.bool_]
Rows = NDArray[np.intp]
LATE_SESSIONS = 5
"""An asset that lacks no more than this many last prices is late or halted, and not delisted."""
_STALEST_RATE_DAYS = 45
_HIGHEST_ANNUAL_RATE = 2.0
_LONGEST_CLOSURE_WEEKDAYS = 3
_DAYS_TO_JUDGE_A_CALENDAR = 90
_CALENDAR_SLACK = 1.25


@dataclass(frozen=True)
class Needs:
    """The fields that a protocol reads, of the assets and of each context series."""

    assets: tuple[Field, ...]
    context: Mapping[str, tuple[Field, ...]]


@dataclass(frozen=True)
class ContextSeries:
    """One column for each field, on the panel's dates, as it was before its lag."""

    fields: Mapping[Field, Floats]
    lag_sessions: int

    def lagged(self, field: Field) -> Floats:
        """What was known on each row."""
        values = self.fields[field]
        return np.concatenate([np.full((self.lag_sessions, 1), np.nan), values])[: len(values)]


@dataclass(frozen=True)
class Panel:
    """Aligned prices, by row and by symbol in ascending order. Only a ragged panel has missing closes."""

    dates: Dates
    symbols: tuple[str, ...]
    fields: Mapping[Field, Floats]
    context: Mapping[str, ContextSeries]
    cash_returns: Floats
    members: Mask
    """Where an asset has a price and is eligible."""
    survivors: Mask
    """By symbol: a member on the last row."""
    first_evaluated: int
    sessions_per_year: int
    delisting_return: float

    @property
    def close(self) -> Floats:
        """The adjusted closes."""
        return self.fields["close"]

    @property
    def delisted(self) -> list[str]:
        """The assets whose prices end early, and whose holders get the delisting return."""
        ended = np.isnan(self.close[-LATE_SESSIONS - 1 :]).all(axis=0)
        return [self.symbols[n] for n in np.flatnonzero(ended) if not np.isnan(self.close[:, n]).all()]

    def rows_of(self, dates: Dates) -> Rows:
        """The last row on or before each date."""
        return np.searchsorted(self.dates, dates, side="right") - 1

    def until(self, row: int) -> "Panel":
        """The panel as it stood at a row's close."""
        cut = slice(row + 1)
        context = {
            name: replace(series, fields={field: values[cut] for field, values in series.fields.items()})
            for name, series in self.context.items()
        }
        fields = {field: values[cut] for field, values in self.fields.items()}
        cash_returns, members = self.cash_returns[cut], self.members[cut]
        return replace(
            self, dates=self.dates[cut], fields=fields, context=context, cash_returns=cash_returns, members=members
        )

    def of_survivors(self) -> "Panel":
        """The biased universe: the last row's members, taken for members throughout."""
        return replace(self, members=~np.isnan(self.close) & self.survivors)


def request_for(data: spec.Data, panel: spec.Panel, needs: Needs) -> Request:
    """What to ask a source for."""
    rates = (panel.cash.symbol,) if isinstance(panel.cash, spec.RateCash) else ()
    others = {
        *rates,
        *([panel.cash] if isinstance(panel.cash, str) else ()),
        *(c.symbol for c in panel.context.values()),
    }
    fields = {*needs.assets, *(field for fields in needs.context.values() for field in fields)}
    return Request(
        symbols=tuple(sorted({*panel.symbols, *others})),
        start=data.start,
        end=data.end,
        fields=tuple(sorted(fields)),
        rates=rates,
        may_be_absent=tuple(sorted(set(panel.symbols) - others)) if panel.membership else (),
    )


def align(bars: Bars, data: spec.Data, panel: spec.Panel, needs: Needs, spells: Sequence["Spell"]) -> Panel:
    """Keep the rows that the protocol's alignment allows. Nothing is filled or substituted."""
    symbols = tuple(sorted(panel.symbols))
    column = {symbol: index for index, symbol in enumerate(bars.symbols)}

    def take(names: Sequence[str], fields: Sequence[Field]) -> dict[Field, Floats]:
        taken = {field: bars.fields[field].take([column[name] for name in names], axis=1) for field in fields}
        _check_fields_exist(names, taken)
        return taken

    assets = take(symbols, needs.assets)
    context = {name: take([series.symbol], needs.context[name]) for name, series in panel.context.items()}
    cash_symbol = panel.cash if isinstance(panel.cash, str) else getattr(panel.cash, "symbol", None)
    cash = bars.fields["close"][:, column[cash_symbol]] if cash_symbol else np.ones(len(bars.dates))
    keep = ~np.isnan(assets["close"]).all(axis=1)
    if isinstance(panel.cash, str):
        keep &= ~np.isnan(cash)
    if data.alignment == "complete_rows":
        for fields in (assets, *context.values()):
            for field in fields.keys() - {"volume"}:
                keep &= ~np.isnan(fields[field]).any(axis=1)

    def kept(fields: dict[Field, Floats]) -> dict[Field, Floats]:
        return fields if keep.all() else {field: values[keep] for field, values in fields.items()}

    dates, assets = bars.dates[keep], kept(assets)
    first_evaluated = int(np.searchsorted(dates, np.datetime64(data.evaluation_start)))
    members = ~np.isnan(assets["close"])
    if panel.membership:
        members &= _membership(dates, symbols, spells, panel.membership)
    if isinstance(panel.cash, spec.RateCash):
        cash_returns = _accrued(dates, bars.dates, cash, panel.cash, data.sessions_per_year, first_evaluated)
    else:
        cash_returns = np.concatenate([[0.0], cash[keep][1:] / cash[keep][:-1] - 1])[: len(dates)]
    return Panel(
        dates=dates,
        symbols=symbols,
        fields=assets,
        context={name: ContextSeries(kept(context[name]), c.lag_sessions) for name, c in panel.context.items()},
        cash_returns=cash_returns,
        members=members,
        survivors=np.asarray(members[-1:].any(axis=0)),
        first_evaluated=first_evaluated,
        sessions_per_year=data.sessions_per_year,
        delisting_return=data.delisting_return or 0.0,
    )


def _check_fields_exist(symbols: Sequence[str], fields: Mapping[Field, Floats]) -> None:
    priced = ~np.isnan(fields["close"]).all(axis=0)
    for field, values in fields.items():
        if len(lacking := np.flatnonzero(priced & np.isnan(values).all(axis=0))):
            raise DataError(
                f"The protocol reads the {field} of {symbols[lacking[0]]}, and the prices have none.",
                "Give prices with that field.",
            )


def _membership(dates: Dates, symbols: tuple[str, ...], spells: Sequence["Spell"], table: spec.Membership) -> Mask:
    members = np.zeros((len(dates), len(symbols)), dtype=bool)
    column = {symbol_key(symbol): index for index, symbol in enumerate(symbols)}
    renames, unlisted = {symbol_key(old): symbol_key(new) for old, new in table.renames.items()}, set(column)
    for spell in spells:
        if (symbol := renames.get(spell.symbol, spell.symbol)) in column:
            bounds = np.array([spell.added or date.min, spell.removed or date.max], dtype="datetime64[D]")
            members[slice(*np.searchsorted(dates, bounds)), column[symbol]] = True
            unlisted.discard(symbol)
    if unlisted:
        raise DataError(
            f"{table.file} does not list {', '.join(sorted(unlisted)[:10])}.",
            "Add their spells, or map the table's spelling to theirs in membership.renames.",
        )
    return members


def _accrued(
    dates: Dates, rate_dates: Dates, rates: Floats, cash: spec.RateCash, sessions_per_year: int, first_evaluated: int
) -> Floats:
    """Each row earns the latest rate dated on or before the row above."""
    known = ~np.isnan(rates)
    rate_dates, annual = rate_dates[known], rates[known] / (100 if cash.unit == "percent" else 1)
    if not len(annual) or np.abs(annual).max() > _HIGHEST_ANNUAL_RATE:
        raise DataError(f"{cash.symbol} is empty, or implies a rate above 200% a year.", "Check the cash rate's unit.")
    latest = np.searchsorted(rate_dates, dates[:-1], side="right") - 1
    stale = (latest < 0) | ((dates[:-1] - rate_dates[latest]).astype(int) > _STALEST_RATE_DAYS)
    if len(late := dates[:-1][max(first_evaluated - 1, 0) :][stale[max(first_evaluated - 1, 0) :]]):
        raise DataError(f"{cash.symbol} has no rate in the {_STALEST_RATE_DAYS} days up to {late[0]}.", "Extend it.")
    days = np.diff(dates).astype(int)
    years = {"actual_360": days / 360, "actual_365": days / 365, "sessions": 1 / sessions_per_year}[cash.day_count]
    return np.concatenate([[0.0], np.where(stale, 0.0, annual[latest]) * years])[: len(dates)]


def exclusion_reason(panel: Panel, data: spec.Data) -> str | None:
    """Why the frozen rules leave this panel out, if they do."""
    if panel.first_evaluated < data.minimum_history_sessions:
        return f"{panel.first_evaluated} rows before evaluation; the protocol requires {data.minimum_history_sessions}"
    # A month of which the window holds only a few days may have no session in it at all.
    margin = np.timedelta64(4, "D")
    first, last = np.datetime64(data.evaluation_start) + margin, np.datetime64(data.end) - margin
    months = np.arange(first.astype("datetime64[M]"), last.astype("datetime64[M]") + 1)
    lacking = np.setdiff1d(months, panel.dates[panel.first_evaluated :].astype("datetime64[M]"))
    if len(lacking):
        return f"no row in {len(lacking)} evaluation month(s), the first being {lacking[0]}"
    return "fewer than three evaluation rows" if len(panel.dates) - panel.first_evaluated < 3 else None


class CalendarError(DataError):
    """Prices do not fit the frozen dates. Like a file that cannot be read, they bind nothing."""


def check_calendar(panel: Panel, data: spec.Data, name: str) -> None:
    """Refuse prices that would quietly shorten the frozen window, or be annualised by the wrong count."""
    dates = panel.dates[panel.first_evaluated :]
    edges = {
        "start": (np.datetime64(data.evaluation_start), dates[0]),
        "end": (dates[-1] + 1, np.datetime64(data.end) + 1),
    }
    for edge, (first, after) in edges.items():
        if np.busday_count(first, after) > _LONGEST_CLOSURE_WEEKDAYS:
            fault = f"Panel {name} has no row from {first} to {after - 1}, at the {edge} of its evaluation window."
            raise CalendarError(fault, "Give prices that cover the window, or amend its dates.", fault)
    days = int((dates[-1] - dates[0]).astype(int))
    yearly = 365.25 * (len(dates) - 1) / days
    if (
        days >= _DAYS_TO_JUDGE_A_CALENDAR
        and not 1 / _CALENDAR_SLACK < yearly / data.sessions_per_year < _CALENDAR_SLACK
    ):
        fault = (
            f"Panel {name} has about {yearly:.0f} rows a year, and data.sessions_per_year is {data.sessions_per_year}."
        )
        raise CalendarError(
            fault, "Every annual figure would be wrong. Check the prices, or amend that setting.", fault
        )
