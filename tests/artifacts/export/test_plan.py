"""The plan as a referee reads it: every key is described or left to the appendix, and users' text stays text."""

import json
import shutil
import subprocess
from datetime import date, timedelta
from types import UnionType
from typing import Annotated, Literal, Union, get_args, get_origin

import pytest
from markdown_it import MarkdownIt
from pypdf import PdfReader

from prereg.artifacts.export import tex
from prereg.artifacts.export.plan import data
from prereg.artifacts.export.plan.analyses import analyses
from prereg.artifacts.export.plan.document import LEFT_TO_THE_APPENDIX
from prereg.artifacts.export.plan.strategies import strategies
from prereg.artifacts.export.plan.trading import trading
from prereg.artifacts.export.typesetting import latex_document
from prereg.protocol.parsing import parse_stored_protocol
from prereg.protocol.strict import Strict
from prereg.runner import export
from prereg.runner.scaffold import template_files

from support import make_study, small_protocol
from support.forgery import HYPOTHESES

TEMPLATES = ("anomaly", "cross-sectional", "direction", "live", "meta-labelling", "no-signal-null", "starter")
HOSTILE = "50% & $5_a #1 {x} \\input{absent} ^^5c ~ <b>x</b> | `q` [y](z) é 中\n\n# Forged\n```"
RULE = '"""The secret {recipe} \\\\end{document}."""\n\n\ndef decide(history, text=""):\n    return {"AAA": 1.0}\n'
OWN = {"kind": "python", "file": "rule.py", "function": "decide", "params": {}}
NEVER_IN_A_TEMPLATE = small_protocol(
    data__local_currency_returns=True,
    panels__main__cash={"kind": "rate", "symbol": "RATE", "unit": "percent", "day_count": "actual_360"},
    strategies={
        "winners": {"kind": "cross_sectional_momentum", "lookback_sessions": 60, "skip_sessions": 5, "top": 2},
        "losers": {"kind": "short_term_reversal", "lookback_sessions": 5, "top": 1, "panels": ["main"]},
        "double": {
            "kind": "expression",
            "score": "change(close, n)",
            "params": {"n": 20},
            "portfolio": {
                "kind": "sort",
                "groups": [0.3, 0.7],
                "breakpoints_among": "close > 1",
                "weight": "close",
                "cohorts": 2,
                "formation_months": [5],
                "control": {"score": "close", "groups": 2, "dependent": True},
            },
        },
        "given": {"kind": "tape", "file": "tape.csv", "schedule": {"kind": "weekly", "on": "last"}},
    },
    benchmarks={"mix": {"weights": {"AAA": 0.6}, "schedule": {"kind": "monthly", "months": [3]}, "cost_bps": 2}},
    execution__max_gross=2,
    execution__shorts={"borrow_bps_per_year": 50},
    execution__financing_bps_per_year=30,
    execution__impact={"capital": 1e8, "coefficient": 1, "dollar_volume": "close * volume", "window_sessions": 21},
    switches=["zero_impact", {"kind": "delay", "sessions": 2}, {"kind": "capital", "amount": 1e9}],
    windows={"late": {"start": "2018-01-01", "end": "2019-12-31"}},
    fama_macbeth={"size": {"regressors": ["close"], "newey_west_lags": 2, "minimum_names": 3}},
)
IN_OTHER_SECTIONS = {"schema_file", "format", "title", "disclosure", "families", "hypotheses"}


def design(protocol):
    sections = (data.sample, data.exclusions, strategies, trading, analyses)
    return "\n".join(paragraph for section in sections for paragraph in section(protocol))


def choices(annotation):
    """The values of every `Literal` in a type."""
    if get_origin(annotation) is Literal:
        return list(get_args(annotation))
    if get_origin(annotation) in (Union, UnionType, Annotated):
        return [choice for member in get_args(annotation) for choice in choices(member)]
    return []


def with_one_change(value, annotation=None):
    """Yield a path and a copy of the value, for each of its leaves in turn, changed. Of a list, only the first."""
    if isinstance(value, Strict):
        for key, member in value:
            if key not in {*LEFT_TO_THE_APPENDIX, *IN_OTHER_SECTIONS}:
                for path, other in with_one_change(member, type(value).model_fields[key].annotation):
                    yield f".{key}{path}", value.model_copy(update={key: other})
    elif isinstance(value, dict):
        for key in list(value)[:8]:
            for path, other in with_one_change(value[key]):
                yield f".{key}{path}", value | {key: other}
    elif isinstance(value, tuple) and value:
        for path, other in with_one_change(value[0], get_args(annotation)[0] if get_args(annotation) else None):
            yield f"[0]{path}", (other, *value[1:])
    elif isinstance(value, bool):
        yield "", not value
    elif isinstance(value, int | float):
        yield "", 2 * value + 1
    elif isinstance(value, date):
        yield "", value + timedelta(days=1)
    elif value in choices(annotation):
        yield from (("", other) for other in choices(annotation) if other != value)
    elif isinstance(value, str):
        yield "", value + "x"


def is_idle(path, protocol):
    """Whether a key makes no difference in this protocol, or cannot be changed as `with_one_change` does."""
    if path in (".switches[0]", ".benchmarks.mix.schedule.kind"):
        return True
    if not path.startswith(".schedule."):
        return False
    if all(strategy.schedule for strategy in protocol.strategies.values()):
        return True
    return path == ".schedule.on" and protocol.schedule.kind in ("daily", protocol.data.frequency)


@pytest.mark.parametrize("name", [*TEMPLATES, None])
def test_a_change_to_any_key_that_is_not_left_to_the_appendix_changes_the_words(name):
    content = template_files(name)["protocol.json"] if name else json.dumps(NEVER_IN_A_TEMPLATE).encode()
    protocol = parse_stored_protocol(content)
    words = design(protocol)
    changes = [(path, other) for path, other in with_one_change(protocol) if not is_idle(path, protocol)]
    assert len(changes) > 30
    assert [path for path, other in changes if design(other) == words] == []


def test_the_anomaly_template_reads_as_its_design():
    words = design(parse_stored_protocol(template_files("anomaly")["protocol.json"]))
    assert "into 10 quantile groups, with breakpoints from the assets for which `is_nyse` holds" in words
    assert "It has 24 specifications in all" in words
    assert "A value is known 6 months after its date." in words
    assert "`costed_comparator`: Holds the strategy's net exposure" in words
    assert "{" not in words


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    protocol = small_protocol(
        **HYPOTHESES,
        title=HOSTILE,
        disclosure__already_seen=HOSTILE,
        hypotheses__beats_cash__statement=HOSTILE,
        data__publication_rights=HOSTILE,
        panels__main__symbols=["AAA", "`<i>B</i>`"],
        strategies__own=OWN | {"files": ["signal.csv"], "params": {"text": HOSTILE}},
        panels__main__eligible="(close\n\n> 1)",
    )
    nested = "".join(f"{'  ' * depth}- level {depth}\n" for depth in range(8))
    prose = f"{HOSTILE}\n```\n\n{nested}\n| a | b |\n|---|---|\n| [1] | \\relax |\n\n[a link](https://example.org/to)\n"
    files = {"rule.py": RULE, "signal.csv": "licensed-signal\n", "PREREGISTRATION.md": prose}
    return make_study(tmp_path_factory.mktemp("study"), protocol, files)


def test_users_text_adds_no_markup(study, tmp_path):
    text = export(tmp_path / "plan.md", study=study.folder).path.read_text("utf-8")
    page = MarkdownIt("commonmark").enable("table").render(text)
    assert not [tag for tag in ("<b>", "<i>", "<a ", "<table", "Forged</h") if tag in page.partition("</h1>")[2]]
    assert page.count("<h1>") == 1
    assert page.count("<h2>") == 13
    assert '"kind"' not in text.partition("## Appendix")[0]


@pytest.mark.parametrize("name", ["plan.md", "plan.tex"])
def test_it_prints_the_code_unless_that_is_withheld_and_never_a_data_file(study, tmp_path, name):
    whole = export(tmp_path / name, study=study.folder)
    assert whole.shipped == ("PREREGISTRATION.md", "protocol.json", "rule.py")
    assert whole.withheld == ("signal.csv",)
    assert "recipe" in whole.path.read_text("utf-8")
    assert "licensed" not in whole.path.read_text("utf-8")

    without = export(tmp_path / f"short-{name}", study=study.folder, withhold_code=True)
    assert without.withheld == ("rule.py", "signal.csv")
    assert "recipe" not in without.path.read_text("utf-8")
    assert "no code of its own" not in without.path.read_text("utf-8")


def test_code_that_holds_a_table_is_withheld(tmp_path):
    source = f"{RULE}\nSIGNAL = {list(range(7000, 7300))}\n"
    study = make_study(tmp_path / "study", small_protocol(strategies__own=OWN), {"rule.py": source})
    exported = export(tmp_path / "plan.md", study=study.folder)
    assert exported.withheld == ("rule.py",)
    assert "7298, 7299" not in exported.path.read_text("utf-8")


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_the_latex_compiles_alone_and_prints_users_text(study, tmp_path):
    export(tmp_path / "plan.tex", study=study.folder)
    command = ["pdflatex", "-interaction=nonstopmode", "-halt-on-error", "-no-shell-escape", "plan.tex"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, encoding="latin-1")
    assert done.returncode == 0, done.stdout[-2000:]
    printed = "".join("".join(page.extract_text().split()) for page in PdfReader(tmp_path / "plan.pdf").pages)
    for words in (
        "Thesecret{recipe}\\\\end{document}",
        "level7",
        "(https://example.org/to)",
        "[U+4E2D]",
        "Decisionrules",
    ):
        assert words in printed


def test_an_authors_formula_keeps_every_backslash():
    document = latex_document("```markdown\n$\\beta \\, x$\n```")
    assert tex.escaped("$\\beta \\, x$") in document
