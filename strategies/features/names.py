"""The names that expressions read: which price fields a protocol needs for them, and what each stands for on a panel.

A name is a price field (`close`), a context series' field (`vix.close`), a dataset's column (`funda.book`), or one of
the protocol's `features`, which is another expression or a user's Python function.
"""

from collections.abc import Iterator, Sequence
from typing import cast

import numpy as np

from prereg.marketdata.alignment import Needs, request_for
from prereg.marketdata.bars import Floats, Request
from prereg.marketdata.datasets import DatasetRequest
from prereg.marketdata.panel import Panel
from prereg.protocol.spec.document import Protocol, PythonFeature
from prereg.protocol.spec.expressions import split_text_test
from prereg.protocol.spec.fields import FIELDS, PriceField
from prereg.protocol.spec.learning import BarrierLabel
from prereg.protocol.spec.strategies import PythonStrategy, Strategy, label_of
from prereg.protocol.universe import requested_symbols, with_assets
from prereg.strategies.features.evaluator import Evaluator, Value
from prereg.strategies.user_code.loading import UserCode


def needs(protocol: Protocol, panel: str) -> Needs:
    """Return what a panel's strategies, and the variants that trade them, read."""
    strategies = protocol.strategies_on(panel).values()
    read = {"open"} if protocol.baseline.trades_at_open else set()
    for strategy in protocol.every_specification(panel).values():
        read |= _names_read(protocol, strategy)
    read |= protocol.names_read_on(panel) - protocol.features.keys()
    for_switches: tuple[PriceField, ...] = ()
    if "open" not in read and any(variant.trades_at_open for variant in protocol.variants):
        for_switches = ("open",)
    read.update(for_switches)

    def fields_read(prefix: str) -> tuple[PriceField, ...]:
        return tuple(field for field in FIELDS if field == "close" or prefix + field in read)

    traded: tuple[PriceField, ...] = ("close", "open") if protocol.baseline.trades_at_open else ("close",)
    return Needs(
        assets=fields_read(""),
        context={series: fields_read(f"{series}.") for series in protocol.panels[panel].context},
        every_cell=any(protocol.python_features_of(strategy) for strategy in strategies),
        dense_history=any(isinstance(strategy, PythonStrategy) for strategy in strategies),
        for_switches=for_switches,
        factors=protocol.factors,
        benchmarks=dict.fromkeys(protocol.benchmark_symbols_on(panel), traded),
    )


def _names_read(protocol: Protocol, strategy: Strategy) -> set[str]:
    """Return the series that a strategy reads through its expressions, its Python functions and its label."""
    in_expressions = protocol.names_read_by(strategy)
    read = in_expressions - protocol.features.keys()
    for function in (strategy, *(protocol.features.get(name) for name in in_expressions)):
        if isinstance(function, PythonStrategy | PythonFeature):
            read.update(function.fields)
    label = label_of(strategy)
    if isinstance(label, BarrierLabel):
        read.update(("open", "high", "low"))
    elif label and label.entry == "next_open":
        read.add("open")
    return read


def request_of(protocol: Protocol, panel: str) -> Request:
    """Return what to ask a source for, to build one of the protocol's panels.

    For `"symbols": "all"` it serves only as the ledger's name for the request, until `with_assets` has listed them.
    """
    listed = with_assets(protocol, panel, requested_symbols(protocol, panel))
    return request_for(protocol.data, listed.panels[panel], needs(protocol, panel))


def dataset_requests(protocol: Protocol, panel: str) -> dict[str, DatasetRequest]:
    """Return what a panel's strategies need of each dataset that they are given, by its name."""
    strategies = protocol.strategies_on(panel).values()
    given = {name for strategy in strategies for name in protocol.datasets_of(strategy, panel)}
    given.update(protocol.datasets_behind(protocol.regressors_on(panel), panel))
    given.update(protocol.datasets_behind(protocol.execution.cost_expressions.values(), panel))
    if not given:
        return {}
    read = {split_text_test(name) for name in protocol.names_read_on(panel)}
    requests = {}
    for name in sorted(given):
        dataset = protocol.datasets[name]
        constants = {}
        for column in dataset.columns:
            texts = frozenset(text for series, text in read if series == f"{name}.{column}" and text is not None)
            if texts:
                constants[column] = texts
        numeric = frozenset(column for column in dataset.columns if (f"{name}.{column}", None) in read)
        symbols = tuple(sorted(requested_symbols(protocol, panel))) if dataset.kind == "per_symbol" else ()
        requests[name] = DatasetRequest(name, dataset, symbols, protocol.data.end, constants, numeric)
    return requests


def _dataset_values(panel: Panel, name: str) -> Value:
    """Return what was known of a dataset's column on each row, or 1 and 0 for whether it equals some text."""
    series, text = split_text_test(name)
    dataset, _, column = series.partition(".")
    known = panel.datasets[dataset]
    updates = known.padded(column)
    if text is not None:
        updates = np.where(updates.astype(np.bool_), updates == text, np.nan)
    values = np.asarray(updates, np.float64)
    if known.is_common:
        return values[panel.standing_updates(dataset, np.arange(len(panel.dates)), np.zeros(1, np.intp))]
    standing = panel.all_standing_updates(dataset)
    return standing.with_cells(values[standing.cells])


def evaluator(protocol: Protocol, panel: Panel, code: UserCode) -> Evaluator:
    """Return an evaluator of the protocol's expressions on a panel."""

    def resolve(name: str) -> Value | str:
        feature = protocol.features.get(name)
        if isinstance(feature, PythonFeature):
            return next(python_feature(name, feature, panel, [len(panel.dates) - 1], code))
        if feature:
            return feature
        if "." in name and name.partition(".")[0] in panel.datasets:
            return _dataset_values(panel, name)
        series, _, field = name.rpartition(".")
        if series:
            return panel.context[series].lagged(cast(PriceField, field))
        # A halt is a session of the asset's own market, unlike a holiday. So a window counts it, at the last price.
        return panel.marked(cast(PriceField, field), panel.halted)

    return Evaluator(panel.dates, panel.members, resolve)


def python_feature(
    name: str, feature: PythonFeature, panel: Panel, rows: Sequence[int], code: UserCode
) -> Iterator[Floats]:
    """Yield a user's feature, by row and firm, as computed on the history that ends at each of the ascending rows.

    The feature sees tickers, since a column for a later firm would foretell the end of an earlier one. So it is also
    computed just before each ticker passes to another firm, and the values that it has given up to then are kept.
    """
    # This imports pandas, which expressions do without.
    from prereg.strategies.user_code.features import values_by_ticker

    firms = panel.firms
    if not firms.any_reused:
        yield from values_by_ticker(name, feature, panel, rows, code)
        return
    changes = np.unique(firms.first_rows)
    ends = sorted({*rows, *(change - 1 for change in changes.tolist() if 0 < change <= rows[-1])})
    tickers = np.arange(len(firms.tickers))
    by_firm = np.full((rows[-1] + 1, len(panel.symbols)), np.nan)
    for end, by_ticker in zip(ends, values_by_ticker(name, feature, panel, ends, code), strict=True):
        since_last_change = slice(changes[changes <= end].max(), end + 1)
        by_firm[since_last_change, firms.at(np.array(end), tickers)] = by_ticker[since_last_change]
        if end in rows:
            yield by_firm[: end + 1].copy()
