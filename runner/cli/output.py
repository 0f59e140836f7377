"""Prints text, tables, JSON and progress bars. Text from a study is escaped before it reaches the terminal."""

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
    """Print a line with its control characters escaped, on standard error if `err`."""
    click.echo(_UNPRINTABLE.sub(_escape, text), err=err)


def _escape(character: re.Match[str]) -> str:
    """A character as Python writes it inside a string literal."""
    return ascii(character.group()).strip("'")


def say_json(document: object) -> None:
    """Print one JSON document."""
    click.echo(json.dumps(document, indent=2, allow_nan=False, default=str))


def say_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print aligned columns, one line to a row."""
    lines = [list(header)]
    for row in rows:
        lines.append([_on_one_line(cell) for cell in row])
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        padded = [cell.ljust(width) for cell, width in zip(line, widths, strict=True)]
        say("  " + "  ".join(padded).rstrip())


def _on_one_line(cell: object) -> str:
    return " ".join(str(cell).split())


class Terminal(Watcher):
    """Prints notes on standard error, and progress bars too if that is a terminal."""

    def __init__(self) -> None:
        self._bar: Any = None

    def note(self, text: str) -> None:
        """Print a line, in place of any bar."""
        self._close_bar()
        say(text, err=True)

    def progress(self, task: str, done: int, total: int) -> None:
        """Advance the bar. There is one at a time, so a new task replaces the last one's."""
        if not sys.stderr.isatty():
            return
        if self._bar is None or self._bar.desc != task or self._bar.total != total:
            self._open_bar(task, done, total)
        self._bar.update(done - self._bar.n)
        if done == total:
            self._close_bar()

    def _open_bar(self, task: str, done: int, total: int) -> None:
        from tqdm import tqdm

        self._close_bar()
        layout = "{desc} {bar:30} {n}/{total}, {remaining} left"
        self._bar = tqdm(desc=task, total=total, initial=done, leave=False, bar_format=layout)
        # If the command fails, the bar must be gone before the error is printed.
        click.get_current_context().call_on_close(self._close_bar)

    def _close_bar(self) -> None:
        if self._bar is not None:
            self._bar.close()
            self._bar = None
