"""Options that several commands share."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import click

from prereg.runner.cli.output import Terminal
from prereg.runner.study import Study

_Command = TypeVar("_Command", bound=Callable[..., Any])
PATH = click.Path(path_type=Path)

study_option = click.option(
    "--study",
    type=PATH,
    default=".",
    metavar="DIR",
    callback=lambda _context, _option, folder: Study(folder, watcher=Terminal()),
    help="The study's folder, if it is not the current one.",
)
panel_option = click.option("--panel", "panels", multiple=True, metavar="NAME", help="Only this panel. Repeatable.")
data_option = click.option(
    "--data",
    multiple=True,
    metavar="[PANEL=]PATH",
    help="A price file or folder, for all panels or for one. Repeatable.",
)


def worker_options(command: _Command) -> _Command:
    """Where fits and reruns are done. Results are the same wherever that is."""
    jobs = click.option("--jobs", type=click.IntRange(1, 1024), help="Processes to use. All cores by default.")
    scheduler = click.option("--scheduler", metavar="ADDRESS", help="A Dask cluster to use. Prices travel to it.")
    return jobs(scheduler(command))
