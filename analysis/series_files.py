"""The files in which a bundle keeps a panel's `Series`: which there must be, and how they are written and read."""

from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, fields

import numpy as np

from prereg.analysis.grid_series import grid_file_names, grid_files, read_grid
from prereg.analysis.group_series import read_groups, write_groups
from prereg.analysis.series import AccountKey, SeedKey, Series, benchmark_keys, column_of, rerun_statistics, seeds_of
from prereg.analysis.series_csv import has_column, read_dated, read_draws, write_columns
from prereg.analysis.slope_series import read_slopes, write_slopes
from prereg.engines.accounts import Accounts, HeldUpOrders
from prereg.marketdata.bars import Dates, Floats
from prereg.marketdata.packed import Packed
from prereg.protocol.spec.document import Protocol
from prereg.protocol.spec.inference import (
    Control,
)
from prereg.protocol.spec.learning import BarrierLabel, ReturnLabel
from prereg.protocol.spec.strategies import label_of
from prereg.stats.predictions import Scores
from prereg.stats.selection import SELECTIONS
from prereg.strategies.learning import scoring
from prereg.strategies.live.decisions import rules_with_commitments
from prereg.strategies.sorting import GroupAccounts, GroupCounts, GroupSeries

_READING_THREADS = 2
_CASH_FILE = "series/cash.csv"
_FACTORS_FILE = "series/factors.csv"


def file_name(folder: str, key: Sequence[str]) -> str:
    """Return the path of a series' file, inside its panel's folder."""
    return f"series/{folder}/{'.'.join(key)}.csv"


def series_files(series: Series) -> Iterator[tuple[str, bytes]]:
    """Yield the path and the content of each series' file."""
    yield _CASH_FILE, write_columns({"cash_return": series.cash_returns}, series.dates)
    for account_key, accounts in series.accounts.items():
        yield file_name("accounts", account_key), write_columns(_stored_columns(accounts), series.dates)
    for seed_key, accounts in series.committed.items():
        yield file_name("committed", seed_key), write_columns(_stored_columns(accounts), series.dates)
    for seed_key, scores in series.scores.items():
        yield file_name("predictions", seed_key), write_columns(scores.columns, scores.dates)
    for seed_key, draws in series.selections.items():
        yield file_name("selections", seed_key), write_columns(draws)
    for control, draws in series.reruns.items():
        yield file_name("reruns", [control]), write_columns(draws)
    for seed_key, groups in series.groups.items():
        yield file_name("groups", seed_key), write_groups(groups.accounts, series.dates)
        yield file_name("group_counts", seed_key), write_groups(groups.counts, groups.decision_dates)
    for strategy, grid in series.grids.items():
        yield from grid_files(strategy, grid)
    for name, slopes in series.slopes.items():
        yield file_name("slopes", [name]), write_slopes(slopes)
    if series.factors:
        columns = dict(zip(_factor_columns(len(series.factors)), series.factors.values(), strict=True))
        yield _FACTORS_FILE, write_columns(columns, series.dates)


def _factor_columns(count: int) -> list[str]:
    """Factors are numbered, since a symbol may hold a comma or start a spreadsheet's formula."""
    return [f"factor_{number}" for number in range(1, count + 1)]


def _stored_columns(accounts: Accounts) -> dict[str, Floats]:
    """Return an account's series, without those of held-up orders if it had none."""
    if accounts.has_held_up_orders:
        return accounts.columns
    return {name: values for name, values in accounts.columns.items() if name not in HeldUpOrders._fields}


@dataclass(frozen=True)
class _Layout:
    """The series that a protocol calls for on one panel: the key of each, by the path of its file."""

    accounts: dict[str, AccountKey]
    committed: dict[str, SeedKey]
    scores: dict[str, SeedKey]
    selections: dict[str, SeedKey]
    controls: dict[str, Control]
    sorts: list[SeedKey]


def _layout(protocol: Protocol, panel: str, strategies: Sequence[str]) -> _Layout:
    layout = _Layout(accounts={}, committed={}, scores={}, selections={}, controls={}, sorts=[])
    committing = rules_with_commitments(protocol, panel)
    for strategy in strategies:
        label = label_of(protocol.strategies[strategy])
        for seed in seeds_of(protocol, strategy):
            for variant in protocol.variants:
                account_key = (strategy, seed, variant.name)
                layout.accounts[file_name("accounts", account_key)] = account_key
            seed_key = (strategy, seed)
            if strategy in committing:
                layout.committed[file_name("committed", seed_key)] = seed_key
            if protocol.scoring and label:
                layout.scores[file_name("predictions", seed_key)] = seed_key
            if protocol.scoring and protocol.scoring.selection and isinstance(label, BarrierLabel):
                layout.selections[file_name("selections", seed_key)] = seed_key
            if protocol.sort_of(strategy):
                layout.sorts.append(seed_key)
    for account_key in benchmark_keys(protocol, panel):
        layout.accounts[file_name("accounts", account_key)] = account_key
    for control in protocol.controls:
        if rerun_statistics(protocol, panel, control, strategies):
            layout.controls[file_name("reruns", [control])] = control
    return layout


def series_layout(protocol: Protocol, panel: str, strategies: Sequence[str]) -> list[str]:
    """Return the path of every series' file that a panel has, if `strategies` are those that ran on it."""
    if not strategies:
        return []
    layout = _layout(protocol, panel, strategies)
    files = [_CASH_FILE, *layout.accounts, *layout.committed, *layout.scores, *layout.selections, *layout.controls]
    files += [file_name(folder, seed_key) for seed_key in layout.sorts for folder in ("groups", "group_counts")]
    files += [file for name in strategies if protocol.strategies[name].grid for file in grid_file_names(name)]
    files += [file_name("slopes", [name]) for name in protocol.regressions_on(panel)]
    if protocol.factors:
        files.append(_FACTORS_FILE)
    return files


def read_series(files: Mapping[str, bytes], protocol: Protocol, panel: str, strategies: Sequence[str]) -> Series:
    """Read every series that the protocol calls for, from a panel's files by their paths.

    Raises:
        ValueError: With one argument for each file that is missing or has the wrong shape.
    """
    series = _read_cash(files, protocol)
    layout = _layout(protocol, panel, strategies)
    faults: list[str] = []
    # These are most of a bundle's bytes, and Arrow parses them outside the interpreter's lock.
    with ThreadPoolExecutor(_READING_THREADS) as pool:
        reading = {file: pool.submit(_read_accounts, files, file, series.dates) for file in layout.accounts}
    for file, account_key in layout.accounts.items():
        with _noting(faults):
            series.accounts[account_key] = reading[file].result()
    for file, seed_key in layout.committed.items():
        with _noting(faults):
            series.committed[seed_key] = _read_accounts(files, file, series.dates)
    for file, (strategy, seed) in layout.scores.items():
        with _noting(faults):
            series.scores[strategy, seed] = Scores(*read_dated(files, file, _score_columns(protocol, strategy)))
    if protocol.scoring and protocol.scoring.selection:
        for file, seed_key in layout.selections.items():
            with _noting(faults):
                draws = protocol.scoring.selection.draws
                series.selections[seed_key] = read_draws(files, file, SELECTIONS, draws)
    for file, control in layout.controls.items():
        with _noting(faults):
            columns = [column_of(statistic) for statistic in rerun_statistics(protocol, panel, control, strategies)]
            series.reruns[control] = read_draws(files, file, columns, protocol.controls[control].draws)
    for seed_key in layout.sorts:
        with _noting(faults):
            series.groups[seed_key] = _read_group_series(files, protocol, seed_key, series.dates)
    for strategy in strategies:
        specifications = protocol.strategies[strategy].specifications
        if specifications:
            with _noting(faults):
                series.grids[strategy] = read_grid(files, strategy, specifications, len(series.dates))
    for name, regression in protocol.regressions_on(panel).items():
        with _noting(faults):
            series.slopes[name] = read_slopes(files, file_name("slopes", [name]), regression, series.dates)
    if protocol.factors:
        with _noting(faults):
            dates, factors = read_dated(files, _FACTORS_FILE, _factor_columns(len(protocol.factors)))
            _check_sessions(_FACTORS_FILE, dates, series.dates)
            series.factors.update(zip(protocol.factors, factors.values(), strict=True))
    if faults:
        raise ValueError(*faults)
    return series


@contextmanager
def _noting(faults: list[str]) -> Iterator[None]:
    """Add a `ValueError`'s messages to `faults` and go on, so that every bad file is reported."""
    try:
        yield
    except ValueError as error:
        faults.extend(error.args)


def _read_cash(files: Mapping[str, bytes], protocol: Protocol) -> Series:
    """Return series that have only the sessions and the cash returns."""
    dates, columns = read_dated(files, _CASH_FILE, ["cash_return"])
    first_allowed = np.datetime64(protocol.data.evaluation_start)
    last_allowed = np.datetime64(protocol.data.end)
    if len(dates) < 2 or dates[0] < first_allowed or dates[-1] > last_allowed:
        raise ValueError(f"{_CASH_FILE} does not have the protocol's dates.")
    return Series(dates, columns["cash_return"])


def _read_accounts(files: Mapping[str, bytes], file: str, sessions: Dates) -> Accounts:
    names = [column.name for column in fields(Accounts)]
    if not has_column(files.get(file, b""), HeldUpOrders._fields[0]):
        names = [name for name in names if name not in HeldUpOrders._fields]
    dates, columns = read_dated(files, file, names)
    _check_sessions(file, dates, sessions)
    return Accounts(**HeldUpOrders.zeros(len(dates))._asdict() | columns)


def _read_group_series(files: Mapping[str, bytes], protocol: Protocol, key: SeedKey, sessions: Dates) -> GroupSeries:
    sort = protocol.sort_of(key[0])
    assert sort is not None
    dates, accounts = read_groups(files, file_name("groups", key), GroupAccounts, sort.n_groups)
    _check_sessions(file_name("groups", key), dates, sessions)
    return GroupSeries(accounts, *read_groups(files, file_name("group_counts", key), GroupCounts, sort.n_groups))


def _check_sessions(file: str, dates: Dates, sessions: Dates) -> None:
    if not np.array_equal(dates, sessions):
        raise ValueError(f"{file} has other dates than {_CASH_FILE}.")


def _score_columns(protocol: Protocol, strategy: str) -> list[str]:
    """Return the columns of a strategy's scores. Scoring no dates at all gives them, so they are listed only there."""
    rules = protocol.scoring
    assert rules is not None
    label = label_of(protocol.strategies[strategy])
    no_dates = Series.none().dates
    empty = Packed.of(np.empty((0, 1)))
    if isinstance(label, ReturnLabel):
        return list(scoring.ranking(no_dates, empty, empty, 1, rules.quantiles or 0).columns)
    no_trades = (empty.with_cells(empty.cells > 0), empty) if isinstance(label, BarrierLabel) else None
    return list(scoring.classification(no_dates, empty, empty, rules.probability_bins or 0, no_trades).columns)
