"""Calls the user's Python features."""

from collections.abc import Iterator, Sequence

from prereg.marketdata.bars import Floats
from prereg.marketdata.panel import Panel
from prereg.protocol.spec.document import PythonFeature
from prereg.strategies.user_code.feed import Feed
from prereg.strategies.user_code.handlers import FeatureHandler
from prereg.strategies.user_code.loading import UserCode
from prereg.strategies.user_code.process import user_process


def values_by_ticker(
    name: str, feature: PythonFeature, panel: Panel, rows: Sequence[int], code: UserCode
) -> Iterator[Floats]:
    """Yield a feature, by row and ticker, on the history that ends at each row.

    Each history gets a process and a home of its own, so that no cache carries a later value to an earlier one.
    """
    tickers = panel.firms.tickers
    feed = Feed(panel, feature.fields)
    for row in rows:
        feed.rewind()
        with user_process(code, feature, f"Feature {name} on the history to {panel.dates[row]}") as process:
            process.load(FeatureHandler, feature.params, feed.blank(row + 1))
            values = process.call(feed.until(row), count=(row + 1) * len(tickers))
            code.findings.add_to_feature(name, process.finish())
        yield values.reshape(row + 1, len(tickers))
