"""`prereg decide`, which prints a live study's target weights once they are committed."""

import os
import sys
from dataclasses import asdict
from datetime import date, datetime
from typing import TYPE_CHECKING

import click

from prereg.runner.cli.options import data_option, panel_option, study_option, worker_options
from prereg.runner.cli.output import json_option, say, say_json, say_table
from prereg.runner.study import Study

if TYPE_CHECKING:
    from prereg.runner.live.decisions import Decision, Decisions


@click.command()
@data_option
@click.option("--weights", multiple=True, metavar="[STRATEGY=]FILE", help="A live strategy's weights. Repeatable.")
@click.option("--tsa", metavar="URL", help="An RFC 3161 authority, to timestamp every commitment that has no stamp.")
@click.option(
    "--shut",
    multiple=True,
    type=click.DateTime(["%Y-%m-%d"]),
    metavar="DATE",
    help="A day on which the exchange stayed shut, though its calendar has a session. Repeatable.",
)
@panel_option
@worker_options
@study_option
@json_option
def decide(
    data: tuple[str, ...],
    weights: tuple[str, ...],
    tsa: str | None,
    shut: tuple[datetime, ...],
    panels: tuple[str, ...],
    jobs: int | None,
    scheduler: str | None,
    study: Study,
    as_json: bool,
) -> None:
    """Commit a live study's weights that are due, and print them. It needs PREREG_SECRET, and is safe to repeat."""
    show = _say_json if as_json else _say_text
    days = [each.date() for each in shut]
    study.decide(
        panels, data=data, weights=weights, tsa=tsa, on_weights=show, shut=days, jobs=jobs, scheduler=scheduler
    )


def _say_json(found: "Decisions") -> None:
    """Print the document and end the output, so that a program which reads it does not wait for the authority."""
    decisions = [{key: _for_json(value) for key, value in asdict(each).items()} for each in found.decisions]
    say_json(
        {
            "outcome": found.outcome,
            "decisions": decisions,
            "awaiting_weights": found.awaiting_weights,
            "next_decision": _for_json(found.next_decision),
        }
    )
    with open(os.devnull, "wb") as nowhere:  # noqa: PTH123
        os.dup2(nowhere.fileno(), sys.stdout.fileno())


def _for_json(value: object) -> object:
    return value.isoformat() if isinstance(value, date) else value


def _say_text(found: "Decisions") -> None:
    for decision in found.decisions:
        _say_decision(decision)
        say()
    if not found.decisions:
        say("Nothing is due.")
    if found.next_decision:
        say(f"The next decision is due after the close at {found.next_decision:%Y-%m-%d %H:%M} UTC.")
    else:
        say("The study has no further decision.")


def _say_decision(decision: "Decision") -> None:
    state = "committed" if decision.is_new else "already committed"
    if decision.is_late:
        state += ", LATE"
    say(f"{decision.key}: {state}. Trade at {decision.fill:%Y-%m-%d %H:%M} UTC.")
    if decision.weights is None:
        say("  No trade: leave the holdings alone.")
    elif not decision.weights:
        say("  Hold only cash.")
    else:
        say_table(("symbol", "weight"), [(symbol, f"{weight: .6f}") for symbol, weight in decision.weights.items()])
