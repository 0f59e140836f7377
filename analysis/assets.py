"""Tells which assets a finished run had."""

from prereg.analysis.notes import Notes
from prereg.analysis.panel_run import PanelRun
from prereg.protocol.universe import assets_among


def assets_of(run: PanelRun, notes: Notes) -> tuple[str, ...]:
    """Return a panel's risky assets. For `"symbols": "all"`, only the run's notes tell which they were."""
    return assets_among(run.protocol, run.name, (series.symbol for series in notes.series))
