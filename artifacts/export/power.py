"""The answer to a registry's question on statistical power."""

from collections.abc import Iterator, Sequence

from prereg.artifacts.export.markdown import bullets, code_span
from prereg.protocol.power import RehearsedPower
from prereg.protocol.roles import is_for_comparison
from prereg.protocol.spec.document import Protocol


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
            "From the author's rehearsal of this very plan, on simulated markets with no signal. Each effect is the "
            "median over the markets. Its range spans 95% of them, or all if they are fewer than 40: a range from "
            "n markets then misses another 2 times in n + 1. Returns are fractions a year."
        )
    lines = []
    for name, hypothesis in protocol.hypotheses.items():
        if is_for_comparison(protocol, hypothesis):
            words = "for comparison only. Its test rejects too often in this design, so it is always inconclusive."
        elif name not in known:
            words = "not rehearsed as frozen, so its power is not known."
        else:
            standing = (
                "kept in the lock" if known[name] in locked else "**not in the lock**, so the freeze does not date it"
            )
            source = f"Simulated with {known[name].market}, in {code_span(known[name].rehearsal)}; {standing}."
            words = f"{_figures(known[name], hypothesis.metric)} {source}"
        lines.append(f"`{name}`: {words}")
    yield bullets(lines)


def _figures(row: RehearsedPower, metric: str) -> str:
    if row.smallest_detectable_effect is None:
        return "its statistic was undefined, or did not vary, in every simulated market."
    effect = f"a true effect of {row.smallest_detectable_effect:.3g} in `{metric}` has {row.power:.0%} power"
    if None in (row.effect_low, row.effect_high, row.power_low, row.power_high):
        return f"{effect}. That rests on one market, so it has no range."
    return (
        f"{effect}. Over {row.markets} markets that effect had {row.power_low:.0%} to {row.power_high:.0%} power, "
        f"and {row.power:.0%} power took {row.effect_low:.3g} to {row.effect_high:.3g}."
    )
