"""The record of what buy-and-hold holds, which every page that shows it must say."""

import numpy as np

from prereg.marketdata.panel import Panel
from prereg.protocol.strict import Strict

_MOST_NAMED = 4


class BuyAndHold(Strict):
    """What buy-and-hold buys: the assets that are eligible at the first decision."""

    assets_held: int
    assets_later: int
    """Those that are eligible only later, and so are never held."""
    symbols: tuple[str, ...]
    """Those held, if they are few enough to name."""

    @classmethod
    def on(cls, panel: Panel, row: int) -> "BuyAndHold":
        """Describe the portfolio that is decided on this row."""
        held = np.flatnonzero(panel.eligible.rows(slice(row, row + 1)).ever())
        ever = np.count_nonzero(panel.eligible.rows(slice(row, None)).ever())
        symbols = tuple(panel.symbols[number] for number in held) if len(held) <= _MOST_NAMED else ()
        return cls(assets_held=len(held), assets_later=int(ever) - len(held), symbols=symbols)

    @property
    def in_words(self) -> str:
        """As in "all 9 assets, equally" or "only SPY: 1 of 4 assets"."""
        held = self.assets_held
        if not self.assets_later:
            return self.symbols[0] if held == 1 else f"all {held:,} assets, equally"
        named = f"{', '.join(self.symbols)}: " if self.symbols else ""
        return f"only {named}{held:,} of {held + self.assets_later:,} assets"
