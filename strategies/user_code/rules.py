"""Calls the user's Python rules for their target weights, and checks that they hold only what they may."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from typing import Protocol

import numpy as np

from prereg.engines.running_account import RunningAccount
from prereg.engines.tape import Tape
from prereg.marketdata.bars import Floats
from prereg.marketdata.layout import Rows
from prereg.marketdata.packed import present
from prereg.marketdata.panel import Panel
from prereg.protocol.errors import StrategyError
from prereg.protocol.spec.strategies import PythonStrategy
from prereg.strategies.user_code.feed import Feed
from prereg.strategies.user_code.handlers import RuleHandler
from prereg.strategies.user_code.launching import prepare_launch
from prereg.strategies.user_code.loading import UserCode
from prereg.strategies.user_code.process import UserProcess, user_process


class Decider(Protocol):
    """A running rule, or whatever stands in for one."""

    def decide(self, row: int, holdings: Callable[[], Floats]) -> Floats | None:
        """See `RunningRule.decide`."""


class RunningRule:
    """One of the user's rules in a process of its own, which is handed rows only as its decisions reach them.

    The rule may remember what it likes. The caller may do as it likes between two decisions.
    """

    def __init__(self, name: str, process: UserProcess, feed: Feed) -> None:
        self._name = name
        self._process = process
        self._feed = feed
        self._days = feed.panel.dates.astype(str).tolist()

    def decide(self, row: int, holdings: Callable[[], Floats]) -> Floats | None:
        """Return the weights, by ticker, that the rule decides on a row later than its last, or None for no trade.

        `holdings` gives the weights held, by ticker. It is called only if the rule reads them.

        Raises:
            StrategyError: The function failed, or returned something other than numbers by symbol.
        """
        self._process.doing = f"Strategy {self._name} on {self._days[row]}"
        count = len(self._feed.panel.firms.tickers)
        return self._process.call_rule(self._feed.until(row), count=count, answer=holdings)


@contextmanager
def running_rule(
    name: str, strategy: PythonStrategy, seed: int | None, panel: Panel, code: UserCode
) -> Iterator[RunningRule]:
    """Start a rule afresh with one seed. What it opened is added to `code.findings` when the block ends."""
    params = strategy.params if seed is None else {**strategy.params, "seed": seed}
    feed = Feed(panel, strategy.fields)
    with user_process(code, strategy, f"Strategy {name}", seed or 0) as process:
        process.load(RuleHandler, params, feed.blank(len(panel.dates)), may_ask=True)
        yield RunningRule(name, process, feed)
        code.findings.add_to_strategy(name, process.finish())


def python_weights(
    start: Callable[[], AbstractContextManager[Decider]],
    new_account: Callable[[], RunningAccount],
    sequences: Sequence[Rows],
    tickers: int,
) -> tuple[Rows, Floats]:
    """Return the rows of all the sequences on which a rule trades, ascending, and its weights by those and by ticker.

    Each sequence of rows gets a process and an account of its own, so nothing of one can reach another.
    """
    decision_rows = np.sort(np.concatenate(sequences))
    weights = np.zeros((len(decision_rows), tickers))
    trades = np.zeros(len(decision_rows), dtype=np.bool_)
    for rows in sequences:
        account = new_account()
        with start() as rule:
            for row, decision in zip(rows.tolist(), np.searchsorted(decision_rows, rows), strict=True):
                target = rule.decide(row, partial(account.holdings, row))
                if target is not None:
                    weights[decision] = target
                    trades[decision] = True
                    account.order(row, target)
    if trades.all():
        return decision_rows, weights
    return decision_rows[trades], weights[trades]


def check_eligible(name: str, tape: Tape, panel: Panel) -> None:
    """Raise `StrategyError` for a weight on an asset that had not yet listed, or had a price and was not a member.

    A weight on an asset that is paused or delisted passes: the rule could not know which, and the engine deals with it.
    The tape is by firm.
    """
    if panel.members.cells.all():
        return
    priced = present(panel.close)
    listing_rows = priced.lives().first
    excluded = priced.with_cells(priced.cells & ~panel.members.cells)
    rows = panel.rows_of(tape.dates)
    for block, weights in tape.packed.blocks():
        symbols = tape.packed.layout.symbols_in(block)
        barred = excluded.take(rows[block.rows], symbols) | (rows[block.rows, None] < listing_rows[symbols])
        breaches = np.argwhere(barred & (weights[:, : len(symbols)] != 0))
        if len(breaches):
            decision, place = breaches[0]
            symbol = tape.symbols[symbols[place]]
            date = tape.dates[block.start + decision]
            fault = f"Strategy {name} on {date}: {symbol} was not yet listed, or not a member."
            raise StrategyError(fault, "Hold only what `history.members` marks.", record=fault)


def expect_rules() -> None:
    """Say that a Python rule will soon be run, so that its libraries load on another core in the meantime."""
    prepare_launch(RuleHandler.__module__)
