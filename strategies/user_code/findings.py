"""What running a strategy showed about where its information came from, beside the history that it was handed."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

ConfinementName = Literal["landlock", "python"]
"""What held the user's code to its frozen files and the libraries: Linux's Landlock, or a guard inside Python."""


@dataclass(frozen=True)
class CodeFindings:
    """What one strategy's rule, Python features and estimator did. A strategy with none of them opens nothing."""

    files: tuple[str, ...] = ()
    """The declared files, other than code, that it opened or may have opened. Sorted paths in the study."""
    library_data: tuple[str, ...] = ()
    """The data files that it opened inside libraries. Sorted paths such as `arch/data/sp500/sp500.csv.gz`."""
    depends_on_price_level: bool = False
    """Whether its first decisions change when each symbol's adjusted prices are rescaled."""
    confinement: ConfinementName | None = None
    """The weakest that was in force. None if the strategy runs no code of the user's."""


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
