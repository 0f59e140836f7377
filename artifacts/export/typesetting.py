"""Turns Markdown into LaTeX, so that a plan is written once and read in either form.

Only headings, paragraphs, lists, tables, code and emphasis are markup. Anything else, such as a link or HTML, is
printed as it is written. A fenced block of Markdown, which is how a plan quotes its author, is typeset as a quotation.
"""

from collections.abc import Iterator, Sequence

from markdown_it import MarkdownIt
from markdown_it.tree import SyntaxTreeNode

from prereg.artifacts.export import tex

_RULES = ("heading", "list", "table", "fence", "code", "backticks", "emphasis", "newline")
_PARSER = MarkdownIt("zero", {"maxNesting": 100}).enable((*_RULES, "escape"))
_QUOTATION_PARSER = MarkdownIt("zero", {"maxNesting": 100}).enable(_RULES)
"""It keeps every backslash, since an author's are mostly in formulas."""
_PREAMBLE = r"""\documentclass[11pt]{article}
\usepackage[margin=1.1in]{geometry}
\usepackage{array,booktabs,iftex,longtable}
% pdfTeX has no font for most of Unicode, so it prints the character's code.
\DeclareRobustCommand\preregchar[1]{\ifPDFTeX{[}U+#1{]}\allowbreak\else\symbol{"#1}\fi}
\setlength\parindent{0pt}
\setlength\parskip{6pt}
\begin{document}
\raggedright"""
_HEADINGS = {"h1": r"{{\LARGE\bfseries {}\par}}", "h2": r"\section{{{}}}", "h3": r"\subsection*{{{}}}"}
_QUOTED_HEADING = r"\medskip{{\bfseries {}\par}}\nopagebreak"
_INLINE_COMMANDS = {"strong": r"\textbf", "em": r"\emph"}


def latex_document(markdown: str) -> str:
    """Return a whole document in ASCII, which needs no other file to compile."""
    lines = _blocks(SyntaxTreeNode(_PARSER.parse(markdown)).children, is_quoted=False)
    return "\n".join([_PREAMBLE, *lines, r"\end{document}", ""])


def inline_latex(markdown: str) -> str:
    """Return the LaTeX of some sentences."""
    return _inline(SyntaxTreeNode(_PARSER.parseInline(markdown)))


def _blocks(nodes: Sequence[SyntaxTreeNode], *, is_quoted: bool) -> Iterator[str]:
    """Yield lines of LaTeX. Lists are set by indenting, since LaTeX's own fail beyond four levels."""
    for node in nodes:
        if node.type == "heading":
            yield (_QUOTED_HEADING if is_quoted else _HEADINGS[node.tag]).format(_inline(node))
        elif node.type == "paragraph":
            yield rf"{_inline(node)}\par"
        elif node.type in ("bullet_list", "ordered_list"):
            for item in node.children:
                mark = f"{item.info}." if item.info else r"\textbullet"
                yield rf"{{\advance\leftskip 1.5em \leavevmode\llap{{{mark}\enspace}}%"
                yield from _blocks(item.children, is_quoted=is_quoted)
                yield r"\par}"
        elif node.type == "table":
            yield from _table(node)
        elif node.info == "markdown" and not is_quoted:
            yield r"{\advance\leftskip 2em \small"
            yield from _blocks(SyntaxTreeNode(_QUOTATION_PARSER.parse(node.content)).children, is_quoted=True)
            yield r"\par}"
        else:
            yield r"\par\smallskip{\ttfamily\footnotesize\parskip=0pt"
            for line in node.content.removesuffix("\n").split("\n"):
                yield rf"\hangindent=4em\mbox{{}}{tex.code(line)}\par"
            yield "}"


def _table(table: SyntaxTreeNode) -> Iterator[str]:
    rows = [row for section in table.children for row in section.children]
    columns = len(rows[0].children)
    width = rf"\dimexpr(\linewidth-2em)/{columns}-2\tabcolsep"
    yield rf"\begin{{longtable}}[r]{{*{{{columns}}}{{>{{\raggedright\arraybackslash}}p{{{width}}}}}}}\toprule"
    for position, row in enumerate(rows):
        yield " & ".join(map(_inline, row.children)) + (r"\\ \midrule" if position == 0 else r"\\")
    yield r"\bottomrule\end{longtable}"


def _inline(node: SyntaxTreeNode) -> str:
    if node.type in ("text", "text_special"):
        # `escaped` trims its text, but the space between a word and the next span matters.
        before = " " if node.content[:1].isspace() else ""
        after = " " if node.content[-1:].isspace() else ""
        return f"{before}{tex.escaped(node.content)}{after}"
    if node.type == "code_inline":
        return rf"\texttt{{{tex.code(node.content)}}}"
    if node.type in ("softbreak", "hardbreak"):
        return "\n{}"
    inside = "".join(map(_inline, node.children))
    if node.type in _INLINE_COMMANDS:
        return f"{_INLINE_COMMANDS[node.type]}{{{inside}}}"
    return inside
