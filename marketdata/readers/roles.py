"""Decides, by their headings, which of one symbol's columns is its price and what the others hold.

A column's role is a key of `vocabulary.ROLES`, such as `open`, `volume` or `adjusted_close`.
"""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

import pyarrow as pa
import pyarrow.compute as pc

from prereg.marketdata.readers import crsp, vocabulary
from prereg.marketdata.readers.columns import is_text
from prereg.marketdata.readers.returns import RETURN_KINDS
from prereg.marketdata.readers.series import CloseIs
from prereg.marketdata.readers.tables import Table
from prereg.marketdata.readers.vocabulary import CLOSE_ROLES, ROLES, heading_key, role_of
from prereg.protocol.errors import DataError
from prereg.protocol.spec.fields import OTHER_FIELDS, QUANTITY_FIELDS, SCALED_FIELDS
from prereg.protocol.spec.reading import setting

_SPLIT_ROLES = ("price_divisor", "split", "yahoo_split")
_DIVIDEND_ROLES = ("return_factor", "dividend")
_ADJUSTING_ROLES = ("return", "adjustment_factor", *_SPLIT_ROLES, *_DIVIDEND_ROLES)
_DELISTING_ROLES = ("delisting_return", "delisting_flag")
_SIGNS_OF_A_RAW_CLOSE = ("adjusted_open", "split", "price_divisor", "adjustment_factor")
"""Vendors that supply one of these beside an adjusted close leave the other close as traded. Yahoo supplies none."""


@dataclass(frozen=True)
class ColumnGroup:
    """The columns from which one series is read or, in a long table, every series."""

    symbol: str
    """The symbol that the header gives them, or '' if it gives none."""
    price_position: int
    """The column that becomes the series' close. It holds returns or a rate if the settings say so."""
    other_positions: Mapping[str, int] = field(default_factory=dict)
    """The other columns to read, by role. `close` here is the one on whose scale the open, high and low are."""
    price_is: CloseIs | None = None
    """What the headings or the settings say of the price column."""
    other_close_is: CloseIs | None = None
    """What they say of the column whose role is `close`."""
    unclear_scale: str | None = None
    """The price's heading, if nothing says whether it is on the scale of the open, high and low."""
    is_crsp: bool = False
    """Whether the columns follow CRSP's conventions."""
    currency_position: int | None = None

    @property
    def number_positions(self) -> list[int]:
        """The columns of numbers, with the price first."""
        others = [position for role, position in self.other_positions.items() if role != "delisting_flag"]
        return [self.price_position, *others]

    def moved_to(self, positions: Sequence[int]) -> "ColumnGroup":
        """Return the group with each position looked up in `positions`."""
        return replace(
            self,
            price_position=positions[self.price_position],
            other_positions={role: positions[position] for role, position in self.other_positions.items()},
            currency_position=None if self.currency_position is None else positions[self.currency_position],
        )


def assign_roles(table: Table, positions: Sequence[int], symbol: str = "") -> ColumnGroup:
    """Choose the price and the other fields among these columns, and leave out the rest.

    Raises:
        DataError: If it is not clear which column is the price, two different ones have the same role, or the price is
            headed as raw and no column can adjust it.
    """
    price_position = _find_price(table, positions)
    if table.settings.values == "rate":
        return ColumnGroup(symbol, price_position)
    others = [position for position in positions if position != price_position and not _holds_labels(table, position)]
    present = {role for position in others if (role := role_of(table.headings[position]))}
    heading = table.headings[price_position]
    price_role = role_of(heading)
    is_crsp = crsp.is_crsp(table.headings)
    price_is = _said_of(heading) or table.settings.close_is
    unclear_scale = None

    if table.settings.values in RETURN_KINDS:
        # A column such as CRSP's `vwretd` is an index's return, and has nothing to do with the prices beside it.
        roles = _roles_beside_returns(present) if price_role == "return" else []
    elif price_is == "adjusted" and price_role in CLOSE_ROLES and price_role != "adjusted_close":
        roles = [*OTHER_FIELDS, "raw_close", *_DELISTING_ROLES]
    elif price_is == "adjusted":
        roles = [*OTHER_FIELDS, "close", "raw_close", *(f"adjusted_{name}" for name in SCALED_FIELDS)]
        roles.append("delisting_return")
    else:
        roles = [*OTHER_FIELDS, "raw_close", *_adjusting_roles(present, is_crsp=is_crsp), *_DELISTING_ROLES]
        is_unknown = price_role is None and heading_key(heading) not in vocabulary.QUOTES
        if is_unknown and price_is is None and "close" in present:
            unclear_scale = heading

    other_positions = _positions_of(roles, table, positions if price_role in OTHER_FIELDS else others)
    if _said_of(heading) == "raw" and table.settings.values not in RETURN_KINDS:
        _refuse_unadjustable_close(table, heading, other_positions)
    other_close_is = table.settings.close_is if price_role is not None else None
    if "close" in other_positions:
        shown_raw: CloseIs | None = None if present.isdisjoint(_SIGNS_OF_A_RAW_CLOSE) else "raw"
        other_close_is = _said_of(table.headings[other_positions["close"]]) or other_close_is or shown_raw
    return ColumnGroup(
        symbol=symbol,
        price_position=price_position,
        other_positions=other_positions,
        price_is=price_is,
        other_close_is=other_close_is,
        unclear_scale=unclear_scale,
        is_crsp=is_crsp,
        currency_position=table.find_column(vocabulary.CURRENCY, among=others),
    )


def are_field_headings(headings: Sequence[str]) -> bool:
    """Return whether headings name fields, and not symbols. One word may not tell: LOW, OPEN and NAV are tickers."""
    roles = [role_of(heading) for heading in headings]
    for heading, role in zip(headings, roles, strict=True):
        if role in ("adjusted_close", "raw_close", "return"):
            return True
        if role == "close" and vocabulary.CLOSE[heading_key(heading)] < vocabulary.SHORT_CLOSE_RANK:
            return True
    if "close" in roles and all(roles):
        return True
    return {"open", "high", "low"} <= set(roles)


def _find_price(table: Table, positions: Sequence[int]) -> int:
    """Return the column that the settings name, or else the adjusted close, the close, or the only one of numbers."""
    holds_returns = table.settings.values in RETURN_KINDS
    preferred_roles = ("return",) if holds_returns else CLOSE_ROLES
    for role in preferred_roles:
        position = table.find_column(ROLES[role], "price_column", positions)
        if position is not None:
            return position

    numeric = [position for position in positions if not is_text(table.columns[position])]
    if len(numeric) == 1:
        # A lone column headed Open or Return is not taken for the price unless the settings say what it holds.
        has_another_role = role_of(table.headings[numeric[0]]) is not None
        if table.settings.values is not None or not has_another_role:
            return numeric[0]
    raise DataError(
        f"{table.name}: it is not clear which of {table.list_headings(positions)} is the price.",
        f"Name it with {setting('price_column', 'HEADING')}. "
        f"If it holds returns or a rate, say so with {setting('values', 'returns, percent_returns or rate')}.",
    )


def _holds_labels(table: Table, position: int) -> bool:
    """Return whether a column headed like an event has a word on every row, as a `split` into train and test does."""
    column = table.columns[position]
    if role_of(table.headings[position]) not in ("split", "dividend") or not pa.types.is_string(column.type):
        return False
    return bool(pc.all(pc.utf8_is_alpha(column), skip_nulls=False).as_py())


def _said_of(heading: str) -> CloseIs | None:
    """Return what a heading itself says of its prices."""
    role = role_of(heading)
    if role == "adjusted_close":
        return "adjusted"
    if role == "raw_close" or heading_key(heading) in vocabulary.TRADED_CLOSE:
        return "raw"
    return None


def _refuse_unadjustable_close(table: Table, heading: str, roles: Collection[str]) -> None:
    """Refuse a close that is headed as raw if none of the other columns' `roles` can adjust it."""
    if table.settings.close_is != "adjusted" and set(roles).isdisjoint(_ADJUSTING_ROLES):
        raise DataError(
            f"{table.name}: {heading} is the price as it was traded, and no column allows for splits and dividends. "
            "A split would count as a loss.",
            "Export it again with the returns (CRSP's RET), the factors (Compustat's ajexdi and trfd) or an adjusted "
            f"close. If there were no splits or dividends, say {setting('close_is', 'adjusted')}.",
            "a raw close has nothing to adjust it by",
        )


def _adjusting_roles(present: Collection[str], *, is_crsp: bool) -> list[str]:
    """Return the roles by which to adjust a close that may be raw. No split or dividend is counted twice."""
    if is_crsp and "return" in present:
        return ["return", "price_divisor"]
    if "adjustment_factor" in present:
        return ["adjustment_factor"]
    splits = [role for role in _SPLIT_ROLES if role in present]
    dividends = [role for role in _DIVIDEND_ROLES if role in present]
    return [*splits[:1], *dividends[:1]] or ["return"]


def _roles_beside_returns(present: Collection[str]) -> list[str]:
    """Return the roles to read beside declared returns. Without a close, other prices cannot be put on their scale."""
    if "close" in present:
        return [*OTHER_FIELDS, "close", "raw_close", "price_divisor", *_DELISTING_ROLES]
    return [*QUANTITY_FIELDS, *_DELISTING_ROLES]


def _positions_of(roles: Iterable[str], table: Table, among: Sequence[int]) -> dict[str, int]:
    found = {role: table.find_column(ROLES[role], among=among) for role in roles}
    return {role: position for role, position in found.items() if position is not None}
