"""Lets the Python API take DataFrames as data. Each is written as Parquet, then read and hashed like any file."""

import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import count
from os import PathLike
from pathlib import Path, PurePath
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any, TypeAlias

from prereg.protocol.errors import UsageError, disk_errors

if TYPE_CHECKING:
    import pandas as pd

    from prereg.runner.data_paths import Data

Source: TypeAlias = "str | PathLike[str] | pd.DataFrame | pd.Series[float]"
Sources: TypeAlias = "Source | Sequence[Source]"
Given: TypeAlias = "Sources | Mapping[str, Sources] | None"
"""Paths and DataFrames for every panel, or a mapping from panels to them. A key with a dot in it, such as
`funda.csv`, is no panel: it names the file that a DataFrame stands for, as a dataset needs."""


@contextmanager
def as_paths(data: Given) -> Iterator["Data"]:
    """Yield `data` with a temporary file in place of each DataFrame."""
    if data is None:
        yield None
        return
    with frame_writer() as writer:
        if not isinstance(data, Mapping):
            yield writer.paths(data)
            return
        named = [writer.named(name, frame) for name, frame in data.items() if "." in str(name)]
        by_panel = {str(name): writer.paths(own) + named for name, own in data.items() if "." not in str(name)}
        yield {"": named, **by_panel}


@contextmanager
def frame_writer() -> Iterator["FrameWriter"]:
    """Yield a writer whose files last until the block ends."""
    with disk_errors(), TemporaryDirectory(prefix="prereg-frames-", ignore_cleanup_errors=True) as folder:
        yield FrameWriter(Path(folder))


class FrameWriter:
    """Writes DataFrames into a folder."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._numbers = count(1)

    def paths(self, sources: Sources) -> list[str | PathLike[str]]:
        """Return a path for each source, in order."""
        each: Sequence[Any] = sources if isinstance(sources, list | tuple) else [sources]
        paths: list[str | PathLike[str]] = []
        for source in each:
            if isinstance(source, str | PathLike):
                paths.append(source)
            else:
                paths.append(self.named(f"dataframe-{next(self._numbers)}.parquet", source))
        return paths

    def named(self, name: str, source: object) -> Path:
        """Write a DataFrame or a Series to a file of this name. A reader goes by content, and not by the suffix."""
        pandas = sys.modules.get("pandas")
        if pandas is None or not isinstance(source, pandas.DataFrame | pandas.Series):
            raise UsageError(
                f"`data` takes paths and pandas DataFrames; found {type(source).__name__}.",
                "Give a table with dates as its index or as a column. Only a DataFrame goes under a file's name.",
            )
        frame = pandas.DataFrame(source).rename(columns=str)
        path = self._folder / PurePath(name).name
        try:
            frame.to_parquet(path, compression=None)
        except (TypeError, ValueError, NotImplementedError) as error:
            remedy = "Give each column a name of its own, and values of one type."
            raise UsageError(f"The DataFrame cannot be stored: {error}", remedy) from None
        return path
