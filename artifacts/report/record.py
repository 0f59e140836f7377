"""The record behind the numbers: data, deviations, the plan, the timeline, hashes and limits."""

from collections.abc import Iterator, Sequence

from markupsafe import Markup

from prereg.artifacts.bundle.contents import Bundle
from prereg.artifacts.report import charts
from prereg.artifacts.report.blocks import (
    MOST_ROWS,
    Block,
    Column,
    Facts,
    Heading,
    Listing,
    Note,
    Panel,
    Section,
    Verbatim,
    Words,
    badge,
    breakable,
    by_panel,
    html,
    listing,
)
from prereg.artifacts.report.canvas import ORANGE, SKY
from prereg.artifacts.report.cells import Row, Tables, grouped
from prereg.artifacts.report.learning import TAPE
from prereg.artifacts.report.overview import excerpt
from prereg.artifacts.report.scales import day_of
from prereg.artifacts.report.wording import LIMITS, ORIGINS, count, moment, some
from prereg.artifacts.timeline import timeline as moments
from prereg.protocol.folder import PROSE, sha256

_FEW_FLAGS = 12
_MOST_SERIES = 30
_MOST_DEVIATIONS = 500
_MOST_MOMENTS = 300
_LONGEST_PROSE = 30_000
_FLAGS = (
    Column("Symbol", "symbol"),
    Column("Kind", "kind"),
    Column("Dates", lambda row: html("<time>{}</time> to <time>{}</time>", row["first"], row["last"])),
    Column("Sessions", "sessions", ",.0f"),
    Column("What was seen", lambda row: html('<div class="claim">{}</div>', row["detail"])),
    Column("Frozen rule", "action"),
)
_CAUSALITY = {
    "enforced": "For {}. Expressions and Python rules are given no later row, and the runner owns the execution lag.",
    "spot-checked": "The Python features of {} see all the dates at once. Only the check above guards them.",
    "not established": "The weights of {} were made elsewhere. Nothing here shows that they used only the past.",
    "not causal": "The fits of {} also trained on dates after those that they predict.",
}


def data(bundle: Bundle, panels: Sequence[Panel]) -> Section:
    """Where the prices came from, what they covered, and what was suspect."""

    def parts(panel: Panel) -> Iterator[Block]:
        yield Facts([*_source(panel), *_rows(panel), ("Leakage check", _leakage(bundle, panel)), *_causality(panel)])
        yield from _coverage(bundle, panel)
        yield from _flags(panel)

    lead = "The bundle holds no prices. Suspect ones are flagged and handled by a frozen rule, and never repaired."
    return Section("data", "Data and causality", lead, by_panel(panels, parts))


def _source(panel: Panel) -> Iterator[tuple[str, Words]]:
    retrieval, symbols = panel.run.retrieval, panel.protocol.panels[panel.name].symbols
    files = f": {some([file.name for file in retrieval.files])}" if retrieval.files else ""
    stand_in = ", in place of the registered source" * retrieval.stand_in
    yield "Source", f"From {ORIGINS[retrieval.origin]}{stand_in}{files}."
    yield count(len(symbols), "symbol"), some(symbols, 30)


def _rows(panel: Panel) -> Iterator[tuple[str, Words]]:
    for row in panel.rows("panels"):
        rows = (row.quote(column, ",.0f") for column in ("rows_read", "rows_dropped", "history_rows"))
        yield "Rows", html("{} read, {} dropped as incomplete, {} used as history only.", *rows)
        if row["status"] == "run":
            counts = (row.quote(f"{kind}_sessions", ",.0f") for kind in ("evaluation", "retrospective", "prospective"))
            words = "{} to {}: {} sessions, of which {} are retrospective and {} prospective."
            yield "Evaluated", html(words, row.quote("first_session"), row.quote("last_session"), *counts)
    for exclusion in panel.run.attempt.exclusions:
        if exclusion.panel == panel.name:
            yield "Excluded", f"{exclusion.strategy or 'The whole panel'}: {exclusion.reason}"
    rows_of = panel.rows("data_coverage")
    gaps, flags = sum(bool(row.value("rows_missing")) for row in rows_of), len(panel.rows("data_flags"))
    coverage = f"{gaps:,} of {len(rows_of):,} series lack a price on some row" if gaps else "No series lacks a price"
    yield (
        "Quality",
        f"{coverage}. {count(flags, 'flag') if flags else 'No flag'} {'were' if flags > 1 else 'was'} raised.",
    )


def _flags(panel: Panel) -> Iterator[Block]:
    """Many flags are summed up first, so that hundreds of one kind cannot hide one of another."""
    flags = panel.rows("data_flags")
    if many := len(flags) > _FEW_FLAGS:
        kinds = grouped(flags, "kind")
        columns = [
            Column("Kind", "kind"),
            Column("Flags", lambda row: f"{len(kinds[row['kind']]):,}", ",.0f"),
            Column("Symbols", lambda row: some(list(grouped(kinds[row["kind"]], "symbol")))),
            Column("The first", lambda row: f"{row['symbol']}, {row['first']}: {row['detail']}"),
            Column("Frozen rule", "action"),
        ]
        yield from panel.listing(
            "Data-quality flags, by kind", "data_flags", columns, [own[0] for own in kinds.values()]
        )
        flags = sorted(flags, key=lambda row: len(kinds[row["kind"]]))
    yield from panel.listing("Each data-quality flag", "data_flags", _FLAGS, flags, folded=many)


def _leakage(bundle: Bundle, panel: Panel) -> str:
    check = bundle.panels[panel.name].notes.leakage_check
    if check is None or not (check.expressions or check.labels or check.user_features):
        return "There was no feature or label to recompute."
    own = f", and {count(check.user_features, 'Python feature')} at {count(check.user_feature_cuts, 'cut')}"
    return (
        f"Passed. {count(check.expressions, 'expression')} and {count(check.labels, 'label')} were recomputed on "
        f"histories cut at {some([str(day) for day in check.cut_dates])}{own * bool(check.user_features)}. "
        "Nothing changed. This samples dates, and is no proof."
    )


def _causality(panel: Panel) -> Iterator[tuple[str, Words]]:
    for kind, words in _CAUSALITY.items():
        if names := [name for name in panel.run.strategies if panel.protocol.causality(name) == kind]:
            yield "Not causal" if kind == "not causal" else f"Causality {kind}", words.format(some(names, 12))


def _coverage(bundle: Bundle, panel: Panel) -> Iterator[Block]:
    every = bundle.panels[panel.name].notes.series
    if not any(series.missing for series in every):
        return
    drawn = sorted(every, key=lambda series: series.present)[:_MOST_SERIES]
    rows = [
        (
            series.symbol,
            [
                (day_of(str(series.first)), day_of(str(series.last)), SKY),
                *((first.toordinal(), last.toordinal(), ORANGE) for first, last, _ in series.missing),
            ],
        )
        for series in drawn
    ]
    which = f"The {len(drawn)} least complete of {len(every):,} series" if every[_MOST_SERIES:] else "Every series"
    canvas = panel.canvas("Data coverage", f"{which}, over the rows read")
    canvas.legend([("box", SKY, "has a price"), ("box", ORANGE, "has none")])
    charts.timeline(canvas, rows)
    yield panel.figure("coverage", canvas)
    columns = [
        Column("Symbol", "symbol"),
        Column("Rows present", "rows_present", ",.0f"),
        Column("Rows missing", "rows_missing", ",.0f"),
        Column("Missing dates", lambda row: excerpt(row["missing_dates"])),
    ]
    gaps = [row for row in panel.rows("data_coverage") if row.value("rows_missing")]
    yield from panel.listing("Missing prices", "data_coverage", columns, gaps, folded=True)


def deviations(bundle: Bundle, tables: Tables) -> Section:
    """What changed, why and when."""

    def what(row: Row) -> Words:
        where = f" on {row['panel']}" if row["panel"] else ""
        return html("{}<small>{}{}</small>", breakable(row["what"]), row["kind"].replace("_", " "), where)

    def prose(column: str) -> Column:
        heading = {"reason": "Why"}.get(column, column.capitalize())
        return Column(heading, lambda row: html('<div class="prose">{}</div>', excerpt(row[column], 2_000)))

    when = Column("When", lambda row: html("<b>{}</b><small><time>{}</time></small>", row.quote("timing"), row["time"]))
    columns = [Column("What", what), prose("before"), prose("after"), prose("reason"), when]
    rows = tables.rows("deviations")
    blocks = listing(
        "Each departure from the first plan", bundle.evidence, "deviations", rows, columns, most=_MOST_DEVIATIONS
    )
    lead = (
        "The ledger writes these, and their timing, by itself. The label becomes deviated if a parameter or code is "
        "amended after any price was read, a file stands in for the provider, or the prices differ from the first ones."
    )
    return Section("deviations", "Deviations", lead, blocks or [Note("There are none.")], wordy=True)


def plan(bundle: Bundle) -> Section:
    """The design, and the author's own words."""
    protocol = bundle.plan.protocol
    rules, execution = protocol.uncertainty, protocol.execution
    shorts = (
        "no shorts"
        if isinstance(execution.shorts, str)
        else f"shorts at {execution.shorts.borrow_bps_per_year:g} bp a year"
    )
    step = getattr(protocol.schedule, "sessions", None)
    facts: list[tuple[str, Words]] = [
        ("Already seen", html("<q>{}</q>", protocol.disclosure.already_seen)),
        (
            "Trials",
            f"{protocol.disclosure.prior_trials:,} declared before the freeze, and "
            f"{bundle.runs[-1].trials - protocol.disclosure.prior_trials:,} in the ledger up to this run.",
        ),
        (
            "Strategies",
            some([f"{name} ({s.kind})" if name != s.kind else name for name, s in protocol.strategies.items()], 40),
        ),
        (
            "Trading",
            f"Decided {f'every {step} sessions' if step else protocol.schedule.kind}; filled "
            f"{execution.fill.replace('_', ' ').replace('next', 'at the next')}; {execution.cost_bps:g} bp on buys "
            f"plus sells; gross exposure at most {execution.max_gross:g}; {shorts}.",
        ),
        (
            "Bootstrap",
            f"{rules.draws:,} joint draws of circular blocks of {rules.block_sessions} sessions, seed {rules.seed}.",
        ),
        ("Publication rights", html("<q>{}</q>", protocol.data.publication_rights)),
    ]
    text = bundle.plan.files.get(PROSE, b"").decode("utf-8-sig", errors="replace").replace("\r\n", "\n")
    lead = html(
        "The protocol as run, in short. Every value is in <code>{}</code>.",
        "explored-protocol.json" if bundle.runs[-1].attempt.exploratory else "study/protocol.json",
    )
    return Section("plan", "The plan", lead, [Facts(facts), Heading(PROSE), Verbatim(excerpt(text, _LONGEST_PROSE))])


def timeline(bundle: Bundle) -> Section:
    """The ledger in words."""
    every = list(moments(bundle.state))
    # Retries and refusals can be many, and must not crowd out a freeze or a result.
    kept = sorted(every, key=lambda m: (m.kind in ("request", "refusal", "retrieval"), m.number))[:_MOST_MOMENTS]
    rows = [
        (
            str(m.number),
            html("<time>{}</time>", moment(m.time)),
            m.kind,
            html('<div class="prose">{}</div>', excerpt(m.text, 2_000)),
        )
        for m in sorted(kept, key=lambda m: m.number)
    ]
    headings = [("Entry", True), ("Time", False), ("Event", False), ("What happened", False)]
    table = Listing("The ledger", bundle.evidence, "study/ledger.jsonl", headings, rows, len(every) - len(kept))
    lead = (
        "Every freeze, refusal, start and result, up to this bundle. Cached fits and successful requests are left out."
    )
    return Section("timeline", "Timeline", lead, [table], wordy=True)


def hashes(bundle: Bundle, panels: Sequence[Panel]) -> Section:
    """What to compare with a published registration."""

    def code(digest: str) -> Markup:
        return html('<code class="hash">{}</code>', digest)

    facts = [("Protocol as run", code(bundle.plan.protocol_sha256))]
    for version in bundle.versions[-MOST_ROWS:]:
        if len(bundle.versions) > 1 or version.lock.protocol_sha256 != bundle.plan.protocol_sha256:
            facts.append((f"Protocol, version {version.lock.version}", code(version.lock.protocol_sha256)))
        facts.append((f"Lock, version {version.lock.version}", code(sha256(version.lock_content))))
    facts += [(name, code(sha256(content))) for name, content in list(bundle.plan.code.files.items())[:MOST_ROWS]]
    facts.append(("Ledger's head", code(bundle.state.ledger.head)))
    commits = dict.fromkeys(run.attempt.start.git_commit for run in bundle.runs)
    facts += [("Git commit of the freeze", code(commit)) for commit in commits if commit]
    for run in bundle.runs:
        words = code(run.retrieval.input_sha256), run.attempt.start.run, badge(run.evidence)
        facts.append((f"Prices of {run.name}", html("{}<small>run {} {}</small>", *words)))
    columns = [
        TAPE,
        Column("Decisions", "decision_count", ",.0f"),
        Column("Causality", "causality"),
        Column("SHA-256", lambda row: code(row["sha256"])),
    ]
    tapes = [b for p in panels for b in p.listing(f"Target tapes of {p.name}", "target_tapes", columns, folded=True)]
    lead = "SHA-256, as sha256sum prints it. Compare the protocol's with one that was published before the run."
    return Section("hashes", "Hashes", lead, [Facts(facts), *tapes])


def limits() -> Section:
    """What no bundle can show."""
    check = html(
        "To check this bundle, run <code>prereg audit BUNDLE</code>, then <code>prereg reproduce BUNDLE</code>. Do not "
        "take this page on trust: <code>prereg audit BUNDLE --report FILE</code> draws it afresh from checked tables."
    )
    blocks = [*(Note(html("<b>{}</b> {}", *limit)) for limit in LIMITS), Note(check)]
    return Section("limits", "What this does not prove", "", blocks)
