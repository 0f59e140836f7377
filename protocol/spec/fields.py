"""The price fields that a protocol can read. To add one, add it to `OptionalField`: every other list follows from it.

`close` is adjusted for splits and dividends, and `open`, `high` and `low` are on its scale. `raw_close` is the close as
the source quotes it.
"""

from typing import Literal, get_args

OptionalField = Literal["open", "high", "low", "volume", "raw_close"]
"""The fields that are read only when a protocol asks for them. The close is always read."""
PriceField = Literal["close", OptionalField]
FIELDS: tuple[PriceField, ...] = get_args(PriceField)
