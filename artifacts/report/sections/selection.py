"""The section on selection bias: corrections for having tried several strategies."""

from collections.abc import Iterator, Sequence

from prereg.artifacts.report.blocks import Block, Note, Section
from prereg.artifacts.report.context import Panel, Report, list_table
from prereg.artifacts.report.listings import STRATEGY_AND_SEED, Column, interval_column, number_column, text_column
from prereg.artifacts.report.number_formats import P_VALUE
from prereg.artifacts.report.shared_columns import (
    SHARPE_RATIO,
)

_DEFLATED_SHARPE_COLUMNS = (
    STRATEGY_AND_SEED,
    number_column("Trials", "trials", ",.0f"),
    SHARPE_RATIO,
    number_column("Best by luck", "expected_best_sharpe", ".2f"),
    number_column("Skewness", "skewness", ".2f"),
    number_column("Kurtosis", "kurtosis", ".1f"),
    number_column("Deflated Sharpe ratio", "deflated_sharpe_probability", ".3f"),
    number_column("With sampling variance", "sampling_deflated_sharpe_probability", ".3f"),
)
_EXPLORED_COLUMNS = (
    STRATEGY_AND_SEED,
    SHARPE_RATIO,
    number_column("Deflated for 10 trials", "deflated_for_10_trials", ".3f"),
    number_column("For 100", "deflated_for_100_trials", ".3f"),
    number_column("For 1,000", "deflated_for_1000_trials", ".3f"),
)
_PREDICTIVE_ABILITY_COLUMNS = (
    text_column("Benchmark", "benchmark"),
    number_column("Distinct strategies", "distinct_strategies", ",.0f"),
    number_column("Draws", "replications", ",.0f"),
    number_column("Consistent p", "consistent_p", P_VALUE),
    interval_column("Lower and upper p", "lower_p", "upper_p", P_VALUE),
)


def selection_bias(report: Report) -> Section:
    """List the deflated Sharpe ratios, and Hansen's test of superior predictive ability if it was registered."""
    lead = (
        "The best of many trials looks good by luck alone, and the deflated Sharpe ratio allows for that. Above 0.95, "
        "a Sharpe ratio is significantly higher than the best that so many worthless trials would show. It is one "
        "minus a p-value, and not the chance that a strategy has skill. The trials are those that the author declared, "
        "plus those in the ledger that could have been compared on these dates. One poor strategy widens the trials' "
        "variance and lowers every figure, so the last column uses sampling variance alone. A strategy has no row if "
        "it is only a yardstick for others, or if it may have seen the future."
    )
    columns: Sequence[Column] = _DEFLATED_SHARPE_COLUMNS
    if any(not row.is_filled("trials") for row in report.tables.rows("deflated_sharpe")):
        columns = _EXPLORED_COLUMNS
        lead += " An exploration's search is not over, so it is deflated for stated counts, with sampling variance."
    deflated_sharpe = list_table("Deflated Sharpe ratios", "deflated_sharpe", columns, fold_above=24)
    return Section("selection", "Selection bias", lead, report.by_panel(deflated_sharpe, _predictive_ability))


def _predictive_ability(panel: Panel) -> Iterator[Block]:
    rows = panel.rows("predictive_ability")
    if rows:
        yield from panel.listing("Superior predictive ability", rows, _PREDICTIVE_ABILITY_COLUMNS)
        yield Note("Hansen's test. A small p says that some strategy's mean beats the benchmark's.")


SECTIONS = {120: selection_bias}
