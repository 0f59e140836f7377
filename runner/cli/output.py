"""Prints text, tables, JSON and progress bars. Text from a study is escaped before it reaches the terminal."""

import json
import re
import sys
import threading
from collections.abc import Iterable, Sequence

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


def say_how_many_more(total: int, shown: int, where: str = "", *, indent: int = 2, err: bool = False) -> None:
    """End a list that was cut short with a count of the rest, and a word on `where` they are."""
    if total > shown:
        say(f"{' ' * indent}and {total - shown:,} more {where}".rstrip(), err=err)


def formatted(cell: str, number_format: str) -> str:
    """Return a table's cell as a number in this format, or as it is if there is none. A blank one is a dash."""
    if not cell:
        return "-"
    if not number_format:
        return cell
    text = format(float(cell), number_format)
    # What rounds to zero has no sign to show.
    return text if text.strip("-0.%") else format(0.0, number_format)


def _on_one_line(cell: object) -> str:
    return " ".join(str(cell).split())


class Terminal(Watcher):
    """Prints notes on standard error, and progress bars too if that is a terminal."""

    def __init__(self) -> None:
        self._bar: _Bar | None = None

    def note(self, text: str) -> None:
        """Print a line, in place of any bar."""
        self._close_bar()
        say(text, err=True)

    def progress(self, task: str, done: int, total: int) -> None:
        """Advance the bar. There is one at a time, so a new task replaces the last one's."""
        if not sys.stderr.isatty():
            return
        if done == total:
            self._close_bar()
            return
        if self._bar is None or (self._bar.task, self._bar.total) != (task, total):
            self._close_bar()
            self._bar = _Bar(task, done, total)
            # If the command fails, the bar must be gone before the error is printed.
            click.get_current_context().call_on_close(self._close_bar)
        self._bar.advance(done)

    def _close_bar(self) -> None:
        if self._bar is not None:
            self._bar.close()
            self._bar = None


class _Bar:
    """One task's line on the terminal. Its clock runs on between steps, so that a long one does not look stuck."""

    def __init__(self, task: str, done: int, total: int) -> None:
        from tqdm import tqdm

        self.task = task
        self.total = total
        layout = "{desc} {bar:30} {n}/{total}, {elapsed} so far, {remaining} left" if total > 1 else "{desc}, {elapsed}"
        self._line = tqdm(desc=task, total=total, initial=done, leave=False, bar_format=layout)
        self._closed = threading.Event()
        self._clock = threading.Thread(target=self._tick, daemon=True)
        self._clock.start()

    def advance(self, done: int) -> None:
        self._line.update(done - self._line.n)

    def close(self) -> None:
        self._closed.set()
        self._clock.join()
        self._line.close()

    def _tick(self) -> None:
        while not self._closed.wait(timeout=1):
            self._line.refresh()
