"""Settles what a rehearsal's markets are like: as stated, as in the development window, or by default."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import date
from pathlib import Path

from prereg.marketdata.simulated_markets import Measured, measure
from prereg.marketdata.sources.simulated import Simulation
from prereg.protocol.errors import DataError, UsageError
from prereg.protocol.ledger.storage import MemoryLedger
from prereg.protocol.plan import Plan
from prereg.protocol.power import MarketOrigin, RehearsedMarket
from prereg.protocol.run_kinds import REHEARSAL
from prereg.protocol.spec.data import ALL
from prereg.protocol.spec.document import Protocol
from prereg.protocol.spec.sources import FileSource, RandomWalkSource
from prereg.protocol.trials.window import on_development_window
from prereg.runner.data_paths import Data, paths_by_panel
from prereg.runner.development.prices import DevelopmentPrices, Inputs, PriceCache
from prereg.runner.drafts import pinned_hashes
from prereg.runner.panel_steps import prepare
from prereg.runner.progress import Watcher
from prereg.runner.rehearsal_markets import MOST_MARKETS, Markets
from prereg.strategies.user_code.loading import UserCode

_DEFAULT = Simulation()
_UNMEASURED = Measured(math.nan, math.nan)
_HIGHEST_VOLATILITY = 2.0
_HIGHEST_CORRELATION = 0.99


@dataclass(frozen=True)
class RehearsalArguments:
    """What the caller gave for a rehearsal. None is whatever was not stated."""

    annual_volatility: float | None
    correlation: float | None
    assets: int | None
    seed: int
    markets: int | None
    data: Data
    """Files that hold the development window's prices."""


def markets_for(
    plan: Plan,
    frozen: Protocol | None,
    panels: Sequence[str],
    arguments: RehearsalArguments,
    log: MemoryLedger,
    watcher: Watcher,
) -> Markets:
    """Return the markets to rehearse some panels on. Raises `UsageError` for an argument that cannot be followed.

    Args:
        plan: The working files.
        frozen: The latest frozen protocol, if there is one.
        panels: Their names.
        arguments: What the caller gave.
        log: The rehearsal's ledger, for its folder and its clock.
        watcher: Is told why a development window goes unused.
    """
    if arguments.markets is not None and not 1 <= arguments.markets <= MOST_MARKETS:
        raise UsageError(f"Expected from 1 to {MOST_MARKETS:,} markets, not {arguments.markets:,}.")
    unlisted = [name for name in panels if plan.protocol.panels[name].symbols == ALL]
    if arguments.assets is not None and not unlisted:
        raise UsageError('A number of assets is for a panel whose symbols are "all".', "Leave out --assets.")
    data = plan.protocol.data
    paths = paths_by_panel(arguments.data, plan.protocol)
    obstacle = _obstacle(plan.protocol, frozen, log.clock().date())
    if obstacle and any(paths.values()):
        raise UsageError(
            f"A rehearsal reads real prices only in data.development, and {obstacle}.",
            "Leave out --data, and state what you expect with --volatility and --correlation.",
        )
    if isinstance(data.source, RandomWalkSource):
        volatility = data.source.daily_volatility * math.sqrt(data.sessions_per_year)
        own = RehearsedMarket(
            annual_volatility=volatility, volatility_from="source", correlation=0.0, correlation_from="source"
        )
        return Markets(dict.fromkeys(panels, own), arguments.seed, arguments.markets, watcher)

    by_panel = {}
    for name in panels:
        measured = _UNMEASURED
        if data.development and None in (arguments.annual_volatility, arguments.correlation):
            if obstacle:
                watcher.note(f"The market of {name} is not taken from the development window, since {obstacle}.")
            elif isinstance(data.source, FileSource) and not data.source.pinned and not paths[name]:
                watcher.note(f"To take the market of {name} from the development window, give its prices with --data.")
            else:
                measured = _development_market(plan, name, paths, log)
        by_panel[name] = _market(arguments, measured)
        if name in unlisted:
            by_panel[name] = _with_assets(by_panel[name], arguments.assets)
    if unlisted and arguments.assets is None:
        watcher.note("Power depends on the number of assets. State how many you expect at a time with --assets.")
    return Markets(by_panel, arguments.seed, arguments.markets, watcher)


def _obstacle(protocol: Protocol, frozen: Protocol | None, today: date) -> str | None:
    """Say why the development window cannot be read. No record shows a rehearsal, so it must stay off the holdout."""
    window = protocol.data.development
    if window is None:
        return "the protocol has no such window"
    if window.end >= today:
        return "that window is not over"
    if window.end >= min(each.data.evaluation_start for each in (protocol, frozen) if each):
        return "that window reaches data.evaluation_start"
    if frozen and (frozen.data.development is None or window.end > frozen.data.development.end):
        return "that window has dates that the frozen plan does not open to development"
    return None


def _development_market(plan: Plan, name: str, paths: Mapping[str, tuple[Path, ...]], log: MemoryLedger) -> Measured:
    """Measure a panel over the development window. No later row is read, and no strategy is called."""
    window = on_development_window(plan)
    protocol = window.protocol
    try:
        inputs = Inputs(paths, pinned_hashes(log.folder, protocol, {}), None, PriceCache(), protocol.datasets)
        prices = DevelopmentPrices(protocol, MemoryLedger(log.folder, log.clock), inputs)
        prices.check_available([name])
        bars, _ = prices.read(name, REHEARSAL.name)
        prepared = prepare(window, name, bars, UserCode(window.code, prices.off_limits, trusted=True))
    except DataError as error:
        remedy = f"{error.remedy} Or state --volatility and --correlation, and no price is read."
        raise DataError(f"In the development window of {name}: {error.message}", remedy.strip()) from error
    return measure(prepared.pipeline.panel)


def _market(arguments: RehearsalArguments, measured: Measured) -> RehearsedMarket:
    volatility, volatility_from = _first_known(
        arguments.annual_volatility, min(measured.annual_volatility, _HIGHEST_VOLATILITY), _DEFAULT.annual_volatility
    )
    correlation, correlation_from = _first_known(
        arguments.correlation, min(max(measured.correlation, 0.0), _HIGHEST_CORRELATION), _DEFAULT.correlation
    )
    Simulation(volatility, correlation, arguments.seed)  # Refuses what is out of range.
    return RehearsedMarket(
        annual_volatility=volatility,
        volatility_from=volatility_from,
        correlation=correlation,
        correlation_from=correlation_from,
    )


def _with_assets(market: RehearsedMarket, stated: int | None) -> RehearsedMarket:
    if stated is None:
        return market.model_copy(update={"assets": _DEFAULT.assets, "assets_from": "assumed"})
    Simulation(assets=stated)  # Refuses what is out of range.
    return market.model_copy(update={"assets": stated, "assets_from": "stated"})


def _first_known(stated: float | None, measured: float, default: float) -> tuple[float, MarketOrigin]:
    if stated is not None:
        return float(stated), "stated"
    if not math.isnan(measured):
        # Rounded, so that a published plan says little of the prices, and other processors simulate the same markets.
        return float(f"{measured:.3g}"), "development"
    return default, "assumed"
