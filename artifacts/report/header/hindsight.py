"""Whether a study's sessions came before its freeze (retrospective), after it (prospective), or from no market."""

from collections.abc import Iterator, Sequence
from typing import Literal

from markupsafe import Markup

from prereg.analysis.tables.development import development
from prereg.artifacts.report.blocks import Fact
from prereg.artifacts.report.cells import Row
from prereg.artifacts.report.context import Report
from prereg.artifacts.report.header.development import is_holdout
from prereg.artifacts.report.markup import html

Timing = Literal["simulated", "retrospective", "holdout not confirmed", "holdout", "partly prospective", "prospective"]

TIMING_MEANINGS: dict[Timing, str] = {
    "simulated": "No session here is from a market.",
    "retrospective": "The plan could have been written with these prices in view.",
    "holdout not confirmed": "The ledger shows no trial on these dates, but a trial's code opened data of its own.",
    "holdout": "The data existed before the freeze, and the ledger shows no earlier trial on these dates.",
    "partly prospective": "Only some sessions came after the freeze, as the ledger dates it. The results pool them.",
    "prospective": "Every session came after the freeze, as the ledger dates it.",
}

_MOST_SESSION_COUNTS = 4


def timing_of(report: Report) -> Timing:
    """Return how a bundle's sessions stand to its freeze."""
    if not any(run.has_market_prices for run in report.bundle.runs):
        return "simulated"
    panels = report.tables.rows("panels", status="run")
    if any(row.value("prospective_sessions") for row in panels):
        return "partly prospective" if any(row.value("retrospective_sessions") for row in panels) else "prospective"
    if not is_holdout(report):
        return "retrospective"
    opened_data = any(row.value("trials_that_opened_data") for row in report.tables.rows(development.name))
    return "holdout not confirmed" if opened_data else "holdout"


def hindsight(report: Report) -> Iterator[Fact]:
    """Say so on the first screen, unless the bundle's release did not count the two kinds of session."""
    timing = timing_of(report)
    if timing == "simulated":
        yield Fact("Simulated", TIMING_MEANINGS[timing])
        return
    rows = report.tables.rows("panels", status="run")
    if not rows or not rows[0].has("prospective_sessions", "retrospective_sessions"):
        return
    if timing == "prospective":
        yield Fact("Prospective", _session_counts(rows))
    elif timing == "partly prospective":
        yield Fact("Partly prospective", _session_counts(rows) + " The results pool both kinds.")
    elif timing == "retrospective":
        reason = "All of this data existed before the plan was frozen."
        if not report.kind.is_registered:
            reason = f"Nothing in this {report.kind.noun} counts as prospective."
        yield Fact("Retrospective", f"{reason} {TIMING_MEANINGS[timing]}")
    else:
        yield Fact("Past data", "All of this data existed before the plan was frozen, so none of it is prospective.")


def _session_counts(rows: Sequence[Row]) -> Markup:
    """Count each panel's sessions of both kinds, from its row of the table `panels`."""
    words = Markup()
    for row in rows[:_MOST_SESSION_COUNTS]:
        words += html(
            "{} has {} prospective sessions and {} retrospective ones. ",
            row["panel"],
            row.quote("prospective_sessions", ",.0f"),
            row.quote("retrospective_sessions", ",.0f"),
        )
    words += "A session is prospective if it came after the freeze, and after any amendment that could change a number."
    return words
