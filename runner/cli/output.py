"""Printing for people and for machines."""

import json
import re
import sys
from collections.abc import Iterable, Sequence
from typing import Any

import click

from prereg.runner.progress import Watcher

json_option = click.option("--json", "as_json", is_flag=True, help="Print one JSON document on standard output.")

# Control characters and direction overrides would let a title or a symbol redraw the terminal.
_UNPRINTABLE = re.compile("[\x00-\x09\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def say(text: str = "", *, err: bool = False) -> None:
    """Print text, which may quote a user's or a stranger's words."""
    click.echo(_UNPRINTABLE.sub(lambda found: ascii(found.group())[1:-1], text), err=err)


def say_json(document: object) -> None:
    """Print one JSON document."""
    click.echo(json.dumps(document, indent=2, allow_nan=False, default=str))


def say_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print aligned columns, one line to a row."""
    cells = [list(header), *([" ".join(str(cell).split()) for cell in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        say("  " + "  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip())


class Terminal(Watcher):
    """Notes go to standard error, and so do progress bars where that is a terminal."""

    def __init__(self) -> None:
        self._bar: Any = None

    def note(self, text: str) -> None:
        """Print a line."""
        self._clear()
        say(text, err=True)

    def progress(self, task: str, done: int, total: int) -> None:
        """Show one bar, of the latest task."""
        if not sys.stderr.isatty():
            return
        from tqdm import tqdm

        if self._bar is None or (self._bar.desc, self._bar.total) != (task, total):
            self._clear()
            layout = "{desc} {bar:30} {n}/{total}, {remaining} left"
            self._bar = tqdm(desc=task, total=total, initial=done, leave=False, bar_format=layout)
            click.get_current_context().call_on_close(self._clear)
        self._bar.update(done - self._bar.n)
        if done == total:
            self._clear()

    def _clear(self) -> None:
        if self._bar is not None:
            self._bar.close()
            self._bar = None
