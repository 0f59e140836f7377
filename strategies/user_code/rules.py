"""Weights that the user supplies: from a Python function, or from a tape made elsewhere."""

from collections.abc import Mapping, Sequence
from copy import deepcopy
from numbers import Real

import numpy as np
import pandas as pd

from prereg.engines.tape import Tape
from prereg.marketdata.bars import Dates, Floats
from prereg.marketdata.panel import Panel, Rows
from prereg.marketdata.readers.vocabulary import symbol_key
from prereg.marketdata.readers.weights import Weights
from prereg.protocol.errors import StrategyError, suggestion
from prereg.protocol.spec.strategies import PythonStrategy
from prereg.strategies.user_code.history import histories
from prereg.strategies.user_code.loading import UserCode, loaded


def python_weights(
    name: str, strategy: PythonStrategy, seed: int | None, panel: Panel, rows: Rows, code: UserCode
) -> Floats:
    """Call the user's function at each decision."""
    params = deepcopy(strategy.params) | ({} if seed is None else {"seed": seed})
    weights = np.zeros((len(rows), len(panel.symbols)))
    column, index = {symbol: n for n, symbol in enumerate(panel.symbols)}, pd.Index(panel.symbols)
    with loaded(code, strategy, f"Strategy {name}", seed or 0) as call:
        for target, row, history in zip(weights, rows, histories(panel, strategy.fields, rows.tolist()), strict=True):
            call.doing = f"Strategy {name} on {panel.dates[row]}"
            answer = call.function(history, **params)
            if isinstance(answer, pd.Series) and answer.dtype == np.float64 and answer.index.equals(index):
                target[:] = answer.to_numpy()
            elif cause := _copy_weights(answer, target, column):
                where = f"{call.doing} ({strategy.file}, function {strategy.function})"
                remedy = "Return a dict or a Series of numbers by symbol; {} is all cash."
                # What it returned may be a price, so the ledger is not told.
                raise StrategyError(f"{where}: {cause}", remedy, f"{where}: it did not return weights by symbol.")
    return weights


def _copy_weights(answer: object, target: Floats, column: Mapping[str, int]) -> str | None:
    """Returns what is wrong with the answer, if anything."""
    if not isinstance(answer, Mapping | pd.Series):
        return f"it returned {type(answer).__name__}."
    if isinstance(answer, pd.Series) and not answer.index.is_unique:
        return "it returned a symbol twice."
    for symbol, weight in answer.items():
        if not isinstance(symbol, str) or symbol not in column:
            return f"{symbol!r:.40} is not one of the panel's symbols.{suggestion(str(symbol), column)}"
        if type(weight) is not float and (isinstance(weight, bool) or not isinstance(weight, Real)):
            return f"the weight of {symbol} is {type(weight).__name__}, not a number."
        target[column[symbol]] = weight
    return None


def tape_weights(name: str, given: Weights, sessions: Dates, symbols: Sequence[str]) -> tuple[Rows, Floats]:
    """A tape's decisions, by position among the evaluation sessions.

    One dated between sessions was made after the session before it, and the last on a session stands. The target that
    was standing when the window opened is its first decision.
    """
    if not ((sessions[0] <= given.dates) & (given.dates <= sessions[-1])).any():
        fault = f"Strategy {name}: its tape has no decision between {sessions[0]} and {sessions[-1]}."
        raise StrategyError(fault, "Check the tape's dates.", fault)
    column = {symbol_key(symbol): n for n, symbol in enumerate(symbols)}
    rows = np.maximum(np.searchsorted(sessions, given.dates[given.dates <= sessions[-1]], side="right") - 1, 0)
    kept = np.flatnonzero(np.diff(rows, append=-1))
    weights = np.zeros((len(kept), len(symbols)))
    for symbol, values in zip(given.symbols, given.values[kept].T, strict=True):
        if symbol in column:
            weights[:, column[symbol]] = values
        elif values.any():
            date = given.dates[kept][(values != 0).argmax()]
            fault = f"Strategy {name} on {date}: {symbol!r} is not one of the panel's symbols."
            raise StrategyError(fault + suggestion(symbol, column), 'Correct it, or name the tape\'s "panels".', fault)
    return rows[kept], weights


def check_eligible(name: str, tape: Tape, panel: Panel) -> None:
    """Refuse a weight on an asset that had not yet listed, or was not a member."""
    if panel.members.all():
        return
    priced, rows = ~np.isnan(panel.close), panel.rows_of(tape.dates)
    barred = (priced & ~panel.members)[rows] | ~np.logical_or.accumulate(priced)[rows]
    for row, column in np.argwhere(barred & (tape.weights != 0))[:1]:
        fault = f"Strategy {name} on {tape.dates[row]}: {tape.symbols[column]} was not yet listed, or not a member."
        raise StrategyError(fault, "Hold only what `history.members` marks.", fault)
