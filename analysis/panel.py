"""The statistics that one panel's tables and tests share: each account's outcomes, and their bootstrap intervals."""

import math
import threading
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from prereg.analysis.grids import GridAnalysis
from prereg.analysis.notes import Notes
from prereg.analysis.panel_run import PanelRun, TapeKey
from prereg.analysis.series import Series, seeds_of
from prereg.analysis.statistics import METRICS, AccountReturns
from prereg.analysis.windows import protocol_within, series_within
from prereg.engines.accounts import Accounts
from prereg.engines.tape import StoredTape
from prereg.marketdata.bars import Floats
from prereg.protocol.design import benchmarks_of
from prereg.protocol.spec.document import Protocol
from prereg.protocol.spec.execution import BASELINE
from prereg.protocol.spec.inference import CASH, Metric
from prereg.stats import bootstrap
from prereg.stats.bootstrap import Draws, Resampler, percentile_interval
from prereg.stats.metrics import outcomes
from prereg.stats.statistic import Statistic, average
from prereg.stats.studentised import studentise

Outcomes = Mapping[tuple[str, str, str], Mapping[str, float]]
"""By strategy, seed and variant: that account's outcomes by name, such as `cash_excess_sharpe`."""

_UNDEFINED_AFTER_RUIN = ("annualized_arithmetic_return", "cash_excess_sharpe", "annualized_volatility")
"""An empty account has no returns to average. Counting them as zeros could give a ruined account a positive mean."""
_MOST_STATISTICS_KEPT = 1_000
_METRICS_WITH_INTERVALS: tuple[Metric, ...] = ("return", "sharpe")
_KEEPING_STATISTICS = threading.Lock()
"""An audit makes its draws on other threads."""


class Figure(NamedTuple):
    """A strategy's metric under one variant, less that under another if one is named."""

    strategy: str
    metric: Metric
    added: str = BASELINE
    subtracted: str | None = None


class Bounds(NamedTuple):
    """A figure's 95% interval. Both ends are NaN if it has none."""

    lower: float
    upper: float
    undefined_draws: int


class SeriesWithheldError(Exception):
    """A calculation needs the daily series, and the bundle is a publishable export, which has none."""


class Analysis:
    """All that a panel's tables and tests are computed from. A run, an audit and a reproduction each make one."""

    def __init__(self, run: PanelRun, notes: Notes, tapes: Mapping[TapeKey, StoredTape], series: Series | None) -> None:
        self.run = run
        self.protocol = run.protocol
        self.notes = notes
        self.tapes = tapes
        self._series = series
        self._draws: dict[int, Draws] = {}
        self._intervals: dict[int, dict[Figure, Bounds]] = {}
        self._statistics: dict[tuple[str, str, Metric], Statistic] = {}
        self._by_window: dict[str, Analysis] = {}

    @classmethod
    def without_series(cls, run: PanelRun, notes: Notes, tapes: Mapping[TapeKey, StoredTape], known: Outcomes) -> Self:
        """An analysis that starts from the accounts' outcomes. It gives estimates, but no draws and no series."""
        analysis = cls(run, notes, tapes, None)
        analysis.metrics = known
        return analysis

    def within(self, window: str | None) -> "Analysis":
        """The analysis of one of the protocol's windows, or this one for None. Its tapes and notes are not cut."""
        if window is None:
            return self
        if window not in self._by_window:
            dates = self.protocol.windows[window]
            protocol = protocol_within(self.protocol, dates, self.series.dates)
            run = replace(self.run, plan=replace(self.run.plan, protocol=protocol))
            self._by_window[window] = Analysis(run, self.notes, self.tapes, series_within(self.series, dates))
        return self._by_window[window]

    @property
    def has_series(self) -> bool:
        """Whether `series` can be read."""
        return self._series is not None

    @property
    def series(self) -> Series:
        """The daily accounts, prediction scores and null draws. Raises `SeriesWithheldError` if there are none."""
        if self._series is None:
            raise SeriesWithheldError
        return self._series

    @property
    def sessions(self) -> int:
        """How many sessions were evaluated."""
        if self._series is None:
            return self.notes.rows_kept - self.notes.history_rows
        return len(self._series.dates)

    @cached_property
    def metrics(self) -> Outcomes:
        """Every outcome of every account."""
        return {key: self._outcomes_of(accounts) for key, accounts in self.series.accounts.items()}

    @cached_property
    def grids(self) -> dict[str, GridAnalysis]:
        """The grid of each strategy that has one."""
        series = self.series
        sessions_per_year = self.protocol.data.sessions_per_year
        return {name: GridAnalysis(grid, series.cash_returns, sessions_per_year) for name, grid in series.grids.items()}

    @cached_property
    def grid_sharpes(self) -> Mapping[str, list[float]]:
        """By strategy, the Sharpe ratio of each specification of its grid but the primary."""
        return {
            name: [grid.estimates["sharpe"][each.number - 1] for each in grid.series.specifications.others]
            for name, grid in self.grids.items()
        }

    def seed_values(self, strategy: str, variant: str, outcome: str) -> list[float]:
        """One outcome, for each of a strategy's seeds."""
        return [self.metrics[strategy, seed, variant][outcome] for seed in seeds_of(self.protocol, strategy)]

    def mean_over_seeds(self, strategy: str, variant: str, outcome: str) -> float:
        """One outcome, averaged over a strategy's seeds."""
        values = self.seed_values(strategy, variant, outcome)
        return sum(values) / len(values)

    def estimate(self, strategy: str, variant: str, metric: Metric) -> float:
        """A metric of a strategy, of a benchmark or of cash, averaged over seeds."""
        outcome = METRICS[metric].outcome
        if strategy == CASH or outcome is None:
            return self.statistic(strategy, variant, metric).estimate
        return self.mean_over_seeds(strategy, variant, outcome)

    def statistic(self, strategy: str, variant: str, metric: Metric) -> Statistic:
        """That metric, in the form that the studentised bootstrap tests. It is undefined after ruin."""
        key = (strategy, variant, metric)
        with _KEEPING_STATISTICS:
            statistic = self._statistics.pop(key, None) or self._statistic(strategy, variant, metric)
            self._statistics[key] = statistic  # It is then the last to be dropped.
            if len(self._statistics) > _MOST_STATISTICS_KEPT:
                del self._statistics[next(iter(self._statistics))]
        return statistic

    def accounts_by_seed(self, strategy: str, variant: str) -> dict[str, Accounts]:
        """The accounts of each of a strategy's seeds, in the protocol's order."""
        return {seed: self.series.accounts[strategy, seed, variant] for seed in seeds_of(self.protocol, strategy)}

    def net_returns_by_seed(self, strategy: str, variant: str) -> list[Floats]:
        """The net returns of those accounts, each of shape (sessions,)."""
        return [accounts.net_return for accounts in self.accounts_by_seed(strategy, variant).values()]

    def mean_net_returns(self, strategy: str, variant: str) -> Floats:
        """Their mean in each session."""
        mean: Floats = np.mean(self.net_returns_by_seed(strategy, variant), axis=0)
        return mean

    def account_returns(self, strategy: str, variant: str) -> list[AccountReturns]:
        """What a metric of each of those accounts, or of cash, is computed from."""
        cash = self.series.cash_returns
        sessions_per_year = self.protocol.data.sessions_per_year
        if strategy == CASH:
            return [AccountReturns(cash, cash, sessions_per_year)]
        by_seed = []
        for accounts in self.accounts_by_seed(strategy, variant).values():
            invested = None
            if strategy in self.protocol.strategies:
                invested = accounts.risky_exposure / self.protocol.execution.max_gross
            by_seed.append(AccountReturns(accounts.net_return, cash, sessions_per_year, invested))
        return by_seed

    def is_ruined(self, strategy: str, variant: str) -> bool:
        """Whether the account of any of a strategy's seeds lost everything. Nothing else leaves a mean undefined."""
        if strategy == CASH:
            return False
        if self.has_series:
            return any(accounts.ruin_row is not None for accounts in self.accounts_by_seed(strategy, variant).values())
        return math.isnan(self.estimate(strategy, variant, "return"))

    @property
    def block_lengths(self) -> list[int]:
        """The bootstrap's block lengths in sessions, the main one first."""
        rules = self.protocol.uncertainty
        return list(dict.fromkeys([rules.block_sessions, *rules.sensitivity_block_sessions]))

    def resampler(self, block_sessions: int) -> Resampler:
        """The protocol's bootstrap draws at one block length. Every series shares them, so differences are paired."""
        rules = self.protocol.uncertainty
        return Resampler(self.sessions, block_sessions, rules.draws, rules.seed)

    def intervals(self, block_sessions: int) -> Mapping[Figure, Bounds]:
        """The interval of each baseline's return and Sharpe ratio, and of each switch's effect on them.

        They are blank in an interim that has yet to span two blocks.
        """
        if block_sessions not in self._intervals:
            figures = list(self._figures())
            if self.protocol.is_to_date and self.sessions < 2 * block_sessions:
                bounds = [Bounds(math.nan, math.nan, self.protocol.uncertainty.draws)] * len(figures)
            elif self.protocol.uncertainty.intervals == "percentile" or not self.has_series:
                bounds = [self._percentile_bounds(figure, block_sessions) for figure in figures]
            else:
                resampled = studentise(map(self._statistic_of, figures), self.resampler(block_sessions))
                bounds = [Bounds(*each.interval(), each.undefined_draws) for each in resampled]
            self._intervals[block_sessions] = dict(zip(figures, bounds, strict=True))
        return self._intervals[block_sessions]

    def resampled(self, strategy: str, variant: str, metric: Metric, block_sessions: int) -> tuple[float, Floats]:
        """A strategy's return or Sharpe ratio, and its value in each bootstrap draw.

        With no daily series there is one draw, of NaN. Every draw of a ruined account is NaN, as its estimate is.
        """
        estimate = self.estimate(strategy, variant, metric)
        if not self.has_series:
            return estimate, np.full(1, math.nan)
        if self.is_ruined(strategy, variant):
            return estimate, np.full(self.protocol.uncertainty.draws, math.nan)
        draws = self.bootstrap(block_sessions)
        by_group = draws.returns if metric == "return" else draws.sharpes
        return estimate, by_group[self._groups[strategy, variant]]

    def bootstrap(self, block_sessions: int) -> Draws:
        """The joint draws of every strategy and variant, made once for each block length."""
        if block_sessions in self._draws:
            return self._draws[block_sessions]
        groups = [self.accounts_by_seed(strategy, variant).values() for strategy, variant in self._groups]
        every_account = [accounts for group in groups for accounts in group]
        self._draws[block_sessions] = bootstrap.bootstrap(
            np.column_stack([accounts.net_return for accounts in every_account]),
            np.column_stack([accounts.explained_return for accounts in every_account]),
            self.series.cash_returns,
            [len(group) for group in groups],
            self.resampler(block_sessions),
            self.protocol.data.sessions_per_year,
        )
        return self._draws[block_sessions]

    @cached_property
    def _groups(self) -> dict[tuple[str, str], int]:
        """Each strategy and variant, with its row in the draws. A group's seeds are averaged in every draw."""
        variants = self.protocol.variants
        pairs = [(strategy, variant.name) for strategy in self.run.strategies for variant in variants]
        pairs += [(name, BASELINE) for name in benchmarks_of(self.protocol, self.run.name)]
        return {pair: row for row, pair in enumerate(pairs)}

    def _figures(self) -> Iterator[Figure]:
        """Each figure that has an interval. A strategy's are adjacent, since they share most of their sums."""
        for strategy in self.run.strategies:
            for metric in _METRICS_WITH_INTERVALS:
                yield Figure(strategy, metric)
                for variant in self.protocol.variants[1:]:  # The first is the baseline.
                    _, added, subtracted = variant.contrast
                    yield Figure(strategy, metric, added, subtracted)

    def _percentile_bounds(self, figure: Figure, block_sessions: int) -> Bounds:
        _, draws = self.resampled(figure.strategy, figure.added, figure.metric, block_sessions)
        if figure.subtracted:
            _, subtracted = self.resampled(figure.strategy, figure.subtracted, figure.metric, block_sessions)
            draws = draws - subtracted
        return Bounds(*percentile_interval(draws), int(np.isnan(draws).sum()))

    def _statistic_of(self, figure: Figure) -> Statistic:
        added = self.statistic(figure.strategy, figure.added, figure.metric)
        if figure.subtracted is None:
            return added
        return added.minus(self.statistic(figure.strategy, figure.subtracted, figure.metric))

    def _statistic(self, strategy: str, variant: str, metric: Metric) -> Statistic:
        if strategy == CASH and metric == "sharpe":
            return Statistic(np.zeros(self.sessions))
        if self.is_ruined(strategy, variant):
            return Statistic(np.full(self.sessions, math.nan))
        by_seed = self.account_returns(strategy, variant)
        return average(map(METRICS[metric].statistic, by_seed), len(by_seed))

    def _outcomes_of(self, accounts: Accounts) -> dict[str, float]:
        sessions_per_year = self.protocol.data.sessions_per_year
        from_returns = outcomes(accounts.net_return, self.series.cash_returns, sessions_per_year)
        if accounts.ruin_row is not None:
            from_returns |= dict.fromkeys(_UNDEFINED_AFTER_RUIN, math.nan)
        return {
            **from_returns,
            "annualized_one_way_turnover": sessions_per_year * float(accounts.one_way_turnover.mean()),
            "annualized_gross_traded_notional": sessions_per_year * float(accounts.traded_notional.mean()),
            "arithmetic_cost_drag": float(accounts.cost.sum()),
            "mean_risky_exposure": float(accounts.risky_exposure.mean()),
        }


def starts_digest(protocol: Protocol, sessions: int) -> str:
    """A hash of the first random numbers behind a panel's intervals. It shows whether two NumPys draw alike."""
    rules = protocol.uncertainty
    return bootstrap.starts_digest(sessions, rules.block_sessions, rules.draws, rules.seed)
