"""What is kept of a grid's specifications, and the two files in which a bundle holds it.

However many specifications there are, their net returns are one matrix in NumPy's `.npy` format. A small JSON file
beside it holds the rest.
"""

import io
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate
from typing import Annotated, Self

import numpy as np
from pydantic import Field, ValidationError

from prereg.marketdata.bars import Floats
from prereg.protocol.spec.strategies import Specification, Specifications
from prereg.protocol.strict import Strict

_FLOAT = np.dtype("<f8")


@dataclass(frozen=True)
class GridSeries:
    """The baseline accounts of one strategy's specifications. There is an account for each specification and seed."""

    specifications: Specifications
    net_returns: Floats
    """Shape (accounts, sessions). Those of a failed specification are zero."""
    mean_turnover: Floats
    """Each account's one-way turnover in an average session, shape (accounts,)."""
    failures: dict[int, str]
    """Why a specification could not be run, by its number."""

    @classmethod
    def zeros(cls, specifications: Specifications, sessions: int) -> Self:
        """Return series to be filled in."""
        accounts = sum(specifications.seed_counts)
        return cls(specifications, np.zeros((accounts, sessions)), np.zeros(accounts), {})

    @cached_property
    def _first_rows(self) -> list[int]:
        return list(accumulate(self.specifications.seed_counts, initial=0))

    def rows(self, specification: Specification) -> slice:
        """Return where a specification's accounts are, in the order of its seeds."""
        return slice(self._first_rows[specification.number - 1], self._first_rows[specification.number])


class _Summary(Strict):
    """The JSON file."""

    mean_turnover: list[Annotated[float, Field(ge=0)]]
    failures: dict[int, Annotated[str, Field(min_length=1)]]


def grid_file_names(strategy: str) -> tuple[str, str]:
    """Return the paths of a grid's matrix and of its summary, inside its panel's folder."""
    return f"series/specifications/{strategy}.npy", f"series/specifications/{strategy}.json"


def grid_files(strategy: str, grid: GridSeries) -> Iterator[tuple[str, bytes]]:
    """Yield the path and the content of both files."""
    matrix_file, summary_file = grid_file_names(strategy)
    matrix = np.ascontiguousarray(grid.net_returns, _FLOAT)
    yield matrix_file, b"".join([_npy_header(matrix.shape), matrix.data])
    summary = _Summary(mean_turnover=grid.mean_turnover.tolist(), failures=dict(sorted(grid.failures.items())))
    yield summary_file, summary.model_dump_json().encode() + b"\n"


def read_grid(files: Mapping[str, bytes], strategy: str, specifications: Specifications, sessions: int) -> GridSeries:
    """Read a grid's series from a panel's files. The matrix is a view of its file, and no copy.

    Raises:
        ValueError: A file is missing or has the wrong shape. The message starts with its name.
    """
    matrix_file, summary_file = grid_file_names(strategy)
    accounts = sum(specifications.seed_counts)
    header = _npy_header((accounts, sessions))
    content = files.get(matrix_file, b"")
    if not content.startswith(header) or len(content) != len(header) + accounts * sessions * _FLOAT.itemsize:
        raise ValueError(f"{matrix_file} does not hold {sessions} returns for each of {accounts} accounts.")
    net_returns = np.frombuffer(content, _FLOAT, offset=len(header)).reshape(accounts, sessions)
    if not (net_returns.min() >= -1 and net_returns.max() < np.inf):
        raise ValueError(f"{matrix_file} has a value that is no return.")
    try:
        summary = _Summary.model_validate_json(files.get(summary_file, b""))
    except ValidationError:
        raise ValueError(f"{summary_file} is missing or malformed.") from None
    may_fail = {each.number for each in specifications.others}
    if len(summary.mean_turnover) != accounts or not summary.failures.keys() <= may_fail:
        raise ValueError(f"{summary_file} does not describe the protocol's specifications.")
    return GridSeries(specifications, net_returns, np.array(summary.mean_turnover), summary.failures)


def _npy_header(shape: tuple[int, ...]) -> bytes:
    stream = io.BytesIO()
    np.lib.format.write_array_header_1_0(stream, {"descr": _FLOAT.str, "fortran_order": False, "shape": shape})
    return stream.getvalue()
