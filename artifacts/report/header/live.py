"""What leads a live study's first screen: how many decisions were on time, and the evidence so far."""

from collections import Counter
from collections.abc import Iterator, Sequence

from markupsafe import Markup

from prereg.artifacts.report.abridging import short_list
from prereg.artifacts.report.blocks import Fact
from prereg.artifacts.report.cells import Row, distinct, grouped
from prereg.artifacts.report.context import Report
from prereg.artifacts.report.listings import strategy_and_seed
from prereg.artifacts.report.markup import breakable, html
from prereg.artifacts.report.wording import count
from prereg.protocol.ledger.openings import commitments_in
from prereg.strategies.live.decisions import FAULTS

ALWAYS_COUNTED = ("on_time", "late", "missing")
_COUNTED_IF_ANY = ("unstamped", "unscheduled", "pending")
_MOST_NAMED = 3


def has_live_record(report: Report) -> bool:
    """Return whether any decision was owed or committed."""
    return bool(report.tables.rows("commitments"))


def status_counts(decisions: Sequence[Row]) -> str:
    """Count rows of `commitments`, as in `22 on time, 1 late, 0 missing`."""
    counts = Counter(row["status"] for row in decisions)
    shown = [*ALWAYS_COUNTED, *(status for status in _COUNTED_IF_ANY if counts[status])]
    return ", ".join(f"{counts[status]:,} {status.replace('_', ' ')}" for status in shown)


def live_facts(report: Report) -> Iterator[Fact]:
    """Yield the counts of decisions, then what else a reader of them needs."""
    if not has_live_record(report):
        return
    decisions = report.tables.rows("commitments")
    yield Fact("Live record", status_counts(decisions))
    yield from _not_on_time(decisions)
    yield from _not_shown(report, decisions)
    yield from _other_weights(report)
    yield from _since_the_freeze(report)
    yield from _evidence(report)
    yield _what_stamps_show(report)


def _what_stamps_show(report: Report) -> Fact:
    """Name the calendar, since one that closes later than the assets' own market would pass late decisions."""
    named = (plan.protocol.data.calendar for plan in report.bundle.frozen_plans)
    calendars = " and ".join(dict.fromkeys(filter(None, named)))
    return Fact(
        "Stamps",
        f"A decision is on time if a timestamp token is dated before its fill, by the hours of {calendars}. Only an "
        "audit with --tsa-root checks who signed it. Stamps cannot exclude a parallel record, even a copy of this "
        "ledger with other decisions. Only commitments that you were sent before their fills can.",
    )


def _not_on_time(decisions: Sequence[Row]) -> Iterator[Fact]:
    """Name the strategies and the first sessions of each kind of fault."""
    by_status = grouped(decisions, "status")
    for status in FAULTS:
        parts = []
        for strategy, rows in grouped(by_status.get(status, ()), "strategy").items():
            parts.append(f"{strategy} ({short_list(distinct(rows, 'session'), _MOST_NAMED)})")
        if parts:
            yield Fact(status.capitalize(), f"{short_list(parts, _MOST_NAMED)}.")


def _not_shown(report: Report, decisions: Sequence[Row]) -> Iterator[Fact]:
    sealed = sum(row["revealed"] == "no" for row in decisions)
    if sealed:
        yield Fact("Not revealed", f"{count(sealed, 'commitment')}. Nothing shows what weights were committed there.")
    bundle = report.bundle
    elsewhere = [each.panel for each in commitments_in(bundle.state.ledger) if each.panel not in bundle.panels]
    if elsewhere:
        panels = short_list(list(dict.fromkeys(elsewhere)), _MOST_NAMED)
        yield Fact("Not counted", f"The ledger has {count(len(elsewhere), 'commitment')} on other panels: {panels}.")


def _other_weights(report: Report) -> Iterator[Fact]:
    """Give both total returns of each frozen rule whose commitments differ from its tape."""
    committed = report.tables.rows("committed_accounts", account="committed")
    by_rule = report.tables.rows("committed_accounts", account="rule")
    for as_committed, rule in list(zip(committed, by_rule, strict=False))[:_MOST_NAMED]:
        words = html(
            "On these prices {} gives other weights than were committed. Its total return on {} is {}, and {} as "
            "committed. Verdicts rest on the rule.",
            breakable(strategy_and_seed(rule)),
            breakable(rule["panel"]),
            rule.quote("total_return", ".2%"),
            as_committed.quote("total_return", ".2%"),
        )
        yield Fact("Other weights", words)
    yield from _the_rest("Other weights", committed)


def _since_the_freeze(report: Report) -> Iterator[Fact]:
    """Give the prospective returns alone, if the other figures pool them with retrospective ones."""
    rows = report.tables.rows("prospective_results", part="prospective")
    for row in rows[:_MOST_NAMED]:
        words = html(
            "{} returned {} in the {} prospective sessions of {}.",
            breakable(strategy_and_seed(row)),
            row.quote("total_return", ".2%"),
            row.quote("sessions", ",.0f"),
            breakable(row["panel"]),
        )
        yield Fact("Since the freeze", words)
    yield from _the_rest("Since the freeze", rows)


def _the_rest(heading: str, rows: Sequence[Row]) -> Iterator[Fact]:
    if len(rows) > _MOST_NAMED:
        yield Fact(heading, f"tables/{rows[0].table}.csv has {len(rows) - _MOST_NAMED:,} more.")


def _evidence(report: Report) -> Iterator[Fact]:
    """Set each sequential hypothesis's latest e-value against its threshold."""
    tests = report.tables.rows("sequential_tests")
    for test in tests[:_MOST_NAMED]:
        blocks = report.tables.rows("sequential_evidence", hypothesis=test["hypothesis"])
        threshold = test.quote("threshold", "g")
        words = html(
            "{}: {}, against a threshold of {}.", breakable(test["hypothesis"]), _so_far(test, blocks), threshold
        )
        yield Fact("Evidence so far", words)
    yield from _the_rest("Evidence so far", tests)


def _so_far(test: Row, blocks: Sequence[Row]) -> Markup:
    if not blocks:
        return Markup("no whole block yet")
    last = blocks[-1]
    columns = {"greater": ["e_value_above"], "less": ["e_value_below"]}.get(
        test["side"], ["e_value_above", "e_value_below"]
    )
    column = max(columns, key=lambda each: last.value(each) or 0)
    highest = max(blocks, key=lambda block: block.value(column) or 0)
    words = html("an e-value of {}", last.quote(column, ",.2f"))
    if highest is not last:
        words += html(" (at its highest {})", highest.quote(column, ",.2f"))
    words += f" after {count(len(blocks), 'block')}"
    retrospective = sum(bool(block.value("retrospective_sessions")) for block in blocks)
    if retrospective:
        words += f", {retrospective:,} of them with retrospective sessions"
    return words
