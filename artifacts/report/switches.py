"""How far the conventions move the results: switches, block lengths, offsets, ranks and engines."""

from collections.abc import Iterator, Sequence

from prereg.artifacts.report import charts
from prereg.artifacts.report.blocks import (
    Block,
    Column,
    Facts,
    Note,
    Panel,
    Section,
    breakable,
    by_panel,
    cut_short,
    interval,
)
from prereg.artifacts.report.canvas import BLUE, GREY, ORANGE, Legend
from prereg.artifacts.report.cells import Row, fitting_form, grouped
from prereg.artifacts.report.charts import Estimate, Tile
from prereg.artifacts.report.performance import OUTCOMES, STRATEGY
from prereg.artifacts.report.scales import Unit
from prereg.artifacts.report.wording import count, some
from prereg.protocol.spec.execution import BASELINE, Variant

_EFFECTS = "contract_effects"
_PREFIXES = {"return": "annualized_mean", "sharpe": "sharpe"}
_MOST_SWITCHES = 12
_MOST_OTHER_BLOCKS = 3
_MOST_TAPES = 40
_LINES_ON_A_PAGE = 40
_MEANINGS = {
    "same_close": "Earns the return of the session that gave the signal. This is look-ahead, and cannot be traded.",
    "signal_close": "Trades at the very close that gave the signal.",
    "next_close": "Trades at the close after the signal.",
    "next_open": "Trades at the open after the signal.",
    "open_to_close": "Buys at each open, and is flat again by that close.",
    "zero_cash": "Cash earns nothing.",
    "zero_cost": "Trading is free.",
    "zero_borrow": "Borrowing shares is free.",
    "costed_comparator": "The strategy less its own net exposure spread equally over the panel, at the same cost.",
    "vectorized": "The vectorized engine, which holds weights constant for free, less the event-driven one.",
    "survivors": "Decides among only the members that are left at the end, as a survivor-biased study would.",
}


def effects(panels: Sequence[Panel]) -> Section:
    """Forest plots of every switch."""
    lead = (
        "Each switch changes one convention. Its effect is the paired difference from the baseline, with a 95% block "
        "bootstrap interval that is not adjusted for multiple testing. Every switch has a scale of its own, so compare "
        "the figures and not the lengths of the lines."
    )
    meanings = {v.name: _meaning(v) for panel in panels if panel.strategies for v in _switches(panel)[:_MOST_SWITCHES]}
    blocks = by_panel(panels, _forests, _sensitivity, _offsets, _effect_table)
    return Section(
        "switches", "Effect of each switch", lead, [Facts(meanings.items()), *blocks] if meanings else blocks
    )


def agreement(panels: Sequence[Panel]) -> Section:
    """Rank reversals and engine conformance."""
    lead = (
        "Whether a convention changes which strategy looks best, and how far two engines disagree on one tape. The "
        "event-driven engine lets weights drift between trades, and the vectorized one does not."
    )
    return Section("agreement", "Ranks and engines", lead, by_panel(panels, _ranks, _conformance))


def _switches(panel: Panel) -> list[Variant]:
    return [variant for variant in panel.protocol.variants[1:] if not variant.offset_sessions]


def _meaning(variant: Variant) -> str:
    if variant.delay_sessions:
        return f"Trades {count(variant.delay_sessions, 'session')} later."
    return _MEANINGS.get(variant.name, f"Pays {variant.cost_bps:g} bp on buys plus sells.")


def _ends(prefix: str) -> tuple[str, str]:
    return f"{prefix}_ci_95_lower", f"{prefix}_ci_95_upper"


def _other_blocks(panel: Panel) -> list[str]:
    rules = panel.protocol.uncertainty
    return [str(block) for block in rules.sensitivity_block_sessions if block != rules.block_sessions]


def main_effects(panel: Panel) -> list[Row]:
    """The effects at the registered block length, without the offsets."""
    rows = panel.rows(_EFFECTS, block_length=str(panel.protocol.uncertainty.block_sessions))
    return [row for row in rows if not row["switch"].startswith("offset_")]


def is_clear(row: Row, outcome: str) -> bool:
    """Whether an effect's interval for `return` or `sharpe` excludes zero."""
    return row.excludes_zero(*_ends(_PREFIXES[outcome]))


def _forests(panel: Panel) -> Iterator[Block]:
    """As many switches to a figure as fit on a printed page."""
    switches = [variant.contrast[0] for variant in _switches(panel)] if panel.strategies else []
    drawn, size = switches[:_MOST_SWITCHES], max(_LINES_ON_A_PAGE // (len(panel.strategies) + 2), 1)
    block, others = panel.protocol.uncertainty.block_sessions, _other_blocks(panel)[:_MOST_OTHER_BLOCKS]
    thin: Legend = [("thin", GREY, f"blocks of {', then '.join(others)}")] if others else []
    for part, start in enumerate(range(0, len(drawn), size), 1):
        for _, name, title, unit, _ in OUTCOMES:
            canvas = panel.canvas(f"{title}: effect of each switch", f"95% intervals, from blocks of {block} sessions")
            canvas.legend([("dot", BLUE, "excludes zero"), ("ring", BLUE, "includes zero"), *thin])
            for switch in drawn[start : start + size]:
                lines = _estimates(panel, switch, name, unit, others)
                charts.forest(canvas, lines, unit, switch.replace("_minus_", " \N{MINUS SIGN} "))
            yield panel.figure(f"effects-{name}" + f"-{part}" * (part > 1), canvas)
    yield from cut_short(len(switches), _MOST_SWITCHES, "switches", _EFFECTS)


def _estimates(panel: Panel, switch: str, outcome: str, unit: Unit, others: Sequence[str]) -> list[Estimate]:
    value, (lower, upper) = f"{_PREFIXES[outcome]}_difference", _ends(_PREFIXES[outcome])
    rows = panel.of_strategies(_EFFECTS, switch=switch, block_length=str(panel.protocol.uncertainty.block_sessions))
    form, lines = fitting_form([row.value(value) for row in rows], unit), []
    for row in rows:
        same = panel.rows(_EFFECTS, strategy=row["strategy"], switch=switch)
        spans = [(each.value(lower), each.value(upper)) for each in same if each["block_length"] in others]
        main = row.value(value), row.quote(value, form), (row.value(lower), row.value(upper))
        lines.append(Estimate(panel.named(row["strategy"]), *main, is_clear(row, outcome), spans))
    return lines


def _effect_columns(*first: Column) -> list[Column]:
    return [
        STRATEGY,
        Column("Switch", lambda row: breakable(row["switch"].removesuffix("_minus_baseline"))),
        *first,
        Column("Return", "annualized_mean_difference", "+.3%"),
        interval("95% interval", *_ends("annualized_mean"), "+.3%"),
        Column("Sharpe", "sharpe_difference", "+.4f"),
        interval("95% interval", *_ends("sharpe"), "+.4f"),
    ]


def _sensitivity(panel: Panel) -> Iterator[Block]:
    rows, others = main_effects(panel), _other_blocks(panel)
    if not (rows and others):
        return
    unsettled, changed = [], 0
    for row in rows:
        same = panel.rows(_EFFECTS, strategy=row["strategy"], switch=row["switch"])
        flips = sum(len({is_clear(each, name) for each in same}) > 1 for name in _PREFIXES)
        changed += flips
        unsettled += same if flips else []
    yield Note(
        f"Block-length sensitivity: with blocks of {' or '.join(others)} sessions in place of "
        f"{panel.protocol.uncertainty.block_sessions}, {changed or 'none'} of these {2 * len(rows):,} intervals "
        f"{'changes' if changed < 2 else 'change'} between including and excluding zero."
    )
    columns = _effect_columns(Column("Block", "block_length", ".0f"))
    yield from panel.listing(
        "Effects that depend on the block length", _EFFECTS, columns, unsettled, len(unsettled) > 9
    )


def _effect_table(panel: Panel) -> list[Block]:
    rows, columns = main_effects(panel), _effect_columns()
    if any(row.value("undefined_sharpe_draws") for row in rows):
        columns.append(Column("Draws with no Sharpe", "undefined_sharpe_draws", ",.0f"))
    return panel.listing("Effects in figures", _EFFECTS, columns, rows, folded=True)


def _offsets(panel: Panel) -> Iterator[Block]:
    offsets = [variant.name for variant in panel.protocol.variants if variant.offset_sessions]
    for column, name, title, unit, form in OUTCOMES if offsets and panel.strategies else ():
        lines = []
        for row in panel.of_strategies("family_summary", variant=BASELINE):
            own = grouped(panel.rows("family_summary", strategy=row["strategy"]), "variant")
            ticks = [each.value(column) for offset in offsets for each in own.get(offset, ())]
            lines.append(Estimate(row["strategy"], row.value(column), row.quote(column, form), ticks=ticks))
        canvas = panel.canvas(f"{title} at every rebalance offset", "The same rule, with its schedule started later")
        canvas.legend([("dot", BLUE, "as registered"), ("tick", ORANGE, f"each of {len(offsets)} other offsets")])
        charts.forest(canvas, lines, unit)
        yield panel.figure(f"offsets-{name}", canvas)


def _ranks(panel: Panel) -> Iterator[Block]:
    variants = [BASELINE, *(variant.name for variant in _switches(panel)[:_MOST_SWITCHES])]
    if len(variants) < 2 or len(panel.strategies) < 2:
        return
    rows = []
    for first in sorted(panel.of_strategies("rank_reversals", variant=BASELINE), key=_baseline_rank):
        own = [r for v in variants for r in panel.rows("rank_reversals", strategy=first["strategy"], variant=v)]
        rows.append((first["strategy"], [_rank_tile(row) for row in own]))
    canvas = panel.canvas("Rank reversals", "Rank by Sharpe ratio under each variant; 1 is the highest")
    canvas.legend([("box", charts.SHADES[6], "rises from its baseline rank"), ("box", charts.SHADES[2], "falls")])
    charts.matrix(canvas, variants, rows)
    moved = [
        v for v in variants[1:] if any(row.value("rank_change") for row in panel.rows("rank_reversals", variant=v))
    ]
    yield panel.figure("ranks", canvas, f"The order changes under {some(moved)}." if moved else "The order holds.")


def _baseline_rank(row: Row) -> float:
    return row.value("baseline_rank") or 0


def _rank_tile(row: Row) -> Tile:
    change = row.value("rank_change") or 0
    return Tile(min(0.25 + abs(change) / 4, 0.75) * ((change > 0) - (change < 0)), row.quote("variant_rank", ".0f"))


def tape_name(row: Row) -> str:
    """A strategy, with its seed if it has one."""
    return row["strategy"] + (f" ({row['seed']})" if row["seed"].isascii() and row["seed"].isdigit() else "")


def _conformance(panel: Panel) -> Iterator[Block]:
    rows = panel.rows("engine_conformance")
    if not rows:
        return
    forms = {"max_absolute_daily_return_difference": ".3%", "final_wealth_difference": "+.4f"}
    largest = {column: max(max(abs(row.value(column) or 0) for row in rows), 1e-9) for column in forms}
    tiles = [
        (tape_name(row), [Tile(0.6 * (row.value(c) or 0) / largest[c], row.quote(c, f)) for c, f in forms.items()])
        for row in rows[:_MOST_TAPES]
    ]
    canvas = panel.canvas("Engine conformance", "Vectorized less event-driven, for each tape; shaded within a column")
    charts.matrix(canvas, ["largest daily gap", "final wealth of 1"], tiles)
    yield panel.figure("engines", canvas)
    yield from cut_short(len(rows), _MOST_TAPES, "tapes", "engine_conformance")
