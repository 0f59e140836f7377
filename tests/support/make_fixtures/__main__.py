"""Writes `tests/fixtures/VERSION` for the installed release, with a folder for each study."""

import json
import shutil
import sys
import tempfile
from importlib import metadata
from pathlib import Path

from prereg.artifacts.methods import current_methods
from prereg.protocol.releases import RELEASES
from prereg.runner import export

from support.make_fixtures.anomaly import anomaly
from support.make_fixtures.forecasts import predictions, trades
from support.make_fixtures.fund import fund
from support.make_fixtures.lifecycles import deviated, not_run, rules, two_releases
from support.make_fixtures.live import live, live_under_way
from support.records import FIXTURES

STUDIES = (rules, predictions, trades, deviated, not_run, two_releases, fund, anomaly, live, live_under_way)


def store(study, out):
    """Add the study's export for an auditor, its whole folder as `study.zip`, and what `status` says of it."""
    status = study.status()
    if (study.folder / "runs").is_dir():
        to_date = status.state != "finished"
        export(out / "for-auditor.zip", study=study.folder, to_date=to_date, for_auditor=True)
    shutil.rmtree(study.folder / ".prereg" / "provider", ignore_errors=True)
    shutil.make_archive(out / "study", "zip", study.folder)
    said = {
        "state": status.state,
        "trials": status.trials,
        "panels": status.panels,
        "verdicts": status.verdicts,
        "deviations": [[each.kind, each.what, each.timing] for each in status.deviations],
    }
    (out / "status.json").write_bytes(json.dumps(said, indent=1).encode() + b"\n")


def main():
    version = metadata.version("prereg-backtest")
    if RELEASES.get(version) != current_methods():
        sys.exit(f"protocol/releases.py has no row for {version} with today's methods.")
    if (FIXTURES / version).exists():
        sys.exit(f"{FIXTURES / version} exists. Once {version} is released, its fixtures are never made again.")
    with tempfile.TemporaryDirectory() as scratch:
        for make in STUDIES:
            name = make.__name__.replace("_", "-")
            out = Path(scratch, "records", name)
            out.mkdir(parents=True)
            Path(scratch, name).mkdir()
            store(make(Path(scratch, name, "study"), out), out)
        shutil.move(Path(scratch, "records"), FIXTURES / version)


if __name__ == "__main__":
    main()
