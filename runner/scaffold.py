"""Creates the folder of a new study from one of the templates in `templates/`."""

import json
from collections.abc import Mapping, Sequence
from datetime import date, timedelta
from pathlib import Path

from prereg.protocol.errors import UsageError, suggestion
from prereg.protocol.folder import LEDGER, LOCK, PRIVATE, PROTOCOL, RUNS, read_if_present, write_atomically

TEMPLATES = (
    "starter",
    "etf-contracts",
    "cross-sectional",
    "direction",
    "meta-labelling",
    "no-signal-null",
    "anomaly",
    "live",
)
"""Those that `prereg init` offers. The first is its default."""

_TEMPLATE_FOLDER = Path(__file__).with_name("templates")
_SCHEMA_FILE = "protocol.schema.json"
_LIVE_YEARS = 5


def create(folder: Path, template: str, today: date) -> None:
    """Make a new, unfrozen study in `folder` from the named template."""
    if template not in TEMPLATES:
        raise UsageError(f"There is no template {template!r}.{suggestion(template, TEMPLATES)}", ", ".join(TEMPLATES))
    files = template_files(template)
    files[PROTOCOL] = _starting_next_month(files[PROTOCOL], today)
    write_study(folder, files)


def _starting_next_month(protocol: bytes, today: date) -> bytes:
    """A live study's protocol with its window moved to the coming years. Any other is returned as it is."""
    data = json.loads(protocol)["data"]
    if "calendar" not in data:
        return protocol
    start = (today.replace(day=1) + timedelta(days=31)).replace(day=1)
    end = start.replace(year=start.year + _LIVE_YEARS) - timedelta(days=1)
    for key, day in {"evaluation_start": start, "end": end}.items():
        protocol = protocol.replace(f'"{key}": "{data[key]}"'.encode(), f'"{key}": "{day}"'.encode())
    return protocol


def template_files(template: str) -> dict[str, bytes]:
    """The content of each of a template's files, by name."""
    paths = sorted((_TEMPLATE_FOLDER / template).iterdir())
    return {path.name: path.read_bytes() for path in paths if path.is_file()}


def write_study(folder: Path, files: Mapping[str, bytes], ignored: Sequence[str] = ()) -> None:
    """Write a study's files, with the protocol's JSON Schema for editors and the rules for Git.

    Args:
        folder: Where to write. Git rules that are already there are added to.
        files: The content of each file, by name.
        ignored: The names of files that Git should not track, such as prices.

    Raises:
        UsageError: The folder already has one of the files, a lock or a ledger. Nothing is written.
    """
    from prereg.protocol.parsing import json_schema

    contents = dict(files)
    contents[_SCHEMA_FILE] = json.dumps(json_schema(), indent=1).encode() + b"\n"
    present = [name for name in (*contents, LOCK, LEDGER) if (folder / name).exists()]
    if present:
        raise UsageError(f"{folder} already has {', '.join(present)}.", "Choose a new or empty folder.")

    for name, lines in _git_rules(ignored).items():
        existing = read_if_present(folder / name) or b""
        completed = _with_lines(existing, lines)
        if completed != existing:
            contents[name] = completed
    for name, content in contents.items():
        write_atomically(folder / name, content)


def add_missing_git_rules(folder: Path) -> None:
    """Write `.gitattributes` and `.gitignore` where they are absent, as in a study that was made by hand."""
    for name, lines in _git_rules().items():
        if not (folder / name).exists():
            write_atomically(folder / name, _with_lines(b"", lines))


def _git_rules(ignored: Sequence[str] = ()) -> dict[str, list[str]]:
    """The lines that a study needs in each of Git's files."""
    return {
        ".gitattributes": ["# Hashes cover exact bytes, so Git must never convert line endings here.", "* -text"],
        ".gitignore": [f"{RUNS}/", f"{PRIVATE}/", *ignored],
    }


def _with_lines(content: bytes, lines: Sequence[str]) -> bytes:
    """A file's content, followed by those of the lines that it lacks."""
    missing = [line for line in lines if line.encode() not in content.splitlines()]
    if not missing:
        return content
    if content and not content.endswith(b"\n"):
        content += b"\n"
    return content + "\n".join(missing).encode() + b"\n"
