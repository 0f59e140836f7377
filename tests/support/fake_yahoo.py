"""Yahoo Finance as the real yfinance sees it, behind a `requests` transport that opens no socket."""

import json
from collections import defaultdict, deque
from urllib.parse import parse_qs, unquote, urlsplit

import pandas as pd
import pytest
import requests

_NOT_FOUND = {"code": "Not Found", "description": "No data found, symbol may be delisted"}
_NOT_LISTED = {"code": "Bad Request", "description": "Data doesn't exist for startDate = 0, endDate = 1"}


class FakeYahoo(requests.adapters.BaseAdapter):
    """Serves `frame`, a wide DataFrame of adjusted closes. Pass `.session` to every retrieval.

    Raw closes are twice the adjusted ones. Opens are 1% below the close, and highs and lows 2% either side.
    `.requests` lists every URL asked, and `.fetched` the symbol of every request for a range of prices.
    """

    def __init__(self, frame, zones=None):
        super().__init__()
        self.frame = frame
        self.zones = zones or {}
        self.requests = []
        self.fetched = []
        self._scripts = defaultdict(deque)
        self._lasting = {}
        self._repeat = None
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
            self._lasting[symbol] = how
        else:
            self._scripts[symbol].extend([how] * times)

    def recover(self):
        """Forget every scripted failure."""
        self._scripts.clear()
        self._lasting.clear()
        self._repeat = None

    def close(self):
        self.recover()

    def send(self, request, **_):
        self.requests.append(request.url)
        url = urlsplit(request.url)
        if "/finance/chart/" in url.path:
            status, body = self._chart(unquote(url.path.rsplit("/", 1)[1]), parse_qs(url.query))
        elif url.path.endswith("/getcrumb"):
            status, body = 200, "crumb"
        elif url.path.endswith("/finance/quote"):
            status, body = 200, {"quoteResponse": {"result": [], "error": None}}
        else:
            status, body = 200, "<html></html>"
        response = requests.Response()
        response.status_code, response.url, response.request, response.encoding = status, request.url, request, "utf-8"
        response._content = (body if isinstance(body, str) else json.dumps(body)).encode()
        return response

    def _next_failure(self, symbol):
        # yfinance sends a request that got an error status once more, with another cookie. Both are one attempt.
        if self._repeat is not None:
            how, self._repeat = self._repeat, None
            return how
        how = self._scripts[symbol].popleft() if self._scripts[symbol] else self._lasting.get(symbol)
        self._repeat = how if isinstance(how, int) or how == "not listed" else None
        return how

    def _chart(self, symbol, query):
        if symbol not in self.frame:
            return 404, {"chart": {"result": None, "error": _NOT_FOUND}}
        if "period1" not in query:
            return 200, {"chart": {"result": [self._result(symbol, 0, 0)], "error": None}}
        self.fetched.append(symbol)
        how = self._next_failure(symbol)
        if how == "disconnect":
            raise requests.ConnectionError("the connection was lost")
        if how in (404, "not listed"):
            status, error = (404, _NOT_FOUND) if how == 404 else (400, _NOT_LISTED)
            return status, {"chart": {"result": None, "error": error}}
        if isinstance(how, int) or how == "blank page":
            return (
                (200, "") if how == "blank page" else (how, "Too Many Requests" if how == 429 else "<html>Error</html>")
            )
        window = (-(2**40), 2**40) if how == "whole history" else (int(query["period1"][0]), int(query["period2"][0]))
        result = self._result(symbol, *window)
        indicators = result["indicators"]
        if how == "empty":
            result = {"meta": result["meta"], "indicators": {"quote": [{}], "adjclose": [{}]}}
        elif how == "nulls":
            for block in (indicators["quote"][0], indicators["adjclose"][0]):
                block.update({name: [None] * len(values) for name, values in block.items()})
        elif how == "no adjclose":
            del indicators["adjclose"]
        elif callable(how):
            how(result)
        return 200, {"chart": {"result": [result], "error": None}}

    def _result(self, symbol, first, last):
        zone = self.zones.get(symbol, "America/New_York")
        opens = (pd.DatetimeIndex(self.frame.index) + pd.Timedelta(hours=8, minutes=30)).tz_localize(zone)
        stamps = opens.as_unit("s").asi8
        inside = (stamps >= first) & (stamps < last)
        adjusted = self.frame[symbol].to_numpy(float)[inside].tolist()

        def scaled(factor):
            return [None if price != price else price * factor for price in adjusted]

        quote = {"close": scaled(2), "open": scaled(1.98), "high": scaled(2.04), "low": scaled(1.96)}
        quote["volume"] = [None if price != price else 1_000_000 for price in adjusted]
        return {
            "meta": {"currency": "USD", "instrumentType": "ETF", "exchangeTimezoneName": zone, "symbol": symbol},
            "timestamp": stamps[inside].tolist(),
            "indicators": {"quote": [quote], "adjclose": [{"adjclose": scaled(1)}]},
        }


@pytest.fixture(autouse=True)
def no_real_session(monkeypatch):
    """Import this into a test module. curl opens its sockets in C, out of sight of the guard in `conftest`."""
    asked = []

    def refuse(self, method, url, *_, **__):
        asked.append(url)
        raise RuntimeError(f"a test tried to reach {url}")

    monkeypatch.setattr("curl_cffi.requests.Session.request", refuse)
    yield
    assert not asked, f"yfinance used a real session for {asked}"
