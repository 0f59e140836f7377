"""The tables of how the results vary over each grid."""

from collections.abc import Iterator

from prereg.artifacts.export.paper.samples import Sample, percent
from prereg.artifacts.export.paper.table import Columns, Entry, Table
from prereg.artifacts.report.cells import Row, grouped
from prereg.artifacts.report.hypothesis_wording import tested_comparison
from prereg.artifacts.report.outcomes import RETURN, SHARPE
from prereg.artifacts.report.wording import metric_format

_MOST_PRINTED_SPECIFICATIONS = 200
_FIGURES = {
    "primary": "Primary",
    "lowest": "Lowest",
    "first_quartile": "First\nquartile",
    "median": "Median",
    "third_quartile": "Third\nquartile",
    "highest": "Highest",
    "non_standard_error": "NSE",
}
_NOTES = (
    "Every registered specification, net of costs. The mean return is annual, and includes interest on cash. NSE, the "
    "non-standard error, is the interquartile range. The probability of backtest overfitting is how often the best "
    "Sharpe ratio on one half of the sample is below the median on the other. These figures describe, and are no test."
)


def grid_summary(sample: Sample) -> Iterator[Table]:
    """Yield the table of each grid's quartiles."""
    panel = sample.panel
    rows = sample.rows("grid_summary")
    if not rows:
        return
    entries = []
    for strategy, of_strategy in grouped(rows, "strategy").items():
        group = f"{panel.label(strategy)}: {of_strategy[0].quote('specifications', ',.0f').text} specifications"
        entries += [_entry(row, group) for row in of_strategy]
    parts = [Columns(("", *_FIGURES.values()), entries)]
    yield sample.table(f"grid.{panel.name}", "Results across specifications", rows, parts, _NOTES)


def _entry(row: Row, group: str) -> Entry:
    if row["metric"] == RETURN.name:
        label = "Mean return (%)"
        cells = [percent(row, column) for column in _FIGURES]
        remark = f"Cash alone earned {percent(row, 'cash')}%."
    else:
        label = SHARPE.title
        cells = [row.quote(column, SHARPE.number_format).text for column in _FIGURES]
        remark = f"Probability of backtest overfitting: {row.quote('probability_of_overfitting', '.2f').text}."
    if row.value("without_estimate"):
        remark += f" Left out, with no estimate: {row['without_estimate']}."
    return Entry(label=label, cells=cells, remarks=[remark], group=group, evidence=row["evidence"])


def robustness(sample: Sample) -> Iterator[Table]:
    """Yield, for each hypothesis about a grid that is short enough to print, its estimate in every specification."""
    panel = sample.panel
    for name, rows in grouped(sample.rows("specification_estimates"), "hypothesis").items():
        if len(rows) > _MOST_PRINTED_SPECIFICATIONS:
            continue
        strategy = rows[0]["strategy"]
        paths = list(panel.protocol.strategies[strategy].grid or ())
        entries = []
        for row, specification in zip(rows, panel.rows("specifications", strategy=strategy), strict=True):
            label = row["specification"]
            if specification["role"] == "primary":
                label += " (primary)"
            choices = [specification[path] for path in paths]
            figures = [row.quote(each, metric_format(row["metric"])).text for each in ("estimate", "standard_error")]
            entries.append(Entry(label=label, cells=[*choices, *figures], evidence=row["evidence"]))
        headings = ("", *(path.removeprefix("params.").removeprefix("portfolio.") for path in paths))
        parts = [Columns((*headings, "Estimate", "Standard\nerror"), entries)]
        claim = tested_comparison(panel.rows("hypotheses", hypothesis=name)[0])
        notes = f"The claim: {claim}. Only its verdict allows for the number of specifications."
        yield sample.table(f"robustness.{name}", f"Hypothesis {name} in each specification", rows, parts, notes)
