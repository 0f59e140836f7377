"""Where prices come from."""

from typing import Annotated, Literal

from pydantic import Field

from prereg.protocol.spec.values import Distinct, Seed, StudyPath
from prereg.protocol.strict import Strict


class YahooSource(Strict):
    """Daily bars from Yahoo Finance, kept as a local snapshot."""

    kind: Literal["yfinance"]


class FileSource(Strict):
    """Your own price files."""

    kind: Literal["files"]
    pinned: Annotated[tuple[StudyPath, ...], Distinct] = ()
    """Files or folders in the study whose hashes the freeze records. Without any, `--data` binds at first use."""


class RandomWalkSource(Strict):
    """Independent driftless random walks in log price, for studies of a method rather than of a market."""

    kind: Literal["random_walk"]
    seed: Seed
    """Seeds the walks."""
    daily_volatility: Annotated[float, Field(gt=0, le=0.1)]
    """The standard deviation of one step."""
