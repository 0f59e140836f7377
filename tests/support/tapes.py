"""Reads a finished run's target weights."""

import pandas as pd


def targets(results, strategy, universe="baseline"):
    """A deterministic strategy's weights on the run's only panel, by decision date and symbol."""
    (panel,) = results.bundle.panels.values()
    tape = panel.stored_tape(panel.run.tape_files()[strategy, "deterministic", universe]).tape()
    return pd.DataFrame(tape.weights, pd.DatetimeIndex(tape.dates), list(tape.symbols))
