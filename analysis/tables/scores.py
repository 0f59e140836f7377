"""What the tables of predictions share: finding each strategy's scores, and the rules that they were scored by.

`Scores` hold one seed's sums on each date, such as `names`, the number of predictions.
"""

from prereg.analysis.panel import Analysis
from prereg.analysis.tests.inputs import scores_of
from prereg.protocol.spec.inference import Scoring, Side
from prereg.stats.predictions import Scores
from prereg.stats.significance import TestResult


def scores_by_seed(analysis: Analysis, column: str) -> dict[tuple[str, str], Scores]:
    """Return the scores that have this column, by strategy and seed.

    The column picks the kind of prediction: `ic` for rankings, `brier` for probabilities, `taken` for trades, and
    `names` for all of them.
    """
    found = {}
    for key in analysis.run.seeded():
        scores = analysis.series.scores.get(key)
        if scores is not None and column in scores.columns:
            found[key] = scores
    return found


def scores_by_strategy(analysis: Analysis, column: str) -> dict[str, list[Scores]]:
    """Return each seed's scores, for every strategy whose scores have this column."""
    return {strategy: scores_of(analysis, strategy) for strategy, _ in scores_by_seed(analysis, column)}


def scoring_rules(analysis: Analysis) -> Scoring:
    """Return the protocol's rules for scoring, which exist wherever there are scores."""
    assert analysis.protocol.scoring is not None
    return analysis.protocol.scoring


def p_value_of(result: TestResult, side: Side) -> float:
    """Return the p-value of the claim on this side, without that of its opposite."""
    p_value, _ = result.p_values(side)
    return p_value
