"""Checks the development window against the study's other dates."""

from collections.abc import Iterator

from prereg.protocol.spec.document import Protocol


def faults(protocol: Protocol) -> Iterator[str]:
    """Yield a sentence if the development window's dates are out of order."""
    development = protocol.data.development
    if development and not protocol.data.start < development.evaluation_start < development.end:
        yield (
            "data.development.evaluation_start: expected a date after data.start and before data.development.end; "
            "a study that is not developed can leave data.development out"
        )
