"""Draws a bundle's pages from its tables, notes, plan and ledger, and never from its daily series.

An audit draws them again and compares bytes, so nothing here may depend on the machine, the time or a hash's order.
"""

import re
from collections.abc import Sequence
from functools import cache
from itertools import groupby
from pathlib import Path

from jinja2 import Environment, StrictUndefined, Template
from markupsafe import Markup

from prereg.artifacts.bundle.contents import Bundle
from prereg.artifacts.report.blocks import Block, Figure, Section, TearSheet
from prereg.artifacts.report.context import Report
from prereg.artifacts.report.header.cautions import cautions
from prereg.artifacts.report.header.deviated import deviated
from prereg.artifacts.report.header.found import found
from prereg.artifacts.report.header.live import live_facts
from prereg.artifacts.report.header.promised import promised
from prereg.artifacts.report.markup import badge
from prereg.artifacts.report.readme import readme
from prereg.artifacts.report.sections.catalog import draw_sections

# Controls, which XML forbids; marks that reorder the text around them; and what UTF-8 cannot hold.
_UNSAFE_CHARACTER = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")


def pages(bundle: Bundle) -> dict[str, bytes]:
    """Return the contents of `report.html`, `README.md` and each `figures/NAME.svg`, by those names."""
    report = Report(bundle)
    sections = draw_sections(report)
    figures = _figure_files(sections)
    texts = {
        "report.html": _report_html(report, sections),
        "README.md": readme(bundle, len(figures)),
        **figures,
    }
    return {name: safely_encoded(text) for name, text in texts.items()}


def safely_encoded(text: str) -> bytes:
    """Return a page as UTF-8, with a replacement for each character that could break it or reorder its words."""
    return _UNSAFE_CHARACTER.sub("\N{REPLACEMENT CHARACTER}", text).encode()


def style_sheet() -> Markup:
    """Return the CSS that a page holds inline."""
    return Markup(_read_asset("report.css"))


def _figure_files(sections: Sequence[Section]) -> dict[str, str]:
    blocks = [block for section in sections for block in section.blocks]
    blocks += [part for block in blocks if isinstance(block, TearSheet) for part in block.blocks]
    return {f"figures/{block.name}.svg": f"{block.svg}\n" for block in blocks if isinstance(block, Figure)}


def _report_html(report: Report, sections: Sequence[Section]) -> str:
    bundle = report.bundle
    return _template().render(
        title=bundle.plan.protocol.title,
        evidence=bundle.evidence,
        meaning=bundle.evidence_meaning,
        protocol_sha256=bundle.plan.protocol_sha256,
        live=list(live_facts(report)),
        cards=[promised(bundle), found(report), deviated(report)],
        boundary=report.boundary_words,
        cautions=cautions(report),
        sections=sections,
        style=style_sheet(),
    )


def _group_by_kind(blocks: Sequence[Block]) -> list[list[Block]]:
    """Group neighbouring blocks of one kind, so that figures can sit side by side."""
    return [list(neighbours) for _, neighbours in groupby(blocks, lambda block: block.kind)]


def _read_asset(name: str) -> str:
    return Path(__file__).with_name(name).read_text(encoding="utf-8")


@cache
def _template() -> Template:
    environment = Environment(autoescape=True, undefined=StrictUndefined, trim_blocks=True, keep_trailing_newline=True)
    functions = {"badge": badge, "group_by_kind": _group_by_kind}
    return environment.from_string(_read_asset("report.html.jinja"), functions)
