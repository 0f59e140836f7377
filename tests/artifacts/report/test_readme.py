"""The bundle's README, as a Markdown reader shows it and as a shell runs it."""

import hashlib
import os
import shutil
import subprocess
from pathlib import Path

import pytest
from markdown_it import MarkdownIt

from support import PREREG, make_study, reports, saved, small_protocol, walks

pytestmark = pytest.mark.xdist_group("reports")


def readme_text(results):
    return (results.path / "data/README.md").read_text(encoding="utf-8")


def markdown_tokens(results):
    return MarkdownIt("commonmark").enable("table").parse(readme_text(results))


def heading_levels(results):
    return [token.tag for token in markdown_tokens(results) if token.type == "heading_open"]


def commands(results):
    """Return the README's code blocks as one shell script."""
    return "".join(token.content for token in markdown_tokens(results) if token.type == "fence")


def run_commands(results, folder, prices):
    """Run every command of the README in a copy of the bundle, and return the folder of the tables made again."""
    shutil.copytree(results.path, folder / "bag")
    shutil.copy(prices, folder / "prices.csv")
    environment = os.environ | {"PATH": f"{Path(PREREG).parent}{os.pathsep}{os.environ['PATH']}"}
    script = commands(results).replace("PRICES", "../prices.csv")
    done = subprocess.run(["bash", "-exc", script], cwd=folder / "bag", env=environment, capture_output=True)
    assert done.returncode == 0, done.stderr.decode()
    # The copy has no runs, so the rerun restores the original's folder too.
    (again,) = [run for run in (folder / "study-copy/runs").glob("*-run-*") if "-restored-" not in run.name]
    return again / "data/tables"


@pytest.mark.long
@pytest.mark.skipif(not shutil.which("sha256sum"), reason="needs a shell with sha256sum")
@pytest.mark.parametrize("pinned", [False, True])
def test_its_commands_work_and_make_the_same_tables(tmp_path, pinned):
    prices = saved(walks(), tmp_path / "walks.csv")
    awkward_path = "in/it's $x.csv"
    protocol = small_protocol(data__source={"kind": "files", "pinned": [awkward_path] if pinned else []})
    study = make_study(tmp_path / "study", protocol, {awkward_path: prices.read_text(encoding="utf-8")})
    results = study.run(data=None if pinned else prices, jobs=1)
    again = run_commands(results, tmp_path, prices)
    assert all(word in commands(results) for word in ("audit", "reproduce", "rehearse"))
    for name in ("family_summary.csv", "contract_effects.csv"):
        assert (again / name).read_bytes() == (results.path / "data/tables" / name).read_bytes()


def test_the_authors_words_stay_text():
    tokens = markdown_tokens(reports.hostile())
    inline = [child for token in tokens for child in token.children or ()]
    assert not {"html_block", "html_inline", "link_open", "image"} & {token.type for token in tokens + inline}
    assert heading_levels(reports.hostile()) == heading_levels(reports.one_panel())
    spans = [token.content for token in inline if token.type == "code_inline"]
    assert reports.HOSTILE_SYMBOL in spans
    assert sum(reports.HOSTILE in span for span in spans) == 2
    assert commands(reports.hostile()) == commands(reports.one_panel())


def test_it_names_every_table_the_prices_and_the_run_time():
    results = reports.one_panel()
    text = readme_text(results)
    assert all(f"`tables/{file.name}`" in text for file in (results.path / "data/tables").iterdir())
    assert hashlib.sha256(reports.prices_of(results).read_bytes()).hexdigest() in text
    assert f"`{results.path.name}` took " in text


def test_only_a_study_with_python_asks_for_trust():
    assert "--trust-code" in commands(reports.two_panels())
    assert "--trust-code" not in commands(reports.one_panel())
