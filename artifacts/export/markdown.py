"""Puts text into Markdown so that it is shown as written, whoever wrote it."""

import re
from collections.abc import Iterable

from prereg.artifacts.report.abridging import short_list

# What Markdown or HTML would act on. An underscore between two letters or digits is harmless, so it is left alone.
_MARKUP = re.compile(r"[\\`*\[\]<>&|~#$]|(?<![^\W_])_|_(?![^\W_])")


def escaped(text: str) -> str:
    """Return the text on one line, with its markup escaped and its unprintable characters removed."""
    line = "".join(char for char in " ".join(text.split()) if char.isprintable())
    return _MARKUP.sub(r"\\\g<0>", line)


def code_span(text: str) -> str:
    """Return anyone's text on one line as inline code, in which Markdown and HTML mean nothing."""
    line = " ".join(text.split()) or "(blank)"
    fence = _fence(line, shortest=1)
    # The spaces keep a backtick at either end of the text apart from the fence.
    padding = " " if "`" in line else ""
    return f"{fence}{padding}{line}{padding}{fence}"


def code_spans(texts: Iterable[str], most: int = 40) -> str:
    """Return the first `most` texts as inline code, with commas between, and count any others."""
    return short_list([code_span(text) for text in texts], most)


def code_block(content: bytes, language: str) -> str:
    """Return a UTF-8 file as a fenced block."""
    text = content.decode("utf-8-sig", errors="replace").replace("\r\n", "\n").rstrip("\n")
    fence = _fence(text, shortest=3)
    return f"{fence}{language}\n{text}\n{fence}"


def bullets(items: Iterable[str]) -> str:
    """Return a list of items that are already Markdown."""
    return "\n".join(f"- {item}" for item in items)


def _fence(text: str, shortest: int) -> str:
    """Return more backticks than `text` has in a row, so that nothing in it can close the fence."""
    longest_run = max(map(len, re.findall("`+", text)), default=0)
    return "`" * max(shortest, longest_run + 1)
