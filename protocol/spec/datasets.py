"""The protocol's `datasets`: values other than prices, each with the date from which it was known."""

from pathlib import PurePosixPath
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from prereg.protocol.spec.values import Distinct, Identifier, StudyPath
from prereg.protocol.strict import Strict


class Availability(Strict):
    """When a value became public. Give exactly one key. The value is known from the first session on or after that
    date."""

    after_days: Annotated[int, Field(ge=0, le=3_660)] | None = None
    """This many calendar days after its own date."""
    after_months: Annotated[int, Field(ge=0, le=120)] | None = None
    """This many months after its own date. A month's end stays a month's end."""
    column: Annotated[str, Field(min_length=1, max_length=200)] | None = None
    """On the date in the column with this heading. Only this lets a later row restate an earlier value."""

    @model_validator(mode="after")
    def _has_one_key(self) -> Self:
        if [self.after_days, self.after_months, self.column].count(None) != 2:
            raise ValueError("expected exactly one of after_days, after_months and column")
        return self

    def __str__(self) -> str:
        """Words that follow "known", such as "6 months after its date"."""
        if self.column:
            return f"from the date in its column {self.column}"
        number = self.after_days or self.after_months
        if not number:
            return "on its own date, with no lag"
        unit = "day" if self.after_days else "month"
        return f"{number} {unit}{'' if number == 1 else 's'} after its date"


class Dataset(Strict):
    """A table that strategies see only as it was known. An expression reads a column as `name.column`."""

    kind: Literal["per_symbol", "common"]
    """Whether each asset has values of its own, or all share them."""
    file: StudyPath
    """The name of a file among those given with `--data`, or its path in the study if it is pinned."""
    columns: Annotated[tuple[Identifier, ...], Field(min_length=1, max_length=1_000), Distinct]
    """The headings to read. A wide table by symbol has one column, which takes the name given here."""
    text_columns: Annotated[tuple[Identifier, ...], Distinct] = ()
    """Those of `columns` that hold text. One that an expression compares with a quoted constant need not be listed."""
    available: Availability
    """When each value became public."""
    expires_after_days: Annotated[int, Field(ge=0, le=36_600)] | None
    """A value whose own date is more than this many days old is missing. With null, it never expires."""
    pinned: bool = False
    """Whether the freeze records the file's hash. If not, give the file with `--data`. Later runs are then held to the
    first values that a strategy read."""

    @property
    def file_name(self) -> str:
        """The file's name, without any folder."""
        return PurePosixPath(self.file).name
