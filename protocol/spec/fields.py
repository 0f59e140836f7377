"""The price fields that a protocol can read. A new one is added here alone: every other list follows from these.

`close` is adjusted for splits and dividends. `raw_close` is the close as it was traded.
"""

from typing import Literal, get_args

ScaledField = Literal["open", "high", "low"]
"""Prices other than the close. They are put on the scale of the adjusted close, and must be positive."""
QuantityField = Literal["volume"]
"""Fields that are no price. They are not adjusted, and may be zero."""
OptionalField = Literal[ScaledField, QuantityField, "raw_close"]
"""The fields that are read only when a protocol asks for them. The close is always read."""
PriceField = Literal["close", OptionalField]

FIELDS: tuple[PriceField, ...] = get_args(PriceField)
SCALED_FIELDS: tuple[PriceField, ...] = get_args(ScaledField)
QUANTITY_FIELDS: tuple[PriceField, ...] = get_args(QuantityField)
CLOSE_FIELDS: tuple[PriceField, ...] = ("close", "raw_close")
OTHER_FIELDS = (*SCALED_FIELDS, *QUANTITY_FIELDS)

RAW_CLOSE_REMEDY = (
    'Supply the closes as they were traded. If a file\'s close is that, say "close_is": "raw" in data.reading. '
    "Yahoo's Close is not: it is adjusted for later splits. Without them, amend the protocol to use returns and other "
    "ratios of `close`. Its level, as in `close * volume`, reflects later dividends, and the report will warn of that."
)
"""What to do when a protocol reads `raw_close` and the prices lack it."""
