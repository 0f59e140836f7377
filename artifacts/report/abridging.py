"""Cuts long things down to what a page has room for, and says what was left out."""

from collections.abc import Sequence
from typing import TypeVar

from prereg.artifacts.report.blocks import Block, Note
from prereg.artifacts.report.markup import html

_Item = TypeVar("_Item")
LONGEST_QUOTATION = 150
"""How many characters of the author's words the first screen has room for."""


def short_list(names: Sequence[str], most: int = 6) -> str:
    """Join the first `most` names with commas, and count the rest: "a, b and 3 more"."""
    listed = ", ".join(names[:most])
    if len(names) <= most:
        return listed
    return f"{listed} and {len(names) - most:,} more"


def excerpt(text: str, most_characters: int = 240) -> str:
    """Cut a long text off with an ellipsis, after a whole word unless that would lose half of the excerpt."""
    if len(text) <= most_characters:
        return text
    start = text[:most_characters]
    whole_words = start.rpartition(" ")[0]
    if len(whole_words) > most_characters // 2:
        start = whole_words
    return start + "\N{HORIZONTAL ELLIPSIS}"


def evenly_spaced(items: Sequence[_Item], most: int) -> list[_Item]:
    """Pick at most `most` items, evenly spaced, with the first and the last among them."""
    if len(items) <= most:
        return list(items)
    last = len(items) - 1
    return [items[i * last // (most - 1)] for i in range(most)]


def note_if_cut(total: int, most: int, plural: str, table: str) -> list[Block]:
    """Return a note that only the first `most` of `total` things are drawn, or no block if all are."""
    if total <= most:
        return []
    template = "The first {} of {} {} are drawn. <code>tables/{}.csv</code> has them all."
    return [Note(html(template, most, total, plural, table))]
