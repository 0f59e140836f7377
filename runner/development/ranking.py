"""A study's trials, ranked, with the measures of how much the search flatters them."""

import json
from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property
from html import escape
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from pydantic import JsonValue

from prereg.protocol.folder import PROTOCOL, read_if_present
from prereg.protocol.parsing import parse_stored_protocol
from prereg.protocol.run_kinds import DEVELOPMENT, Evidence
from prereg.protocol.spec.document import Protocol
from prereg.protocol.trials.records import TrialRecord
from prereg.protocol.trials.store import TrialStore
from prereg.protocol.verification import no_study
from prereg.runner.development.display import BEST_SHOWN, brief_table
from prereg.runner.development.returns import TrialReturns, kept_returns
from prereg.stats.metrics import finite_or_none
from prereg.stats.overfitting import probability_of_overfitting
from prereg.stats.selection import deflated_sharpe, variance_of_trials

if TYPE_CHECKING:
    import pandas as pd

    from prereg.runner.results import Results


class Ranked(NamedTuple):
    """One row of the table. A figure that is undefined, or whose returns are on another machine, is None."""

    trial: int
    rank: int | None
    strategy: str
    panel: str
    cash_excess_sharpe: float | None
    deflated_sharpe_probability: float | None
    sampling_deflated_sharpe_probability: float | None
    annualized_arithmetic_return: float | None
    max_drawdown: float | None
    annualized_one_way_turnover: float | None
    evaluation_start: str
    end: str
    note: str
    evidence: Evidence
    choices: dict[str, JsonValue]
    """The values in which it differs from some other trial of its strategy, by dotted path."""


class Overfitting(NamedTuple):
    """The probability of backtest overfitting, and how many trials it compares."""

    probability: float | None
    trials: int


class Trials:
    """Every trial of a study. Figures are computed when they are first asked for.

    Attributes:
        latest: The numbers of the trials that the call to `develop` ran.
        missing: How many further trials are known to have been deleted with every copy.
        results: The full results on the development window, if `develop` was asked for a bundle.
    """

    evidence: Evidence = DEVELOPMENT.evidence

    def __init__(
        self, store: TrialStore, protocol: Protocol, latest_ids: Sequence[str] = (), results: "Results | None" = None
    ) -> None:
        listed = store.read()
        number_of = {record.id: record.number for record in listed.records}
        self.records = listed.records
        self.missing = listed.missing
        self.latest = [number_of[each] for each in latest_ids]
        self.results = results
        self._store = store
        self._listed = listed
        self._protocol = protocol

    def __len__(self) -> int:
        return len(self.records)

    @cached_property
    def counted(self) -> int:
        """How many trials deflate each Sharpe ratio: all but yardsticks, with the missing and the declared ones."""
        rivals = sum(not record.is_yardstick for record in self.records)
        return rivals + self.missing + self._protocol.disclosure.prior_trials

    @cached_property
    def rows(self) -> list[Ranked]:
        """The trials by Sharpe ratio, best first. Then come those with no rank: yardsticks, leaks and failures."""
        ranked = sorted(self._candidates, key=lambda record: -(record.cash_excess_sharpe or 0))
        rank_of = {record.id: rank for rank, record in enumerate(ranked, 1)}
        unranked = sorted((each for each in self.records if each.id not in rank_of), key=lambda each: each.failed)
        return [self._row(record, rank_of.get(record.id)) for record in (*ranked, *unranked)]

    @cached_property
    def overfitting(self) -> Overfitting:
        """The PBO among the ranked trials that share the panel and the sessions of the latest one."""
        at_hand = [record for record in self._candidates if record.id in self._returns]
        if not at_hand:
            return Overfitting(None, 0)
        dates = self._returns[at_hand[-1].id].dates
        on_panel = [self._returns[record.id] for record in at_hand if record.panel == at_hand[-1].panel]
        excess = [each.net[0] - each.cash for each in on_panel if np.array_equal(each.dates, dates)]
        return Overfitting(finite_or_none(probability_of_overfitting(np.column_stack(excess))), len(excess))

    @property
    def pbo(self) -> float | None:
        """The probability of backtest overfitting. None until two trials can be compared."""
        return self.overfitting.probability

    @property
    def best(self) -> int | None:
        """The number of the trial with the highest Sharpe ratio."""
        best = max(self._candidates, key=lambda record: record.cash_excess_sharpe or 0, default=None)
        return best.number if best else None

    @property
    def table(self) -> "pd.DataFrame":
        """The ranked trials by number, with a column for each value that differs between them."""
        import pandas as pd

        frame = pd.DataFrame(self.rows, columns=Ranked._fields).astype({"rank": "Int64"})
        figures = [name for name, kind in Ranked.__annotations__.items() if kind == float | None]
        frame = frame.astype(dict.fromkeys(figures, float))
        choices = pd.DataFrame(frame.pop("choices").tolist(), dtype=object).convert_dtypes()
        return pd.concat([frame.iloc[:, :4], choices, frame.iloc[:, 4:]], axis=1).set_index("trial")

    @property
    def returns(self) -> "pd.DataFrame":
        """Net returns by date and trial, of those that finished on this machine. Of several seeds, the first."""
        import pandas as pd

        columns = {}
        for record in self.records:
            if record.id in self._returns:
                kept = self._returns[record.id]
                columns[record.number] = pd.Series(kept.net[0], pd.DatetimeIndex(kept.dates))
        return pd.DataFrame(columns).rename_axis(index="date", columns="trial")

    def shown(self, best: int) -> list[Ranked]:
        """The best rows, and the one or few that were just run, wherever they rank."""
        just_run = self.latest if len(self.latest) <= BEST_SHOWN else []
        return [row for place, row in enumerate(self.rows) if place < best or row.trial in just_run]

    @property
    def headline(self) -> str:
        """The count of trials, buy-and-hold and the PBO on the latest one's dates, and any loss of the holdout."""
        failed = sum(record.failed for record in self.records)
        words = f"{len(self):,} {'trial' if len(self) == 1 else 'trials'}"
        if failed:
            words += f", of which {failed:,} failed"
        if self.missing:
            words += f", and at least {self.missing:,} more whose records were deleted"
        sentences = [f"{words}."]
        if self._candidates and self._candidates[-1].buy_and_hold_sharpe is not None:
            last = self._candidates[-1]
            sentences.append(f"Buy-and-hold on {last.panel} to {last.end}: Sharpe {last.buy_and_hold_sharpe:.2f}.")
            if last.buy_and_hold_holds:
                sentences.append(f"It holds {last.buy_and_hold_holds}.")
        probability, compared = self.overfitting
        if probability is not None:
            sentences.append(f"Probability of backtest overfitting: {probability:.2f}, among {compared:,}.")
        evaluation_start = self._protocol.data.evaluation_start
        if self.records and self._listed.seen_until >= evaluation_start:
            sentences.append(
                f"Trials have read up to {self._listed.seen_until}, so the evaluation window from {evaluation_start} "
                "is no holdout."
            )
        return " ".join(sentences)

    @property
    def legend(self) -> str:
        """How to read the deflated Sharpe ratio."""
        luck = f"the luckiest of {self.counted:,} worthless trials" if self.counted > 1 else "zero"
        return f"Deflated: above 0.95, a Sharpe ratio is significantly higher than {luck}."

    def __repr__(self) -> str:
        return f"{self.headline}\n{self._brief().to_string(na_rep='')}" if self.records else self.headline

    def _repr_html_(self) -> str:
        """Return what a notebook shows."""
        headline = f"<p><b>{self.evidence}</b>: {escape(self.headline)}</p>"
        if not self.records:
            return headline
        return f"{headline}{self._brief().to_html(na_rep='')}<p>{self.legend}</p>"

    def _brief(self) -> "pd.DataFrame":
        return brief_table(self.table, [row.trial for row in self.shown(BEST_SHOWN)], self.latest)

    @cached_property
    def _candidates(self) -> list[TrialRecord]:
        """The trials that compete: those with a Sharpe ratio that are no yardsticks, and used only the past."""
        defined = [record for record in self.records if record.cash_excess_sharpe is not None]
        return [record for record in defined if not record.is_yardstick and not record.read_beyond_history]

    @cached_property
    def _returns(self) -> dict[str, TrialReturns]:
        return kept_returns(self._store, self.records)

    @cached_property
    def _annual_variance(self) -> float:
        return variance_of_trials(record.cash_excess_sharpe or 0 for record in self._candidates)

    @cached_property
    def _varying(self) -> dict[str, set[str]]:
        """By strategy, the paths whose values differ between its trials."""
        spellings: dict[str, list[set[tuple[str, str]]]] = defaultdict(list)
        for record in self.records:
            spellings[record.strategy].append({(path, json.dumps(value)) for path, value in record.choices.items()})
        return {
            strategy: {path for path, _ in set.union(*each) - set.intersection(*each)}
            for strategy, each in spellings.items()
        }

    def _deflated(self, record: TrialRecord, annual_variance: float) -> float | None:
        """A trial's deflated Sharpe ratio, averaged over its seeds."""
        returns = self._returns.get(record.id)
        if returns is None:
            return None
        variance = annual_variance / record.sessions_per_year
        by_seed = [deflated_sharpe(net - returns.cash, self.counted, variance).probability for net in returns.net]
        return finite_or_none(sum(by_seed) / len(by_seed))

    def _row(self, record: TrialRecord, rank: int | None) -> Ranked:
        varying = self._varying[record.strategy]
        return Ranked(
            trial=record.number,
            rank=rank,
            strategy=record.strategy,
            panel=record.panel,
            cash_excess_sharpe=record.cash_excess_sharpe,
            deflated_sharpe_probability=self._deflated(record, self._annual_variance) if rank else None,
            sampling_deflated_sharpe_probability=self._deflated(record, 0.0) if rank else None,
            annualized_arithmetic_return=record.annualized_arithmetic_return,
            max_drawdown=record.max_drawdown,
            annualized_one_way_turnover=record.annualized_one_way_turnover,
            evaluation_start=str(record.evaluation_start),
            end=str(record.end),
            note=self._note(record),
            evidence=self.evidence,
            choices={path: value for path, value in record.choices.items() if path in varying},
        )

    def _note(self, record: TrialRecord) -> str:
        if record.failed:
            return f"Failed: {record.failure}"
        notes = [record.caution]
        if record.is_yardstick:
            notes.append("A yardstick.")
        if record.annualized_arithmetic_return is None:
            notes.append("It lost everything.")
        if record.id not in self._returns:
            notes.append("Its returns are not on this machine.")
        return " ".join(filter(None, notes))


def working_protocol(folder: Path) -> Protocol:
    """A study's protocol as it stands, to which no validation rule is applied."""
    content = read_if_present(folder / PROTOCOL)
    if content is None:
        raise no_study(folder)
    return parse_stored_protocol(content)
