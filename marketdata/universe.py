"""Matches a membership table to a panel: when each symbol is in the universe, and when a new firm takes a ticker."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import date
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from prereg.marketdata.bars import Bars, Dates
from prereg.marketdata.firms import Firms
from prereg.marketdata.layout import Rows
from prereg.marketdata.packed import present
from prereg.marketdata.panel import SpellRows, late_sessions
from prereg.marketdata.quality import Flag
from prereg.marketdata.readers.vocabulary import symbol_key
from prereg.marketdata.readers.wording import listing
from prereg.protocol.errors import DataError, suggestion
from prereg.protocol.spec import data as spec
from prereg.protocol.spec.frequency import Frequency

if TYPE_CHECKING:
    # An audit needs this module, and not the file readers.
    from prereg.marketdata.readers.membership import Spell

_LONGEST_HOLE_BEFORE_JOINING: dict[Frequency, int] = {"daily": 63, "weekly": 13, "monthly": 3}
"""Before a symbol's first spell the table shows no firm leaving, so only a gap of more sessions than this ends one."""
_FEW_STRANGERS = 10
"""If no more of a table's symbols than this are outside the panel, it was made for the panel, and each is flagged."""
_SYMBOLS_IN_A_MESSAGE = 10
_NEVER = date.max

Successions = Mapping[str, Dates]
"""For each ticker that was reused, the date of each later firm's first price."""


class _Matched(NamedTuple):
    """A table's spells."""

    own: dict[str, list["Spell"]]
    """By each of the panel's symbols."""
    strangers: dict[str, list["Spell"]]
    """By each of the table's symbols that is neither in the panel nor renamed."""


def check_table(spells: Sequence["Spell"], panel: spec.Panel) -> None:
    """Raise `DataError` if one of a panel's symbols has no spell, or seems to be misspelt in some row of its table."""
    assert panel.membership is not None
    if panel.symbols == spec.ALL:
        return
    matched = _matched(spells, panel)
    lookalikes = _lookalikes(matched)
    if lookalikes:
        stranger, symbol = min(lookalikes.items())
        raise DataError(
            f"{panel.membership.file} lists {stranger!r}, which is not in the panel, though {symbol!r} is.",
            f"If they are one firm, map {stranger!r} to {symbol!r} in membership.renames. If not, delete its rows.",
        )


def with_outsiders(spells: Sequence["Spell"], panel: spec.Panel, assets: Sequence[str]) -> Sequence["Spell"]:
    """Return a table's spells. Under `all`, each of the assets that it does not list gets one that never begins.

    Raises:
        DataError: If it lists none of them.
    """
    if panel.symbols != spec.ALL or panel.membership is None:
        return spells
    renames = _renames(panel.membership)
    listed = {renames.get(spell.symbol, spell.symbol) for spell in spells}
    outsiders = [symbol for symbol in assets if symbol not in listed]
    if len(outsiders) == len(assets):
        raise DataError(
            f"{panel.membership.file} has none of the files' symbols, {listing(assets)}. "
            f"It has {listing(sorted(listed))}.",
            "Spell them as the price files do, by their permanent identifier if they have one.",
            "the membership table lists none of the assets",
        )
    return [*spells, *(replace(spells[0], symbol=symbol, added=_NEVER, removed=None) for symbol in outsiders)]


def unmatched_flags(spells: Sequence["Spell"], panel: spec.Panel, data: spec.Data) -> Iterator[Flag]:
    """Flag the table's symbols that match nothing. Where many do, that is ordinary, and only lookalikes are flagged."""
    if panel.membership is None:
        return
    matched = _matched(spells, panel)
    lookalikes = _lookalikes(matched)
    strangers_by_the_end = sum(
        any((spell.added or date.min) <= data.end for spell in own) for own in matched.strangers.values()
    )
    for stranger, own in matched.strangers.items():
        first = max(min(spell.added or date.min for spell in own), data.start)
        last = min(max(spell.removed or date.max for spell in own), data.end)
        if first > last or not (stranger in lookalikes or strangers_by_the_end <= _FEW_STRANGERS):
            continue
        detail = f"{panel.membership.file} lists it, and the panel has no such symbol"
        if stranger in lookalikes:
            detail += f", though it has {lookalikes[stranger]}"
        yield Flag(
            symbol=stranger, kind="unmatched", first=first, last=last, sessions=0, detail=detail, action="report"
        )


def successions(
    bars: Bars, panel: spec.Panel, spells: Sequence["Spell"], frequency: Frequency = "daily"
) -> Successions:
    """Find the tickers that passed from one firm to another.

    A firm has died if its prices stop for more than `late_sessions`, with no halt shown, and the table has it outside
    the universe at some time in that gap. Any later prices are another firm's.
    """
    if panel.membership is None:
        return {}
    columns = bars.columns_of(panel.symbols)
    column_of = dict(zip(panel.symbols, columns.tolist(), strict=True))
    is_session = present(bars.fields["close"]).any_of(columns)
    sessions = bars.dates[is_session]
    session_of_row = np.cumsum(is_session) - 1
    found = {}
    for symbol, own in _matched(spells, panel).own.items():
        listed = session_of_row[bars.closes_of(column_of[symbol]).rows]
        resumed = _resumed_as_another_firm(listed, own, sessions, frequency)
        if resumed:
            found[symbol] = sessions[resumed]
    return found


def firms_of(tickers: tuple[str, ...], reused: Successions, dates: Dates) -> Firms:
    """Return the firms behind some ascending tickers, on a panel's dates."""
    numbers = []
    first_rows = []
    for number, ticker in enumerate(tickers):
        changes = dates.searchsorted(reused[ticker]).tolist() if ticker in reused else []
        for row in sorted({0, *(row for row in changes if row < len(dates))}):
            numbers.append(number)
            first_rows.append(row)
    return Firms(tickers, np.array(numbers, dtype=np.intp), np.array(first_rows, dtype=np.intp))


def spell_rows(dates: Dates, firms: Firms, spells: Sequence["Spell"], panel: spec.Panel) -> SpellRows:
    """Return the rows of each firm's spells: those of its ticker, for as long as the ticker means that firm."""
    own = _matched(spells, panel).own
    stop_rows = firms.stop_rows(len(dates))
    numbers = []
    starts = []
    stops = []
    for firm, ticker in enumerate(firms.ticker_numbers.tolist()):
        for rows in _rows_of(own[firms.tickers[ticker]], dates):
            numbers.append(firm)
            starts.append(max(rows.start, firms.first_rows[firm]))
            stops.append(min(rows.stop, stop_rows[firm]))
    return SpellRows(np.array(numbers), np.array(starts), np.array(stops))


def _matched(spells: Sequence["Spell"], panel: spec.Panel) -> _Matched:
    """Share out a table's spells, after its renames. Raises `DataError` if one of the panel's symbols gets none."""
    assert panel.membership is not None
    symbol_of = {symbol_key(symbol): symbol for symbol in panel.symbols}
    renames = _renames(panel.membership)
    matched = _Matched(own={}, strangers={})
    for spell in spells:
        key = renames.get(spell.symbol, spell.symbol)
        if key in symbol_of:
            matched.own.setdefault(symbol_of[key], []).append(spell)
        elif spell.symbol not in renames:
            matched.strangers.setdefault(key, []).append(spell)
    unlisted = sorted(set(panel.symbols) - matched.own.keys())
    if unlisted:
        hint = suggestion(symbol_key(unlisted[0]), matched.strangers)
        raise DataError(
            f"{panel.membership.file} does not list {', '.join(unlisted[:_SYMBOLS_IN_A_MESSAGE])}.{hint}",
            "Add their spells, or map the table's spelling to theirs in membership.renames.",
        )
    return matched


def _renames(membership: spec.Membership) -> dict[str, str]:
    return {symbol_key(old): symbol_key(new) for old, new in membership.renames.items()}


def _lookalikes(matched: _Matched) -> dict[str, str]:
    """Return the strangers that differ from one of the panel's symbols only by punctuation, each with that symbol."""
    symbol_of = {_letters_and_digits(symbol): symbol for symbol in matched.own}
    found = {}
    for stranger in matched.strangers:
        if _letters_and_digits(stranger) in symbol_of:
            found[stranger] = symbol_of[_letters_and_digits(stranger)]
    return found


def _letters_and_digits(symbol: str) -> str:
    return "".join(filter(str.isalnum, symbol_key(symbol)))


def _rows_of(spells: Sequence["Spell"], dates: Dates) -> list[range]:
    """Return the rows of each of one symbol's spells.

    A spell leaves out the day of its removal, unless another starts on the next session. No index drops a firm for one
    day: such a table only changes its record of the firm there, and gives each spell's last day.
    """
    added = np.array([spell.added or date.min for spell in spells], dtype="datetime64[D]")
    removed = np.array([spell.removed or date.max for spell in spells], dtype="datetime64[D]")
    starts = dates.searchsorted(added).tolist()
    stops = dates.searchsorted(removed).tolist()
    inclusive_stops = dates.searchsorted(removed, side="right").tolist()
    # A spell that starts after the last date may start years after it.
    resumptions = set(starts) - {len(dates)}
    found = []
    for start, stop, inclusive_stop in zip(starts, stops, inclusive_stops, strict=True):
        found.append(range(start, inclusive_stop if inclusive_stop in resumptions else stop))
    return found


def _resumed_as_another_firm(
    listed: Rows, spells: Sequence["Spell"], sessions: Dates, frequency: Frequency
) -> list[int]:
    """Return the sessions on which a symbol's prices resume as another firm's. `listed` has those with a price."""
    before_gaps = np.flatnonzero(np.diff(listed) - 1 > late_sessions(frequency))
    if not len(before_gaps) or spells[0].added == _NEVER:
        return []
    spell_sessions = _rows_of(spells, sessions)
    inside = np.zeros(len(sessions), dtype=np.bool_)
    for rows in spell_sessions:
        inside[rows.start : rows.stop] = True
    joined = min(rows.start for rows in spell_sessions)
    resumed = []
    for last, following in zip(listed[before_gaps].tolist(), listed[before_gaps + 1].tolist(), strict=True):
        is_hole_before_joining = last < joined and following - last - 1 <= _LONGEST_HOLE_BEFORE_JOINING[frequency]
        if not is_hole_before_joining and not inside[last + 1 : following].all():
            resumed.append(following)
    return resumed
