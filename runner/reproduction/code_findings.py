"""Grades what a bundle says of a strategy's code against what running it again finds.

Only a bundle that claims too much is at fault. One that is more cautious than this run gets a remark.
"""

from collections.abc import Iterator

from prereg.analysis.causality import Causality, caution_cell
from prereg.protocol.code_findings import CodeFindings
from prereg.runner.reproduction.grades import Grade, Graded
from prereg.runner.reproduction.original import Original


def graded_findings(original: Original, name: str, ours: CodeFindings, *, same_prices: bool) -> Graded:
    """Compare the files that the strategy `name` opened, its dependence on price levels, and its confinement."""
    theirs = original.run.code.get(name)
    if theirs is None and original.made_by.release:
        return _graded_without_record(original, name, ours)
    return Graded.of(_differences(name, theirs or CodeFindings(), ours, same_prices=same_prices))


def _graded_without_record(original: Original, name: str, ours: CodeFindings) -> Graded:
    """Say what an earlier release did not look for. Its label stands unless the code is seen to open data."""
    here = Causality.of(original.run.protocol, name, ours)
    if ours.opened:
        return Graded("not established", (f"{caution_cell([here])} The bundle does not say so.",))
    if ours.depends_on_price_level:
        return Graded("identical", (caution_cell([here]),))
    if here.label != original.run.causality[name].label:
        return Graded("identical", (f"{name} opens no data here, so its causality is {here.label}.",))
    return Graded("identical")


def _differences(name: str, theirs: CodeFindings, ours: CodeFindings, *, same_prices: bool) -> Iterator[Graded]:
    for file in ours.opened:
        if file not in theirs.opened:
            yield Graded("different", (f"{name} opens {file} here, and the bundle does not say so.",))
    for file in theirs.opened:
        if file not in ours.opened:
            yield Graded("identical", (f"{name} opened {file} for the author, and does not here.",))
    if ours.depends_on_price_level and not theirs.depends_on_price_level:
        # The check samples the first decisions, and other prices may bring one nearer to a threshold.
        grade: Grade = "different" if same_prices else "not established"
        yield Graded(grade, (f"{name} depends on price levels here, and the bundle does not say so.",))
    if theirs.confinement and ours.confinement != theirs.confinement:
        confinements = f"{ours.confinement} here, and {theirs.confinement} for the author"
        yield Graded("identical", (f"The confinement of {name} is {confinements}.",))
