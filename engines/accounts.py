"""Daily accounts, which every engine returns."""

from dataclasses import dataclass, fields

import numpy as np

from prereg.marketdata.bars import Floats
from prereg.protocol.errors import IntegrityError

IDENTITY_TOLERANCE = 1e-12


@dataclass(frozen=True)
class Accounts:
    """One value for each row. Returns are fractions of the previous row's NAV, and trades of the NAV they met."""

    net_return: Floats
    asset_contribution: Floats
    cash_contribution: Floats
    cost: Floats
    """Trading costs and borrow fees."""
    one_way_turnover: Floats
    traded_notional: Floats
    risky_exposure: Floats
    """Gross, as the row's return was earned."""

    @property
    def columns(self) -> dict[str, Floats]:
        """The series by name."""
        return {field.name: getattr(self, field.name) for field in fields(self)}

    @property
    def explained_return(self) -> Floats:
        """What the contributions add up to."""
        return self.asset_contribution + self.cash_contribution - self.cost

    def rows(self, chosen: slice) -> "Accounts":
        """Some of the rows."""
        return Accounts(*(series[chosen] for series in self.columns.values()))

    def check_identity(self) -> None:
        """Each engine finds the net return from the NAV, apart from its parts, so this compares two calculations."""
        scale = np.maximum(1, np.maximum(self.risky_exposure, np.abs(self.asset_contribution)))
        holds = np.abs(self.net_return - self.explained_return) <= IDENTITY_TOLERANCE * scale
        if not holds.all():
            raise IntegrityError(
                f"On row {holds.argmin() + 1}, the net return is not asset plus cash contribution minus cost."
            )


class RuinError(Exception):
    """The account's value fell to zero or below on a row."""

    def __init__(self, row: int) -> None:
        super().__init__(row)
        self.row = row
