"""A panel's daily, per-date and per-draw series: all that its result tables are computed from."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, fields
from typing import Any, cast

import numpy as np
import pyarrow as pa
from pyarrow import csv

from prereg.engines.accounts import Accounts
from prereg.marketdata.bars import Dates, Floats
from prereg.protocol.spec.document import Protocol
from prereg.protocol.spec.execution import BASELINE
from prereg.protocol.spec.inference import (
    ACCOUNT_METRICS,
    BUY_AND_HOLD,
    METRICS_OF_LABEL,
    Control,
    Metric,
    split_series,
)
from prereg.protocol.spec.learning import BarrierLabel, ReturnLabel
from prereg.protocol.spec.strategies import DETERMINISTIC, label_of, seed_names
from prereg.stats.metrics import sharpe
from prereg.stats.predictions import Scores
from prereg.strategies.learning import scoring

Statistic = tuple[str, str, Metric]
"""A strategy, a variant and a metric."""
PASSIVE = BUY_AND_HOLD, DETERMINISTIC, BASELINE
_CASH = "series/cash.csv"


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
    yield _CASH, _write({"date": series.dates, "cash_return": series.cash_returns})
    for key, accounts in series.accounts.items():
        yield file_name("accounts", key), _write({"date": series.dates, **accounts.columns})
    for pair, scores in series.scores.items():
        yield file_name("predictions", pair), _write({"date": scores.dates, **scores.columns})
    for pair, draws in series.selections.items():
        yield file_name("selections", pair), _write(draws)
    for control, draws in series.reruns.items():
        yield file_name("reruns", (control,)), _write(draws)


def series_layout(protocol: Protocol, panel: str, strategies: Sequence[str]) -> dict[str, tuple[str, tuple[str, ...]]]:
    """The folder and the key of every series that the protocol calls for, by its file's name."""
    if not strategies:
        return {}
    pairs = [(name, seed) for name in strategies for seed in seeds_of(protocol, name)]
    wanted: list[tuple[str, tuple[str, ...]]] = [("accounts", (*p, v.name)) for p in pairs for v in protocol.variants]
    wanted.append(("accounts", PASSIVE))
    for pair in pairs:
        label = label_of(protocol.strategies[pair[0]])
        if protocol.scoring and label:
            wanted.append(("predictions", pair))
        if protocol.scoring and protocol.scoring.selection and isinstance(label, BarrierLabel):
            wanted.append(("selections", pair))
    wanted += [("reruns", (each,)) for each in protocol.controls if rerun_statistics(protocol, panel, each, strategies)]
    return {_CASH: ("", ()), **{file_name(*each): each for each in wanted}}


def read_series(files: Mapping[str, bytes], protocol: Protocol, panel: str, strategies: Sequence[str]) -> Series:
    """Read every series that the protocol calls for. Raises `ValueError` with an argument for each bad file."""
    dates, cash = _read(files, _CASH, ["date", "cash_return"])
    window = np.datetime64(protocol.data.evaluation_start), np.datetime64(protocol.data.end)
    if len(dates) < 2 or dates[0] < window[0] or dates[-1] > window[1]:
        raise ValueError(f"{_CASH} does not have the protocol's dates.")
    series, faults = Series(dates, cash["cash_return"]), list[str]()
    for name, (folder, key) in series_layout(protocol, panel, strategies).items():
        try:
            if folder == "accounts":
                own_dates, columns = _read(files, name, ["date", *(each.name for each in fields(Accounts))])
                if not np.array_equal(own_dates, dates):
                    raise ValueError(f"{name} has other dates than {_CASH}.")
                series.accounts[key[0], key[1], key[2]] = Accounts(**columns)
            elif folder == "predictions":
                series.scores[key[0], key[1]] = Scores(*_read(files, name, _prediction_columns(protocol, key[0])))
            elif folder == "selections" and protocol.scoring and protocol.scoring.selection:
                tests = ["random_selection", "shifted_selection"]
                series.selections[key[0], key[1]] = _draws(files, name, tests, protocol.scoring.selection.draws)
            elif folder == "reruns":
                control = cast(Control, key[0])
                statistics = list(map(column_of, rerun_statistics(protocol, panel, control, strategies)))
                series.reruns[control] = _draws(files, name, statistics, protocol.controls[control].draws)
        except ValueError as error:
            faults += error.args
    if faults:
        raise ValueError(*faults)
    return series


def file_name(folder: str, key: Sequence[str]) -> str:
    """Where a series is kept, inside the panel's folder."""
    return f"series/{folder}/{'.'.join(key)}.csv"


def _prediction_columns(protocol: Protocol, strategy: str) -> list[str]:
    """Those that scoring gives, here of no dates at all."""
    rules, label = protocol.scoring, label_of(protocol.strategies[strategy])
    assert rules is not None
    dates, nothing = Series.none().dates, np.empty((0, 1))
    if isinstance(label, ReturnLabel):
        return ["date", *scoring.ranking(dates, nothing, nothing, 1, rules.quantiles or 0).columns]
    trades = (nothing > 0, nothing) if isinstance(label, BarrierLabel) else None
    return ["date", *scoring.classification(dates, nothing, nothing, rules.probability_bins or 0, trades).columns]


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


def _read(files: Mapping[str, bytes], name: str, names: Sequence[str]) -> tuple[Dates, dict[str, Floats]]:
    """A file with exactly these columns. One that has dates has only finite numbers."""
    if name not in files:
        raise ValueError(f"{name} is missing.")
    if not files[name].startswith(",".join(names).encode() + b"\n"):
        raise ValueError(f"{name} does not have that series' columns.")
    try:
        kinds = {column: pa.date32() if column == "date" else pa.float64() for column in names}
        options = csv.ConvertOptions(column_types=kinds, null_values=[])
        reading = csv.ReadOptions(use_threads=False)
        table = csv.read_csv(pa.BufferReader(files[name]), reading, convert_options=options).combine_chunks()
    except (ValueError, pa.ArrowException) as error:
        raise ValueError(f"{name} is malformed: {str(error)[:200]!r}.") from None
    columns: dict[str, Any] = {
        column: np.frombuffer(chunks.chunk(0).buffers()[1], np.int32 if column == "date" else np.float64, len(table))
        if len(table)
        else np.empty(0)
        for column, chunks in zip(names, table.columns, strict=True)
    }
    dates = columns.pop("date", np.empty(0)).astype(np.int64)
    if (np.diff(dates) <= 0).any():
        raise ValueError(f"{name} has dates that do not ascend.")
    if len(dates) and not all(np.isfinite(values).all() for values in columns.values()):
        raise ValueError(f"{name} has a value that is not a finite number.")
    return dates.astype("datetime64[D]"), columns


def _draws(files: Mapping[str, bytes], name: str, names: Sequence[str], count: int) -> dict[str, Floats]:
    columns = _read(files, name, names)[1]
    if any(len(values) != count for values in columns.values()):
        raise ValueError(f"{name} does not hold the protocol's {count} draws.")
    return columns
