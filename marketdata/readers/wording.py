"""Phrases that the error messages of several readers share."""

from collections.abc import Sequence

from prereg.protocol.spec.reading import setting

DECLARE_VALUES = (
    f"If the file holds returns or a rate, say so with {setting('values', 'returns, percent_returns or rate')}."
)
DESCRIBE_DATES = f"describe the dates with {setting('date_format', 'PATTERN, excel or unix')}"
LONGEST_QUOTATION = 60


def quoted(cell: str) -> str:
    """Quote a cell's text, cut short if it is long."""
    return repr(cell[:LONGEST_QUOTATION])


def in_words(names: Sequence[str], conjunction: str) -> str:
    """Join two or more names as a sentence would: `a, b or c`."""
    return f"{', '.join(names[:-1])} {conjunction} {names[-1]}"
