"""Gathers what the user's code opened, over the many processes that one strategy may need."""

from collections.abc import Iterable

from prereg.protocol.code_findings import CodeFindings as CodeFindings
from prereg.protocol.code_findings import ConfinementName


def combined(findings: Iterable[CodeFindings]) -> CodeFindings:
    """Return all that was found in several pieces of one strategy's work."""
    pieces = list(findings)
    confinements = {piece.confinement for piece in pieces}
    weakest_first: tuple[ConfinementName, ...] = ("python", "landlock")
    return CodeFindings(
        files=tuple(sorted({file for piece in pieces for file in piece.files})),
        library_data=tuple(sorted({file for piece in pieces for file in piece.library_data})),
        depends_on_price_level=any(piece.depends_on_price_level for piece in pieces),
        confinement=next((name for name in weakest_first if name in confinements), None),
    )
