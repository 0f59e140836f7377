"""Whether a strategy's decisions used only the past, judged from its design and from what its run found.

Every table, page and message takes the label and its cautions from here.
"""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from textwrap import shorten
from typing import Literal, NamedTuple, Self, get_args

from prereg.protocol.code_findings import CodeFindings
from prereg.protocol.ledger.attempts import Attempt
from prereg.protocol.ledger.events import Result
from prereg.protocol.plan import runs_user_code
from prereg.protocol.spec.document import Protocol
from prereg.protocol.spec.inference import Hypothesis, split_series
from prereg.protocol.spec.strategies import LearnedStrategy, LiveStrategy, TapeStrategy

Label = Literal[
    "not causal",
    "not established",
    "spot-checked",
    "established by timestamps",
    "enforced, given the declared availability",
    "enforced",
]
"""From the weakest to the strongest."""
DOUBTFUL: tuple[Label, ...] = ("not causal", "not established")
"""The labels of results that may rest on the future."""
_LONGEST_LIST = 200


class Caution(NamedTuple):
    """Something that stands beside a strategy's results, wherever they are shown."""

    heading: str
    fact: str
    advice: str = ""

    @property
    def words(self) -> str:
        """The fact, then any advice."""
        return f"{self.fact} {self.advice}".rstrip()


_K_FOLD = Caution(
    "Not causal",
    "K-fold trains on later dates too, so nobody could have traded {strategies}.",
    "Judge such results only against the no-signal null.",
)
_TAPE = Caution("Weights made elsewhere", "That {strategies} used only the past is not established.")
_NOT_ON_TIME = Caution(
    "Causality not established",
    "Some decisions of {strategies} are late, missing or unstamped, so a losing one could have been held back.",
)
_STAND_IN = Caution("Stand-in", "Random weights stand in for {strategies}, whose own come only with `prereg decide`.")
_OPENED_DATA = Caution(
    "Causality not established",
    "The code of {strategies} opened {files}, which could hold the future.",
    'Declare such data under "datasets", and the runner cuts it at each decision.',
)
_UNRECORDED = Caution(
    "Causality not established",
    "The release that ran {strategies} did not record which files the code opened.",
    "A reproduction with --trust-code finds out.",
)
_PRICE_LEVEL = Caution(
    "Price levels",
    "The decisions of {strategies} depend on the level of adjusted prices, which reflects later splits and dividends.",
)
_REGRESSED_ON_PRICE_LEVEL = Caution(
    "Price levels",
    "The slopes of {strategies} depend on the level of adjusted prices, which reflects later splits and dividends.",
)
# Nothing is refitted, and a model of one asset may be blind to its scale. So this says nothing of the decisions.
_FITTED_ON_PRICE_LEVEL = Caution(
    "Price levels",
    "The inputs of {strategies} depend on the level of adjusted prices, which reflects later splits and dividends.",
)
_PYTHON_FEATURE = Caution(
    "Spot-checked",
    "A Python feature of {strategies} sees all dates at once, and was checked for leaks on only some.",
)
_LOOK_AHEAD = Caution("Not causal", "This tests a switch that lets {strategies} look ahead, so it measures a bias.")
_CAUTIONS = (
    _K_FOLD,
    _LOOK_AHEAD,
    _OPENED_DATA,
    _UNRECORDED,
    _TAPE,
    _NOT_ON_TIME,
    _STAND_IN,
    _PYTHON_FEATURE,
    _PRICE_LEVEL,
    _FITTED_ON_PRICE_LEVEL,
    _REGRESSED_ON_PRICE_LEVEL,
)


@dataclass(frozen=True)
class Causality:
    """How far one strategy, in one run, is known to have used only the past."""

    strategy: str
    label: Label
    findings: CodeFindings
    """Empty if the run recorded none."""
    templates: tuple[Caution, ...]
    """The cautions that apply, before `cautions` fills in the names."""

    @classmethod
    def of(cls, protocol: Protocol, name: str, recorded: CodeFindings | None) -> Self:
        """Judge the strategy `name`. `recorded` is None for a run of 0.1.0, which did not watch what code opened."""
        strategy = protocol.strategies[name]
        findings = recorded or CodeFindings()
        is_fitted = isinstance(strategy, LearnedStrategy)
        is_live = isinstance(strategy, LiveStrategy)
        applies = {
            _K_FOLD: protocol.is_k_fold(name),
            _OPENED_DATA: bool(findings.opened),
            _UNRECORDED: recorded is None and runs_user_code(protocol, strategy),
            _TAPE: isinstance(strategy, TapeStrategy),
            _NOT_ON_TIME: is_live and bool(findings.decisions_not_on_time),
            _STAND_IN: is_live and findings.decisions_not_on_time is None,
            _PYTHON_FEATURE: bool(protocol.python_features_of(strategy)),
            _PRICE_LEVEL: findings.depends_on_price_level and not is_fitted,
            _FITTED_ON_PRICE_LEVEL: findings.depends_on_price_level and is_fitted,
        }
        label: Label = "enforced"
        if applies[_K_FOLD]:
            label = "not causal"
        elif any(applies[each] for each in (_OPENED_DATA, _UNRECORDED, _TAPE, _NOT_ON_TIME, _STAND_IN)):
            label = "not established"
        elif is_live:
            label = "established by timestamps"
        elif applies[_PYTHON_FEATURE]:
            label = "spot-checked"
        elif protocol.datasets_of(strategy):
            label = "enforced, given the declared availability"
        return cls(name, label, findings, tuple(caution for caution in applies if applies[caution]))

    @classmethod
    def of_regression(cls, protocol: Protocol, name: str, panel: str, recorded: CodeFindings | None) -> Self:
        """Judge the Fama-MacBeth regression `name`, whose regressors are expressions that run no code of the user's."""
        findings = recorded or CodeFindings()
        label: Label = "enforced"
        if protocol.datasets_behind(protocol.fama_macbeth[name].regressors, panel):
            label = "enforced, given the declared availability"
        return cls(name, label, findings, (_REGRESSED_ON_PRICE_LEVEL,) if findings.depends_on_price_level else ())

    @property
    def read_beyond_history(self) -> bool:
        """Whether it may rest on the future, and so is not counted among the causal trials.

        The tables of 0.1.0 took code to open no data, and an audit of them must do the same.
        """
        is_only_unrecorded = self.label == "not established" and _UNRECORDED in self.templates
        return self.label in DOUBTFUL and not is_only_unrecorded


def behind_verdict(protocol: Protocol, hypothesis: Hypothesis, attempt: Attempt) -> list[Causality]:
    """The causality of each strategy that a hypothesis names, in the finished run that tested it."""
    assert isinstance(attempt.end, Result)
    result = attempt.end.panels[hypothesis.panel]
    if hypothesis.metric == "slope" and result.headline:
        name = hypothesis.subject
        return [Causality.of_regression(protocol, name, hypothesis.panel, result.code.get(name))]
    causalities = []
    for name, variant in map(split_series, hypothesis.named_series):
        if name in protocol.strategies and (name in result.headline or name in result.code):
            causality = Causality.of(protocol, name, result.code.get(name))
            if variant in _looking_ahead(protocol, name):
                causality = replace(causality, label="not causal", templates=(_LOOK_AHEAD, *causality.templates))
            causalities.append(causality)
    return causalities


def _looking_ahead(protocol: Protocol, name: str) -> list[str]:
    """The variants under which a strategy trades on what it could not have known.

    A live strategy's weights may have been chosen at any time up to the baseline's fill.
    """
    too_early = ["same_close"]
    if isinstance(protocol.strategies.get(name), LiveStrategy):
        too_early.append("signal_close")
        if not protocol.baseline.trades_at_open:
            too_early += ["next_open", "open_to_close"]
    return [variant.name for variant in protocol.variants if variant.fill in too_early or variant.survivors]


def weakest_label(causalities: Iterable[Causality]) -> Label | None:
    """The label of a result that rests on all these strategies, or None if it rests on none."""
    return min((each.label for each in causalities), key=get_args(Label).index, default=None)


def cautions(causalities: Iterable[Causality]) -> list[Caution]:
    """Each caution that applies to any of these strategies, once, with their names and files."""
    judged = list(causalities)
    filled = []
    for template in _CAUTIONS:
        concerned = [each for each in judged if template in each.templates]
        if concerned:
            strategies = _listed(each.strategy for each in concerned)
            files = _listed(file for each in concerned for file in each.findings.opened)
            filled.append(template._replace(fact=template.fact.format(strategies=strategies, files=files)))
    return filled


def caution_cell(causalities: Iterable[Causality]) -> str:
    """The facts of those cautions, for one cell of a table."""
    return " ".join(caution.fact for caution in cautions(causalities))


def _listed(names: Iterable[str]) -> str:
    """Join the distinct names, as many as a line has room for. The first is always given."""
    distinct = list(dict.fromkeys(names)) or [""]
    return shorten(", ".join(distinct), len(distinct[0]) + _LONGEST_LIST, placeholder=" and more")
