"""The prices, the universes, the other datasets, and the rules that leave some of them out."""

from collections.abc import Iterator

from prereg.artifacts.export.markdown import bullets, code_span, code_spans, escaped
from prereg.artifacts.report.wording import count, in_units
from prereg.protocol.spec.data import ALL, Panel, RateCash
from prereg.protocol.spec.datasets import Dataset
from prereg.protocol.spec.document import Protocol
from prereg.protocol.spec.frequency import PERIOD, count_of_sessions
from prereg.protocol.spec.sources import FileSource, RandomWalkSource, SourceModel, YahooSource

_DAY_COUNTS = {"actual_360": "on actual/360", "actual_365": "on actual/365", "sessions": "equally over the sessions"}
_FLAGS = {
    "spike": "A jump that soon reverses",
    "stale": "A long run of one price",
    "bars": "A high and low that do not bracket the open and close",
    "jump": "A lasting jump that looks like a missed split",
    "gap": "A long gap between two of an asset's prices",
}
_TREATMENTS = {"stop": "stops the run", "report": "is reported, and kept", "drop": "is treated as missing"}


def sample(protocol: Protocol) -> Iterator[str]:
    """Yield the source and the dates, then each panel and each dataset."""
    yield " ".join(_source_and_dates(protocol))
    yield "A panel is a universe of assets, on which the strategies are run."
    yield bullets(" ".join(_panel(name, panel, protocol)) for name, panel in protocol.panels.items())
    if protocol.datasets:
        yield (
            "Strategies see a value of these datasets only once it was known. "
            "Those dates are the author's declaration, which the runner cannot check."
        )
        yield bullets(" ".join(_dataset(name, dataset)) for name, dataset in protocol.datasets.items())
    yield f"Publication rights: “{escaped(protocol.data.publication_rights)}”"


def _source_and_dates(protocol: Protocol) -> Iterator[str]:
    data = protocol.data
    yield f"The prices are {data.frequency}."
    yield _source(data.source)
    yield f"They are read from {data.start}, and returns count from {data.evaluation_start} to {data.end}."
    yield "These dates fix the sample size, and the registered run cannot start until they have passed."
    if data.frequency != "daily":
        yield f"A session is a {PERIOD[data.frequency]}."
    yield f"Annual figures assume {data.sessions_per_year} sessions a year."
    if data.calendar:
        yield (
            f"Sessions follow the exchange calendar {code_span(data.calendar)}, so the study can be run live. "
            "Each look at the results so far is logged, and only a sequential test can be decided at one."
        )
    if data.development:
        window = data.development
        yield f"Ideas could be tried on the returns from {window.evaluation_start} to {window.end}."
    if data.local_currency_returns:
        yield "Each return counts in its own currency, as if hedged at no cost."


def _source(source: SourceModel) -> str:
    match source:
        case YahooSource():
            return "They come from Yahoo Finance."
        case FileSource(pinned=()):
            return "They come from the author's files. The freeze does not fix those, but the first run does."
        case FileSource():
            return f"They come from {code_spans(source.pinned)}, whose hashes the freeze records."
        case RandomWalkSource():
            return (
                "They are simulated, as independent random walks with no drift in log price. A step has a standard "
                f"deviation of {100 * source.daily_volatility:g}%, and the seed is {source.seed}."
            )
    return "The appendix gives their source."


def _panel(name: str, panel: Panel, protocol: Protocol) -> Iterator[str]:
    if panel.symbols == ALL:
        yield f"The panel {code_span(name)} has every series in the files that is not cash, a factor or for reference."
    else:
        yield f"The panel {code_span(name)} has {count(len(panel.symbols), 'asset')}: {code_spans(panel.symbols)}."
    if panel.membership:
        yield f"An asset counts only on the dates when {code_span(panel.membership.file)} lists it as a member."
    if panel.eligible:
        yield f"An asset is eligible only on dates when {code_span(panel.eligible)}."
    if isinstance(panel.cash, str):
        yield f"Cash earns the return of {code_span(panel.cash)}."
    elif isinstance(panel.cash, RateCash):
        unit = "in percent" if panel.cash.unit == "percent" else "as a fraction"
        rate = f"the annual rate {code_span(panel.cash.symbol)}, quoted {unit}"
        yield f"Cash earns {rate} and accrued {_DAY_COUNTS[panel.cash.day_count]}."
    else:
        yield "Cash earns nothing."
    readable = []
    for alias, context in panel.context.items():
        lag = count_of_sessions(context.lag_sessions, protocol.data.frequency)
        late = f" ({lag} late)" if context.lag_sessions else ""
        readable.append(f"{code_span(context.symbol)} as {code_span(alias)}{late}")
    if readable:
        yield f"Signals may also read {', '.join(readable)}."


def _dataset(name: str, dataset: Dataset) -> Iterator[str]:
    whose = "for each asset" if dataset.kind == "per_symbol" else "for all assets alike"
    yield f"{code_span(name)}, from {code_span(dataset.file)}, gives {code_spans(dataset.columns)} {whose}."
    yield f"A value is known {escaped(str(dataset.available))}."
    if dataset.expires_after_days is None:
        yield "It never expires."
    else:
        yield f"It is not used more than {dataset.expires_after_days:,} days after its own date."
    yield "The freeze records the file's hash." if dataset.pinned else "The freeze does not fix the file's values."


def exclusions(protocol: Protocol) -> Iterator[str]:
    """Yield the rules for missing and suspect prices."""
    data = protocol.data
    history = count_of_sessions(data.minimum_history_sessions, data.frequency)
    rules = [f"A panel with fewer than {history} of history before the evaluation is excluded."]
    if data.alignment == "complete_rows":
        rules.append("Only dates on which every series of a panel has a price are kept.")
    else:
        rules.append("Assets may start and end at any time, and may miss sessions.")
    if data.delisting_return is not None:
        rules.append(
            f"After an asset's last price, a holder gets a return of {in_units(data.delisting_return, 'return')}, "
            "unless the price file gives one."
        )
    rules += [f"{_FLAGS[flag]} {_TREATMENTS[treatment]}." for flag, treatment in data.flags]
    yield bullets(rules)
