"""The hypotheses, and the rules that decide them."""

from collections.abc import Iterator

from prereg.analysis.tables import ledger_rows
from prereg.analysis.tables.plan_history import PlanHistory, Wording
from prereg.artifacts.export.markdown import bullets, code_span, escaped
from prereg.artifacts.report.cells import Row
from prereg.artifacts.report.hypothesis_wording import UNITS, tested_comparison
from prereg.artifacts.report.wording import in_units
from prereg.protocol.design import newey_west_lags, sequential_block_sessions
from prereg.protocol.roles import is_for_comparison
from prereg.protocol.spec.document import Protocol
from prereg.protocol.spec.frequency import count_of_sessions
from prereg.protocol.spec.inference import UNFILTERED, Hypothesis
from prereg.protocol.spec.tests import TEST_RULES

_CORRECTIONS = {"holm": "Holm's method", "max_t": "the max-t stepdown, on joint bootstrap draws"}
_NULLS = {
    "random_selection": "the same statistic for as many events, picked at random",
    "shifted_selection": "the same statistic for the same pattern of choices, shifted in time",
    "no_signal_null": "the same statistic on prices that are rebuilt with no signal",
    "shuffled_labels": "the same statistic after training on outcomes that are shuffled",
}
_GRID_CLAIMS = {
    "average": "It is about the mean effect over the grid.",
    "any": "It must be shown for at least one specification, allowing for how many there are.",
    "most": "It must be shown for more than half of the specifications, allowing for how many there are.",
    "all": "It must be shown for every specification.",
}


def hypotheses(history: PlanHistory) -> Iterator[str]:
    """Yield each family's level and its members, and then how a verdict is reached."""
    plan = history.plans[-1]
    protocol = plan.protocol
    if not protocol.hypotheses:
        yield "None is registered. The study estimates sizes, and reaches no verdict."
        return
    for name, family in protocol.families.items():
        yield f"### Family {code_span(name)}"
        yield (
            f"The chance that any of its hypotheses is falsely supported is held to a level of {family.level:g}, "
            f"by {_CORRECTIONS[family.method]}."
        )
        members = [member for member, hypothesis in protocol.hypotheses.items() if hypothesis.family == name]
        yield bullets(" ".join(_sentences(member, protocol, history.wording(plan, member))) for member in members)
    yield "### Decision rules"
    yield bullets(_decision_rules(protocol))
    yield " ".join(_how_to_read(protocol))


def _sentences(name: str, protocol: Protocol, wording: Wording) -> Iterator[str]:
    """Give the author's words from before the data, the claim as it is tested, and any addendum."""
    hypothesis = protocol.hypotheses[name]
    yield f"**{escaped(name)}.**"
    if wording.statement:
        yield f"“{escaped(wording.statement)}”"
    if wording.addendum:
        yield f"Addendum, after the data: “{escaped(wording.addendum)}”"
    yield f"The claim, on the panel {code_span(hypothesis.panel)}: {escaped(tested_comparison(_as_row(hypothesis)))}."
    if hypothesis.over_grid:
        yield _GRID_CLAIMS[hypothesis.over_grid]
    yield _test(protocol, hypothesis)
    if hypothesis.margin is not None:
        margin = in_units(hypothesis.margin, hypothesis.metric)
        yield f"An effect that is shown to fall short of {margin} is negligible."
    if hypothesis.block_volatility_bps and hypothesis.worst_block_loss_bps:
        block = count_of_sessions(sequential_block_sessions(protocol), protocol.data.frequency)
        yield (
            f"It may be decided after any block of {block}. Of the difference in a block it expects a volatility of "
            f"{hypothesis.block_volatility_bps:g} bps, and no loss beyond {hypothesis.worst_block_loss_bps:g} bps."
        )
    if is_for_comparison(protocol, hypothesis):
        yield "**It is for comparison only:** this test rejects too often in this design, so it is always inconclusive."


def _as_row(hypothesis: Hypothesis) -> Row:
    """Return a hypothesis as a row of its table, so that the plan and the results word it alike."""
    cells = {key: "" if value is None else str(value) for key, value in hypothesis}
    positions = {key: position for position, key in enumerate(cells)}
    return Row(ledger_rows.hypotheses.name, 1, positions, tuple(cells.values()))


def _test(protocol: Protocol, hypothesis: Hypothesis) -> str:
    rules = TEST_RULES[hypothesis.test]
    sides = "two-sided" if hypothesis.side == "two_sided" else "one-sided"
    words = f"It takes a {sides} {rules.title} test"
    if hypothesis.test == "newey_west":
        words += f", with {newey_west_lags(protocol, hypothesis)} lags"
    if draws := rules.draws(protocol):
        words += f", with {draws:,} draws"
    if hypothesis.test in _NULLS:
        return f"{words}. Its null is {_NULLS[hypothesis.test]}."
    return f"{words}."


def _decision_rules(protocol: Protocol) -> Iterator[str]:
    yield "**Supported** if its p-value, adjusted for its family, is at most the family's level."
    yield "**Contradicted** if that of the opposite claim is. A two-sided claim has no opposite."
    if any(hypothesis.margin is not None for hypothesis in protocol.hypotheses.values()):
        yield "**Negligible** if it is neither, and the effect is shown at that level to fall short of its margin."
    yield (
        "**Inconclusive** otherwise, which does not show that there is no effect. So is a hypothesis whose statistic "
        "is undefined, or whose panel or strategy a rule below excludes. It still counts in its family."
    )


def _how_to_read(protocol: Protocol) -> Iterator[str]:
    every = protocol.hypotheses.values()
    yield "Every registered test is reported. A panel's first finished run binds, whatever a later one finds."
    if len(protocol.families) > 1:
        yield f"The {len(protocol.families)} families do not share a level: each is a separate chance of false support."
    if any(":" in f"{each.subject}{each.against}" for each in every):
        yield "A name such as `strategy:variant` is the strategy under one of the variants below."
    if any(each.against == UNFILTERED for each in every):
        yield "`unfiltered` stands for all the events, whether or not they are taken."
    yield from dict.fromkeys(UNITS[each.metric] for each in every if each.metric in UNITS)
