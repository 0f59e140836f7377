"""`prereg reproduce`: prints in one screen whether each verdict survived the reviewer's prices."""

import sys
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from prereg.protocol.errors import IntegrityError
from prereg.runner.cli.auditing import say_lines
from prereg.runner.cli.options import PATH, data_option, tsa_root_option, worker_options
from prereg.runner.cli.output import Terminal, json_option, say, say_how_many_more, say_json, say_table
from prereg.runner.cli.reading_options import reading_options

if TYPE_CHECKING:
    from prereg.runner.reproduction.grades import Graded, Reproduction

_EXIT_STATUS = {"different": IntegrityError.exit_status, "not established": 6}
_VERDICTS_SHOWN = 12
_PANELS_SHOWN = 4
_LONGEST_REASON = 240


def _parse_entries(_context: click.Context, _option: click.Parameter, texts: tuple[str, ...]) -> list[object]:
    from prereg.protocol import jsontext

    entries: list[object] = []
    for text in texts:
        try:
            entry = jsontext.load(text.encode(errors="replace"))
        except ValueError as error:
            raise click.BadParameter(str(error)) from None
        if not isinstance(entry, dict):
            raise click.BadParameter('expected an object, such as {"files": "ff*.csv", "values": "percent_returns"}')
        entries.append(entry)
    return entries


@click.command()
@click.argument("bundle", type=PATH)
@data_option
@click.option("--trust-code", is_flag=True, help="Run the bundle's Python. It can do anything that you can.")
@tsa_root_option
@click.option("--report", type=PATH, metavar="FILE", help="Write one page for an editor, as HTML.")
@click.option("--details", is_flag=True, help="Also print each strategy's figures, and every difference.")
@worker_options
@json_option
@reading_options
@click.option(
    "--reading",
    multiple=True,
    metavar="JSON",
    callback=_parse_entries,
    help="Settings for further files, as an entry of data.reading. Repeatable.",
)
def reproduce(bundle: Path, report: Path | None, details: bool, as_json: bool, **options: Any) -> None:
    """Run a bundle again on your own prices, and say whether each verdict survives.

    Your files are read as `prereg inspect` reads them, with the same options.
    """
    from prereg.runner.reproduction import rerunning

    found = rerunning.reproduce(bundle, report=report, watcher=Terminal(), **options)
    if as_json:
        verdicts = [{**asdict(check), "outcome": check.outcome} for check in found.verdicts]
        say_json({"grade": found.grade, **asdict(found), "verdicts": verdicts})
    else:
        _say_verdicts(found, every=details)
        if details:
            _say_details(found)
        else:
            _say_grades(found)
        if report:
            say(f"Report: {report}")
    if found.grade in _EXIT_STATUS:
        sys.exit(_EXIT_STATUS[found.grade])


def _say_verdicts(found: "Reproduction", *, every: bool) -> None:
    from prereg.runner.reproduction import grades, summary

    say(f"Reproduction: {found.grade}. Evidence: {found.evidence}.")
    say(grades.MEANINGS[found.grade])
    say_lines([*found.cautions, *found.overview.elsewhere], indent=0)
    say(f"\n{summary.verdict_counts(found.verdicts)}.")
    rows = summary.verdict_rows(found.verdicts)
    shown = rows if every else rows[:_VERDICTS_SHOWN]
    if shown:
        say_table(summary.VERDICT_HEADINGS, shown)
    say_how_many_more(len(rows), len(shown), "with --details")
    say()


def _say_grades(found: "Reproduction") -> None:
    """Print the grades of the worst panels, each with its first reason if it did not pass."""
    from prereg.runner.reproduction.grades import rank

    panels = sorted(found.panels, key=lambda panel: rank(panel.grade))
    for panel in panels[:_PANELS_SHOWN]:
        for part, graded in panel.parts.items():
            say(f"  {panel.panel}: {part}: {graded.grade}")
            if graded.grade in _EXIT_STATUS:
                say_lines(_first_reason(graded), indent=6)
    say_how_many_more(len(panels), _PANELS_SHOWN, "panels, none of them worse")
    say_lines([panel.rounding for panel in panels if panel.rounding][:1], indent=0)
    if any(graded.details for panel in panels for graded in panel.parts.values()):
        say("For every figure and difference, add --details, or --report FILE.")


def _first_reason(graded: "Graded") -> list[str]:
    from prereg.artifacts.report.abridging import excerpt

    others = len(graded.details) - 1
    more = f" ({others:,} more)" if others else ""
    return [excerpt(detail, _LONGEST_REASON) + more for detail in graded.details[:1]]


def _say_details(found: "Reproduction") -> None:
    from prereg.runner.reproduction import summary

    say_table(summary.FIGURE_HEADINGS, summary.figure_rows(found))
    say()
    for panel in found.panels:
        for part, graded in panel.parts.items():
            say(f"  {panel.panel}: {part}: {graded.grade}")
            say_lines(graded.details, indent=6)
        if panel.rounding:
            say_lines([panel.rounding], indent=2)
