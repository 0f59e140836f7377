"""What a released version stored must open, whole, in every later one. The fixtures are never edited."""

import shutil

import pytest

from prereg.runner import Study, audit, reproduce

from support import ROOT

FORMATS = [ROOT / "tests/fixtures/format-1"]
pytestmark = pytest.mark.parametrize("stored", FORMATS, ids=lambda folder: folder.name)


def test_the_study_verifies_keeps_its_history_and_runs_again(stored, tmp_path):
    study = Study(shutil.copytree(stored / "study", tmp_path / "study"))
    assert study.verify().current.lock.version == 2
    before = study.status()
    assert (before.state, [d.kind for d in before.deviations]) == ("finished", ["amendment"])
    again, first = study.run(jobs=1), audit(stored / "bundle.zip").bundle
    assert again.evidence == "registered"
    sharpes = [float(row["cash_excess_sharpe"]) for row in first.sheets["family_summary"].records()]
    assert again.tables["family_summary"]["cash_excess_sharpe"].tolist() == pytest.approx(sharpes, abs=1e-9)
    assert study.status().verdicts == before.verdicts


@pytest.mark.parametrize("name", ["bundle.zip", "publishable.zip"])
def test_the_bundle_audits_and_reproduces(stored, name):
    found = audit(stored / name)
    assert found.consistent, [claim for claim in found.claims if claim.status == "failed"]
    verified = {claim.name for claim in found.claims if claim.status == "verified"}
    assert verified >= {"files", "ledger", "formats", "freeze", "record", "derived", "panels"}
    assert ("tables" in verified) == (name == "bundle.zip")
    again = reproduce(stored / name, data=stored / "study/prices.csv", trust_code=True, jobs=1)
    assert again.grade in ("identical", "within tolerance"), again
