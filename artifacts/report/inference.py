"""The registered verdicts, and what luck alone could have given."""

from collections.abc import Iterator, Sequence

from prereg.analysis.sheet import NUMBER
from prereg.artifacts.bundle.contents import Bundle
from prereg.artifacts.report import charts
from prereg.artifacts.report.blocks import (
    Block,
    Column,
    Note,
    Panel,
    Section,
    Words,
    badge,
    breakable,
    by_panel,
    cut_short,
    html,
    interval,
    listing,
)
from prereg.artifacts.report.canvas import BLUE, INK, ORANGE, SKY, Legend
from prereg.artifacts.report.cells import P_VALUE, Row, Tables, grouped
from prereg.artifacts.report.learning import TAPE
from prereg.artifacts.report.performance import STRATEGY
from prereg.artifacts.report.wording import EVIDENCE, metric_form, metric_name, metric_unit
from prereg.protocol.run_kinds import Evidence, weakest
from prereg.protocol.spec.strategies import LearnedStrategy

_MOST_HISTOGRAMS = 10
_SIDES = {"greater": "is above", "less": "is below", "two_sided": "differs from"}
_CONTROLS = {"no_signal_null": "with no signal", "shuffled_labels": "with shuffled labels"}
_TESTS = {"newey_west": "Newey-West", "kupiec": "Kupiec", "no_signal_null": "no-signal null"}
_ALWAYS_DRAWN = ("accuracy", "ic", "sharpe", "sharpe_minus_costed_comparator")
_CHANCE = {"accuracy": 0.5, "auc": 0.5, "win_rate": 0.5, "brier": None, "log_loss": None}
_SELECTION = (
    "The deflated Sharpe ratio is the chance that a true Sharpe ratio is above the best that so many trials give by "
    "luck. The trials are those that the author declared before the freeze, plus those in the ledger. K-fold "
    "strategies are left out."
)
_DEFLATED = (
    TAPE,
    Column("Trials", "trials", ",.0f"),
    Column("Sharpe", "cash_excess_sharpe", ".2f"),
    Column("Best by luck", "expected_best_sharpe", ".2f"),
    Column("Skewness", "skewness", ".2f"),
    Column("Kurtosis", "kurtosis", ".1f"),
    Column("Deflated Sharpe ratio", "deflated_sharpe_probability", ".3f"),
)
_ABILITY = (
    Column("Benchmark", "benchmark"),
    Column("Distinct strategies", "distinct_strategies", ",.0f"),
    Column("Draws", "replications", ",.0f"),
    Column("Consistent p", "consistent_p", P_VALUE),
    interval("Lower and upper p", "lower_p", "upper_p", P_VALUE),
)


def _in_units(heading: str, column: str, metric: str = "metric") -> Column:
    return Column(heading, lambda row: row.quote(column, metric_form(row[metric])), "by metric")


def hypotheses(bundle: Bundle, tables: Tables) -> Section:
    """Every registered test, however many."""
    lead = (
        "Every registered test, with the verdict that its frozen rule gives. The estimate is the subject less what it "
        "is tested against. Adjusted p-values hold each family's chance of any false support to its level. "
        "Inconclusive does not mean that there is no effect."
    )
    rows = tables.rows("hypotheses")
    columns = [
        Column("Claim", _claim),
        Column("Verdict", _verdict),
        _in_units("Estimate", "estimate"),
        *([Column("Joint bounds", _bounds, "by metric")] if any(r["lower"] or r["upper"] for r in rows) else []),
        Column("p", "p_value", P_VALUE),
        Column("Adjusted p", _adjusted, P_VALUE),
    ]
    blocks: list[Block] = []
    for family, own in grouped(rows, "family").items():
        for rule, same in grouped(own, "level").items():
            methods = " and ".join(grouped(same, "method")).replace("max_t", "max-t").replace("holm", "Holm")
            title = f"Family {family}: {methods} at level {rule}"
            blocks += listing(title, label_of_verdicts(bundle, same), "hypotheses", same, columns, most=len(same))
    return Section("hypotheses", "Hypotheses", lead, blocks, wordy=True)


def label_of_verdicts(bundle: Bundle, rows: Sequence[Row]) -> Evidence:
    """A verdict can rest on a run that is not in the bundle, and that has a weaker label."""
    return weakest({bundle.evidence, *(label for label in EVIDENCE if any(row["evidence"] == label for row in rows))})


def _claim(row: Row) -> Words:
    other = row["against"] or ("zero" if row["test"] in ("bootstrap", "newey_west", "t") else "its null")
    if not NUMBER.fullmatch(other) and row["against"]:
        other = f"that of {other}"
    test = f"{metric_name(row['metric'])} of {row['subject']} {_SIDES.get(row['side'], '')} {other}"
    return html(
        '<div class="claim"><b>{}</b> {}<small>{}: {}; {} test.</small>{}</div>',
        breakable(row["hypothesis"]),
        row["statement"],
        row["panel"],
        test,
        _TESTS.get(row["test"], row["test"].replace("_", " ")),
        html('<small class="warning">Note: {}</small>', row["note"]) if row["note"] else "",
    )


def _verdict(row: Row) -> Words:
    words = badge(row.quote("verdict")), row.quote("standing"), row.quote("evidence"), row["protocol_sha256"][:8]
    return html('{}<small class="whole">{}, {}<br>protocol {}</small>', *words)


def _adjusted(row: Row) -> Words:
    own, opposite = row.quote("adjusted_p", P_VALUE), row.quote("adjusted_p_opposite", P_VALUE)
    return html("{}<small>opposite: {}</small>", own, opposite) if row["verdict"] == "contradicted" else own


def _bounds(row: Row) -> Words:
    return interval("", "lower", "upper", metric_form(row["metric"])).of(row) if row["lower"] or row["upper"] else ""


def detectable(panels: Sequence[Panel]) -> Section:
    """What a rehearsal is for."""
    lead = (
        "The smallest true effect that each test would detect four times in five, if real prices are as volatile as "
        "the simulated ones. If the effect that you expect is smaller, change the design before you freeze it."
    )
    columns = [
        Column("Test", "name"),
        Column("Metric", lambda row: metric_name(row["metric"])),
        Column("Level", "level", ".3f"),
        _in_units("Standard error", "standard_error"),
        _in_units("Smallest detectable effect", "smallest_detectable_effect"),
    ]

    def tables(panel: Panel) -> Iterator[Block]:
        claims, contrasts = (panel.rows("detectable_effects", kind=kind) for kind in ("hypothesis", "contrast"))
        yield from panel.listing("Hypotheses", "detectable_effects", columns, claims)
        folded = bool(claims) or len(contrasts) > 40
        yield from panel.listing("Effects of the switches", "detectable_effects", columns, contrasts, folded)

    return Section("detectable", "What the design could detect", lead, by_panel(panels, tables))


def nulls(panels: Sequence[Panel]) -> Section:
    """The reruns on noise."""
    lead = (
        "What this exact procedure reports when there is nothing to find, with every fit and selection redone. A "
        "distribution that sits away from the dashed line shows what the procedure and its costs give by themselves, "
        "so judge the observed value against the distribution and not against the line. The p-values are not adjusted. "
        "The tables have every statistic."
    )
    return Section("nulls", "Against no signal", lead, by_panel(panels, _distributions, _null_table))


def selection(panels: Sequence[Panel]) -> Section:
    """Corrections for having tried several things."""

    def tables(panel: Panel) -> Iterator[Block]:
        many = len(panel.rows("deflated_sharpe")) > 24
        yield from panel.listing("Deflated Sharpe ratios", "deflated_sharpe", _DEFLATED, folded=many)
        if ability := panel.listing("Superior predictive ability", "predictive_ability", _ABILITY):
            yield from (
                *ability,
                Note("Hansen's test. A small p says that some strategy's mean beats the benchmark's."),
            )

    return Section("selection", "Selection bias", _SELECTION, by_panel(panels, tables))


def _distributions(panel: Panel) -> Iterator[Block]:
    for control, words in _CONTROLS.items():
        tested = [h.metric for h in panel.protocol.hypotheses_on(panel.name).values() if h.test == control]
        for statistic in dict.fromkeys([*tested, *_ALWAYS_DRAWN]):
            if not (rows := panel.rows("null_tests", control=control, statistic=statistic)):
                continue
            name, chance = metric_name(statistic), _CHANCE.get(statistic, 0.0)
            subtitle = f"{rows[0].quote('draws', ',.0f').text} reruns of each strategy, on a common scale"
            canvas = panel.canvas(f"{name[0].upper()}{name[1:]} {words}", subtitle)
            line: Legend = [] if chance is None else [("dashed", INK, "one half" if chance else "zero")]
            canvas.legend([("box", SKY, "reruns"), ("dot", BLUE, "their mean"), ("tick", ORANGE, "observed"), *line])
            drawn = [_histogram(panel, row) for row in rows[:_MOST_HISTOGRAMS]]
            charts.histograms(canvas, drawn, metric_unit(statistic), chance)
            yield panel.figure(f"{control}.{statistic}", canvas)
        most = len(panel.rows("null_tests", control=control, statistic="sharpe"))
        yield from cut_short(most, _MOST_HISTOGRAMS, "strategies", "null_tests")


def _histogram(panel: Panel, row: Row) -> charts.Histogram:
    keys = {column: row[column] for column in ("control", "strategy", "statistic")}
    bins = [
        (each.value("lower") or 0, each.value("upper") or 0, each.value("draws") or 0)
        for each in panel.rows("null_distributions", **keys)
    ]
    strategy, form = panel.protocol.strategies.get(row["strategy"]), metric_form(row["statistic"])
    split = (
        f" ({strategy.split.kind.replace('_', ' ').replace('kfold', 'k-fold')})"
        if isinstance(strategy, LearnedStrategy)
        else ""
    )
    tail = "less" if row["statistic"] in ("brier", "log_loss") else "greater"
    figures = [
        ("mean of reruns", row.quote("null_mean", form)),
        ("observed", row.quote("observed", form)),
        (f"p ({tail})", row.quote(f"p_{tail}", P_VALUE)),
    ]
    return charts.Histogram(row["strategy"] + split, bins, row.value("null_mean"), row.value("observed"), figures)


def _null_table(panel: Panel) -> Iterator[Block]:
    def middle(row: Row) -> Words:
        return interval("", "null_95_lower", "null_95_upper", metric_form(row["statistic"])).of(row)

    columns = [
        STRATEGY,
        Column("Statistic", lambda row: metric_name(row["statistic"])),
        _in_units("Observed", "observed", "statistic"),
        _in_units("Mean of reruns", "null_mean", "statistic"),
        Column("Middle 95% of reruns", middle, "by metric"),
        Column("p (greater)", "p_greater", P_VALUE),
        Column("p (less)", "p_less", P_VALUE),
        Column("Undefined reruns", "undefined_draws", ",.0f"),
    ]
    for control, words in _CONTROLS.items():
        rows = panel.rows("null_tests", control=control)
        yield from panel.listing(f"Reruns {words}, in figures", "null_tests", columns, rows, folded=True)
