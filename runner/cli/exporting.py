"""The command that exports."""

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING

import click

from prereg.runner.cli.options import PATH, study_option
from prereg.runner.cli.output import json_option, say, say_json
from prereg.runner.study import Study

if TYPE_CHECKING:
    from prereg.runner.exporting import Format


@click.command()
@click.argument("output", type=PATH)
@click.option(
    "--format",
    "form",
    type=click.Choice(["zip", "latex", "registry"]),
    help="By default it follows from OUTPUT: a .zip, a folder for LaTeX, or a .md for a registry.",
)
@click.option("--for-auditor", is_flag=True, help="Keep the daily series, which can give away a provider's returns.")
@click.option("--bundle", type=PATH, metavar="BUNDLE", help="Export this bundle, and not each panel's binding run.")
@study_option
@json_option
def export(
    output: Path, form: "Format | None", for_auditor: bool, bundle: Path | None, study: Study, as_json: bool
) -> None:
    """Write results as a zip or as LaTeX, or a frozen plan as a document for a registry."""
    from prereg.runner import exporting

    done = exporting.export(output, study=study.folder, bundle=bundle, format=form, for_auditor=for_auditor)
    if as_json:
        say_json(asdict(done))
        return
    say(f"Wrote {output}." + (f" Evidence: {done.evidence}." if done.evidence else ""))
    for panel, run in {**done.runs, **dict.fromkeys(done.pending, "pending")}.items():
        say(f"  {panel}: {run}")
    if done.daily_series:
        say("It holds daily series, which can give away your provider's returns. It is for an auditor, not the public.")
    elif done.format == "zip":
        say("It holds no daily series. An auditor needs --for-auditor to recompute the tables.")
    else:
        say("Compile main.tex there to see it all." if done.format == "latex" else "Paste it into OSF or AsPredicted.")
