"""The commands for the development window: `develop` runs trials, and `trials` ranks them or adopts one."""

import json
from collections.abc import Sequence
from typing import TYPE_CHECKING

import click

from prereg.runner.cli.options import data_option, panel_option, study_option, worker_options
from prereg.runner.cli.output import json_option, say, say_how_many_more, say_json, say_table
from prereg.runner.cli.settings import parse_grid, parse_setting
from prereg.runner.development.display import BEST_SHOWN, FIGURES
from prereg.runner.study import Study

if TYPE_CHECKING:
    from prereg.runner.development.ranking import Ranked, Trials


@click.command()
@click.option("--set", "settings", multiple=True, metavar="KEY=VALUE", help="Such as execution.cost_bps=5.")
@click.option("--grid", multiple=True, metavar="KEY=A,B,...", help="Try each value. Several grids are crossed.")
@click.option("--bundle", is_flag=True, help="Also write a full report on the development window.")
@panel_option
@data_option
@worker_options
@study_option
@json_option
def develop(
    settings: tuple[str, ...],
    grid: tuple[str, ...],
    bundle: bool,
    panels: tuple[str, ...],
    data: tuple[str, ...],
    jobs: int | None,
    scheduler: str | None,
    study: Study,
    as_json: bool,
) -> None:
    """Try the working files on the development window. Every trial is kept, and no later date is read."""
    found = study.develop(
        dict(map(parse_setting, settings)),
        panels,
        grid=parse_grid(grid),
        data=data,
        bundle=bundle,
        jobs=jobs,
        scheduler=scheduler,
    )
    _show(found, BEST_SHOWN, as_json)


@click.command()
@click.option("--adopt", type=int, metavar="TRIAL", help="Put this trial's settings and code back in the folder.")
@click.option("--top", type=click.IntRange(1), metavar="N", help="Show only the best N.")
@study_option
@json_option
def trials(adopt: int | None, top: int | None, study: Study, as_json: bool) -> None:
    """Rank every development trial, with deflated Sharpe ratios and the probability of overfitting."""
    if adopt is None:
        found = study.trials()
        _show(found, top or len(found), as_json)
        return
    adopted = study.adopt(adopt)
    if as_json:
        changes = [change.model_dump() for change in adopted.changes]
        say_json({"trial": adopted.trial, "changes": changes, "backup": adopted.backup})
    else:
        say(repr(adopted))


def _show(found: "Trials", best: int, as_json: bool) -> None:
    if as_json:
        _say_as_json(found)
        return
    if not found.records:
        say("There are no trials yet. Run one with `prereg develop`.")
        return
    say_ranking(found, best)
    say(f"Evidence: {found.evidence}. To choose a trial, `prereg trials --adopt TRIAL`.")
    if found.results:
        say(f"Report:   {found.results.report}")


def say_ranking(found: "Trials", best: int) -> None:
    """Print the `best` trials and those just run, then what the search comes to. There must be a trial."""
    shown = found.shown(best)
    _say_rows(shown, found)
    say_how_many_more(len(found), len(shown), "in `prereg trials`")
    say(f"\n{found.headline}")
    say(found.legend)


def _say_rows(rows: Sequence["Ranked"], found: "Trials") -> None:
    """Print the table, with a star beside what was just run. What all trials share is said once, above it."""
    places = {row.trial: f"{row.panel}, {row.evaluation_start} to {row.end}" for row in found.rows}
    is_one_place = len(set(places.values())) == 1
    if is_one_place:
        say(f"Trials on {places[rows[0].trial]}")
    just_run = set(found.latest)
    lines = []
    for row in rows:
        figures = [figure.text(getattr(row, name)) for name, figure in FIGURES.items()]
        details = [f"{path}={json.dumps(value, ensure_ascii=False)}" for path, value in row.choices.items()]
        if not is_one_place:
            details.append(f"({places[row.trial]})")
        star = "*" if row.trial in just_run else ""
        lines.append([row.rank or "", f"{row.trial}{star}", row.strategy, *figures, " ".join([*details, row.note])])
    headings = [figure.heading for figure in FIGURES.values()]
    say_table(["rank", "trial", "strategy", *headings, ""], lines)


def _say_as_json(found: "Trials") -> None:
    say_json(
        {
            "evidence": found.evidence,
            "latest": found.latest,
            "missing": found.missing,
            "counted": found.counted,
            "pbo": found.pbo,
            "bundle": found.results.path if found.results else None,
            "trials": [row._asdict() for row in found.rows],
        }
    )
