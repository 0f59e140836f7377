"""The hypothesis tests that a protocol can name, and the rules for registering each.

A new test needs its name in `Test` and its rules in `TEST_RULES`, both here, and its calculation in
`analysis/tests/registry.py`. `protocol/validation/hypotheses.py` holds each hypothesis to its test's rules.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar, Literal

if TYPE_CHECKING:  # These modules import `Test`.
    from prereg.protocol.spec.document import Protocol
    from prereg.protocol.spec.inference import Control, Metric, Side

Test = Literal[
    "bootstrap",
    "newey_west",
    "binomial",
    "kupiec",
    "t",
    "random_selection",
    "shifted_selection",
    "no_signal_null",
    "shuffled_labels",
    "sequential",
]

Reference = Literal["nothing", "number", "rate", "strategy", "benchmark", "unfiltered"]
"""What a hypothesis's `against` can be. A rate is a number strictly between 0 and 1, a benchmark is `buy_and_hold`,
`cash` or one of `benchmarks`, and `unfiltered` (the win rate of all events, taken or not) goes only with `win_rate`."""


@dataclass(frozen=True)
class Against:
    """What a test may compare its subject with."""

    references: tuple[Reference, ...]
    wording: str
    """Completes the refusal "the test is run against ..."."""


def _no_draws(protocol: Protocol) -> None:
    return None


def _bootstrap_draws(protocol: Protocol) -> int:
    return protocol.uncertainty.draws


def _selection_draws(protocol: Protocol) -> int | None:
    if protocol.scoring is None or protocol.scoring.selection is None:
        return None
    return protocol.scoring.selection.draws


def _no_signal_draws(protocol: Protocol) -> int | None:
    return protocol.no_signal_null.draws if protocol.no_signal_null else None


def _shuffled_label_draws(protocol: Protocol) -> int | None:
    return protocol.shuffled_labels.draws if protocol.shuffled_labels else None


@dataclass(frozen=True, kw_only=True)
class TestRules:
    """What a hypothesis must satisfy to name a test, and what the rest of the program needs to know about the test."""

    __test__: ClassVar[bool] = False  # Keeps pytest from collecting this class.

    title: str
    """Its name in a sentence: "the ... test"."""
    metrics: tuple[Metric, ...]
    against: Against
    sides: tuple[Side, ...] = ("greater", "less", "two_sided")
    draws: Callable[[Protocol], int | None] = _no_draws
    """How many random draws its p-value comes from. None if it makes none, or the protocol does not set them up."""
    control: Control | None = None
    """The protocol section whose draws it reads, which must list the hypothesis's strategies."""
    allows_max_t: bool = False
    """Whether its hypotheses share their draws, and so can form a `max_t` family."""
    allows_margin: bool = False
    """Whether it can test that an effect is smaller than a margin."""
    most_windows: int = 0
    """1 if it can be made on one of the protocol's windows, and 2 if it can compare two as well."""
    allows_k_fold: bool = False
    """Whether it can judge a k-fold strategy, which is trained on the future and so shows skill on noise."""
    needs_one_seed: bool = False
    """Whether it counts the calls of one seed, and cannot average over several."""
    needs_one_asset: str | None = None
    """Why it cannot be registered on a panel of several assets, if it cannot. The refusal quotes this."""
    assumes_independent_calls: bool = False
    """If so, it is for comparison only where labels overlap or the panel has several assets."""

    @property
    def draws_own_reference(self) -> bool:
        """Whether it compares the subject with draws under a null, and so needs no `against`."""
        return "nothing" in self.against.references


_RECORDED_IN_EACH_DRAW: tuple[Metric, ...] = (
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
)
_AN_ACCOUNT_OR_A_NUMBER = Against(
    ("strategy", "benchmark", "number"), "a strategy, a benchmark, buy_and_hold, cash or a number"
)
_A_RATE = Against(("rate", "unfiltered"), "a rate between 0 and 1, or (for win_rate) unfiltered")
_NOTHING = Against(("nothing",), "nothing, since it draws its own reference")
_NOTHING_OR_A_STRATEGY = Against(("nothing", "strategy"), "nothing, a strategy or variant, or one of `benchmarks`")

TEST_RULES: dict[Test, TestRules] = {
    "bootstrap": TestRules(
        title="bootstrap",
        metrics=("return", "sharpe", "alpha", "slope", "volatility", "expected_shortfall"),
        most_windows=2,
        against=_AN_ACCOUNT_OR_A_NUMBER,
        draws=_bootstrap_draws,
        allows_max_t=True,
        allows_margin=True,
    ),
    "newey_west": TestRules(
        title="Newey-West",
        metrics=("ic", "accuracy", "brier", "log_loss", "win_rate", "trade_return", "alpha", "slope"),
        most_windows=2,
        against=Against(("strategy", "number", "unfiltered"), "a strategy, a number, or (for win_rate) unfiltered"),
        allows_margin=True,
    ),
    "binomial": TestRules(
        title="binomial",
        most_windows=1,
        metrics=("accuracy", "win_rate"),
        against=_A_RATE,
        needs_one_seed=True,
        assumes_independent_calls=True,
    ),
    "kupiec": TestRules(
        title="Kupiec",
        most_windows=1,
        metrics=("accuracy", "win_rate"),
        against=_A_RATE,
        sides=("two_sided",),
        needs_one_seed=True,
        assumes_independent_calls=True,
    ),
    "t": TestRules(
        title="t",
        most_windows=1,
        metrics=("trade_return",),
        against=Against(("number",), "a number"),
        needs_one_seed=True,
        assumes_independent_calls=True,
    ),
    "random_selection": TestRules(
        title="random selection",
        metrics=("trade_sharpe",),
        against=_NOTHING,
        draws=_selection_draws,
        needs_one_seed=True,
        assumes_independent_calls=True,
    ),
    "shifted_selection": TestRules(
        title="shifted selection",
        metrics=("trade_sharpe",),
        against=_NOTHING,
        draws=_selection_draws,
        needs_one_seed=True,
        needs_one_asset='slides the events of one asset; on several, use "no_signal_null"',
    ),
    "no_signal_null": TestRules(
        title="no-signal null",
        metrics=_RECORDED_IN_EACH_DRAW,
        against=_NOTHING_OR_A_STRATEGY,
        draws=_no_signal_draws,
        control="no_signal_null",
        allows_k_fold=True,
    ),
    "shuffled_labels": TestRules(
        title="shuffled labels",
        metrics=_RECORDED_IN_EACH_DRAW,
        against=_NOTHING_OR_A_STRATEGY,
        draws=_shuffled_label_draws,
        control="shuffled_labels",
    ),
    "sequential": TestRules(title="sequential", metrics=("return",), against=_AN_ACCOUNT_OR_A_NUMBER, most_windows=1),
}


def draws_of(test: str, protocol: Protocol) -> int | None:
    """Return how many random draws a test makes under this protocol.

    `test` may be any text, such as a table's cell. The answer is None if it names no test, or one that draws nothing.
    """
    for name, rules in TEST_RULES.items():
        if name == test:
            return rules.draws(protocol)
    return None
