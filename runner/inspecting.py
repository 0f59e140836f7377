"""How price files are understood, apart from any study."""

from dataclasses import asdict, dataclass
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

from pydantic import ValidationError

from prereg.marketdata.canonical import canonical_sha256
from prereg.marketdata.readers.catalog import Catalog, read_files
from prereg.marketdata.survey import Survey, survey
from prereg.protocol import jsontext
from prereg.protocol.errors import UsageError
from prereg.protocol.spec.reading import ReadSettings

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, repr=False)
class Inspection:
    """Every symbol in some files, over all their dates."""

    catalog: Catalog
    survey: Survey

    @property
    def input_sha256(self) -> str:
        """The hash of the canonical matrix of closes."""
        return canonical_sha256(self.survey.bars)

    @property
    def close(self) -> "pd.DataFrame":
        """That matrix."""
        import pandas as pd

        bars = self.survey.bars
        return pd.DataFrame(bars.fields["close"], pd.DatetimeIndex(bars.dates, name="date"), list(bars.symbols))

    @property
    def coverage(self) -> "pd.DataFrame":
        """Each symbol's spacing, first and last value, and count of missing ones."""
        import pandas as pd

        return pd.DataFrame(map(asdict, self.survey.coverage))

    @property
    def flags(self) -> "pd.DataFrame":
        """Suspect prices."""
        import pandas as pd

        columns = ["symbol", "kind", "first", "last", "sessions", "detail"]
        return pd.DataFrame(list(map(dict, self.survey.flags)), columns=columns)

    def __repr__(self) -> str:
        return f"Inspection({len(self.survey.flags)} flags)\n{self.coverage}"


def inspect(*paths: str | PathLike[str], **settings: str | None) -> Inspection:
    """Read price files or folders. The keywords are those of an entry in a protocol's `data.reading`."""
    if not paths:
        raise UsageError("Name at least one price file or folder.")
    try:
        chosen = ReadSettings.model_validate(settings)
    except ValidationError as error:
        raise UsageError("\n".join(jsontext.located(error, dict(settings), ReadSettings.model_fields))) from None
    catalog = read_files([Path(path).expanduser() for path in paths], [chosen])
    return Inspection(catalog, survey(catalog))
