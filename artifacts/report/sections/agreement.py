"""The section on whether results agree: strategies' ranks across conventions, and the two engines on one tape.

A tape is a strategy's target weights on every decision date. An engine turns a tape into daily returns.
"""

import math
from collections.abc import Iterator, Sequence

from prereg.artifacts.report.abridging import note_if_cut, short_list
from prereg.artifacts.report.blocks import Block, Section
from prereg.artifacts.report.cells import Row
from prereg.artifacts.report.context import Panel, Report
from prereg.artifacts.report.drawing.canvas import Key
from prereg.artifacts.report.drawing.heatmap import Tile, TileRow, draw_heatmap
from prereg.artifacts.report.drawing.palette import shade
from prereg.artifacts.report.listings import strategy_and_seed
from prereg.artifacts.report.sections.switches import MOST_SWITCHES, switched_variants
from prereg.protocol.spec.execution import BASELINE

_MOST_TAPES = 40
_STRONGEST_GAP_SHADE = 0.6


def agreement(report: Report) -> Section:
    """Draw the rank reversals, and the gaps between the engines."""
    lead = (
        "Whether a convention changes which strategy looks best, and how far two engines disagree on one tape, which "
        "is a strategy's target weights. The event-driven engine lets weights drift between trades, and the vectorized "
        "one does not."
    )
    return Section("agreement", "Ranks and engines", lead, report.by_panel(_rank_figure, _engine_figure))


def _rank_figure(panel: Panel) -> Iterator[Block]:
    """Draw each strategy's rank under each variant, in the order of their baseline ranks."""
    switched = [variant.name for variant in switched_variants(panel)[:MOST_SWITCHES]]
    baselines = panel.drawn_rows("rank_reversals", variant=BASELINE)
    if not switched or len(baselines) < 2:
        return
    variants = [BASELINE, *switched]
    tile_rows = []
    for baseline in sorted(baselines, key=lambda row: row.value("baseline_rank") or 0):
        name = baseline["strategy"]
        rows = [row for variant in variants for row in panel.rows("rank_reversals", strategy=name, variant=variant)]
        tile_rows.append(TileRow(name, [_rank_tile(row) for row in rows]))

    canvas = panel.canvas("Rank reversals", "Rank by Sharpe ratio under each variant; 1 is the highest")
    canvas.legend([Key("box", shade(0.5), "rises from its baseline rank"), Key("box", shade(-0.5), "falls")])
    draw_heatmap(canvas, variants, tile_rows)
    caption = _rank_caption(panel, switched) if baselines[0].has("rank_change") else ""
    yield panel.figure("ranks", canvas, caption)


def _rank_tile(row: Row) -> Tile:
    """Return a rank, shaded by how far it is from the baseline's."""
    rank = row.quote("variant_rank", ".0f")
    change = row.value("rank_change")
    if not change:
        return Tile(0, rank)
    strength = min(0.25 + abs(change) / 4, 0.75)
    return Tile(math.copysign(strength, change), rank)


def _rank_caption(panel: Panel, variants: Sequence[str]) -> str:
    reordering = []
    for variant in variants:
        if any(row.value("rank_change") for row in panel.rows("rank_reversals", variant=variant)):
            reordering.append(variant)
    if not reordering:
        return "The order holds."
    return f"The order changes under {short_list(reordering)}."


def _engine_figure(panel: Panel) -> Iterator[Block]:
    rows = panel.rows("engine_conformance")
    if not rows:
        return
    daily_gaps = _gap_tiles(rows, "max_absolute_daily_return_difference", ".3%")
    wealth_gaps = _gap_tiles(rows, "final_wealth_difference", "+.4f")
    tile_rows = [
        TileRow(strategy_and_seed(row), [daily_gap, wealth_gap])
        for row, daily_gap, wealth_gap in zip(rows, daily_gaps, wealth_gaps, strict=True)
    ]
    canvas = panel.canvas("Engine conformance", "Vectorized less event-driven, for each tape; shaded within a column")
    draw_heatmap(canvas, [f"largest {panel.protocol.data.frequency} gap", "final wealth of 1"], tile_rows[:_MOST_TAPES])
    yield panel.figure("engines", canvas)
    yield from note_if_cut(len(rows), _MOST_TAPES, "tapes", "engine_conformance")


def _gap_tiles(rows: Sequence[Row], column: str, number_format: str) -> list[Tile]:
    """Return a tile for each row, shaded against the column's largest gap. Rounding errors stay unshaded."""
    gaps = [row.value(column) or 0 for row in rows]
    largest = max(*map(abs, gaps), 1e-9)
    return [
        Tile(_STRONGEST_GAP_SHADE * gap / largest, row.quote(column, number_format))
        for row, gap in zip(rows, gaps, strict=True)
    ]


SECTIONS = {100: agreement}
