"""From bars to a panel: the rows that count, what cash earns, and who is a member when."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import date
from typing import TYPE_CHECKING

import numpy as np

from prereg.marketdata.bars import Bars, Dates, Floats, Request
from prereg.marketdata.panel import ContextSeries, Mask, Panel
from prereg.marketdata.readers.vocabulary import symbol_key
from prereg.protocol.errors import DataError
from prereg.protocol.spec import data as spec
from prereg.protocol.spec.fields import PriceField

if TYPE_CHECKING:
    # An audit needs this module, and not the file readers.
    from prereg.marketdata.readers.membership import Spell

_STALEST_RATE_DAYS = 45
_HIGHEST_ANNUAL_RATE = 2.0


@dataclass(frozen=True)
class Needs:
    """The fields that a protocol reads, of the assets and of each context series."""

    assets: tuple[PriceField, ...]
    context: Mapping[str, tuple[PriceField, ...]]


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

    def take(names: Sequence[str], fields: Sequence[PriceField]) -> dict[PriceField, Floats]:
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

    def kept(fields: dict[PriceField, Floats]) -> dict[PriceField, Floats]:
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


def _check_fields_exist(symbols: Sequence[str], fields: Mapping[PriceField, Floats]) -> None:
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
