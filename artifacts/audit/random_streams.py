"""Tells when a result differs only because another version of NumPy or `arch` drew other random numbers."""

from importlib import metadata

from prereg.analysis import results
from prereg.analysis.comparison import Difference
from prereg.analysis.panel import starts_digest
from prereg.analysis.tables import selection_bias
from prereg.artifacts.bundle.contents import BundledPanel


def has_other_stream(panel: BundledPanel) -> bool:
    """Whether the run's notes say that its bootstrap drew other random numbers than this NumPy does."""
    if not panel.run.strategies:
        return False
    sessions = panel.notes.rows_kept - panel.notes.history_rows
    return panel.notes.bootstrap_starts != starts_digest(panel.run.protocol, sessions)


def other_library(panel: BundledPanel, difference: Difference) -> str | None:
    """The library whose other version can explain a difference. Claiming one buys no more than sampling error."""
    if not results.is_sampling_error(difference, panel.run.protocol):
        return None
    if has_other_stream(panel):
        return "numpy"
    # `arch` makes the draws of its own test, so no digest of ours covers them.
    is_drawn_by_arch = difference.table == selection_bias.predictive_ability.name
    if is_drawn_by_arch and panel.versions.get("arch") != metadata.version("arch"):
        return "arch"
    return None
