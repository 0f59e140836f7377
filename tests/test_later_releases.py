"""Each edit that a later release is sure to make, applied alone to a copy of the source, against every fixture."""

import json
import os
import re
import shutil
import subprocess
import sys

import pytest

from prereg.protocol.source_hash import room_folders

from support import ROOT
from support.records import best_headline, is_expected

pytestmark = pytest.mark.long

EXCUSE = "made by an earlier method"
CAN_CHECK = "prereg 0.1.0 can check it"


class Source:
    """A copy of prereg's source, to edit."""

    def __init__(self, folder):
        self.folder = folder
        for room in room_folders():
            shutil.copytree(room, folder / "prereg" / room.name)

    def replace(self, name, pattern, replacement):
        path = self.folder / "prereg" / name
        text, count = re.subn(pattern, replacement, path.read_text("utf-8"))
        assert count, f"{name} no longer has {pattern}"
        path.write_text(text, "utf-8")

    def append(self, name, code):
        self.replace(name, r"\Z", lambda _: code)

    def raise_versions(self, name, after=""):
        self.replace(name, rf"({after}version=)(\d+)", lambda found: f"{found[1]}{int(found[2]) + 1}")

    def outcome(self):
        """Every fixture must verify, audit, export, reproduce and keep its verdicts, or this fails."""
        environment = os.environ | {"PYTHONPATH": os.pathsep.join([str(self.folder), str(ROOT / "tests")])}
        script = (
            "import runpy, sys, prereg.protocol as room; assert room.__file__.startswith(sys.argv[1]);"
            "runpy.run_module('support.records', run_name='__main__')"
        )
        done = subprocess.run([sys.executable, "-c", script, self.folder], env=environment, capture_output=True)
        assert done.returncode == 0, done.stderr.decode()[-3000:]
        return json.loads(done.stdout)


@pytest.fixture
def source(tmp_path):
    return Source(tmp_path)


def assert_all_still_checked(outcome):
    for name, found in outcome.items():
        assert found["headline"] == best_headline(name, found["said"]), name
        # Today's engines charge no trading cost on the delisting in 0.1.0's `predictions`.
        has_changed = name.startswith("0.1.0/predictions") or any(map(is_expected, found["graded"]))
        grades = ("not established",) if has_changed else ("identical", "within tolerance")
        assert found["grade"] in (None, *grades), name


def test_a_new_column(source):
    source.replace("analysis/tables/portfolios.py", r'(class SummaryRow:\n    """.*"""\n)', r"\1    extra: int = 7\n")
    source.raise_versions("analysis/tables/portfolios.py", after=r"@table\(SummaryRow, .*")
    assert_all_still_checked(source.outcome())


def test_a_new_table(source):
    source.append(
        "analysis/tables/portfolios.py",
        """

@dataclass(frozen=True)
class BestDayRow:
    best: float


@table(BestDayRow, keys=(), stage="accounts", version=1, even_if_empty=True)
def best_day(analysis):
    if analysis.run.strategies:
        yield BestDayRow(float(analysis.series.accounts["buy_and_hold", "deterministic", "baseline"].net_return.max()))


TABLES += (best_day,)
""",
    )
    outcome = source.outcome()
    assert_all_still_checked(outcome)
    said = outcome["format-1/bundle.zip"]["said"]
    assert any(re.match(r"main was run by prereg 0\.1\.0, which had no table .*\bbest_day\b", each) for each in said)


def test_a_corrected_statistic(source):
    """Every Sharpe ratio moves, and no test supports anything any more."""
    source.replace("stats/metrics.py", r"return (math.sqrt\(sessions_per_year\) \*)", r"return 1.01 * \1")
    source.replace("analysis/tests/findings.py", "p_value=outcome.p_value", "p_value=1.0")
    moved = "portfolios intervals selection_bias nulls power benchmarks development grids commitments"
    for name in moved.split():
        source.raise_versions(f"analysis/tables/{name}.py")
    source.raise_versions("analysis/tests/registry.py")
    outcome = source.outcome()
    for name, found in outcome.items():
        assert found["headline"] == "partly checked", name
        assert found["grade"] in (None, "not established"), name
    found = outcome["0.1.0/trades/for-auditor.zip"]
    assert found["statuses"]["tables"] == found["statuses"]["intervals"] == "not established"
    assert found["statuses"]["record"] == found["statuses"]["series"] == found["statuses"]["derived"] == "verified"
    both_values = rf"column cash_excess_sharpe: found (\S+), expected (\S+)\. It was {EXCUSE} .*{CAN_CHECK}"
    old, new = map(float, re.search(both_values, "\n".join(found["said"])).groups())
    assert new == pytest.approx(1.01 * old)
    assert any("prereg 0.2.0 can check it" in line for line in outcome["0.2.0/anomaly/for-auditor.zip"]["said"])
    assert "Hypothesis binomial was supported, and is inconclusive here." in found["graded"]
    assert any(EXCUSE in line and CAN_CHECK in line for line in found["graded"])


def test_a_reworded_deviation(source):
    source.replace("protocol/ledger/deviations.py", "the prices differ from those that were read first", "new prices")
    source.raise_versions("analysis/tables/ledger_rows.py", after=r'keys=\("kind", "what"\),\s*')
    outcome = source.outcome()
    reworded = [name for name in outcome if "/deviated/" in name and name.endswith(".zip")]
    for name in reworded:
        found = outcome.pop(name)
        assert (found["headline"], found["statuses"]["derived"]) == ("partly checked", "not established")
        assert any("expected new prices" in line and EXCUSE in line for line in found["said"])
    assert len(reworded) == 5
    assert_all_still_checked(outcome)


def test_a_stricter_validation_rule(source):
    source.append(
        "protocol/validation/rules.py",
        """

def _few_draws(protocol):
    if protocol.uncertainty.draws < 1000:
        yield "uncertainty.draws: expected at least 1000"


RULES.append(Rule(_few_draws, since=latest_version() + 1, stage=1))
""",
    )
    assert_all_still_checked(source.outcome())


def test_an_optional_key(source):
    for name in ("Family", "Hypothesis", "Uncertainty"):
        source.replace(
            "protocol/spec/inference.py",
            rf'(?s)(class {name}\(Strict\):\n    """.*?"""\n)',
            r"\1    extra: float | None = None\n",
        )
    assert_all_still_checked(source.outcome())


def test_a_renamed_file(source):
    source.replace("analysis/series_files.py", r"(_CASH_FILE = .*)\.csv", r"\1_rate.csv")
    source.replace("analysis/__init__.py", r"FILES_VERSION = \d+", "FILES_VERSION = 99")
    assert {found["headline"] for found in source.outcome().values()} == {"partly checked"}
