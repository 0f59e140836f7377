"""`prereg export`: writes a study's results or plan for others to read, and says what the export holds."""

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING

import click

from prereg.runner.cli.options import PATH, study_option
from prereg.runner.cli.output import json_option, say, say_json
from prereg.runner.study import Study

if TYPE_CHECKING:
    from prereg.runner.exporting import Exported, Format


@click.command()
@click.argument("output", type=PATH)
@click.option(
    "--format",
    "export_format",
    type=click.Choice(["zip", "latex", "registry"]),
    help="By default it follows from OUTPUT: a .zip, a folder for LaTeX tables, or a .md or .tex for the plan.",
)
@click.option("--for-auditor", is_flag=True, help="Keep the daily series, which can give away a provider's returns.")
@click.option(
    "--include",
    multiple=True,
    metavar="NAME",
    help="Ship this frozen file or folder, and not just its hash. Never prices or a dataset. Repeatable.",
)
@click.option("--withhold-code", is_flag=True, help="Send the Python files as hashes too. Tapes still replay.")
@click.option("--to-date", is_flag=True, help="For a live study: its latest interim, with the whole ledger.")
@click.option("--bundle", type=PATH, metavar="BUNDLE", help="Export this bundle, and not each panel's binding run.")
@study_option
@json_option
def export(
    output: Path,
    export_format: "Format | None",
    for_auditor: bool,
    include: tuple[str, ...],
    withhold_code: bool,
    to_date: bool,
    bundle: Path | None,
    study: Study,
    as_json: bool,
) -> None:
    """Write results as a zip or as LaTeX, or a frozen plan as a document for a referee or a registry."""
    from prereg.runner import exporting

    exported = exporting.export(
        output,
        study=study.folder,
        bundle=bundle,
        format=export_format,
        for_auditor=for_auditor,
        include=include,
        withhold_code=withhold_code,
        to_date=to_date,
        watcher=study.watcher,
    )
    if as_json:
        say_json(asdict(exported))
        return
    if exported.evidence:
        say(f"Wrote {output}. Evidence: {exported.evidence}.")
    else:
        say(f"Wrote {output}.")
    if exported.runs_to:
        say(f"It runs to {exported.runs_to}. An audit says how long ago that is, and counts the decisions due since.")
    run_of_panel = dict(exported.runs) | dict.fromkeys(exported.pending, "pending")
    for panel, run in run_of_panel.items():
        say(f"  {panel}: {run}")
    say(f"Ships: {', '.join(exported.shipped) or 'tables and figures, and no frozen file'}")
    say(f"Withholds: {', '.join(exported.withheld) or 'no frozen file'}")
    if exported.withheld and exported.format == "zip":
        say("Those go as hashes. To reproduce what needs one, a reader must have a copy, or you can --include it.")
    say(_advice(exported))


def _advice(exported: "Exported") -> str:
    """A sentence on whom the export is for, or what to do with it."""
    if exported.daily_series:
        return (
            "It holds daily series, which can give away your provider's returns. It is for an auditor, not the public."
        )
    if exported.format == "zip":
        return (
            "It holds every target weight, and no daily series. An auditor needs --for-auditor to recompute the tables."
        )
    if exported.format == "latex":
        return "Compile main.tex there to see it all, any tear sheet's holdings included."
    return "It is the plan, with no result: for a stage-one referee, or for a registry such as OSF."
