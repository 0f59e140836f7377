"""`prereg verify` and `prereg status`, which look at a study and write nothing."""

import re
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING

import click

from prereg.protocol.errors import IntegrityError
from prereg.protocol.folder import file_sha256
from prereg.runner.cli.options import study_option
from prereg.runner.cli.output import json_option, say, say_json, say_table
from prereg.runner.study import Study

if TYPE_CHECKING:
    from prereg.runner.status import Status

# A deviation's old and new values are cut to these lengths, so that its row fits a terminal.
_BEFORE_WIDTH = 24
_AFTER_WIDTH = 40


@click.command()
@click.argument("file", required=False, type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.option("--sha256", "expected", metavar="HEX", help="The published hash that FILE should have.")
@study_option
@json_option
def verify(file: Path | None, expected: str | None, study: Study, as_json: bool) -> None:
    """Check the study against its lock and ledger, or one FILE against a published hash."""
    if not file and not expected:
        _verify_study(study, as_json)
        return
    digits = (expected or "").strip()
    if not file or not re.fullmatch("[0-9a-fA-F]{64}", digits):
        raise click.UsageError("Give both FILE and --sha256 with 64 hexadecimal digits, or neither.")
    _verify_file(file, digits.lower(), as_json)


def _verify_file(file: Path, expected_sha256: str, as_json: bool) -> None:
    actual_sha256 = file_sha256(file)
    if actual_sha256 != expected_sha256:
        raise IntegrityError(
            f"{file} has SHA-256 {actual_sha256}, not {expected_sha256}.", "It is not the published file."
        )
    if as_json:
        say_json({"file": file, "sha256": actual_sha256, "matches": True})
    else:
        say(f"{file} has that hash.")


def _verify_study(study: Study, as_json: bool) -> None:
    """Print the frozen version that the study matches, and any library whose version differs from the freeze's."""
    verified = study.verify()
    lock = verified.current.lock
    if as_json:
        say_json(
            {
                "matches": True,
                "version": lock.version,
                "frozen_at": lock.time.isoformat(),
                "protocol_sha256": lock.protocol_sha256,
                "version_changes": [change.model_dump(exclude={"substantive"}) for change in verified.version_changes],
            }
        )
        return
    say(f"The study matches version {lock.version}, frozen at {lock.time:%Y-%m-%d %H:%M} UTC.")
    for change in verified.version_changes:
        say(f"Since the freeze, {change}. A run records this.")
    say(f"Protocol SHA-256: {lock.protocol_sha256}")


@click.command()
@study_option
@json_option
def status(study: Study, as_json: bool) -> None:
    """Show where the study stands, its history, and the next step."""
    current = study.status()
    if as_json:
        say_json(asdict(current))
        return
    say(f"State: {current.state}")
    if current.version:
        say(f"Version {current.version}, protocol {current.protocol_sha256}. Trials so far: {current.trials}.")
    for line in (*current.problems, *current.notes):
        say(line)
    _say_status_tables(current)
    say(f"\nNext: {current.next_step}")


def _say_status_tables(current: "Status") -> None:
    """Print each panel's binding run (the one whose result counts), the verdicts, the deviations and the ledger."""
    from prereg.runner.cli.verdicts import say_verdicts

    _say_table_if_any(("panel", "binding run", "evidence"), current.panels)
    say_verdicts(current.verdicts)

    deviations = [
        (change.kind, change.what, change.before[:_BEFORE_WIDTH], change.after[:_AFTER_WIDTH], change.timing)
        for change in current.deviations
    ]
    _say_table_if_any(("deviation", "what", "before", "after", "when"), deviations)

    entries = [(entry.number, f"{entry.time:%Y-%m-%d %H:%M}", entry.kind, entry.text) for entry in current.history]
    _say_table_if_any(("entry", "time (UTC)", "event", ""), entries)


def _say_table_if_any(header: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    if rows:
        say()
        say_table(header, rows)
