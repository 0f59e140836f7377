"""The small studies in `../shared/cases/markets`, each of which has a known right answer."""

import json
import shutil

from prereg.runner import Study

from support import SHARED

CASES = SHARED / "cases" / "markets"


def frozen_case(name, tmp_path, edit=None):
    """Copy a case and freeze it. `edit` may change its protocol in place. Returns the study and its prices' path."""
    folder = shutil.copytree(CASES / name, tmp_path / name, copy_function=shutil.copyfile)
    folder.chmod(0o755)  # The originals may be read-only.
    if edit:
        protocol = json.loads((folder / "protocol.json").read_text())
        edit(protocol)
        (folder / "protocol.json").write_text(json.dumps(protocol))
    (prices,) = [path for path in (*folder.glob("*.csv"), *folder.glob("px")) if path.name != "members.csv"]
    study = Study(folder)
    study.freeze()
    return study, prices


def run_case(name, tmp_path, edit=None):
    """Freeze and run a copy of a case, and return its results."""
    study, prices = frozen_case(name, tmp_path, edit)
    return study.run(data=prices)


def reading(**settings):
    """An `edit` that gives the protocol these settings in `data.reading`."""
    return lambda protocol: protocol["data"].update(reading=[settings])


def total_return(results, strategy=None, variant="baseline"):
    """The total return of one strategy, which need not be named if the study has no other."""
    table = results.tables["family_summary"]
    rows = table[table["variant"] == variant]
    if strategy:
        rows = rows[rows["strategy"] == strategy]
    return rows["total_return"].item()
