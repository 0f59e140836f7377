"""The options that say how to read an ambiguous file. Each is a key of a protocol's `data.reading`."""

from collections.abc import Callable
from typing import Any, TypeVar

import click

_Command = TypeVar("_Command", bound=Callable[..., Any])
Setting = str | list[str] | None


def _split_headings(_context: click.Context, _option: click.Parameter, text: str | None) -> list[str] | None:
    return None if text is None else [heading.strip() for heading in text.split(",")]


_OPTIONS = (
    click.option("--files", metavar="PATTERN", help="Apply the other settings only to files whose name matches."),
    click.option(
        "--encoding", metavar="NAME", help="The encoding of text that is not UTF-8, such as cp1252 or utf-16."
    ),
    click.option("--sheet", metavar="NAME", help="The sheet to read in a workbook."),
    click.option("--table", metavar="NUMBER|TITLE", help="Which of several tables in one file to read, or all."),
    click.option(
        "--headings",
        metavar="A,B,...",
        callback=_split_headings,
        help="A heading for each column of a file that has no header.",
    ),
    click.option("--date-column", metavar="HEADING", help="The column of dates."),
    click.option("--date-order", type=click.Choice(["dmy", "mdy", "ymd"]), help="The order of day, month and year."),
    click.option("--date-format", metavar="PATTERN", help="A strptime pattern, or excel, stata, unix or unix_ms."),
    click.option("--time-zone", metavar="ZONE", help="The exchange's time zone, such as Europe/Paris."),
    click.option("--until", metavar="DATE", help="Leave out later rows, so that a holdout stays unseen."),
    click.option("--decimal", type=click.Choice([".", ","]), help="The decimal mark."),
    click.option("--symbol-column", metavar="HEADING", help="The column of symbols in a long file."),
    click.option("--symbol", metavar="NAME", help="The symbol of a file that holds one series."),
    click.option("--price-column", metavar="HEADING", help="The column of prices in a long or one-symbol file."),
    click.option(
        "--values", type=click.Choice(["prices", "returns", "percent_returns", "rate"]), help="What the numbers are."
    ),
    click.option("--close-is", type=click.Choice(["adjusted", "raw"]), help="What a file's only close is."),
)


def reading_options(command: _Command) -> _Command:
    """Add the options, which the command receives as keywords."""
    for option in reversed(_OPTIONS):
        command = option(command)
    return command
