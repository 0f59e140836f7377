"""New studies, from templates."""

import json
from pathlib import Path

from prereg.protocol.errors import UsageError, suggestion
from prereg.protocol.folder import LEDGER, LOCK, PRIVATE, RUNS, read_if_present, write_atomically

TEMPLATES = ("starter", "etf-contracts", "cross-sectional", "direction", "meta-labelling", "no-signal-null")
TEMPLATE_FOLDER = Path(__file__).with_name("templates")
SCHEMA_FILE = "protocol.schema.json"
_GIT_RULES = {
    ".gitattributes": ("# Hashes cover exact bytes, so Git must never convert line endings here.", "* -text"),
    ".gitignore": (f"{RUNS}/", f"{PRIVATE}/"),
}


def create(folder: Path, template: str) -> None:
    """Write a template's files. Nothing that is there is ever replaced."""
    if template not in TEMPLATES:
        raise UsageError(f"There is no template {template!r}.{suggestion(template, TEMPLATES)}", ", ".join(TEMPLATES))
    lay_out(folder, template_files(template))


def template_files(template: str) -> dict[str, bytes]:
    """A template's files by name."""
    return {path.name: path.read_bytes() for path in sorted((TEMPLATE_FOLDER / template).iterdir()) if path.is_file()}


def add_missing_git_rules(folder: Path) -> None:
    """A study that was written by hand needs them as much as one that `init` made."""
    for name, lines in _GIT_RULES.items():
        if not (folder / name).exists():
            write_atomically(folder / name, "\n".join([*lines, ""]).encode())


def lay_out(folder: Path, files: dict[str, bytes], ignored: tuple[str, ...] = ()) -> None:
    """Make a study of these files, with the schema for editors and the rules for Git."""
    from prereg.protocol.parsing import json_schema

    files = files | {SCHEMA_FILE: json.dumps(json_schema(), indent=1).encode() + b"\n"}
    if present := [name for name in (*files, LOCK, LEDGER) if (folder / name).exists()]:
        raise UsageError(f"{folder} already has {', '.join(present)}.", "Choose a new or empty folder.")
    for name, lines in (_GIT_RULES | {".gitignore": (*_GIT_RULES[".gitignore"], *ignored)}).items():
        old = read_if_present(folder / name) or b""
        if new := [line.encode() + b"\n" for line in lines if line.encode() not in old.splitlines()]:
            files[name] = b"".join([old, b"\n" * (not old.endswith(b"\n") and bool(old)), *new])
    for name, content in files.items():
        write_atomically(folder / name, content)
