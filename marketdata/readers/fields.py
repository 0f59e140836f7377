"""Sorts the price fields by how they are read. The fields themselves are listed in `prereg.protocol.spec.fields`."""

from prereg.protocol.spec.fields import FIELDS, PriceField

CLOSE_FIELDS: tuple[PriceField, ...] = ("close", "raw_close")
"""The adjusted close and the close as traded. A file with only one column of closes gives it for both."""
OTHER_FIELDS = tuple(name for name in FIELDS if name not in CLOSE_FIELDS)
"""The fields that a file has only if it has a column for them."""
SCALED_FIELDS: tuple[PriceField, ...] = ("open", "high", "low")
"""Prices other than the close. They are put on the scale of the adjusted close, and must be positive."""
QUANTITY_FIELDS = tuple(name for name in OTHER_FIELDS if name not in SCALED_FIELDS)
"""Every remaining field, such as volume. These are not adjusted, may be zero, and may be written as 1.5M."""
