"""The sections on the plan itself: its design and prose, the hashes that identify it, and what it cannot prove."""

from collections.abc import Iterator

from markupsafe import Markup

from prereg.artifacts.bundle.contents import Bundle
from prereg.artifacts.report import cost_wording
from prereg.artifacts.report.abridging import excerpt, short_list
from prereg.artifacts.report.blocks import Block, Fact, Facts, Heading, Note, Section, Verbatim
from prereg.artifacts.report.context import Report, disclosures
from prereg.artifacts.report.listings import MOST_ROWS, STRATEGY_AND_SEED, Column, number_column, text_column
from prereg.artifacts.report.markup import badge, html
from prereg.artifacts.report.timing import decisions_and_fill
from prereg.artifacts.report.wording import LIMITS
from prereg.protocol.folder import PROSE, sha256
from prereg.protocol.spec.document import Protocol
from prereg.protocol.spec.execution import Shorts
from prereg.protocol.spec.frequency import count_of_sessions

_LONGEST_PROSE = 30_000
_MOST_STRATEGIES = 40


def plan(report: Report) -> Section:
    """Sum up the protocol as it was run, and show the author's prose."""
    bundle = report.bundle
    protocol = bundle.plan.protocol
    protocol_file = "explored-protocol.json" if report.kind.changes_settings else "study/protocol.json"
    lead = html("The protocol as run, in short. Every value is in <code>{}</code>.", protocol_file)
    facts = [
        *_already_seen(bundle),
        Fact("Trials", _trials(bundle)),
        Fact("Strategies", _strategies(protocol)),
        Fact("Trading", _trading(protocol)),
        Fact("Bootstrap", _bootstrap(protocol)),
        Fact("Publication rights", html("<q>{}</q>", protocol.data.publication_rights)),
    ]
    prose = bundle.plan.files.get(PROSE, b"").decode("utf-8-sig", errors="replace").replace("\r\n", "\n")
    return Section("plan", "The plan", lead, [Facts(facts), Heading(PROSE), Verbatim(excerpt(prose, _LONGEST_PROSE))])


def _already_seen(bundle: Bundle) -> list[Fact]:
    first, latest = disclosures(bundle)
    facts = [Fact("Already seen", html("<q>{}</q>", first.already_seen))]
    if latest.already_seen != first.already_seen:
        facts.append(Fact("Addendum, after the data", html("<q>{}</q>", latest.already_seen)))
    return facts


def _trials(bundle: Bundle) -> str:
    declared = bundle.plan.protocol.disclosure.prior_trials
    in_ledger = bundle.state.trials(up_to_run=bundle.runs[-1].attempt.start.run)
    return f"{in_ledger:,} in the ledger, up to and including this run. The author declares {declared:,} more."


def _strategies(protocol: Protocol) -> str:
    names = []
    for name, strategy in protocol.strategies.items():
        details: list[str] = [] if name == strategy.kind else [strategy.kind]
        if strategy.specifications:
            details.append(f"a grid of {len(strategy.specifications.all):,}")
        names.append(f"{name} ({', '.join(details)})" if details else name)
    return short_list(names, _MOST_STRATEGIES)


def _trading(protocol: Protocol) -> str:
    execution = protocol.execution
    shorts = "no shorts"
    if isinstance(execution.shorts, Shorts):
        shorts = f"shorts at {execution.shorts.borrow_bps_per_year:g} bp a year"
    financing = ""
    if execution.financing_bps_per_year is not None:
        financing = f"; borrowed cash at the cash return plus {execution.financing_bps_per_year:g} bp a year"
    elif execution.max_gross > 1:
        financing = "; any borrowed cash at the cash return"
    trading = f"{cost_wording.rate(execution.cost_bps)} on buys plus sells{cost_wording.and_impact(execution)}"
    return (
        f"{decisions_and_fill(protocol)}; {trading}; "
        f"gross exposure at most {execution.max_gross:g}; {shorts}{financing}."
    )


def _bootstrap(protocol: Protocol) -> str:
    bootstrap = protocol.uncertainty
    blocks = f"circular blocks of {count_of_sessions(bootstrap.block_sessions, protocol.data.frequency)}"
    draws = f"{bootstrap.draws:,} joint draws of {blocks}, seed {bootstrap.seed}."
    return f"{draws} The tables' intervals are {bootstrap.intervals}."


def hashes(report: Report) -> Section:
    """List the hashes that a reader can compare with a published registration."""
    lead = "SHA-256, as sha256sum prints it. Compare the protocol's with one that was published before the run."
    blocks: list[Block] = [Facts([*_plan_hashes(report.bundle), *_run_hashes(report.bundle)])]
    tape_columns = [
        STRATEGY_AND_SEED,
        number_column("Decisions", "decision_count", ",.0f"),
        text_column("Causality", "causality"),
        Column("SHA-256", lambda row: _digest(row["sha256"])),
    ]
    for panel in report.detailed_panels:
        title = f"Tapes (target weights) of {panel.name}"
        blocks += panel.listing(title, panel.rows("target_tapes"), tape_columns, folded=True)
    return Section("hashes", "Hashes", lead, blocks)


def _plan_hashes(bundle: Bundle) -> Iterator[Fact]:
    """Yield the hashes of the protocol, of each frozen version, and of the author's code."""
    yield Fact("Protocol as run", _digest(bundle.plan.protocol_sha256))
    for version in bundle.versions[-MOST_ROWS:]:
        lock = version.lock
        if len(bundle.versions) > 1 or lock.protocol_sha256 != bundle.plan.protocol_sha256:
            yield Fact(f"Protocol, version {lock.version}", _digest(lock.protocol_sha256))
        yield Fact(f"Lock, version {lock.version}", _digest(sha256(version.lock_content)))
    for name, digest in list(bundle.plan.code_hashes.items())[:MOST_ROWS]:
        yield Fact(f"{name} (withheld)" if name in bundle.plan.withheld else name, _digest(digest))


def _run_hashes(bundle: Bundle) -> Iterator[Fact]:
    """Yield the hashes of the ledger, of the freeze's commit, and of each panel's prices."""
    yield Fact("Ledger's head", _digest(bundle.state.ledger.head))
    for commit in dict.fromkeys(run.attempt.start.git_commit for run in bundle.runs):
        if commit:
            yield Fact("Git commit of the freeze", _digest(commit))
    for run in bundle.runs:
        prices = _digest(run.retrieval.input_sha256)
        words = html("{}<small>run {} {}</small>", prices, run.attempt.start.run, badge(run.evidence))
        yield Fact(f"Prices of {run.name}", words)


def _digest(digest: str) -> Markup:
    return html('<code class="hash">{}</code>', digest)


def limits(report: Report) -> Section:
    """Say what no bundle can show, and how to check this one. It is the same for every report."""
    blocks = [Note(html("<b>{}</b> {}", limit.claim, limit.reason)) for limit in LIMITS]
    how_to_check = Markup(
        "To check this bundle, run <code>prereg audit BUNDLE</code>, then <code>prereg reproduce BUNDLE</code>. Do not "
        "take this page on trust: <code>prereg audit BUNDLE --report FILE</code> draws it afresh from the bundle's "
        "tables. If that audit is headed <q>partly checked</q>, it could not recompute them all."
    )
    return Section("limits", "What this does not prove", "", [*blocks, Note(how_to_check)])


SECTIONS = {160: plan, 180: hashes, 190: limits}
