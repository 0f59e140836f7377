"""Commands that look at a study and write nothing."""

import re
from dataclasses import asdict
from pathlib import Path

import click

from prereg.protocol.errors import IntegrityError
from prereg.protocol.folder import file_sha256
from prereg.runner.cli.options import study_option
from prereg.runner.cli.output import json_option, say, say_json, say_table
from prereg.runner.study import Study


@click.command()
@click.argument("file", required=False, type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.option("--sha256", "expected", metavar="HEX", help="The published hash that FILE should have.")
@study_option
@json_option
def verify(file: Path | None, expected: str | None, study: Study, as_json: bool) -> None:
    """Check the study against its lock and ledger, or one FILE against a published hash."""
    if file or expected:
        if not file or not re.fullmatch("[0-9a-fA-F]{64}", (expected or "").strip()):
            raise click.UsageError("Give both FILE and --sha256 with 64 hexadecimal digits, or neither.")
        if (found := file_sha256(file)) != (expected := (expected or "").strip().lower()):
            raise IntegrityError(f"{file} has SHA-256 {found}, not {expected}.", "It is not the published file.")
        return say_json({"file": file, "sha256": found, "matches": True}) if as_json else say(f"{file} has that hash.")
    verified = study.verify()
    lock, changes = verified.current.lock, verified.version_changes
    if as_json:
        found_versions = [change.model_dump(exclude={"substantive"}) for change in changes]
        frozen = {"version": lock.version, "frozen_at": lock.time.isoformat(), "protocol_sha256": lock.protocol_sha256}
        return say_json({"matches": True, **frozen, "version_changes": found_versions})
    say(f"The study matches version {lock.version}, frozen at {lock.time:%Y-%m-%d %H:%M} UTC.")
    for change in changes:
        say(f"Since the freeze, {change}. A run records this.")
    return say(f"Protocol SHA-256: {lock.protocol_sha256}")


@click.command()
@study_option
@json_option
def status(study: Study, as_json: bool) -> None:
    """Show where the study stands, its history, and the next step."""
    found = study.status()
    if as_json:
        return say_json(asdict(found))
    say(f"State: {found.state}")
    if found.version:
        say(f"Version {found.version}, protocol {found.protocol_sha256}. Trials so far: {found.trials}.")
    for line in (*found.problems, *found.notes):
        say(line)
    verdicts = [(v["hypothesis"], v["panel"], v["verdict"], v["evidence"]) for v in found.verdicts]
    deviations = [(d.kind, d.what, d.before[:24], d.after[:40], d.timing) for d in found.deviations]
    history = [(m.number, f"{m.time:%Y-%m-%d %H:%M}", m.kind, m.text) for m in found.history]
    for header, rows in (
        (("panel", "binding run", "evidence"), found.panels),
        (("hypothesis", "panel", "verdict", "evidence"), verdicts),
        (("deviation", "what", "before", "after", "when"), deviations),
        (("entry", "time (UTC)", "event", ""), history),
    ):
        if rows:
            say()
            say_table(header, rows)
    return say(f"\nNext: {found.next_step}")
