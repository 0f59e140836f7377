"""Decides, by their headings, which of one symbol's columns is its price and what the others hold.

A column's role is a key of `vocabulary.ROLES`, such as `open`, `volume` or `adjusted_close`.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from prereg.marketdata.readers import vocabulary
from prereg.marketdata.readers.columns import is_text
from prereg.marketdata.readers.returns import RETURN_KINDS
from prereg.marketdata.readers.tables import Table
from prereg.marketdata.readers.vocabulary import ROLES, heading_key, role_of
from prereg.protocol.errors import DataError
from prereg.protocol.spec.fields import OTHER_FIELDS, SCALED_FIELDS
from prereg.protocol.spec.reading import setting


@dataclass(frozen=True)
class ColumnGroup:
    """The columns from which one series is read or, in a long table, every series."""

    symbol: str
    """The symbol that the header gives them, or '' if it gives none."""
    price_position: int
    """The column that becomes the series' close. It holds returns or a rate if the settings say so."""
    other_positions: Mapping[str, int]
    """The other columns to read, by role. The role `close` here is the raw close beside an adjusted price."""

    @property
    def positions(self) -> list[int]:
        """All the columns, with the price first."""
        return [self.price_position, *self.other_positions.values()]


def assign_roles(table: Table, positions: Sequence[int], symbol: str = "") -> ColumnGroup:
    """Choose the price and the other fields among these columns, and leave out the rest.

    Raises:
        DataError: If it is not clear which column is the price, or two different ones have the same role.
    """
    price_position = _find_price(table, positions)
    other_positions = {}
    if table.settings.values in (None, "prices"):
        for role in _roles_beside(role_of(table.headings[price_position])):
            position = table.find_column(ROLES[role], among=positions)
            if position is not None:
                other_positions[role] = position
    return ColumnGroup(symbol, price_position, other_positions)


def are_field_headings(headings: Sequence[str]) -> bool:
    """Return whether headings name fields, and not symbols. One word may not tell: LOW, OPEN and NAV are tickers."""
    roles = [role_of(heading) for heading in headings]
    for heading, role in zip(headings, roles, strict=True):
        if role in ("adjusted_close", "return"):
            return True
        if role == "close" and vocabulary.CLOSE[heading_key(heading)] < vocabulary.SHORT_CLOSE_RANK:
            return True
    if "close" in roles and all(roles):
        return True
    return {"open", "high", "low"} <= set(roles)


def _find_price(table: Table, positions: Sequence[int]) -> int:
    """Return the column that the settings name, or else the adjusted close, the close, or the only one of numbers."""
    holds_returns = table.settings.values in RETURN_KINDS
    preferred_roles = ["return"] if holds_returns else ["adjusted_close", "close"]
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


def _roles_beside(price_role: str | None) -> list[str]:
    """Return the roles to look for beside the price, given the role that its own heading has, if any."""
    roles: list[str] = list(OTHER_FIELDS)
    if price_role in ("adjusted_close", None):
        roles.append("close")
    if price_role == "adjusted_close":
        roles.extend(f"adjusted_{name}" for name in SCALED_FIELDS)
    return roles
