"""The price fields that a protocol can read. Every other list of them follows from this one."""

from typing import Literal, get_args

OptionalField = Literal["open", "high", "low", "volume", "raw_close"]
"""The fields that are read only when a protocol asks for them. The close is always read."""
PriceField = Literal["close", OptionalField]
FIELDS: tuple[PriceField, ...] = get_args(PriceField)
