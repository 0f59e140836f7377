"""The cautions on a report's first screen: whatever changes how its numbers may be read."""

from collections import Counter
from collections.abc import Iterator

from markupsafe import escape

from prereg.analysis import causality
from prereg.artifacts.bundle.contents import Bundle
from prereg.artifacts.bundle.withheld import unconfirmed_changes
from prereg.artifacts.report.abridging import excerpt, short_list
from prereg.artifacts.report.blocks import Fact
from prereg.artifacts.report.cells import distinct
from prereg.artifacts.report.context import (
    MOST_DETAILED_PANELS,
    MOST_DRAWN_STRATEGIES,
    Report,
    attempts_in,
    cached_fits,
    cached_tapes,
)
from prereg.artifacts.report.header.development import account_of_trials
from prereg.artifacts.report.header.hindsight import hindsight
from prereg.artifacts.report.header.inputs import declared_dates, survivors_only, unpinned_signals
from prereg.artifacts.report.header.live import live_facts
from prereg.artifacts.report.header.precision import less_power_than_planned
from prereg.artifacts.report.header.to_date import extent_of_the_record
from prereg.artifacts.report.listings import strategy_and_seed
from prereg.artifacts.report.markup import html
from prereg.artifacts.report.sections.sequential import breaches
from prereg.artifacts.report.timing import trades_on_its_signal
from prereg.artifacts.report.wording import count
from prereg.protocol.ledger.attempts import Attempt
from prereg.protocol.ledger.events import Result
from prereg.protocol.spec.execution import BASELINE


def cautions(report: Report) -> list[Fact]:
    """Return the cautions that apply, in the order of the page."""
    return [
        *_on_the_inputs(report),
        *less_power_than_planned(report),
        *results_elsewhere(report),
        *_excluded(report),
        *_ruined(report),
        *hindsight(report),
        *_suspect_prices(report),
        *_other_attempts(report),
        *_cached(report),
        *_left_off_the_page(report),
    ]


def main_cautions(bundle: Bundle) -> list[str]:
    """Return the cautions that go wherever a bundle's results are summed up, each as a line of plain text."""
    report = Report(bundle)
    facts = [*live_facts(report), *_on_the_inputs(report), *less_power_than_planned(report)]
    return [plain_line(fact) for fact in facts]


def plain_line(fact: Fact) -> str:
    """Return a fact as one line without markup."""
    return f"{fact.name}: {escape(fact.words).striptags()}"


def _on_the_inputs(report: Report) -> list[Fact]:
    """Say what was seen first, why decisions may rest on more than the past, and what broke a frozen limit."""
    return [
        *_unconfirmed_label(report),
        *extent_of_the_record(report),
        *account_of_trials(report),
        *_causality(report),
        *trades_on_its_signal(report.bundle.plan.protocol),
        *declared_dates(report),
        *unpinned_signals(report),
        *survivors_only(report),
        *breaches(report),
    ]


def results_elsewhere(report: Report) -> Iterator[Fact]:
    """Name the panels whose binding result, that of their first finished run, is not in this bundle."""
    bundle = report.bundle
    binding = bundle.state.binding
    run_again = [panel.name for panel in report.panels if panel.is_later_run]
    if run_again:
        first_runs = dict.fromkeys(binding[name].start.run for name in run_again)
        yield Fact(
            "Not binding",
            f"This is a later run of {short_list(run_again)}. Only the first finished run counts, and its verdicts "
            f"stand: {short_list(list(first_runs))}.",
        )
    if bundle.pending and not report.kind.to_date:
        yield Fact(
            "Pending",
            f"No registered run has finished for {short_list(bundle.pending)}. A family of hypotheses gets its "
            "verdicts once all of its panels have run.",
        )
    elsewhere = [name for name in binding if name not in bundle.panels]
    if elsewhere:
        yield Fact("Elsewhere", f"The results of {short_list(elsewhere)} are in another bundle.")


def _excluded(report: Report) -> Iterator[Fact]:
    excluded = []
    for run in report.bundle.runs:
        for exclusion in run.exclusions:
            excluded.append(f"{exclusion.strategy or 'all'} on {exclusion.panel} ({excerpt(exclusion.reason)})")
    if excluded:
        yield Fact("Excluded", f"By a frozen rule: {short_list(excluded, 3)}.")


def _ruined(report: Report) -> Iterator[Fact]:
    """Name the accounts that lost everything, baselines first."""
    rows = sorted(report.tables.rows("ruined_accounts"), key=lambda row: row["variant"] != BASELINE)
    accounts = []
    for row in rows:
        variant = "" if row["variant"] == BASELINE else f" under {row['variant']}"
        accounts.append(f"{strategy_and_seed(row)}{variant} ({row['panel']}, {row['ruined_on']})")
    if accounts:
        yield Fact("Ruined", html('Everything was lost by {}. See <a href="#ruin">ruin</a>.', short_list(accounts, 3)))


def _causality(report: Report) -> Iterator[Fact]:
    """Name the strategies that used later dates, or may have, and say why."""
    for caution in causality.cautions(each for run in report.bundle.runs for each in run.causality.values()):
        yield Fact(caution.heading, caution.words)


def _unconfirmed_label(report: Report) -> Iterator[Fact]:
    """Name the withheld files on whose contents the evidence label rests."""
    files = dict.fromkeys(change.name for change in unconfirmed_changes(report.bundle))
    if files:
        yield Fact(
            "Label not confirmed",
            f"The ledger says that an amendment changed only the line endings of {short_list(list(files))}, which this "
            "export withholds. Hashes cannot confirm that, and any other change after the data is a deviation.",
        )


def _suspect_prices(report: Report) -> Iterator[Fact]:
    flags = [row for panel in report.panels for row in panel.rows("data_flags")]
    if flags:
        symbols = short_list([excerpt(symbol, 30) for symbol in distinct(flags, "symbol")])
        words = html('{}, in {}. See <a href="#data">the data</a>.', count(len(flags), "flag"), symbols)
        yield Fact("Suspect prices", words)


def _other_attempts(report: Report) -> Iterator[Fact]:
    """Count the ledger's runs and explorations that are not in this bundle."""
    in_bundle = attempts_in(report.bundle)
    others = [attempt for run_id, attempt in report.bundle.state.attempts.items() if run_id not in in_bundle]
    if others:
        by_noun = Counter(_attempt_noun(attempt) for attempt in others)
        counts = ", ".join(count(number, noun) for noun, number in by_noun.items())
        yield Fact(
            "Other attempts", html('The ledger also holds {}. See <a href="#timeline">the timeline</a>.', counts)
        )


def _attempt_noun(attempt: Attempt) -> str:
    """Name an attempt's kind, and whether it finished if that decides whether it binds."""
    if not attempt.kind.binds:
        return attempt.kind.noun
    if isinstance(attempt.end, Result):
        return f"finished {attempt.kind.noun}"
    return f"unfinished {attempt.kind.noun}"


def _cached(report: Report) -> Iterator[Fact]:
    """Count the fits and the tapes of Python rules that were reused from an earlier run."""
    attempts = attempts_in(report.bundle).values()
    if fits := sum(map(cached_fits, attempts)):
        words = f"{count(fits, 'fit')} came from the author's cache. A reproduction fits them afresh."
        yield Fact("Cached fits", words)
    if tapes := sum(map(cached_tapes, attempts)):
        yield Fact(
            "Cached tapes",
            f"{count(tapes, 'tape')} of target weights came from the author's cache, with the list of files that the "
            "code had opened. A reproduction calls every rule afresh.",
        )


def _left_off_the_page(report: Report) -> Iterator[Fact]:
    """Say what a large study's page has no room for."""
    brief = [panel.name for panel in report.panels[MOST_DETAILED_PANELS:]]
    if brief:
        yield Fact("Many panels", f"For {short_list(brief)}, this page has the main results, and tables/ has the rest.")
    if any(len(panel.run.strategies) > MOST_DRAWN_STRATEGIES for panel in report.panels):
        yield Fact("Many strategies", f"Figures show the protocol's first {MOST_DRAWN_STRATEGIES} on each panel.")
