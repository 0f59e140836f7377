"""The commands that run a study and print its results.

`rehearse` uses simulated prices, `run` carries out the frozen plan, and `explore` runs it with other settings.
`interim` carries out the frozen plan of a live study as far as its last finished session.
"""

from typing import TYPE_CHECKING

import click

from prereg.runner.cli.options import data_option, panel_option, study_option, worker_options
from prereg.runner.cli.output import json_option
from prereg.runner.cli.settings import parse_setting
from prereg.runner.study import Study

if TYPE_CHECKING:
    from prereg.runner.results import Results

_lost_secret_option = click.option(
    "--lost-secret",
    is_flag=True,
    help="Run frozen rules without opening their commitments, which count as not revealed.",
)


@click.command()
@panel_option
@click.option("--volatility", type=float, help="An asset's, a year. By default the development window's, or 0.2.")
@click.option("--correlation", type=float, help="Between two assets. By default the development window's, or 0.5.")
@click.option("--assets", type=int, help="How many to simulate for a panel whose symbols are all. By default 300.")
@click.option("--seed", type=int, default=0, show_default=True, help="Of the simulated prices.")
@click.option("--markets", type=int, help="How many to simulate. By default 40, or fewer with models, code or grids.")
@data_option
@worker_options
@study_option
@json_option
def rehearse(
    panels: tuple[str, ...],
    volatility: float | None,
    correlation: float | None,
    assets: int | None,
    seed: int,
    markets: int | None,
    data: tuple[str, ...],
    jobs: int | None,
    scheduler: str | None,
    study: Study,
    as_json: bool,
) -> None:
    """Run everything on simulated prices, and estimate the smallest effect that the design could detect."""
    results = study.rehearse(
        panels,
        annual_volatility=volatility,
        correlation=correlation,
        assets=assets,
        seed=seed,
        markets=markets,
        data=data,
        jobs=jobs,
        scheduler=scheduler,
    )
    _show(results, as_json)


@click.command()
@panel_option
@data_option
@_lost_secret_option
@worker_options
@study_option
@json_option
def run(
    panels: tuple[str, ...],
    data: tuple[str, ...],
    lost_secret: bool,
    jobs: int | None,
    scheduler: str | None,
    study: Study,
    as_json: bool,
) -> None:
    """Verify the study, get its prices, run it, and write a bundle."""
    results = study.run(panels, data=data, jobs=jobs, scheduler=scheduler, lost_secret=lost_secret)
    _show(results, as_json)


@click.command()
@data_option
@_lost_secret_option
@worker_options
@study_option
@json_option
def interim(
    data: tuple[str, ...], lost_secret: bool, jobs: int | None, scheduler: str | None, study: Study, as_json: bool
) -> None:
    """Run a live study through its last finished session. Only sequential hypotheses can be decided."""
    results = study.interim(data=data, jobs=jobs, scheduler=scheduler, lost_secret=lost_secret)
    _show(results, as_json)


@click.command()
@click.option(
    "--set", "settings", multiple=True, required=True, metavar="KEY=VALUE", help="Such as execution.cost_bps=5."
)
@panel_option
@data_option
@worker_options
@study_option
@json_option
def explore(
    settings: tuple[str, ...],
    panels: tuple[str, ...],
    data: tuple[str, ...],
    jobs: int | None,
    scheduler: str | None,
    study: Study,
    as_json: bool,
) -> None:
    """Run something unregistered. It counts as a trial, and is labelled exploratory everywhere."""
    changes = dict(parse_setting(setting) for setting in settings)
    results = study.explore(changes, panels, data=data, jobs=jobs, scheduler=scheduler)
    _show(results, as_json)


def _show(results: "Results", as_json: bool) -> None:
    from prereg.runner.cli.summary import say_results, say_results_json

    if as_json:
        say_results_json(results)
    else:
        say_results(results)
