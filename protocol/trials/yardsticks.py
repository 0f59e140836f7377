"""Which trials are yardsticks, and so are no part of the search that deflates a Sharpe ratio."""

import json
from collections import defaultdict
from collections.abc import Iterable

from prereg.protocol.roles import yardsticks
from prereg.protocol.spec.document import Protocol
from prereg.protocol.trials.records import DECIMALS_COMPARED, TrialRecord

_CONDITIONS = ("data.", "panels.", "schedule.", "execution.")
"""The settings under which every strategy runs. A yardstick that moves with these alone has not been tuned."""


def yardstick_trials(protocol: Protocol, trials: tuple[str, ...]) -> tuple[str, ...]:
    """Return those of the digests of a protocol's strategies, given in order, that stand for yardsticks alone."""
    names = yardsticks(protocol.whole)
    others = {trial for name, trial in zip(protocol.strategies, trials, strict=False) if name not in names}
    others.update(trials[len(protocol.strategies) :])  # The further specifications of grids.
    return tuple(trial for trial in trials if trial not in others)


def searched_strategies(records: Iterable[TrialRecord]) -> set[str]:
    """Return the strategies whose development trials are all part of the search, even those run as a yardstick.

    Such a strategy was no yardstick in some trial, or was tuned: it gave two Sharpe ratios under the same conditions.
    """
    searched = set()
    sharpes = defaultdict(set)
    for record in records:
        if not record.is_yardstick:
            searched.add(record.strategy)
        elif record.cash_excess_sharpe is not None:
            settings = {path: value for path, value in record.choices.items() if path.startswith(_CONDITIONS)}
            conditions = (record.panel, record.evaluation_start, record.end, json.dumps(settings, sort_keys=True))
            sharpes[record.strategy, conditions].add(round(record.cash_excess_sharpe, DECIMALS_COMPARED))
    return searched | {strategy for (strategy, _), found in sharpes.items() if len(found) > 1}
