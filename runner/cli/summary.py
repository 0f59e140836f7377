"""Prints a run's main results, as aligned tables for a terminal or as one JSON document."""

from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass

from prereg.analysis.panel_run import PanelRun
from prereg.analysis.sheet import Sheet
from prereg.analysis.tables.columns import Column
from prereg.analysis.tables.stored import StoredTable
from prereg.artifacts.bundle.contents import Bundle
from prereg.artifacts.report.header.cautions import main_cautions
from prereg.artifacts.report.wording import count, metric_name
from prereg.protocol.ledger.events import Result
from prereg.protocol.spec.execution import BASELINE
from prereg.protocol.spec.frequency import Frequency, count_of_sessions
from prereg.protocol.spec.inference import BUY_AND_HOLD
from prereg.runner.cli.output import formatted, say, say_how_many_more, say_json, say_table
from prereg.runner.cli.verdicts import say_verdicts
from prereg.runner.results import Results

_Row = Mapping[str, str]
_MOST_ROWS = 40
_LONGEST_NEW_VALUE = 40
_LONGEST_REASON = 70
_MEAN_RETURN = "annualised mean"
"""Heads the mean of the sessions' returns times the sessions in a year. It is not compounded, so it can pass -100%."""


@dataclass(frozen=True)
class _Shown:
    """How one column is printed. It is headed by its own name unless it has a `heading`."""

    column: str
    number_format: str = ""
    heading: str = ""
    names_metric: bool = False
    """Whether its cells name a metric, and are spelled out."""
    in_metric_units: bool = False
    """Whether its cells are values of the row's `metric`, and so percentages where that is a return."""

    def text(self, row: _Row) -> str:
        cell = row[self.column]
        if self.names_metric:
            return metric_name(cell)
        if self.in_metric_units and row["metric"] == "return":
            return formatted(cell, ".2%")
        return formatted(cell, self.number_format)


@dataclass(frozen=True)
class _Section:
    """A table whose rows are printed under each panel that has any."""

    table: str
    heading: str
    columns: Sequence[_Shown]


_STRATEGY = _Shown("strategy")
_SEED = _Shown("seed")
_VARIANT = _Shown("variant")
_RUINS = _Section(
    "ruined_accounts",
    "Ruined: these lost everything, so they have no mean return or Sharpe ratio",
    [_STRATEGY, _SEED, _VARIANT, _Shown("ruined_on", heading="on")],
)
_HELD_UP = "held_up_orders"
_PANEL_SECTIONS = (
    _Section(
        "prospective_results",
        "Each side of the freeze. The other tables pool the retrospective sessions with the prospective ones",
        [
            _STRATEGY,
            _SEED,
            _Shown("part"),
            _Shown("sessions", ",.0f"),
            _Shown("total_return", ".2%", "total return"),
            _Shown("annualized_arithmetic_return", ".2%", _MEAN_RETURN),
            _Shown("cash_excess_sharpe", ".2f", "Sharpe"),
            _Shown("max_drawdown", ".1%", "drawdown"),
        ],
    ),
    _Section(
        "grid_summary",
        "Over each grid (tables/specifications.csv has every specification)",
        [
            _STRATEGY,
            _Shown("metric", names_metric=True),
            _Shown("specifications", ",.0f"),
            _Shown("without_estimate", ",.0f", "no estimate"),
            _Shown("lowest", ".2f", in_metric_units=True),
            _Shown("median", ".2f", in_metric_units=True),
            _Shown("highest", ".2f", in_metric_units=True),
            _Shown("cash", ".2f", in_metric_units=True),
            _Shown("non_standard_error", ".2f", "IQR", in_metric_units=True),
            _Shown("probability_of_overfitting", ".2f", "PBO"),
        ],
    ),
    _Section(
        "information_coefficients",
        "Information coefficients",
        [
            _STRATEGY,
            _SEED,
            _Shown("mean_ic", ".4f", "mean IC"),
            _Shown("naive_t", ".2f", "naive t"),
            _Shown("newey_west_t", ".2f", "Newey-West t"),
        ],
    ),
    _Section(
        "classification_metrics",
        "Predictions",
        [
            _STRATEGY,
            _SEED,
            _Shown("accuracy", ".2%"),
            _Shown("auc", ".3f", "AUC"),
            _Shown("log_loss", ".4f", "log loss"),
        ],
    ),
    _Section(
        "trade_tests",
        "Trades",
        [
            _STRATEGY,
            _Shown("events"),
            _Shown("taken"),
            _Shown("win_rate", ".1%", "win rate"),
            _Shown("unfiltered_win_rate", ".1%", "of all events"),
        ],
    ),
    _Section(
        "null_tests",
        "Against no signal",
        [
            _STRATEGY,
            _Shown("control"),
            _Shown("statistic", names_metric=True),
            _Shown("observed", ".4f"),
            _Shown("null_mean", ".4f", "null mean"),
            _Shown("p_greater", ".3f", "p (greater)"),
        ],
    ),
)
_JSON_TABLES = {
    "panels",
    "family_summary",
    "contract_effects",
    "hypotheses",
    "deviations",
    "commitments",
    "committed_accounts",
    "detectable_effects",
    _RUINS.table,
    _HELD_UP,
    *(section.table for section in _PANEL_SECTIONS),
}


def say_results(results: Results) -> None:
    """Print each panel's results, then the verdicts, the deviations, the evidence label and the bundle's path."""
    bundle = results.bundle
    say(bundle.plan.protocol.title)
    for run in bundle.runs:
        _say_panel(run, bundle.sheets)
        _say_if_later_run(run, bundle)
    say_verdicts(bundle.sheets["hypotheses"].records())
    if "detectable_effects" in bundle.sheets:
        _say_detectable_effects(bundle.sheets["detectable_effects"])
    _say_deviations(bundle.sheets["deviations"])

    attempt = bundle.runs[-1].attempt
    say(f"\nEvidence: {results.evidence}. {bundle.evidence_meaning}")
    for caution in main_cautions(bundle):
        say(caution)
    if bundle.pending and attempt.kind.binds:
        say(f"Pending:  {', '.join(bundle.pending)}")
    if isinstance(attempt.end, Result) and attempt.end.cached_fits:
        say(f"Cached:   {attempt.end.cached_fits} fits were reused")
    if isinstance(attempt.end, Result) and attempt.end.cached_tapes:
        say(f"Cached:   {count(attempt.end.cached_tapes, 'tape')} of Python rules, reused from an earlier run")
    say(f"Bundle:   {results.path}")
    say(f"Report:   {results.report}")


def _say_panel(run: PanelRun, sheets: Mapping[str, Sheet]) -> None:
    (panel,) = sheets["panels"].records(panel=run.name)
    if panel["status"] != "run":
        say(f"\n{run.name}: excluded")
        return
    _say_baselines(panel, sheets, run.protocol.data.frequency)
    _say_panel_section(_RUINS, run.name, sheets)
    if "sort_returns" in sheets:
        _say_empty_sorts(sheets["sort_returns"].records(panel=run.name, group="spread"))
    if _HELD_UP in sheets:
        _say_held_up_orders(sheets[_HELD_UP].records(panel=run.name), run.strategies)
    main_block = str(run.protocol.uncertainty.block_sessions)
    _say_effects(sheets["contract_effects"].records(panel=run.name, block_length=main_block))
    for section in _PANEL_SECTIONS:
        _say_panel_section(section, run.name, sheets)


def _say_panel_section(section: _Section, panel: str, sheets: Mapping[str, Sheet]) -> None:
    if section.table in sheets:
        _say_section(section.heading, sheets[section.table].records(panel=panel), section.columns)


def _say_empty_sorts(spreads: Sequence[_Row]) -> None:
    """Print how often each sort held cash. A spread has a row for each factor model, all with the same counts."""
    for strategy, row in {row["strategy"]: row for row in spreads}.items():
        empty = float(row["empty_decisions"])
        if empty:
            say(
                f"\n{strategy} held cash at {empty:g} of {row['decisions']} decisions, where too few names, ties or "
                "missing weights left its top or bottom group empty."
            )


def _say_held_up_orders(rows: Sequence[_Row], strategies: Container[str]) -> None:
    """Print the totals of the strategies' baselines, if any account had orders held up."""
    if not rows:
        return
    baselines = [row for row in rows if row["variant"] == BASELINE and row["strategy"] in strategies]
    delayed = sum(int(row["delayed_orders"]) for row in baselines)
    unfilled = sum(int(row["unfilled_orders"]) for row in baselines)
    say(f"\nSome assets could not trade. Baseline orders: {delayed:,} delayed, {unfilled:,} not filled in full.")
    say(f"  tables/{_HELD_UP}.csv counts them for each account, variants and benchmarks included.")


def _say_baselines(panel: _Row, sheets: Mapping[str, Sheet], frequency: Frequency) -> None:
    """Print each strategy's baseline and the benchmarks, under a heading made from the panel's row of `panels`."""
    name = panel["panel"]
    rows = sheets["family_summary"].records(panel=name, variant=BASELINE)
    if "benchmarks" in sheets:
        rows += [row | {"strategy": f"({row['benchmark']})"} for row in sheets["benchmarks"].records(panel=name)]
    passive = sheets[BUY_AND_HOLD].records(panel=name)
    rows += [row | {"strategy": "(buy and hold)"} for row in passive]
    sessions = count_of_sessions(int(panel["evaluation_sessions"]), frequency)
    window = f"{sessions}, {panel['first_session']} to {panel['last_session']}"
    timing = f"{panel['prospective_sessions']} prospective"
    if int(panel["prospective_sessions"]) and int(panel["retrospective_sessions"]):
        timing += f", pooled with {panel['retrospective_sessions']} retrospective"
    counts = f"{timing}; {panel['rows_dropped']} incomplete rows dropped"
    columns = [
        _STRATEGY,
        _Shown("total_return", ".2%", "total return"),
        _Shown("annualized_arithmetic_return", ".2%", _MEAN_RETURN),
        _Shown("cash_excess_sharpe", ".2f", "Sharpe"),
        _Shown("max_drawdown", ".1%", "drawdown"),
        _Shown("annualized_one_way_turnover", ".1f", "turnover a year"),
    ]
    _say_section(f"{name} [{panel['evidence']}]: {window} ({counts})", rows, columns)
    for row in passive:
        if int(row.get("assets_later") or 0):
            say(f"  Buy-and-hold holds {row['holds']}, since the others come after its one purchase.")


def _say_effects(effects: Sequence[_Row]) -> None:
    """Print rows of `contract_effects`, but for the schedule's offsets, which can be many."""
    rows = [
        {**row, "return": _interval(row, "annualized_mean", "+.2%"), "Sharpe": _interval(row, "sharpe", "+.3f")}
        for row in effects
        if not row["switch"].startswith("offset_")
    ]
    columns = [_STRATEGY, _Shown("switch"), _Shown("return", heading=_MEAN_RETURN), _Shown("Sharpe")]
    _say_section("Effect of each switch, with 95% intervals", rows, columns)


def _interval(row: _Row, prefix: str, number_format: str) -> str:
    difference = formatted(row[f"{prefix}_difference"], number_format)
    if not row[f"{prefix}_difference"]:
        return difference
    lower = formatted(row[f"{prefix}_ci_95_lower"], number_format)
    upper = formatted(row[f"{prefix}_ci_95_upper"], number_format)
    return f"{difference} [{lower}, {upper}]"


def _say_if_later_run(run: PanelRun, bundle: Bundle) -> None:
    """Name the panel's first registered run, whose result is the study's, if this one only repeats it."""
    binding = bundle.state.binding.get(run.name)
    if run.attempt.kind.binds and binding and binding is not run.attempt:
        say(f"\nThis is a later run of {run.name}. The one that binds is {binding.start.run}.")


def _say_detectable_effects(sheet: Sheet) -> None:
    """Print the hypotheses' rows, or the switches' if the study has no hypothesis."""
    rows = sheet.records(kind="hypothesis") or sheet.records()
    columns = [
        _Shown("panel"),
        _Shown("name", heading="what"),
        _Shown("metric", names_metric=True),
        _Shown("smallest_detectable_effect", ".4f", "effect"),
        _Shown("effect_low", ".4f", "from"),
        _Shown("effect_high", ".4f", "to"),
        _Shown("power_low", ".0%", "its power, from"),
        _Shown("power_high", ".0%", "to"),
        _Shown("markets", ".0f"),
    ]
    _say_section(
        "Smallest true effect that would be detected 80% of the time: median and range over markets", rows, columns
    )


def _say_deviations(sheet: Sheet) -> None:
    rows = sheet.records()
    for row in rows:
        row["after"] = row["after"][:_LONGEST_NEW_VALUE]
        row["reason"] = row["reason"][:_LONGEST_REASON]
    _say_section("Deviations", rows, [_Shown(name) for name in ("kind", "what", "after", "timing", "reason")])


def _say_section(heading: str, rows: Sequence[_Row], columns: Sequence[_Shown]) -> None:
    """Print a heading and a table's first rows, or nothing if it has none."""
    if not rows:
        return
    header = [shown.heading or shown.column for shown in columns]
    cells = [[shown.text(row) for shown in columns] for row in rows[:_MOST_ROWS]]
    say(f"\n{heading}")
    say_table(header, cells)
    say_how_many_more(len(rows), _MOST_ROWS, "in the bundle")


def say_results_json(results: Results) -> None:
    """Print the bundle's path, its evidence label and its main tables."""
    bundle = results.bundle
    tables = {name: _json_rows(name, sheet) for name, sheet in bundle.sheets.items() if name in _JSON_TABLES}
    say_json(
        {
            "bundle": results.path,
            "report": results.report,
            "evidence": results.evidence,
            "cautions": main_cautions(bundle),
            "protocol_sha256": bundle.plan.protocol_sha256,
            "pending": bundle.pending,
            "tables": tables,
        }
    )


def _json_rows(table: str, sheet: Sheet) -> list[dict[str, str | float | None]]:
    columns = StoredTable.of(table, sheet).columns
    return [{name: _json_value(columns[name], cell) for name, cell in row.items()} for row in sheet.records()]


def _json_value(column: Column, cell: str) -> str | float | None:
    """Return a number as a number, a blank as `None`, and any other cell as its text."""
    if not column.is_number(cell):
        return cell or None
    return int(cell) if cell.lstrip("-").isdecimal() else float(cell)
