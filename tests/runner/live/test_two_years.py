"""A study is lived through month by month, each time in a fresh clone with only Git, prices and the secret."""

import json
import os
import re
import shutil
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

from prereg.runner import audit, export
from prereg.runner.scaffold import template_files

from support import ROOT, SHARED, changed, needs_shared, saved
from support.clocks import SECRET
from support.lifecycle import events
from support.live import LIVE, Life
from support.local_tsa import LocalAuthority, needs_openssl

pytestmark = [needs_openssl, pytest.mark.skipif(not shutil.which("git"), reason="needs git")]
TOLERANCE = 1e-12
INVERSE_VOLATILITY = {
    "kind": "expression",
    "score": "0.0005 / std(change(close, 1), 60)",
    "portfolio": {"kind": "weights"},
}
# The command line has no way to set the clock, so the scheduled script is given a `prereg` whose default is another.
PREREG_AT_A_SET_TIME = f"""#!{sys.executable}
import os
from datetime import datetime
from prereg.runner import Study
from prereg.runner.cli.main import main
Study.__init__.__kwdefaults__["clock"] = lambda: datetime.fromisoformat(os.environ["NOW"])
main()
"""


@pytest.fixture(autouse=True)
def plain_git(monkeypatch):
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", os.devnull)
    for role in ("AUTHOR", "COMMITTER"):
        monkeypatch.setenv(f"GIT_{role}_NAME", "decide")
        monkeypatch.setenv(f"GIT_{role}_EMAIL", "decide@localhost")


def git(folder, *arguments):
    return subprocess.run(["git", *map(str, arguments)], cwd=folder, check=True, capture_output=True).stdout


def published(folder, remote):
    """Commit a study, and return a bare repository that holds it."""
    git(folder, "init")
    git(folder, "add", "--all")
    git(folder, "commit", "--message", "Freeze")
    git(folder, "clone", "--bare", ".", remote)
    return remote


def cloned(remote):
    """A fresh clone, in place of the last one."""
    folder = remote.with_name("clone")
    shutil.rmtree(folder, ignore_errors=True)
    git(remote.parent, "clone", remote, folder)
    return folder


@pytest.mark.long
@needs_shared
def test_two_years_of_sector_funds(tmp_path):
    prices = pd.read_csv(SHARED / "data" / "etfs" / "us_sector_etfs.csv", index_col="date", parse_dates=True)
    protocol = changed(
        json.loads(template_files("live")["protocol.json"]),
        data__source={"kind": "files"},
        data__evaluation_start="2022-01-03",
        data__end="2024-01-12",
        strategies__calm=INVERSE_VOLATILITY,
        strategies__desk=LIVE,
        uncertainty__draws=200,
    )
    life = Life(tmp_path / "study", prices, "2021-12-30 12:00", protocol=protocol)
    remote = published(life.study.folder, tmp_path / "remote.git")
    month_ends = prices["2022":"2023"].index.to_series().resample("ME").max().dt.date
    random = np.random.default_rng(0)

    def download():
        """Each dividend makes a provider scale a fund's whole history anew."""
        return saved(life.download() * random.uniform(0.9, 1, prices.shape[1]), tmp_path / "today.csv")

    committed = {"trend": {}, "calm": {}, "desk": {}}
    with LocalAuthority(tmp_path / "tsa", clock=life.clock) as authority:
        for day in month_ends:
            life.at(day).move_to(cloned(remote))
            best = life.download().drop(columns="SHV").pct_change(21).iloc[-1].idxmax()
            for decision in life.decide(data=download(), weights={best: 1}, tsa=authority.url).decisions:
                committed[decision.strategy][pd.Timestamp(decision.session)] = decision.weights
            assert git(life.study.folder, "status", "--porcelain") == b" M ledger.jsonl\n"
            git(life.study.folder, "commit", "--all", "--message", "Decide")
            git(life.study.folder, "push")

    life.at("2024-01-16").move_to(cloned(remote))
    results = life.study.run(data=download(), secret=SECRET, jobs=1)
    for strategy, weights in committed.items():
        tape = results.weights[strategy]
        assert list(weights) == list(tape.index) == list(pd.to_datetime(month_ends))
        table = pd.DataFrame(list(weights.values()), list(weights), tape.columns).fillna(0)
        np.testing.assert_allclose(table, tape, rtol=0, atol=TOLERANCE)
    assert len(month_ends) == 24
    assert results.evidence == "registered"
    assert list(results.tables["hypotheses"]["evidence"]) == ["registered"]
    assert list(results.tables["commitments"]["status"]) == ["on_time"] * 3 * 24

    export(tmp_path / "record.zip", study=life.study.folder, for_auditor=True)
    statuses = {}
    for root in (None, authority.root):
        found = audit(tmp_path / "record.zip", tsa_root=root)
        assert found.headline == "internally consistent", found.faults
        statuses[root] = next(claim.status for claim in found.claims if claim.name == "commitments")
    assert statuses == {None: "not established", authority.root: "verified"}


@pytest.mark.long
@pytest.mark.skipif(not shutil.which("bash"), reason="needs bash")
def test_the_manuals_script_needs_only_git_the_prices_and_the_secret(tmp_path):
    (script,) = re.findall(
        r"^```bash\n(.*?)^```$", (ROOT / "docs/deciding.md").read_text("utf-8"), re.MULTILINE | re.DOTALL
    )
    program = tmp_path / "bin" / "prereg"
    program.parent.mkdir()
    program.write_text(PREREG_AT_A_SET_TIME, "utf-8")
    program.chmod(0o755)
    life = Life(tmp_path / "study")
    remote = published(life.study.folder, tmp_path / "remote.git")

    def scheduled(time, prices_through):
        environment = os.environ | {
            "PATH": f"{program.parent}{os.pathsep}{os.environ['PATH']}",
            "NOW": life.at(time).clock().isoformat(),
            "STUDY": str(cloned(remote)),
            "TSA": authority.url,
            "PREREG_SECRET": SECRET,
        }
        file = saved(life.prices[:prices_through], tmp_path / "prices.csv")
        done = subprocess.run(["bash", "-c", script, "decide.sh", "--data", file], env=environment, capture_output=True)
        document = json.loads(done.stdout)
        return done.returncode, document.get("outcome") or document["error"]

    with LocalAuthority(tmp_path / "tsa", clock=life.clock) as authority:
        authority.is_down = True
        assert scheduled("2019-01-31 22:30", "2019-01-31") == (0, "committed")
        authority.is_down = False
        assert scheduled("2019-02-01 03:30", "2019-01-31") == (0, "already_committed")
        assert scheduled("2019-02-28 22:30", "2019-02-27") == (4, "bad data")
        assert scheduled("2019-03-01 03:30", "2019-02-28") == (0, "committed")
    life.move_to(cloned(remote))
    assert life.study.status().live.counts == {"on_time": 2}
    assert [event.kind for event in events(life.study.folder)] == ["freeze", *["checksums", "commitment", "stamp"] * 2]
