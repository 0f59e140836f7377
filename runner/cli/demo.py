"""`prereg demo`: develops, freezes, runs and audits a small study, and shows that an edit to its plan is refused."""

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
    """Develop, freeze, run and audit a study, offline, on real prices."""
    from prereg.runner.auditing import audit
    from prereg.runner.cli.auditing import say_audit
    from prereg.runner.cli.developing import say_ranking
    from prereg.runner.cli.summary import say_results
    from prereg.runner.demo import ABOUT, GRID, create_demo

    # With --json, standard output is kept for the one document.
    narrate = partial(say, err=as_json)
    folder = folder or _unused_folder()
    create_demo(folder)
    study = Study(folder, watcher=Terminal())
    narrate(fill(ABOUT, 100))

    narrate("\n== 1. Try ideas on the old dates: prereg develop --grid ...")
    trials = study.develop(grid=GRID)
    if not as_json:
        say_ranking(trials, len(trials))

    narrate(f"\n== 2. Choose the best, and freeze the plan: prereg trials --adopt {trials.best}; prereg freeze")
    study.adopt(trials.best)
    narrate(f"Protocol SHA-256: {study.freeze().protocol_sha256}")

    narrate("\n== 3. Quietly lower the cost, and try to run")
    narrate(f"Refused: {_run_with_lower_cost(study).message}")

    narrate("\n== 4. Undo that, and spend the holdout: prereg run")
    results = study.run()
    if not as_json:
        say_results(results)

    narrate("\n== 5. Check the bundle, as a stranger would: prereg audit BUNDLE")
    audited = audit(results.path)
    if not audited.consistent:
        say_audit(audited)
        raise IntegrityError("The demo's own bundle failed its audit.")
    narrate(f"Audit: {audited.headline}.")

    (hypothesis,) = results.bundle.sheets["hypotheses"].records()
    narrate(f'\nVerdict on "{hypothesis["statement"]}": {hypothesis["verdict"]}.')
    if as_json:
        paths = {"study": study.folder, "bundle": results.path, "report": results.report}
        say_json(paths | {"audit": audited.headline, "verdict": hypothesis["verdict"]})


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
    path.write_bytes(frozen.replace(b'"cost_bps": 10', b'"cost_bps": 5'))
    try:
        study.run()
    except IntegrityError as refusal:
        return refusal
    finally:
        path.write_bytes(frozen)
    raise IntegrityError("The demo's edit was not refused.")
