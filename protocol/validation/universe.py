"""Checks the keys that define a panel's universe by rule. Every fault starts with the dotted path of its key."""

from collections.abc import Iterator

from prereg.protocol.spec.data import ALL
from prereg.protocol.spec.document import Protocol, PythonFeature
from prereg.protocol.spec.sources import FileSource


def universe_faults(protocol: Protocol) -> Iterator[str]:
    """Yield a sentence for each `all` that no file can answer, and each `eligible` that reads a Python feature."""
    for name, panel in protocol.panels.items():
        if panel.symbols == ALL and not isinstance(protocol.data.source, FileSource):
            yield f'panels.{name}.symbols: "all" means every series in the files, so data.source must be "files"'
        for read in sorted(protocol.names_in_eligible(name)):
            if isinstance(protocol.features.get(read), PythonFeature):
                yield (
                    f"panels.{name}.eligible: {read} is a Python feature, which is itself handed the members; "
                    "write it as an expression, or supply it as a dataset"
                )
