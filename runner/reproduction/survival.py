"""Sets the reviewer's verdicts and headline figures beside the author's."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from prereg.analysis.looks import rulings_at_a_look
from prereg.analysis.panel import Analysis
from prereg.analysis.panel_run import PanelRun
from prereg.analysis.tables.ledger_rows import deciding_p_column
from prereg.analysis.verdicts import Ruling, by_design, findings_of, first_findings, settled_rulings
from prereg.artifacts.bundle.contents import Bundle
from prereg.artifacts.methods import MadeBy
from prereg.protocol.design import family_of
from prereg.protocol.ledger.events import Finding
from prereg.protocol.spec.execution import BASELINE
from prereg.protocol.spec.inference import BUY_AND_HOLD
from prereg.runner.reproduction.grades import Figure, Graded, PanelGrades, Tested, VerdictCheck
from prereg.runner.reproduction.original import Original
from prereg.runner.reproduction.rounding import MATERIAL, MATERIAL_STANDARD_ERRORS, USE_FINER_PRICES
from prereg.stats.metrics import finite_or_none

FindingsByPanel = Mapping[str, Mapping[str, Finding]]
"""What each panel's tests found on the reviewer's prices. A panel whose tests were not run again has nothing."""


def figures(original: Original, ours: Analysis | None, rerun: list[str]) -> Iterator[Figure]:
    """Yield the Sharpe ratio and return of each baseline, then of each benchmark.

    A strategy has the reviewer's only if it is in `rerun`.
    """
    by_name = {row["strategy"]: row for row in _records(original, "family_summary") if row["variant"] == BASELINE}
    of_benchmarks = [*_records(original, "benchmarks"), *_records(original, BUY_AND_HOLD)]
    benchmarks = {row.get("benchmark", BUY_AND_HOLD): row for row in of_benchmarks}
    for name, row in (by_name | benchmarks).items():
        for column in MATERIAL:
            here = None
            if ours and (name in rerun or name in benchmarks):
                here = finite_or_none(ours.mean_over_seeds(name, BASELINE, column))
            yield Figure(name, column, finite_or_none(float(row[column] or "nan")), here)


def _records(original: Original, table: str) -> Sequence[Mapping[str, str]]:
    sheet = original.results.get(table)
    return sheet.records() if sheet else ()


def verdict_checks(bundle: Bundle, ours: FindingsByPanel) -> Iterator[VerdictCheck]:
    """Yield a check of each hypothesis that the bundle's runs tested.

    A family is ruled on as a whole. Members that were not tested again, on other panels, keep the author's findings.
    """
    their_findings: dict[str, Finding] = {}
    our_findings: dict[str, Finding] = {}
    for run in bundle.runs:
        their_findings |= by_design(run.plan, run.result.findings)
        our_findings |= by_design(run.plan, ours[run.name] or run.result.findings)
    for run in bundle.runs:
        their_rulings = _rulings(bundle, run, their_findings)
        our_rulings = _rulings(bundle, run, our_findings)
        for name, finding in run.result.findings.items():
            hypothesis = run.protocol.hypotheses[name]
            again = ours[run.name].get(name)
            yield VerdictCheck(
                hypothesis=name,
                panel=run.name,
                metric=hypothesis.metric,
                level=run.protocol.families[hypothesis.family].level,
                author=_tested(finding, their_rulings.get(name)),
                reviewer=_tested(again, our_rulings.get(name)) if again else None,
            )


def with_verdicts(panel: PanelGrades, run: PanelRun, checks: list[VerdictCheck]) -> PanelGrades:
    """Add the verdicts to a panel's grade. However small the differences, one that changes is not reproduced."""
    parts = [panel.decisions]
    is_only_rounding = bool(panel.rounding) and panel.grade != "different"
    for check in checks:
        if check.panel != panel.panel or check.reviewer is None:
            continue
        if check.reviewer.verdict != check.author.verdict:
            change = f"Hypothesis {check.hypothesis} was {check.author.verdict}, and is {check.reviewer.verdict} here."
            if is_only_rounding:
                parts.append(Graded("not established", (f"{change} Rounding could do that. {USE_FINER_PRICES}",)))
            else:
                family = family_of(run.protocol, run.protocol.hypotheses[check.hypothesis])
                tests = dict.fromkeys(f"test.{member.test}" for member in family)
                made_by = MadeBy(run.attempt.start.methods)
                parts.append(Graded("different", (change,)).unless_method_changed(made_by, tests))
        elif is_only_rounding and _moved_materially(check.author, check.reviewer):
            moved = f"The estimate of {check.hypothesis} differs, and your prices are too coarse to tell why."
            parts.append(Graded("not established", (f"{moved} {USE_FINER_PRICES}",)))
    return replace(panel, decisions=Graded.of(parts))


def _moved_materially(author: Tested, reviewer: Tested) -> bool:
    if author.estimate is None or reviewer.estimate is None or reviewer.standard_error is None:
        return False
    return abs(author.estimate - reviewer.estimate) > MATERIAL_STANDARD_ERRORS * reviewer.standard_error


def _rulings(bundle: Bundle, run: PanelRun, of_bundle: Mapping[str, Finding]) -> dict[str, Ruling]:
    """Rule on each family that is complete with these findings, by digest, and those that the ledger has besides."""
    plan = run.plan
    is_look = run.attempt.kind.to_date
    recorded = findings_of(bundle.runs) if is_look else first_findings(bundle.state, bundle.frozen_plans)
    by_digest = {digest: found.finding for digest, found in recorded.items()} | dict(of_bundle)
    return dict(rulings_at_a_look(plan, by_digest)) if is_look else settled_rulings(plan, by_digest)


def _tested(finding: Finding, ruling: Ruling | None) -> Tested:
    if ruling is None:
        return Tested(finding.estimate, finding.standard_error, None, "pending")
    deciding_p = getattr(ruling, deciding_p_column(ruling.verdict))
    return Tested(finding.estimate, finding.standard_error, deciding_p, ruling.verdict)
