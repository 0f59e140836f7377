"""The section on null distributions: what the study's own procedure reports when there is nothing to find.

A control removes the signal, by resampling the prices or by shuffling the training labels. Each repetition of the
procedure under a control is a draw.
"""

from collections.abc import Iterator, Sequence

from prereg.artifacts.report.abridging import note_if_cut
from prereg.artifacts.report.blocks import Block, Figure, Section
from prereg.artifacts.report.cells import Row
from prereg.artifacts.report.context import Panel, Report
from prereg.artifacts.report.drawing.canvas import Key
from prereg.artifacts.report.drawing.histograms import Bin, Histogram, draw_histograms
from prereg.artifacts.report.drawing.palette import BLUE, INK, ORANGE, SKY
from prereg.artifacts.report.listings import STRATEGY, Column, metric_column, number_column, quote_interval
from prereg.artifacts.report.markup import Words
from prereg.artifacts.report.number_formats import P_VALUE
from prereg.artifacts.report.wording import capitalized, metric_format, metric_name, metric_unit
from prereg.protocol.spec.strategies import LearnedStrategy

_MOST_HISTOGRAMS = 10
_CONTROLS = {"no_signal_null": "with no signal", "shuffled_labels": "with shuffled labels"}
_ALWAYS_DRAWN = ("accuracy", "ic", "sharpe", "sharpe_minus_costed_comparator")
"""These statistics get a figure even if no hypothesis tests them."""
_LOSSES = ("brier", "log_loss")
"""Smaller is better, and no one value stands for chance."""
_ONE_HALF_BY_CHANCE = ("accuracy", "auc", "win_rate")


def nulls(report: Report) -> Section:
    """Draw the main statistics' null distributions, and list every statistic."""
    lead = (
        "What this exact procedure reports when there is nothing to find, with every fit and selection redone. A "
        "distribution that sits away from the dashed line shows what the procedure and its costs give by themselves, "
        "so judge the observed value against the distribution and not against the line. The p-values are not adjusted. "
        "The tables have every statistic."
    )
    if any(run.protocol.datasets and run.protocol.no_signal_null for run in report.bundle.runs):
        lead += " With no signal, datasets keep their real values and dates, and only the prices are resampled."
    return Section("nulls", "Against no signal", lead, report.by_panel(_figures, _tables))


def _figures(panel: Panel) -> Iterator[Block]:
    hypotheses = panel.protocol.hypotheses_on(panel.name).values()
    for control in _CONTROLS:
        tested = [hypothesis.metric for hypothesis in hypotheses if hypothesis.test == control]
        for statistic in dict.fromkeys([*tested, *_ALWAYS_DRAWN]):
            rows = panel.rows("null_tests", control=control, statistic=statistic)
            if rows:
                yield _figure(panel, control, statistic, rows)
        # Every strategy under a control has exactly one Sharpe ratio.
        strategy_count = len(panel.rows("null_tests", control=control, statistic="sharpe"))
        yield from note_if_cut(strategy_count, _MOST_HISTOGRAMS, "strategies", "null_tests")


def _figure(panel: Panel, control: str, statistic: str, rows: Sequence[Row]) -> Figure:
    """Draw one statistic's distribution under one control, for the strategy in each of these rows of `null_tests`."""
    title = f"{capitalized(metric_name(statistic))} {_CONTROLS[control]}"
    draws = rows[0].quote("draws", ",.0f").text
    canvas = panel.canvas(title, f"{draws} draws for each strategy, on a common scale")
    keys = [Key("box", SKY, "draws"), Key("dot", BLUE, "their mean"), Key("tick", ORANGE, "observed")]
    chance = None
    if statistic in _ONE_HALF_BY_CHANCE:
        chance = 0.5
        keys.append(Key("dashed", INK, "one half"))
    elif statistic not in _LOSSES:
        chance = 0.0
        keys.append(Key("dashed", INK, "zero"))
    canvas.legend(keys)
    histograms = [_histogram(panel, row) for row in rows[:_MOST_HISTOGRAMS]]
    draw_histograms(canvas, histograms, metric_unit(statistic), chance)
    return panel.figure(f"{control}.{statistic}", canvas)


def _histogram(panel: Panel, test: Row) -> Histogram:
    """Gather the bins and the numbers that go with one row of `null_tests`."""
    statistic = test["statistic"]
    bin_rows = panel.rows("null_distributions", control=test["control"], strategy=test["strategy"], statistic=statistic)
    number_format = metric_format(statistic)
    tail = "less" if statistic in _LOSSES else "greater"
    return Histogram(
        label=_with_split(panel, test["strategy"]),
        bins=[Bin(row.value("lower") or 0, row.value("upper") or 0, row.value("draws") or 0) for row in bin_rows],
        mean=test.value("null_mean"),
        observed=test.value("observed"),
        summary={
            "mean of draws": test.quote("null_mean", number_format),
            "observed": test.quote("observed", number_format),
            f"p ({tail})": test.quote(f"p_{tail}", P_VALUE),
        },
    )


def _with_split(panel: Panel, name: str) -> str:
    """Return a strategy's name, and if it is learned, how it splits training from test dates."""
    strategy = panel.protocol.strategies.get(name)
    if not isinstance(strategy, LearnedStrategy):
        return name
    split = strategy.split.kind.replace("_", " ").replace("kfold", "k-fold")
    return f"{name} ({split})"


def _tables(panel: Panel) -> Iterator[Block]:
    columns = [
        STRATEGY,
        Column("Statistic", lambda row: metric_name(row["statistic"])),
        metric_column("Observed", "observed", metric_in="statistic"),
        metric_column("Mean of draws", "null_mean", metric_in="statistic"),
        Column("Middle 95% of draws", _middle_of_draws, numeric=True),
        number_column("p (greater)", "p_greater", P_VALUE),
        number_column("p (less)", "p_less", P_VALUE),
        number_column("Undefined draws", "undefined_draws", ",.0f"),
    ]
    for control, words in _CONTROLS.items():
        rows = panel.rows("null_tests", control=control)
        yield from panel.listing(f"Draws {words}, as a table", rows, columns, folded=True)


def _middle_of_draws(row: Row) -> Words:
    return quote_interval(row, "null_95_lower", "null_95_upper", metric_format(row["statistic"]))


SECTIONS = {30: nulls}
