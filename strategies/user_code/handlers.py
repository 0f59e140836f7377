"""In the user's process: calls a rule or a feature with its history, and turns the answer into plain numbers."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from prereg.protocol.errors import suggestion
from prereg.strategies.user_code.history import Blank, GrowingHistory, Holdings, NewRows
from prereg.strategies.user_code.messages import Handler, WrongAnswerError


class RuleHandler:
    """Gives a rule's weights, by symbol, at each of its decisions. It gives no numbers at all for no trade."""

    def __init__(
        self, function: Callable[..., Any], params: Mapping[str, Any], blank: Blank, ask: Callable[[], bytes]
    ) -> None:
        self._ask = ask
        self._function = function
        self._params = params
        self._history = GrowingHistory(blank)
        self._symbols = self._history.symbols
        self._column_of = {symbol: column for column, symbol in enumerate(blank.symbols)}

    def __call__(self, new: NewRows) -> NDArray[np.float64]:
        holdings = Holdings(self._ask)
        answer = self._function(self._history.extended(new, holdings), **self._params)
        holdings.ask = None
        if answer is None:
            return np.empty(0)
        if isinstance(answer, pd.Series):
            if answer.dtype == np.float64 and answer.index.equals(self._symbols):
                return answer.to_numpy()
            if not answer.index.is_unique:
                raise _not_weights("it returned a symbol twice.")
            return self._in_columns(answer.index.tolist(), answer.tolist())
        if not isinstance(answer, Mapping):
            raise _not_weights(f"it returned {type(answer).__name__}.")
        return self._in_columns(list(answer), list(answer.values()))

    def _in_columns(self, symbols: Sequence[Any], values: Sequence[Any]) -> NDArray[np.float64]:
        weights = np.zeros(len(self._symbols))
        for symbol, weight in zip(symbols, values, strict=True):
            if not isinstance(symbol, str) or symbol not in self._column_of:
                near = suggestion(str(symbol), self._column_of)
                raise _not_weights(f"{symbol!r:.40} is not one of the panel's symbols.{near}")
            # Testing for `Real` is slow, so a plain float is let through first.
            is_number = type(weight) is float or (isinstance(weight, Real) and not isinstance(weight, bool))
            if not is_number:
                raise _not_weights(f"the weight of {symbol} is {type(weight).__name__}, not a number.")
            weights[self._column_of[symbol]] = weight
        return weights


def _not_weights(fault: str) -> WrongAnswerError:
    """What it returned may be a price, so the ledger is not told."""
    remedy = "Return a dict or a Series of numbers by symbol; {} is all cash, and None makes no trade."
    return WrongAnswerError(fault, remedy, record="it did not return weights by symbol.")


class FeatureHandler:
    """Gives a feature's values, by row and symbol, on one history."""

    def __init__(self, function: Callable[..., Any], params: Mapping[str, Any], blank: Blank) -> None:
        self._function = function
        self._params = params
        self._history = GrowingHistory(blank)
        self._symbols = list(blank.symbols)

    def __call__(self, rows: NewRows) -> NDArray[np.float64]:
        history = self._history.extended(rows)
        dates = history.dates
        frame = self._function(history, **self._params)
        fits = isinstance(frame, pd.DataFrame) and frame.index.isin(dates).all() and set(frame) == set(self._symbols)
        if not fits:
            fault = "expected a DataFrame with history.close's dates and symbols."
            raise WrongAnswerError(fault, "Return one value for each date and asset; NaN where there is none.", fault)
        values: NDArray[np.float64] = frame.reindex(index=dates, columns=self._symbols).to_numpy(
            np.float64, na_value=np.nan
        )
        return values


def signature_handler(function: Callable[..., Any]) -> Handler:
    """Return a handler that raises `TypeError` unless the function takes some arguments. It does not call it."""

    def check(positional: Sequence[str], keywords: Sequence[str]) -> list[float]:
        inspect.signature(function, follow_wrapped=False).bind(*positional, **dict.fromkeys(keywords))
        return []

    return check
