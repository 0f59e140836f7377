"""One attempt at one symbol through yfinance, judged by the reply itself.

yfinance reports an outage and an unknown symbol alike, passes the close off as the adjusted close when a reply has
none, and resolves repeated dates silently. So the reply is watched on its way in.
"""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any, Literal
from zoneinfo import ZoneInfo

import numpy as np

from prereg.marketdata.bars import Floats, Request
from prereg.marketdata.readers.series import Series, assemble, to_adjusted_scale
from prereg.protocol.spec.fields import PriceField

Fetch = Callable[[Request], Series]
HISTORY_OPTIONS = {"interval": "1d", "auto_adjust": False, "actions": False, "repair": False, "keepna": True}
_TIMEOUT_SECONDS = 30
_RANGE: tuple[PriceField, ...] = ("open", "high", "low")


class Failure(Exception):
    """An attempt that gave no prices. Only a `passing` failure is worth another attempt now."""

    def __init__(self, kind: Literal["passing", "early", "absent", "unusable"], outcome: str) -> None:
        super().__init__(outcome)
        self.kind = kind
        self.outcome = outcome


@contextmanager
def connect(databases: Path, session: object | None) -> Iterator[Fetch]:
    """A function that makes one attempt. yfinance's global switches are put back afterwards."""
    import yfinance

    _move_databases(databases)
    logger = logging.getLogger("yfinance")
    before = yfinance.config.debug.hide_exceptions, logger.disabled
    yfinance.config.debug.hide_exceptions, logger.disabled = False, True

    def fetch(request: Request) -> Series:
        nonlocal session
        if yfinance.utils.is_isin(request.symbols[0].upper()):
            raise Failure("unusable", "an ISIN, for which yfinance would pick a listing by itself")
        ticker = yfinance.Ticker(request.symbols[0], session=session)
        session = ticker.session
        # Replies are kept in memory, failures included, so without this a second attempt would send nothing.
        yfinance.data.YfData.cache_get.cache_clear()
        return _attempt(ticker, request)

    try:
        yield fetch
    finally:
        yfinance.config.debug.hide_exceptions, logger.disabled = before
        # This closes the databases, which Windows could not otherwise delete.
        _move_databases(databases)


def _move_databases(folder: Path) -> None:
    import yfinance

    yfinance.set_tz_cache_location(str(folder))
    # Moving takes effect only before first use, since these objects go on writing to the database that they opened.
    yfinance.cache._TzCacheManager._tz_cache = None
    yfinance.cache._CookieCacheManager._Cookie_cache = None


@contextmanager
def _chart_replies(session: Any) -> Iterator[list[Any]]:
    """The replies to requests for a chart, with None for a request that got none."""
    replies: list[Any] = []
    get = session.get

    def watching(url: str, **options: object) -> object:
        if "/finance/chart/" not in url:
            return get(url, **options)
        replies.append(None)
        replies[-1] = get(url, **options)
        return replies[-1]

    session.get = watching
    try:
        yield replies
    finally:
        session.get = get


def _attempt(ticker: Any, request: Request) -> Series:
    with _chart_replies(ticker.session) as replies:
        try:
            end = request.end + timedelta(days=1)
            frame = ticker.history(start=str(request.start), end=str(end), timeout=_TIMEOUT_SECONDS, **HISTORY_OPTIONS)
            result = replies[-1].json()["chart"]["result"][0]
            zone = ZoneInfo(result["meta"]["exchangeTimezoneName"])
        except Exception as error:  # Whatever a transport or a malformed reply raises comes through unchanged.
            raise _failure(replies[-1] if replies else None) from error
    if replies[-1].status_code != 200 or frame.empty:
        raise _failure(replies[-1])
    if request.end >= datetime.now(UTC).astimezone(zone).date():
        raise Failure("early", f"{request.end} has not ended at the exchange, so its bar is unfinished")
    series = _series(frame, request)
    inside = (series.dates >= np.datetime64(request.start)) & (series.dates <= np.datetime64(request.end))
    if np.isnan(frame["Close"].to_numpy(float)[inside]).all():
        raise Failure("passing", "no prices in the reply")
    if not request.rates and ("adjclose" not in result["indicators"] or np.isnan(series.fields["close"][inside]).all()):
        raise Failure("unusable", "no adjusted close")
    _refuse_repeated_dates(result, zone, request)
    return series


def _failure(reply: Any) -> Failure:
    """Only Yahoo's own explicit answer counts as an absent symbol. Anything else may pass."""
    if reply is None:
        return Failure("passing", "no connection")
    if reply.status_code == 429:
        return Failure("passing", "rate limited")
    try:
        error = reply.json()["chart"]["error"]
        if reply.status_code in (200, 404) and error["code"] == "Not Found":
            return Failure("absent", "no such symbol")
        if reply.status_code in (200, 400) and error["description"].startswith("Data doesn't exist"):
            return Failure("absent", "not listed on these dates")
    except (ValueError, LookupError, TypeError, AttributeError):
        pass
    return Failure("passing", "empty reply" if reply.status_code == 200 else f"HTTP {reply.status_code}")


def _series(frame: Any, request: Request) -> Series:
    raw = frame["Close"].to_numpy(float)
    close = raw if request.rates else frame["Adj Close"].to_numpy(float)
    fields: dict[PriceField, Floats] = {"close": close, "raw_close": raw}
    fields["volume"] = np.where(np.isnan(raw), np.nan, frame["Volume"].to_numpy(float))
    for name in _RANGE:
        fields[name] = to_adjusted_scale(frame[name.title()].to_numpy(float), close, raw)
    return Series(request.symbols[0], "Yahoo", frame.index.tz_localize(None).to_numpy("datetime64[D]"), fields)


def _refuse_repeated_dates(result: Any, zone: ZoneInfo, request: Request) -> None:
    """Two bars for one date must agree, as in a file."""
    stamps = np.array(result["timestamp"])
    order = np.argsort(stamps, kind="stable")
    epoch = datetime(1970, 1, 1, tzinfo=UTC)
    moments = ((epoch + timedelta(seconds=stamp)).astimezone(zone) for stamp in stamps[order].tolist())
    # Around a change of the clocks Yahoo stamps some bars late on the evening before, and yfinance moves them on.
    dates = np.array(
        [moment.date() + timedelta(moment.hour >= 22 and not moment.minute) for moment in moments], "M8[D]"
    )
    closes = np.array(result["indicators"]["quote"][0]["close"], float)[order]
    symbol = request.symbols[0]
    assemble(request, {symbol: [Series(symbol, "Yahoo", dates, {"close": closes})]})
