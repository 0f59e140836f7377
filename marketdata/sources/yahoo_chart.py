"""Reads a chart, which is Yahoo's reply for one symbol's prices, and judges whether it is whole.

The chart is read as Yahoo sent it. yfinance's DataFrame passes the close off as the adjusted close when there is none,
and prefers a live quote to the finished bar of the same date.
"""

from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta
from typing import Any, Literal, Self
from zoneinfo import ZoneInfo

import numpy as np

from prereg.marketdata.bars import Floats, Request
from prereg.marketdata.readers.series import Series, is_later_than_previous, to_adjusted_scale
from prereg.protocol.spec.fields import SCALED_FIELDS, PriceField

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_LONGEST_CLOSURE = timedelta(days=14)
"""No holiday shuts an exchange for longer."""
_TIME_TO_FILL_IN = timedelta(days=7)
"""A session that is still blank this long afterwards is taken to be blank for good."""
_FEW_SESSIONS = 20

_RUN_LATER = "Run the command again later. Symbols that are finished will not be fetched again."
_RUN_LATER_OR_AMEND = f"{_RUN_LATER} If Yahoo never sends more, amend the study's dates, symbols or source."


class AttemptError(Exception):
    """An attempt gave no prices.

    Args:
        kind: `transient` if another attempt may work at once; `not_now` if it will take time, or a change of settings;
            `absent` if Yahoo has no such symbol on these dates; `unusable` if what it has cannot be used.
        outcome: A few words for the ledger. They hold no price, and nothing about this machine or its network.
        remedy: What the user can do about a failure of the first two kinds.
    """

    def __init__(
        self, kind: Literal["transient", "not_now", "absent", "unusable"], outcome: str, remedy: str = _RUN_LATER
    ) -> None:
        super().__init__(outcome)
        self.kind = kind
        self.outcome = outcome
        self.remedy = remedy


@dataclass(frozen=True)
class Chart:
    """What one reply says of a symbol. Dates are the exchange's own."""

    rows: Series
    """Every row, blank or not, in order of time. Its `raw_close` is Yahoo's `Close`, which is adjusted for splits."""
    zone: ZoneInfo
    first_trade: date | None
    last_trade: date | None
    """The symbol's latest trade when the reply was made, whatever dates were asked for."""
    last_trade_time: datetime | None

    @classmethod
    def parse(cls, result: Any, request: Request) -> Self:
        """Read a reply's `chart.result[0]`. A malformed one raises whatever its contents cause."""
        (symbol,) = request.symbols
        meta = result["meta"]
        zone = ZoneInfo(meta["exchangeTimezoneName"])
        latest_time = meta.get("regularMarketTime")
        times = np.array(result.get("timestamp") or [], np.int64)
        order = np.argsort(times, kind="stable")
        dates = [_session_date(time, zone, is_live=time == latest_time) for time in times[order].tolist()]
        fields = _fields(result["indicators"], len(times), is_rate=bool(request.rates))
        in_order = {name: values[order] for name, values in fields.items()}
        rows = Series(symbol, "Yahoo", np.array(dates, "datetime64[D]"), in_order, currency=meta.get("currency"))
        first_trade = _local_date(meta.get("firstTradeDate"), zone)
        last_trade_time = None if latest_time is None else _local_time(latest_time, zone)
        return cls(rows, zone, first_trade, _local_date(latest_time, zone), last_trade_time)

    def finished_sessions(self, request: Request, now: datetime, *, is_live: bool) -> Series:
        """The priced sessions of the request's window, one row to a date.

        A live study's calendar has shown that the last of them is over, though its day may not be.

        Raises:
            AttemptError: There are none, some are missing, or they cannot be used.
        """
        in_window = (self.rows.dates >= np.datetime64(request.start)) & (self.rows.dates <= np.datetime64(request.end))
        sent = _without_live_row(self.rows.keep_rows(in_window))
        priced = sent.without_blanks("raw_close")
        today = now.astimezone(self.zone).date()
        if request.end >= today and not is_live:
            raise AttemptError("not_now", f"{request.end} has not ended at the exchange, so its bar is unfinished")
        if not len(priced.dates):
            raise self._why_empty(request)
        _check_repeated_dates(priced)
        priced = priced.without_blanks("close").without_repeats()
        if not len(priced.dates):
            raise AttemptError("unusable", "no adjusted close")
        self._check_start(sent, priced, request)
        self._check_end(sent, request)
        # Positions are due whether or not a halted stock trades again, so a live study cannot wait to see.
        has_stopped = self.last_trade == priced.dates[-1].item()
        if not (is_live and has_stopped):
            self._check_last_session(sent, priced, request, today)
        return priced

    def _why_empty(self, request: Request) -> AttemptError:
        listed_later = self.first_trade is not None and self.first_trade > request.end
        ended_earlier = self.last_trade is not None and self.last_trade < request.start
        if listed_later or ended_earlier:
            return AttemptError("absent", "not listed on these dates")
        if len(self.rows.dates):
            return AttemptError("transient", "no prices in the reply", _RUN_LATER_OR_AMEND)
        return AttemptError("transient", "empty reply", _RUN_LATER_OR_AMEND)

    def _check_start(self, sent: Series, priced: Series, request: Request) -> None:
        """Refuse a history that starts long after the symbol first traded, which would pass for a late listing."""
        if self.first_trade is None:
            return
        # Blank rows before a real history are Yahoo's way to say that it has no earlier prices.
        history = sent if len(priced.dates) > _FEW_SESSIONS else priced
        first: date = history.dates[0].item()
        if first - max(self.first_trade, request.start) > _LONGEST_CLOSURE:
            outcome = f"the history starts on {first}, though trading began on {self.first_trade}"
            raise AttemptError("transient", outcome, _RUN_LATER_OR_AMEND)

    def _check_end(self, sent: Series, request: Request) -> None:
        """Refuse a history that stops early though the symbol trades on, which would pass for a delisting."""
        if self.last_trade is None or request.end - self.last_trade > _LONGEST_CLOSURE:
            return
        last: date = sent.dates[-1].item()
        if min(self.last_trade, request.end) - last > _LONGEST_CLOSURE:
            outcome = f"the history stops on {last}, though there was a trade on {self.last_trade}"
            raise AttemptError("transient", outcome, _RUN_LATER_OR_AMEND)

    def _check_last_session(self, sent: Series, priced: Series, request: Request, today: date) -> None:
        """Refuse a reply that lacks the prices of the window's last session, if Yahoo may yet fill them in."""
        last: date = sent.dates[-1].item()
        if self.last_trade is not None and last < self.last_trade <= request.end:
            last = self.last_trade
        if last == priced.dates[-1].item() or request.end - last > _LONGEST_CLOSURE:
            return
        # An old session stays blank if the symbol had stopped trading by then, or has traded long since.
        is_old = today - last > _TIME_TO_FILL_IN
        if is_old and self.last_trade is not None and not last <= self.last_trade <= last + _TIME_TO_FILL_IN:
            return
        raise AttemptError("not_now", f"the session of {last} has no prices yet", _RUN_LATER_OR_AMEND)


def _fields(indicators: Any, row_count: int, *, is_rate: bool) -> dict[PriceField, Floats]:
    """A chart's columns, on the scale of the adjusted close. An interest rate is kept as quoted."""

    def column(group: str, name: str) -> Floats:
        values = indicators.get(group, [{}])[0].get(name, [None] * row_count)
        return np.array(values, float).reshape(row_count)

    quoted_close = column("quote", "close")
    close = quoted_close if is_rate else column("adjclose", "adjclose")
    volume = column("quote", "volume")
    volume[np.isnan(volume)] = 0
    fields: dict[PriceField, Floats] = {"close": close, "raw_close": quoted_close, "volume": volume}
    for name in SCALED_FIELDS:
        fields[name] = to_adjusted_scale(column("quote", name), close, quoted_close)
    return fields


def _without_live_row(rows: Series) -> Series:
    """Keep only the first row of the last date. It is the finished bar, and Yahoo may follow it with a live quote."""
    if not len(rows.dates):
        return rows
    first_of_last_date = int(rows.dates.searchsorted(rows.dates[-1]))
    return rows.keep_rows(slice(first_of_last_date + 1))


def _check_repeated_dates(priced: Series) -> None:
    closes = priced.fields["raw_close"]
    conflicts = ~is_later_than_previous(priced.dates) & (closes[1:] != closes[:-1])
    if conflicts.any():
        raise AttemptError("unusable", f"two different closes for {priced.dates[conflicts.argmax()]}")


def _session_date(unix_time: int, zone: ZoneInfo, *, is_live: bool) -> date:
    """The date of the session that a row with this time belongs to."""
    moment = _local_time(unix_time, zone)
    # Around a change of the clocks Yahoo stamps some bars late on the evening before. yfinance moves them on likewise.
    if moment.hour >= 22 and moment.minute == 0 and not is_live:
        return moment.date() + timedelta(days=1)
    return moment.date()


def _local_date(unix_time: int | None, zone: ZoneInfo) -> date | None:
    return None if unix_time is None else _local_time(unix_time, zone).date()


def _local_time(unix_time: int, zone: ZoneInfo) -> datetime:
    # `datetime.fromtimestamp` refuses times before 1970 on Windows.
    return (_EPOCH + timedelta(seconds=unix_time)).astimezone(zone)
