"""Takes the weights that the user hands to a `live` strategy, and checks them as a run would check its tape."""

from collections.abc import Mapping, Sequence
from datetime import date
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

import numpy as np

from prereg.marketdata import limits
from prereg.marketdata.bars import Floats
from prereg.marketdata.readers.one_decision import OneDecision, from_pairs, read_one_decision
from prereg.marketdata.readers.vocabulary import symbol_key
from prereg.marketdata.readers.weights import Weights
from prereg.marketdata.readers.wording import listing
from prereg.protocol.errors import DataError, UsageError, suggestion
from prereg.protocol.spec.document import Protocol
from prereg.protocol.spec.strategies import LiveStrategy
from prereg.runner.frames import frame_writer
from prereg.runner.live.due import Owner
from prereg.strategies.rounded_weights import without_rounding_excess

if TYPE_CHECKING:
    import pandas as pd

WeightsSource: TypeAlias = "str | PathLike[str] | Mapping[str, float] | pd.Series[float] | pd.DataFrame"
GivenWeights: TypeAlias = "WeightsSource | Mapping[str, WeightsSource] | Sequence[str] | None"
"""A file, a table, or weights by symbol. For several live strategies, a mapping to those from `STRATEGY` or
`PANEL.STRATEGY`, or strings of the form `NAME=FILE`."""

_SUM_TOLERANCE = 0.005
"""How far a row for cash, or for the total, may be from what the other rows give, since all may be rounded."""


class Offer(NamedTuple):
    """Weights as they were given, and what messages call their source."""

    name: str
    decision: OneDecision

    def check_date(self, session: date, next_session: date) -> None:
        """Refuse weights that are dated before their decision, or after the next session on which they could trade."""
        dated = self.decision.dated
        if dated is not None and not session <= dated <= next_session:
            raise DataError(
                f"The last weights in {self.name} are dated {dated}, and the decision of {session} is due.",
                f"Give weights that are dated from {session} to {next_session}, or not at all. Nothing was recorded.",
            )

    def by_ticker(self, tickers: Sequence[str], max_gross: float) -> Floats:
        """Return the weights in shape (1, tickers). An excess over `max_gross` from rounding is scaled away."""
        weights = self._of_assets({symbol_key(ticker) for ticker in tickers})
        values = np.array([[weights.get(symbol_key(ticker), 0.0) for ticker in tickers]])
        row = Weights(np.zeros(1, "datetime64[D]"), tuple(tickers), values)
        return without_rounding_excess(row, max_gross).values

    def _of_assets(self, assets: set[str]) -> dict[str, float]:
        """Return the assets' weights. The only others may be a true `CASH` or `TOTAL`, as a spreadsheet has."""
        weights = {symbol: weight for symbol, weight in self.decision.weights.items() if symbol in assets}
        others = {symbol: weight for symbol, weight in self.decision.weights.items() if symbol not in assets}
        invested = sum(weights.values())
        implied = {"CASH": 1 - invested, "TOTAL": invested + others.get("CASH", 0.0)}
        unknown = [symbol for symbol, weight in others.items() if weight and symbol not in implied]
        if unknown:
            raise DataError(
                f"{self.name} has a weight for {listing(unknown)}, which the panel does not trade."
                f"{suggestion(unknown[0], assets)}",
                f"Its assets are {listing(sorted(assets))}. Leave out a cash fund: what is not invested is cash. "
                "Nothing was recorded.",
            )
        for label, expected in implied.items():
            if label in others and abs(others[label] - expected) > _SUM_TOLERANCE:
                raise DataError(
                    f"{self.name} gives {label} as {others[label]:g}, and its other weights make it {expected:g}.",
                    "Give weights as fractions, or with a % sign. Correct or remove that row. Nothing was recorded.",
                )
        return weights


def offers_by_owner(given: GivenWeights, protocol: Protocol) -> dict[Owner, Offer]:
    """Read what was given, for each live strategy and panel that it is meant for.

    Raises:
        UsageError: It is not clear which that is.
        DataError: The weights cannot be read.
    """
    owners = [
        Owner(panel, name)
        for panel in protocol.panels
        for name, strategy in protocol.strategies_on(panel).items()
        if isinstance(strategy, LiveStrategy)
    ]
    offers = {}
    for label, source in _labelled(given):
        owner = _owner_called(label, owners)
        if owner in offers:
            raise UsageError(f"Weights were given twice for {owner.strategy} on {owner.panel}.", "Give them once.")
        offers[owner] = _read(source, protocol)
    return offers


def _labelled(given: GivenWeights) -> list[tuple[str, Any]]:
    """Return each source with the name that it was given under, which is empty if it had none."""
    if given is None:
        return []
    if isinstance(given, list | tuple):
        return [_split_off_label(argument) for argument in given]
    if isinstance(given, Mapping) and given and all(map(_is_source, given.values())):
        return list(given.items())
    return [("", given)]


def _is_source(value: object) -> bool:
    return isinstance(value, str | PathLike) or hasattr(value, "items")


def _split_off_label(argument: object) -> tuple[str, object]:
    """Read `NAME=FILE`, or a plain path, which may itself have an equals sign in it."""
    if not isinstance(argument, str) or "=" not in argument or Path(argument).exists():
        return "", argument
    label, _, path = argument.partition("=")
    return label, path


def _owner_called(label: str, owners: Sequence[Owner]) -> Owner:
    if not owners:
        raise UsageError(
            'Weights were given, and no strategy is of the kind "live".', "A frozen rule computes its own."
        )
    matches = [owner for owner in owners if label in ("", owner.strategy, str(owner))]
    if len(matches) == 1:
        return matches[0]
    fault = "The weights could be for several live strategies or panels."
    if not matches:
        fault = f"There is no live strategy {label!r}."
    names = listing([str(owner) for owner in owners])
    raise UsageError(fault, f"Give --weights NAME=FILE for each, where NAME is one of {names}.")


def _read(source: Any, protocol: Protocol) -> Offer:
    if isinstance(source, str | PathLike):
        return _read_file(Path(source).expanduser(), protocol)
    if hasattr(source, "columns"):
        with frame_writer() as writer:
            return _read_file(writer.named("the DataFrame of weights", source), protocol)
    if not hasattr(source, "items"):
        fault = f"`weights` takes a path, a mapping, a Series or a DataFrame; found {type(source).__name__}."
        raise UsageError(fault, 'Give them by symbol, as in {"SPY": 0.6}.')
    return Offer("`weights`", from_pairs(source.items(), "`weights`"))


def _read_file(path: Path, protocol: Protocol) -> Offer:
    if not path.exists() or path.is_dir():
        raise DataError(f"There is no file {path}.", "Give the path of a file of weights.")
    limits.FILE_BYTES.check(path.stat().st_size, path.name)
    return Offer(path.name, read_one_decision(path.read_bytes(), path.name, protocol.data.reading))
