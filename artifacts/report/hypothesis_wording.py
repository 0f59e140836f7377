"""Says in words what a hypothesis claims. The report, the audit, a paper's tables and the plan all ask here."""

from prereg.analysis.looks import WITHDRAWN_NOTE
from prereg.artifacts.report.cells import UNDEFINED, Row
from prereg.artifacts.report.markup import Words, html
from prereg.artifacts.report.wording import in_units, metric_name
from prereg.protocol.spec.tests import TEST_RULES, TestRules

HOW_TO_READ = (
    "Each estimate is a difference: the figure that is tested, less the one that it is compared with. Hypotheses are "
    "tested in families. An adjusted p-value allows for the others in its family, so that the chance of any false "
    "support among them is at most the family's level. Inconclusive does not mean that there is no effect."
)
NEGLIGIBLE = "Negligible means that the effect was shown to fall short of its margin, the smallest worth having."
UNITS = {
    "return": "A mean return is net of costs, and includes interest on cash.",
    "sharpe": "A Sharpe ratio is annual, net of costs, and in excess of cash.",
    "alpha": "An alpha is net of costs.",
    "volatility": "Volatility is annual.",
    "expected_shortfall": "An expected shortfall is a mean loss in one session.",
    "slope": "A slope is in return from one decision to the next, as a fraction, for each unit of its regressor.",
    "trade_sharpe": "The Sharpe ratio of trades is their mean net return over its standard deviation, not annualised.",
    "ic": "The IC is a date's rank correlation between predictions and outcomes.",
}
"""What a reader needs to know about a metric, beyond its name."""

CORRECTIONS = {"max_t": "max-t", "holm": "Holm"}
_SIDES = {"greater": "is above", "less": "is below", "two_sided": "differs from"}
_OVER_GRID = {
    "average": "averaged over its specifications",
    "any": "in at least one of its specifications",
    "most": "in most of its specifications",
    "all": "in all of its specifications",
}
_KNOWN_TESTS: dict[str, TestRules] = {str(name): rules for name, rules in TEST_RULES.items()}
"""A table's cell may name a test that this release does not have."""


def tested_comparison(row: Row) -> str:
    """State what a row of `hypotheses` compares with what, and on which dates."""
    figure = _figure(row)
    comparison = f"{_SIDES.get(row['side'], UNDEFINED)} {_reference(row)}"
    if not row.is_filled("window"):
        return f"{figure} {comparison}"
    window = f"the window “{row['window']}”"
    if not row.is_filled("against_window"):
        return f"in {window}, {figure} {comparison}"
    return f"{figure} in {window}, less the same in “{row['against_window']}”, {comparison}"


def _figure(row: Row) -> str:
    """Name the figure that is tested, as in "annual alpha of value under capm"."""
    words = f"{metric_name(row['metric'])} of {row['subject']}"
    if row.is_filled("over_grid"):
        words += f", {_OVER_GRID.get(row['over_grid'], UNDEFINED)},"
    if row.is_filled("model"):
        words += f" under {row['model']}"
    if row.is_filled("term"):
        words += f" on {row['term']}"
    if tail := row.value("tail"):
        words += f" in its worst {100 * tail:g}% of sessions"
    return words


def _reference(row: Row) -> str:
    """Name what that figure is compared with."""
    number = row.value("against")
    if number is not None:
        return in_units(number, row["metric"]) if number else "zero"
    if row["against"] and row.is_filled("against_window"):
        return f"that difference for {row['against']}"
    if row["against"]:
        return f"that of {row['against']}"
    rules = _KNOWN_TESTS.get(row["test"])
    if rules and not rules.draws_own_reference:
        return "zero"
    return "what the test's null gives"


def is_withdrawn(row: Row) -> bool:
    """Return whether a look gave this verdict, and a later run did not bear it out."""
    return row.is_filled("note") and WITHDRAWN_NOTE in row["note"]


def title_of_test(test: str) -> str:
    """Name a test in a sentence: "the ... test"."""
    rules = _KNOWN_TESTS.get(test)
    return rules.title if rules else test.replace("_", " ")


def level_and_families(row: Row) -> Words:
    """Give what a verdict must be read with, as in "level 0.05, 2 families"."""
    noun = "family" if row["families"] == "1" else "families"
    return html("level {}, {} {}", row.quote("level"), row.quote("families"), noun)
