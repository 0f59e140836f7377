"""Retrieval from Yahoo Finance: one symbol at a time, with bounded retries, resuming where a failed one stopped."""

import json
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from datetime import timedelta
from hashlib import sha256
from importlib.metadata import version
from pathlib import Path

from prereg.marketdata.bars import Bars, Request
from prereg.marketdata.readers.series import Series, assemble
from prereg.marketdata.sources import snapshot
from prereg.marketdata.sources.yahoo_client import HISTORY_OPTIONS, Failure, Fetch, connect
from prereg.protocol.errors import DataError, UnavailableError

PROVIDER_TERMS = (
    "Prices came from Yahoo Finance through the unofficial yfinance library, under Yahoo's terms of service, "
    "which should be assumed to allow personal use only and no redistribution."
)
BACK_OFF_SECONDS = (2.0, 8.0, 30.0)
"""The wait before each further attempt at one symbol."""


@dataclass(frozen=True)
class Attempt:
    """One try at one symbol. `sha256` is set once the symbol is finished, and `number` is 0 if it was resumed."""

    symbol: str
    number: int
    outcome: str
    sha256: str | None


def describe(request: Request) -> dict[str, str]:
    """The request as the provider gets it, for the record."""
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
) -> Bars:
    """Every requested symbol, or an error: an outage never yields a partial result.

    `finished` holds the digests that earlier attempts reported. A symbol kept in `cache` is used only if it matches.
    """
    folder = cache / "finished"
    folder.mkdir(parents=True, exist_ok=True)
    found, files = {}, []
    with connect(cache / "yfinance", session) as fetch:
        for symbol in sorted(set(request.symbols)):
            one = replace(
                request,
                symbols=(symbol,),
                rates=(symbol,) if symbol in request.rates else (),
                may_be_absent=(symbol,) if symbol in request.may_be_absent else (),
            )
            # The question is stored with its answer, so a digest cannot vouch for other dates or fields.
            question = json.dumps(vars(one), default=str).encode() + b"\n"
            file = folder / f"{sha256(question).hexdigest()[:32]}.bars"
            content = file.read_bytes() if file.is_file() else b""
            if content.startswith(question) and (digest := sha256(content).hexdigest()) == (finished or {}).get(symbol):
                on_attempt(Attempt(symbol, 0, "resumed", digest))
            else:
                bars, number, outcome = _with_retries(fetch, one, on_attempt, sleep)
                content = question + snapshot.dump(bars)
                file.with_suffix(".part").write_bytes(content)
                file.with_suffix(".part").replace(file)
                on_attempt(Attempt(symbol, number, outcome, sha256(content).hexdigest()))
            bars = snapshot.load(content[len(question) :])
            found[symbol] = [Series(symbol, "Yahoo", bars.dates, {name: v[:, 0] for name, v in bars.fields.items()})]
            files.append(file)
    bars = assemble(request, found)
    for file in files:
        file.unlink()
    return bars


def _with_retries(
    fetch: Fetch, one: Request, on_attempt: Callable[[Attempt], None], sleep: Callable[[float], None]
) -> tuple[Bars, int, str]:
    """One symbol's bars, with the number and outcome of the attempt that got them. Failed attempts are reported."""
    (symbol,) = one.symbols
    one = replace(one, fields=tuple(dict.fromkeys(("close", *one.fields))))
    for number, wait in enumerate((*BACK_OFF_SECONDS, None), 1):
        try:
            return assemble(one, {symbol: [fetch(one)]}), number, "retrieved"
        except DataError:
            on_attempt(Attempt(symbol, number, "bad prices", None))
            raise
        except Failure as failure:
            outcome = failure.outcome
            if failure.kind == "absent" and one.may_be_absent:
                return assemble(one, {}), number, outcome
            on_attempt(Attempt(symbol, number, outcome, None))
            if failure.kind in ("absent", "unusable"):
                raise DataError(
                    f"Yahoo cannot supply {symbol} from {one.start} to {one.end}: {outcome}.",
                    "Check the symbol's spelling and its exchange suffix, or supply its prices in a file.",
                    f"{symbol}: {outcome}",
                ) from failure
            if failure.kind == "early" or wait is None:
                break
            sleep(wait)
    raise UnavailableError(
        f"Yahoo did not supply {symbol} (attempt {number}: {outcome}).",
        "Run the command again later. Symbols that are finished will not be fetched again.",
        f"{symbol}: {outcome}",
    )
