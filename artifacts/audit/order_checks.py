"""Checks an account's counts of held-up orders against the gaps in the prices that the panel's notes record.

While an order is open, the holdings need not be the tape's. So a claim of open orders switches other checks off, and
it is accepted only at a fill where an asset that the account holds or wants had no price.
"""

from collections.abc import Iterator

import numpy as np

from prereg.analysis.assets import assets_of
from prereg.analysis.panel import Analysis
from prereg.artifacts.audit.breaches import Breach
from prereg.engines.accounts import Accounts
from prereg.engines.fills import LAG_SESSIONS
from prereg.marketdata.bars import Dates, Floats
from prereg.marketdata.coverage import Coverage
from prereg.marketdata.layout import Mask, Rows
from prereg.marketdata.packed import PackedFloats
from prereg.marketdata.panel import late_sessions
from prereg.protocol.spec.benchmarks import Benchmark
from prereg.protocol.spec.document import Protocol
from prereg.protocol.spec.execution import Variant


class PriceGaps:
    """Where a panel's assets could not trade. Sessions count from the first evaluated, and -1 is any earlier one.

    Attributes:
        beginning: By session, whether some asset's gap begins on it, as one does at a delisting.
        ending: By session, whether it is the first after some asset's gap.
    """

    def __init__(self, analysis: Analysis, benchmark: Benchmark | None, *, at_open: bool) -> None:
        """Find the gaps of a registered benchmark's symbols, or with None those of the panel's assets."""
        dates = analysis.series.dates
        symbols = sorted(benchmark.weights if benchmark else assets_of(analysis.run, analysis.notes))
        number_of = {symbol: number for number, symbol in enumerate(symbols)}
        is_ragged = benchmark is not None or analysis.protocol.data.alignment == "ragged"
        numbers = []
        days = []
        self._delistings = np.full(len(symbols), len(dates))
        for coverage in analysis.notes.series:
            if coverage.symbol not in number_of:
                continue
            stretches = list(coverage.halted)
            if is_ragged:  # Otherwise a row with a missing close is no session.
                stretches += coverage.missing
                self._delistings[number_of[coverage.symbol]] = _delisting(coverage, dates, analysis.protocol)
            if at_open:
                stretches += coverage.no_open
            numbers += [number_of[coverage.symbol]] * len(stretches)
            days += [(first, last) for first, last, _ in stretches]
        first_days, last_days = np.array(days, dtype="datetime64[D]").reshape(-1, 2).T
        starts = np.searchsorted(dates, first_days) - (first_days < dates[0])
        stops = np.searchsorted(dates, last_days, side="right")

        self.exist = len(days) > 0
        self.beginning = np.isin(np.arange(len(dates)), starts)
        self.ending = np.isin(np.arange(len(dates)), stops)
        self._starts = np.sort(starts)
        self._stops = np.sort(stops)
        # Each symbol has its own range of keys, so that one search covers them all.
        self._keys_per_symbol = len(dates) + 2
        offsets = np.array(numbers, dtype=np.intp) * self._keys_per_symbol
        self._start_keys = np.sort(offsets + starts)
        self._stop_keys = np.sort(offsets + stops)

    def any_between(self, first: int, last: int) -> bool:
        """Return whether any symbol could not trade on some session from `first` to `last`."""
        return bool(self._starts.searchsorted(last, side="right") > self._stops.searchsorted(first, side="right"))

    def among(self, symbols: Rows, first: int, last: int) -> Rows:
        """Return those of some symbols that could not trade on some session from `first` to `last`."""
        offsets = symbols * self._keys_per_symbol
        begun = self._start_keys.searchsorted(offsets + last, side="right")
        ended = self._stop_keys.searchsorted(offsets + first, side="right")
        stuck: Rows = symbols[begun > ended]
        return stuck

    def still_listed(self, symbols: Rows, session: int) -> Rows:
        """Return those of some symbols that had not been delisted by a session."""
        listed: Rows = symbols[self._delistings[symbols] > session]
        return listed


def _delisting(coverage: Coverage, dates: Dates, protocol: Protocol) -> int:
    """Return the session on which a holding surely turned into cash, or the number of sessions if none did."""
    if coverage.last is None:
        return len(dates)
    session = int(np.searchsorted(dates, np.datetime64(coverage.last), side="right"))
    may_be_late = len(dates) - session <= late_sessions(protocol.data.frequency)
    return len(dates) if may_be_late else session


def open_before(accounts: Accounts) -> Mask:
    """By session: whether an order was open as it began."""
    # An order from before the first session shows in what becomes of it there.
    at_first = accounts.open_orders[0] + accounts.delayed_orders[0] + accounts.unfilled_orders[0]
    counts: Floats = np.append(at_first, accounts.open_orders[:-1])
    return counts > 0


def count_breaches(accounts: Accounts, gaps: PriceGaps) -> Iterator[Breach]:
    """The rules that need no tape."""
    for counts in (accounts.open_orders, accounts.delayed_orders, accounts.unfilled_orders):
        yield Breach((counts < 0) | (counts != np.round(counts)), "a count of orders is not a whole number")
        if not gaps.exist:
            yield Breach(counts != 0, "orders are held up, and every asset could trade")
    has_its_weight = np.sign(accounts.open_weight) == np.sign(accounts.open_orders)
    yield Breach(~has_its_weight, "the open orders and their weight disagree")


def order_breaches(
    accounts: Accounts, variant: Variant, fill_rows: Rows, weights: PackedFloats, gaps: PriceGaps
) -> Iterator[Breach]:
    """The rules that tie held-up orders to the tape, whose decisions `weights` are filled on `fill_rows`."""
    if not accounts.has_held_up_orders:
        return
    sessions = np.arange(len(accounts.open_orders))
    if variant.fill == "open_to_close":
        yield Breach(accounts.open_orders + accounts.delayed_orders != 0, "an order outlasts its day")
        claims = accounts.unfilled_orders > 0
    else:
        is_fill = np.isin(sessions, fill_rows)
        yield Breach(_miscounted(accounts, is_fill, starts_early=bool((fill_rows < 0).any())), "orders do not add up")
        yield Breach((accounts.delayed_orders > 0) & ~gaps.ending, "a late order is filled, and no asset resumed")
        claims = is_fill & (accounts.open_orders > 0)

    claimed = np.flatnonzero(claims).tolist()
    if (fill_rows < 0).any() and 0 not in fill_rows and open_before(accounts)[0]:
        claimed.insert(0, -1)
    unfounded = np.zeros(len(sessions), dtype=np.bool_)
    stuck = np.empty(0, dtype=np.intp)
    for session in claimed:
        decision = int(np.searchsorted(fill_rows, session, side="right")) - 1
        # A firm may have gone since the decision, and left its ticker to another.
        decided = fill_rows[decision] - LAG_SESSIONS[variant.fill] - variant.delay_sessions
        first = int(min(decided, session))
        if decision < 0:
            is_founded = False
        elif variant.comparator:  # It may hold any symbol.
            is_founded = gaps.any_between(first, session)
        else:
            # What was stuck at an earlier fill may still be held, until a delisting turns it into cash.
            candidates = np.concatenate([stuck, _held_or_wanted(weights, decision)])
            stuck = np.unique(gaps.among(candidates, first, session))
            is_founded = len(stuck) > 0
            stuck = gaps.still_listed(stuck, session)
        unfounded[max(session, 0)] |= not is_founded
    yield Breach(unfounded, "orders are held up, and every asset that is held or wanted could trade")


def _miscounted(accounts: Accounts, is_fill: Mask, *, starts_early: bool) -> Mask:
    """Where the counts do not follow from the session before: a fill gives up all open orders, and nothing else any."""
    before = np.append(0, accounts.open_orders[:-1])
    if starts_early:
        before[0] = accounts.unfilled_orders[0] if is_fill[0] else accounts.open_orders[0] + accounts.delayed_orders[0]
    wrong_at_fill = (accounts.unfilled_orders != before) | (accounts.delayed_orders != 0)
    wrong_between = (accounts.unfilled_orders != 0) | (accounts.open_orders != before - accounts.delayed_orders)
    wrong: Mask = np.where(is_fill, wrong_at_fill, wrong_between)
    return wrong


def _held_or_wanted(weights: PackedFloats, decision: int) -> Rows:
    """Return the symbols with a weight in a decision or in the one before it. One may be named twice."""
    return weights.rows(slice(max(decision - 1, 0), decision + 1)).nonzero().symbols
