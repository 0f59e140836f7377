"""The protocol's keys for inference: the bootstrap, prediction scoring, nulls, and the hypotheses with their families.

The tests that a hypothesis can name are in `tests.py`. Docstrings of models and keys become the schema's descriptions.
"""

from typing import Annotated, Literal, NamedTuple

from pydantic import BeforeValidator, Field

from prereg.protocol.spec.execution import BASELINE
from prereg.protocol.spec.tests import Test
from prereg.protocol.spec.values import Distinct, Draws, Lags, Name, Seed, Sessions, Text
from prereg.protocol.strict import Strict

BUY_AND_HOLD = "buy_and_hold"
CASH = "cash"
UNFILTERED = "unfiltered"
RESERVED_SERIES = (BUY_AND_HOLD, CASH, UNFILTERED)
"""What a hypothesis's `against` can name beside strategies. No strategy may have one of these names."""

Metric = Literal[
    "return",
    "sharpe",
    "ic",
    "accuracy",
    "auc",
    "brier",
    "log_loss",
    "win_rate",
    "trade_return",
    "trade_sharpe",
    "alpha",
    "slope",
    "volatility",
    "expected_shortfall",
]
Control = Literal["no_signal_null", "shuffled_labels"]
"""The sections of a protocol that have strategies run again under a null, where there is nothing to find."""
Side = Literal["greater", "less", "two_sided"]

ACCOUNT_METRICS: tuple[Metric, ...] = ("return", "sharpe")
"""The metrics of a strategy's daily returns alone."""
RISK_METRICS: tuple[Metric, ...] = ("volatility", "expected_shortfall")
"""Further metrics of those returns, which only the bootstrap tests."""
REGRESSION_METRICS: tuple[Metric, ...] = ("alpha", "slope")
"""A factor model's annual intercept, and a Fama-MacBeth mean slope. Every other metric judges predictions."""
_CLASS_METRICS: tuple[Metric, ...] = ("accuracy", "auc", "brier", "log_loss")
METRICS_OF_LABEL: dict[str, tuple[Metric, ...]] = {
    "return": ("ic",),
    "log_return": ("ic",),
    "direction": _CLASS_METRICS,
    "triple_barrier": (*_CLASS_METRICS, "win_rate", "trade_return", "trade_sharpe"),
}
"""The prediction metrics that exist for each kind of label."""

Series = Annotated[str, Field(pattern=r"^[A-Za-z][A-Za-z0-9_-]*(:[a-z0-9_.-]+)?$")]
"""`strategy`, or `strategy:variant`."""


class Uncertainty(Strict):
    """The joint circular block bootstrap."""

    draws: Draws
    """How many times the sessions are resampled."""
    block_sessions: Sessions
    """How many consecutive sessions are drawn together, for the main intervals and for hypotheses. At most half of the
    evaluation sessions."""
    sensitivity_block_sessions: Annotated[tuple[Sessions, ...], Field(max_length=20), Distinct]
    """Further block lengths, whose intervals are reported beside those. Each is at most half of the evaluation
    sessions."""
    seed: Seed
    """Seeds the draws, afresh for each block length."""
    intervals: Literal["studentised", "percentile"]
    """How the draws become the tables' 95% intervals. `percentile` ones cover less than that in a short sample.
    Hypotheses are tested by the studentised bootstrap either way."""


class SelectionTest(Strict):
    """Compares a model's trades with as many events picked without skill: at random, or by shifting its choices in
    time."""

    draws: Draws
    """How many such selections are drawn."""
    seed: Seed
    """Seeds the draws."""


class Scoring(Strict):
    """How predictions are judged. Each optional key is required exactly when a label needs it."""

    newey_west_lags: Lags
    """How many scored dates of autocorrelation the standard errors allow for. It must cover the overlap of the labels:
    a label of 5 sessions that is scored daily needs 4."""
    minimum_names: Annotated[int, Field(ge=3, le=10_000)] | None = None
    """Return labels: a date with fewer names has no IC."""
    quantiles: Annotated[int, Field(ge=2, le=20)] | None = None
    """Return labels: how many groups the mean label is reported for. At most `minimum_names`."""
    probability_bins: Annotated[int, Field(ge=2, le=50)] | None = None
    """Direction and barrier labels: equal-width bins for reliability and calibration error."""
    selection: SelectionTest | None = None
    """Barrier labels: the random and shifted selection tests."""


class Reruns(Strict):
    """Rerun strategies, with every fit and selection, on training labels moved to other dates and assets."""

    strategies: Annotated[tuple[Name, ...], Field(min_length=1), Distinct]
    """The strategies to run again."""
    draws: Annotated[int, Field(ge=19, le=100_000)]
    """How many reruns. The smallest possible p-value is 1 / (draws + 1)."""
    seed: Seed
    """Seeds the reruns."""


class NoSignalNull(Reruns):
    """Rerun strategies, with every feature, fit and selection, on prices rebuilt from demeaned, resampled dates."""

    block_sessions: Sessions
    """1 draws single dates. Longer blocks keep volatility clusters, and any signal shorter than a block. At most half
    of the sessions, history included."""


class PredictiveAbility(Strict):
    """Hansen's test that no strategy's mean return beats a benchmark's."""

    benchmark: Name
    """What the strategies must beat: `cash`, `buy_and_hold` or one of `benchmarks`."""
    draws: Annotated[int, Field(ge=19, le=100_000)]
    """How many resamples, with `uncertainty`'s block length and seed."""


class Family(Strict):
    """Hypotheses whose chance of any false "supported" is held to one level."""

    level: Annotated[float, Field(ge=1e-9, le=0.25)]
    """The family-wise error rate."""
    method: Literal["max_t", "holm"]
    """How p-values are adjusted for the size of the family. `max_t` is Romano and Wolf's stepdown: it takes only
    `bootstrap` tests, and gives simultaneous bounds. `holm` takes any mix of tests."""


def _refuse_drawdown(metric: object) -> object:
    if isinstance(metric, str) and ("drawdown" in metric.lower() or "calmar" in metric.lower()):
        raise ValueError(
            "a drawdown cannot be tested: it depends on the order of the returns, and resampling shuffles the order. "
            'The tear sheet describes it. To claim smaller losses, test "expected_shortfall" or "volatility"'
        )
    return metric


class Hypothesis(Strict):
    """A claim that `metric` of `subject`, minus that of `against`, lies on one side of zero."""

    statement: Text | None = None
    """The claim in words, for the report."""
    family: Name
    """The name of one of `families`."""
    panel: Name
    """The name of one of `panels`."""
    subject: Series
    """A strategy, or `strategy:variant`. For a `slope`, one of `fama_macbeth`."""
    against: Series | float | None = None
    """Another strategy or variant, a benchmark, `buy_and_hold`, `cash`, a number, or `unfiltered` (all events' win
    rate). The selection tests take none, and `no_signal_null` and `shuffled_labels` need none."""
    metric: Annotated[Metric, BeforeValidator(_refuse_drawdown)]
    """What is compared."""
    side: Side
    """Whether the subject's metric is claimed to be greater than that of `against`, less, or either. A smaller `brier`,
    `log_loss`, `volatility` or `expected_shortfall` is better."""
    test: Test
    """How the p-value is found."""
    margin: Annotated[float, Field(gt=0, le=1e6)] | None = None
    """The smallest effect worth having, in the metric's units: 0.02 is a return of 2% a year. An effect that is shown
    to be smaller is `negligible`. For `bootstrap` and `newey_west` tests."""
    model: Name | None = None
    """For an `alpha`: one of `factor_models`."""
    term: Text | None = None
    """For a `slope`: one of the subject's regressors, as it is written there."""
    tail: Annotated[float, Field(gt=0, le=0.25)] | None = None
    """For an `expected_shortfall`: the share of sessions whose mean loss it is, such as 0.05 for the worst 5%."""
    window: Name | None = None
    """One of `windows`. The claim is then about its sessions alone."""
    against_window: Name | None = None
    """Another of `windows`. The claim is then about the effect in `window`, less the effect in this one."""
    over_grid: Literal["average", "any", "most", "all"] | None = None
    """Makes the claim about the subject's whole `grid`: that it holds on average, or for any, most or all of the
    specifications. For the `bootstrap` test. Without this key, the claim is about the primary specification."""
    block_volatility_bps: Annotated[float, Field(ge=1, le=100_000)] | None = None
    """For the `sequential` test: the standard deviation that you expect of the subject's return less its reference's,
    summed over a block of 21 sessions, 4 weeks or a month. 400 is 4%. `prereg develop --bundle` measures it."""
    worst_block_loss_bps: Annotated[float, Field(ge=1, le=1_000_000)] | None = None
    """For the `sequential` test: the most by which either side can trail the other in one block. Four times
    `block_volatility_bps` is usual. If one does trail by more, it can no longer be shown to be ahead."""

    @property
    def named_series(self) -> tuple[str, ...]:
        """The subject, and `against` if that is a name too."""
        return (self.subject, self.against) if isinstance(self.against, str) else (self.subject,)

    @property
    def windows(self) -> tuple[str, ...]:
        """The names of its windows: none, one, or the two that it compares."""
        return tuple(name for name in (self.window, self.against_window) if name)


class SeriesName(NamedTuple):
    """The two parts of a series that a hypothesis names."""

    strategy: str
    variant: str


def split_series(series: str) -> SeriesName:
    """Split `strategy:variant`. A strategy's name alone means its baseline."""
    strategy, _, variant = series.partition(":")
    return SeriesName(strategy, variant or BASELINE)
