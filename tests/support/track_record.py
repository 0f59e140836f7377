"""Half a year of a live strategy beside a frozen rule, lived month by month."""

from prereg.artifacts.report.header.cautions import main_cautions

from support.live import LIVE, RULE, Life

MONTH_ENDS = ("2019-01-31", "2019-02-28", "2019-03-29", "2019-04-30", "2019-05-31")
WEIGHTS = {
    "2019-01-31": {"AAA": 1.0},
    "2019-02-28": {"BBB": 0.5, "CCC": 0.25},
    "2019-03-29": {"CCC": 1.0},
    "2019-04-30": {},
    "2019-05-31": {"AAA": 0.25, "BBB": 0.75},
}
MARCH = "2019-03-29"
_HYPOTHESIS = {"panel": "main", "against": 0, "metric": "sharpe", "side": "greater", "test": "bootstrap"}
HALF_A_YEAR = {
    "data__end": "2019-06-20",
    "execution__fill": "next_close",
    "uncertainty__block_sessions": 5,
    "uncertainty__sensitivity_block_sessions": [],
    "strategies": {"model": LIVE, "trend": RULE},
    "families": {name: {"level": 0.05, "method": "holm"} for name in ("model", "trend")},
    "hypotheses": {f"{name}_earns": _HYPOTHESIS | {"family": name, "subject": name} for name in ("model", "trend")},
}


def begun(folder, clock, authority, **changes):
    """A study that is frozen and stamped, and goes by the clock of its authority."""
    life = Life(folder, **HALF_A_YEAR | changes)
    life.clock = clock
    life.move_to(folder)
    life.at("2018-12-31 12:00").study.stamp(authority.url)
    return life


def decide_on(life, authority, days):
    for day in days:
        life.at(day).decide(weights=WEIGHTS[day], tsa=authority.url)


def finished(life, **options):
    life.at("2019-06-24")
    return life.study.run(**{"data": life.download(), "jobs": 1} | options)


def first_screen(bundle):
    return "\n".join(main_cautions(bundle))


def statuses(bundle, strategy="model"):
    return {row["session"]: row["status"] for row in bundle.sheets["commitments"].records(strategy=strategy)}


def tape_of(bundle, strategy="model"):
    """The weights that are not zero, by date."""
    panel = bundle.panels["main"]
    tape = panel.stored_tape(panel.run.tape_files()[strategy, "deterministic", "baseline"]).tape()
    rows = zip(tape.dates.astype(str), tape.weights, strict=True)
    return {day: {symbol: w for symbol, w in zip(tape.symbols, row, strict=True) if w} for day, row in rows}
