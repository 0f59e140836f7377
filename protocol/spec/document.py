"""The protocol: every choice that affects a number."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Annotated, Literal, TypeVar

from pydantic import Field

from prereg.protocol.spec import expressions
from prereg.protocol.spec.benchmarks import Benchmark
from prereg.protocol.spec.data import Data, Panel
from prereg.protocol.spec.datasets import Dataset
from prereg.protocol.spec.execution import Execution, Schedule, Switch, Variant, variants
from prereg.protocol.spec.factors import FactorModel
from prereg.protocol.spec.fama_macbeth import FamaMacBeth
from prereg.protocol.spec.fields import OptionalField
from prereg.protocol.spec.inference import (
    Control,
    Family,
    Hypothesis,
    NoSignalNull,
    PredictiveAbility,
    Reruns,
    Scoring,
    Uncertainty,
)
from prereg.protocol.spec.learning import BarrierLabel, Events, UserFunction
from prereg.protocol.spec.portfolios import SortPortfolio
from prereg.protocol.spec.strategies import (
    LearnedStrategy,
    PythonStrategy,
    Scorer,
    Strategy,
    TapeStrategy,
    own_functions,
)
from prereg.protocol.spec.values import Expression, Identifier, Name, Text
from prereg.protocol.spec.windows import Window
from prereg.protocol.strict import Strict

_OnPanels = TypeVar("_OnPanels", bound=Strategy | FamaMacBeth | Benchmark)


class Disclosure(Strict):
    """What came before the freeze."""

    already_seen: Text
    """Which of these prices and results you had looked at."""
    prior_trials: Annotated[int, Field(ge=0, le=10**9)]
    """How many strategies or settings you had tried outside `prereg develop`. The deflated Sharpe ratio counts them."""


class PythonFeature(UserFunction):
    """Your own feature, called as `function(history, **params)`. It returns a DataFrame shaped like `history.close`,
    and is recomputed on shortened histories to catch leaks."""

    fields: tuple[OptionalField, ...] = ()
    """The price fields that `history` holds beside `close`."""


class Protocol(Strict):
    """A study's whole design."""

    schema_file: str | None = Field(default=None, alias="$schema")
    """Where editors find this schema. The runner does not read it."""
    format: Literal[2]
    """The version of this format. Protocols of format 1 are still read."""
    title: Annotated[str, Field(min_length=1, max_length=300)]
    """The study's name."""
    disclosure: Disclosure
    """What came before the freeze."""
    data: Data
    """The prices."""
    panels: Annotated[dict[Name, Panel], Field(min_length=1, max_length=100)]
    """The universes of assets, by name. In each, the decision dates times the symbols may be at most 150,000,000. That
    rises to 400,000,000 for a strategy that gives scores, under `"symbols": "all"`, if few are listed at a time."""
    datasets: Annotated[dict[Identifier, Dataset], Field(max_length=100)] = Field(default_factory=dict)
    """Values other than prices, such as fundamentals, by name."""
    schedule: Schedule
    """When strategies decide, unless they have a schedule of their own."""
    features: Annotated[dict[Identifier, Expression | PythonFeature], Field(max_length=2_000)] = Field(
        default_factory=dict
    )
    """Named expressions and functions, for use in any expression. One may use another, up to 20 deep."""
    strategies: Annotated[dict[Name, Strategy], Field(min_length=1, max_length=500)]
    """The strategies, by name. A bundle holds a file for each panel, strategy, seed and variant, of about 130 bytes a
    session, and may have 100,000 files and 16 GiB."""
    benchmarks: Annotated[dict[Name, Benchmark], Field(max_length=20)] = Field(default_factory=dict)
    """Passive portfolios to measure the strategies against, by name. `buy_and_hold` and `cash` are built in."""
    execution: Execution
    """How strategies trade, and at what cost. These conventions are called the baseline."""
    switches: Annotated[tuple[Switch, ...], Field(max_length=100)]
    """Each switch changes one trading convention, such as `zero_cost`, and is reported against the baseline. Each adds
    a file to the bundle for every seed."""
    uncertainty: Uncertainty
    """The bootstrap, which gives intervals and p-values."""
    scoring: Scoring | None = None
    """Turns on prediction metrics, such as the IC or accuracy, for strategies that have a `label`."""
    factor_models: Annotated[dict[Name, FactorModel], Field(max_length=20)] = Field(default_factory=dict)
    """The models that give each strategy's alphas, by name."""
    fama_macbeth: Annotated[dict[Name, FamaMacBeth], Field(max_length=50)] = Field(default_factory=dict)
    """Regressions of the assets' returns on their characteristics, by name."""
    windows: Annotated[dict[Name, Window], Field(max_length=50)] = Field(default_factory=dict)
    """Parts of the evaluated dates, by name. Results are shown for each, and a hypothesis may name one or two."""
    no_signal_null: NoSignalNull | None = None
    """Runs strategies again on prices with no signal, to show what they would report by luck."""
    shuffled_labels: Reruns | None = None
    """Runs learned strategies again on shuffled training labels, to show what they would report by luck."""
    predictive_ability: PredictiveAbility | None = None
    """The test of superior predictive ability, across each panel's strategies."""
    families: dict[Name, Family] = Field(default_factory=dict)
    """Groups of hypotheses, by name."""
    hypotheses: Annotated[dict[Name, Hypothesis], Field(max_length=1_000)] = Field(default_factory=dict)
    """The claims, by name."""
    pins: dict[Identifier | Name, Text] = Field(default_factory=dict)
    """Exact versions by distribution name, such as `prereg-backtest` or `numpy`. Any other version is refused."""

    @property
    def whole(self) -> "Protocol":
        """The protocol as it was written. That is this one, unless it has been cut to a live study's latest session."""
        return self

    @property
    def is_to_date(self) -> bool:
        """Whether it has been cut so."""
        return self.whole is not self

    @property
    def variants(self) -> tuple[Variant, ...]:
        """The baseline first, then each switch's variants."""
        schedules = [strategy.schedule or self.schedule for strategy in self.strategies.values()]
        return variants(self.execution, schedules, self.switches)

    @property
    def baseline(self) -> Variant:
        """The conventions under `execution`, with no switch applied."""
        return variants(self.execution, schedules=(), switches=())[0]

    @property
    def controls(self) -> dict[Control, Reruns]:
        """The registered controls: the no-signal null and shuffled labels."""
        both: dict[Control, Reruns | None] = {
            "no_signal_null": self.no_signal_null,
            "shuffled_labels": self.shuffled_labels,
        }
        return {name: control for name, control in both.items() if control}

    @property
    def factors(self) -> tuple[str, ...]:
        """The symbols of every model's factors, ascending."""
        return tuple(sorted({factor for model in self.factor_models.values() for factor in model.factors}))

    def sort_of(self, name: str) -> SortPortfolio | None:
        """A strategy's portfolio, if it is a sort."""
        strategy = self.strategies[name]
        if isinstance(strategy, Scorer) and isinstance(strategy.portfolio, SortPortfolio):
            return strategy.portfolio
        return None

    def strategies_on(self, panel: str) -> dict[str, Strategy]:
        """The strategies that run on one panel."""
        return _on_panel(self.strategies, panel)

    def every_specification(self, panel: str | None = None) -> dict[str, Strategy]:
        """The strategies, on one panel or on any, and after each the other specifications of its grid."""
        found = {}
        for name, strategy in (self.strategies_on(panel) if panel else self.strategies).items():
            found[name] = strategy
            if strategy.specifications:
                found.update((each.name, each.strategy) for each in strategy.specifications.others)
        return found

    def regressions_on(self, panel: str) -> dict[str, FamaMacBeth]:
        """The Fama-MacBeth regressions that run on one panel."""
        return _on_panel(self.fama_macbeth, panel)

    def regressors_on(self, panel: str) -> list[str]:
        """The expressions of all those regressions."""
        return [text for regression in self.regressions_on(panel).values() for text in regression.regressors]

    def benchmarks_on(self, panel: str) -> dict[str, Benchmark]:
        """The registered benchmarks that are shown on one panel."""
        return _on_panel(self.benchmarks, panel)

    def benchmark_symbols_on(self, panel: str) -> list[str]:
        """The symbols that those hold, ascending."""
        return sorted({symbol for benchmark in self.benchmarks_on(panel).values() for symbol in benchmark.weights})

    def hypotheses_on(self, panel: str) -> dict[str, Hypothesis]:
        """The hypotheses about one panel."""
        return {name: each for name, each in self.hypotheses.items() if each.panel == panel}

    def user_functions(self) -> Iterator[UserFunction]:
        """Every function of the user's that a run calls."""
        yield from (feature for feature in self.features.values() if isinstance(feature, UserFunction))
        for strategy in self.strategies.values():
            yield from own_functions(strategy)

    def declared_files(self) -> set[str]:
        """The study's files that the protocol names, other than prices."""
        return {
            *(name for function in self.user_functions() for name in (function.file, *function.files)),
            *(each.file for each in self.every_specification().values() if isinstance(each, TapeStrategy)),
            *(panel.membership.file for panel in self.panels.values() if panel.membership),
        }

    def names_read_by(self, strategy: Strategy) -> set[str]:
        """Every field, context series, dataset column and named feature that a strategy's expressions reach.

        Those of its grid's specifications count too.
        """
        if strategy.specifications:
            return self.names_in(strategy.specifications.distinct_readers)
        return self.names_in(expressions_of(strategy))

    def names_in_eligible(self, panel: str) -> set[str]:
        """The same for a panel's `eligible` expression."""
        eligible = self.panels[panel].eligible
        return self.names_in([eligible] if eligible else [])

    def names_read_on(self, panel: str) -> set[str]:
        """The same for all the expressions that are evaluated on a panel."""
        by_strategy = map(self.names_read_by, self.strategies_on(panel).values())
        others = [*self.regressors_on(panel), *self.execution.cost_expressions.values()]
        return self.names_in_eligible(panel).union(self.names_in(others), *by_strategy)

    def names_in(self, texts: Iterable[str]) -> set[str]:
        """The same for any expressions."""
        found: set[str] = set()
        waiting = list(texts)
        while waiting:
            new = expressions.names(expressions.parse(waiting.pop())) - found
            found |= new
            waiting += [text for name in new if isinstance(text := self.features.get(name), str)]
        return found

    def python_features_of(self, strategy: Strategy) -> dict[str, PythonFeature]:
        """The user's own features that a strategy reads."""
        read = self.names_read_by(strategy)
        return {name: each for name, each in self.features.items() if name in read and isinstance(each, PythonFeature)}

    def datasets_of(self, strategy: Strategy, panel: str | None = None) -> list[str]:
        """The datasets behind a strategy's decisions, on one panel or on any of its own.

        They are those that its expressions or the panel's `eligible` name, or all if it is handed a history.
        """
        if not self.datasets or isinstance(strategy, PythonStrategy) or self.python_features_of(strategy):
            return list(self.datasets)
        panels = [name for name in strategy.panels or self.panels if name in self.panels and panel in (None, name)]
        return self._datasets_among(self.names_read_by(strategy).union(*map(self.names_in_eligible, panels)))

    def datasets_behind(self, texts: Iterable[str], panel: str) -> list[str]:
        """The datasets that some expressions name, or their panel's `eligible` does."""
        return self._datasets_among(self.names_in(texts) | self.names_in_eligible(panel))

    def _datasets_among(self, read: set[str]) -> list[str]:
        named = {name.partition(".")[0] for name in read if "." in name}
        return [name for name in self.datasets if name in named]

    def is_k_fold(self, name: str) -> bool:
        """Whether a strategy is fitted by k-fold, and so trains on dates after those that it predicts."""
        strategy = self.strategies[name]
        return isinstance(strategy, LearnedStrategy) and strategy.split.kind == "purged_kfold"


def _on_panel(by_name: Mapping[str, _OnPanels], panel: str) -> dict[str, _OnPanels]:
    """Keep those whose `panels` name this one, or that have no such key."""
    return {name: each for name, each in by_name.items() if each.panels is None or panel in each.panels}


def expressions_of(strategy: Strategy) -> list[str]:
    """The expressions written in a strategy."""
    if not isinstance(strategy, Scorer):
        return []
    return [
        *(strategy.features if isinstance(strategy, LearnedStrategy) else [strategy.score]),
        *([strategy.sample.side] if isinstance(strategy.sample, Events) else []),
        *([strategy.label.width] if isinstance(strategy.label, BarrierLabel) else []),
        *strategy.portfolio.expressions,
    ]
