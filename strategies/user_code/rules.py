"""Target weights that the user supplies: from a Python function, or from a file of dated weights (a tape)."""

from collections.abc import Mapping, Sequence
from copy import deepcopy
from numbers import Real

import numpy as np
import pandas as pd

from prereg.engines.tape import Tape
from prereg.marketdata.bars import Dates, Floats
from prereg.marketdata.layout import Rows
from prereg.marketdata.packed import present
from prereg.marketdata.panel import Panel
from prereg.marketdata.readers.vocabulary import symbol_key
from prereg.marketdata.readers.weights import Weights
from prereg.protocol.errors import StrategyError, suggestion
from prereg.protocol.spec.strategies import PythonStrategy
from prereg.strategies.user_code.history import Histories
from prereg.strategies.user_code.loading import UserCode, loaded


def python_weights(
    name: str, strategy: PythonStrategy, seed: int | None, panel: Panel, sequences: Sequence[Rows], code: UserCode
) -> Floats:
    """Call the user's function with the history at each row, and return its weights by decision and ticker.

    The code is loaded and seeded afresh for each sequence of rows, so what it remembers of one cannot reach another.
    The result has the decisions of all the sequences, in order of row.

    Raises:
        StrategyError: The function failed, or returned something other than numbers by symbol.
    """
    decision_rows = np.sort(np.concatenate(sequences))
    weights = np.zeros((len(decision_rows), len(panel.firms.tickers)))
    histories = Histories(panel, strategy.fields)
    for rows in sequences:
        own = _one_sequence(name, strategy, seed, panel, histories, rows, code)
        weights[np.searchsorted(decision_rows, rows)] = own
    return weights


def _one_sequence(
    name: str,
    strategy: PythonStrategy,
    seed: int | None,
    panel: Panel,
    histories: Histories,
    rows: Rows,
    code: UserCode,
) -> Floats:
    params = deepcopy(strategy.params)
    if seed is not None:
        params["seed"] = seed
    tickers = panel.firms.tickers
    weights = np.zeros((len(rows), len(tickers)))
    column_of = {symbol: column for column, symbol in enumerate(tickers)}
    every_symbol = pd.Index(tickers)
    with loaded(code, strategy, f"Strategy {name}", seed or 0) as call:
        for decision, history in enumerate(histories.at(rows.tolist())):
            call.doing = f"Strategy {name} on {panel.dates[rows[decision]]}"
            answer = call.function(history, **params)
            if isinstance(answer, pd.Series) and answer.dtype == np.float64 and answer.index.equals(every_symbol):
                weights[decision] = answer.to_numpy()
                continue
            fault = _copy_weights(answer, weights[decision], column_of)
            if fault:
                where = f"{call.doing} ({strategy.file}, function {strategy.function})"
                remedy = "Return a dict or a Series of numbers by symbol; {} is all cash."
                # What it returned may be a price, so the ledger is not told.
                raise StrategyError(
                    f"{where}: {fault}", remedy, record=f"{where}: it did not return weights by symbol."
                )
    return weights


def _copy_weights(answer: object, target: Floats, column_of: Mapping[str, int]) -> str | None:
    """Copy a function's answer into one row of weights. Returns what is wrong with the answer, if anything."""
    if not isinstance(answer, Mapping | pd.Series):
        return f"it returned {type(answer).__name__}."
    if isinstance(answer, pd.Series) and not answer.index.is_unique:
        return "it returned a symbol twice."
    for symbol, weight in answer.items():
        if not isinstance(symbol, str) or symbol not in column_of:
            return f"{symbol!r:.40} is not one of the panel's symbols.{suggestion(str(symbol), column_of)}"
        # Testing for `Real` is slow, so a plain float is let through first.
        is_number = type(weight) is float or (isinstance(weight, Real) and not isinstance(weight, bool))
        if not is_number:
            return f"the weight of {symbol} is {type(weight).__name__}, not a number."
        target[column_of[symbol]] = weight
    return None


def tape_weights(name: str, given: Weights, sessions: Dates, symbols: Sequence[str]) -> tuple[Rows, Floats]:
    """Place a file's dated weights on the evaluation sessions and the panel's symbols.

    A decision dated between sessions counts as made after the session before it, and the last one on a session stands.
    The target that was standing when the window opened becomes the first decision.

    Returns:
        Each decision's position among the sessions, and the weights by decision and symbol.

    Raises:
        StrategyError: No decision lies in the window, or a symbol outside the panel has a weight.
    """
    not_too_late = given.dates[given.dates <= sessions[-1]]
    if not (not_too_late >= sessions[0]).any():
        fault = f"Strategy {name}: its tape has no decision between {sessions[0]} and {sessions[-1]}."
        raise StrategyError(fault, "Check the tape's dates.", record=fault)
    positions = np.maximum(np.searchsorted(sessions, not_too_late, side="right") - 1, 0)
    last_on_session = np.flatnonzero(np.diff(positions, append=-1))

    column_of = {symbol_key(symbol): column for column, symbol in enumerate(symbols)}
    weights = np.zeros((len(last_on_session), len(symbols)))
    for symbol, values in zip(given.symbols, given.values[last_on_session].T, strict=True):
        if symbol in column_of:
            weights[:, column_of[symbol]] = values
        elif values.any():
            date = given.dates[last_on_session][(values != 0).argmax()]
            fault = f"Strategy {name} on {date}: {symbol!r} is not one of the panel's symbols."
            remedy = 'Correct it, or name the tape\'s "panels".'
            raise StrategyError(fault + suggestion(symbol, column_of), remedy, record=fault)
    return positions[last_on_session], weights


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
