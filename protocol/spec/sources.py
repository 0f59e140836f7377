"""The sources of prices that a protocol can name in `data.source`.

Each source is a model here, listed in `Source`, and a module in `marketdata/sources/` that fetches its prices.
"""

from collections.abc import Mapping
from typing import Annotated, ClassVar, Literal, get_args

from pydantic import Field

from prereg.protocol.spec.values import Distinct, Seed, StudyPath
from prereg.protocol.strict import Strict


class SourceModel(Strict):
    """What every source declares about itself. These class variables are not keys of a protocol."""

    module: ClassVar[str]
    """The module in `marketdata/sources/` whose `fetch` gets the prices."""
    method_version: ClassVar[int] = 1
    """Raise it whenever a change to the reader alters the bars that the same input gives."""
    origins: ClassVar[Mapping[str, str]]
    """Each `origin` that the source may record in the ledger, with the words that a report uses for it."""
    real_market: ClassVar[bool] = True
    """Whether the prices come from a market. If not, they never lay in the future, so no session is prospective."""


class YahooSource(SourceModel):
    """Daily bars from Yahoo Finance, kept as a local snapshot."""

    module = "yahoo"
    method_version = 2
    origins: ClassVar[Mapping[str, str]] = {
        "yfinance": "Yahoo Finance, through yfinance",
        "snapshot": "a local snapshot of an earlier Yahoo Finance download",
    }

    kind: Literal["yfinance"]


class FileSource(SourceModel):
    """Your own price files."""

    module = "files"
    method_version = 2
    origins: ClassVar[Mapping[str, str]] = {"files": "files supplied by the author"}

    kind: Literal["files"]
    pinned: Annotated[tuple[StudyPath, ...], Distinct] = ()
    """Files or folders in the study whose hashes the freeze records. Without any, give the files with `--data`. Later
    runs are then held to the first prices that a strategy read."""


class RandomWalkSource(SourceModel):
    """Independent driftless random walks in log price, for studies of a method rather than of a market."""

    module = "simulated"
    method_version = 2
    origins: ClassVar[Mapping[str, str]] = {"random_walk": "seeded random walks, as registered"}
    real_market = False

    kind: Literal["random_walk"]
    seed: Seed
    """Seeds the walks."""
    daily_volatility: Annotated[float, Field(gt=0, le=0.1)]
    """The standard deviation of one step."""


Source = YahooSource | FileSource | RandomWalkSource
"""Every source. The schema of `data.source` and the tables below follow from this list."""


def _kind(model: type[SourceModel]) -> str:
    """The value of `kind` that selects this model."""
    return str(get_args(model.model_fields["kind"].annotation)[0])


SOURCES: dict[str, type[SourceModel]] = {_kind(model): model for model in get_args(Source)}
"""Each source's model, by its `kind`."""

REHEARSAL_ORIGIN = "simulated"
"""The origin that a rehearsal records, whichever source the protocol names."""

ORIGIN_DESCRIPTIONS: dict[str, str] = {
    **{origin: words for model in SOURCES.values() for origin, words in model.origins.items()},
    REHEARSAL_ORIGIN: "prices simulated for a rehearsal",
}
"""Every `origin` that the ledger may hold, with the words that a report uses for it."""
