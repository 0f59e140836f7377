"""A panel's results in one form, whether a table or the ledger holds them, so that all are compared alike."""

from collections.abc import Collection, Iterable, Iterator, Mapping

from prereg.analysis.comparison import Difference, differences
from prereg.analysis.panel import Analysis
from prereg.analysis.panel_run import PanelRun
from prereg.analysis.sheet import Sheet
from prereg.analysis.tables import catalog, portfolios, predictions, selection_bias
from prereg.analysis.tables.spec import Stage
from prereg.analysis.tests.findings import findings, headlines
from prereg.protocol.ledger.events import Finding, Headline
from prereg.protocol.spec.document import Protocol
from prereg.protocol.spec.tests import draws_of

HEADLINES = "the ledger's headlines"
FINDINGS = "the ledger's findings"
Results = dict[str, Sheet]
"""One panel's rows, under a table's name, `HEADLINES` or `FINDINGS`. A table with no rows may be left out."""
_LEDGER_KEYS = {HEADLINES: ("panel", "strategy"), FINDINGS: ("panel", "hypothesis")}
_LEDGER_STAGES: dict[str, Stage] = {HEADLINES: "accounts", FINDINGS: "decisions"}


def names_of_stage(stage: Stage) -> list[str]:
    """The results that one part of a reproduction grades."""
    stages = {name: table.stage for name, table in catalog.TABLES.items()} | _LEDGER_STAGES
    return [name for name in stages if stages[name] == stage]


def recorded(run: PanelRun, sheets: Mapping[str, Sheet]) -> Results:
    """What a bundle says of a panel. `sheets` hold that panel's rows."""
    return {
        **sheets,
        HEADLINES: _headlines_sheet(run, run.result.headline),
        FINDINGS: findings_sheet(run, run.result.findings),
    }


def computed(analysis: Analysis, names: Collection[str]) -> Results:
    """The named results, as today's methods compute them."""
    results = catalog.panel_sheets(analysis, [name for name in names if name in catalog.TABLES])
    if HEADLINES in names:
        results[HEADLINES] = _headlines_sheet(analysis.run, headlines(analysis))
    if FINDINGS in names:
        results[FINDINGS] = findings_sheet(analysis.run, findings(analysis))
    return results


def compared(names: Iterable[str], found: Results, expected: Results) -> Iterator[Difference]:
    """Every difference in the named results, which today's release must know."""
    for name in names:
        either = found.get(name) or expected.get(name)
        if either is None:
            continue
        empty = Sheet(either.columns, ())
        keys = _LEDGER_KEYS.get(name) or catalog.TABLES[name].key_columns
        yield from differences(name, keys, found.get(name, empty), expected.get(name, empty))


def method_behind(difference: Difference) -> str:
    """The name of the method that computes a cell. The ledger's headlines are cells of `family_summary`."""
    if difference.table == FINDINGS:
        return f"test.{difference.cells['test']}"
    if difference.table == HEADLINES:
        return f"table.{portfolios.family_summary.name}"
    return f"table.{difference.table}"


def draws_behind(difference: Difference, protocol: Protocol) -> int | None:
    """How many random draws a row's intervals and p-values come from, or None if they come from none."""
    if difference.table == selection_bias.predictive_ability.name and protocol.predictive_ability:
        return protocol.predictive_ability.draws
    table = catalog.TABLES.get(difference.table)
    if table and table.resampled:
        return protocol.uncertainty.draws
    test = difference.cells.get("test") or difference.cells.get("control")
    if difference.table == predictions.trade_tests.name:
        test = difference.column.removesuffix("_p")
    return draws_of(test or "", protocol)


def is_sampling_error(difference: Difference, protocol: Protocol) -> bool:
    """Whether other random draws could have made this difference."""
    draws = draws_behind(difference, protocol)
    return draws is not None and difference.within(difference.sampling_error(draws))


def findings_sheet(run: PanelRun, by_hypothesis: Mapping[str, Finding]) -> Sheet:
    """Findings as a table, each beside its test and its two sides, with a further row for each of its steps."""
    figures = [name for name in Finding.model_fields if name not in ("design_sha256", "steps")]
    rows = []
    for name, finding in by_hypothesis.items():
        hypothesis = run.protocol.hypotheses.get(name)
        design = (hypothesis.test, hypothesis.subject, hypothesis.against) if hypothesis else (None, None, None)
        rows.append((run.name, name, *design, *(getattr(finding, figure) for figure in figures)))
        for step in finding.steps:
            cells = (getattr(step, figure, None) for figure in figures)
            rows.append((run.name, f"{name} at block {step.block}", *design, *cells))
    return Sheet.of((*_LEDGER_KEYS[FINDINGS], "test", "subject", "against", *figures), rows)


def _headlines_sheet(run: PanelRun, by_strategy: Mapping[str, Headline]) -> Sheet:
    rows = [(run.name, strategy, *dict(headline).values()) for strategy, headline in by_strategy.items()]
    return Sheet.of((*_LEDGER_KEYS[HEADLINES], *Headline.model_fields), rows)
