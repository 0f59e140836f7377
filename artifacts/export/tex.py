"""Turns text and numbers into LaTeX that prints them and does nothing else, whoever wrote them."""

import re
import unicodedata
from collections.abc import Callable

_REPLACEMENTS = {
    **{char: f"\\{char}" for char in "#$%&{}"},
    # At the start of a table's row, these would be read as arguments of the `\\` before them.
    **{char: f"{{{char}}}" for char in "[]*"},
    # Two of these in a row would become one ligature.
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
    "\N{MINUS SIGN}": r"\ensuremath{-}",
    "\N{HORIZONTAL ELLIPSIS}": r"\dots{}",
    "\N{EN DASH}": "--{}",
    "\N{EM DASH}": "---{}",
    "\N{LEFT SINGLE QUOTATION MARK}": "`{}",
    "\N{RIGHT SINGLE QUOTATION MARK}": "'{}",
    "\N{LEFT DOUBLE QUOTATION MARK}": "``{}",
    "\N{RIGHT DOUBLE QUOTATION MARK}": "''{}",
    "ß": r"\ss{}",
    "ø": r"\o{}",
    "Ø": r"\O{}",
    "æ": r"\ae{}",
    "Æ": r"\AE{}",
    "ł": r"\l{}",
    "Ł": r"\L{}",
    "£": r"\pounds{}",
    "€": r"\texteuro{}",
}
_IN_CODE = {
    # LaTeX's commands would borrow these from other fonts, and the typewriter font has its own.
    **{char: rf"\symbol{{{ord(char)}}}" for char in '{}\\<>|"'},
    "_": r"\symbol{95}\allowbreak{}",
    "'": r"\textquotesingle{}",
    " ": "\\ ",
}
_ACCENT_COMMANDS = {
    "\N{COMBINING GRAVE ACCENT}": "`",
    "\N{COMBINING ACUTE ACCENT}": "'",
    "\N{COMBINING CIRCUMFLEX ACCENT}": "^",
    "\N{COMBINING TILDE}": "~",
    "\N{COMBINING MACRON}": "=",
    "\N{COMBINING BREVE}": "u",
    "\N{COMBINING DOT ABOVE}": ".",
    "\N{COMBINING DIAERESIS}": '"',
    "\N{COMBINING RING ABOVE}": "r",
    "\N{COMBINING DOUBLE ACUTE ACCENT}": "H",
    "\N{COMBINING CARON}": "v",
    "\N{COMBINING CEDILLA}": "c",
}
# Any character but these few, and a space after a space, which TeX would drop.
_UNSAFE_IN_KEY = re.compile(r"[^A-Za-z0-9_.: -]|(?<= ) ")
_LONGEST_UNBROKEN = 24
_LONGEST_SOURCE_LINE = 200


def escaped(text: str) -> str:
    """Return ASCII LaTeX that prints `text` as one paragraph."""
    return _printed(" ".join(text.split()), _character)


def code(line: str) -> str:
    """Return ASCII LaTeX that prints a line of code in a typewriter font, with every space."""
    return _printed(line.expandtabs(), lambda char: _IN_CODE.get(char) or _character(char))


def _printed(text: str, latex_of: Callable[[str], str]) -> str:
    """A long word gets places at which it may break. The source is cut into short lines, since TeX limits them."""
    pieces = []
    unbroken = 0
    for position, char in enumerate(text, start=1):
        pieces.append(latex_of(char))
        unbroken = 0 if char in " _" else unbroken + 1
        if unbroken == _LONGEST_UNBROKEN:
            pieces.append(r"\allowbreak{}")
            unbroken = 0
        if position % _LONGEST_SOURCE_LINE == 0:
            pieces.append("%\n{}")
    return "".join(pieces)


def _character(char: str) -> str:
    """Return the LaTeX for one character. One that LaTeX has no command for goes to a macro in `macros.tex`."""
    if char in _REPLACEMENTS:
        return _REPLACEMENTS[char]
    if " " <= char <= "~":
        return char
    letter, *marks = list(unicodedata.normalize("NFD", char))
    if letter.isascii() and len(marks) == 1 and marks[0] in _ACCENT_COMMANDS:
        return f"\\{_ACCENT_COMMANDS[marks[0]]}{{{letter}}}"
    return f"\\preregchar{{{ord(char):04X}}}"


def rounded(cell: str) -> str:
    """Return a whole number as it is, and any other to four significant digits, as plain text."""
    if cell.lstrip("-").isdecimal():
        return cell
    return f"{float(cell):#.4g}".removesuffix(".")


def number(cell: str) -> str:
    """Return the LaTeX for a number: rounded, with a true minus sign, and with any exponent as a power of ten."""
    digits, _, exponent = rounded(cell).partition("e")
    power = rf"{{\times}}10^{{{int(exponent)}}}" if exponent else ""
    return rf"\ensuremath{{{digits}{power}}}"


def key(text: str) -> str:
    """Return text that is safe in a macro's name or a file's: `^GSPC` becomes `+5E+GSPC`.

    A character that TeX could misread becomes its code between plus signs, so texts that differ give keys that differ.
    """
    return _UNSAFE_IN_KEY.sub(lambda found: f"+{ord(found.group()):X}+", text)
