"""The section on data: where the prices came from, what was missing or suspect, and whether only the past was used."""

from collections.abc import Iterator, Mapping, Sequence

from prereg.analysis.assets import assets_of
from prereg.artifacts.report.abridging import excerpt, short_list
from prereg.artifacts.report.blocks import Block, Fact, Facts, Section
from prereg.artifacts.report.cells import Row, distinct, grouped
from prereg.artifacts.report.context import Panel, Report
from prereg.artifacts.report.drawing.canvas import Key
from prereg.artifacts.report.drawing.gantt import Lane, Span, draw_gantt
from prereg.artifacts.report.drawing.palette import ORANGE, SKY
from prereg.artifacts.report.listings import Column, number_column, text_column
from prereg.artifacts.report.markup import html
from prereg.artifacts.report.wording import count, price_source
from prereg.marketdata.coverage import Coverage
from prereg.protocol.spec.frequency import SESSION
from prereg.strategies.features.names import dataset_requests

_MOST_SERIES = 30
_MOST_FILES = 20
_MOST_UNFOLDED_FLAGS = 12
_CAUSALITY = {
    "enforced": "For {}. Each decision was given no later price, and prereg, not the strategy, set when it was traded.",
    "enforced, given the declared availability": (
        "For {}. No dataset value is shown before its declared date. The runner cannot know whether that date is true."
    ),
    "established by timestamps": "For {}. Each decision has a timestamp that is dated before it was traded.",
    "spot-checked": "The Python features of {} see all the dates at once. Only the check above guards them.",
    "not established": "Nothing here shows that {} used only the past.",
    "not causal": "The fits of {} also trained on dates after those that they predict.",
}
"""What to say of each degree of causality. The `{}` takes the strategies' names."""
_CONFINEMENTS = {
    "landlock": "The code of {} ran under Linux's Landlock, which let it read only the frozen files and the libraries.",
    "python": "The code of {} ran under a guard inside Python, which misses reads by compiled code or a subprocess.",
}
_MOST_STRATEGIES = 12
_GAP_COLUMNS = (
    text_column("Symbol", "symbol"),
    number_column("Rows present", "rows_present", ",.0f"),
    number_column("Rows missing", "rows_missing", ",.0f"),
    Column("Missing dates", lambda row: excerpt(row["missing_dates"])),
)
_FLAG_COLUMNS = (
    text_column("Symbol", "symbol"),
    text_column("Kind", "kind"),
    Column("Dates", lambda row: html("<time>{}</time> to <time>{}</time>", row["first"], row["last"])),
    number_column("Sessions", "sessions", ",.0f"),
    Column("What was seen", lambda row: html('<div class="claim">{}</div>', row["detail"])),
    text_column("Frozen rule", "action"),
)


def data(report: Report) -> Section:
    """Give the facts about each panel's prices, then any gaps in them, then any data-quality flags."""
    lead = "Where the prices came from. Suspect ones are flagged and handled by a frozen rule, and never repaired."
    return Section("data", "Data and causality", lead, report.by_panel(_facts, _gaps, _flags, every_panel=True))


def _facts(panel: Panel) -> Iterator[Block]:
    facts = [
        Fact("Source", _source(panel)),
        *_datasets(panel),
        *_universe(panel),
        *_row_counts(panel),
        *_excluded(panel),
        Fact("Quality", f"{_gap_count(panel)} {_flag_count(panel)}"),
        Fact("Leakage check", _leakage_check(panel)),
        *_causality(panel),
    ]
    yield Facts(facts)


def _universe(panel: Panel) -> Iterator[Fact]:
    declared = panel.protocol.panels[panel.name]
    symbols = assets_of(panel.run, panel.notes)
    if declared.listed_symbols:
        names = short_list(symbols, _MOST_SERIES)
    else:
        names = f"Every series read that is not cash, context, a factor or a benchmark's: {short_list(symbols)}."
    yield Fact(count(len(symbols), "symbol"), names)
    if declared.eligible:
        yield Fact("Eligible", html("On each date, those for which <code>{}</code> holds.", declared.eligible))


def _source(panel: Panel) -> str:
    retrieval = panel.run.retrieval
    words = f"From {price_source(retrieval)}"
    if retrieval.files:
        words += f": {short_list([file.name for file in retrieval.files])}"
    return f"{words}."


def _datasets(panel: Panel) -> Iterator[Fact]:
    files = {read.name: read.file for read in panel.run.retrieval.datasets}
    for name, request in dataset_requests(panel.protocol, panel.name).items():
        dataset = request.dataset
        source = f"From {files[name]}" if name in files else "Simulated"
        expiry = "never expires"
        if dataset.expires_after_days is not None:
            expiry = f"expires when it is over {dataset.expires_after_days:,} days old"
        words = f"{source}: {short_list(dataset.columns)}. A value is known {dataset.available}, and {expiry}."
        yield Fact(f"Dataset {name}", words)


def _row_counts(panel: Panel) -> Iterator[Fact]:
    for row in panel.rows("panels"):
        read = html(
            "{} read, {} dropped as incomplete, {} used as history only.",
            row.quote("rows_read", ",.0f"),
            row.quote("rows_dropped", ",.0f"),
            row.quote("history_rows", ",.0f"),
        )
        yield Fact("Rows", read)
        if row["status"] != "run":
            continue
        evaluated = html(
            "{} to {}: {} {}s, of which {} are retrospective and {} prospective.",
            row.quote("first_session"),
            row.quote("last_session"),
            row.quote("evaluation_sessions", ",.0f"),
            SESSION[panel.protocol.data.frequency],
            row.quote("retrospective_sessions", ",.0f"),
            row.quote("prospective_sessions", ",.0f"),
        )
        yield Fact("Evaluated", evaluated)


def _excluded(panel: Panel) -> Iterator[Fact]:
    for exclusion in panel.run.exclusions:
        yield Fact("Excluded", f"{exclusion.strategy or 'The whole panel'}: {exclusion.reason}")


def _gap_count(panel: Panel) -> str:
    with_gaps = sum(bool(series.missing) for series in panel.notes.series)
    if not with_gaps:
        return "No series lacks a price."
    return f"{with_gaps:,} of {len(panel.notes.series):,} series lack a price on some row."


def _flag_count(panel: Panel) -> str:
    flags = len(panel.notes.flags)
    if flags == 0:
        return "No flag was raised."
    if flags == 1:
        return "1 flag was raised."
    return f"{flags:,} flags were raised."


def _leakage_check(panel: Panel) -> str:
    """Describe the run's check that features and labels stay the same when later prices are cut off."""
    check = panel.notes.leakage_check
    if check is None or not (check.expressions or check.labels or check.user_features):
        return "There was no feature or label to recompute."
    cut_dates = short_list([str(day) for day in check.cut_dates])
    checked = (
        f"{count(check.expressions, 'expression')} and {count(check.labels, 'label')} were recomputed on histories "
        f"cut at {cut_dates}"
    )
    if check.user_features:
        checked += f", and {count(check.user_features, 'Python feature')} at {count(check.user_feature_cuts, 'cut')}"
    return f"Passed. {checked}. Nothing changed. This samples dates, and is no proof."


def _causality(panel: Panel) -> Iterator[Fact]:
    for degree, template in _CAUSALITY.items():
        names = [name for name in panel.run.strategies if panel.causality(name) == degree]
        if names:
            heading = "Not causal" if degree == "not causal" else f"Causality {degree}"
            yield Fact(heading, template.format(short_list(names, _MOST_STRATEGIES)))
    for name, causality in panel.run.causality.items():
        if causality.findings.opened:
            yield Fact(f"Opened by {name}", f"{short_list(causality.findings.opened, _MOST_FILES)}.")
    for confinement, template in _CONFINEMENTS.items():
        names = [name for name, each in panel.run.causality.items() if each.findings.confinement == confinement]
        if names:
            yield Fact("Confinement", template.format(short_list(names, _MOST_STRATEGIES)))


def _gaps(panel: Panel) -> Iterator[Block]:
    """If any price is missing, draw the least complete series on a calendar, and list those with gaps."""
    every_series = panel.notes.series
    if not any(series.missing for series in every_series):
        return
    least_complete = sorted(every_series, key=lambda series: series.present)[:_MOST_SERIES]
    if len(every_series) > _MOST_SERIES:
        which = f"The {_MOST_SERIES} least complete of {len(every_series):,} series"
    else:
        which = "Every series"
    canvas = panel.canvas("Data coverage", f"{which}, over the rows read")
    canvas.legend([Key("box", SKY, "has a price"), Key("box", ORANGE, "has none")])
    draw_gantt(canvas, [_coverage_lane(series) for series in least_complete])
    yield panel.figure("coverage", canvas)

    rows = [row for row in panel.rows("data_coverage") if row.value("rows_missing")]
    yield from panel.listing("Missing prices", rows, _GAP_COLUMNS, folded=True)


def _coverage_lane(series: Coverage) -> Lane:
    spans = []
    if series.first is not None and series.last is not None:
        spans.append(Span(series.first.toordinal(), series.last.toordinal(), SKY))
    for first, last, _ in series.missing:
        spans.append(Span(first.toordinal(), last.toordinal(), ORANGE))
    return Lane(series.symbol, spans)


def _flags(panel: Panel) -> Iterator[Block]:
    """List the flags. Many are first summed up by kind, so that hundreds of one kind cannot hide one of another."""
    flags = panel.rows("data_flags")
    many = len(flags) > _MOST_UNFOLDED_FLAGS
    if many:
        by_kind = grouped(flags, "kind")
        yield from _flags_by_kind(panel, by_kind)
        flags = sorted(flags, key=lambda row: len(by_kind[row["kind"]]))  # The rarest kinds first.
    yield from panel.listing("Each data-quality flag", flags, _FLAG_COLUMNS, folded=many)


def _flags_by_kind(panel: Panel, by_kind: Mapping[str, Sequence[Row]]) -> list[Block]:
    """List the first flag of each kind, with how many there are like it and in which symbols."""
    columns = [
        text_column("Kind", "kind"),
        Column("Flags", lambda row: f"{len(by_kind[row['kind']]):,}", numeric=True),
        Column("Symbols", lambda row: short_list(distinct(by_kind[row["kind"]], "symbol"))),
        Column("The first", lambda row: f"{row['symbol']}, {row['first']}: {row['detail']}"),
        text_column("Frozen rule", "action"),
    ]
    first_of_each = [rows[0] for rows in by_kind.values()]
    return panel.listing("Data-quality flags, by kind", first_of_each, columns)


SECTIONS = {140: data}
