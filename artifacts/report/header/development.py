"""What the first screen says of the trials and the looks that came before a registered run."""

from collections.abc import Iterator, Sequence

from markupsafe import Markup

from prereg.analysis.tables.development import HOLDOUT, development
from prereg.artifacts.report.abridging import short_list
from prereg.artifacts.report.blocks import Fact
from prereg.artifacts.report.cells import Row
from prereg.artifacts.report.context import Report
from prereg.artifacts.report.markup import breakable, html
from prereg.artifacts.report.wording import count, utc_time
from prereg.protocol.ledger.events import Result

_MOST_STRATEGIES = 3
_MOST_LOOKS = 3


def account_of_trials(report: Report) -> Iterator[Fact]:
    """Say how many trials came first and on which dates, whether the window is a holdout, and how the choice fared."""
    rows = report.tables.rows(development.name)
    if rows:
        latest = max(rows, key=lambda row: (row["evaluation_window"] != HOLDOUT, row.value("development_trials") or 0))
        yield Fact(_heading(report, latest), _trials_and_window(report, latest))
        yield Fact("Chosen trial", _chosen_trials(report, rows))
    yield from _earlier_looks(report)


def is_holdout(report: Report) -> bool:
    """Whether the study had trials, and every panel's evaluation window was left unread until its run."""
    return {row["evaluation_window"] for row in report.tables.rows(development.name)} == {HOLDOUT}


def _heading(report: Report, row: Row) -> str:
    if not is_holdout(report):
        return "No holdout"
    if _is_wholly_prospective(report):
        return "Development"
    return "Holdout not confirmed" if row.value("trials_that_opened_data") else "Holdout"


def _trials_and_window(report: Report, row: Row) -> Markup:
    words = html(
        "{} {} came first, on {} to {}{}. ",
        row.quote("development_trials", ",.0f"),
        "trial" if row.value("development_trials") == 1 else "trials",
        row.quote("development_start"),
        row.quote("development_end"),
        _exceptions(row),
    )
    if row["evaluation_window"] == HOLDOUT:
        if _is_wholly_prospective(report):
            return words + "The evaluation window began after the plan was frozen."
        words += html("A run first read the evaluation window at {}, with the plan frozen.", row.quote("first_read"))
        # One token trial earns a holdout, so a holdout must keep the warning that a study with no trials gets.
        return words + " The plan could still have been written with these prices in view."
    return words + html(
        "The plan was made, or could be changed, after dates in the evaluation window had been seen. So this run is "
        "retrospective, and every trial counts against it. A run first read the window at {}.",
        row.quote("first_read"),
    )


def _is_wholly_prospective(report: Report) -> bool:
    return all(row.value("retrospective_sessions") == 0 for row in report.tables.rows("panels", status="run"))


def _exceptions(row: Row) -> Markup:
    """Count the trials that failed, were deleted, or may have read past those dates."""
    words = Markup()
    if row.value("failed_trials"):
        words += html("; {} failed", row.quote("failed_trials", ",.0f"))
    if row.value("missing_trials"):
        words += html("; the records of at least {} were deleted", row.quote("missing_trials", ",.0f"))
    if row.value("trials_that_opened_data"):
        words += html(
            "; the code of {} had a file of data, which may hold later dates",
            row.quote("trials_that_opened_data", ",.0f"),
        )
    return words


def _chosen_trials(report: Report, rows: Sequence[Row]) -> Markup:
    """Give the first strategies' figures in development, beside those of this run."""
    several_panels = len(report.panels) > 1
    holdout = "since the freeze" if _is_wholly_prospective(report) else "on the holdout"
    sentences = []
    for row in rows[:_MOST_STRATEGIES]:
        name = breakable(f"{row['strategy']} on {row['panel']}" if several_panels else row["strategy"])
        if not row.is_filled("chosen_trial"):
            sentences.append(html("No trial had the frozen design of {}.", name))
            continue
        sentence = html(
            "{} is trial {}: Sharpe ratio <b>{}</b> in development and <b>{}</b> {}; mean return {} and {}.",
            name,
            row.quote("chosen_trial", ".0f"),
            row.quote("development_cash_excess_sharpe", ".2f"),
            row.quote("cash_excess_sharpe", ".2f"),
            holdout if row["evaluation_window"] == HOLDOUT else "here",
            row.quote("development_annualized_arithmetic_return", ".1%"),
            row.quote("annualized_arithmetic_return", ".1%"),
        )
        sentences.append(sentence)
    if len(rows) > _MOST_STRATEGIES:
        sentences.append(html("tables/development.csv has {} more.", len(rows) - _MOST_STRATEGIES))
    return Markup(" ").join(sentences)


def _earlier_looks(report: Report) -> Iterator[Fact]:
    """Name the explorations and the unfinished runs that read the evaluation window before a registered run."""
    attempts = report.bundle.state.attempts
    looks: dict[str, str] = {}
    for run in report.bundle.runs:
        if not run.attempt.kind.is_registered:
            continue
        for look in run.attempt.before.looks:
            earlier = attempts[look.run]
            has_its_own_result = earlier.kind.is_registered and isinstance(earlier.end, Result)
            if earlier.start.dates and not has_its_own_result:
                looks.setdefault(look.run, f"{look.run} at {utc_time(look.time)}")
    if looks:
        named = short_list(list(looks.values()), _MOST_LOOKS)
        yield Fact(
            "Looked first", f"The evaluation window was read {count(len(looks), 'time')} before this run: {named}."
        )
