"""When targets are traded, what that costs, and the variants and benchmarks that stand beside the baseline."""

from collections.abc import Iterator

from prereg.artifacts.export.markdown import bullets, code_span, code_spans, escaped
from prereg.artifacts.report import cost_wording
from prereg.artifacts.report.sections.switches import switch_meaning
from prereg.artifacts.report.timing import when_decided
from prereg.protocol.spec.costs import CostBps, CostsBySymbol
from prereg.protocol.spec.document import Protocol
from prereg.protocol.spec.execution import EverySchedule, Schedule, Shorts
from prereg.protocol.spec.frequency import PERIOD, Frequency, count_of_sessions

_FILLS = {
    "next_close": "Trades are made at the close of the {period} after the signal.",
    "next_open": "Trades are made at the open after the signal.",
    "open_to_close": "Positions are opened at the open after the signal, and closed at that session's close.",
    "signal_close": "Trades are made at the very close that gave the signal, which nobody can quite do.",
}
_ACCOUNTS = {
    "costed_comparator": "Holds the strategy's net exposure, equally in the eligible assets, at the same cost.",
    "vectorized": "Keeps the accounts with the vectorized engine, which holds weights constant for free.",
}
"""A hypothesis names the variant itself, and the report's words for these two describe a difference from it."""


def schedule_words(schedule: Schedule, frequency: Frequency) -> str:
    """Return words such as `on the first session of each month`."""
    words = when_decided(schedule, frequency)
    if isinstance(schedule, EverySchedule) or words != schedule.kind:
        return words
    return "on every session" if schedule.kind == "daily" else f"on the first session of each {PERIOD[schedule.kind]}"


def fill_and_costs(protocol: Protocol) -> str:
    """Say at what price the baseline trades, and what it pays."""
    return " ".join(_fill_and_costs(protocol))


def _fill_and_costs(protocol: Protocol) -> Iterator[str]:
    execution = protocol.execution
    frequency = protocol.data.frequency
    yield _FILLS[execution.fill].format(period="session" if frequency == "daily" else PERIOD[frequency])
    yield f"Each purchase and sale costs {_rate(execution.cost_bps)}."
    if impact := execution.impact:
        yield (
            f"It also pays market impact on a capital of {cost_wording.capital(impact.capital)}: "
            f"{impact.coefficient:g} times the asset's volatility, times the square root of the trade's share of "
            f"{code_span(impact.dollar_volume)}. Both are measured over the "
            f"{count_of_sessions(impact.window_sessions, frequency)} before."
        )
    if isinstance(execution.shorts, Shorts):
        yield (
            f"Short positions pay {execution.shorts.borrow_bps_per_year:g} basis points a year, "
            "and their proceeds earn the cash return."
        )
    else:
        yield "Short selling is forbidden."
    if execution.financing_bps_per_year:
        yield f"Borrowed cash pays the cash return plus {execution.financing_bps_per_year:g} basis points a year."
    elif execution.max_gross > 1:
        yield "Any borrowed cash pays the cash return."


def _rate(cost_bps: CostBps) -> str:
    if isinstance(cost_bps, str):
        return f"{code_span(cost_bps)} basis points"
    if isinstance(cost_bps, CostsBySymbol):
        return f"{cost_bps.default:g} basis points, unless the protocol gives the asset a rate of its own"
    return f"{cost_bps:g} basis points"


def trading(protocol: Protocol) -> Iterator[str]:
    """Yield the baseline's conventions, each variant of them, and the benchmarks."""
    frequency = protocol.data.frequency
    cap = f"The absolute target weights may sum to at most {protocol.execution.max_gross:g}."
    yield f"These conventions are the baseline. {fill_and_costs(protocol)} {cap}"
    if variants := list(_variants(protocol)):
        yield "Each strategy is also run under these variants of the baseline, which change one convention each."
        yield bullets(variants)
    yield "The benchmarks are these."
    benchmarks = [
        "`cash` holds nothing else.",
        "`buy_and_hold` buys the assets that are eligible at the first decision, equally, and never trades again.",
    ]
    for name, benchmark in protocol.benchmarks.items():
        words = f"{code_span(name)} holds {escaped(benchmark.in_words)}"
        words += f", restored {schedule_words(benchmark.schedule, frequency)}"
        if benchmark.cost_bps is not None:
            words += f", at a cost of {_rate(benchmark.cost_bps)}"
        benchmarks.append(f"{words}.{only_on(benchmark.panels)}")
    yield bullets(benchmarks)


def only_on(panels: tuple[str, ...] | None) -> str:
    """Return a sentence, after a space, that limits something to these panels. With None, there is no limit."""
    return f" It applies only to {code_spans(panels, most=100)}." if panels else ""


def _variants(protocol: Protocol) -> Iterator[str]:
    offsets = []
    for variant in protocol.variants[1:]:  # The first is the baseline.
        if variant.offset_sessions:
            offsets.append(variant.name)
        else:
            meaning = _ACCOUNTS.get(variant.name) or switch_meaning(variant, protocol.data.frequency)
            yield f"{code_span(variant.name)}: {escaped(meaning)}"
    if offsets:
        yield f"{code_spans(offsets, most=3)}: Each starts a schedule of fixed steps that many sessions later."
