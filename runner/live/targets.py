"""Computes the weights of a panel's latest decisions, through the same backtest as a run."""

from collections.abc import Iterator
from datetime import date
from typing import NamedTuple

import numpy as np

from prereg.engines.tape import Tape, check_weights
from prereg.marketdata.calendar import missing_rows
from prereg.protocol.design import schedule_of
from prereg.protocol.errors import DataError
from prereg.protocol.ledger.openings import DecisionKey
from prereg.protocol.spec.strategies import DETERMINISTIC
from prereg.runner.live.given_weights import Offer
from prereg.runner.panel_steps import Prepared
from prereg.strategies.learning.learner import Fitter
from prereg.strategies.offsets import decision_dates
from prereg.strategies.user_code.rules import check_eligible


class Target(NamedTuple):
    """One decision's weights, before they are committed."""

    key: DecisionKey
    weights: dict[str, float] | None
    """By ticker, those that are not zero. None leaves the holdings alone."""
    tickers: tuple[str, ...]
    """All of the panel's."""


class Targets:
    """The decisions on one panel, whose prices end at the last finished session.

    Raises:
        DataError: The frozen rules exclude the panel on these prices.
    """

    def __init__(self, prepared: Prepared) -> None:
        self._pipeline = prepared.pipeline
        self._protocol = prepared.pipeline.protocol
        self._panel = prepared.pipeline.panel
        reason = missing_rows(self._panel, self._protocol.data)
        if reason:
            raise DataError(
                prepared.describe_exclusion(None, reason),
                "Give the whole history from data.start, and not only the latest rows. Nothing was recorded.",
            )

    def sessions(self, strategy: str) -> list[date]:
        """Return the sessions of a strategy's decisions so far."""
        return decision_dates(self._protocol, schedule_of(self._protocol, strategy), self._panel)

    def of_rule(self, strategy: str, session: date, fitter: Fitter) -> Iterator[Target]:
        """Yield what a frozen strategy decides on a session, with each of its seeds."""
        for decided in self._pipeline.backtest.decide(strategy, fitter, variants=[self._protocol.baseline]):
            yield self._target(strategy, decided.seed, session, decided.tape)

    def of_offer(self, strategy: str, session: date, offer: Offer) -> Target:
        """Return the weights that were given for a live strategy, once they pass the checks of any tape."""
        execution = self._protocol.execution
        firms = self._panel.firms
        dates = np.array([session], "datetime64[D]")
        tape = Tape(dates, firms.tickers, offer.by_ticker(firms.tickers, execution.max_gross), execution.max_gross)
        check_weights(tape, execution, strategy)
        by_firm = firms.by_firm(tape.packed, self._panel.rows_of(dates))
        check_eligible(strategy, Tape(dates, self._panel.symbols, by_firm, execution.max_gross), self._panel)
        return self._target(strategy, DETERMINISTIC, session, tape)

    def _target(self, strategy: str, seed: str, session: date, tape: Tape) -> Target:
        key = DecisionKey(self._pipeline.name, strategy, seed, session)
        decision = tape.only(tape.dates == np.datetime64(session))
        if not len(decision.dates):
            return Target(key, None, tape.symbols)
        weights = zip(tape.symbols, decision.weights[0].tolist(), strict=True)
        return Target(key, {symbol: weight for symbol, weight in weights if weight}, tape.symbols)
