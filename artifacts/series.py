"""A panel's daily, per-date and per-draw series: all that its result tables are computed from."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, fields
from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow import csv

from prereg.engines.accounts import Accounts
from prereg.marketdata.bars import Dates, Floats
from prereg.protocol.document import Protocol
from prereg.protocol.execution import BASELINE
from prereg.protocol.inference import ACCOUNT_METRICS, BUY_AND_HOLD, METRICS_OF_LABEL, Control, Metric, split_series
from prereg.protocol.learning import BarrierLabel
from prereg.protocol.strategies import DETERMINISTIC, label_of, seed_names
from prereg.stats.metrics import sharpe
from prereg.stats.predictions import Scores

Statistic = tuple[str, str, Metric]
"""A strategy, a variant and a metric."""
PASSIVE = BUY_AND_HOLD, DETERMINISTIC, BASELINE


@dataclass(frozen=True)
class Series:
    """Keyed by strategy, then seed, then variant."""

    dates: Dates
    cash_returns: Floats
    accounts: dict[tuple[str, str, str], Accounts] = field(default_factory=dict)
    scores: dict[tuple[str, str], Scores] = field(default_factory=dict)
    selections: dict[tuple[str, str], dict[str, Floats]] = field(default_factory=dict)
    reruns: dict[Control, dict[str, Floats]] = field(default_factory=dict)
    """Each statistic's value in each rerun, by `column_of` it."""

    @staticmethod
    def none() -> "Series":
        """What an excluded panel has."""
        return Series(np.empty(0, dtype="datetime64[D]"), np.empty(0))

    def statistic(self, protocol: Protocol, statistic: Statistic) -> float:
        """A family's value: the mean of its seeds'."""
        strategy, variant, metric = statistic
        seeds, year = seeds_of(protocol, strategy), protocol.data.sessions_per_year
        if metric not in ACCOUNT_METRICS:
            return float(np.mean([self.scores[strategy, seed].metric(metric) for seed in seeds]))
        returns = [self.accounts[strategy, seed, variant].net_return for seed in seeds]
        return float(
            np.mean([sharpe(r, self.cash_returns, year) if metric == "sharpe" else year * r.mean() for r in returns])
        )


def seeds_of(protocol: Protocol, strategy: str) -> tuple[str, ...]:
    """The seed names of a strategy, or of buy-and-hold."""
    return (DETERMINISTIC,) if strategy == BUY_AND_HOLD else seed_names(protocol.strategies[strategy])


def column_of(statistic: Statistic) -> str:
    """A statistic's name in a file of reruns."""
    return ":".join(statistic)


def rerun_statistics(protocol: Protocol, panel: str, control: Control, strategies: Sequence[str]) -> list[Statistic]:
    """What each rerun records: every metric of each covered strategy, its comparator's, and what hypotheses name."""
    named = {
        split_series(series)
        for hypothesis in protocol.hypotheses_on(panel).values()
        for series in (hypothesis.subject, hypothesis.against)
        if hypothesis.test == control and isinstance(series, str)
    }
    statistics: list[Statistic] = []
    for name in (name for name in strategies if name in protocol.controls[control].strategies):
        for variant in protocol.variants:
            if variant.name == BASELINE or variant.comparator or (name, variant.name) in named:
                statistics += [(name, variant.name, metric) for metric in ACCOUNT_METRICS]
        if protocol.scoring and (label := label_of(protocol.strategies[name])):
            statistics += [(name, BASELINE, metric) for metric in METRICS_OF_LABEL[label.kind]]
    return statistics


def series_files(series: Series) -> Iterator[tuple[str, bytes]]:
    """Each series as a CSV file whose numbers read back exactly."""
    yield "series/cash.csv", _write({"date": series.dates, "cash_return": series.cash_returns})
    for key, accounts in series.accounts.items():
        yield _name("accounts", key), _write({"date": series.dates, **accounts.columns})
    for pair, scores in series.scores.items():
        yield _name("predictions", pair), _write({"date": scores.dates, **scores.columns})
    for pair, draws in series.selections.items():
        yield _name("selections", pair), _write(draws)
    for control, draws in series.reruns.items():
        yield _name("reruns", (control,)), _write(draws)


def read_series(files: Mapping[str, bytes], protocol: Protocol, panel: str, strategies: Sequence[str]) -> Series:
    """Read every series that the protocol calls for. Raises `ValueError` naming a file that is absent or malformed."""
    dates, cash = _read(files, "series/cash.csv")
    series = Series(dates, _column(cash, "cash_return"))
    pairs = [(name, seed) for name in strategies for seed in seeds_of(protocol, name)]
    for key in [*((*pair, variant.name) for pair in pairs for variant in protocol.variants), PASSIVE]:
        own_dates, columns = _read(files, _name("accounts", key))
        if not np.array_equal(own_dates, dates):
            raise ValueError(f"{_name('accounts', key)} has other dates than series/cash.csv")
        series.accounts[key] = Accounts(*(_column(columns, each.name) for each in fields(Accounts)))
    for pair in pairs:
        label = label_of(protocol.strategies[pair[0]])
        if protocol.scoring and label:
            series.scores[pair] = Scores(*_read(files, _name("predictions", pair)))
        if protocol.scoring and protocol.scoring.selection and isinstance(label, BarrierLabel):
            series.selections[pair] = _draws(files, _name("selections", pair), protocol.scoring.selection.draws)
    for control, reruns in protocol.controls.items():
        if rerun_statistics(protocol, panel, control, strategies):
            series.reruns[control] = _draws(files, _name("reruns", (control,)), reruns.draws)
    return series


def _name(folder: str, key: Sequence[str]) -> str:
    return f"series/{folder}/{'.'.join(key)}.csv"


def _write(columns: Mapping[str, Floats | Dates]) -> bytes:
    # Arrays are made from raw buffers, and read as such below, because pyarrow's converters import pandas.
    arrays = [
        pa.Array.from_buffers(kind, len(values), [None, pa.py_buffer(np.ascontiguousarray(values).astype(raw))])
        for name, values in columns.items()
        for kind, raw in [(pa.date32(), np.int32) if name == "date" else (pa.float64(), np.float64)]
    ]
    sink = pa.BufferOutputStream()
    sink.write(",".join(columns).encode() + b"\n")
    csv.write_csv(pa.Table.from_arrays(arrays, list(columns)), sink, csv.WriteOptions(include_header=False))
    return bytes(sink.getvalue())


def _read(files: Mapping[str, bytes], name: str) -> tuple[Dates, dict[str, Floats]]:
    if name not in files:
        raise ValueError(f"{name} is missing")
    try:
        names = files[name][: files[name].index(b"\n")].decode().split(",")
        kinds = {column: pa.date32() if column == "date" else pa.float64() for column in names}
        options = csv.ConvertOptions(column_types=kinds, null_values=[])
        table = csv.read_csv(pa.BufferReader(files[name]), convert_options=options).combine_chunks()
        columns: dict[str, Any] = {
            column: np.frombuffer(
                chunks.chunk(0).buffers()[1], np.int32 if column == "date" else np.float64, len(table)
            )
            if len(table)
            else np.empty(0)
            for column, chunks in zip(names, table.columns, strict=True)
        }
    except (ValueError, pa.ArrowException) as error:
        raise ValueError(f"{name} is malformed: {error!s:.200}") from None
    dates = columns.pop("date", np.empty(0)).astype(np.int64)
    if (np.diff(dates) <= 0).any():
        raise ValueError(f"the dates of {name} do not ascend")
    return dates.astype("datetime64[D]"), columns


def _column(columns: Mapping[str, Floats], name: str) -> Floats:
    if name not in columns or not np.isfinite(columns[name]).all():
        raise ValueError(f"a series lacks finite values of {name}")
    return columns[name]


def _draws(files: Mapping[str, bytes], name: str, count: int) -> dict[str, Floats]:
    columns = _read(files, name)[1]
    if any(len(values) != count for values in columns.values()):
        raise ValueError(f"{name} does not hold the protocol's {count} draws")
    return columns
