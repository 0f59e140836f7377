"""Which series are a panel's assets. With `"symbols": "all"`, that is known only once its prices have been read."""

from collections.abc import Iterable

from prereg.protocol.spec.data import ALL
from prereg.protocol.spec.document import Protocol


def other_series(protocol: Protocol) -> set[str]:
    """Return the series that `all` never takes as assets. Panels may share files, so those of every panel count."""
    symbols = set(protocol.whole.factors)
    benchmarks = protocol.benchmarks.values()
    also_assets = {symbol for benchmark in benchmarks for symbol in benchmark.also_assets or ()}
    symbols.update(symbol for benchmark in benchmarks for symbol in benchmark.weights if symbol not in also_assets)
    for panel in protocol.panels.values():
        symbols.update(series.symbol for series in panel.context.values())
        if panel.cash_symbol:
            symbols.add(panel.cash_symbol)
    return symbols


def assets_among(protocol: Protocol, panel: str, series_read: Iterable[str]) -> tuple[str, ...]:
    """Return a panel's assets: those that it lists, or else those among the series that a run read for it."""
    symbols = protocol.panels[panel].symbols
    if symbols != ALL:
        return symbols
    return tuple(sorted(set(series_read) - other_series(protocol)))


def with_assets(protocol: Protocol, panel: str, series_read: Iterable[str]) -> Protocol:
    """Return the protocol in which a panel lists its assets, as `assets_among` finds them."""
    listed = protocol.panels[panel].model_copy(update={"symbols": assets_among(protocol, panel, series_read)})
    return protocol.model_copy(update={"panels": {**protocol.panels, panel: listed}})


def requested_symbols(protocol: Protocol, panel: str) -> tuple[str, ...]:
    """Return what stands for a panel's assets in the hash of a request: their names, or one phrase for `all`.

    The phrase does not depend on the files. So a file with other assets is another answer to the same request, and
    cannot take the place of the one that binds.
    """
    phrase = f"all from {protocol.data.start} but {sorted(other_series(protocol))}"
    return assets_among(protocol, panel, [phrase])
