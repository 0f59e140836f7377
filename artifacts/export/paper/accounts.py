"""The tables of what the strategies earned: their performance, the switches' effects, and their factor alphas."""

from collections.abc import Iterator

from prereg.artifacts.export.paper.samples import Sample, interval, percent
from prereg.artifacts.export.paper.table import Columns, Entry, Table
from prereg.artifacts.export.plan.trading import fill_and_costs
from prereg.artifacts.report.benchmarks import benchmark_name
from prereg.artifacts.report.cells import Row, distinct, grouped
from prereg.artifacts.report.outcomes import RETURN, SHARPE
from prereg.artifacts.report.sections.switches import switch_meaning, switched_variants
from prereg.protocol.spec.execution import BASELINE
from prereg.protocol.spec.factors import ALPHA
from prereg.protocol.spec.frequency import count_of_sessions
from prereg.protocol.spec.inference import BUY_AND_HOLD

_MOST_FACTORS_ACROSS = 7
_REMARKS = {"holds": "Holds", "note": "Note"}


def performance(sample: Sample) -> Iterator[Table]:
    """Yield the table of each strategy's baseline, above the benchmarks."""
    panel = sample.panel
    strategies = []
    for name in panel.run.strategies:
        strategies += sample.rows("family_summary", strategy=name, variant=BASELINE)
    if not strategies:
        return
    benchmarks = [*sample.rows("benchmarks"), *sample.rows(BUY_AND_HOLD)]
    entries = [_performance_entry(row, panel.label(row["strategy"]), "Strategies") for row in strategies]
    entries += [_performance_entry(row, benchmark_name(row), "Benchmarks") for row in benchmarks]
    headings = ("", "Mean\n(%)", "CAGR\n(%)", "Volatility\n(%)", "Sharpe\nratio", "Drawdown\n(%)", "Turnover")
    notes = (
        "Figures are net of costs, and all but the deepest drawdown are annual. The mean is arithmetic, and CAGR is "
        "compounded. Both include interest on cash, which a long-short strategy earns on all its capital. The Sharpe "
        "ratio is in excess of cash. Turnover is one-way, as a multiple of capital. Buy and hold buys the assets that "
        "are eligible at the first decision, and never adds another."
    )
    if any((row.value("family_size") or 1) > 1 for row in strategies):
        notes += " A strategy with several seeds shows the mean of their results."
    parts = [Columns(headings, entries)]
    rows = [*strategies, *benchmarks]
    yield sample.table(f"performance.{panel.name}", "Performance", rows, parts, notes, fill_and_costs(panel.protocol))


def _performance_entry(row: Row, label: str, group: str) -> Entry:
    cells = [
        percent(row, RETURN.column),
        percent(row, "cagr"),
        percent(row, "annualized_volatility"),
        SHARPE.quote(row).text,
        percent(row, "max_drawdown", places=1),
        row.quote("annualized_one_way_turnover", ".2f").text,
    ]
    remarks = [f"{words}: {row[column]}." for column, words in _REMARKS.items() if row.is_filled(column)]
    return Entry(label=label, cells=cells, remarks=remarks, group=group, evidence=row["evidence"])


def switches(sample: Sample) -> Iterator[Table]:
    """Yield the table of each switch's effect on each strategy, at the registered block length."""
    panel = sample.panel
    frequency = panel.protocol.data.frequency
    bootstrap = panel.protocol.uncertainty
    rows = []
    entries = []
    for variant in switched_variants(panel):
        group = f"{variant.name}: {switch_meaning(variant, frequency)}"
        block_length = str(bootstrap.block_sessions)
        for row in sample.rows("contract_effects", switch=variant.contrast.name, block_length=block_length):
            lower, upper = (percent(row, column) for column in RETURN.effect_bound_columns)
            sharpe_lower, sharpe_upper = (row.quote(column, ".3f").text for column in SHARPE.effect_bound_columns)
            cells = [
                percent(row, RETURN.effect_column),
                interval(lower, upper),
                row.quote(SHARPE.effect_column, ".3f").text,
                interval(sharpe_lower, sharpe_upper),
            ]
            rows.append(row)
            entries.append(
                Entry(label=panel.label(row["strategy"]), cells=cells, group=group, evidence=row["evidence"])
            )
    if not rows:
        return
    headings = ("", "Mean return\n(% a year)", "95% interval", "Sharpe\nratio", "95% interval")
    notes = (
        "Each switch changes one convention. Its effect is its result less the baseline's, unless its heading says "
        f"otherwise. The {bootstrap.intervals} intervals come from {bootstrap.draws:,} bootstrap draws in blocks of "
        f"{count_of_sessions(bootstrap.block_sessions, frequency)}, and are not adjusted for multiple testing."
    )
    parts = [Columns(headings, entries)]
    yield sample.table(f"switches.{panel.name}", "Effect of each convention", rows, parts, notes)


def alphas(sample: Sample) -> Iterator[Table]:
    """Yield the table of each baseline's alpha and loadings under each factor model."""
    panel = sample.panel
    rows = sample.rows("factor_regressions", variant=BASELINE)
    if not rows:
        return
    factors = [term for term in distinct(rows, "term") if term != ALPHA]
    parts = []
    for start in range(0, len(factors), _MOST_FACTORS_ACROSS):
        shown = factors[start : start + _MOST_FACTORS_ACROSS]
        entries = []
        for strategy, of_strategy in grouped(rows, "strategy").items():
            for of_model in grouped(of_strategy, "model").values():
                entries.append(_regression_entry(of_model, [ALPHA, *shown], panel.label(strategy)))
        parts.append(Columns(("", "Alpha\n(% a year)", *shown), entries))
    models = panel.protocol.factor_models
    lags = ", ".join(f"{model.newey_west_lags} for {name}" for name, model in models.items())
    notes = (
        "Each strategy's return, after costs and less cash, is regressed on each model's factors. "
        f"Newey-West t in parentheses (lags: {lags})."
    )
    yield sample.table(f"alphas.{panel.name}", "Alphas and factor loadings", rows, parts, notes)


def _regression_entry(rows: list[Row], terms: list[str], group: str) -> Entry:
    row_of = {row["term"]: row for row in rows}
    estimates = []
    t_statistics = []
    for term in terms:
        row = row_of.get(term)
        if row is None:
            estimates.append("")
            t_statistics.append("")
            continue
        estimates.append(percent(row, "estimate") if term == ALPHA else row.quote("estimate", ".2f").text)
        t_statistics.append(f"({row.quote('newey_west_t', '.2f').text})")
    first = rows[0]
    return Entry(label=first["model"], cells=estimates, beneath=t_statistics, group=group, evidence=first["evidence"])
