"""The text of one feature expression: reads it as Python syntax, and builds errors that underline a part of it."""

import ast
import re
import warnings

from prereg.protocol.errors import ProtocolError

MAX_LENGTH = 2_000
MAX_DEPTH = 64
GRAMMAR_HINT = "An expression has numbers, names, functions, + - * / **, comparisons, and, or, not."

_SPLIT_HINT = "Split it into named features."
_FORBIDDEN_CHARACTER = re.compile(r"[^A-Za-z0-9_ .,()+\-*/<>=!]")
_QUOTED_CONSTANT = re.compile(r"""'[^'\\\x00-\x1f]*'|"[^"\\\x00-\x1f]*\"""")
_CHARACTER_HINTS = {
    "^": "Write a power as x ** 2.",
    "&": "Write 'and'.",
    "|": "Write 'or'.",
    "~": "Write 'not'.",
    "[": "Write an earlier value as lag(x, n).",
}
_EXCERPT_LENGTH = 100
_SHOWN_BEFORE_FAULT = 40


class ExpressionText:
    """An expression put on one line, so that a column number is enough to locate any part of it."""

    def __init__(self, text: str) -> None:
        self._line = re.sub(r"[\t\r\n]", " ", text).strip(" ")

    def syntax_tree(self) -> ast.expr:
        """Return Python's syntax tree of the text. Nothing is executed.

        Raises:
            ProtocolError: The text is too long or empty, has a forbidden character, or is not a Python expression.
        """
        self._check_characters()
        try:
            with warnings.catch_warnings(action="error"):
                return ast.parse(self._line, mode="eval").body
        except SyntaxError as error:
            column = error.offset - 1 if error.offset else len(self._line)
            raise self._fault_at(column, f"The expression cannot be read ({error.msg})", GRAMMAR_HINT) from None
        except (RecursionError, MemoryError):
            raise self.too_deep(0) from None

    def fault(self, part: ast.expr | ast.keyword, problem: str, remedy: str) -> ProtocolError:
        """Return an error that underlines one part of the syntax tree."""
        width = (part.end_col_offset or 0) - part.col_offset
        return self._fault_at(part.col_offset, problem, remedy, width)

    def too_deep(self, column: int) -> ProtocolError:
        """Return the error for nesting that passes `MAX_DEPTH` at `column`."""
        return self._fault_at(column, f"The expression is nested more than {MAX_DEPTH} deep", _SPLIT_HINT)

    def _check_characters(self) -> None:
        if len(self._line) > MAX_LENGTH:
            problem = f"An expression may have {MAX_LENGTH} characters, and this has {len(self._line)}"
            raise self._fault_at(MAX_LENGTH, problem, _SPLIT_HINT)
        if not self._line:
            raise self._fault_at(0, "The expression is empty", "Write one such as change(close, 21).")
        unquoted = _QUOTED_CONSTANT.sub(lambda constant: " " * len(constant.group()), self._line)
        forbidden = _FORBIDDEN_CHARACTER.search(unquoted)
        if forbidden:
            character = forbidden.group()
            hint = _CHARACTER_HINTS.get(character, GRAMMAR_HINT)
            raise self._fault_at(forbidden.start(), f"The character {character!a} is not allowed", hint)

    def _fault_at(self, column: int, problem: str, remedy: str, width: int = 1) -> ProtocolError:
        """Return an error that quotes the text, with carets under `width` characters from `column`.

        It quotes no more than fits on a terminal's line, so that the carets stay under the fault.
        """
        start = max(0, min(column - _SHOWN_BEFORE_FAULT, len(self._line) - _EXCERPT_LENGTH))
        end = start + _EXCERPT_LENGTH
        excerpt = re.sub(r"[^ -~]", "?", self._line[start:end])  # only printable ASCII is shown
        indent = column - start
        if start > 0:
            excerpt = f"...{excerpt}"
            indent += len("...")
        if end < len(self._line):
            excerpt = f"{excerpt}..."
        carets = "^" * max(1, min(width, end - column))
        return ProtocolError(f"{problem}:\n    {excerpt}\n    {' ' * indent}{carets}", remedy)
