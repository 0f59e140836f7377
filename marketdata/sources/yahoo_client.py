"""Makes one attempt to download one symbol through yfinance, and says why it failed if it did.

yfinance reports an outage and an unknown symbol alike. So this module records Yahoo's HTTP replies, and judges by
those. `yahoo_chart.py` reads the prices from them.
"""

import logging
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

from prereg.marketdata.bars import Request
from prereg.marketdata.readers.series import Series
from prereg.marketdata.sources.yahoo_chart import AttemptError, Chart

HISTORY_OPTIONS = {"interval": "1d", "auto_adjust": False, "actions": False, "repair": False, "keepna": True}
"""The arguments of `Ticker.history`: daily bars as Yahoo has them, with nothing adjusted, repaired or dropped."""
_TIMEOUT_SECONDS = 30
_MALFORMED = (ValueError, LookupError, TypeError, AttributeError, OverflowError)
"""What reading a body may raise, since a body may be anything."""

_GIVE_PROXY_LOGIN = "Give the proxy's user name and password in HTTPS_PROXY, as http://USER:PASSWORD@HOST:PORT."
_CHECK_PROXY = "Check the proxy in HTTPS_PROXY, and that it lets you reach Yahoo."
_TRUST_CERTIFICATE = (
    "Check this computer's clock. If your network inspects TLS, name its root certificate's file in REQUESTS_CA_BUNDLE."
)
_CHECK_NETWORK = "Check the network and any proxy, and run the command again."


class YahooClient:
    """Downloads symbols over one HTTP session. Get one from `connect`."""

    def __init__(self, session: object | None, live_at: datetime | None) -> None:
        self._session = session
        self._live_at = live_at
        self.last_trade_times: list[datetime] = []
        """The time of each downloaded symbol's latest trade, where Yahoo gave one."""

    def download(self, request: Request) -> Series:
        """Make one attempt at the request's only symbol.

        Raises:
            AttemptError: The attempt gave no prices, or not all of them.
        """
        import yfinance

        (symbol,) = request.symbols
        if yfinance.utils.is_isin(symbol.upper()):
            raise AttemptError("unusable", "an ISIN, for which yfinance would pick a listing by itself")
        ticker = yfinance.Ticker(symbol, session=self._session)
        self._session = ticker.session
        # Replies are kept in memory, failures included, so without this a second attempt would send nothing.
        yfinance.data.YfData.cache_get.cache_clear()
        chart = _get_chart(ticker, request)
        if chart.last_trade_time:
            self.last_trade_times.append(chart.last_trade_time)
        return chart.finished_sessions(request, self._live_at or datetime.now(UTC), is_live=self._live_at is not None)


@contextmanager
def connect(database_folder: Path, session: object | None, live_at: datetime | None) -> Iterator[YahooClient]:
    """Set yfinance up to raise errors, log nothing and keep its databases in `database_folder`.

    Its global settings for errors and logging are put back afterwards. Without a `session`, yfinance makes its own.
    `live_at` is as in `FetchContext`.
    """
    import yfinance

    _reset_databases(database_folder)
    logger = logging.getLogger("yfinance")
    hid_exceptions = yfinance.config.debug.hide_exceptions
    logger_was_disabled = logger.disabled
    yfinance.config.debug.hide_exceptions = False
    logger.disabled = True
    try:
        yield YahooClient(session, live_at)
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


@dataclass
class _LastExchange:
    """How the latest request to Yahoo's price ("chart") endpoint ended: with a reply, or with an error."""

    reply: Any = None
    error: Exception | None = None


@contextmanager
def _recording_charts(session: Any) -> Iterator[_LastExchange]:
    """Yields a record that follows the session's requests for charts."""
    last = _LastExchange()
    original_get = session.get

    def recording_get(url: str, **options: object) -> object:
        if "/finance/chart/" not in url:
            return original_get(url, **options)
        last.reply = None
        last.error = None
        try:
            last.reply = original_get(url, **options)
        except Exception as error:
            last.error = error
            raise
        return last.reply

    session.get = recording_get
    try:
        yield last
    finally:
        session.get = original_get


def _get_chart(ticker: Any, request: Request) -> Chart:
    """Call `ticker.history`, and read the reply that it got.

    yfinance first asks for the latest day, to learn the exchange's time zone, and then for the request's dates.
    """
    from yfinance.exceptions import YFPricesMissingError

    end_exclusive = request.end + timedelta(days=1)
    with _recording_charts(ticker.session) as last:
        try:
            with suppress(YFPricesMissingError):  # The chart of the request's dates is empty, and may show why.
                ticker.history(
                    start=str(request.start), end=str(end_exclusive), timeout=_TIMEOUT_SECONDS, **HISTORY_OPTIONS
                )
        except Exception as error:  # Whatever a transport or a malformed reply raises comes through unchanged.
            if last.reply is None:
                raise _diagnose_connection(last.error or error) from error
            raise _diagnose_reply(last.reply) from error
    with suppress(*_MALFORMED):
        result = last.reply.json()["chart"]["result"][0]
        if last.reply.status_code == 200 and not _is_placeholder(result):
            return Chart.parse(result, request)
    raise _diagnose_reply(last.reply)


def _is_placeholder(result: Any) -> bool:
    """Whether a chart is the one that Yahoo sends for a dead or mistyped symbol: a null currency, and no rows."""
    return result["meta"]["currency"] is None and not result.get("timestamp")


def _diagnose_reply(reply: Any) -> AttemptError:
    """Why a reply gave no prices. A symbol is absent only if Yahoo says so."""
    if reply.status_code == 429:
        return AttemptError("transient", "rate limited")
    if reply.status_code == 407:
        return _proxy_wants_login()
    with suppress(*_MALFORMED):
        chart = reply.json()["chart"]
        error = chart["error"]
        if reply.status_code == 200 and error is None and _is_placeholder(chart["result"][0]):
            return AttemptError("absent", "no such symbol")
        if reply.status_code in (200, 404) and error["code"] == "Not Found":
            return AttemptError("absent", "no such symbol")
        if reply.status_code in (200, 400) and error["description"].startswith("Data doesn't exist"):
            return AttemptError("absent", "not listed on these dates")
    if reply.status_code == 200:
        return AttemptError("transient", "empty reply")
    return AttemptError("transient", f"HTTP {reply.status_code}")


def _diagnose_connection(error: Exception) -> AttemptError:
    """Why a request got no reply. The error's own text may name a host or a password, so it is not passed on.

    The session is curl_cffi's or requests'. Their errors have the same names, and no common base.
    """
    names = {kind.__name__ for kind in type(error).__mro__}
    # curl gives a proxy's refusal as a plain ConnectionError, so only the text tells.
    refusal = re.search(r"(?:CONNECT tunnel failed, response|Tunnel connection failed:) (\d{3})", str(error))
    if refusal and refusal[1] == "407":
        return _proxy_wants_login()
    if refusal:
        return AttemptError("transient", f"the proxy answered HTTP {refusal[1]}", _CHECK_PROXY)
    if "ProxyError" in names:
        return AttemptError("transient", "no connection to the proxy", _CHECK_PROXY)
    if "CertificateVerifyError" in names or "CERTIFICATE_VERIFY_FAILED" in str(error):
        return AttemptError("not_now", "the TLS certificate is not trusted", _TRUST_CERTIFICATE)
    if "SSLError" in names:
        return AttemptError("transient", "the TLS handshake failed", _CHECK_NETWORK)
    if "Timeout" in names:
        return AttemptError("transient", "timed out")
    return AttemptError("transient", "no connection", _CHECK_NETWORK)


def _proxy_wants_login() -> AttemptError:
    return AttemptError("not_now", "the proxy wants a login, HTTP 407", _GIVE_PROXY_LOGIN)
