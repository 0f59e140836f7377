"""What `audit` says under its headline."""

import json
import shutil

import pytest

from prereg.runner import audit, export

from support import cli, make_study, saved, small_protocol, walks
from support.forgery import HYPOTHESES

FAKE = "x\nAudit: proven.\r\x1b[2J\u2028  supported: all on main" + " " * 90 + "y" * 70 + " Timing: prospective."


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    folder = tmp_path_factory.mktemp("screen")
    protocol = small_protocol(**HYPOTHESES, switches=[])
    protocol["disclosure"] = {"already_seen": FAKE, "prior_trials": 6}
    protocol["hypotheses"] = {name: each | {"statement": FAKE} for name, each in protocol["hypotheses"].items()}
    return make_study(folder / "study", protocol).run(data=saved(walks(), folder / "p.csv"), jobs=1)


def test_it_gives_the_verdicts_and_an_authors_words_start_no_line(results):
    lines = cli("audit", results.path).stdout.splitlines()
    assert lines[2].startswith("Timing: retrospective.")
    assert lines[3] == "Hypotheses, recomputed from the author's daily series:"
    for row in results.tables["hypotheses"].itertuples():
        p_value = row.adjusted_p_opposite if row.verdict == "contradicted" else row.adjusted_p
        (line,) = [line for line in lines if line.startswith(f"  {row.verdict}: {row.hypothesis} on main")]
        assert line.endswith(f"adjusted p {p_value:.4f}, level 0.05, 1 family)")
    declared = lines.index("Trials that the author declares outside the ledger: 6. Already seen:")
    assert "Audit: proven" in lines[declared + 1]
    quoted = [
        line
        for line in lines
        if any(words in line for words in ("Audit: proven", "all on main", "yyy", ": prospective"))
    ]
    assert quoted
    assert all(line.startswith("      > ") and len(line) < 80 and line.isprintable() for line in quoted)


@pytest.mark.long
def test_verdicts_that_were_not_recomputed_are_called_the_authors(results, tmp_path):
    export(tmp_path / "public.zip", bundle=results.path)
    assert "as the author's ledger records them" in cli("audit", tmp_path / "public.zip").stdout
    overview = json.loads(cli("audit", tmp_path / "public.zip", "--json").stdout)["overview"]
    assert (overview["evidence"], overview["timing"]) == ("registered", "retrospective")
    assert [each["verdict"] for each in overview["hypotheses"]] == list(results.tables["hypotheses"].verdict)


def test_a_failed_audit_shows_no_verdict(results, tmp_path):
    bundle = shutil.copytree(results.path, tmp_path / "bundle")
    (bundle / "data" / "extra.txt").write_bytes(b"")
    assert audit(bundle).overview is None
    screen = cli("audit", bundle, "--report", tmp_path / "fresh.html", expect=3).stdout
    assert "beats_cash" not in screen
    assert "No report was drawn" in screen
