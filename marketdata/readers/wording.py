"""Phrases that the error messages of several readers share."""

from collections.abc import Sequence

from prereg.protocol.spec.reading import setting

DECLARE_VALUES = (
    f"If the file holds returns or a rate, say so with {setting('values', 'returns, percent_returns or rate')}."
)
DESCRIBE_DATES = f"describe the dates with {setting('date_format', 'PATTERN, excel, stata or unix')}"
LONGEST_QUOTATION = 60
_NAMES_LISTED = 8
_LONGEST_NAME_LISTED = 40


def quoted(cell: str) -> str:
    """Quote a cell's text, cut short if it is long."""
    return repr(cell[:LONGEST_QUOTATION])


def in_words(names: Sequence[str], conjunction: str) -> str:
    """Join two or more names as a sentence would: `a, b or c`."""
    return f"{', '.join(names[:-1])} {conjunction} {names[-1]}"


def listing(names: Sequence[str]) -> str:
    """Quote the first few names for a message, and count the rest."""
    shown = ", ".join(repr(name[:_LONGEST_NAME_LISTED]) for name in names[:_NAMES_LISTED])
    if len(names) > _NAMES_LISTED:
        return f"{shown} and {len(names) - _NAMES_LISTED} more"
    return shown
