"""Gathers what the user's code opened, over the many processes that one strategy may need."""

from collections.abc import Iterable

from prereg.protocol.code_findings import CodeFindings, ConfinementName


class FindingsLog:
    """What has been found so far of each of the user's functions."""

    def __init__(self) -> None:
        self._of_strategies: dict[str, CodeFindings] = {}
        self._of_features: dict[str, CodeFindings] = {}

    def add_to_strategy(self, name: str, *findings: CodeFindings) -> None:
        """Add what a strategy's rule or estimator did."""
        self._of_strategies[name] = combined([self._of_strategies.get(name, CodeFindings()), *findings])

    def add_to_feature(self, name: str, findings: CodeFindings) -> None:
        """Add what a Python feature did."""
        self._of_features[name] = combined([self._of_features.get(name, CodeFindings()), findings])

    def of(self, strategy: str, features: Iterable[str]) -> CodeFindings:
        """Return what was found of a strategy, which reads these Python features."""
        of_features = [self._of_features[name] for name in features if name in self._of_features]
        return combined([self._of_strategies.get(strategy, CodeFindings()), *of_features])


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
        typed_tables=tuple(sorted({place for piece in pieces for place in piece.typed_tables})),
    )
