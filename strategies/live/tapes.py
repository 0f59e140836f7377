"""Places a live study's committed weights on a panel's sessions."""

from collections.abc import Mapping, Sequence
from datetime import date

import numpy as np

from prereg.engines.tape import Tape
from prereg.marketdata.bars import Floats
from prereg.marketdata.exchange import Exchange, moment
from prereg.marketdata.packed import PackedFloats, PackedMask
from prereg.marketdata.periods import Dates
from prereg.protocol.errors import DataError
from prereg.protocol.ledger.live import TimedCommitment
from prereg.protocol.ledger.openings import DecisionKey
from prereg.protocol.spec.document import Protocol
from prereg.strategies.portfolios.selection import Selection
from prereg.strategies.portfolios.weighting import equal_overall

SAME_WEIGHT = 1e-4
"""Two weights this close are the same. Prices that are downloaded again differ by rounding, and move weights less."""
_STAND_IN_SEED = 0


def traded_sessions(
    commitments: Sequence[TimedCommitment], protocol: Protocol, dates: Dates
) -> dict[date, TimedCommitment]:
    """Return the commitment of a `live` strategy that counts as decided on each session, in order of session.

    Each is traded at the first fill after it was made, and never before its own. Where several wait for one fill, the
    latest decision is traded.

    Args:
        commitments: The strategy's, in order of session.
        protocol: As it is run.
        dates: The rows of its evaluation window.
    """
    fills = Exchange.of(protocol.data).with_sessions(dates).fill_times(dates, protocol.execution)
    placed = {}
    for commitment in commitments:
        if commitment.key.session < protocol.data.evaluation_start:
            continue
        own_row = np.searchsorted(dates, np.datetime64(commitment.key.session))
        row = max(own_row, np.searchsorted(fills, moment(commitment.time), side="right"))
        if row < len(dates):
            placed[dates[row].item()] = commitment
    return dict(sorted(placed.items()))


def live_tape(commitments: Sequence[TimedCommitment], protocol: Protocol, dates: Dates, tickers: Sequence[str]) -> Tape:
    """Return a `live` strategy's tape. With nothing to trade it holds cash. The arguments are `traded_sessions`'s."""
    decided = {}
    for session, commitment in traded_sessions(commitments, protocol, dates).items():
        if commitment.opening and commitment.opening.weights is not None:
            decided[session] = commitment.opening.weights
    if not decided:
        return cash_tape(dates[0], tickers, protocol.execution.max_gross)
    weights = weight_rows(list(decided.values()), tickers)
    return Tape(np.array(list(decided), "datetime64[D]"), tuple(tickers), weights, protocol.execution.max_gross)


def cash_tape(first_session: np.datetime64, tickers: Sequence[str], max_gross: float) -> Tape:
    """Return the tape of a strategy that has never traded. A stored tape needs a decision, so it has one: cash."""
    return Tape(np.array([first_session], "datetime64[D]"), tuple(tickers), np.zeros((1, len(tickers))), max_gross)


def weight_rows(decided: Sequence[Mapping[str, float]], tickers: Sequence[str]) -> Floats:
    """Return committed weights by decision and ticker. Raises `DataError` for a ticker that is not among these."""
    columns = {ticker: column for column, ticker in enumerate(tickers)}
    weights = np.zeros((len(decided), len(tickers)))
    for row, held in enumerate(decided):
        for ticker, weight in held.items():
            if ticker not in columns:
                raise DataError(
                    f"A commitment holds {ticker}, which is not among the panel's assets.",
                    "Give prices for every asset that was ever held, delisted ones too.",
                    record="a commitment holds an asset that the panel lacks",
                )
            weights[row, columns[ticker]] = weight
    return weights


def stand_in_weights(eligible: PackedMask, max_gross: float) -> PackedFloats:
    """Return what a rehearsal trades for a `live` strategy: at each decision, a random half of the eligible assets."""
    is_picked = np.random.default_rng(_STAND_IN_SEED).random(len(eligible.cells)) < 0.5
    picked = eligible.with_cells(eligible.cells & is_picked)
    return picked.map(lambda chosen: min(max_gross, 1.0) * equal_overall(Selection(chosen, np.zeros_like(chosen))))


def weight_differences(tape: Tape, commitments: Sequence[TimedCommitment]) -> dict[DecisionKey, float]:
    """Return the largest gap between each revealed commitment's weights and those of a rule's tape on its session.

    Where one of the two trades and the other leaves the holdings alone, it is the whole `max_gross`.
    """
    row_of = {session: row for row, session in enumerate(tape.dates.tolist())}
    has_only_held_cash = not tape.packed.cells.any()
    differences = {}
    for commitment in commitments:
        assert commitment.opening is not None
        committed = commitment.opening.weights
        row = row_of.get(commitment.key.session)
        if committed is not None and row is not None:
            own = tape.packed.rows(slice(row, row + 1)).dense()
            differences[commitment.key] = float(np.abs(own - weight_rows([committed], tape.symbols)).max())
        elif committed is None and (row is None or has_only_held_cash):
            differences[commitment.key] = 0.0
        else:
            differences[commitment.key] = tape.max_gross
    return differences


def as_committed(tape: Tape, commitments: Sequence[TimedCommitment], dates: Dates) -> Tape:
    """Return a rule's tape with each commitment that differs from it in the place of that session's decision.

    It is the same object if none differs. `dates` are the rows of the evaluation window.
    """
    differences = weight_differences(tape, commitments)
    sessions = set(dates.tolist())
    differing = [each for each in commitments if differences[each.key] > SAME_WEIGHT and each.key.session in sessions]
    if not differing:
        return tape
    decided = dict(zip(tape.dates.tolist(), tape.weights, strict=True))
    for commitment in differing:
        decided.pop(commitment.key.session, None)
        if commitment.opening and commitment.opening.weights is not None:
            decided[commitment.key.session] = weight_rows([commitment.opening.weights], tape.symbols)[0]
    days = sorted(decided)
    weights = np.array([decided[day] for day in days]).reshape(len(days), len(tape.symbols))
    return Tape(np.array(days, "datetime64[D]"), tape.symbols, weights, tape.max_gross)
