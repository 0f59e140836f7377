"""Commands that run a study."""

from typing import TYPE_CHECKING

import click

from prereg.runner.cli.options import data_option, panel_option, study_option, worker_options
from prereg.runner.cli.output import json_option
from prereg.runner.study import Study

if TYPE_CHECKING:
    from pydantic import JsonValue

    from prereg.runner.results import Results

_Names = tuple[str, ...]


def _show(results: "Results", as_json: bool) -> None:
    from prereg.runner.cli.summary import say_results, say_results_json

    (say_results_json if as_json else say_results)(results)


@click.command()
@panel_option
@click.option("--volatility", type=float, default=0.2, show_default=True, help="Each asset's, a year.")
@click.option("--correlation", type=float, default=0.5, show_default=True, help="Between any two assets.")
@click.option("--seed", type=int, default=0, show_default=True, help="Of the simulated prices.")
@worker_options
@study_option
@json_option
def rehearse(
    panels: _Names,
    volatility: float,
    correlation: float,
    seed: int,
    jobs: int | None,
    scheduler: str | None,
    study: Study,
    as_json: bool,
) -> None:
    """Run everything on simulated prices, and estimate the smallest effect that the design could detect."""
    results = study.rehearse(
        panels, annual_volatility=volatility, correlation=correlation, seed=seed, jobs=jobs, scheduler=scheduler
    )
    _show(results, as_json)


@click.command()
@panel_option
@data_option
@worker_options
@study_option
@json_option
def run(panels: _Names, data: _Names, jobs: int | None, scheduler: str | None, study: Study, as_json: bool) -> None:
    """Verify the study, get its prices, run it, and write a bundle."""
    _show(study.run(panels, data=data, jobs=jobs, scheduler=scheduler), as_json)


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
    settings: _Names, panels: _Names, data: _Names, jobs: int | None, scheduler: str | None, study: Study, as_json: bool
) -> None:
    """Run something unregistered. It counts as a trial, and is labelled exploratory everywhere."""
    _show(study.explore(dict(map(_setting, settings)), panels, data=data, jobs=jobs, scheduler=scheduler), as_json)


def _setting(text: str) -> "tuple[str, JsonValue]":
    """A value is JSON if it can be, and otherwise text."""
    from prereg.protocol import jsontext

    key, equals, value = text.partition("=")
    if not equals:
        raise click.BadParameter(f"expected KEY=VALUE, found {text!r}", param_hint="--set")
    try:
        return key.strip(), jsontext.load(value.encode(errors="replace"))
    except ValueError as error:
        if value.lstrip().startswith(("{", "[")):
            raise click.BadParameter(f"{key}: {error}", param_hint="--set") from None
        return key.strip(), value
