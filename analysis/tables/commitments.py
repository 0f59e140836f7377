"""The tables of a live study: what became of each decision, and the accounts that are told apart because of it."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date, datetime

from prereg.analysis.commitments import decisions_in, differences_from_rules, differing_rules
from prereg.analysis.panel import Analysis
from prereg.analysis.tables.columns import Digest, Seed
from prereg.analysis.tables.data import prospective_sessions
from prereg.analysis.tables.spec import table
from prereg.engines.accounts import Accounts
from prereg.protocol.ledger.live import TimedCommitment
from prereg.protocol.spec.execution import BASELINE
from prereg.stats.metrics import outcomes

_FEWEST_SESSIONS = 2
"""A Sharpe ratio needs a variance."""


@dataclass(frozen=True, kw_only=True)
class CommitmentRow:
    """One decision."""

    strategy: str
    seed: Seed
    session: date
    status: str
    fill_time: datetime
    stamp_time: datetime | None
    logged_time: datetime | None
    ledger_entry: int | None
    commitment_sha256: Digest
    revealed: str
    weight_difference: float | None


@table(CommitmentRow, keys=("strategy", "seed", "session"), stage="accounts", version=1)
def commitments(analysis: Analysis) -> Iterator[CommitmentRow]:
    """Each decision that a live study owed or made. It is `on_time` if an authority stamped it before its fill, and
    otherwise `late`, `unstamped`, `missing`, `unscheduled` or `pending`. The logged time is the author's. For a frozen
    rule, `weight_difference` is the largest gap between a committed weight and the rule's own on this run's prices."""
    differences = differences_from_rules(analysis)
    for decision in decisions_in(analysis):
        made = decision.commitment
        yield CommitmentRow(
            strategy=decision.key.strategy,
            seed=decision.key.seed,
            session=decision.key.session,
            status=decision.status,
            fill_time=decision.fill,
            stamp_time=made.stamped if made else None,
            logged_time=made.logged if made else None,
            ledger_entry=made.entry_number if made else None,
            commitment_sha256=made.sha256 if made else None,
            revealed=_revealed(made, analysis.protocol.data.end) if made else "",
            weight_difference=differences.get(decision.key),
        )


def _revealed(commitment: TimedCommitment, end: date) -> str:
    if commitment.opening:
        return "yes"
    return "after_the_end" if commitment.key.session > end else "no"


@dataclass(frozen=True, kw_only=True)
class Figures:
    """The net results of one account over some sessions."""

    sessions: int
    total_return: float
    annualized_arithmetic_return: float
    cash_excess_sharpe: float
    max_drawdown: float


def _figures(analysis: Analysis, accounts: Accounts, rows: slice) -> Figures:
    returns = accounts.net_return[rows]
    found = outcomes(returns, analysis.series.cash_returns[rows], analysis.protocol.data.sessions_per_year)
    is_ruined = accounts.ruin_row is not None and accounts.ruin_row < rows.stop
    return Figures(
        sessions=len(returns),
        total_return=found["total_return"],
        annualized_arithmetic_return=float("nan") if is_ruined else found["annualized_arithmetic_return"],
        cash_excess_sharpe=float("nan") if is_ruined else found["cash_excess_sharpe"],
        max_drawdown=found["max_drawdown"],
    )


@dataclass(frozen=True, kw_only=True)
class CommittedAccountRow:
    """One of a frozen rule's two accounts."""

    strategy: str
    seed: Seed
    account: str
    figures: Figures


@table(CommittedAccountRow, keys=("strategy", "seed", "account"), stage="accounts", version=1)
def committed_accounts(analysis: Analysis) -> Iterator[CommittedAccountRow]:
    """Both accounts of each frozen rule that gives other weights on this run's prices than were committed. Verdicts
    rest on `rule`. The account `committed` trades the committed weights in their place, at the same fills."""
    whole = slice(0, analysis.sessions)
    for strategy, seed in differing_rules(analysis):
        series = analysis.series
        both = {"rule": series.accounts[strategy, seed, BASELINE], "committed": series.committed[strategy, seed]}
        for name, accounts in both.items():
            figures = _figures(analysis, accounts, whole)
            yield CommittedAccountRow(strategy=strategy, seed=seed, account=name, figures=figures)


@dataclass(frozen=True, kw_only=True)
class ProspectiveResultRow:
    """One baseline, on one side of the freeze."""

    strategy: str
    seed: Seed
    part: str
    figures: Figures


@table(ProspectiveResultRow, keys=("strategy", "seed", "part"), stage="accounts", version=1)
def prospective_results(analysis: Analysis) -> Iterator[ProspectiveResultRow]:
    """In a live study whose window began before its freeze, each baseline's `prospective` sessions apart from its
    `retrospective` ones. A part with a single session is left out."""
    if not analysis.protocol.data.calendar:
        return
    boundary = analysis.sessions - prospective_sessions(analysis)
    if boundary in (0, analysis.sessions):
        return
    parts = {"prospective": slice(boundary, analysis.sessions), "retrospective": slice(0, boundary)}
    for strategy, seed in analysis.run.seeded():
        for part, rows in parts.items():
            if rows.stop - rows.start >= _FEWEST_SESSIONS:
                figures = _figures(analysis, analysis.series.accounts[strategy, seed, BASELINE], rows)
                yield ProspectiveResultRow(strategy=strategy, seed=seed, part=part, figures=figures)


TABLES = (commitments, committed_accounts, prospective_results)
