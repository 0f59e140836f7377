"""Yahoo Finance as the real yfinance sees it, behind a `requests` transport that opens no socket."""

import json
import math
from collections import defaultdict, deque
from typing import NamedTuple
from urllib.parse import parse_qs, unquote, urlsplit

import pandas as pd
import pytest
import requests

from prereg.marketdata.sources.yahoo import retrieve

SESSION_SECONDS = 27_000
"""From a bar's timestamp, which is its open, to the close."""


class _Reply(NamedTuple):
    status: int
    body: str | dict


def _chart_success(chart):
    return _Reply(200, {"chart": {"result": [chart], "error": None}})


def _chart_error(status, code, description):
    return _Reply(status, {"chart": {"result": None, "error": {"code": code, "description": description}}})


_FAILED_REPLIES = {
    404: _chart_error(404, "Not Found", "No data found, symbol may be delisted"),
    429: _Reply(429, "Too Many Requests"),
    "not listed": _chart_error(400, "Bad Request", "Data doesn't exist for startDate = 0, endDate = 1"),
    "blank page": _Reply(200, ""),
}


class FakeYahoo(requests.adapters.BaseAdapter):
    """Serves `frame`, a wide DataFrame of adjusted closes. Pass `.session` to every retrieval.

    `zones` gives the time zone of any symbol that does not trade in New York.
    `.meta[symbol]` holds keys that replace those of the symbol's `meta`, such as its `currency`.
    The symbols in `.dead` get Yahoo's placeholder for a dead symbol, and `.network_error` is raised by every request.
    Raw closes are twice the adjusted ones. Opens are 1% below the close, and highs and lows 2% either side.
    `.requests` lists every URL asked, and `.fetched` the symbol of every request for a range of prices.
    """

    def __init__(self, frame, zones=None):
        super().__init__()
        self.frame = frame
        self.zones = zones or {}
        self.meta = defaultdict(dict)
        self.dead = set()
        self.network_error = None
        self.requests = []
        self.fetched = []
        self._queued_failures = defaultdict(deque)
        self._lasting_failures = {}
        self._failure_to_repeat = None
        self.session = requests.Session()
        self.session.trust_env = False
        self.session.mount("https://", self)
        self.session.mount("http://", self)

    def fail(self, symbol, how, times=None):
        """Answer the next `times` attempts at a symbol's prices (all of them by default) in this way.

        `how` is an HTTP status, "disconnect", "empty", "blank page", "nulls", "no adjclose", "not listed",
        "whole history" (rows outside the window), or a function that edits the reply's result in place.
        """
        if times is None:
            self._lasting_failures[symbol] = how
        else:
            self._queued_failures[symbol].extend([how] * times)

    def recover(self):
        """Forget every scripted failure."""
        self._queued_failures.clear()
        self._lasting_failures.clear()
        self.network_error = None
        self._failure_to_repeat = None

    def close(self):
        self.recover()

    def send(self, request, **_):
        """Answer any request that yfinance makes. `requests` calls this in place of opening a connection."""
        self.requests.append(request.url)
        if self.network_error:
            raise self.network_error
        reply = self._reply_to(urlsplit(request.url))
        text = reply.body if isinstance(reply.body, str) else json.dumps(reply.body)
        response = requests.Response()
        response.status_code = reply.status
        response.url = request.url
        response.request = request
        response.encoding = "utf-8"
        response._content = text.encode()
        return response

    def _reply_to(self, url):
        if "/finance/chart/" in url.path:
            symbol = unquote(url.path.rpartition("/")[2])
            return self._chart_reply(symbol, parse_qs(url.query))
        if url.path.endswith("/getcrumb"):
            return _Reply(200, "crumb")
        if url.path.endswith("/finance/quote"):
            return _Reply(200, {"quoteResponse": {"result": [], "error": None}})
        return _Reply(200, "<html></html>")

    def _chart_reply(self, symbol, query):
        """The reply of the endpoint for prices, spoiled in the way that `fail` asked for."""
        if symbol in self.dead:
            return _chart_success(self._placeholder(symbol))
        if symbol not in self.frame:
            return _FAILED_REPLIES[404]
        if "period1" not in query:  # yfinance first asks without dates, to learn the exchange's time zone.
            return _chart_success(self._chart(symbol, 0, 0))
        self.fetched.append(symbol)
        how = self._next_failure(symbol)
        if how == "disconnect":
            raise requests.ConnectionError("the connection was lost")
        if how in _FAILED_REPLIES:
            return _FAILED_REPLIES[how]
        if isinstance(how, int):
            return _Reply(how, "<html>Error</html>")
        if how == "whole history":
            return _chart_success(self._chart(symbol, -(2**40), 2**40))
        chart = self._chart(symbol, int(query["period1"][0]), int(query["period2"][0]))
        _spoil(chart, how)
        return _chart_success(chart)

    def _next_failure(self, symbol):
        """How the next request for this symbol is to fail, or None."""
        if self._failure_to_repeat is not None:
            how = self._failure_to_repeat
            self._failure_to_repeat = None
            return how
        if self._queued_failures[symbol]:
            how = self._queued_failures[symbol].popleft()
        else:
            how = self._lasting_failures.get(symbol)
        # yfinance sends a request that got an error status once more, with another cookie. Both are one attempt.
        if isinstance(how, int) or how == "not listed":
            self._failure_to_repeat = how
        return how

    def _placeholder(self, symbol):
        meta = {"currency": None, "symbol": symbol, "instrumentType": "MUTUALFUND", "firstTradeDate": None}
        meta["exchangeTimezoneName"] = "America/New_York"
        return {"meta": meta | self.meta[symbol], "indicators": {"quote": [{}], "adjclose": [{}]}}

    def _chart(self, symbol, start, stop):
        """A symbol's bars in Yahoo's layout, from the Unix time `start` to just before `stop`."""
        zone = self.zones.get(symbol, "America/New_York")
        opening_times = pd.DatetimeIndex(self.frame.index) + pd.Timedelta(hours=8, minutes=30)
        timestamps = opening_times.tz_localize(zone).as_unit("s").asi8
        in_window = (timestamps >= start) & (timestamps < stop)
        adjusted = self.frame[symbol].to_numpy(float)[in_window].tolist()

        def scaled(factor):
            return [None if math.isnan(price) else price * factor for price in adjusted]

        quote = {"close": scaled(2), "open": scaled(1.98), "high": scaled(2.04), "low": scaled(1.96)}
        quote["volume"] = [None if math.isnan(price) else 1_000_000 for price in adjusted]
        meta = {"currency": "USD", "instrumentType": "ETF", "exchangeTimezoneName": zone, "symbol": symbol}
        traded = timestamps[self.frame[symbol].notna()].tolist()
        if traded:
            meta["firstTradeDate"] = traded[0]
            meta["regularMarketTime"] = traded[-1] + SESSION_SECONDS
        return {
            "meta": meta | self.meta[symbol],
            "timestamp": timestamps[in_window].tolist(),
            "indicators": {"quote": [quote], "adjclose": [{"adjclose": scaled(1)}]},
        }


def columns_of(chart):
    """Every list of values in a chart, by its name, to be edited in place."""
    return chart["indicators"]["quote"][0] | chart["indicators"]["adjclose"][0]


def blanking(rows):
    """An edit, for `fail`, that makes a slice of a chart's rows null."""

    def edit(chart):
        for values in columns_of(chart).values():
            values[rows] = [None] * len(values[rows])

    return edit


def keeping(rows):
    """An edit, for `fail`, that cuts a chart down to a slice of its rows."""

    def edit(chart):
        for values in (chart["timestamp"], *columns_of(chart).values()):
            values[:] = values[rows]

    return edit


def _spoil(chart, how):
    """Edit a chart in place, if `how` is one of the failures that come with a status of 200."""
    indicators = chart["indicators"]
    if how == "empty":
        del chart["timestamp"]
        chart["indicators"] = {"quote": [{}], "adjclose": [{}]}
    elif how == "nulls":
        blanking(slice(None))(chart)
    elif how == "no adjclose":
        del indicators["adjclose"]
    elif callable(how):
        how(chart)


class Retriever:
    """Calls `retrieve` against a fake Yahoo, and collects its attempts and the waits that it asks for."""

    def __init__(self, cache, frame, request):
        self.cache = cache
        self.yahoo = FakeYahoo(frame)
        self.request = request
        self.attempts = []
        self.waits = []

    def __call__(self, request=None, **options):
        arguments = (self.cache, self.attempts.append, self.yahoo.session, self.waits.append)
        return retrieve(request or self.request, *arguments, **options).bars

    def outcomes(self, symbol):
        return [attempt.outcome for attempt in self.attempts if attempt.symbol == symbol]

    def finished(self):
        return {attempt.symbol: attempt.sha256 for attempt in self.attempts if attempt.sha256}


@pytest.fixture(autouse=True)
def no_real_session(monkeypatch):
    """Fail a test in which yfinance uses a session of its own.

    That session is curl's, which opens its sockets in C, out of sight of the guard on sockets in `conftest`.
    """
    asked = []

    def refuse(self, method, url, *_, **__):
        asked.append(url)
        raise RuntimeError(f"a test tried to reach {url}")

    monkeypatch.setattr("curl_cffi.requests.Session.request", refuse)
    yield
    assert not asked, f"yfinance used a real session for {asked}"
