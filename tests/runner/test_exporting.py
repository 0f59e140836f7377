"""Exports: the zip, LaTeX, and the document for a registry."""

import getpass
import hashlib
import json
import re
import shutil
import socket
import subprocess
import zipfile
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from unittest import mock

import bagit
import numpy as np
import pytest

from prereg.analysis.sheet import Sheet
from prereg.artifacts.audit import account_checks
from prereg.artifacts.bundle.container import read_container
from prereg.artifacts.export import tex
from prereg.artifacts.export.latex import latex_files
from prereg.runner import IntegrityError, StrategyError, UsageError, audit, export, exporting, reproduce

from support import cli, make_study, saved, small_protocol, walks
from support.forgery import HYPOTHESES, claim, on_disk, with_cell, with_sheets

needs_latex = pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
HOSTILE = r"50% & $5_a #1 {x} \input{absent} ^^5c ~ <b> | `q` [y] é 中 ٣ ``` --"
TWO_PANELS = {"panels__other": {"symbols": ["AAA", "BBB"], "cash": {"kind": "zero"}}, "switches": ["zero_cost"]}


def snapshot(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture(scope="module")
def prices(tmp_path_factory):
    return saved(walks(), tmp_path_factory.mktemp("prices") / "prices.csv")


@pytest.fixture(scope="module")
def story(tmp_path_factory, prices):
    """One panel is run; the cost is amended; both are run; then an exploration fails."""
    folder = tmp_path_factory.mktemp("story")
    study = make_study(folder, small_protocol(**HYPOTHESES, **TWO_PANELS, title=HOSTILE))
    first = study.run("main", data=prices, jobs=1)
    plan = folder / "protocol.json"
    plan.write_bytes(plan.read_bytes().replace(b'"cost_bps": 13', b'"cost_bps": 2'))
    study.amend(HOSTILE)
    second = study.run(data=prices, jobs=1)
    with pytest.raises(StrategyError):
        study.explore({"strategies.trend.lookback_sessions": 700}, data=prices, jobs=1)
    return study, first, second


@pytest.fixture(scope="module")
def zips(story, tmp_path_factory):
    folder, before = tmp_path_factory.mktemp("zips"), snapshot(story[0].folder)
    made = [export(folder / f"{whole}.zip", study=story[0].folder, for_auditor=whole).path for whole in (False, True)]
    assert snapshot(story[0].folder) == before
    return made


def test_it_combines_the_binding_runs_under_the_whole_ledger(story, zips, prices):
    study, first, second = story
    for path in zips:
        found = audit(path)
        assert claim(found, "panels").status == "verified"
        assert found.bundle.state.ledger.content == (study.folder / "ledger.jsonl").read_bytes()
        summary = found.bundle.sheets["family_summary"]
        assert summary.where(panel="main") == first.bundle.sheets["family_summary"]
        assert summary.where(panel="other") == second.bundle.sheets["family_summary"].where(panel="other")
        assert {row["panel"]: row["evidence"] for row in summary.records()} == {
            "main": "registered",
            "other": "deviated",
        }
    assert [claim(audit(path), "tables").status for path in zips] == ["not established", "verified"]
    assert reproduce(zips[0], data={"main": prices, "other": prices}, jobs=1).grade == "identical"


def test_the_same_study_gives_the_same_bytes(story, zips, tmp_path):
    done = cli("export", tmp_path / "again.zip", "--study", story[0].folder, "--json")
    assert json.loads(done.stdout)["runs"] == {"main": story[1].path.name, "other": story[2].path.name}
    assert (tmp_path / "again.zip").read_bytes() == zips[0].read_bytes()
    assert export(tmp_path / "public.zip", bundle=zips[1]).path.read_bytes() == zips[0].read_bytes()


def test_bagit_and_sha256sum_accept_bundles_and_exports(story, zips, tmp_path):
    for path in zips:
        zipfile.ZipFile(path).extractall(tmp_path)
    folders = [story[1].path, *tmp_path.iterdir()]
    assert len(folders) == 3
    for folder in folders:
        bagit.Bag(str(folder)).validate()
        if shutil.which("sha256sum"):
            manifests = "manifest-sha256.txt", "tagmanifest-sha256.txt"
            subprocess.run(["sha256sum", "-c", "--strict", "--quiet", *manifests], cwd=folder, check=True)


def test_the_default_holds_no_daily_series(zips):
    public, whole = map(read_container, zips)
    assert any("/series/" in name for name in whole)
    assert not any("/series/" in name for name in public)
    everything = b"\n".join(public.values()).decode()
    assert (
        len(set(re.findall(r"2018-\d\d-\d\d", everything))) < 30
    )  # month starts and ends, and the leakage check's cuts


def test_no_price_level_path_user_or_host_is_in_a_bundle(tmp_path):
    """The prices are flagged, and the study's own code fails once with a price and a path in its message."""
    frame = (walks() * 7001).round(2)
    frame.iloc[700, 0] *= 3
    code = "def decide(history):\n    assert False, (history.close, __file__)\n    return {}\n"
    own = {"kind": "python", "file": "rule.py", "function": "decide", "params": {}}
    study = make_study(tmp_path / "study", small_protocol(strategies__own=own), {"rule.py": code})
    data = saved(frame, tmp_path / "prices.csv")
    with pytest.raises(StrategyError):
        study.run(data=data, jobs=1)
    (study.folder / "rule.py").write_bytes(code.replace("False", "True").encode())
    study.amend("The rule failed.")
    files = read_container(study.run(data=data, jobs=1).path)
    assert b"spike" in files["data/tables/data_flags.csv"]
    text = "\n".join(content.decode() for name, content in files.items() if "/schemas/" not in name)
    numbers = np.array([float(n.replace(",", "")) for n in re.findall(r"(?<![\w.])\d{3},?\d{3}\.\d+", text)])
    assert not np.isin(numbers.round(2), frame.round(2).to_numpy()).any()
    for private in (tmp_path, tmp_path.name, Path.home(), Path(np.__file__).parent, "prereg-code-"):
        assert str(private) not in text
    # A name such as "root" is also a word in our own prose, which no machine changes.
    source = "".join(path.read_text("utf-8") for path in Path(tex.__file__).parents[1].glob("report/*.*"))
    for name in (getpass.getuser(), socket.gethostname()):
        assert not re.search(rf"\b{re.escape(name)}\b", text) or name in source


def test_an_export_recomputes_each_bundled_panel_once(story, tmp_path):
    """The second run's bundle holds `main` too, which is not exported."""
    for for_auditor in (True, False):
        with mock.patch.object(account_checks, "series_faults", wraps=account_checks.series_faults) as recomputed:
            export(tmp_path / f"{for_auditor}.zip", study=story[0].folder, for_auditor=for_auditor)
        assert sorted(call.args[0].run.name for call in recomputed.call_args_list) == ["main", "main", "other"]


@pytest.mark.parametrize("for_auditor", [True, False])
def test_a_false_figure_that_the_ledger_vouches_for_is_never_exported(story, tmp_path, for_auditor):
    bundle = story[1].bundle
    false = with_cell(bundle.panel_sheets["growth"], 3, "nav", "1.5")
    forged = on_disk(with_sheets(bundle, growth=false), tmp_path / "forged")
    with pytest.raises(IntegrityError, match=r"(?s)fails its audit.*growth"):
        export(tmp_path / "out.zip", bundle=forged, for_auditor=for_auditor)
    assert not (tmp_path / "out.zip").exists()


def test_a_missing_or_edited_binding_bundle_is_never_replaced(story, tmp_path):
    folder = shutil.copytree(story[0].folder, tmp_path / "study")
    first, second = (folder / "runs" / each.path.name for each in story[1:])
    (first / "data" / "tables" / "growth.csv").write_bytes(b"")
    with pytest.raises(IntegrityError, match="fails its audit"):
        export(tmp_path / "out.zip", study=folder)
    shutil.rmtree(first)
    with pytest.raises(IntegrityError, match=f"binding run of main is {first.name}, and .* is missing"):
        export(tmp_path / "out.zip", study=folder)
    shutil.copytree(second, first)
    with pytest.raises(IntegrityError, match="not the bundle that this study's ledger records"):
        export(tmp_path / "out.zip", study=folder)
    assert [path.name for path in tmp_path.iterdir()] == ["study"]
    assert claim(audit(export(tmp_path / "out.zip", bundle=second).path), "panels").status == "not established"


def test_bad_requests_are_refused_and_write_nothing(story, zips, tmp_path):
    (tmp_path / "taken.zip").write_bytes(b"mine")
    unrun = make_study(tmp_path / "unrun").folder
    before = snapshot(tmp_path)
    for output, options, fault in [
        ("taken.zip", {}, "never overwrites"),
        ("unrun", {}, "never overwrites"),
        ("out.tar", {}, "Cannot tell"),
        ("out.zip", {"format": "tar"}, "Cannot tell"),
        ("absent/out.zip", {}, "no folder"),
        ("paper", {"for_auditor": True}, "Only a zip"),
        ("out.zip", {"for_auditor": True, "bundle": zips[0]}, "no daily series"),
        ("out.zip", {"study": unrun}, "no finished run"),
        (story[1].path / "data" / "out.zip", {}, "is a bundle"),
    ]:
        with pytest.raises(UsageError, match=fault):
            export(tmp_path / output, **({"study": story[0].folder} | options))
    assert snapshot(tmp_path) == before


def test_an_interrupted_export_leaves_nothing(story, tmp_path, monkeypatch):
    def half(files, folder):
        (folder / next(iter(files))).write_bytes(b"half")
        raise KeyboardInterrupt

    monkeypatch.setattr(exporting, "write_folder", half)
    with pytest.raises(KeyboardInterrupt):
        export(tmp_path / "plan.md", study=story[0].folder)
    assert not list(tmp_path.iterdir())


def test_a_registry_gets_the_plan_and_its_hashes_before_any_run(story, tmp_path):
    protocol = small_protocol(**HYPOTHESES, title=HOSTILE)
    prose = {"PREREGISTRATION.md": "```\n# Not a heading\n"}
    study = make_study(tmp_path / "study", protocol, prose, clock=lambda: datetime(2016, 6, 1, tzinfo=UTC))
    text = export(tmp_path / "plan.md", study=study.folder).path.read_text("utf-8")
    for name in ("protocol.json", "PREREGISTRATION.md", "protocol.lock"):
        assert f"{hashlib.sha256((study.folder / name).read_bytes()).hexdigest()}  {name}" in text
    assert "no price has been read" in text
    assert "Every evaluated session is prospective" in text
    assert "Sharpe ratio of trend is above that of buy_and_hold" in text
    assert r"\<b\> \| \`q\` \[y\]" in text.splitlines()[0]
    assert "````markdown\n```\n# Not a heading\n````" in text
    assert "Results have already been seen" in export(tmp_path / "late.md", study=story[0].folder).path.read_text(
        "utf-8"
    )
    (study.folder / "PREREGISTRATION.md").write_bytes(b"Another plan.")
    with pytest.raises(IntegrityError, match="differs from its frozen version"):
        export(tmp_path / "drifted.md", study=study.folder)


@pytest.fixture(scope="module")
def paper(story, tmp_path_factory):
    return export(tmp_path_factory.mktemp("paper") / "results", study=story[0].folder).path


def compiled(folder, name):
    command = ["pdflatex", "-interaction=nonstopmode", "-halt-on-error", "-no-shell-escape", name]
    done = subprocess.run(command, cwd=folder, capture_output=True, encoding="latin-1")
    return done.returncode, done.stdout


def typeset(paper, body):
    """What TeX puts on the line, read from its own listing of the box."""
    shown = r"\showboxbreadth=9999 \showboxdepth=9 \tracingonline=1 \tracingoutput=1 \pagestyle{empty}"
    source = rf"\documentclass{{article}}\input{{results/macros.tex}}{shown}\begin{{document}}{body}\end{{document}}"
    (paper.parent / "paper.tex").write_text(source, "ascii")
    status, log = compiled(paper.parent, "paper.tex")
    glyphs = re.findall(r"^\.+\\(O\w\w|TS1)/\S+ (\S+)", log, re.MULTILINE)
    return status, log, "".join({("OML", ":"): ".", ("OMS", "^^@"): "-"}.get(pair, pair[1]) for pair in glyphs)


@needs_latex
def test_the_latex_compiles_with_every_table_and_figure(story, paper):
    status, log = compiled(paper, "main.tex")
    assert status == 0, log[-2000:]
    assert "Overfull \\hbox" not in log
    assert {path.stem for path in (paper / "tables").iterdir()} > story[2].bundle.sheets.keys()
    assert all(re.search("registered|deviated", path.read_text("ascii")) for path in (paper / "tables").iterdir())
    figures = list((paper / "figures").glob("*.pdf"))
    assert figures
    assert all(path.read_bytes().startswith(b"%PDF") for path in figures)


@needs_latex
def test_a_macro_prints_its_cell_and_a_weaker_label(story, paper):
    (main,) = story[1].bundle.sheets["family_summary"].records(variant="baseline")
    (other,) = story[2].bundle.sheets["family_summary"].records(variant="baseline", panel="other")
    cell = "{family_summary}{main/trend/baseline}"
    quotations = {
        rf"\result{cell}{{max_drawdown}}": f"{float(main['max_drawdown']):#.4g}",
        rf"\result[3]{cell}{{arithmetic_cost_drag}}": f"{float(main['arithmetic_cost_drag']):.3f}",
        rf"\result[2]{cell}{{observations}}": "782.00",
        rf"$\resultpercent[1]{cell}{{max_drawdown}}$": f"{float(main['max_drawdown']):.1%}",
        rf"\resultpercent[0]{cell}{{mean_risky_exposure}}": f"{float(main['mean_risky_exposure']):.0%}",
        r"\result[2]{family_summary}{other/trend/baseline}{cagr}": f"{float(other['cagr']):.2f}deviated",
        r"\result{hypotheses}{main/beats_cash/binding}{metric}": "sharpe",
        r"\resultevidence{buy_and_hold}{main}": "registered",
    }
    status, log, printed = typeset(paper, "/".join(quotations))
    assert status == 0, log[-2000:]
    assert printed.split("/") == list(quotations.values())


@needs_latex
def test_a_quoted_verdict_brings_its_p_value_level_and_families(story, paper):
    (row,) = story[1].bundle.sheets["hypotheses"].records(hypothesis="beats_cash")
    status, log, printed = typeset(paper, r"\mbox{\result{hypotheses}{main/beats_cash/binding}{verdict}}")
    assert status == 0, log[-2000:]
    p_value = f"{float(row['adjusted_p_opposite']):#.4g}"
    assert f"contradicted(itsopposite'sadjustedp{p_value},level0.05,1family)" in printed


@needs_latex
@pytest.mark.parametrize(
    "body",
    [
        r"\result{family_summary}{main/trend/baseline}{sharpe}",
        r"\result{absent}{main}{cagr}",
        r"\resultevidence{family_summary}{main/absent}",
        r"\resultpercent{hypotheses}{main/beats_cash/binding}{verdict}",
    ],
)
def test_an_unknown_key_does_not_compile(paper, body):
    status, log, _ = typeset(paper, body)
    assert status != 0
    assert "Package prereg Error" in log


@needs_latex
def test_users_text_stays_text_in_latex(paper):
    status, log, printed = typeset(paper, r"\result{deviations}{amendment/execution.cost_bps}{reason}")
    assert status == 0, log[-2000:]
    assert re.search(r"50%&\$5a#1.x.+input.absent.+5c.+\[y\].+\[U\+4E2D\]\[U\+0663\]", printed)


def without(sheet, *columns):
    kept = tuple(column for column in sheet.columns if column not in columns)
    return Sheet(kept, tuple(zip(*map(sheet.column, kept), strict=True)))


def with_column(sheet, column, cell):
    return Sheet((*sheet.columns, column), tuple((*row, cell) for row in sheet.rows))


def paper_of(bundle, folder, **sheets):
    """The LaTeX of a bundle whose tables are as another release might have stored them."""
    altered = replace(bundle, panel_sheets={**bundle.panel_sheets, **sheets})
    for name, content in latex_files(altered).items():
        path = folder / "results" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
    return folder / "results"


@pytest.fixture(scope="module")
def older_paper(story, tmp_path_factory):
    bundle = story[1].bundle
    retired = Sheet.parse(b"panel,rule,hit_rate,evidence\nmain,a,0.25,registered\nmain,b,0.75,deviated\n")
    return paper_of(
        bundle,
        tmp_path_factory.mktemp("older"),
        family_summary=with_column(without(bundle.sheets["family_summary"], "cash_excess_sharpe"), "calmar", "1.5"),
        seed_variant_metrics=without(bundle.sheets["seed_variant_metrics"], "seed", "evidence"),
        retired=with_column(retired, HOSTILE, HOSTILE),
    )


def test_tables_of_another_release_are_exported_under_their_stored_headers(older_paper):
    summary = (older_paper / "values/family_summary.tex").read_text("ascii")
    assert r"\preregcell{calmar}{1.5}" in summary
    assert "cash_excess_sharpe" not in summary + (older_paper / "main.tex").read_text("ascii")
    seeds = (older_paper / "values/seed_variant_metrics.tex").read_text("ascii")
    assert r"\preregrow{seed_variant_metrics/main/trend/baseline}{registered}" in seeds
    assert "registered" in (older_paper / "tables/seed_variant_metrics.tex").read_text("ascii")
    retired = (older_paper / "values/retired.tex").read_text("ascii")
    assert r"\preregrow{retired/main/b}{deviated}" in retired
    assert r"\input" not in retired


@needs_latex
def test_tables_of_another_release_compile_and_can_be_quoted(older_paper):
    status, log = compiled(older_paper, "main.tex")
    assert status == 0, log[-2000:]
    body = r"\result[1]{family_summary}{main/trend/baseline}{calmar}/\resultpercent[0]{retired}{main/b}{hit_rate}"
    status, log, printed = typeset(older_paper, body)
    assert status == 0, log[-2000:]
    assert printed == "1.5/75%deviated"


def test_keys_that_differ_stay_different():
    texts = ["^GSPC", "+5E+GSPC", "A B", "A  B", "A/B", "A%B", "}"]
    assert len({tex.key(text) for text in texts}) == len(texts)
    assert all(re.fullmatch(r"[\w.:+ -]+", tex.key(text)) for text in texts)
