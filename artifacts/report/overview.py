"""The first screen: what was promised, what was found, what deviated, and what a reader must not miss."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import takewhile
from typing import NamedTuple

from markupsafe import Markup

from prereg.artifacts.bundle.contents import Bundle
from prereg.artifacts.report.blocks import Panel, badge, breakable, html
from prereg.artifacts.report.cells import Row, Tables, grouped
from prereg.artifacts.report.inference import label_of_verdicts
from prereg.artifacts.report.performance import SHARPE
from prereg.artifacts.report.switches import is_clear, main_effects
from prereg.artifacts.report.wording import count, metric_form, metric_name, moment, some
from prereg.protocol.ledger.events import Amendment, Event, Freeze, Request, Result, Retrieval, Stamp
from prereg.protocol.spec.execution import BASELINE
from prereg.protocol.spec.inference import BUY_AND_HOLD

_MOST_LINES = 4
_LONGEST_EXCERPT = 240
_VERDICTS = ("supported", "contradicted", "inconclusive", "pending")
_KINDS = {
    "amendment": "amended",
    "clarification": "reworded",
    "stand_in": "files stood in for the registered source",
    "other_prices": "the prices differ from those first read",
    "exclusion": "excluded by a frozen rule",
    "version_change": "another version",
    "exploration": "set for this exploration",
}


class Card(NamedTuple):
    """One question, its answer, and the details."""

    question: str
    anchor: str
    answer: str
    lines: Sequence[str]


def cards(bundle: Bundle, tables: Tables, panels: Sequence[Panel]) -> list[Card]:
    """The three questions."""
    return [_promised(bundle), _found(bundle, tables, panels), _deviated(bundle, tables)]


def excerpt(text: str, most: int = _LONGEST_EXCERPT) -> str:
    """The start of a long text."""
    if len(text) <= most:
        return text
    words = text[:most].rpartition(" ")[0]
    return (words if len(words) > most // 2 else text[:most]) + "\u2026"


def _promised(bundle: Bundle) -> Card:
    """The plan as it stood when prices were first read. What was amended after that was not promised."""
    every = [entry.event for entry in bundle.state.ledger.entries]
    blind = list(takewhile(lambda e: not (isinstance(e, Retrieval) or (isinstance(e, Request) and e.sha256)), every))
    version = sum(isinstance(event, Freeze | Amendment) for event in blind)
    protocol = (bundle.frozen_plans[version - 1] if version else bundle.plan).protocol
    data, disclosure = protocol.data, bundle.plan.protocol.disclosure
    answer = f"{count(len(protocol.strategies), 'strategy', 'strategies')} on {count(len(protocol.panels), 'panel')}"
    design = (
        f"at a cost of {protocol.execution.cost_bps:g} bp, with {count(len(protocol.switches), 'switch', 'switches')} "
        f"and {count(len(protocol.hypotheses), 'hypothesis', 'hypotheses')}"
    )
    lines: list[str] = [html("From <time>{}</time> to <time>{}</time>, {}.", data.evaluation_start, data.end, design)]
    if version:
        frozen = f"Frozen {moment(bundle.versions[version - 1].lock.time)}, by the author's clock"
        if len(bundle.versions) > 1:
            frozen += f": version {version} of {len(bundle.versions)}, the last before any price was read"
        lines.append(f"{frozen}. {_stamped(blind, every)}")
    else:
        lines.append("This is a rehearsal of the working files. It binds nobody.")
    prior = count(disclosure.prior_trials, "earlier trial")
    lines.append(html("Declared: {}. Already seen: <q>{}</q>", prior, excerpt(disclosure.already_seen, 150)))
    return Card("What was promised", "plan", answer, lines)


def _stamped(blind: Sequence[Event], every: Sequence[Event]) -> str:
    locked = max(n for n, event in enumerate(blind) if isinstance(event, Freeze | Amendment))
    if any(isinstance(event, Stamp) for event in blind[locked:]):
        return "It was timestamped before the ledger's first prices; an audit can check the token."
    if any(isinstance(event, Stamp) for event in every[len(blind) :]):
        return "It was timestamped only after prices had been read."
    return "No timestamp vouches for that."


def _found(bundle: Bundle, tables: Tables, panels: Sequence[Panel]) -> Card:
    registered = bundle.runs[-1].attempt.start.kind == "start"
    claims = tables.rows("hypotheses", standing="binding") if registered else tables.rows("hypotheses")
    verdicts = Counter(row["verdict"] for row in claims)
    live = [panel for panel in panels if panel.strategies]
    lines: list[str] = []
    if claims:
        answer = ", ".join(f"{verdicts[verdict]:,} {verdict}" for verdict in _VERDICTS if verdicts[verdict])
        if len(claims) <= _MOST_LINES:
            lines += [html("{} {}", badge(row.quote("verdict")), breakable(row["hypothesis"])) for row in claims]
        lines += [] if registered else ["These verdicts do not bind."]
        if (label := label_of_verdicts(bundle, claims)) != bundle.evidence:
            lines.append(html("Some verdicts rest on another run, which is {}.", badge(label)))
        if noted := sum(row["verdict"] == "supported" and bool(row["note"]) for row in claims):
            lines.append(f"Read the warning beside {count(noted, 'supported verdict')}.")
        powers = tables.rows("detectable_effects", kind="hypothesis")
        for row in [row for row in powers if (row.value("standard_error") or 0) > 1e-9][:1]:
            effect = row.quote("smallest_detectable_effect", metric_form(row["metric"]))
            words = '{} needs a true effect of <b>{}</b> in {} to be <a href="#detectable">detected</a>.'
            lines.append(html(words, breakable(row["name"]), effect, metric_name(row["metric"])))
    else:
        answer = "Estimates, with no verdict" if live else "No result"
    lines += [line for panel in live[:_MOST_LINES] for line in _range(panel)]
    lines += [f"The results below have {count(len(live) - _MOST_LINES, 'more panel')}."] * (len(live) > _MOST_LINES)
    lines += [] if live else ["A frozen rule excluded everything in this run."]
    effects = [row for panel in live for row in main_effects(panel)]
    if effects and not claims:
        clear = sum(is_clear(row, "sharpe") for row in effects)
        lines.append(
            f"Of the switches' {len(effects):,} effects on a Sharpe ratio, the 95% interval excludes zero in {clear}."
        )
    return Card("What was found", "hypotheses" if claims else "results" if live else "data", answer, lines)


def _range(panel: Panel) -> Iterator[str]:
    """The lowest beside the highest, so that the first screen does not pick a winner."""
    rows = [row for row in panel.rows("family_summary", variant=BASELINE) if row.value(SHARPE) is not None]
    rows.sort(key=lambda row: row.value(SHARPE) or 0)
    causal = [row for row in rows if not panel.named(row["strategy"]).endswith("(not causal)")]
    aside, rows = ", k-fold aside" * (len(causal) < len(rows)), causal
    if not rows:
        yield html("{}{}: no Sharpe ratio is defined.", breakable(panel.name), aside)
    for passive in panel.rows(BUY_AND_HOLD) if rows else ():
        quotes = {quote.text: quote for quote in (rows[0].quote(SHARPE, ".2f"), rows[-1].quote(SHARPE, ".2f"))}
        ends = [html("<b>{}</b>", quote) for quote in quotes.values()]
        figures = (
            breakable(panel.name + aside),
            "s" * (len(ends) > 1),
            Markup(" to ").join(ends),
            passive.quote(SHARPE, ".2f"),
        )
        yield html("{}: net Sharpe ratio{} of {}, against {} for buy-and-hold.", *figures)


def _deviated(bundle: Bundle, tables: Tables) -> Card:
    rows = tables.rows("deviations")
    if not rows:
        words = "The ledger records no amendment, exclusion or change of prices or software."
        return Card("What deviated", "deviations", "Nothing", [words if bundle.versions else "Nothing is frozen here."])
    lines = [_deviation(kind, own) for kind, own in grouped(rows, "kind").items()]
    if bundle.evidence == "registered":
        lines.append("The evidence label stands.")
    return Card("What deviated", "deviations", count(len(rows), "deviation"), lines)


def _deviation(kind: str, rows: Sequence[Row]) -> str:
    about_prices = kind in ("stand_in", "other_prices")
    names = list(dict.fromkeys(excerpt(row["panel" if about_prices else "what"], 64) for row in rows))
    what = some(names, 3)
    if len(rows) == 1 and kind in ("amendment", "exploration") and len(rows[0]["before"] + rows[0]["after"]) < 40:
        what += f", {rows[0]['before']} \u2192 {rows[0]['after']}"
    words = _KINDS.get(kind, kind)
    timing = " and ".join(grouped(rows, "timing"))
    return html("<b>{}</b> ({}): {}.", words[:1].upper() + words[1:], timing, breakable(what))


def cautions(bundle: Bundle, tables: Tables, panels: Sequence[Panel]) -> list[tuple[str, str]]:
    """What changes how the numbers may be read, each under a few words."""
    return [*_standing(bundle, panels), *_sessions(bundle, tables), *_doubts(bundle, panels), *_attempts(bundle)]


def _standing(bundle: Bundle, panels: Sequence[Panel]) -> Iterator[tuple[str, str]]:
    binding = bundle.state.binding
    if later := [panel.name for panel in panels if panel.later]:
        first = some(list(dict.fromkeys(binding[name].start.run for name in later)))
        yield "Not binding", f"This is a later run of {some(later)}. The first binds, and keeps its verdicts: {first}."
    if bundle.pending:
        yield "Pending", f"No registered run has finished for {some(bundle.pending)}. Verdicts in its families wait."
    if elsewhere := [name for name in binding if name not in bundle.panels]:
        yield "Elsewhere", f"The results of {some(elsewhere)} are in another bundle."
    excluded = [
        f"{'all' if e.strategy is None else e.strategy} on {e.panel} ({excerpt(e.reason)})"
        for run in bundle.runs
        for e in run.attempt.exclusions
        if e.panel == run.name
    ]
    if excluded:
        yield "Excluded", f"By a frozen rule: {some(excluded, 3)}."


def _sessions(bundle: Bundle, tables: Tables) -> Iterator[tuple[str, str]]:
    rows = tables.rows("panels", status="run")
    if all(run.retrieval.origin in ("simulated", "random_walk") for run in bundle.runs):
        yield "Simulated", "No session here is from a market."
    elif rows and not any(row.value("prospective_sessions") for row in rows):
        why = (
            "Nothing in an exploration counts as prospective"
            if bundle.evidence == "exploratory"
            else ("Every session had passed by the last substantive freeze")
        )
        yield "Retrospective", f"{why}. The plan could have been written with these prices in view."
    elif rows:
        counts = [
            html("{} has {} prospective sessions and {} retrospective ones. ", row["panel"], *_session_counts(row))
            for row in rows[:_MOST_LINES]
        ]
        mixed = any(row.value("retrospective_sessions") for row in rows)
        after = "Only sessions after the last substantive freeze are prospective" + "; the figures pool both" * mixed
        yield "Partly prospective" if mixed else "Prospective", Markup().join([*counts, f"{after}."])


def _session_counts(row: Row) -> list[object]:
    return [row.quote(f"{kind}_sessions", ",.0f") for kind in ("prospective", "retrospective")]


def _doubts(bundle: Bundle, panels: Sequence[Panel]) -> Iterator[tuple[str, str]]:
    kinds = {name: run.protocol.causality(name) for run in bundle.runs for name in run.strategies}
    if names := [name for name, kind in kinds.items() if kind == "not causal"]:
        words = "K-fold trains on later dates too, so nobody could have traded"
        yield "Not causal", f"{words} {some(names)}. Judge such results only against the no-signal null."
    if names := [name for name, kind in kinds.items() if kind == "not established"]:
        yield "Weights made elsewhere", f"That {some(names)} used only the past is not established."
    if flags := [row for panel in panels for row in panel.rows("data_flags")]:
        symbols = some([excerpt(symbol, 30) for symbol in grouped(flags, "symbol")])
        words = html('{}, in {}. See <a href="#data">the data</a>.', count(len(flags), "flag"), symbols)
        yield "Suspect prices", words


def _attempts(bundle: Bundle) -> Iterator[tuple[str, str]]:
    own = {run.attempt.start.run: run.attempt for run in bundle.runs}
    others = Counter(
        "exploration"
        if attempt.exploratory
        else "finished run"
        if isinstance(attempt.end, Result)
        else "unfinished run"
        for run, attempt in bundle.state.attempts.items()
        if run not in own
    )
    if others:
        counts = ", ".join(count(number, kind) for kind, number in others.items())
        yield "Other attempts", html('The ledger also holds {}. See <a href="#timeline">the timeline</a>.', counts)
    if cached := sum(attempt.end.cached_fits for attempt in own.values() if isinstance(attempt.end, Result)):
        yield "Cached fits", f"{count(cached, 'fit')} came from the author's cache. A reproduction fits them afresh."
