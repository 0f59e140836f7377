"""A live run's decisions, beside its tapes."""

from collections.abc import Iterator

from prereg.analysis.panel import Analysis
from prereg.engines.tape import Tape
from prereg.protocol.ledger.openings import DecisionKey
from prereg.protocol.spec.execution import BASELINE
from prereg.strategies.live.decisions import JudgedDecision, decisions_of_run, rules_with_commitments
from prereg.strategies.live.tapes import SAME_WEIGHT, weight_differences


def decisions_in(analysis: Analysis) -> list[JudgedDecision]:
    """Return what each decision amounts to. Only a frozen live study has any."""
    return decisions_of_run(analysis.run.plan, analysis.notes.gaps)


def rule_tapes(analysis: Analysis) -> Iterator[tuple[str, str, Tape]]:
    """Yield the strategy, seed and tape of each frozen rule that ran and commits its weights."""
    run = analysis.run
    rules = rules_with_commitments(run.protocol, run.name)
    for strategy, seed in run.seeded():
        if strategy in rules:
            yield strategy, seed, analysis.tapes[strategy, seed, BASELINE].tape()


def differences_from_rules(analysis: Analysis) -> dict[DecisionKey, float]:
    """Return how far each revealed commitment of a frozen rule is from what the rule gives on the run's prices."""
    record = analysis.run.plan.live
    differences: dict[DecisionKey, float] = {}
    if record is not None:
        for strategy, seed, tape in rule_tapes(analysis):
            differences |= weight_differences(tape, record.of_tape(strategy, seed))
    return differences


def differing_rules(analysis: Analysis) -> list[tuple[str, str]]:
    """Return the strategy and seed of each frozen rule whose committed weights are not all those of its tape."""
    differing = [key for key, difference in differences_from_rules(analysis).items() if difference > SAME_WEIGHT]
    return list(dict.fromkeys((key.strategy, key.seed) for key in differing))
