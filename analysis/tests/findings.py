"""Runs a panel's registered tests, and gives the findings and headline figures that the ledger records.

A finding is what one panel says about one hypothesis: an estimate and its p-values. It becomes a verdict only when
every panel of the hypothesis's family has been run.
"""

import math
from dataclasses import replace

from prereg.analysis.panel import Analysis
from prereg.analysis.tests.over_grid import quantifier_of
from prereg.analysis.tests.registry import TESTS, Outcome
from prereg.analysis.tests.risks import is_risk_against_passive, shows_no_risk
from prereg.analysis.tests.steps import steps_of
from prereg.protocol import roles
from prereg.protocol.design import panel_share
from prereg.protocol.ledger.events import Finding, Headline, Step
from prereg.protocol.spec.document import Protocol
from prereg.protocol.spec.execution import BASELINE
from prereg.protocol.spec.inference import (
    ACCOUNT_METRICS,
    BUY_AND_HOLD,
    RESERVED_SERIES,
    RISK_METRICS,
    Hypothesis,
    split_series,
)
from prereg.protocol.spec.strategies import LiveStrategy
from prereg.stats.metrics import finite_or_none
from prereg.stats.stepdown import Simultaneous

_EXCLUDED = "not tested: a frozen rule excluded its panel or a strategy"
_RUINED = "not tested: the account of {} lost everything"
_NO_RISK = "not tested: {} held nothing or lost nothing, so the sample cannot show what it would risk in a crisis"
_UNDEFINED = "not tested: the statistic is undefined, or has no variance"
_SHARED_CRISIS = "{} is passive, so a crisis in what the two share was taken to strike both"
_SAME_ASSETS = "the test assumes that {} would not move into riskier assets in a crisis"
_NOT_TESTED = Outcome(estimate=math.nan, standard_error=math.nan, p_value=1.0, p_opposite=1.0)


def findings(analysis: Analysis) -> dict[str, Finding]:
    """Return the finding of each of the panel's hypotheses, by name."""
    tester = Tester(analysis)
    found = {name: tester.finding(name) for name in tester.hypotheses}
    for name, hypothesis in tester.hypotheses.items():
        if _would_only_give_positions_away(found[name], hypothesis, analysis.protocol):
            found[name] = _withheld(found[name])
    return found


def _would_only_give_positions_away(finding: Finding, hypothesis: Hypothesis, protocol: Protocol) -> bool:
    """Return whether it is a look's finding on a live strategy, and decides nothing however its family is adjusted.

    The figures of two looks give the return between them, and a reader with the prices can try portfolios against it.
    """
    strategies = [protocol.strategies.get(split_series(series).strategy) for series in hypothesis.named_series]
    is_private = protocol.is_to_date and any(isinstance(strategy, LiveStrategy) for strategy in strategies)
    return is_private and min(finding.p_value, finding.p_opposite) > protocol.families[hypothesis.family].level


def _withheld(finding: Finding) -> Finding:
    """Return a finding with no figures. It keeps its note, and the number of its last block."""
    no_evidence = {"p_value": 1.0, "p_opposite": 1.0}
    steps = tuple(step.model_copy(update=no_evidence) for step in finding.steps[-1:])
    blank = {"estimate": None, "standard_error": None, "steps": steps, "is_withheld": True}
    return finding.model_copy(update=no_evidence | blank)


class Tester:
    """Tests a panel's hypotheses one at a time. The joint test of a `max_t` family is made once, when first needed."""

    __test__ = False  # Keeps pytest from collecting this class.

    def __init__(self, analysis: Analysis) -> None:
        self._analysis = analysis
        self._protocol = analysis.protocol
        self._design_digests = analysis.run.plan.design_digests
        self._joint_results: dict[str, Simultaneous] = {}
        self.hypotheses = analysis.protocol.hypotheses_on(analysis.run.name)

    def finding(self, name: str) -> Finding:
        """Return the finding of one hypothesis. This reads only what it, and a `max_t` family's others, need."""
        hypothesis = self.hypotheses[name]
        outcome = replace(_NOT_TESTED, note=_EXCLUDED)
        joint = None
        steps: tuple[Step, ...] = ()
        if not self.is_excluded(hypothesis):
            outcome = TESTS[hypothesis.test].run(self._analysis, hypothesis)
            joint = self._joint_result(name, outcome)
            steps = steps_of(self._analysis, hypothesis)
        has_margin = hypothesis.margin is not None
        notes = (
            outcome.note or self._note(hypothesis, outcome),
            self._how_a_crisis_strikes(hypothesis, outcome),
            self._what_is_held(hypothesis),
        )
        return Finding(
            design_sha256=self._design_digests[name],
            estimate=finite_or_none(outcome.estimate),
            standard_error=finite_or_none(outcome.standard_error),
            p_value=outcome.p_value,
            p_opposite=outcome.p_opposite,
            max_t_p_value=joint.p_value if joint else None,
            max_t_p_opposite=joint.p_opposite if joint else None,
            lower=finite_or_none(joint.lower) if joint else None,
            upper=finite_or_none(joint.upper) if joint else None,
            note="; ".join(filter(None, notes)),
            p_margin=outcome.p_margin if has_margin else None,
            max_t_p_margin=joint.p_margin if joint and has_margin else None,
            for_comparison=roles.is_for_comparison(self._protocol, hypothesis),
            steps=steps,
        )

    def estimate(self, name: str) -> float | None:
        """Return one hypothesis's estimate, which needs no draws and nothing of its family."""
        hypothesis = self.hypotheses[name]
        if self.is_excluded(hypothesis):
            return None
        return finite_or_none(TESTS[hypothesis.test].run(self._analysis, hypothesis).estimate)

    def is_excluded(self, hypothesis: Hypothesis) -> bool:
        """Return whether the hypothesis names a strategy that a frozen rule kept from running."""
        run = self._analysis.run
        available = {*run.strategies, *run.regressions, *self._protocol.benchmarks, *RESERVED_SERIES}
        return any(split_series(series).strategy not in available for series in hypothesis.named_series)

    def _ruined_series(self, hypothesis: Hypothesis) -> list[str]:
        """Return the sides of a claim about accounts that lost everything. Their metrics are undefined."""
        if hypothesis.metric not in (*ACCOUNT_METRICS, *RISK_METRICS, "alpha"):
            return []
        return [series for series in hypothesis.named_series if self._analysis.is_ruined(*split_series(series))]

    def _joint_result(self, name: str, own: Outcome) -> Simultaneous | None:
        """Return a hypothesis's part of its family's joint test on this panel, or None unless the family is `max_t`.

        A claim about a count of a grid's specifications has no one statistic to step down on. It keeps its `own`
        outcome, with an equal share of the level. A claim on risk is tested alone with such a share too, since its
        draws have tails so heavy that they would set the bar for all. The other members have the rest.
        """
        hypothesis = self.hypotheses[name]
        family = self._protocol.families[hypothesis.family]
        if family.method != "max_t":
            return None
        if name not in self._joint_results:
            on_panel = {
                member_name: member
                for member_name, member in self.hypotheses.items()
                if member.family == hypothesis.family and not self.is_excluded(member)
            }
            if quantifier_of(hypothesis):
                return _with_share(Simultaneous(own.p_value, own.p_opposite, own.p_margin), 1 / len(on_panel))
            members = {member_name: member for member_name, member in on_panel.items() if _steps_down(member)}
            if name not in members:
                members = {name: hypothesis}
            share = len(members) / len(on_panel)
            level = family.level * panel_share(self._protocol, hypothesis) * share
            run_jointly = TESTS[hypothesis.test].run_jointly
            assert run_jointly is not None
            results = run_jointly(self._analysis, list(members.values()), level)
            self._joint_results.update(zip(members, (_with_share(each, share) for each in results), strict=True))
        return self._joint_results[name]

    def _how_a_crisis_strikes(self, hypothesis: Hypothesis, outcome: Outcome) -> str:
        """Say what the test assumed, if it tested for less risk."""
        claims_less_risk = hypothesis.metric in RISK_METRICS and hypothesis.side != "greater"
        if not (claims_less_risk and outcome.standard_error > 0):
            return ""
        assumptions = []
        if is_risk_against_passive(self._protocol, hypothesis):
            assumptions.append(_SHARED_CRISIS.format(hypothesis.against))
        if self._protocol.panels[hypothesis.panel].has_several_assets:
            assumptions.append(_SAME_ASSETS.format(hypothesis.subject))
        return "; ".join(assumptions)

    def _what_is_held(self, hypothesis: Hypothesis) -> str:
        """Say so if a hypothesis is tested against a buy-and-hold that leaves out some assets."""
        bought = self._analysis.notes.buy_and_hold
        if hypothesis.against == BUY_AND_HOLD and bought and bought.assets_later:
            return f"{BUY_AND_HOLD} holds {bought.in_words}, since the others come after its one purchase"
        return ""

    def _note(self, hypothesis: Hypothesis, outcome: Outcome) -> str:
        """Return the warning that goes with an outcome that has no note of its own, or an empty string."""
        if math.isnan(outcome.standard_error):
            return self._why_untested(hypothesis)
        if roles.is_for_comparison(self._protocol, hypothesis):
            return roles.COMPARISON_NOTE
        return ""

    def _why_untested(self, hypothesis: Hypothesis) -> str:
        ruined = self._ruined_series(hypothesis)
        if ruined:
            return _RUINED.format(" and of ".join(ruined))
        for series in hypothesis.named_series:
            if shows_no_risk(self._analysis.within(hypothesis.window), series, hypothesis):
                return _NO_RISK.format(series)
        return _UNDEFINED


def _steps_down(hypothesis: Hypothesis) -> bool:
    """Return whether a member of a `max_t` family is tested together with the others."""
    return not quantifier_of(hypothesis) and hypothesis.metric not in RISK_METRICS


def _with_share(result: Simultaneous, share: float) -> Simultaneous:
    """Adjust a result's p-values for having only this share of the level."""
    return replace(
        result,
        p_value=min(result.p_value / share, 1.0),
        p_opposite=min(result.p_opposite / share, 1.0),
        p_margin=min(result.p_margin / share, 1.0),
    )


def headlines(analysis: Analysis) -> dict[str, Headline]:
    """Return each strategy's baseline return and Sharpe ratio, averaged over its seeds.

    An interim has none. From one look's figures and the next's, a reader of the ledger could tell the positions.
    """
    by_strategy: dict[str, Headline] = {}
    if analysis.protocol.is_to_date:
        return by_strategy
    for strategy in analysis.run.strategies:
        figures = {
            outcome: finite_or_none(analysis.mean_over_seeds(strategy, BASELINE, outcome))
            for outcome in Headline.model_fields
        }
        by_strategy[strategy] = Headline(**figures)
    return by_strategy
