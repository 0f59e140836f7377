"""The options that several commands share, as decorators."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import click

from prereg.runner.cli.output import Terminal
from prereg.runner.study import Study

_Command = TypeVar("_Command", bound=Callable[..., Any])
PATH = click.Path(path_type=Path)


def _open_study(_context: click.Context, _option: click.Parameter, folder: Path) -> Study:
    """Turn the value of `--study` into the `Study` that the command receives."""
    return Study(folder, watcher=Terminal())


study_option = click.option(
    "--study",
    type=PATH,
    default=".",
    metavar="DIR",
    callback=_open_study,
    help="The study's folder, if it is not the current one.",
)
panel_option = click.option("--panel", "panels", multiple=True, metavar="NAME", help="Only this panel. Repeatable.")
tsa_root_option = click.option(
    "--tsa-root",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    metavar="PEM",
    help="The timestamp authority's root certificate, from a source that you trust.",
)
data_option = click.option(
    "--data",
    multiple=True,
    metavar="[PANEL=]PATH",
    help="A file of prices or a dataset, or a folder of them, for all panels or for one. Repeatable.",
)


def worker_options(command: _Command) -> _Command:
    """Add `--jobs` and `--scheduler`, which choose where grids, fits and null draws run, and change no result."""
    jobs = click.option("--jobs", type=click.IntRange(1, 1024), help="Processes to use. All cores by default.")
    scheduler = click.option("--scheduler", metavar="ADDRESS", help="A Dask cluster to use. Prices travel to it.")
    return jobs(scheduler(command))
