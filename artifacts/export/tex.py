"""Text and numbers as LaTeX that prints them and does nothing else."""

import re
import unicodedata

from prereg.analysis.sheet import NUMBER

_SPECIAL = {
    **{char: f"\\{char}" for char in "#$%&{}"},
    **{char: f"{{{char}}}" for char in "[]*"},
    **{char: f"{char}{{}}" for char in "-',"},
    "_": r"\_\allowbreak{}",
    "\\": r"\textbackslash{}",
    "^": r"\textasciicircum{}",
    "~": r"\textasciitilde{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "`": r"\textasciigrave{}",
    '"': r"\texttt{\char34}",
    **dict(zip("\u2013\u2014\u2018\u2019\u201c\u201d", ("--{}", "---{}", "`{}", "'{}", "``{}", "''{}"), strict=True)),
    **dict(zip("ßøØæÆłŁ", (rf"\{name}{{}}" for name in ("ss", "o", "O", "ae", "AE", "l", "L")), strict=True)),
    "£": r"\pounds{}",
    "€": r"\texteuro{}",
}
_ACCENTS = dict(
    zip("\u0300\u0301\u0302\u0303\u0304\u0306\u0307\u0308\u030a\u030b\u030c\u0327", "`'^~=u.\"rHvc", strict=True)
)
_LONGEST_UNBROKEN = 24
_LONGEST_LINE = 200


def escaped(text: str) -> str:
    """Anyone's words, on short lines and with places to break. The result is ASCII."""
    pieces, unbroken = [], 0
    for position, char in enumerate(" ".join(text.split()), 1):
        unbroken = 0 if char in " _" else unbroken + 1
        pieces.append(_character(char))
        if unbroken == _LONGEST_UNBROKEN:
            pieces.append(r"\allowbreak{}")
            unbroken = 0
        if position % _LONGEST_LINE == 0:
            pieces.append("%\n{}")
    return "".join(pieces)


def _character(char: str) -> str:
    if char in _SPECIAL or " " <= char <= "~":
        return _SPECIAL.get(char, char)
    letter, *marks = list(unicodedata.normalize("NFD", char))
    if letter.isascii() and len(marks) == 1 and marks[0] in _ACCENTS:
        return f"\\{_ACCENTS[marks[0]]}{{{letter}}}"
    return f"\\preregchar{{{ord(char):04X}}}"


def is_number(column: str, cell: str) -> bool:
    """Whether a cell is a quantity. A hash, a symbol or a protocol's value may only look like one."""
    verbatim = column.endswith("sha256") or column in ("symbol", "asset", "before", "after", "reason", "statement")
    return not verbatim and bool(NUMBER.fullmatch(cell))


def rounded(cell: str) -> str:
    """A whole number as it is, and any other to four significant digits."""
    return cell if cell.lstrip("-").isdecimal() else f"{float(cell):#.4g}".removesuffix(".")


def number(cell: str) -> str:
    """A number, rounded, with a true minus sign."""
    digits, _, exponent = rounded(cell).partition("e")
    power = rf"{{\times}}10^{{{int(exponent)}}}" if exponent else ""
    return rf"\ensuremath{{{digits}{power}}}"


def key(text: str) -> str:
    """Part of a macro's key. Any character that TeX could misread becomes its code between plus signs."""
    return re.sub(r"[^A-Za-z0-9_.: -]|(?<= ) ", lambda found: f"+{ord(found.group()):X}+", text)
