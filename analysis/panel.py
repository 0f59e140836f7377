"""The statistics that one panel's tables and tests share: each account's outcomes, and their bootstrap draws."""

import math
from collections.abc import Mapping
from functools import cached_property
from typing import Self

import numpy as np

from prereg.analysis.notes import Notes
from prereg.analysis.panel_run import PanelRun, TapeKey
from prereg.analysis.series import Series, seeds_of
from prereg.engines.accounts import Accounts
from prereg.engines.tape import StoredTape
from prereg.marketdata.bars import Floats
from prereg.protocol.spec.document import Protocol
from prereg.protocol.spec.execution import BASELINE
from prereg.protocol.spec.inference import BUY_AND_HOLD, CASH, Metric
from prereg.stats import bootstrap
from prereg.stats.bootstrap import Draws
from prereg.stats.metrics import outcomes

Outcomes = Mapping[tuple[str, str, str], Mapping[str, float]]
"""By strategy, seed and variant: that account's outcomes by name, such as `cash_excess_sharpe`."""

_UNDEFINED_AFTER_RUIN = ("annualized_arithmetic_return", "cash_excess_sharpe", "annualized_volatility")
"""An empty account has no returns to average. Counting them as zeros could give a ruined account a positive mean."""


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

    @classmethod
    def without_series(cls, run: PanelRun, notes: Notes, tapes: Mapping[TapeKey, StoredTape], known: Outcomes) -> Self:
        """An analysis that starts from the accounts' outcomes. It gives estimates, but no draws and no series."""
        analysis = cls(run, notes, tapes, None)
        analysis.metrics = known
        return analysis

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

    def seed_values(self, strategy: str, variant: str, outcome: str) -> list[float]:
        """One outcome, for each of a strategy's seeds."""
        return [self.metrics[strategy, seed, variant][outcome] for seed in seeds_of(self.protocol, strategy)]

    def mean_over_seeds(self, strategy: str, variant: str, outcome: str) -> float:
        """One outcome, averaged over a strategy's seeds."""
        values = self.seed_values(strategy, variant, outcome)
        return sum(values) / len(values)

    def estimate(self, strategy: str, variant: str, metric: Metric) -> float:
        """A strategy's annual return or Sharpe ratio, averaged over its seeds."""
        outcome = "annualized_arithmetic_return" if metric == "return" else "cash_excess_sharpe"
        return self.mean_over_seeds(strategy, variant, outcome)

    def is_ruined(self, strategy: str, variant: str) -> bool:
        """Whether the account of any of a strategy's seeds lost everything. Nothing else leaves a mean undefined."""
        return strategy != CASH and math.isnan(self.estimate(strategy, variant, "return"))

    @property
    def block_lengths(self) -> list[int]:
        """The bootstrap's block lengths in sessions, the main one first."""
        rules = self.protocol.uncertainty
        return list(dict.fromkeys([rules.block_sessions, *rules.sensitivity_block_sessions]))

    def resampled(self, strategy: str, variant: str, metric: Metric, block_sessions: int) -> tuple[float, Floats]:
        """The estimate of a strategy, of buy-and-hold or of cash, and its value in each bootstrap draw.

        All series share the draws, so their differences are paired. With no daily series there is one draw, of NaN.
        Every draw of a ruined account is NaN, as its estimate is.
        """
        if strategy == CASH:
            return self._resampled_cash(metric, block_sessions)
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
        groups = [
            [self.series.accounts[strategy, seed, variant] for seed in seeds_of(self.protocol, strategy)]
            for strategy, variant in self._groups
        ]
        every_account = [accounts for group in groups for accounts in group]
        self._draws[block_sessions] = bootstrap.bootstrap(
            np.column_stack([accounts.net_return for accounts in every_account]),
            np.column_stack([accounts.explained_return for accounts in every_account]),
            self.series.cash_returns,
            [len(group) for group in groups],
            block_sessions=block_sessions,
            draws=self.protocol.uncertainty.draws,
            seed=self.protocol.uncertainty.seed,
            sessions_per_year=self.protocol.data.sessions_per_year,
        )
        return self._draws[block_sessions]

    @cached_property
    def _groups(self) -> dict[tuple[str, str], int]:
        """Each strategy and variant, with its row in the draws. A group's seeds are averaged in every draw."""
        variants = self.protocol.variants
        pairs = [(strategy, variant.name) for strategy in self.run.strategies for variant in variants]
        pairs.append((BUY_AND_HOLD, BASELINE))
        return {pair: row for row, pair in enumerate(pairs)}

    def _resampled_cash(self, metric: Metric, block_sessions: int) -> tuple[float, Floats]:
        """Cash has a Sharpe ratio of zero, in every draw."""
        if metric != "return":
            return 0.0, np.zeros(self.protocol.uncertainty.draws if self.has_series else 1)
        annual_return = self.protocol.data.sessions_per_year * float(self.series.cash_returns.mean())
        return annual_return, self.bootstrap(block_sessions).cash_returns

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
