"""The records that releases stored, and all that must stay true of them. The fixtures are never edited.

Run as a module, it checks every fixture with whichever prereg is imported, and prints what it found as JSON.
"""

import csv
import io
import json
import re
import shutil
import sys
import tempfile
import zipfile
from pathlib import Path

from prereg.runner import Study, audit, export, reproduce

from support import ROOT

FIXTURES = ROOT / "tests" / "fixtures"
RECORDS = [FIXTURES / "format-1", *sorted(path.parent for path in FIXTURES.glob("*/*/study.zip"))]


def name_of(record):
    return record.relative_to(FIXTURES).as_posix()


CORRECTED = {
    "table.deflated_sharpe, version 1",
    "table.target_tapes, version 1",
    "table.detectable_effects, version 1",
    "table.null_tests, version 1",
    "table.null_distributions, version 1",
    "test.bootstrap, version 1",
    "test.newey_west, version 1",
    "test.binomial, version 1",
    "test.kupiec, version 1",
    "test.t, version 1",
    "test.random_selection, version 1",
    "test.no_signal_null, version 1",
}
"""The released methods that gave other values for these records than today's do."""


def is_corrected(detail):
    """Whether an audit's sentence puts a difference down to one of those methods."""
    named = re.findall(r"[\w.]+, version \d+", detail.partition("earlier method (")[2])
    return bool(named) and set(named) <= CORRECTED


def is_expected(detail):
    """Whether a reproduction's sentence gives a reason why an honest record is not established."""
    return is_corrected(detail) or "no rerun can check them" in detail


def details_of(found):
    return [detail for claim in found.claims for detail in claim.details]


def best_headline(name, details):
    """A publishable export has no series, and each bundle of `deviated` shows a verdict from one of its other runs."""
    if "publishable" in name or "deviated" in name or any(map(is_corrected, details)):
        return "partly checked"
    return "internally consistent"


def bundles_of(record):
    return [path for path in sorted(record.glob("*.zip")) if path.name != "study.zip"]


def opened(record, folder):
    """A copy of the record's study."""
    if (record / "study").is_dir():
        shutil.copytree(record / "study", folder)
    else:
        shutil.unpack_archive(record / "study.zip", folder)
    return Study(folder)


def prices_of(bundle):
    """The prices that a bundle was run on, or None if its protocol generates them."""
    name = "other-prices.csv" if bundle.name == "later-run.zip" else "prices.csv"
    return next(bundle.parent.rglob(name), None)


def data_of(bundle, withheld, scratch):
    """All that a reviewer needs beside a bundle: its prices, its datasets, and the files of these names."""
    data = [path for path in (prices_of(bundle), *bundle.parent.glob("datasets/*")) if path]
    if withheld:
        with zipfile.ZipFile(bundle.with_name("study.zip")) as study:
            data += [study.extract(name, scratch) for name in withheld]
    return data or None


def rulings(rows):
    return [[row[key] for key in ("hypothesis", "adjusted_p", "verdict", "evidence")] for row in rows]


def recorded_rulings(record):
    """The verdicts as the release itself gave them."""
    if (record / "status.json").is_file():
        return rulings(json.loads((record / "status.json").read_bytes())["verdicts"])
    with zipfile.ZipFile(record / "bundle.zip") as archive:
        (name,) = [name for name in archive.namelist() if name.endswith("tables/hypotheses.csv")]
        return rulings(csv.DictReader(io.StringIO(archive.read(name).decode())))


def check_study(record, scratch):
    """It verifies, keeps its verdicts, and exports in every form. Returns the audit of its export for an auditor."""
    study = opened(record, scratch / "study")
    study.verify()
    status = study.status()
    assert rulings(status.verdicts) == recorded_rulings(record)
    export(scratch / "plan.md", study=study.folder)
    if not bundles_of(record):
        return None
    source = {"study": study.folder, "to_date": status.state != "finished"}
    if not (study.folder / "runs").is_dir():  # The first fixture kept no runs, only their export.
        source = {"bundle": record / "bundle.zip"}
    export(scratch / "publishable.zip", **source)
    export(scratch / "for-auditor.zip", **source, for_auditor=True)
    found = audit(scratch / "for-auditor.zip")
    assert rulings(found.bundle.sheets["hypotheses"].records()) == recorded_rulings(record)
    return found


def audited(bundle, **options):
    """A bundle's audit, against the root of its authority if it has one."""
    root = bundle.with_name("authority.pem")
    return audit(bundle, tsa_root=root if root.is_file() else None, **options)


def check_bundle(bundle):
    """It passes its audit, and is never graded different. Returns the audit, and the reproduction if it has prices."""
    found = audited(bundle)
    assert found.faults == []
    if found.bundle.evidence == "rehearsal":
        return found, None
    with tempfile.TemporaryDirectory() as scratch:
        again = reproduce(bundle, data=data_of(bundle, found.bundle.withheld_names, scratch), trust_code=True, jobs=1)
    assert again.grade != "different", again
    return found, again


def _described(found, again=None):
    graded = [part for panel in again.panels for part in (panel.accounts, panel.decisions)] if again else []
    return {
        "headline": found.headline,
        "statuses": {claim.name: claim.status for claim in found.claims},
        "said": details_of(found),
        "grade": again and again.grade,
        "graded": [detail for part in graded for detail in part.details],
    }


def check_everything():
    outcome = {}
    for record in RECORDS:
        with tempfile.TemporaryDirectory() as scratch:
            exported = check_study(record, Path(scratch))
        if exported:
            outcome[f"{name_of(record)}/exported"] = _described(exported)
        for bundle in bundles_of(record):
            outcome[name_of(bundle)] = _described(*check_bundle(bundle))
    return outcome


if __name__ == "__main__":
    json.dump(check_everything(), sys.stdout)
