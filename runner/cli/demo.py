"""`prereg demo`: freezes, runs and audits a small study, and shows that a later edit to its plan is refused."""

from functools import partial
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
    from prereg.runner.demo import ABOUT, PRICES_FILE, RATES_FILE, create_demo

    # With --json, standard output is kept for the one document.
    narrate = partial(say, err=as_json)
    folder = folder or _unused_folder()
    narrate(fill(ABOUT, 100))

    narrate(f"\n== 1. Write the plan in {folder}, and freeze it")
    create_demo(folder)
    study = Study(folder, watcher=Terminal())
    lock = study.freeze()
    narrate(f"Protocol SHA-256: {lock.protocol_sha256}")

    narrate("\n== 2. Run it")
    results = study.run()
    if not as_json:
        say_results(results)

    narrate("\n== 3. Lower the cost after seeing that, and try again")
    refusal = _run_with_lower_cost(study)
    narrate(f"Refused: {refusal}")
    narrate("(The edit is now undone.)")

    narrate("\n== 4. Audit the bundle, as a stranger would")
    audited = audit(results.path)
    if not audited.consistent:
        say_audit(audited)
        raise IntegrityError("The demo's own bundle failed its audit.")
    if as_json:
        say_json({"study": study.folder, "bundle": results.path, "report": results.report, "audit": audited.headline})
        return
    say_audit(audited)
    say(f"\nAn auditor with prices goes on: prereg reproduce BUNDLE --data {PRICES_FILE} --data {RATES_FILE}")
    say(f"Report: {results.report}")


def _unused_folder() -> Path:
    """The first of `prereg-demo`, `prereg-demo-2` and so on that does not exist."""
    folder = Path("prereg-demo")
    number = 1
    while folder.exists():
        number += 1
        folder = Path(f"prereg-demo-{number}")
    return folder


def _run_with_lower_cost(study: Study) -> IntegrityError:
    """Edit the frozen protocol, try to run it, and undo the edit. Returns the error with which the run was refused."""
    path = study.folder / PROTOCOL
    frozen = path.read_bytes()
    path.write_bytes(frozen.replace(b'"cost_bps": 13', b'"cost_bps": 5'))
    try:
        study.run()
    except IntegrityError as refusal:
        return refusal
    finally:
        path.write_bytes(frozen)
    raise IntegrityError("The demo's edit was not refused.")
