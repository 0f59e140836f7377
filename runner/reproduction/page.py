"""Draws the page that a reviewer sends to an editor. It is one file, with no script and no link to any other."""

from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path
from typing import NamedTuple

from jinja2 import Environment, StrictUndefined

from prereg.artifacts.audit.outcome import Audit
from prereg.artifacts.bundle.contents import Bundle
from prereg.artifacts.report.markup import badge
from prereg.artifacts.report.pages import safely_encoded, style_sheet
from prereg.protocol.folder import PROSE, PROTOCOL
from prereg.protocol.ledger.events import SourceFile
from prereg.runner.reproduction import summary
from prereg.runner.reproduction.grades import MEANINGS, Graded, Reproduction
from prereg.runner.reproduction.rounding import MATERIAL

_DETAILS_SHOWN = 50
_FILES_SHOWN = 20
_LONGEST_LISTING = 200_000
"""In characters."""
_PART_STATEMENTS = {
    "prices": "The reviewer's prices agree with the author's",
    "accounts": "The author's positions earn the reported returns on the reviewer's prices",
    "decisions": "The frozen strategies choose those positions, and the tests give the reported results",
}
_SETTLED_BY_REPRODUCING = ("series", "tables", "intervals", "causality", "prices")
"""Where the audit leaves one of these claims open, the panels' grades and the cautions answer it."""


class _Part(NamedTuple):
    """One graded part of one panel."""

    panel: str
    statement: str
    graded: Graded


class _FrozenFile(NamedTuple):
    name: str
    sha256: str
    text: str | None
    """None if it is withheld, or is data."""
    is_withheld: bool


def page(found: Reproduction, bundle: Bundle, audit: Audit, price_files: Sequence[SourceFile]) -> bytes:
    """Return the HTML. `price_files` supplied the reviewer's prices, and only their names and hashes are shown."""
    parts = [
        _Part(panel.panel, _PART_STATEMENTS[name], graded)
        for panel in found.panels
        for name, graded in panel.parts.items()
    ]
    unverified = [claim for claim in audit.claims if claim.status != "verified"]
    environment = Environment(autoescape=True, undefined=StrictUndefined, trim_blocks=True, keep_trailing_newline=True)
    template = environment.from_string(Path(__file__).with_name("page.html.jinja").read_text(encoding="utf-8"))
    text = template.render(
        found=found,
        overview=found.overview,
        meaning=MEANINGS[found.grade].replace("your", "the reviewer's"),
        summary=summary,
        passed=[part for part in parts if part.graded.grade in ("identical", "within tolerance")],
        not_passed=[part for part in parts if part.graded.grade in ("different", "not established")],
        verified=[claim for claim in audit.claims if claim.status == "verified"],
        left_open=[claim for claim in unverified if claim.name not in _SETTLED_BY_REPRODUCING],
        frozen_files=_frozen_files(bundle),
        price_files=list({(file.name, file.sha256): file for file in price_files}.values()),
        protocol_sha256=bundle.plan.protocol_sha256,
        release=version("prereg-backtest"),
        details_shown=_DETAILS_SHOWN,
        files_shown=_FILES_SHOWN,
        longest_listing=_LONGEST_LISTING,
        material=MATERIAL,
        badge=badge,
        style=style_sheet(),
    )
    return safely_encoded(text)


def _frozen_files(bundle: Bundle) -> list[_FrozenFile]:
    """The files that the runs used, Python first. What the export withheld stays out, though the reviewer had it."""
    files = {}
    for run in bundle.runs:
        for name, digest in run.plan.file_hashes.items():
            content = run.plan.files.get(name)
            text = None
            if content is not None and (name in (PROTOCOL, PROSE) or name.endswith(".py")):
                text = content.decode(errors="replace").replace("\r\n", "\n")
            files[name, digest] = _FrozenFile(name, digest, text, is_withheld=content is None)
    return sorted(files.values(), key=lambda file: not file.name.endswith(".py"))
