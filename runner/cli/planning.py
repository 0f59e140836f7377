"""The commands that make and lock a study's plan: `init`, `freeze`, `amend`, `stamp` and `schema`."""

import shlex
from collections.abc import Iterable
from pathlib import Path

import click

from prereg.protocol.folder import FROZEN, PROTOCOL
from prereg.protocol.lock import is_data_file
from prereg.runner.cli.options import PATH, study_option
from prereg.runner.cli.output import json_option, say, say_how_many_more, say_json
from prereg.runner.scaffold import TEMPLATES
from prereg.runner.study import Study

_MOST_FILES_SHOWN = 12


@click.command()
@click.argument("folder", metavar="DIR", type=PATH)
@click.option(
    "--template", type=click.Choice(TEMPLATES), default=TEMPLATES[0], show_default=True, help="What to start from."
)
@json_option
def init(folder: Path, template: str, as_json: bool) -> None:
    """Make a new, unfrozen study."""
    study = Study.init(folder, template)
    if as_json:
        say_json({"study": study.folder, "template": template})
        return
    say(f"Made a study in {folder} from the {template} template.")
    say(f"Next: cd {shlex.quote(str(folder))}, and edit protocol.json and PREREGISTRATION.md.")
    if template == "starter":
        say("Then try ideas with `prereg develop --data PRICES`, `prereg freeze` the best, and `prereg run` it once.")
    else:
        say("Then try it with `prereg rehearse`, and `prereg freeze` it.")


@click.command()
@study_option
@json_option
def freeze(study: Study, as_json: bool) -> None:
    """Validate the study, then lock it."""
    from prereg.protocol.parsing import parse_stored_protocol

    lock = study.freeze()
    if as_json:
        say_json(lock.model_dump(mode="json") | {"data_files": list(filter(is_data_file, lock.files))})
        return
    frozen_files = [*lock.files, *lock.pinned_prices]
    say(f"Frozen at {lock.time:%Y-%m-%d %H:%M} UTC: {', '.join(frozen_files[:_MOST_FILES_SHOWN])}")
    say_how_many_more(len(frozen_files), _MOST_FILES_SHOWN, "in protocol.lock")
    _say_data_files(lock.files)
    _say_sealed_trials(study)
    say(f"Protocol SHA-256: {lock.protocol_sha256}")
    is_live = parse_stored_protocol((study.folder / PROTOCOL).read_bytes()).data.calendar
    then = "`prereg decide` at each decision" if is_live else "`prereg run`"
    say(f"Next: publish that hash, or `prereg stamp --tsa URL`; then {then}.")


def _say_sealed_trials(study: Study) -> None:
    """Say what the freeze sealed, and whether the evaluation window is still a holdout."""
    from prereg.protocol.ledger.events import Freeze
    from prereg.protocol.ledger.looks import Developed
    from prereg.protocol.ledger.storage import read_ledger

    event = read_ledger(study.folder).entries[0].event
    if isinstance(event, Freeze) and event.seal and event.dates:
        say(Developed().with_seal(event.seal).describe(event.dates.evaluation_start))


def _say_data_files(frozen_files: Iterable[str]) -> None:
    """Name the data files that were copied, since a commit would publish them."""
    names = ", ".join(filter(is_data_file, frozen_files))
    if names:
        say(f"Data files copied into {FROZEN}/, which Git tracks: {names}")
        say("Check that you may share them before you push. Exports hold only their hashes, unless you --include them.")


@click.command()
@click.option("--reason", required=True, metavar="TEXT", help="Why the plan changed. Every later bundle shows it.")
@study_option
@json_option
def amend(reason: str, study: Study, as_json: bool) -> None:
    """Accept the current edits as a new version, keeping the old one."""
    from prereg.protocol.ledger.state import StudyState
    from prereg.protocol.ledger.storage import read_ledger
    from prereg.protocol.verification import intact_versions

    amendment = study.amend(reason)
    state = StudyState(read_ledger(study.folder))
    frozen_files = intact_versions(study.folder, state.ledger)[-1].lock.files
    # An edit that can change no number, such as one to the prose, is only a clarification.
    kind = "amendment" if amendment.substantive else "clarification"
    if as_json:
        standing = {"kind": kind, "version": state.version, "timing": state.timing}
        data_files = list(filter(is_data_file, frozen_files))
        say_json(amendment.model_dump(mode="json") | standing | {"data_files": data_files})
        return
    say(f"Version {state.version}: {kind}, {state.timing}.")
    for change in amendment.changes:
        say(f"  {change}")
    if amendment.substantive and state.timing != "before data":
        say("Prices had been read, or prospective sessions had passed, so later runs are labelled deviated.")
    _say_data_files(frozen_files)
    say(f"Protocol SHA-256: {amendment.protocol_sha256}")


@click.command()
@click.option("--tsa", required=True, metavar="URL", help="An RFC 3161 authority. It is sent a hash and nothing else.")
@study_option
@json_option
def stamp(tsa: str, study: Study, as_json: bool) -> None:
    """Get a timestamp over the lock and the ledger's head."""
    time = study.stamp(tsa)
    if as_json:
        say_json({"time": time.isoformat()})
        return
    say(f"Stamped at {time:%Y-%m-%d %H:%M:%S} UTC. The token is in the ledger, and so in every later bundle.")


@click.command()
@json_option
def schema(as_json: bool) -> None:
    """Print the protocol's JSON Schema, for editors."""
    from prereg.protocol.parsing import json_schema

    # The output is JSON with or without --json, which every command accepts.
    say_json(json_schema())
