"""The tables behind the tear sheets, apart from those of target weights.

A publishable export holds these tables and the tapes, and no daily series. Every exact figure of a month would be one
more equation in that month's daily returns. So returns here follow from the month-end NAVs that `growth` has already,
and whatever else is given by month is rounded to what a figure can show.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import date

import numpy as np

from prereg.analysis.panel import Analysis
from prereg.analysis.periods import Periods
from prereg.analysis.tables.columns import DateText, Seed
from prereg.analysis.tables.spec import table
from prereg.analysis.tear_sheets import Portfolio, benchmark_of, featured, rolling_window
from prereg.engines.accounts import Accounts
from prereg.marketdata.bars import Floats
from prereg.stats import metrics, performance
from prereg.stats.performance import Drawdown, Relative

DECIMALS = {"rolling_sharpe": 2, "rolling_volatility": 3, "gross_exposure": 2}
"""The columns that are stored rounded."""
_LISTED_DRAWDOWNS = 5


def _with_benchmarks(analysis: Analysis, strategies: Sequence[str]) -> list[Portfolio]:
    """Return these strategies' baselines, then their benchmarks, then the panel's other passive portfolios."""
    portfolios = [Portfolio(name) for name in strategies]
    portfolios += [benchmark_of(analysis.run, name) for name in strategies]
    passive = {name for name, _, _ in analysis.series.accounts} - analysis.protocol.strategies.keys()
    portfolios += map(Portfolio, sorted(passive))
    return list(dict.fromkeys(portfolios))


@dataclass(frozen=True, kw_only=True)
class DownsideRow:
    """One portfolio's return for its losses."""

    strategy: str
    variant: str
    sortino: float
    calmar: float


@table(DownsideRow, keys=("strategy", "variant"), stage="accounts", version=1)
def downside_ratios(analysis: Analysis) -> Iterator[DownsideRow]:
    """The Sortino ratio in excess of cash and the Calmar ratio, of each strategy and benchmark, averaged over seeds.
    They are blank after ruin."""
    for portfolio in _with_benchmarks(analysis, analysis.run.strategies):
        strategy, variant = portfolio
        sortinos = []
        calmars = []
        for seed, accounts in analysis.accounts_by_seed(*portfolio).items():
            outcomes = analysis.metrics[strategy, seed, variant]
            excess = accounts.net_return - analysis.series.cash_returns
            sortinos.append(performance.sortino(excess, analysis.protocol.data.sessions_per_year))
            calmars.append(performance.calmar(outcomes["cagr"], outcomes["max_drawdown"]))
        sortino, calmar = np.mean([sortinos, calmars], axis=1)
        if analysis.is_ruined(strategy, variant):
            sortino = calmar = math.nan
        yield DownsideRow(strategy=strategy, variant=variant, sortino=sortino, calmar=calmar)


@dataclass(frozen=True, kw_only=True)
class RelativeRow:
    """One strategy's baseline against its benchmark."""

    strategy: str
    benchmark: str
    benchmark_variant: str
    beta: float
    correlation: float
    tracking_error: float
    information_ratio: float


@table(RelativeRow, keys=("strategy",), stage="accounts", version=1)
def relative_performance(analysis: Analysis) -> Iterator[RelativeRow]:
    """Each strategy against its benchmark, averaged over seeds. Beta and correlation are of returns in excess of cash.
    All are blank if either side was ruined."""
    for strategy in analysis.run.strategies:
        benchmark = benchmark_of(analysis.run, strategy)
        figures = _relative(analysis, Portfolio(strategy), benchmark)
        yield RelativeRow(
            strategy=strategy, benchmark=benchmark.strategy, benchmark_variant=benchmark.variant, **figures._asdict()
        )


def _relative(analysis: Analysis, portfolio: Portfolio, benchmark: Portfolio) -> Relative:
    """Each seed meets the benchmark's seed of the same number, or else the mean return of all the benchmark's seeds."""
    cash = analysis.series.cash_returns
    if analysis.is_ruined(*portfolio) or analysis.is_ruined(*benchmark):
        return Relative(math.nan, math.nan, math.nan, math.nan)
    theirs = {seed: accounts.net_return - cash for seed, accounts in analysis.accounts_by_seed(*benchmark).items()}
    their_mean: Floats = np.mean(list(theirs.values()), axis=0)
    sessions_per_year = analysis.protocol.data.sessions_per_year
    by_seed = [
        performance.relative(accounts.net_return - cash, theirs.get(seed, their_mean), sessions_per_year)
        for seed, accounts in analysis.accounts_by_seed(*portfolio).items()
    ]
    return Relative(*np.mean(by_seed, axis=0))


def _period_returns(analysis: Analysis, portfolio: Portfolio, periods: Periods) -> list[float]:
    """Return the change in the seeds' mean NAV over each period, up to the one in which nothing is left."""
    by_seed = [metrics.growth(each.net_return)[periods.ends] for each in analysis.accounts_by_seed(*portfolio).values()]
    closing = np.mean(by_seed, axis=0)
    opening = np.append(1.0, closing[:-1])
    is_solvent = opening > 0
    returns: list[float] = (closing[is_solvent] / opening[is_solvent] - 1).tolist()
    return returns


@dataclass(frozen=True, kw_only=True)
class YearRow:
    """One portfolio in one calendar year."""

    strategy: str
    variant: str
    year: int
    first_session: DateText
    last_session: DateText
    net_return: float


@table(YearRow, keys=("strategy", "variant", "year"), stage="accounts", version=1)
def annual_returns(analysis: Analysis) -> Iterator[YearRow]:
    """The compounded return in each calendar year, of each portfolio on a tear sheet. A part of a year is not
    annualised. With several seeds it is the change in their mean NAV."""
    if not analysis.run.strategies:
        return
    years = Periods.of(analysis.series.dates, months=12)
    for portfolio in _with_benchmarks(analysis, featured(analysis.run)):
        for year, net_return in enumerate(_period_returns(analysis, portfolio, years)):
            yield YearRow(
                strategy=portfolio.strategy,
                variant=portfolio.variant,
                year=date.fromisoformat(years.last_dates[year]).year,
                first_session=years.first_dates[year],
                last_session=years.last_dates[year],
                net_return=net_return,
            )


@dataclass(frozen=True, kw_only=True)
class MonthRow:
    """One portfolio in one month. The date is the month's last session."""

    strategy: str
    variant: str
    date: DateText
    net_return: float
    rolling_sharpe: float
    rolling_volatility: float
    gross_exposure: float


@table(MonthRow, keys=("strategy", "variant", "date"), stage="accounts", version=1)
def monthly_performance(analysis: Analysis) -> Iterator[MonthRow]:
    """Each month's return and mean gross exposure, and the Sharpe ratio and volatility of the year to its end (three
    years, for monthly data), of each portfolio on a tear sheet. All but the return are rounded, so that they do not
    give away daily prices."""
    if not analysis.run.strategies:
        return
    months = Periods.of(analysis.series.dates, months=1)
    for portfolio in _with_benchmarks(analysis, featured(analysis.run)):
        by_seed = analysis.accounts_by_seed(*portfolio).values()
        sharpes, volatilities = np.mean([_rolling(analysis, accounts, months) for accounts in by_seed], axis=0)
        exposures = np.mean([months.means(accounts.risky_exposure) for accounts in by_seed], axis=0)
        sharpes = _rounded(sharpes, DECIMALS["rolling_sharpe"])
        volatilities = _rounded(volatilities, DECIMALS["rolling_volatility"])
        exposures = _rounded(exposures, DECIMALS["gross_exposure"])
        for month, net_return in enumerate(_period_returns(analysis, portfolio, months)):
            yield MonthRow(
                strategy=portfolio.strategy,
                variant=portfolio.variant,
                date=months.last_dates[month],
                net_return=net_return,
                rolling_sharpe=sharpes[month],
                rolling_volatility=volatilities[month],
                gross_exposure=exposures[month],
            )


def _rolling(analysis: Analysis, accounts: Accounts, months: Periods) -> performance.Rolling:
    """Return an account's rolling figures at each month's end. It has none from its ruin on."""
    returns = accounts.net_return.copy()
    if accounts.ruin_row is not None:
        returns[accounts.ruin_row :] = np.nan
    protocol = analysis.protocol
    cash = analysis.series.cash_returns
    return performance.rolling(returns, cash, months.ends, rolling_window(protocol), protocol.data.sessions_per_year)


def _rounded(values: Floats, decimals: int) -> list[float]:
    # An exposure such as 0.125 lies on a boundary. Rounding twice keeps its last bits from choosing the side.
    rounded: list[float] = values.round(9).round(decimals).tolist()
    return rounded


@dataclass(frozen=True, kw_only=True)
class DrawdownRow:
    """One spell below an earlier peak."""

    strategy: str
    rank: int
    seed: Seed
    depth: float
    start: date
    """The first session below the peak."""
    trough: date
    recovery: date | None
    """The first session back at the peak. It is blank if there was none."""
    sessions: int
    """How many sessions ended below the peak."""


@table(DrawdownRow, keys=("strategy", "rank"), stage="accounts", version=1)
def worst_drawdowns(analysis: Analysis) -> Iterator[DrawdownRow]:
    """The five deepest drawdowns of each strategy on a tear sheet, from the first session below a peak to the first
    back at it. Among several seeds, they are the deepest of any seed that do not overlap in time."""
    for strategy in featured(analysis.run):
        dates = analysis.series.dates
        for rank, (spell, seed) in enumerate(_deepest_spells(analysis.accounts_by_seed(*Portfolio(strategy))), start=1):
            yield DrawdownRow(
                strategy=strategy,
                rank=rank,
                seed=seed,
                depth=spell.depth,
                start=dates[spell.start].item(),
                trough=dates[spell.trough].item(),
                recovery=dates[spell.stop].item() if spell.stop < len(dates) else None,
                sessions=spell.stop - spell.start,
            )


def _deepest_spells(by_seed: dict[str, Accounts]) -> list[tuple[Drawdown, str]]:
    """Return the spells to list, each with its seed. Of two that are as deep, the earlier seed's comes first."""
    spells = [(spell, seed) for seed, each in by_seed.items() for spell in performance.drawdown_spells(each.net_return)]
    spells.sort(key=lambda found: round(found[0].depth, 9))
    listed: list[tuple[Drawdown, str]] = []
    for spell, seed in spells:
        if not any(spell.overlaps(deeper) for deeper, _ in listed):
            listed.append((spell, seed))
        if len(listed) == _LISTED_DRAWDOWNS:
            break
    return listed


TABLES = (downside_ratios, relative_performance, annual_returns, monthly_performance, worst_drawdowns)
