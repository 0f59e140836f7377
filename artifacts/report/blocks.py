"""What a report is made of: sections, and the blocks inside them.

`report.html.jinja` lays out each block by its `kind`, which is also its CSS class.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

from markupsafe import Markup

from prereg.artifacts.report.markup import Words, html


@dataclass(frozen=True)
class Note:
    """A paragraph."""

    kind: ClassVar[str] = "note"
    words: str


@dataclass(frozen=True)
class Heading:
    """A heading within a section, such as a panel's name."""

    kind: ClassVar[str] = "heading"
    words: str


@dataclass(frozen=True)
class Verbatim:
    """The author's own text, line for line."""

    kind: ClassVar[str] = "verbatim"
    words: str


class Fact(NamedTuple):
    """A short name, and what there is to say under it."""

    name: str
    words: Words


@dataclass(frozen=True)
class Facts:
    """A list of facts in two columns."""

    kind: ClassVar[str] = "facts"
    facts: Sequence[Fact]


@dataclass(frozen=True)
class Figure:
    """A drawing, which is also written as the file `figures/NAME.svg`."""

    kind: ClassVar[str] = "figure"
    name: str
    svg: Markup
    caption: str


@dataclass(frozen=True)
class Card:
    """A question, its answer in a few words, and a few lines of detail."""

    question: str
    anchor: str
    """Of the section that answers it in full."""
    answer: str
    lines: Sequence[str]


class ColumnHeading(NamedTuple):
    """The head of one column of a listing."""

    text: str
    numeric: bool
    """Whether the column holds numbers, which are set flush right."""


@dataclass(frozen=True)
class Listing:
    """A table on the page."""

    kind: ClassVar[str] = "listing"
    title: str
    evidence: str
    source: str
    """The bundle's file that holds all the rows."""
    headings: Sequence[ColumnHeading]
    rows: Sequence[Sequence[Words]]
    rows_left_out: int = 0
    folded: bool = False
    """Whether it starts collapsed to its title."""

    def cell_tags(self, named: bool) -> list[Markup]:
        """Return the `<td>` that opens each column's cells. A named cell carries its heading, for a phone to show."""
        tags = []
        for heading in self.headings:
            alignment = Markup(' class="n"') if heading.numeric else ""
            name = html(' data-name="{}"', heading.text) if named else ""
            tags.append(html("<td{}{}>", alignment, name))
        return tags


@dataclass(frozen=True)
class TearSheet:
    """One strategy's figures and tables, two to a row. It is printed on a page of its own."""

    kind: ClassVar[str] = "sheet"
    title: str
    subtitle: str
    blocks: Sequence["Block"]
    folded: bool = False
    """Whether it starts collapsed to its title."""


Block = Note | Heading | Verbatim | Facts | Figure | Listing | TearSheet


@dataclass(frozen=True)
class Section:
    """One topic of the report. It is left off the page if it has no blocks."""

    anchor: str
    """The section's HTML id, which links point to."""
    title: str
    lead: str
    """The opening paragraph, which says how to read what follows."""
    blocks: Sequence[Block]
    wordy: bool = False
    """Whether its tables hold sentences, so that a phone should stack each row's cells."""
