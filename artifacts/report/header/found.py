"""The card that says what was found: the verdicts, and the range of the Sharpe ratios."""

from collections import Counter
from collections.abc import Iterator, Sequence

from prereg.analysis.looks import WITHDRAWN_NOTE
from prereg.analysis.tables.ledger_rows import P_NAMES, deciding_p_column
from prereg.artifacts.report.abridging import LONGEST_QUOTATION, excerpt, short_list
from prereg.artifacts.report.benchmarks import sharpe_ratios
from prereg.artifacts.report.blocks import Card
from prereg.artifacts.report.cells import UNDEFINED, Row, distinct
from prereg.artifacts.report.context import Panel, Report
from prereg.artifacts.report.hypothesis_wording import is_withdrawn, level_and_families, tested_comparison
from prereg.artifacts.report.markup import badge, breakable, html
from prereg.artifacts.report.number_formats import P_VALUE
from prereg.artifacts.report.outcomes import SHARPE
from prereg.artifacts.report.sections.switches import main_effects
from prereg.artifacts.report.wording import capitalized, count, metric_format, metric_name
from prereg.protocol.roles import COMPARISON_NOTE
from prereg.protocol.spec.execution import BASELINE
from prereg.protocol.spec.strategies import LiveStrategy, TapeStrategy

_MOST_NAMED_VERDICTS = 5
_MOST_PANELS = 4
_VERDICTS = ("supported", "contradicted", "negligible", "withdrawn", "inconclusive", "pending")


def found(report: Report) -> Card:
    """Count the verdicts if there are any, and give the range of each panel's Sharpe ratios."""
    question = "What was found"
    if report.kind.is_registered:
        hypotheses = report.tables.rows("hypotheses", standing="binding")
    else:
        hypotheses = report.tables.rows("hypotheses")
    panels = [panel for panel in report.panels if panel.run.strategies]
    if hypotheses:
        lines = [*_verdict_lines(report, hypotheses), *_detectable_effect(report), *_panel_lines(panels)]
        return Card(question, "hypotheses", _verdict_counts(hypotheses), lines)
    if panels:
        lines = [*_panel_lines(panels), *_effect_count(panels)]
        return Card(question, "results", "Estimates, with no verdict", lines)
    return Card(question, "data", "No result", list(_panel_lines(panels)))


def _verdict_counts(hypotheses: Sequence[Row]) -> str:
    counts = Counter("withdrawn" if is_withdrawn(row) else row["verdict"] for row in hypotheses)
    return ", ".join(f"{counts[verdict]:,} {verdict}" for verdict in _VERDICTS if counts[verdict]) or UNDEFINED


def _verdict_lines(report: Report, hypotheses: Sequence[Row]) -> Iterator[str]:
    """Name each verdict if they are few, and give any reason to take them with care."""
    if len(hypotheses) <= _MOST_NAMED_VERDICTS:
        caution_above = ""
        for row in hypotheses:
            yield _verdict_line(row, caution_above)
            caution_above = row["caution"] if row.is_filled("caution") else ""
    else:
        yield from _many_verdicts(hypotheses)
    if not report.kind.is_registered:
        yield "These verdicts do not bind: only a registered run can test a hypothesis."
    standing = [row for row in hypotheses if not is_withdrawn(row)]
    evidence = report.evidence_of(standing)
    if standing and evidence != report.bundle.evidence:
        yield html("Some verdicts rest on another run, which is {}.", badge(evidence))
    warnings = sum(row["verdict"] == "supported" and row.is_filled("note") for row in standing)
    if warnings:
        yield f"Read the note beside {count(warnings, 'supported verdict')}."


def _verdict_line(row: Row, caution_above: str) -> str:
    """Give a verdict with what it rests on. One that was reworded after the data has its first words too."""
    grounds = level_and_families(row)
    p_column = deciding_p_column(row["verdict"])
    if row.is_filled(p_column):
        grounds = html("{} {}, {}", P_NAMES[p_column], row.quote(p_column, P_VALUE), grounds)
    if row["verdict"] == "negligible":
        grounds = html("short of a margin of {}; {}", row.quote("margin", metric_format(row["metric"])), grounds)
    line = html("{} {}: {}.", badge(row.quote("verdict")), breakable(row["hypothesis"]), grounds)
    if is_withdrawn(row):
        line += html(" <b>{}, and so {}.</b>", capitalized(WITHDRAWN_NOTE), row["evidence"])
    if row.is_filled("caution"):
        line += html(" <b>{}</b>", "The same caution." if row["caution"] == caution_above else row["caution"])
    if row.is_filled("note") and COMPARISON_NOTE in row["note"]:
        line += " For comparison only."
    if row.is_filled("estimate"):
        line += html(" Tested: {}.", breakable(tested_comparison(row)))
    if row.is_filled("addendum"):
        if row.is_filled("statement"):
            line += html(" Registered as <q>{}</q>", excerpt(row["statement"], LONGEST_QUOTATION))
        line += " Words from after the data are an addendum."
    return line


def _many_verdicts(hypotheses: Sequence[Row]) -> Iterator[str]:
    """Give the families and levels of verdicts that are too many to name, and count those that were reworded."""
    families = count(int(hypotheses[0].value("families") or 0), "family", "families")
    levels = short_list(distinct(hypotheses, "level"))
    yield f"In {families}, at level {levels}. Each p-value is listed below."
    cautioned = [row["hypothesis"] for row in hypotheses if row.is_filled("caution")]
    if cautioned:
        yield html("<b>Read the caution on causality beside {}.</b>", breakable(short_list(cautioned, 3)))
    reworded = sum(row.is_filled("addendum") for row in hypotheses)
    if reworded:
        yield f"Reworded after the data: {count(reworded, 'hypothesis', 'hypotheses')}. The first words stand."


def _detectable_effect(report: Report) -> Iterator[str]:
    """Give a rehearsal's smallest detectable effect, for the first hypothesis whose estimate varies at all."""
    for row in report.tables.rows("detectable_effects", kind="hypothesis"):
        if (row.value("smallest_detectable_effect") or 0) > 1e-9:
            yield html(
                '{} needs a true effect of <b>{}</b> in {} to be <a href="#detectable">detected</a> (markets: {}).',
                breakable(row["name"]),
                row.quote("smallest_detectable_effect", metric_format(row["metric"])),
                metric_name(row["metric"]),
                row.quote("markets", ",.0f") if row.has("markets") else "1",
            )
            return


def _panel_lines(panels: Sequence[Panel]) -> Iterator[str]:
    """Give a line to each of the first few panels that have results."""
    if not panels:
        yield "A frozen rule excluded everything in this run."
    for panel in panels[:_MOST_PANELS]:
        yield _sharpe_range(panel)
    if len(panels) > _MOST_PANELS:
        yield f"The results below have {count(len(panels) - _MOST_PANELS, 'more panel')}."


def _sharpe_range(panel: Panel) -> str:
    """Give the lowest Sharpe ratio beside the highest, so that the first screen does not pick a winner."""
    defined = [row for row in panel.rows("family_summary", variant=BASELINE) if SHARPE.value(row) is not None]
    left_out = {strategy: each for strategy, each in panel.run.causality.items() if each.read_beyond_history}
    causal = [row for row in defined if row["strategy"] not in left_out]
    name = breakable(panel.name)
    if defined and not causal:
        return html("{}: every Sharpe ratio could rest on the future.", name)
    if any(each.label == "not causal" for each in left_out.values()):
        name += ", leaving out k-fold strategies"
    if any(each.findings.opened for each in left_out.values()):
        name += ", leaving out strategies that opened data"
    if any(isinstance(panel.protocol.strategies[each], TapeStrategy) for each in left_out):
        name += ", leaving out tapes"
    if any(isinstance(panel.protocol.strategies[each], LiveStrategy) for each in left_out):
        name += ", leaving out live strategies that timestamps do not vouch for"
    if any(panel.rows("ruined_accounts", strategy=each, variant=BASELINE) for each in panel.run.strategies):
        name += ", leaving out ruined strategies"
    if not causal:
        return html("{}: no Sharpe ratio is defined.", name)

    causal.sort(key=lambda row: SHARPE.value(row) or 0)
    lowest = SHARPE.quote(causal[0])
    highest = SHARPE.quote(causal[-1])
    if lowest.text == highest.text:
        ratios = html("ratio of <b>{}</b>", highest)
    else:
        ratios = html("ratios of <b>{}</b> to <b>{}</b>", lowest, highest)
    return html("{}: net Sharpe {}, against {}.", name, ratios, sharpe_ratios(panel))


def _effect_count(panels: Sequence[Panel]) -> Iterator[str]:
    """Say how many of the switches' effects on a Sharpe ratio are distinguishable from zero."""
    effects = [row for panel in panels for row in main_effects(panel) if row.has(*SHARPE.effect_bound_columns)]
    if effects:
        clear = sum(SHARPE.effect_excludes_zero(row) for row in effects)
        yield f"Of the switches' {len(effects):,} effects on a Sharpe ratio, the 95% interval excludes zero in {clear}."
