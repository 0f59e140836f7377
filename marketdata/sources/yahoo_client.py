"""Makes one attempt to download one symbol through yfinance, and says why it failed if it did.

yfinance reports an outage and an unknown symbol alike, passes the close off as the adjusted close when a reply has
none, and resolves repeated dates silently. So this module also records Yahoo's HTTP replies, and judges by those.
"""

import logging
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, date, datetime, timedelta
from pathlib import Path
from typing import Any, Literal
from zoneinfo import ZoneInfo

import numpy as np

from prereg.marketdata.bars import Floats, Request
from prereg.marketdata.readers.assembly import assemble
from prereg.marketdata.readers.series import Series, to_adjusted_scale
from prereg.protocol.spec.fields import PriceField

HISTORY_OPTIONS = {"interval": "1d", "auto_adjust": False, "actions": False, "repair": False, "keepna": True}
"""The arguments of `Ticker.history`: daily bars as Yahoo has them, with nothing adjusted, repaired or dropped."""
_COLUMNS_TO_ADJUST: dict[PriceField, str] = {"open": "Open", "high": "High", "low": "Low"}
SUPPLIED_FIELDS: tuple[PriceField, ...] = ("close", "raw_close", "volume", *_COLUMNS_TO_ADJUST)
_TIMEOUT_SECONDS = 30
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


class AttemptError(Exception):
    """An attempt gave no prices.

    Args:
        kind: `transient` if another attempt may work at once; `too_early` if the last session has not ended; `absent`
            if Yahoo says that it has no such symbol on these dates; `unusable` if what it has cannot be used.
        outcome: A few words for the ledger.
    """

    def __init__(self, kind: Literal["transient", "too_early", "absent", "unusable"], outcome: str) -> None:
        super().__init__(outcome)
        self.kind = kind
        self.outcome = outcome


class YahooClient:
    """Downloads symbols over one HTTP session. Get one from `connect`."""

    def __init__(self, session: object | None) -> None:
        self._session = session

    def download(self, request: Request) -> Series:
        """Make one attempt at the request's only symbol.

        Raises:
            AttemptError: The attempt gave no prices.
            DataError: The reply has an impossible close, or two different closes for one date.
        """
        import yfinance

        (symbol,) = request.symbols
        if yfinance.utils.is_isin(symbol.upper()):
            raise AttemptError("unusable", "an ISIN, for which yfinance would pick a listing by itself")
        ticker = yfinance.Ticker(symbol, session=self._session)
        self._session = ticker.session
        # Replies are kept in memory, failures included, so without this a second attempt would send nothing.
        yfinance.data.YfData.cache_get.cache_clear()
        return _checked_history(ticker, request)


@contextmanager
def connect(database_folder: Path, session: object | None) -> Iterator[YahooClient]:
    """Set yfinance up to raise errors, log nothing and keep its databases in `database_folder`.

    Its global settings for errors and logging are put back afterwards. Without a `session`, yfinance makes its own.
    """
    import yfinance

    _reset_databases(database_folder)
    logger = logging.getLogger("yfinance")
    hid_exceptions = yfinance.config.debug.hide_exceptions
    logger_was_disabled = logger.disabled
    yfinance.config.debug.hide_exceptions = False
    logger.disabled = True
    try:
        yield YahooClient(session)
    finally:
        yfinance.config.debug.hide_exceptions = hid_exceptions
        logger.disabled = logger_was_disabled
        # Windows could not delete the databases if they stayed open.
        _reset_databases(database_folder)


def _reset_databases(folder: Path) -> None:
    """Close yfinance's databases of time zones and cookies, and have it open the next ones in `folder`."""
    import yfinance

    yfinance.set_tz_cache_location(str(folder))
    # Moving takes effect only before first use, since these objects go on writing to the database that they opened.
    yfinance.cache._TzCacheManager._tz_cache = None
    yfinance.cache._CookieCacheManager._Cookie_cache = None


@contextmanager
def _recording_chart_replies(session: Any) -> Iterator[list[Any]]:
    """Yields a list that collects the session's replies from Yahoo's price ("chart") endpoint.

    A request that got no reply leaves None in the list.
    """
    replies: list[Any] = []
    original_get = session.get

    def recording_get(url: str, **options: object) -> object:
        if "/finance/chart/" not in url:
            return original_get(url, **options)
        replies.append(None)  # This stays if the request raises.
        replies[-1] = original_get(url, **options)
        return replies[-1]

    session.get = recording_get
    try:
        yield replies
    finally:
        session.get = original_get


def _checked_history(ticker: Any, request: Request) -> Series:
    """Call `ticker.history`, and check its DataFrame against the reply that it was made from."""
    with _recording_chart_replies(ticker.session) as replies:
        try:
            end_exclusive = request.end + timedelta(days=1)
            frame = ticker.history(
                start=str(request.start), end=str(end_exclusive), timeout=_TIMEOUT_SECONDS, **HISTORY_OPTIONS
            )
            chart = replies[-1].json()["chart"]["result"][0]
            zone = ZoneInfo(chart["meta"]["exchangeTimezoneName"])
        except Exception as error:  # Whatever a transport or a malformed reply raises comes through unchanged.
            raise _diagnose(replies[-1] if replies else None) from error
    if replies[-1].status_code != 200 or frame.empty:
        raise _diagnose(replies[-1])
    today_at_exchange = datetime.now(UTC).astimezone(zone).date()
    if request.end >= today_at_exchange:
        raise AttemptError("too_early", f"{request.end} has not ended at the exchange, so its bar is unfinished")
    series = _to_series(frame, request)
    in_window = (series.dates >= np.datetime64(request.start)) & (series.dates <= np.datetime64(request.end))
    if np.isnan(series.fields["raw_close"][in_window]).all():
        raise AttemptError("transient", "no prices in the reply")
    if not request.rates:
        all_blank = np.isnan(series.fields["close"][in_window]).all()
        if "adjclose" not in chart["indicators"] or all_blank:
            raise AttemptError("unusable", "no adjusted close")
    _check_repeated_dates(chart, zone, request)
    return series


def _diagnose(reply: Any) -> AttemptError:
    """Why a reply (or None) gave no prices. A symbol is absent only if Yahoo says so; anything else is transient."""
    if reply is None:
        return AttemptError("transient", "no connection")
    if reply.status_code == 429:
        return AttemptError("transient", "rate limited")
    with suppress(ValueError, LookupError, TypeError, AttributeError):  # The body may be anything.
        error = reply.json()["chart"]["error"]
        if reply.status_code in (200, 404) and error["code"] == "Not Found":
            return AttemptError("absent", "no such symbol")
        if reply.status_code in (200, 400) and error["description"].startswith("Data doesn't exist"):
            return AttemptError("absent", "not listed on these dates")
    if reply.status_code == 200:
        return AttemptError("transient", "empty reply")
    return AttemptError("transient", f"HTTP {reply.status_code}")


def _to_series(frame: Any, request: Request) -> Series:
    """yfinance's DataFrame as a series on the scale of the adjusted close. An interest rate is kept as quoted."""
    raw_close = frame["Close"].to_numpy(float)
    close = raw_close if request.rates else frame["Adj Close"].to_numpy(float)
    volume = np.where(np.isnan(raw_close), np.nan, frame["Volume"].to_numpy(float))
    fields: dict[PriceField, Floats] = {"close": close, "raw_close": raw_close, "volume": volume}
    for name, column in _COLUMNS_TO_ADJUST.items():
        fields[name] = to_adjusted_scale(frame[column].to_numpy(float), close, raw_close)
    dates = frame.index.tz_localize(None).to_numpy("datetime64[D]")
    return Series(request.symbols[0], "Yahoo", dates, fields)


def _check_repeated_dates(chart: Any, zone: ZoneInfo, request: Request) -> None:
    """Raise `DataError` if the reply has two different closes for one date, as for a file."""
    timestamps = np.array(chart["timestamp"])
    order = np.argsort(timestamps, kind="stable")
    dates = np.array([_session_date(timestamp, zone) for timestamp in timestamps[order].tolist()], "datetime64[D]")
    closes = np.array(chart["indicators"]["quote"][0]["close"], float)[order]
    (symbol,) = request.symbols
    # `assemble` is called only for its check that repeated dates agree.
    assemble(request, {symbol: [Series(symbol, "Yahoo", dates, {"close": closes})]})


def _session_date(timestamp: int, zone: ZoneInfo) -> date:
    """The date that yfinance gives to a bar with this Unix time."""
    moment = (_EPOCH + timedelta(seconds=timestamp)).astimezone(zone)
    # Around a change of the clocks Yahoo stamps some bars late on the evening before, and yfinance moves them on.
    if moment.hour >= 22 and moment.minute == 0:
        return moment.date() + timedelta(days=1)
    return moment.date()
