"""The words in which a reproduction is summed up, for the terminal and for the editor's page alike."""

from collections import Counter
from collections.abc import Iterable, Sequence

from prereg.artifacts.report.outcomes import OUTCOMES
from prereg.artifacts.report.wording import count, metric_format
from prereg.runner.reproduction.grades import Figure, Reproduction, Tested, VerdictCheck

VERDICT_HEADINGS = ("Hypothesis", "Panel", "Level", "Author", "Reviewer", "Verdict")
FIGURE_HEADINGS = ("Panel", "Strategy", "Figure", "Author", "Reviewer")
_NOTHING = "-"
_FINER_FORMATS = {".2%": ".3%", ".2f": ".4f"}
"""Two sets of prices often differ only beyond the digits that a report shows."""


def verdict_counts(checks: Sequence[VerdictCheck]) -> str:
    """Return words such as "3 verdicts (1 inconclusive, 2 supported): 1 changed, 2 survived"."""
    if not checks:
        return "No hypothesis was tested, so there is no verdict"
    verdicts = _tally(check.author.verdict for check in checks)
    return f"{count(len(checks), 'verdict')} ({verdicts}): {_tally(check.outcome for check in checks)}"


def _tally(words: Iterable[str]) -> str:
    return ", ".join(f"{number:,} {word}" for word, number in sorted(Counter(words).items()))


def verdict_rows(checks: Sequence[VerdictCheck]) -> list[tuple[str, ...]]:
    """Return a row under `VERDICT_HEADINGS` for each hypothesis. Those that did not survive come first."""
    rows: list[tuple[str, ...]] = []
    for check in sorted(checks, key=lambda check: check.outcome):
        sides = [_tested(side, check.metric) for side in (check.author, check.reviewer)]
        rows.append((check.hypothesis, check.panel, f"{check.level:g}", *sides, check.outcome))
    return rows


def figure_rows(found: Reproduction) -> list[tuple[str, ...]]:
    """Return a row under `FIGURE_HEADINGS` for each strategy's Sharpe ratio, and one for its return."""
    return [(panel.panel, figure.strategy, *_figure(figure)) for panel in found.panels for figure in panel.figures]


def _tested(side: Tested | None, metric: str) -> str:
    if side is None:
        return _NOTHING
    figures = []
    if side.estimate is not None:
        figures.append(format(side.estimate, "+" + metric_format(metric)))
    if side.deciding_p is not None:
        figures.append(f"p {side.deciding_p:.4f}")
    return f"{side.verdict} ({', '.join(figures)})" if figures else side.verdict


def _figure(figure: Figure) -> tuple[str, ...]:
    (outcome,) = [each for each in OUTCOMES if each.column == figure.name]
    number_format = _FINER_FORMATS[outcome.number_format]
    sides = [_NOTHING if value is None else format(value, number_format) for value in (figure.author, figure.reviewer)]
    return (outcome.title, *sides)
