"""Parses one group of a table's columns into price fields, and into the columns by which the close is adjusted."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from prereg.marketdata.bars import Floats
from prereg.marketdata.readers import crsp, currencies
from prereg.marketdata.readers.numbers import Unit, is_missing, parse_numbers
from prereg.marketdata.readers.returns import RETURN_KINDS
from prereg.marketdata.readers.roles import ColumnGroup
from prereg.marketdata.readers.series import ADJUSTERS, Adjuster, to_adjusted_scale
from prereg.marketdata.readers.tables import Labels, Table
from prereg.marketdata.readers.vocabulary import CLOSE_ROLES, heading_key, role_of
from prereg.marketdata.readers.wording import LONGEST_QUOTATION
from prereg.protocol.spec.fields import QUANTITY_FIELDS, SCALED_FIELDS, PriceField

_RETURN_ROLES = ("return", "delisting_return")
_PRICE_ROLES = (*CLOSE_ROLES, *SCALED_FIELDS)
_PARTS_OF_A_NUMBER = "0123456789.,+-()%'\"= "


@dataclass(frozen=True)
class ParsedColumn:
    """The values of one column in every row of a table."""

    values: Floats
    unreadable: Mapping[int, str] = field(default_factory=dict)
    """The text of each cell that holds no number, by row number."""
    is_decorated: bool = False
    """Whether some cells hold more than a plain number, such as a currency's sign."""


@dataclass(frozen=True)
class ParsedGroup:
    """What a group of columns holds in every row of a table."""

    fields: Mapping[PriceField, ParsedColumn]
    adjusters: Mapping[Adjuster, ParsedColumn]
    is_raw_close_unproven: bool
    """Whether `raw_close` is only the other close beside an adjusted one. Yahoo's, for one, is adjusted for splits."""
    currencies: Labels | None
    """Each row's currency, if a column or the prices' signs give any."""


def parse_group(table: Table, group: ColumnGroup, decimal_mark: str, price_unit: Unit) -> ParsedGroup:
    """Parse a group's columns. If its price is an adjusted close, the open, high and low are put on that scale."""
    holds_returns = table.settings.values in RETURN_KINDS

    def parse(position: int, unit: Unit) -> ParsedColumn:
        if group.is_crsp:
            return _parse_crsp_column(table, position, decimal_mark, unit)
        return _parse_column(table, table.columns[position], decimal_mark, unit)

    price = parse(group.price_position, price_unit)
    by_role = {}
    for role, position in group.other_positions.items():
        if role == "delisting_flag":
            by_role[role] = _parse_flags(table.columns[position])
        else:
            by_role[role] = parse(position, _unit_of(role, price_unit if holds_returns else "fraction"))
    if "return" in by_role and not group.is_crsp:
        by_role["return"] = ParsedColumn(by_role["return"].values)  # It is only compared with the close.

    adjusters = {name: by_role[name] for name in ADJUSTERS if name in by_role}
    other_close = by_role.get("close")
    fields: dict[PriceField, ParsedColumn] = {"close": price}
    if holds_returns:
        fields |= _other_fields(by_role, price, quoted=None)
        if other_close is not None:
            adjusters["price"] = ParsedColumn(np.where(other_close.values > 0, other_close.values, np.nan))
    else:
        quoted = other_close or (by_role.get("raw_close") if _is_headed_adjusted(table, group) else None)
        fields |= _other_fields(by_role, price, quoted)

    is_unproven = False
    if "raw_close" in by_role:
        fields["raw_close"] = by_role["raw_close"]
        fields |= _volume_as_traded(by_role, other_close or price, table, group)
    elif other_close is not None and group.other_close_is != "adjusted":
        fields["raw_close"] = other_close
        is_unproven = group.other_close_is is None
    elif group.price_is == "raw" and not holds_returns:
        fields["raw_close"] = price
    return ParsedGroup(fields, adjusters, is_unproven, _row_currencies(table, group, price))


def _unit_of(role: str, return_unit: Unit) -> Unit:
    if role in QUANTITY_FIELDS:
        return "count"
    return return_unit if role in _RETURN_ROLES else "plain"


def _is_headed_adjusted(table: Table, group: ColumnGroup) -> bool:
    return group.price_is == "adjusted" and role_of(table.headings[group.price_position]) != "close"


def _parse_column(table: Table, column: pa.ChunkedArray, decimal_mark: str, unit: Unit) -> ParsedColumn:
    numbers = parse_numbers(column, decimal_mark, unit)
    if not numbers.unreadable.size:
        return ParsedColumn(numbers.values, is_decorated=numbers.is_decorated)
    row_numbers = table.row_numbers[numbers.unreadable].tolist()
    texts = [str(cell)[:LONGEST_QUOTATION] for cell in column.take(numbers.unreadable).to_pylist()]
    return ParsedColumn(numbers.values, dict(zip(row_numbers, texts, strict=True)), numbers.is_decorated)


def _parse_crsp_column(table: Table, position: int, decimal_mark: str, unit: Unit) -> ParsedColumn:
    """Parse a column by CRSP's conventions for its role."""
    role = role_of(table.headings[position])
    column = table.columns[position]
    if role in _RETURN_ROLES and pa.types.is_string(column.type):
        column = _with_codes_for_letters(column, in_percent=unit == "percent")
    parsed = _parse_column(table, column, decimal_mark, unit)
    if role in _PRICE_ROLES:
        return replace(parsed, values=crsp.prices(parsed.values))
    if role == "volume":
        return replace(parsed, values=crsp.volumes(parsed.values))
    return parsed


def _with_codes_for_letters(returns: pa.ChunkedArray, *, in_percent: bool) -> pa.ChunkedArray:
    """Write the code for each letter, such as `C` or Stata's `.c`. In percent, where -66 is a return, write a blank."""
    replacements = {}
    for letter, code in crsp.CODE_OF_LETTER.items():
        for spelling in (letter, letter.lower(), f".{letter}", f".{letter.lower()}"):
            replacements[spelling] = "" if in_percent else str(code)
    positions = pc.index_in(pc.ascii_trim_whitespace(returns), pa.array(list(replacements)))
    return pc.coalesce(pa.array(list(replacements.values())).take(positions), returns)


def _parse_flags(column: pa.ChunkedArray) -> ParsedColumn:
    """Return the kind of delisting that each of CRSP's flags stands for, and 0 for any other cell."""
    flags = Labels.of(column, str.strip)
    kinds = [crsp.DELISTING_OF_FLAG.get(name, 0) for name in flags.names]
    return ParsedColumn(np.array(kinds, np.float64)[flags.codes])


def _other_fields(
    by_role: Mapping[str, ParsedColumn], close: ParsedColumn, quoted: ParsedColumn | None
) -> dict[PriceField, ParsedColumn]:
    """Return the volume, and the open, high and low. Those move from the scale of `quoted`, if given, to `close`."""
    fields = {name: by_role[name] for name in QUANTITY_FIELDS if name in by_role}
    for name in SCALED_FIELDS:
        if f"adjusted_{name}" in by_role:
            fields[name] = by_role[f"adjusted_{name}"]
        elif name in by_role and quoted is not None:
            raw = by_role[name]
            values = to_adjusted_scale(raw.values, close.values, quoted.values)
            fields[name] = ParsedColumn(values, {**quoted.unreadable, **raw.unreadable})
        elif name in by_role:
            fields[name] = by_role[name]
    return fields


def _volume_as_traded(
    by_role: Mapping[str, ParsedColumn], close: ParsedColumn, table: Table, group: ColumnGroup
) -> dict[PriceField, ParsedColumn]:
    """Undo the adjustment for splits that Sharadar makes to its `volume`, as it does to its `close`."""
    is_sharadar = heading_key(table.headings[group.other_positions["raw_close"]]) == "closeunadj"
    has_split_adjusted_close = "close" in by_role or not _is_headed_adjusted(table, group)
    if "volume" not in by_role or not is_sharadar or not has_split_adjusted_close:
        return {}
    volume = by_role["volume"]
    with np.errstate(all="ignore"):
        return {"volume": replace(volume, values=volume.values * (close.values / by_role["raw_close"].values))}


def _row_currencies(table: Table, group: ColumnGroup, price: ParsedColumn) -> Labels | None:
    if group.currency_position is not None:
        column = table.columns[group.currency_position]
        distinct = pa.chunked_array([pc.unique(column).cast(pa.string())])
        blanks = set(distinct.filter(pa.array(is_missing(distinct))).to_pylist())
        return Labels.of(column, lambda text: "" if text in blanks else currencies.plain(text))
    if price.is_decorated:
        decorations = pc.utf8_trim(table.columns[group.price_position].cast(pa.string()), _PARTS_OF_A_NUMBER)
        return Labels.of(decorations, currencies.named_in)
    return None
