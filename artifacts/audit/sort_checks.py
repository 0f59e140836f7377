"""Checks the series of a sort's groups against the strategy's tape and accounts, whatever the prices were.

Only the top and the bottom group are traded, so only they can be tied to those. A reproduction computes every group.
"""

from collections.abc import Iterator

import numpy as np

from prereg.analysis.panel import Analysis
from prereg.analysis.series import SeedKey
from prereg.analysis.series_files import file_name
from prereg.artifacts.audit.breaches import differs
from prereg.artifacts.audit.order_checks import PriceGaps, open_before
from prereg.engines.accounts import is_ruin
from prereg.engines.tape import Tape
from prereg.marketdata.layout import Mask, Rows
from prereg.protocol.spec.execution import BASELINE
from prereg.strategies.portfolios.sorts import count_by_row


def group_faults(analysis: Analysis, key: SeedKey, tape: Tape, fill_rows: Rows, gaps: PriceGaps) -> Iterator[str]:
    """A sentence for each of a sort's two files that its baseline contradicts.

    Args:
        analysis: The panel's.
        key: The sort and its seed.
        tape: The baseline's decisions.
        fill_rows: The session on which each of those is filled.
        gaps: Where assets could not trade.
    """
    series = analysis.series
    folder = f"data/panels/{analysis.run.name}/"
    groups = series.groups[key]
    sort = analysis.protocol.sort_of(key[0])
    assert sort is not None
    # Overlapping cohorts may have one name in both groups, whose two weights the tape then nets.
    may_net = sort.cohorts > 1

    names = groups.counts.names[:, 0] + groups.counts.names[:, -1]
    if not np.array_equal(groups.decision_dates, tape.dates):
        yield f"{folder}{file_name('group_counts', key)}: its dates are not the tape's."
    else:
        in_tape = count_by_row(tape.packed)
        is_wrong = names < in_tape if may_net else names != in_tape
        if is_wrong.any():
            first = tape.dates[is_wrong.argmax()]
            yield f"{folder}{file_name('group_counts', key)}: on {first}, the names are not the tape's."

    if may_net and gaps.exist:
        return  # A name that nets to nothing can be stuck in both groups, and the strategy would show no open order.
    spread = groups.accounts.returns[:, -1] - groups.accounts.returns[:, 0]
    earned = series.accounts[*key, BASELINE].asset_contribution
    is_wrong = differs(spread, earned) & _holds_its_target(analysis, key, fill_rows)
    if is_wrong.any():
        first = series.dates[is_wrong.argmax()]
        yield f"{folder}{file_name('groups', key)}: on {first}, the spread is not what the strategy's assets earned."


def _holds_its_target(analysis: Analysis, key: SeedKey, fill_rows: Rows) -> Mask:
    """By session: whether the strategy and both groups began it at their targets, as they do just after a fill."""
    accounts = analysis.series.accounts[*key, BASELINE]
    returns = np.column_stack([accounts.net_return, analysis.series.groups[key].accounts.returns[:, [0, -1]]])
    is_solvent = ~np.logical_or.accumulate(is_ruin(returns).any(axis=1))
    just_filled = np.isin(np.arange(len(returns)), fill_rows + 1) & (not analysis.protocol.baseline.trades_at_open)
    holds: Mask = just_filled & is_solvent & ~open_before(accounts)
    return holds
