"""The section on switches: how far each backtesting convention moves the results.

A switch changes one convention of the baseline, such as the cost or the price at which trades fill, and so makes a
variant. Its effect is the variant's result less the baseline's. The table `contract_effects` has a row for each
strategy, switch and bootstrap block length.
"""

from collections.abc import Iterator, Sequence

from prereg.artifacts.report import cost_wording
from prereg.artifacts.report.abridging import note_if_cut
from prereg.artifacts.report.blocks import Block, Fact, Facts, Figure, Note, Section
from prereg.artifacts.report.cells import Row
from prereg.artifacts.report.context import Panel, Report
from prereg.artifacts.report.drawing.canvas import Key
from prereg.artifacts.report.drawing.forest import Estimate, draw_effects, draw_forest
from prereg.artifacts.report.drawing.palette import BLUE, GREY, ORANGE
from prereg.artifacts.report.listings import STRATEGY, number_column
from prereg.artifacts.report.number_formats import MINUS, three_digit_format
from prereg.artifacts.report.outcomes import OUTCOMES, RETURN, SHARPE, Outcome
from prereg.artifacts.report.shared_columns import (
    EFFECTS_WITH_INTERVALS,
    SWITCH,
)
from prereg.protocol.design import schedule_of
from prereg.protocol.spec.execution import BASELINE, Variant, own_offset
from prereg.protocol.spec.frequency import PERIOD, SESSION, Frequency, count_of_sessions

MOST_SWITCHES = 12
_EFFECTS = "contract_effects"
_MOST_THIN_INTERVALS = 3
_MOST_UNFOLDED_ROWS = 9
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
    "zero_financing": "Borrowed cash pays only the cash return.",
    "zero_impact": "Trades do not move prices.",
    "costed_comparator": "The strategy less its own net exposure spread equally over the panel, at the same cost.",
    "vectorized": "The vectorized engine, which holds weights constant for free, less the event-driven one.",
    "survivors": "Decides among only the members that are left at the end, as a survivor-biased study would.",
}


def switches(report: Report) -> Section:
    """Say what each switch does, then draw and list its effects."""
    lead = (
        "Each switch changes one convention. Its effect is the paired difference from the baseline, with a 95% block "
        "bootstrap interval that is not adjusted for multiple testing. Every switch has a scale of its own, so compare "
        "the numbers and not the lengths of the lines. An effect that falls on a few dates, such as the cost of the "
        "first purchase, is poorly measured: its interval can be very wide, or missing."
    )
    blocks = [
        *_glossary(report),
        *report.by_panel(_effect_figures, _block_length_sensitivity, _offset_figures, _effect_table),
    ]
    return Section("switches", "Effect of each switch", lead, blocks)


def switched_variants(panel: Panel) -> list[Variant]:
    """Return the variants other than the baseline and the rebalance offsets, which get figures of their own."""
    return [variant for variant in panel.protocol.variants if variant.name != BASELINE and not variant.offset_sessions]


def main_effects(panel: Panel) -> list[Row]:
    """Return the effects at the registered block length, without those of the rebalance offsets."""
    rows = panel.rows(_EFFECTS, block_length=str(panel.protocol.uncertainty.block_sessions))
    return [row for row in rows if not row["switch"].startswith("offset_")]


def _other_block_lengths(panel: Panel) -> list[str]:
    """Return the block lengths that test the intervals' sensitivity, as the table spells them."""
    uncertainty = panel.protocol.uncertainty
    return [str(length) for length in uncertainty.sensitivity_block_sessions if length != uncertainty.block_sessions]


def _glossary(report: Report) -> Iterator[Block]:
    meanings = {}
    for panel in report.detailed_panels:
        if panel.drawn_strategies:
            for variant in switched_variants(panel)[:MOST_SWITCHES]:
                meanings[variant.name] = switch_meaning(variant, panel.protocol.data.frequency)
    if meanings:
        yield Facts([Fact(name, meaning) for name, meaning in meanings.items()])


def switch_meaning(variant: Variant, frequency: Frequency) -> str:
    """Say in a sentence what a variant does that the baseline does not."""
    if variant.data_lag_sessions:
        late = count_of_sessions(variant.data_lag_sessions, frequency)
        return f"Decides with every dataset {late} late. A result that vanishes here may rest on early data."
    if variant.delay_sessions:
        return f"Trades {count_of_sessions(variant.delay_sessions, frequency)} later."
    if variant.name == "next_close" and frequency != "daily":
        return f"Trades at the close a whole {PERIOD[frequency]} after the signal."
    if variant.impact and variant.name.startswith("capital_"):
        return f"Pays market impact on a capital of {cost_wording.capital(variant.impact.capital)}."
    if variant.impact and variant.name == "zero_cost":
        return "Trading costs only its market impact."
    return _MEANINGS.get(variant.name, f"Pays {cost_wording.rate(variant.cost_bps)} on buys plus sells.")


def _effect_figures(panel: Panel) -> Iterator[Block]:
    """Draw a forest plot for each switch, with as many to a figure as fit on a printed page."""
    if not panel.rows(_EFFECTS):
        return
    names = [variant.contrast.name for variant in switched_variants(panel)]
    drawn = names[:MOST_SWITCHES]
    lines_per_switch = len(panel.drawn_strategies) + 2  # With its heading and its axis.
    per_page = max(_LINES_ON_A_PAGE // lines_per_switch, 1)
    for page, start in enumerate(range(0, len(drawn), per_page), 1):
        for outcome in OUTCOMES:
            yield _effect_figure(panel, drawn[start : start + per_page], outcome, page)
    yield from note_if_cut(len(names), MOST_SWITCHES, "switches", _EFFECTS)


def _effect_figure(panel: Panel, switch_names: Sequence[str], outcome: Outcome, page: int) -> Figure:
    block = count_of_sessions(panel.protocol.uncertainty.block_sessions, panel.protocol.data.frequency)
    subtitle = f"95% intervals, from blocks of {block}"
    canvas = panel.canvas(f"{outcome.title}: effect of each switch", subtitle)
    thin_lengths = _other_block_lengths(panel)[:_MOST_THIN_INTERVALS]
    keys = [Key("dot", BLUE, "excludes zero"), Key("ring", BLUE, "includes zero")]
    if thin_lengths:
        keys.append(Key("thin", GREY, f"blocks of {', then '.join(thin_lengths)}"))
    canvas.legend(keys)
    for switch in switch_names:
        heading = switch.replace("_minus_", f" {MINUS} ")
        draw_effects(canvas, heading, _effect_estimates(panel, switch, outcome, thin_lengths), outcome.unit)
    suffix = f"-{page}" if page > 1 else ""
    return panel.figure(f"effects-{outcome.name}{suffix}", canvas)


def _effect_estimates(panel: Panel, switch: str, outcome: Outcome, thin_lengths: Sequence[str]) -> list[Estimate]:
    """Return a switch's effect on each drawn strategy, with a thin interval for each of these other block lengths."""
    rows = panel.drawn_rows(_EFFECTS, switch=switch, block_length=str(panel.protocol.uncertainty.block_sessions))
    number_format = three_digit_format([row.value(outcome.effect_column) for row in rows], outcome.unit)
    estimates = []
    for row in rows:
        others = [other for other in _at_every_block_length(panel, row) if other["block_length"] in thin_lengths]
        estimate = Estimate(
            label=panel.label(row["strategy"]),
            value=row.value(outcome.effect_column),
            quote=row.quote(outcome.effect_column, number_format),
            interval=outcome.effect_interval(row),
            filled=outcome.effect_excludes_zero(row),
            thin_intervals=[outcome.effect_interval(other) for other in others],
        )
        estimates.append(estimate)
    return estimates


def _at_every_block_length(panel: Panel, effect: Row) -> list[Row]:
    return panel.rows(_EFFECTS, strategy=effect["strategy"], switch=effect["switch"])


def _block_length_sensitivity(panel: Panel) -> Iterator[Block]:
    """Count and list the intervals that exclude zero at one block length but not at another."""
    effects = main_effects(panel)
    other_lengths = _other_block_lengths(panel)
    if not effects or not other_lengths:
        return
    if not effects[0].has("strategy", "switch", *RETURN.effect_bound_columns, *SHARPE.effect_bound_columns):
        return
    sensitive_rows = []
    sensitive_intervals = 0
    for effect in effects:
        rows = _at_every_block_length(panel, effect)
        sensitive = [outcome for outcome in OUTCOMES if _depends_on_block_length(rows, outcome)]
        sensitive_intervals += len(sensitive)
        if sensitive:
            sensitive_rows += rows

    verb = "changes" if sensitive_intervals < 2 else "change"
    session = SESSION[panel.protocol.data.frequency]
    yield Note(
        f"Block-length sensitivity: with blocks of {' or '.join(other_lengths)} {session}s in place of "
        f"{panel.protocol.uncertainty.block_sessions}, {sensitive_intervals or 'none'} of these "
        f"{len(OUTCOMES) * len(effects):,} intervals {verb} between including and excluding zero."
    )
    columns = [STRATEGY, SWITCH, number_column("Block", "block_length", ".0f"), *EFFECTS_WITH_INTERVALS]
    folded = len(sensitive_rows) > _MOST_UNFOLDED_ROWS
    yield from panel.listing("Effects that depend on the block length", sensitive_rows, columns, folded)


def _depends_on_block_length(rows: Sequence[Row], outcome: Outcome) -> bool:
    excludes_zero = [outcome.effect_excludes_zero(row) for row in rows]
    return any(excludes_zero) and not all(excludes_zero)


def _offset_figures(panel: Panel) -> Iterator[Block]:
    """Draw each strategy's result as registered, among its results with the rebalance schedule started later."""
    offsets = [variant for variant in panel.protocol.variants if variant.offset_sessions]
    baselines = panel.drawn_rows("family_summary", variant=BASELINE)
    if not offsets or not baselines:
        return
    for outcome in OUTCOMES:
        estimates = []
        for baseline in baselines:
            name = baseline["strategy"]
            schedule = schedule_of(panel.protocol, name)
            # A shorter schedule than another strategy's repeats itself at the later offsets.
            own = [variant.name for variant in offsets if own_offset(variant, schedule) == variant.offset_sessions]
            rows = [row for offset in own for row in panel.rows("family_summary", strategy=name, variant=offset)]
            ticks = [outcome.value(row) for row in rows]
            estimates.append(Estimate(name, outcome.value(baseline), outcome.quote(baseline), ticks=ticks))
        title = f"{outcome.title} at every rebalance offset"
        canvas = panel.canvas(title, "The same rule, with its schedule started later")
        canvas.legend([Key("dot", BLUE, "as registered"), Key("tick", ORANGE, "each other offset")])
        draw_forest(canvas, estimates, outcome.unit)
        yield panel.figure(f"offsets-{outcome.name}", canvas)


def _effect_table(panel: Panel) -> list[Block]:
    rows = main_effects(panel)
    columns = [STRATEGY, SWITCH, *EFFECTS_WITH_INTERVALS]
    if any(row.value("undefined_sharpe_draws") for row in rows):
        columns.append(number_column("Draws with no Sharpe", "undefined_sharpe_draws", ",.0f"))
    return panel.listing("Effects as a table", rows, columns, folded=True)


SECTIONS = {70: switches}
