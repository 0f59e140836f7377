"""The three cards at the top of a report: what was promised, what was found, and what deviated."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import takewhile

from prereg.analysis.looks import WITHDRAWN_NOTE
from prereg.analysis.tables.ledger_rows import P_NAMES, deciding_p_column
from prereg.artifacts.bundle.contents import Bundle
from prereg.artifacts.report import cost_wording
from prereg.artifacts.report.abridging import excerpt, short_list
from prereg.artifacts.report.benchmarks import sharpe_ratios
from prereg.artifacts.report.cells import UNDEFINED, Row, distinct, grouped
from prereg.artifacts.report.context import Panel, Report, disclosures
from prereg.artifacts.report.header.inputs import pinned_and_chosen
from prereg.artifacts.report.hypothesis_wording import level_and_families, tested_comparison
from prereg.artifacts.report.markup import badge, breakable, html
from prereg.artifacts.report.number_formats import P_VALUE
from prereg.artifacts.report.outcomes import SHARPE
from prereg.artifacts.report.sections.switches import main_effects
from prereg.artifacts.report.wording import capitalized, count, metric_format, metric_name, utc_time
from prereg.protocol.ledger.events import Amendment, Commitment, Event, Freeze, Request, Retrieval, Stamp
from prereg.protocol.roles import COMPARISON_NOTE
from prereg.protocol.spec.document import Disclosure
from prereg.protocol.spec.execution import BASELINE
from prereg.protocol.spec.strategies import LiveStrategy, TapeStrategy

_MOST_NAMED_VERDICTS = 5
_LONGEST_QUOTATION = 150
_MOST_PANELS = 4
_VERDICTS = ("supported", "contradicted", "negligible", "withdrawn", "inconclusive", "pending")
_DEVIATION_KINDS = {
    "amendment": "amended",
    "clarification": "reworded",
    "stand_in": "files stood in for the registered source",
    "other_prices": "the data differ from those first read",
    "commitments": "decisions that were not on time",
    "exclusion": "excluded by a frozen rule",
    "version_change": "another version of the software",
    "method_change": "another version of a method",
    "exploration": "set for this exploration",
}
_KINDS_NAMED_BY_PANEL = ("stand_in", "other_prices")
_KINDS_SHOWN_WITH_VALUES = ("amendment", "method_change", "exploration")
_LONGEST_VALUES = 39


@dataclass(frozen=True)
class Card:
    """A question, its answer in a few words, and a few lines of detail."""

    question: str
    anchor: str
    """Of the section that answers it in full."""
    answer: str
    lines: Sequence[str]


def cards(report: Report) -> list[Card]:
    """Return the three cards, in the order of the page."""
    return [_promised(report.bundle), _found(report), _deviated(report)]


def _promised(bundle: Bundle) -> Card:
    """Sum up the plan as it stood when prices were first read. What was amended after that was not promised."""
    # What was read of the development dates alone is no look at the study's data.
    developing = {run for run, attempt in bundle.state.attempts.items() if attempt.is_on_development_dates}
    entries = bundle.state.ledger.entries
    events = [entry.event for entry in entries if getattr(entry.event, "run", None) not in developing]
    before_prices = list(takewhile(lambda event: not _reveals_prices(event), events))
    after_prices = events[len(before_prices) :]
    version = sum(isinstance(event, Freeze | Amendment) for event in before_prices)
    if version:
        protocol = bundle.frozen_plans[version - 1].protocol
        freeze = f"{_when_frozen(bundle, version)}. {_when_timestamped(before_prices, after_prices)}"
    else:
        protocol = bundle.plan.protocol
        noun = bundle.runs[-1].attempt.kind.noun
        freeze = f"This is a {noun} of the working files. Nothing is frozen, and its results do not count."

    strategies = count(len(protocol.strategies), "strategy", "strategies")
    panels = count(len(protocol.panels), "panel")
    design = html(
        "From <time>{}</time> to <time>{}</time>, at a cost of {}, with {} and {}.",
        protocol.data.evaluation_start,
        protocol.data.end,
        cost_wording.rate(protocol.execution.cost_bps) + cost_wording.and_impact(protocol.execution),
        count(len(protocol.switches), "switch", "switches"),
        count(len(protocol.hypotheses), "hypothesis", "hypotheses"),
    )
    lines = [design, freeze, *pinned_and_chosen(bundle), *_disclosures(bundle)]
    return Card("What was promised", "plan", f"{strategies} on {panels}", lines)


def _disclosures(bundle: Bundle) -> Iterator[str]:
    """Give the disclosure from before the data, then the latest as an addendum if it differs."""
    first, latest = disclosures(bundle)
    yield _disclosure("Declared", first)
    if latest != first:
        yield _disclosure("Addendum, after the data", latest)


def _disclosure(heading: str, disclosure: Disclosure) -> str:
    trials = count(disclosure.prior_trials, "earlier trial")
    already_seen = excerpt(disclosure.already_seen, _LONGEST_QUOTATION)
    return html("{}: {}. Already seen: <q>{}</q>", heading, trials, already_seen)


def _reveals_prices(event: Event) -> bool:
    """Return whether prices were read, a provider answered a request for them, or prospective sessions had passed."""
    if isinstance(event, Amendment):
        return event.after_prospective_sessions
    return isinstance(event, Retrieval | Commitment) or (isinstance(event, Request) and event.sha256 is not None)


def _when_frozen(bundle: Bundle, version: int) -> str:
    words = f"Frozen {utc_time(bundle.versions[version - 1].lock.time)}, by the author's clock"
    if len(bundle.versions) > 1:
        words += f": version {version} of {len(bundle.versions)}, the last before any data"
    return words


def _when_timestamped(before_prices: Sequence[Event], after_prices: Sequence[Event]) -> str:
    """Say whether the promised version was timestamped in time. A timestamp of an earlier version does not count."""
    last_freeze = max(i for i, event in enumerate(before_prices) if isinstance(event, Freeze | Amendment))
    if any(isinstance(event, Stamp) for event in before_prices[last_freeze:]):
        return "It was timestamped before the ledger's first prices; an audit can check the token."
    if any(isinstance(event, Stamp) for event in after_prices):
        return "It was timestamped only after prices had been read, or could have been."
    return "No timestamp vouches for that."


def _found(report: Report) -> Card:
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
    counts = Counter("withdrawn" if _is_withdrawn(row) else row["verdict"] for row in hypotheses)
    return ", ".join(f"{counts[verdict]:,} {verdict}" for verdict in _VERDICTS if counts[verdict]) or UNDEFINED


def _is_withdrawn(row: Row) -> bool:
    return row.is_filled("note") and WITHDRAWN_NOTE in row["note"]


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
    standing = [row for row in hypotheses if not _is_withdrawn(row)]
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
    if _is_withdrawn(row):
        line += html(" <b>{}, and so {}.</b>", capitalized(WITHDRAWN_NOTE), row["evidence"])
    if row.is_filled("caution"):
        line += html(" <b>{}</b>", "The same caution." if row["caution"] == caution_above else row["caution"])
    if row.is_filled("note") and COMPARISON_NOTE in row["note"]:
        line += " For comparison only."
    if row.is_filled("estimate"):
        line += html(" Tested: {}.", breakable(tested_comparison(row)))
    if row.is_filled("addendum"):
        if row.is_filled("statement"):
            line += html(" Registered as <q>{}</q>", excerpt(row["statement"], _LONGEST_QUOTATION))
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


def _deviated(report: Report) -> Card:
    """Count the departures from the first plan, and give a line to each kind."""
    rows = report.tables.rows("deviations")
    withdrawn = [row["hypothesis"] for row in report.tables.rows("hypotheses") if _is_withdrawn(row)]
    if rows or withdrawn:
        answer = count(len(rows) + len(withdrawn), "deviation")
        lines = [_deviation_line(kind, of_kind) for kind, of_kind in grouped(rows, "kind").items()]
        if withdrawn:
            lines.append(html("<b>{}</b>: {}.", capitalized(WITHDRAWN_NOTE), breakable(short_list(withdrawn, 3))))
        elif report.bundle.evidence == "registered":
            lines.append("None of this changes the evidence label.")
    elif "deviations" not in report.tables:
        answer = UNDEFINED
        lines = ["The bundle has no table of deviations."]
    elif "price_changes" in report.tables:
        answer = "Nothing"
        lines = ["The ledger records no amendment or exclusion. A live study's prices may grow and be revised."]
    elif report.kind.needs_freeze:
        answer = "Nothing"
        lines = ["The ledger records no amendment, exclusion or change of prices, software or method."]
    else:
        answer = "Nothing"
        lines = ["Nothing is frozen here."]
    return Card("What deviated", "deviations", answer, lines)


def _what_deviated(row: Row) -> str:
    """Name the key that changed. Prices have none, so they go by their panel."""
    is_of_prices = row["kind"] in _KINDS_NAMED_BY_PANEL and not row["what"].startswith("datasets.")
    return row["panel"] if is_of_prices else row["what"]


def _deviation_line(kind: str, rows: Sequence[Row]) -> str:
    """Sum up the deviations of one kind, as in "Amended (after results): execution.cost_bps, 13 → 5."."""
    names = dict.fromkeys(excerpt(_what_deviated(row), 64) for row in rows)
    what = short_list(list(names), 3)
    if len(rows) == 1 and kind in _KINDS_SHOWN_WITH_VALUES:
        before = rows[0]["before"]
        after = rows[0]["after"]
        if len(before) + len(after) <= _LONGEST_VALUES:
            what += f", {before} \N{RIGHTWARDS ARROW} {after}"
    label = _DEVIATION_KINDS.get(kind, kind.replace("_", " "))
    timing = " and ".join(distinct(rows, "timing"))
    return html("<b>{}</b> ({}): {}.", capitalized(label), timing, breakable(what))
