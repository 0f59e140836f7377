"""Reads a Stata data set into a grid of cells, with pandas."""

import io
import struct
from typing import TYPE_CHECKING

import pyarrow as pa

from prereg.marketdata import limits
from prereg.marketdata.readers.formats.columnar import check_decoded_size, typed_grid
from prereg.marketdata.readers.formats.stata_size import most_long_string_bytes
from prereg.marketdata.readers.grids import Grid, MalformedFileError
from prereg.protocol.errors import DataError
from prereg.protocol.spec.reading import ReadSettings

if TYPE_CHECKING:
    import pandas as pd

_OLD_VERSIONS = (104, 105, 108, 110, 111, 113, 114, 115)
STATA_SIGNATURES = (b"<stata_dta>", *(bytes([version, order, 1]) for version in _OLD_VERSIONS for order in (1, 2)))
"""Up to Stata 12, a file begins with its format's version, its byte order and a 1."""
_READ_ERRORS = (
    ValueError,
    LookupError,
    TypeError,
    AttributeError,
    OverflowError,
    AssertionError,
    StopIteration,
    struct.error,
)
"""What pandas raises for a damaged file."""


def read_stata(content: bytes, name: str, settings: ReadSettings) -> list[Grid]:
    """Return one grid, with each value as Stata shows it: a date by its format, and a labelled value as its label."""
    import pandas as pd

    try:
        limits.STATA_TEXT_BYTES.check(most_long_string_bytes(content), name)
        frame = pd.read_stata(io.BytesIO(content), order_categoricals=False)
    except _READ_ERRORS as error:
        fault = " ".join(str(error).split())
        if "are not unique" in fault:
            raise DataError(
                f"{name}: {fault.partition('. ')[0]}, so different things would get one name.",
                "In Stata, remove that variable's labels with `label values VARIABLE .`, and save it again.",
            ) from error
        raise MalformedFileError(f"{name} is not a Stata data set that can be read: {fault[:200]}") from error
    limits.check_table(len(frame), len(frame.columns), name)
    columns = [_as_arrow(column) for _, column in frame.items()]
    table = pa.table(columns, names=list(frame.columns))
    check_decoded_size(table, name)
    return [typed_grid(table, name)]


def _as_arrow(column: "pd.Series") -> pa.Array:
    if column.dtype == "category":
        # Values that have no label stay numbers, so labels and numbers may be mixed.
        labels = [str(label).removesuffix(".0") for label in column.cat.categories]
        return pa.array(column.cat.rename_categories(labels))
    if column.dtype == "float32":
        # Stata stores an imported 100.35 in single precision. Its shortest decimal is the number that was imported.
        return pa.array(column).cast(pa.string()).cast(pa.float64())
    return pa.array(column)
