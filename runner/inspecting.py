"""Reads price files outside any study, so that a user can see how they are understood before freezing a plan."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from prereg.marketdata.canonical import canonical_sha256
from prereg.marketdata.readers.catalog import Catalog, read_files
from prereg.marketdata.survey import Survey, survey
from prereg.protocol.errors import UsageError
from prereg.runner.frames import Source, frame_writer
from prereg.runner.read_settings import checked_settings

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, repr=False)
class Inspection:
    """What was read from some price files: every symbol, over all its dates."""

    catalog: Catalog
    """Each file, with the layout that it was found to have."""
    survey: Survey
    """The prices of all the files together, with their coverage and suspect values."""

    @property
    def input_sha256(self) -> str:
        """The hash of the closes in a canonical form, which does not depend on how the files are laid out."""
        return canonical_sha256(self.survey.bars)

    @property
    def close(self) -> "pd.DataFrame":
        """The closes, with a row for each date and a column for each symbol."""
        import pandas as pd

        bars = self.survey.bars
        dates = pd.DatetimeIndex(bars.dates, name="date")
        return pd.DataFrame(bars.fields["close"].dense(), index=dates, columns=list(bars.symbols))

    @property
    def coverage(self) -> "pd.DataFrame":
        """A row for each symbol: the spacing of its dates, its first and last value, and how many are missing."""
        import pandas as pd

        return pd.DataFrame([asdict(symbol) for symbol in self.survey.coverage])

    @property
    def flags(self) -> "pd.DataFrame":
        """A row for each suspect price or run of prices, such as a spike or a stale stretch."""
        import pandas as pd

        columns = ["symbol", "kind", "first", "last", "sessions", "detail"]
        return pd.DataFrame([dict(flag) for flag in self.survey.flags], columns=columns)

    def __repr__(self) -> str:
        return f"Inspection({len(self.survey.flags)} flags)\n{self.coverage}"


def inspect(*paths: "Source", **settings: str | int | Sequence[str] | None) -> Inspection:
    """Read price files, folders or DataFrames. The keywords are those of an entry in a protocol's `data.reading`."""
    if not paths:
        raise UsageError("Name at least one price file or folder.")
    read_settings = checked_settings(settings)
    with frame_writer() as writer:
        catalog = read_files([Path(path).expanduser() for path in writer.paths(paths)], [read_settings])
    return Inspection(catalog, survey(catalog))
