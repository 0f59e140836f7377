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

from prereg.analysis.panel_run import PanelRun
from prereg.artifacts.bundle.contents import Bundle
from prereg.artifacts.report import inference, learning, overview, performance, record, switches
from prereg.artifacts.report.blocks import MOST_STRATEGIES, Block, Figure, Panel, Section, badge
from prereg.artifacts.report.cells import Tables
from prereg.artifacts.report.quotes import misquoted
from prereg.artifacts.report.readme import readme
from prereg.artifacts.report.wording import EVIDENCE, some

__all__ = ["misquoted", "pages"]

_MOST_PANELS = 6
# Controls, which XML forbids; marks that reorder the text around them; and what UTF-8 cannot hold.
_UNSAFE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")


def pages(bundle: Bundle) -> dict[str, bytes]:
    """`report.html`, `README.md` and each `figures/NAME.svg`."""
    tables = Tables(bundle.sheets)
    panels = [Panel(panel.run, tables, _is_later(bundle, panel.run)) for panel in bundle.panels.values()]
    sections = [section for section in _sections(bundle, tables, panels) if section.blocks]
    figures = {block.name: block for section in sections for block in section.blocks if isinstance(block, Figure)}
    cautions = overview.cautions(bundle, tables, panels)
    if rest := [panel.name for panel in panels[_MOST_PANELS:]]:
        cautions.append(("Many panels", f"For {some(rest)}, this page has the main results, and tables/ has the rest."))
    if any(panel.run.strategies != panel.strategies for panel in panels):
        cautions.append(("Many strategies", f"Figures show the protocol's first {MOST_STRATEGIES} on each panel."))
    report = _template().render(
        title=bundle.plan.protocol.title,
        evidence=bundle.evidence,
        meaning=EVIDENCE[bundle.evidence],
        protocol_sha256=bundle.plan.protocol_sha256,
        cards=overview.cards(bundle, tables, panels),
        cautions=cautions,
        sections=sections,
        style=Markup(_source("report.css")),
    )
    texts = {"report.html": report, "README.md": readme(bundle, list(figures))}
    texts |= {f"figures/{name}.svg": f"{figure.svg}\n" for name, figure in figures.items()}
    return {name: _UNSAFE.sub("\N{REPLACEMENT CHARACTER}", text).encode() for name, text in texts.items()}


def _is_later(bundle: Bundle, run: PanelRun) -> bool:
    return run.attempt.start.kind == "start" and bundle.state.binding[run.name] is not run.attempt


def _sections(bundle: Bundle, tables: Tables, every: Sequence[Panel]) -> list[Section]:
    panels = every[:_MOST_PANELS]
    return [
        inference.detectable(panels),
        inference.hypotheses(bundle, tables),
        inference.nulls(panels),
        performance.results(every),
        learning.predictions(panels),
        learning.trades(panels),
        switches.effects(panels),
        performance.growth(panels),
        performance.costs(panels),
        switches.agreement(panels),
        performance.seeds(panels),
        inference.selection(panels),
        learning.fitting(panels),
        record.data(bundle, every),
        record.deviations(bundle, tables),
        record.plan(bundle),
        record.timeline(bundle),
        record.hashes(bundle, panels),
        record.limits(),
    ]


def _runs(blocks: Sequence[Block]) -> list[tuple[str, list[Block]]]:
    """Neighbours of one kind together, so that figures can sit side by side."""
    return [(kind, list(run)) for kind, run in groupby(blocks, lambda block: block.kind)]


def _source(name: str) -> str:
    return Path(__file__).with_name(name).read_text(encoding="utf-8")


@cache
def _template() -> Template:
    environment = Environment(autoescape=True, undefined=StrictUndefined, trim_blocks=True, keep_trailing_newline=True)
    return environment.from_string(_source("report.html.jinja"), {"badge": badge, "runs": _runs})
