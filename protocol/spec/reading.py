"""The protocol's `data.reading` (how to read ambiguous files) and `data.flags` (what to do about suspect prices)."""

from collections.abc import Iterable
from datetime import date
from fnmatch import fnmatchcase
from typing import Annotated, Literal
from zoneinfo import available_timezones

from pydantic import Field, field_validator

from prereg.protocol.errors import suggestion
from prereg.protocol.strict import Strict

Values = Literal["prices", "returns", "percent_returns", "rate"]
"""What the numbers in a file can be."""
_Name = Annotated[str, Field(min_length=1, max_length=200)]


class ReadSettings(Strict):
    """Says how to read a file. One that could be read in two ways is refused until a setting picks one."""

    files: _Name | None = None
    """A pattern such as `french_*.csv`: these settings apply only to files whose name matches, in any letter case."""
    encoding: _Name | None = None
    """The encoding of a text file that is not UTF-8, such as `cp1252` or `utf-16`."""
    sheet: _Name | None = None
    """The sheet to read, in a workbook that holds several tables."""
    table: Annotated[int, Field(ge=1)] | _Name | None = None
    """Which of several tables, one below another, to read: its number from 1, or its title. `all` joins them."""
    headings: Annotated[tuple[_Name, ...], Field(min_length=2)] | None = None
    """A heading for each column of a file that has no header. A file that has one keeps it."""
    date_column: _Name | None = None
    """The heading of the column of dates."""
    date_order: Literal["dmy", "mdy", "ymd"] | None = None
    """The order of day, month and year in dates such as 01/02/03."""
    date_format: _Name | None = None
    """A `strptime` pattern such as `%Y%m`; `excel` or `stata` for day numbers; or `unix` or `unix_ms` for times."""
    time_zone: _Name | None = None
    """The exchange's time zone, such as `Europe/Paris`. Timestamps are given the dates that they have there."""
    until: date | None = None
    """The last date to read. Later rows are left out unchecked, as `prereg develop` does after its window."""
    decimal: Literal[".", ","] | None = None
    """The decimal mark. The other mark may then separate thousands."""
    symbol_column: _Name | None = None
    """The heading of the column of symbols, in a long table."""
    symbol: _Name | None = None
    """The symbol of a file that holds one series, in place of the name that the file gives it."""
    price_column: _Name | None = None
    """The heading of the column of closing prices (or returns, or rates), in a long or one-symbol file."""
    values: Values | None = None
    """What the numbers are. Returns (0.01, or 1 in percent) are compounded; an interest rate is kept as written."""
    close_is: Literal["adjusted", "raw"] | None = None
    """Whether a file's only close is already adjusted for splits, or is the price as it was traded."""
    weight_column: _Name | None = None
    """The heading of the column of weights, in a long tape."""
    added_column: _Name | None = None
    """The heading of the dates on which symbols joined, in a membership table."""
    removed_column: _Name | None = None
    """The heading of the dates on which symbols left, in a membership table."""

    @field_validator("encoding")
    @classmethod
    def _known_encoding(cls, encoding: str | None) -> str | None:
        """Encode a letter as a trial: Python also has codecs, such as `hex`, that are not text encodings."""
        try:
            "a".encode(encoding or "utf-8")
        except (LookupError, ValueError):
            raise ValueError(f"{encoding!r} is not a text encoding; try cp1252 or utf-16") from None
        return encoding

    @field_validator("time_zone")
    @classmethod
    def _known_time_zone(cls, name: str | None) -> str | None:
        if name is None:
            return None
        # `localtime` would give other dates on another machine.
        known = available_timezones() - {"localtime"}
        if name not in known:
            raise ValueError(f"{name!r} is not a time zone such as Europe/Paris or UTC.{suggestion(name, known)}")
        return name


class FlagRules(Strict):
    """What a run does about each kind of suspect price: `stop`, go on and `report` it, or `drop` it as missing."""

    spike: Literal["stop", "report", "drop"]
    """A jump that reverses within a few sessions."""
    stale: Literal["stop", "report", "drop"]
    """A long run of one price."""
    bars: Literal["stop", "report", "drop"]
    """A high and low that do not bracket the open and close."""
    jump: Literal["stop", "report"]
    """A lasting jump that looks like a missed split or a slipped decimal. Dropping one price cannot mend it."""
    gap: Literal["stop", "report"]
    """A week or more without a price, between two prices."""


def settings_for(name: str, settings: Iterable[ReadSettings], other_names: Iterable[str] = ()) -> ReadSettings:
    """The settings that apply to the file of this name. Where two entries set the same key, the later one holds.

    A pattern may also match one of `other_names`, such as that of the archive which holds the file.
    """
    names = [each.casefold() for each in (name, *other_names)]
    merged = ReadSettings()
    for entry in settings:
        pattern = (entry.files or "*").casefold()
        # A name such as `prices[1].csv` does not match itself as a pattern.
        if pattern in names or any(fnmatchcase(each, pattern) for each in names):
            merged = merged.model_copy(update=entry.model_dump(exclude_none=True, exclude={"files"}))
    return merged


def setting(key: str, example: str) -> str:
    """Name a setting in a message, both as an option of `prereg inspect` and as a key of the protocol."""
    option = key.replace("_", "-")
    return f'--{option} {example} (in a protocol, "{key}" in data.reading)'
