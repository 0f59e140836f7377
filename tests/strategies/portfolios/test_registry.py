"""Every kind of portfolio that a protocol can name has its arithmetic registered."""

from typing import get_args

from prereg.protocol.spec.portfolios import Portfolio, SortPortfolio, TradesPortfolio
from prereg.strategies.portfolios.registry import PORTFOLIOS


def test_every_kind_but_trades_and_sorts_is_registered():
    union = get_args(Portfolio)[0]
    assert set(PORTFOLIOS) == set(get_args(union)) - {TradesPortfolio, SortPortfolio}
