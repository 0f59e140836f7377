"""One panel's run as the ledger describes it, and the statistics that follow from its series."""

from collections.abc import Mapping
from functools import cached_property

import numpy as np

from prereg.analysis.notes import Notes
from prereg.analysis.panel_run import PanelRun, TapeKey
from prereg.analysis.series import PASSIVE, Series, seeds_of
from prereg.engines.tape import StoredTape
from prereg.marketdata.bars import Floats
from prereg.protocol.spec.document import Protocol
from prereg.protocol.spec.inference import BUY_AND_HOLD, CASH, Metric
from prereg.stats import bootstrap
from prereg.stats.bootstrap import Draws
from prereg.stats.metrics import outcomes


class Analysis:
    """A run and an audit both compute every table through this."""

    def __init__(self, run: PanelRun, notes: Notes, tapes: Mapping[TapeKey, StoredTape], series: Series) -> None:
        self.run, self.protocol, self.notes, self.tapes, self.series = run, run.protocol, notes, tapes, series
        self.sessions = len(series.dates)
        self._draws: dict[int, Draws] = {}

    @cached_property
    def metrics(self) -> dict[tuple[str, str, str], dict[str, float]]:
        """Every outcome of every account."""
        year = self.protocol.data.sessions_per_year
        return {
            key: outcomes(accounts.net_return, self.series.cash_returns, year)
            | {
                "annualized_one_way_turnover": year * float(accounts.one_way_turnover.mean()),
                "annualized_gross_traded_notional": year * float(accounts.traded_notional.mean()),
                "arithmetic_cost_drag": float(accounts.cost.sum()),
                "mean_risky_exposure": float(accounts.risky_exposure.mean()),
            }
            for key, accounts in self.series.accounts.items()
        }

    def seed_values(self, strategy: str, variant: str, outcome: str) -> list[float]:
        """One outcome, for each of a family's seeds."""
        return [self.metrics[strategy, seed, variant][outcome] for seed in seeds_of(self.protocol, strategy)]

    def mean_over_seeds(self, strategy: str, variant: str, outcome: str) -> float:
        """The mean of the seeds' outcomes."""
        values = self.seed_values(strategy, variant, outcome)
        return sum(values) / len(values)

    def estimate(self, strategy: str, variant: str, metric: Metric) -> float:
        """A family's return or Sharpe ratio."""
        outcome = "annualized_arithmetic_return" if metric == "return" else "cash_excess_sharpe"
        return self.mean_over_seeds(strategy, variant, outcome)

    @property
    def block_lengths(self) -> list[int]:
        """The main one first."""
        rules = self.protocol.uncertainty
        return list(dict.fromkeys([rules.block_sessions, *rules.sensitivity_block_sessions]))

    def resampled(self, strategy: str, variant: str, metric: Metric, block_sessions: int) -> tuple[float, Floats]:
        """A family's return or Sharpe ratio, and its value in each joint draw. Cash has a Sharpe ratio of zero."""
        draws = self.bootstrap(block_sessions)
        if strategy == CASH:
            cash = self.protocol.data.sessions_per_year * float(self.series.cash_returns.mean())
            return (cash, draws.cash_returns) if metric == "return" else (0.0, np.zeros_like(draws.cash_returns))
        by_family = draws.returns if metric == "return" else draws.sharpes
        return self.estimate(strategy, variant, metric), by_family[self._families[strategy, variant]]

    @cached_property
    def _families(self) -> dict[tuple[str, str], int]:
        variants = self.protocol.variants
        pairs = [*((name, v.name) for name in self.run.strategies for v in variants), (BUY_AND_HOLD, PASSIVE[2])]
        return {pair: position for position, pair in enumerate(pairs)}

    def bootstrap(self, block_sessions: int) -> Draws:
        """Every family's joint draws, made once for each block length."""
        if block_sessions not in self._draws:
            families = [
                [self.series.accounts[name, seed, variant] for seed in seeds_of(self.protocol, name)]
                for name, variant in self._families
            ]
            self._draws[block_sessions] = bootstrap.bootstrap(
                np.column_stack([accounts.net_return for family in families for accounts in family]),
                np.column_stack([accounts.explained_return for family in families for accounts in family]),
                self.series.cash_returns,
                [len(family) for family in families],
                block_sessions=block_sessions,
                draws=self.protocol.uncertainty.draws,
                seed=self.protocol.uncertainty.seed,
                sessions_per_year=self.protocol.data.sessions_per_year,
            )
        return self._draws[block_sessions]


def starts_digest(protocol: Protocol, sessions: int) -> str:
    """The fingerprint of the random stream behind a panel's intervals."""
    rules = protocol.uncertainty
    return bootstrap.starts_digest(sessions, rules.block_sessions, rules.draws, rules.seed)
