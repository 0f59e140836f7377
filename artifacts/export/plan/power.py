"""What each hypothesis could detect."""

from collections.abc import Iterator, Sequence

from prereg.artifacts.export.markdown import bullets, code_span
from prereg.artifacts.report.wording import in_units, metric_name
from prereg.protocol.power import RehearsedPower
from prereg.protocol.roles import is_for_comparison
from prereg.protocol.spec.document import Protocol

_DIGITS = 3


def power_paragraphs(
    protocol: Protocol, locked: Sequence[RehearsedPower], later: Sequence[RehearsedPower]
) -> Iterator[str]:
    """Say what each hypothesis could detect.

    Args:
        protocol: The frozen one.
        locked: The figures in its lock.
        later: Those from any rehearsals of it that the study holds. They are used only where the lock has none.
    """
    if not protocol.hypotheses:
        yield "No hypothesis is registered, so there is no power to give."
        return
    known = {each.hypothesis: each for each in (*later, *locked)}
    if known:
        yield (
            "The author rehearsed this very plan on simulated markets with no signal. Each figure is the true effect "
            "that would be supported four times in five, allowing for the hypothesis's family. It is the median over "
            "the markets. They have no sectors, styles or crashes, so a strategy that bets on one has less power than "
            "is stated here. A range spans 95% of the markets, or all of them if they are fewer than 40. With n "
            "markets, another would then fall outside 2 times in n + 1."
        )
    lines = []
    for name, hypothesis in protocol.hypotheses.items():
        if is_for_comparison(protocol, hypothesis):
            words = "for comparison only. Its test rejects too often in this design, so it is always inconclusive."
        elif name not in known:
            words = "not rehearsed as frozen, so its power is not known."
        else:
            standing = "was frozen with the plan"
            if known[name] not in locked:
                standing = "**was not frozen with the plan**, so the freeze does not date it"
            rehearsal = code_span(known[name].rehearsal)
            source = f"The markets had {known[name].market}. The figure, from {rehearsal}, {standing}."
            words = f"{_figures(known[name], hypothesis.metric)} {source}"
        lines.append(f"`{name}`: {words}")
    yield bullets(lines)


def _figures(row: RehearsedPower, metric: str) -> str:
    if row.smallest_detectable_effect is None:
        return "its statistic was undefined, or did not vary, in every simulated market."
    size = in_units(row.smallest_detectable_effect, metric, _DIGITS)
    effect = f"a true effect of {size} in {metric_name(metric)} has {row.power:.0%} power"
    if row.effect_low is None or row.effect_high is None or None in (row.power_low, row.power_high):
        return f"{effect}. That rests on one market, so it has no range."
    return (
        f"{effect}. Among the {row.markets} markets, its power ranged from {row.power_low:.0%} to "
        f"{row.power_high:.0%}. The effect with {row.power:.0%} power ranged from "
        f"{in_units(row.effect_low, metric, _DIGITS)} to {in_units(row.effect_high, metric, _DIGITS)}."
    )
