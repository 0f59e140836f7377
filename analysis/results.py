"""A panel's figures in one form, whether a table or the ledger holds them, so that all are compared alike."""

from collections.abc import Collection, Iterator, Mapping

from prereg.analysis.comparison import Difference, differences
from prereg.analysis.panel import Analysis
from prereg.analysis.panel_run import PanelRun
from prereg.analysis.sheet import Sheet
from prereg.analysis.tables import catalog, inference, predictions
from prereg.analysis.tests.findings import findings, headlines
from prereg.protocol.ledger.events import Finding, Headline
from prereg.protocol.spec.document import Protocol

HEADLINES, FINDINGS = "the ledger's headlines", "the ledger's findings"
Figures = dict[str, Sheet]
"""By a table's name, `HEADLINES` or `FINDINGS`."""


def recorded(run: PanelRun, sheets: Mapping[str, Sheet]) -> Figures:
    """What a bundle says of a panel. `sheets` hold that panel's rows."""
    return {**sheets, HEADLINES: _headlines(run, run.result.headline), FINDINGS: _findings(run, run.result.findings)}


def computed(analysis: Analysis, names: Collection[str]) -> Figures:
    """What a panel's series give."""
    figures = catalog.panel_sheets(analysis, [name for name in names if name in catalog.TABLES])
    if HEADLINES in names:
        figures[HEADLINES] = _headlines(analysis.run, headlines(analysis))
    if FINDINGS in names:
        figures[FINDINGS] = _findings(analysis.run, findings(analysis))
    return figures


def compared(names: Collection[str], found: Figures, expected: Figures) -> Iterator[Difference]:
    """Every difference in the named figures."""
    for name in names:
        if sheet := found.get(name) or expected.get(name):
            table, nothing = catalog.TABLES.get(name), Sheet(sheet.columns, ())
            keys = ("panel", *table.keys) if table else sheet.columns[:2]
            yield from differences(source_of(name), keys, found.get(name, nothing), expected.get(name, nothing))


def source_of(name: str) -> str:
    """Where a reader finds these figures."""
    return f"tables/{name}.csv" if name in catalog.TABLES else name


def draws_behind(difference: Difference, protocol: Protocol) -> int | None:
    """How many random draws a row's intervals and p-values come from, if any do."""
    cells, selection = difference.cells, protocol.scoring and protocol.scoring.selection
    method = cells.get("test") or cells.get("control") or difference.column.removesuffix("_p")
    for control, rules in protocol.controls.items():
        if method == control:
            return rules.draws
    if difference.source in (FINDINGS, source_of(predictions.trade_tests.name)) and method.endswith("_selection"):
        return selection.draws if selection else None
    if protocol.predictive_ability and difference.source == source_of(inference.predictive_ability.name):
        return protocol.predictive_ability.draws
    resampled = {source_of(name) for name, table in catalog.TABLES.items() if table.resampled}
    return protocol.uncertainty.draws if method == "bootstrap" or difference.source in resampled else None


def is_sampling_error(difference: Difference, protocol: Protocol) -> bool:
    """Whether other random draws could have made this difference."""
    draws = draws_behind(difference, protocol)
    return draws is not None and difference.within(difference.sampling_error(draws))


def _headlines(run: PanelRun, by_strategy: Mapping[str, Headline]) -> Sheet:
    rows = ((run.name, name, *dict(figures).values()) for name, figures in by_strategy.items())
    return Sheet.of(("panel", "strategy", *Headline.model_fields), rows)


def _findings(run: PanelRun, by_hypothesis: Mapping[str, Finding]) -> Sheet:
    rows = []
    for name, finding in by_hypothesis.items():
        h = run.protocol.hypotheses.get(name)
        design = (h.test, h.subject, h.against) if h else (None, None, None)
        rows.append((run.name, name, *design, *dict(finding).values()))
    return Sheet.of(("panel", "hypothesis", "test", "subject", "against", *Finding.model_fields), rows)
