"""The sections on what kept an account from following its target weights: ruin, and orders that were held up."""

from prereg.artifacts.report.blocks import Section
from prereg.artifacts.report.context import Report, list_table
from prereg.artifacts.report.listings import STRATEGY_AND_SEED, number_column, text_column

_MOST_UNFOLDED_ROWS = 12
_ACCOUNT_COLUMNS = (STRATEGY_AND_SEED, text_column("Variant", "variant"))
_RUIN_COLUMNS = (*_ACCOUNT_COLUMNS, text_column("Ruined on", "ruined_on"))
_ORDER_COLUMNS = (
    *_ACCOUNT_COLUMNS,
    number_column("Delayed", "delayed_orders", ",.0f"),
    number_column("Unfilled", "unfilled_orders", ",.0f"),
    number_column("Sessions waiting", "sessions_waiting", ",.0f"),
    number_column("Mean weight waiting", "mean_open_weight", ".1%"),
    text_column("First held up", "first_held_up"),
)


def ruin(report: Report) -> Section:
    """List the accounts that lost everything."""
    lead = (
        "These accounts lost everything. Each has a total return of -100%, and is empty from then on. It has no mean "
        "return or Sharpe ratio, so no hypothesis about those is tested, and it ranks last."
    )
    listing = list_table("Ruined accounts", "ruined_accounts", _RUIN_COLUMNS, _MOST_UNFOLDED_ROWS)
    return Section("ruin", "Ruin", lead, report.by_panel(listing, every_panel=True))


def held_up_orders(report: Report) -> Section:
    """List the accounts that had orders which could not be filled on time."""
    lead = (
        "An asset that is halted, or has no price, cannot trade. Its order waits, and so do purchases for which its "
        "holding leaves no room under the cap. A delayed order was completed later. An unfilled one was still open, in "
        "whole or in part, at the next fill or at the end. The weight waiting is how far the open orders were from "
        "their targets, as a share of the account."
    )
    listing = list_table("Orders not filled on time", "held_up_orders", _ORDER_COLUMNS, _MOST_UNFOLDED_ROWS)
    return Section("orders", "Held-up orders", lead, report.by_panel(listing))


SECTIONS = {42: ruin, 95: held_up_orders}
