"""The Yahoo Finance source. Once a download binds, its request is answered from a local snapshot.

Symbols are downloaded one at a time, with a few retries each. Every finished symbol is kept on disk until all have
arrived, so a download that fails can be resumed. `yahoo_client.py` makes the single attempts.
"""

import json
import time
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass, replace
from datetime import datetime, timedelta
from importlib.metadata import version
from pathlib import Path

import numpy as np

from prereg.marketdata.bars import Bars, Request
from prereg.marketdata.readers.assembly import assemble
from prereg.marketdata.readers.currencies import refuse_mixed_currencies
from prereg.marketdata.readers.series import Series
from prereg.marketdata.sources import snapshot
from prereg.marketdata.sources.interface import FetchContext, Fetched, Provenance
from prereg.marketdata.sources.yahoo_chart import AttemptError
from prereg.marketdata.sources.yahoo_client import HISTORY_OPTIONS, YahooClient, connect
from prereg.protocol.errors import DataError, UnavailableError
from prereg.protocol.folder import PRIVATE, read_if_present, sha256
from prereg.protocol.ledger import events
from prereg.protocol.ledger.storage import MemoryLedger
from prereg.protocol.spec.fields import SCALED_FIELDS
from prereg.protocol.spec.sources import YahooSource

PROVIDER_TERMS = (
    "Prices came from Yahoo Finance through the unofficial yfinance library, under Yahoo's terms of service, "
    "which should be assumed to allow personal use only and no redistribution."
)
BACK_OFF_SECONDS = (2.0, 8.0, 30.0)
"""The wait before each further attempt at one symbol."""
_SUPPLIED_FIELDS = ("close", "volume", *SCALED_FIELDS)


@dataclass(frozen=True)
class Attempt:
    """One try at one symbol, as the ledger records it."""

    symbol: str
    number: int
    """Counts from 1. It is 0 if the symbol was taken from an earlier, unfinished download."""
    outcome: str
    sha256: str | None = None
    """The hash of the file in which the symbol is kept. None if the attempt failed."""


@dataclass(frozen=True)
class Retrieved:
    """A whole download."""

    bars: Bars
    currencies: Mapping[str, str]
    """By symbol, where Yahoo gave one."""
    latest_trade: datetime | None
    """In any of the symbols. It is not known if some were taken from an earlier download."""


@dataclass(frozen=True)
class _Download:
    """One symbol's prices, and the attempt that got them."""

    series: Series
    attempt: Attempt


def fetch(source: YahooSource, request: Request, context: FetchContext) -> Fetched:
    """The snapshot of an earlier download of this request if one binds, or else a new download."""
    check_fields(request)
    log = context.log
    request_sha256 = request.sha256
    for entry in log.ledger.entries:
        event = entry.event
        if not isinstance(event, events.Retrieval) or not event.binds:
            continue
        if event.request_sha256 != request_sha256 or event.origin not in source.origins:
            continue
        content = snapshot.read_snapshot(log.folder, event)
        if content:
            bars = snapshot.load(content)
            # An amendment can forbid mixed currencies, and leave the request's hash as it is.
            refuse_mixed_currencies(request, snapshot.currencies_in(content).items())
            provenance = Provenance("snapshot", provider=event.provider, snapshot_sha256=event.snapshot_sha256)
            return Fetched(bars, provenance)

    def record(attempt: Attempt) -> None:
        log.record(events.Request(run=context.run, request_sha256=request_sha256, **asdict(attempt)))

    finished = _finished_symbols(log, request_sha256)
    cache = log.folder / PRIVATE / "provider"
    retrieved = retrieve(request, cache, record, context.session, finished=finished, live_at=context.live_at)
    snapshot_sha256 = None
    if context.keeps_download:
        snapshot_sha256 = snapshot.write_snapshot(log.folder, retrieved.bars, retrieved.currencies)
    provider = describe(request) | {"terms": PROVIDER_TERMS}
    provenance = Provenance("yfinance", provider=provider, snapshot_sha256=snapshot_sha256)
    return Fetched(retrieved.bars, provenance, retrieved.latest_trade)


def _finished_symbols(log: MemoryLedger, request_sha256: str) -> dict[str, str]:
    """The latest hash that the ledger records for each symbol that was downloaded for this request."""
    finished = {}
    for entry in log.ledger.entries:
        event = entry.event
        if isinstance(event, events.Request) and event.request_sha256 == request_sha256 and event.sha256:
            finished[event.symbol] = event.sha256
    return finished


def describe(request: Request) -> dict[str, str]:
    """The call that is made to yfinance for this request, as the ledger records it."""
    return {
        "provider": "Yahoo Finance",
        "library": f"yfinance {version('yfinance')}",
        "call": "Ticker(symbol).history",
        "start": str(request.start),
        "end_exclusive": str(request.end + timedelta(days=1)),
        **{key: str(value) for key, value in HISTORY_OPTIONS.items()},
        "price_column": "Adj Close",
    }


def retrieve(
    request: Request,
    cache: Path,
    on_attempt: Callable[[Attempt], None],
    session: object | None = None,
    sleep: Callable[[float], None] = time.sleep,
    *,
    finished: Mapping[str, str] | None = None,
    live_at: datetime | None = None,
) -> Retrieved:
    """Download every requested symbol. An outage raises an error, and never gives a partial result.

    Args:
        request: The symbols, dates and fields to download.
        cache: A folder for the finished symbols and for yfinance's databases.
        on_attempt: Called after every attempt, whether or not it succeeded.
        session: An HTTP session for yfinance to use in place of its own.
        sleep: Waits for a number of seconds.
        finished: By symbol, the hashes that earlier attempts reported. A file in `cache` is used only if it matches.
        live_at: As in `FetchContext`.

    Raises:
        DataError: Yahoo has no usable prices for a symbol, does not supply a field, or mixes currencies.
        UnavailableError: Yahoo did not answer usefully. A later call may succeed.
    """
    check_fields(request)
    finished = finished or {}
    folder = cache / "finished"
    folder.mkdir(parents=True, exist_ok=True)
    series_by_symbol = {}
    kept_files = []
    is_resumed = False
    with connect(cache / "yfinance", session, live_at) as client:
        for symbol in sorted(set(request.symbols)):
            symbol_request = _for_symbol(request, symbol)
            # A file starts with the request that it answers, so its hash cannot vouch for other dates or fields.
            header = json.dumps(asdict(symbol_request), default=str).encode() + b"\n"
            file = folder / f"{sha256(header)[:32]}.bars"
            content = read_if_present(file) or b""
            if content.startswith(header) and sha256(content) == finished.get(symbol):
                attempt = Attempt(symbol, number=0, outcome="resumed")
                is_resumed = True
            else:
                download = _download_with_retries(client, symbol_request, on_attempt, sleep)
                attempt = download.attempt
                content = header + _dump_series(download.series)
                _replace_file(file, content)
            on_attempt(replace(attempt, sha256=sha256(content)))
            series_by_symbol[symbol] = [_load_series(content[len(header) :])]
            kept_files.append(file)
    # They go before the assembly, so that a download which it refuses is not resumed for ever.
    for file in kept_files:
        file.unlink()
    bars = assemble(request, series_by_symbol)
    currencies = {symbol: series.currency for symbol, (series,) in series_by_symbol.items() if series.currency}
    return Retrieved(bars, currencies, None if is_resumed else max(client.last_trade_times, default=None))


def check_fields(request: Request) -> None:
    """Raise `DataError` if the request needs a field that Yahoo does not supply."""
    if "raw_close" in request.fields:
        raise DataError(
            "The protocol needs each symbol's raw_close, which Yahoo does not supply: its Close is adjusted for every "
            "later split, so a rule that read it would know the future.",
            "Supply files that have the prices as they were traded, or amend the protocol to do without raw_close. "
            "The value traded is near close * volume, but that reflects later dividends, and the report will say so.",
            "no raw_close from Yahoo",
        )
    for field in request.fields:
        if field not in _SUPPLIED_FIELDS:
            raise DataError(
                f"The protocol needs each symbol's {field}, which Yahoo does not supply.",
                "Supply the prices in files that have it.",
                f"no {field} from Yahoo",
            )


def _for_symbol(request: Request, symbol: str) -> Request:
    """The part of a request that concerns one symbol."""
    return Request(
        symbols=(symbol,),
        start=request.start,
        end=request.end,
        fields=request.fields,
        rates=(symbol,) if symbol in request.rates else (),
        may_be_absent=(symbol,) if symbol in request.may_be_absent else (),
    )


def _replace_file(file: Path, content: bytes) -> None:
    """Write a whole file or nothing. There is no wait for the disk, since a damaged file is only downloaded again."""
    partial = file.with_suffix(".part")
    partial.write_bytes(content)
    partial.replace(file)


def _dump_series(series: Series) -> bytes:
    """A snapshot of one symbol. It has every field that Yahoo sent, since those that show a halt are always needed."""
    columns = {name: values[:, None] for name, values in series.fields.items()}
    currencies = {series.symbol: series.currency} if series.currency else {}
    return snapshot.dump(Bars.of_matrices(series.dates, (series.symbol,), columns), currencies)


def _load_series(content: bytes) -> Series:
    bars = snapshot.load(content)
    (symbol,) = bars.symbols
    fields = {name: values.dense()[:, 0] for name, values in bars.fields.items()}
    return Series(symbol, "Yahoo", bars.dates, fields, currency=snapshot.currencies_in(content).get(symbol))


def _download_with_retries(
    client: YahooClient, request: Request, on_attempt: Callable[[Attempt], None], sleep: Callable[[float], None]
) -> _Download:
    """Download the request's only symbol, retrying after transient failures. Failed attempts go to `on_attempt`."""
    (symbol,) = request.symbols
    number = 1
    while True:
        try:
            series = client.download(request)
            assemble(request, {symbol: [series]})  # Only for its checks, so that bad prices are never kept.
            return _Download(series, Attempt(symbol, number, "retrieved"))
        except DataError:
            on_attempt(Attempt(symbol, number, "bad prices"))
            raise
        except AttemptError as error:
            attempt = Attempt(symbol, number, error.outcome)
            if error.kind == "absent" and request.may_be_absent:
                no_prices = Series(symbol, "Yahoo", np.empty(0, "datetime64[D]"), {"close": np.empty(0)})
                return _Download(no_prices, attempt)
            on_attempt(attempt)
            if error.kind in ("absent", "unusable"):
                raise _cannot_supply(request, attempt) from error
            if error.kind == "not_now" or number > len(BACK_OFF_SECONDS):
                raise _unavailable(attempt, error.remedy) from None
        sleep(BACK_OFF_SECONDS[number - 1])
        number += 1


def _cannot_supply(request: Request, attempt: Attempt) -> DataError:
    return DataError(
        f"Yahoo cannot supply {attempt.symbol} from {request.start} to {request.end}: {attempt.outcome}.",
        "Check the symbol's spelling and its exchange suffix, or supply its prices in a file.",
        f"{attempt.symbol}: {attempt.outcome}",
    )


def _unavailable(attempt: Attempt, remedy: str) -> UnavailableError:
    return UnavailableError(
        f"Yahoo did not supply {attempt.symbol} (attempt {attempt.number}: {attempt.outcome}).",
        remedy,
        f"{attempt.symbol}: {attempt.outcome}",
    )
