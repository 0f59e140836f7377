"""What the names in an expression stand for on one panel."""

from collections.abc import Iterator, Sequence
from copy import deepcopy
from typing import cast

import numpy as np

from prereg.marketdata.alignment import Needs, request_for
from prereg.marketdata.bars import Floats, Request
from prereg.marketdata.panel import Panel
from prereg.protocol.errors import StrategyError
from prereg.protocol.spec.document import Protocol, PythonFeature
from prereg.protocol.spec.fields import FIELDS, PriceField
from prereg.protocol.spec.learning import BarrierLabel
from prereg.protocol.spec.strategies import PythonStrategy, label_of
from prereg.strategies.features.evaluator import Evaluator
from prereg.strategies.user_code.loading import UserCode, loaded


def needs(protocol: Protocol, panel: str) -> Needs:
    """The price fields that a panel's strategies and switches read."""
    read = {"close", *(["open"] if any(variant.trades_at_open for variant in protocol.variants) else [])}
    for strategy in protocol.strategies_on(panel).values():
        names = protocol.names_read_by(strategy)
        functions = [strategy, *(protocol.features.get(name) for name in names)]
        read |= names | {
            f for each in functions if isinstance(each, PythonStrategy | PythonFeature) for f in each.fields
        }
        if isinstance(label := label_of(strategy), BarrierLabel):
            read |= {"open", "high", "low"}
        elif label and label.entry == "next_open":
            read.add("open")

    def fields(prefix: str) -> tuple[PriceField, ...]:
        return tuple(field for field in FIELDS if field == "close" or prefix + field in read)

    return Needs(fields(""), {name: fields(f"{name}.") for name in protocol.panels[panel].context})


def request_of(protocol: Protocol, panel: str) -> Request:
    """What a panel needs from a source."""
    return request_for(protocol.data, protocol.panels[panel], needs(protocol, panel))


def evaluator(protocol: Protocol, panel: Panel, code: UserCode) -> Evaluator:
    """Evaluates the protocol's expressions on a panel."""

    def resolve(name: str) -> Floats | str:
        if isinstance(feature := protocol.features.get(name), PythonFeature):
            return next(python_feature(name, feature, panel, [len(panel.dates) - 1], code))
        series, _, field = name.rpartition(".")
        if series:
            return panel.context[series].lagged(cast(PriceField, field))
        return feature or panel.fields[cast(PriceField, field)]

    return Evaluator(panel.dates, panel.members, resolve)


def python_feature(
    name: str, feature: PythonFeature, panel: Panel, rows: Sequence[int], code: UserCode
) -> Iterator[Floats]:
    """The user's feature on the history that ends at each row. Its code is loaded afresh, so nothing carries over."""
    import pandas as pd

    from prereg.strategies.user_code.history import histories

    for history in histories(panel, feature.fields, rows):
        dates, symbols = history.dates, list(panel.symbols)
        with loaded(code, feature, f"Feature {name} on the history to {history.date:%Y-%m-%d}") as call:
            answer = call.function(history, **deepcopy(feature.params))
            if not (
                isinstance(answer, pd.DataFrame) and answer.index.isin(dates).all() and set(answer) == set(symbols)
            ):
                fault = f"Feature {name} ({feature.file}): expected a DataFrame with history.close's dates and symbols."
                raise StrategyError(fault, "Return one value for each date and asset; NaN where there is none.", fault)
            values = answer.reindex(index=dates, columns=symbols).to_numpy(np.float64, copy=True, na_value=np.nan)
        yield values
