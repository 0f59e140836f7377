"""The section on meta-labelled trades: what a model added by choosing which of a primary signal's events to take."""

from prereg.artifacts.report.blocks import Section
from prereg.artifacts.report.context import Report, list_table
from prereg.artifacts.report.listings import STRATEGY_AND_SEED, number_column
from prereg.artifacts.report.number_formats import P_VALUE

TRADE_COLUMNS = (
    number_column("Events", "events", ",.0f"),
    number_column("Taken", "taken", ",.0f"),
    number_column("Win rate", "win_rate", ".1%"),
    number_column("Win rate, all events", "unfiltered_win_rate", ".1%"),
    number_column("Net return a trade", "mean_net_return", "+.2%"),
    number_column("Net return, all events", "unfiltered_mean_net_return", "+.2%"),
    number_column("Sharpe of trades", "trade_sharpe", ".3f"),
)
_P_VALUE_COLUMNS = (
    STRATEGY_AND_SEED,
    number_column("Binomial", "binomial_p", P_VALUE),
    number_column("Kupiec", "kupiec_p", P_VALUE),
    number_column("t test", "t_test_p", P_VALUE),
    number_column("Random selection", "random_selection_p", P_VALUE),
    number_column("Shifted selection", "shifted_selection_p", P_VALUE),
)


def trades(report: Report) -> Section:
    """List how the events taken did against all events, and the tests of that."""
    lead = (
        "The events that each model took, before the exposure cap, beside all the events of the primary signal. The "
        "binomial and Kupiec tests are against one half. Of the five tests, only the shifted selection respects that "
        "trades overlap."
    )
    blocks = report.by_panel(
        list_table("Events taken, against all events", "trade_tests", [STRATEGY_AND_SEED, *TRADE_COLUMNS]),
        list_table("P-values, not adjusted", "trade_tests", _P_VALUE_COLUMNS),
    )
    return Section("trades", "Trades", lead, blocks)


SECTIONS = {60: trades}
