"""`prereg demo`."""

from prereg.runner import Study

from support import cli


def test_the_demo_develops_first_and_ends_on_the_verdict(tmp_path):
    lines = cli("demo", "study", cwd=tmp_path).stdout.splitlines()
    (hypothesis,) = Study(tmp_path / "study").status().verdicts
    assert lines[-1].startswith("Verdict") and lines[-1].endswith(f"{hypothesis['verdict']}.")
    assert hypothesis["evidence"] == "registered" and "Holdout: 8 trials came first" in "\n".join(lines)
    assert len(lines) < 60
