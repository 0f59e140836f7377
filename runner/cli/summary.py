"""A run's main results in a terminal."""

from collections.abc import Mapping, Sequence
from itertools import groupby

from prereg.analysis.sheet import NUMBER, Sheet
from prereg.protocol.ledger.events import Result
from prereg.runner.cli.output import say, say_json, say_table
from prereg.runner.results import Results

_Row = Mapping[str, str]
_MOST_ROWS = 40
_MEANING = {
    "registered": "run as frozen",
    "deviated": "it departs from the first plan; see the deviations",
    "exploratory": "not a registered result",
    "rehearsal": "simulated prices, which say nothing about the market",
}
# A table, its heading, and for each column shown: its heading, its name and its format.
_SECTIONS: Sequence[tuple[str, str, Sequence[tuple[str, str, str]]]] = (
    (
        "information_coefficients",
        "Information coefficients",
        [
            ("seed", "seed", ""),
            ("mean IC", "mean_ic", ".4f"),
            ("naive t", "naive_t", ".2f"),
            ("Newey-West t", "newey_west_t", ".2f"),
        ],
    ),
    (
        "classification_metrics",
        "Predictions",
        [("seed", "seed", ""), ("accuracy", "accuracy", ".2%"), ("AUC", "auc", ".3f"), ("log loss", "log_loss", ".4f")],
    ),
    (
        "trade_tests",
        "Trades",
        [
            ("events", "events", ""),
            ("taken", "taken", ""),
            ("win rate", "win_rate", ".1%"),
            ("of all events", "unfiltered_win_rate", ".1%"),
        ],
    ),
    (
        "null_tests",
        "Against no signal",
        [
            ("control", "control", ""),
            ("statistic", "statistic", ""),
            ("observed", "observed", ".4f"),
            ("null mean", "null_mean", ".4f"),
            ("p (greater)", "p_greater", ".3f"),
        ],
    ),
)


def _figure(cell: str, form: str) -> str:
    return format(float(cell), form) if form and cell else cell or "-"


def _section(heading: str, rows: Sequence[_Row], columns: Sequence[tuple[str, str, str]]) -> None:
    if rows:
        say(f"\n{heading}")
        say_table(
            [c[0] for c in columns],
            [[_figure(row[name], form) for _, name, form in columns] for row in rows[:_MOST_ROWS]],
        )
        if rows[_MOST_ROWS:]:
            say(f"  and {len(rows) - _MOST_ROWS} more in the bundle")


def say_results(results: Results) -> None:
    """Each panel's baselines and effects, then the verdicts, the deviations and the bundle's path."""
    bundle, sheets = results.bundle, results.bundle.sheets
    say(bundle.plan.protocol.title)
    for run in bundle.runs:
        _panel(run.name, sheets, str(run.protocol.uncertainty.block_sessions))
        first = bundle.state.binding.get(run.name)
        if first and first is not run.attempt and run.attempt.start.kind == "start":
            say(f"\nThis is a later run of {run.name}. The one that binds is {first.start.run}.")
    verdicts = [("hypothesis", "hypothesis", ""), ("estimate", "estimate", "+.4f"), ("adjusted p", "adjusted_p", ".4f")]
    labels = [("verdict", "verdict", ""), ("standing", "standing", ""), ("evidence", "evidence", "")]
    rows = [
        row | {"adjusted_p": row["adjusted_p_opposite"]} if row["verdict"] == "contradicted" else row
        for row in sheets["hypotheses"].records()
    ]
    opposite = " (a contradicted one shows the p-value of its opposite)" * any(
        r["verdict"] == "contradicted" for r in rows
    )
    _section(f"Hypotheses{opposite}", rows, [*verdicts, *labels])
    for note, named in groupby((row for row in rows[:_MOST_ROWS] if row["note"]), key=lambda row: row["note"]):
        say(f"  {', '.join(dict.fromkeys(row['hypothesis'] for row in named))}: {note}")
    if "detectable_effects" in sheets:
        columns = [
            ("panel", "panel", ""),
            ("what", "name", ""),
            ("metric", "metric", ""),
            ("effect", "smallest_detectable_effect", ".4f"),
        ]
        detectable = sheets["detectable_effects"]
        rows = detectable.records(kind="hypothesis") or detectable.records()
        _section("Smallest true effect that would be detected 80% of the time", rows, columns)
    deviations = [
        row | {"after": row["after"][:40], "reason": row["reason"][:70]} for row in sheets["deviations"].records()
    ]
    _section("Deviations", deviations, [(name, name, "") for name in ("kind", "what", "after", "timing", "reason")])
    say(f"\nEvidence: {results.evidence} ({_MEANING[results.evidence]})")
    if bundle.pending and results.evidence != "exploratory":
        say(f"Pending:  {', '.join(bundle.pending)}")
    if isinstance(end := bundle.runs[-1].attempt.end, Result) and end.cached_fits:
        say(f"Cached:   {end.cached_fits} fits were reused")
    say(f"Bundle:   {results.path}\nReport:   {results.report}")


def _panel(name: str, sheets: Mapping[str, Sheet], block: str) -> None:
    (about,) = sheets["panels"].records(panel=name)
    if about["status"] != "run":
        return say(f"\n{name}: excluded")
    strategy = ("strategy", "strategy", "")
    rows = sheets["family_summary"].records(panel=name, variant="baseline")
    rows += [row | {"strategy": "(buy and hold)"} for row in sheets["buy_and_hold"].records(panel=name)]
    window = f"{about['evaluation_sessions']} sessions, {about['first_session']} to {about['last_session']}"
    kinds = f"{about['prospective_sessions']} prospective; {about['rows_dropped']} incomplete rows dropped"
    outcomes = [("return", "annualized_arithmetic_return", ".2%"), ("Sharpe", "cash_excess_sharpe", ".2f")]
    risks = [("drawdown", "max_drawdown", ".1%"), ("turnover", "annualized_one_way_turnover", ".1f")]
    _section(f"{name} [{about['evidence']}]: {window} ({kinds})", rows, [strategy, *outcomes, *risks])
    effects = [
        row | {"return": _interval(row, "annualized_mean", "+.2%"), "Sharpe": _interval(row, "sharpe", "+.3f")}
        for row in sheets["contract_effects"].records(panel=name, block_length=block)
        if not row["switch"].startswith("offset_")
    ]
    _section(
        "Effect of each switch, with 95% intervals",
        effects,
        [strategy, *((c, c, "") for c in ("switch", "return", "Sharpe"))],
    )
    for table, heading, columns in _SECTIONS:
        _section(heading, sheets[table].records(panel=name) if table in sheets else [], [strategy, *columns])
    return None


def _interval(row: _Row, prefix: str, form: str) -> str:
    value, lower, upper = (
        _figure(row[f"{prefix}_{part}"], form) for part in ("difference", "ci_95_lower", "ci_95_upper")
    )
    return f"{value} [{lower}, {upper}]"


def say_results_json(results: Results) -> None:
    """The bundle's place, and its main tables with numbers as numbers."""

    def typed(column: str, cell: str) -> object:
        is_number = (
            NUMBER.fullmatch(cell) and not column.endswith("sha256") and column not in ("before", "after", "reason")
        )
        return (int(cell) if cell.lstrip("-").isdecimal() else float(cell)) if is_number else cell or None

    shown = ("panels", "family_summary", "contract_effects", "hypotheses", "deviations", "detectable_effects")
    tables = {
        name: [{column: typed(column, cell) for column, cell in row.items()} for row in sheet.records()]
        for name, sheet in results.bundle.sheets.items()
        if name in shown or any(name == section[0] for section in _SECTIONS)
    }
    about = {"evidence": results.evidence, "protocol_sha256": results.bundle.plan.protocol_sha256}
    say_json(
        {"bundle": results.path, "report": results.report, **about, "pending": results.bundle.pending, "tables": tables}
    )
