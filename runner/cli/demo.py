"""The whole life of a study, in one command."""

from itertools import count
from pathlib import Path
from textwrap import fill

import click

from prereg.protocol.errors import IntegrityError
from prereg.protocol.folder import PROTOCOL
from prereg.runner.cli.options import PATH
from prereg.runner.cli.output import Terminal, json_option, say, say_json
from prereg.runner.study import Study


@click.command()
@click.argument("folder", metavar="[DIR]", required=False, type=PATH)
@json_option
def demo(folder: Path | None, as_json: bool) -> None:
    """Freeze, run and audit a study, offline, on real prices."""
    from prereg.runner.auditing import audit
    from prereg.runner.cli.auditing import say_audit
    from prereg.runner.cli.summary import say_results
    from prereg.runner.demo import ABOUT, PRICES, RATES, create_demo

    def tell(text: str) -> None:
        say(text, err=as_json)

    names = (Path("prereg-demo" if n == 1 else f"prereg-demo-{n}") for n in count(1))
    folder = folder or next(name for name in names if not name.exists())
    tell(f"{fill(ABOUT, 100)}\n\n== 1. Write the plan in {folder}, and freeze it")
    create_demo(folder)
    study = Study(folder, watcher=Terminal())
    tell(f"Protocol SHA-256: {study.freeze().protocol_sha256}\n\n== 2. Run it")
    results = study.run()
    if not as_json:
        say_results(results)
    tell(f"\n== 3. Lower the cost after seeing that, and try again\n{_refused_edit(study)}\n(The edit is now undone.)")
    tell("\n== 4. Audit the bundle, as a stranger would")
    found = audit(results.path)
    if not found.consistent or not as_json:
        say_audit(found)
    if not found.consistent:
        raise IntegrityError("The demo's own bundle failed its audit.")
    if as_json:
        return say_json(
            {"study": study.folder, "bundle": results.path, "report": results.report, "audit": found.headline}
        )
    say(f"\nAn auditor with prices goes on: prereg reproduce BUNDLE --data {PRICES} --data {RATES}")
    return say(f"Report: {results.report}")


def _refused_edit(study: Study) -> str:
    path = study.folder / PROTOCOL
    frozen = path.read_bytes()
    path.write_bytes(frozen.replace(b'"cost_bps": 13', b'"cost_bps": 5'))
    try:
        study.run()
    except IntegrityError as refusal:
        return f"Refused: {refusal}"
    finally:
        path.write_bytes(frozen)
    raise IntegrityError("The demo's edit was not refused.")
