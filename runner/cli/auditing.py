"""`prereg audit`: prints what a bundle claims, and how much of that it bears out."""

import gc
import sys
import textwrap
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING

import click

from prereg.protocol.errors import IntegrityError
from prereg.runner.cli.options import PATH, tsa_root_option
from prereg.runner.cli.output import Terminal, json_option, say, say_how_many_more, say_json

if TYPE_CHECKING:
    from prereg.artifacts.audit.outcome import Audit
    from prereg.artifacts.report.header.overview import Hypothesis, Overview

_DETAILS_SHOWN = 200
_HYPOTHESES_SHOWN = 20
_LONGEST_QUOTATION = 200
_QUOTATION_WIDTH = 78


def say_lines(lines: Sequence[str], indent: int) -> None:
    """Print the first details, each on one line, since they may quote a stranger's text."""
    for line in lines[:_DETAILS_SHOWN]:
        say(" " * indent + " ".join(line.split()))
    say_how_many_more(len(lines), _DETAILS_SHOWN, "in --json", indent=indent)


def say_audit(found: "Audit") -> None:
    """Print the headline, the cautions and the hypotheses, then each claim that was checked."""
    from prereg.artifacts.report.abridging import short_list
    from prereg.artifacts.report.header.cautions import main_cautions

    evidence = f" Evidence: {found.bundle.evidence}." if found.bundle else ""
    say(f"Audit: {found.headline}.{evidence}")
    if found.currency:
        say(str(found.currency))
    if found.bundle:
        say_lines(main_cautions(found.bundle), indent=0)
    if found.bundle and found.bundle.withheld:
        say_lines([f"Withheld, and not checked: {short_list(found.bundle.withheld_names)}."], indent=0)
    if found.overview:
        _say_overview(found.overview, recomputed=found.headline == "internally consistent")
    else:
        say("No verdict is shown, since a bundle that fails its audit supports none.")
    say("Checks:")
    for claim in found.claims:
        status = "FAILED" if claim.status == "failed" else claim.status
        say(f"  {status:<15}  {claim.statement}")
        say_lines(claim.details, indent=21)


def _say_overview(overview: "Overview", *, recomputed: bool) -> None:
    """Print the label, the timing, the verdicts and the disclosure."""
    say(f"Label: {overview.evidence}. {overview.evidence_meaning}")
    say(f"Timing: {overview.timing}. {overview.timing_meaning}")
    if not overview.hypotheses:
        say("Hypotheses: none. The results are estimates, with no verdict.")
    elif recomputed:
        say("Hypotheses, recomputed from the author's daily series:")
    else:
        say("Hypotheses, as the author's ledger records them. This audit could not confirm them all:")
    for hypothesis in overview.hypotheses[:_HYPOTHESES_SHOWN]:
        _say_hypothesis(hypothesis, overview.evidence)
    say_how_many_more(len(overview.hypotheses), _HYPOTHESES_SHOWN, "in --json")
    say_lines(overview.elsewhere, indent=0)
    say(f"Trials that the author declares outside the ledger: {overview.prior_trials:,}. Already seen:")
    _say_wordings(*overview.already_seen)


def _say_hypothesis(each: "Hypothesis", evidence: str) -> None:
    from prereg.analysis.tables.ledger_rows import P_NAMES, deciding_p_column
    from prereg.artifacts.report.wording import count, metric_format

    grounds = [f"level {each.level:g}", count(each.families, "family", "families")]
    if each.deciding_p is not None:
        grounds.insert(0, f"{P_NAMES[deciding_p_column(each.verdict)]} {each.deciding_p:.4f}")
    if each.standing != "binding":
        grounds.append(each.standing)
    if each.evidence != evidence:
        grounds.append(each.evidence)
    say_lines([f"{each.verdict}: {each.hypothesis} on {each.panel} ({', '.join(grounds)})"], indent=2)
    estimate = "" if each.estimate is None else f" Estimate: {each.estimate:+{metric_format(each.metric)}}."
    say_lines([f"Tested: {each.tested}.{estimate}", *filter(None, [each.caution, each.note])], indent=6)
    _say_wordings(each.statement, each.addendum)


def _say_wordings(first: str, addendum: str = "") -> None:
    """Quote an author's words from before the data, and any from after."""
    _say_quotation(first)
    if addendum:
        say("      Reworded after the data:")
        _say_quotation(addendum)


def _say_quotation(words: str) -> None:
    """Print an author's words with a mark on every line. They are wrapped here, so that no terminal starts a line."""
    from prereg.artifacts.report.abridging import excerpt

    printable = "".join(character if character.isprintable() else " " for character in words)
    text = excerpt(" ".join(printable.split()), _LONGEST_QUOTATION)
    # Beyond ASCII, a character may be two columns wide.
    width = _QUOTATION_WIDTH if text.isascii() else _QUOTATION_WIDTH // 2
    for line in textwrap.wrap(text, width, initial_indent="      > ", subsequent_indent="      > "):
        say(line)


@click.command()
@click.argument("bundle", type=PATH)
@tsa_root_option
@click.option("--report", type=PATH, metavar="FILE", help="Draw a fresh report from the checked tables.")
@json_option
def audit(bundle: Path, tsa_root: Path | None, report: Path | None, as_json: bool) -> None:
    """Check a bundle, folder or zip, with nothing else at hand. No code in it is run."""
    # The process is short, and collecting garbage as libraries load, and again at exit, would add a fifth to it.
    gc.disable()
    from prereg.artifacts.report.header.cautions import main_cautions
    from prereg.runner import auditing

    found = auditing.audit(bundle, tsa_root=tsa_root, report=report, watcher=Terminal())
    if as_json:
        evidence = found.bundle and found.bundle.evidence
        withheld = found.bundle and found.bundle.withheld_names
        claims = [asdict(claim) for claim in found.claims]
        cautions = found.bundle and main_cautions(found.bundle)
        summary = {"headline": found.headline, "evidence": evidence, "cautions": cautions, "withheld": withheld}
        currency = asdict(found.currency) if found.currency else None
        overview = asdict(found.overview) if found.overview else None
        say_json({**summary, "overview": overview, "currency": currency, "claims": claims})
    else:
        say_audit(found)
        if report:
            say(f"Fresh report: {report}" if found.consistent else "No report was drawn, since the audit failed.")
    if not found.consistent:
        sys.exit(IntegrityError.exit_status)
