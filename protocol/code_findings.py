"""What running a strategy showed about where its information came from, beside the history that it was handed."""

from typing import Literal

from prereg.protocol.strict import Strict

ConfinementName = Literal["landlock", "python"]
"""What held the user's code to its frozen files and the libraries: Linux's Landlock, or a guard inside Python."""


class CodeFindings(Strict):
    """What one strategy's rule, Python features and estimator did. A strategy with none of them opens nothing."""

    files: tuple[str, ...] = ()
    """The declared files, other than code, that it opened or may have opened. Sorted paths in the study."""
    library_data: tuple[str, ...] = ()
    """The data files that it opened inside libraries. Sorted paths such as `arch/data/sp500/sp500.csv.gz`."""
    depends_on_price_level: bool = False
    """Whether its first decisions change when each symbol's adjusted prices are rescaled."""
    confinement: ConfinementName | None = None
    """The weakest that was in force. None if the strategy runs no code of the user's."""
    typed_tables: tuple[str, ...] = ()
    """Where data is typed into what it ran: Python files by their paths in the study, or `params`. Sorted."""
    decisions_not_on_time: int | None = None
    """Of a `live` strategy. None for any other, and for the stand-in that is traded before a freeze."""

    @property
    def opened(self) -> tuple[str, ...]:
        """All the data that it had beside its history: the study's files, the libraries', then typed tables."""
        return (*self.files, *self.library_data, *(f"a table in {place}" for place in self.typed_tables))
