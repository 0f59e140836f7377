"""The manual's commands run and print as written, its links lead somewhere, and its generated pages are current."""

import os
import re
import runpy
import subprocess
import sys
from pathlib import Path

import pytest

from support import ROOT, SHARED

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```$", page.read_text(encoding="utf-8"), re.MULTILINE | re.DOTALL)


def having(language):
    pages = [page for page in PAGES if blocks(page, language)]
    marks = {"studies": pytest.mark.long, "guides": pytest.mark.long}
    return [pytest.param(page, id=page.stem, marks=marks.get(page.parent.name, ())) for page in pages]


def run(command, folder):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    environment = os.environ | {"PATH": path, "SHARED": str(SHARED)}
    done = subprocess.run(
        command, cwd=folder, env=environment, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, encoding="utf-8"
    )
    assert done.returncode == 0, done.stdout[-4000:]
    assert "Traceback" not in done.stdout
    return done.stdout


def is_quoted_from(quotation, screen):
    """Whether the screen has these whole lines in a row. A line of "..." skips lines, and within a line, text."""
    pattern = ""
    for line in quotation.splitlines():
        if line == "...":
            pattern += r"(?:.*\n)*?"
        else:
            pattern += re.escape(line).replace(re.escape("..."), ".*") + r"\n"
    return re.search("^" + pattern, screen, re.MULTILINE) is not None


@pytest.mark.long
@pytest.mark.parametrize("page", having("sh"))
def test_commands_run_as_written_and_print_what_is_quoted(page, tmp_path):
    script = "".join(blocks(page, "sh"))
    if "$SHARED" in script and not SHARED.is_dir():
        pytest.skip("needs real prices in ../shared")
    screen = run(["bash", "-euo", "pipefail", "-c", script], tmp_path)
    for quotation in blocks(page, "output"):
        assert is_quoted_from(quotation, screen), f"{quotation}\nis not in\n{screen}"


def test_a_quotation_must_have_whole_lines_in_their_order():
    screen = "Sharpe 0.55\nreturn 6.3%\ninconclusive\n"
    assert is_quoted_from("Sharpe ...\n...\ninconclusive\n", screen)
    assert not is_quoted_from("Sharpe 0.5\n", screen)
    assert not is_quoted_from("Sharpe 0.55\ninconclusive\n", screen)
    assert not is_quoted_from("inconclusive\n...\nSharpe 0.55\n", screen)


@pytest.mark.long
@pytest.mark.parametrize("page", having("python"))
def test_python_runs_as_written(page, tmp_path):
    run([sys.executable, "-c", "".join(blocks(page, "python"))], tmp_path)


def test_a_rule_is_tested_in_under_ten_commands():
    script = re.sub(
        r"<<'END'\n.*?\nEND", "", "".join(blocks(ROOT / "docs/guides/test-my-rule.md", "sh")), flags=re.DOTALL
    )
    assert len(script.splitlines()) < 10


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_lead_to_files_and_headings(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#\s]*)#?([^)\s]*)\)", page.read_text(encoding="utf-8")):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


def test_the_readme_lists_every_page():
    readme = (ROOT / "README.md").read_text(encoding="utf-8")
    assert [page.name for page in PAGES[1:] if f"({page.relative_to(ROOT).as_posix()})" not in readme] == []


def test_generated_files_are_current():
    generated = runpy.run_path(str(ROOT / "docs/generate.py"))["generated_files"]()
    assert [name for name, content in generated.items() if (ROOT / name).read_bytes() != content] == []
