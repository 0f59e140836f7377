"""A table as a journal prints it: a title, rules above and below, and notes that let it be read alone."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from prereg.artifacts.export import tex
from prereg.artifacts.export.typesetting import inline_latex
from prereg.protocol.run_kinds import EVIDENCE_MEANINGS, Evidence

_LINES_ON_A_PAGE = 32
"""This leaves room for the caption and the notes."""
_CHARACTERS_IN_A_REMARK_LINE = 85
_LONGEST_UNWRAPPED_LABEL = 30
_FLOATS_BETWEEN_FLUSHES = 10
"""LaTeX can hold back only so many floats, so a very long table prints them as it goes."""


@dataclass(frozen=True, kw_only=True)
class Entry:
    """What is said of one thing, such as a strategy. It is never split between pages. All its text is plain."""

    label: str
    cells: Sequence[str]
    beneath: Sequence[str] = ()
    """A second line, such as the cells' t-statistics."""
    remarks: Sequence[str] = ()
    """Paragraphs under those lines, across the table."""
    group: str = ""
    """The heading that it shares with its neighbours."""
    evidence: str = "registered"
    """Printed beside its label, if that is not `registered` and the table's entries differ."""

    @property
    def height(self) -> int:
        """About how many lines it takes."""
        label_lines = math.ceil(len(self.label) / _LONGEST_UNWRAPPED_LABEL)
        remark_lines = sum(math.ceil(len(remark) / _CHARACTERS_IN_A_REMARK_LINE) for remark in self.remarks)
        return max(label_lines, 1) + bool(self.beneath) + remark_lines


@dataclass(frozen=True)
class Columns:
    """As many of a table's columns as fit across a page."""

    headings: Sequence[str]
    """The first stands over the labels. A newline breaks one."""
    entries: Sequence[Entry]


@dataclass(frozen=True, kw_only=True)
class Table:
    """One numbered table."""

    name: str
    r"""What `\resulttable` calls it."""
    title: str
    parts: Sequence[Columns]
    design: str = ""
    """The plan's sentences on what it shows, in Markdown. They open the notes."""
    notes: Sequence[str]
    evidence: Evidence
    """The weakest label of its rows."""


def typeset(table: Table) -> Iterator[str]:
    """Yield the lines of a float for each page of the table. They share one number, and each has the notes."""
    title = tex.escaped(table.title)
    sentences = [*table.notes, f"Evidence: {table.evidence}."]
    if table.evidence != "registered":
        title += f" ({table.evidence})"
        sentences.append(EVIDENCE_MEANINGS[table.evidence])
    labels_differ = len({entry.evidence for part in table.parts for entry in part.entries}) > 1
    if labels_differ:
        sentences.append("A row with no label of its own is registered.")
    notes = f"{inline_latex(table.design)} {tex.escaped(' '.join(sentences))}".strip()

    pages = [page for part in table.parts for page in _pages(part)]
    for position, page in enumerate(pages):
        if position and position % _FLOATS_BETWEEN_FLUSHES == 0:
            yield r"\clearpage"
        yield r"\begin{table}[!htbp]"
        if position == 0:
            yield rf"\caption{{{title}}}\label{{tab:{table.name}}}"
        else:
            yield rf"\addtocounter{{table}}{{-1}}\caption[]{{{title}, continued}}"
        yield from _tabular(page, labels_differ)
        yield rf"\preregnotes{{{notes}}}"
        yield r"\end{table}"


def _pages(part: Columns) -> Iterator[Columns]:
    entries: list[Entry] = []
    height = 0
    for entry in part.entries:
        starts_a_group = bool(entry.group) and not (entries and entries[-1].group == entry.group)
        needed = entry.height + starts_a_group
        if entries and height + needed > _LINES_ON_A_PAGE:
            yield Columns(part.headings, entries)
            entries = []
            height = 0
        entries.append(entry)
        height += needed
    yield Columns(part.headings, entries)


def _tabular(page: Columns, labels_differ: bool) -> Iterator[str]:
    width = len(page.headings)
    label_layout = "l"
    if any(len(entry.label) > _LONGEST_UNWRAPPED_LABEL for entry in page.entries):
        label_layout = r">{\raggedright\arraybackslash}p{0.3\linewidth}"
    headings = [tex.escaped(page.headings[0]), *map(_stacked, page.headings[1:])]
    yield rf"\preregtabular{{{label_layout}*{{{width - 1}}}{{r}}}}{{%"
    yield r"\toprule"
    yield _line(headings)
    yield r"\midrule"
    above = None
    for entry in page.entries:
        starts_a_group = entry.group != (above.group if above else "")
        if above and (starts_a_group or above.remarks):
            yield r"\addlinespace"
        if starts_a_group and entry.group:
            yield rf"\preregacross{{{width}}}{{\itshape {tex.escaped(entry.group)}}}\\"
        yield from _entry_lines(entry, width, labels_differ)
        above = entry
    yield r"\bottomrule}"


def _entry_lines(entry: Entry, width: int, labels_differ: bool) -> Iterator[str]:
    label = tex.escaped(entry.label)
    if labels_differ and entry.evidence != "registered":
        label += rf"\textsuperscript{{{tex.escaped(entry.evidence)}}}"
    yield _line([label, *map(tex.escaped, entry.cells)])
    if entry.beneath:
        yield _line(["", *map(tex.escaped, entry.beneath)])
    for remark in entry.remarks:
        yield rf"\preregacross{{{width}}}{{\leftskip=1em\footnotesize {tex.escaped(remark)}}}\\"


def _line(cells: Sequence[str]) -> str:
    return " & ".join(cells) + r"\\"


def _stacked(heading: str) -> str:
    lines = [tex.escaped(line) for line in heading.split("\n")]
    if len(lines) == 1:
        return lines[0]
    return r"\begin{tabular}[b]{@{}r@{}}" + r"\\".join(lines) + r"\end{tabular}"
