"""The tables that a paper prints: their figures, their labels, and that they fit a page."""

import re
import shutil
import subprocess

import pytest

from prereg.artifacts.export.paper.table import Columns, Entry, Table, typeset
from prereg.runner import export

from support import make_study, saved, small_protocol, walks
from support.live import Life
from support.track_record import finished

needs_latex = pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
CLAIM = {"family": "main", "panel": "main", "subject": "trend", "side": "greater", "test": "bootstrap"}
PROTOCOL = small_protocol(
    panels__main__symbols=["AAA", "BBB"],
    panels__other={"symbols": ["AAA", "BBB"], "cash": {"kind": "zero"}},
    strategies__trend__grid={"lookback_sessions": [20, 60]},
    factor_models={"market": {"factors": ["CCC"], "newey_west_lags": 5}},
    switches=["zero_cost"],
    families={"main": {"level": 0.05, "method": "holm"}, "other": {"level": 0.1, "method": "max_t"}},
    hypotheses={
        "earns": CLAIM | {"metric": "return", "against": "cash", "statement": r"100% & \input{absent} $x_1$"},
        "alpha": CLAIM | {"metric": "alpha", "model": "market", "against": 0, "margin": 0.5},
        "sharpe": CLAIM | {"metric": "sharpe", "against": "buy_and_hold", "family": "other", "panel": "other"},
    },
)


@pytest.fixture(scope="module")
def story(tmp_path_factory):
    """One panel is run as registered, and the other after an amendment."""
    folder = tmp_path_factory.mktemp("story")
    prices = saved(walks(), folder / "prices.csv")
    study = make_study(folder / "study", PROTOCOL)
    first = study.run("main", data=prices, jobs=1)
    plan = study.folder / "protocol.json"
    plan.write_bytes(plan.read_bytes().replace(b'"cost_bps": 13', b'"cost_bps": 2'))
    study.amend("Cheaper.")
    second = study.run("other", data=prices, jobs=1)
    return first, second, export(folder / "paper", study=study.folder).path


def source(paper, name):
    """A table's LaTeX, without what only guards against ligatures and overlong lines."""
    text = (paper / f"tables/{name}.tex").read_text("ascii").replace("%\n{}", "").replace("{}", "")
    return text.replace(r"\ensuremath{-}", "-").replace(r"\allowbreak", "").replace("\\_", "_").replace(r"\%", "%")


def row_of(results, table, **keys):
    frame = results.tables[table].reset_index()
    for key, value in keys.items():
        frame = frame[frame[key] == value]
    (row,) = frame.to_dict("records")
    return row


def compile_tables(paper, names):
    tables = "".join(rf"\resulttable{{{name}}}" for name in names)
    (paper / "paper.tex").write_text(
        rf"\documentclass{{article}}\input{{macros}}\begin{{document}}{tables}\end{{document}}"
    )
    command = ["pdflatex", "-interaction=nonstopmode", "-halt-on-error", "-no-shell-escape", "paper.tex"]
    done = subprocess.run(command, cwd=paper, capture_output=True, encoding="latin-1")
    assert done.returncode == 0, done.stdout[-2000:]
    assert "Overfull" not in done.stdout
    assert "too large" not in done.stdout


def test_one_table_has_every_estimate_beside_its_verdict(story):
    first, _, paper = story
    table = source(paper, "hypotheses")
    assert table.count(r"\preregtabular") == 1
    row = row_of(first, "hypotheses", hypothesis="earns")
    figures = f"{row['estimate']:.2%} & {row['standard_error']:.2%} & {row['p_value']:.4f} & {row['adjusted_p']:.4f}"
    assert rf"earns & {figures} & {row['verdict']}\\" in table
    assert "Its margin is 50.00%." in table
    assert "Family other: max-t at level 0.1" in table
    assert r"\input" not in table


def test_a_weaker_label_is_in_the_caption_and_on_its_rows(story):
    paper = story[2]
    table = source(paper, "hypotheses")
    assert r"\caption{Registered hypotheses (deviated)}" in table
    assert re.findall(r"(\w+)\\textsuperscript\{(\w+)\}", table) == [("sharpe", "deviated")]
    for kind in ("performance", "switches", "alphas", "grid"):
        assert "Evidence: registered." in source(paper, f"{kind}.main")
        assert "deviated" not in source(paper, f"{kind}.main")
        assert "(deviated)}" in source(paper, f"{kind}.other")


def test_each_table_has_its_own_run_s_figures_and_costs(story):
    first, _, paper = story
    row = row_of(first, "family_summary", variant="baseline")
    percents = [100 * row[column] for column in ("annualized_arithmetic_return", "cagr", "annualized_volatility")]
    assert "trend & {:.2f} & {:.2f} & {:.2f} & ".format(*percents) in source(paper, "performance.main")
    assert "costs 13 basis points" in source(paper, "performance.main")
    assert "costs 2 basis points" in source(paper, "performance.other")

    row = row_of(first, "contract_effects", block_length=21)
    effect = [100 * row[f"annualized_mean_{end}"] for end in ("difference", "ci_95_lower", "ci_95_upper")]
    assert "trend & {:.2f} & {{[}}{:.2f}, {:.2f}{{]}}".format(*effect) in source(paper, "switches.main")

    alpha = row_of(first, "factor_regressions", variant="baseline", term="alpha")
    beta = row_of(first, "factor_regressions", variant="baseline", term="CCC")
    lines = f"market & {100 * alpha['estimate']:.2f} & {beta['estimate']:.2f}\\\\\n & ({alpha['newey_west_t']:.2f})"
    assert lines in source(paper, "alphas.main")

    row = row_of(first, "grid_summary", metric="sharpe")
    assert f"Sharpe ratio & {row['primary']:.2f} & {row['lowest']:.2f} & " in source(paper, "grid.main")


def test_a_verdict_from_a_run_that_the_bundle_lacks_says_so(story, tmp_path):
    table = source(export(tmp_path / "paper", bundle=story[1].path).path, "hypotheses")
    assert table.count("This row is from another run") == 2


def test_every_table_that_pools_both_kinds_of_session_says_so(tmp_path):
    life = Life(tmp_path / "study", frozen="2019-03-15 12:00", data__end="2019-06-20", uncertainty__block_sessions=5)
    results = finished(life)
    paper = export(tmp_path / "paper", bundle=results.path).path
    names = {path.stem for path in (paper / "tables").iterdir()} - {"hypotheses"}  # This study has none.
    assert {"live.main", "prospective.main", "performance.main", "family_summary"} <= names
    assert [name for name in names if "Sessions to 2019-03-15 are retrospective" not in source(paper, name)] == []
    missing = len(results.tables["commitments"].query("status == 'missing'"))
    assert rf" & {missing} & 0 & 0 & {missing}\\" in source(paper, "live.main")


@needs_latex
def test_they_fit_a_narrow_page_however_long_they_are(story):
    paper = story[2]
    entries = [
        Entry(label=f"{'long_name ' * (number % 7)}{number}", cells=["1.00"] * 14, remarks=["word " * (number % 90)])
        for number in range(400)
    ]
    long = Table(
        name="long", title="Long", parts=[Columns(["A"] * 15, entries)], notes=["A note."], evidence="deviated"
    )
    lines = list(typeset(long))
    assert lines.count(r"\end{table}") == sum("Evidence: deviated." in line for line in lines) > 52
    (paper / "tables/long.tex").write_text("\n".join(lines))
    compile_tables(paper, ["hypotheses", "performance.main", "switches.main", "alphas.main", "grid.main", "long"])
