"""Commands for an auditor."""

import gc
import sys
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING

import click

from prereg.protocol.errors import IntegrityError
from prereg.runner.cli.options import PATH, data_option, worker_options
from prereg.runner.cli.output import Terminal, json_option, say, say_json

if TYPE_CHECKING:
    from prereg.artifacts.audit.outcome import Audit

_DETAILS_SHOWN = 200


def _say_lines(lines: tuple[str, ...], indent: int) -> None:
    """Print the first details, each on one line, since they may quote a stranger's text."""
    for line in lines[:_DETAILS_SHOWN]:
        say(" " * indent + " ".join(line.split()))
    if len(lines) > _DETAILS_SHOWN:
        say(" " * indent + f"and {len(lines) - _DETAILS_SHOWN} more; --json lists them")


def say_audit(found: "Audit") -> None:
    """Print the headline, then each claim."""
    from prereg.artifacts.report.abridging import short_list
    from prereg.artifacts.report.header.cautions import main_cautions

    evidence = f" Evidence: {found.bundle.evidence}." if found.bundle else ""
    say(f"Audit: {found.headline}.{evidence}")
    if found.currency:
        say(str(found.currency))
    if found.bundle:
        _say_lines(tuple(main_cautions(found.bundle)), indent=0)
    if found.bundle and found.bundle.withheld:
        say(f"Withheld, and not checked: {short_list(found.bundle.withheld_names)}.")
    for claim in found.claims:
        status = "FAILED" if claim.status == "failed" else claim.status
        say(f"  {status:<15}  {claim.statement}")
        _say_lines(claim.details, indent=21)


@click.command()
@click.argument("bundle", type=PATH)
@click.option(
    "--tsa-root",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    metavar="PEM",
    help="The timestamp authority's root certificate, from a source that you trust.",
)
@click.option("--report", type=PATH, metavar="FILE", help="Draw a fresh report from the checked tables.")
@json_option
def audit(bundle: Path, tsa_root: Path | None, report: Path | None, as_json: bool) -> None:
    """Check a bundle, folder or zip, with nothing else at hand. No code in it is run."""
    # The process is short, and collecting garbage as libraries load, and again at exit, would add a fifth to it.
    gc.disable()
    from prereg.artifacts.report.header.cautions import main_cautions
    from prereg.runner import auditing

    found = auditing.audit(bundle, tsa_root=tsa_root, report=report)
    gc.freeze()
    if as_json:
        evidence = found.bundle and found.bundle.evidence
        withheld = found.bundle and found.bundle.withheld_names
        claims = [asdict(claim) for claim in found.claims]
        cautions = found.bundle and main_cautions(found.bundle)
        summary = {"headline": found.headline, "evidence": evidence, "cautions": cautions, "withheld": withheld}
        currency = asdict(found.currency) if found.currency else None
        say_json({**summary, "currency": currency, "claims": claims})
    else:
        say_audit(found)
        if report and found.consistent:
            say(f"Fresh report: {report}")
    if not found.consistent:
        sys.exit(IntegrityError.exit_status)


@click.command()
@click.argument("bundle", type=PATH)
@data_option
@click.option("--trust-code", is_flag=True, help="Run the bundle's Python. It can do anything that you can.")
@worker_options
@json_option
def reproduce(
    bundle: Path, data: tuple[str, ...], trust_code: bool, jobs: int | None, scheduler: str | None, as_json: bool
) -> None:
    """Run a bundle again from prices, without cached fits, and grade the match."""
    from prereg.runner.reproduction import rerunning

    found = rerunning.reproduce(
        bundle, data=data, trust_code=trust_code, jobs=jobs, scheduler=scheduler, watcher=Terminal()
    )
    if as_json:
        say_json({"grade": found.grade, **asdict(found)})
    else:
        say(f"Reproduction: {found.grade}. Evidence: {found.evidence}.")
        _say_lines(found.cautions, indent=0)
        for panel in found.panels:
            for part, graded in (
                ("prices", panel.prices),
                ("accounts", panel.accounts),
                ("decisions", panel.decisions),
            ):
                say(f"  {panel.panel}: {part}: {graded.grade}")
                _say_lines(graded.details, indent=6)
    if found.grade == "different":
        sys.exit(IntegrityError.exit_status)
