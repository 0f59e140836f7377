"""Reads a live study's prices, and refuses those that are stale or unfinished, or that show the clock to be wrong.

They are read before anything is written to the ledger. So a refusal leaves no entry, which a wrong clock would misdate.
"""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from datetime import UTC, date, datetime, timedelta
from pathlib import Path
from typing import NamedTuple

import numpy as np
from pydantic import ValidationError

from prereg.marketdata.bars import Bars, Request
from prereg.marketdata.checksums import checksums
from prereg.marketdata.exchange import Exchange
from prereg.marketdata.panel import LATE_SESSIONS
from prereg.marketdata.readers.wording import listing
from prereg.marketdata.sources.interface import FetchContext, Fetched
from prereg.protocol.errors import DataError, UnavailableError
from prereg.protocol.folder import PRIVATE, read_if_present, write_atomically
from prereg.protocol.ledger import events
from prereg.protocol.ledger.chain import Ledger
from prereg.protocol.ledger.state import StudyState
from prereg.protocol.ledger.storage import MemoryLedger
from prereg.protocol.spec.document import Protocol
from prereg.runner.live.to_date import check_clock
from prereg.runner.prices import Prices
from prereg.strategies.features.names import request_of

_UNFINISHED_DOWNLOAD = f"{PRIVATE}/live-download.jsonl"
"""The requests of a download that failed, by which the next attempt resumes it."""
_TIME_TO_FILL_IN = timedelta(days=7)
"""A session that has no row this long after its close is taken to have had no trading."""
_QUIET_BEFORE_A_CLOSE = timedelta(minutes=30)
"""How long before the close the day's last trade may be."""
_SET_THE_CLOCK = "If the clock is wrong, correct it. Nothing was recorded."


class LiveRead(NamedTuple):
    """One panel's bars with its datasets, and two entries that describe them. Neither is yet in the ledger."""

    bars: Bars
    retrieval: events.Retrieval
    checksums: events.Checksums


class LivePrices(Prices):
    """Prices through the last session of a protocol's window, which has closed. The arguments are those of `Prices`.

    Without `keeps_download`, a download leaves no snapshot behind.
    """

    def __init__(
        self,
        protocol: Protocol,
        log: MemoryLedger,
        paths: Mapping[str, tuple[Path, ...]],
        pinned: Mapping[str, str],
        session: object | None = None,
        *,
        keeps_download: bool = True,
    ) -> None:
        super().__init__(protocol, log, paths, pinned, session)
        self.reads: dict[str, LiveRead] = {}
        """By panel, what `check_available` read."""
        self._keeps_download = keeps_download
        self._now = log.clock()
        self._exchange = Exchange.of(protocol.data)
        self._close = self._exchange.close_of(protocol.data.end)
        self._last_session = self._exchange.between(date.min, protocol.data.end)[-1]

    def check_available(self, panels: Sequence[str]) -> None:
        """Read these panels into `reads`. Nothing is written to the ledger."""
        check_clock(self.log)
        super().check_available(panels)
        history = StudyState(self.log.ledger).price_history
        frozen_on = self.log.ledger.entries[0].time.date()
        next_session = self._exchange.sessions_after(np.array([self._last_session]))[0].item()
        for panel in panels:
            bars, retrieval = super().read(panel, "live")
            rates = request_of(self.protocol, panel).rates
            sums = checksums(panel, bars, rates, history[panel], frozen_on, next_session)
            self.reads[panel] = LiveRead(bars, retrieval, sums)
        if self.protocol.is_to_date and next_session <= self.protocol.whole.data.end:
            self._check_still_to_close(next_session)

    def read(self, panel: str, run: str) -> tuple[Bars, events.Retrieval]:
        """Hand a run what `check_available` read, and record its checksums."""
        read = self.reads.pop(panel)
        self.log.record(read.checksums)
        return read.bars, read.retrieval.model_copy(update={"run": run})

    def _fetch(self, request: Request, context: FetchContext) -> Fetched:
        with _download_log(self.log) as log:
            live = replace(context, log=log, live_at=self._now, keeps_download=self._keeps_download)
            fetched = super()._fetch(request, live)
        assets = context.protocol.panels[context.panel].listed_symbols
        if fetched.provenance.files:
            self._check_files(context.panel, replace(request, symbols=assets))
        if fetched.latest_trade:
            self._check_not_from_the_future("The provider has a trade on", self._exchange.today(fetched.latest_trade))
        lacking = _lacking(fetched.bars, context, self._last_session)
        if lacking and not self._may_lack_last_session(fetched.bars):
            raise self._stale(context.panel, lacking, fetched)
        if fetched.latest_trade and not lacking and fetched.latest_trade < self._close - _QUIET_BEFORE_A_CLOSE:
            raise UnavailableError(
                self._unfinished("The provider's latest trade was", fetched.latest_trade), _SET_THE_CLOCK
            )
        return fetched

    def _check_still_to_close(self, session: date) -> None:
        """An audit holds a look to the last session that had closed when it was logged."""
        if self._exchange.close_of(session) <= self.log.clock():
            fault = f"The session of {session} closed while the prices were being read."
            raise UnavailableError(fault, "Run the command again. Nothing was recorded.")

    def _check_files(self, panel: str, assets: Request) -> None:
        """Hold the files that have the panel's assets to the clock: by their last rows, and by when they were saved."""
        catalog = self._files.catalog(panel)
        used = {source.sha256 for source in catalog.sources(assets)}
        for table in catalog.read:
            files = [file for file in table.stored_in if catalog.digests[file] in used]
            if not files:
                continue
            priced = [series.dates[~np.isnan(series.fields["close"])] for series in table.prices.series]
            last_row = max((dates[-1] for dates in priced if len(dates)), default=np.datetime64(date.min))
            self._check_not_from_the_future(f"{table.prices.name} has a row for", last_row.item())
            saved = datetime.fromtimestamp(max(file.path.stat().st_mtime for file in files), UTC)
            if last_row == self._last_session and saved < self._close:
                remedy = "Download it again. If the clock was wrong when it was saved, correct that first."
                raise DataError(self._unfinished(f"{table.prices.name} was saved", saved), remedy)

    def _check_not_from_the_future(self, what: str, day: date) -> None:
        if day > max(self._now.date(), self._exchange.today(self._now)):
            raise DataError(
                f"{what} {day}, and this machine's clock says {self._now:%Y-%m-%d %H:%M} UTC.",
                "Either the clock is behind, or the prices' dates are wrong. Nothing was recorded.",
            )

    def _may_lack_last_session(self, bars: Bars) -> bool:
        """Whether the window's last session is long past, and the prices come near it. The market may have shut."""
        is_near = self._last_session - bars.dates[-1] <= np.timedelta64(_TIME_TO_FILL_IN)
        return bool(is_near) and self._now - self._close > _TIME_TO_FILL_IN

    def _stale(self, panel: str, lacking: Sequence[str], fetched: Fetched) -> DataError | UnavailableError:
        last_row = fetched.bars.dates[-1]
        found = f"end on {last_row}" if last_row < self._last_session else f"lack {listing(lacking)} on that day"
        fault = (
            f"By this machine's clock ({self._now:%Y-%m-%d %H:%M} UTC), {self._exchange.name} closed its session of "
            f"{self._last_session}, and the prices of {panel} {found}."
        )
        remedy = (
            "Either the prices are stale, or the clock is ahead. Get them again, or correct it. If the market was "
            f"shut without notice, `decide` takes --shut {self._last_session}. Nothing was recorded."
        )
        return DataError(fault, remedy) if fetched.provenance.files else UnavailableError(fault, remedy)

    def _unfinished(self, what: str, time: datetime) -> str:
        return (
            f"{what} at {time.astimezone(UTC):%Y-%m-%d %H:%M} UTC, and the session of {self._last_session} closed at "
            f"{self._close:%H:%M} UTC. So its prices for that day are not the closing ones."
        )


def _lacking(bars: Bars, context: FetchContext, session: np.datetime64) -> list[str]:
    """Return the symbols whose want of a close leaves the panel without a true row for its last session.

    In a ragged panel a few assets may have been halted or delisted. Half of those that have traded lately cannot.
    """
    panel = context.protocol.panels[context.panel]
    if bars.dates[-1] != session:
        return list(panel.listed_symbols)
    is_priced = ~np.isnan(bars.fields["close"].rows(slice(-1 - LATE_SESSIONS, None)).dense())
    symbols = np.array(bars.symbols)
    priced_last = set(symbols[is_priced[-1]].tolist())
    priced_lately = set(symbols[is_priced.any(axis=0)].tolist())
    needed = {panel.cash} if isinstance(panel.cash, str) else set()
    trading = priced_lately.intersection(panel.listed_symbols)
    if context.protocol.data.alignment == "complete_rows":
        needed.update(panel.listed_symbols, (series.symbol for series in panel.context.values()))
    elif 2 * len(trading & priced_last) < len(trading) or not trading:
        needed.update(trading or panel.listed_symbols)
    return sorted(needed - priced_last)


@contextmanager
def _download_log(study: MemoryLedger) -> Iterator[MemoryLedger]:
    """Yield a stand-in for the study's ledger, which an entry for each symbol of each download would swell."""
    path = study.folder / _UNFINISHED_DOWNLOAD
    log = MemoryLedger(study.folder, study.clock)
    log.commit(Ledger(study.ledger.entries))
    for line in (read_if_present(path) or b"").splitlines():
        with suppress(ValidationError):  # A request that is forgotten is only made again.
            log.record(events.Request.model_validate_json(line))
    try:
        yield log
    except BaseException:
        requests = [entry.event for entry in log.ledger.entries[len(study.ledger.entries) :]]
        latest = {each.symbol: each for each in requests if isinstance(each, events.Request) and each.sha256}
        write_atomically(path, "".join(f"{each.model_dump_json()}\n" for each in latest.values()).encode())
        raise
    path.unlink(missing_ok=True)
