"""Finds data that was typed or pasted into Python, where the runner cannot cut it at a decision."""

import ast
import re
import warnings
from collections.abc import Iterator
from functools import lru_cache

_MOST_DATES = 24
_MOST_VALUES = 200
_CHARACTERS_PER_VALUE = 10
"""Text may be a table itself, as CSV, JSON or Base64."""
_LARGEST_CODE_BYTES = 2**20
_DATE = re.compile(r"(?<![\d.])(?:19|20)\d\d[-/]?(?:0[1-9]|1[0-2])(?:[-/]?[0-3]\d)?(?!\d)")


@lru_cache(maxsize=256)
def holds_table(source: bytes) -> bool:
    """Whether Python source has more than 24 dates in all, or more than 200 values in one list, dictionary or text.

    Comments and docstrings do not count. A file that is not Python at all is a table.
    """
    if len(source) > _LARGEST_CODE_BYTES:
        return True
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(source)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return True
    dates = 0
    for literal in _literals(tree):
        texts = [repr(node.value) for node in ast.walk(literal) if isinstance(node, ast.Constant)]
        dates += sum(len(_DATE.findall(text)) for text in texts)
        if dates > _MOST_DATES or sum(map(_values_in, texts)) > _MOST_VALUES:
            return True
    return False


def _literals(tree: ast.AST) -> Iterator[ast.AST]:
    """Yield each outermost list, tuple, set, dictionary or constant, other than a docstring."""
    waiting = [tree]
    while waiting:
        node = waiting.pop()
        if isinstance(node, ast.List | ast.Tuple | ast.Set | ast.Dict | ast.Constant):
            yield node
        elif not (isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)):
            waiting.extend(ast.iter_child_nodes(node))


def _values_in(constant: str) -> int:
    is_number = constant[0].isdigit()
    return 1 if is_number else max(len(constant) // _CHARACTERS_PER_VALUE, 1)
