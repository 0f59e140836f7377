"""A user's own Python and tapes: what they are handed, what they may touch, and how their faults are told."""

import importlib
import json
import os
import py_compile
import subprocess
import sys
import venv
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from prereg.runner import DataError, ProtocolError, StrategyError

from support import cli, make_study, saved, small_protocol, walks
from support.lifecycle import OWN, assert_private, edit, events, own_study

HALF = "def decide(history, window):\n    return {'AAA': SHARE}\n"


@pytest.fixture
def prices(tmp_path):
    return saved(walks(), tmp_path / "prices.csv")


def study_of(tmp_path, files, file="rule.py", declared=(), **more):
    own = OWN | {"file": file, "files": list(declared)} | more
    return own_study(tmp_path / "study", files=files, strategies__own=own)


def weights(results, strategy="own", seed="deterministic"):
    """A bundled tape, by date and symbol."""
    from prereg.engines.tape import StoredTape

    panel = results.bundle.panels["main"]
    content = panel.files[panel.run.tape_files()[strategy, seed, "baseline"]]
    tape = StoredTape(content, "records", "", 0, 0).tape()
    return pd.DataFrame(tape.weights, pd.DatetimeIndex(tape.dates), tape.symbols)


def share(study, prices):
    (found,) = set(weights(study.run(data=prices, jobs=1))["AAA"])
    return found


QUARTER = "SHARE = 0.25\n"
PICKLES = """
from __future__ import annotations
import dataclasses, pickle

@dataclasses.dataclass
class Size:
    share: float

def decide(history, window):
    return {"AAA": pickle.loads(pickle.dumps(Size(0.25))).share}
"""
LAYOUTS = {
    "helper of a helper": ("rule.py", "from a import SHARE\n", {"a.py": "from b import *\n", "b.py": QUARTER}, ()),
    "package": ("rule.py", "from p.a import SHARE\n", {"p/__init__.py": "", "p/a.py": QUARTER}, ()),
    "folder without __init__": ("rule.py", "import p.a\nSHARE = p.a.SHARE\n", {"p/a.py": QUARTER}, ()),
    "relative": ("p/q/rule.py", "from ..a import SHARE\n", {"p/__init__.py": "", "p/a.py": QUARTER}, ()),
    "relative at the top": ("my-rule.py", "from .a import SHARE\n", {"a.py": QUARTER}, ()),
    "sibling": ("src/rule.py", "from a import SHARE\n", {"src/a.py": QUARTER}, ()),
    "folder named as Python's own": ("code/rule.py", "from .a import SHARE\n", {"code/a.py": QUARTER}, ()),
    "file named as Python's own": ("signal.py", QUARTER, {}, ()),
    "file named as an unloaded part of Python": ("sched.py", QUARTER, {}, ()),
    "helper named as a loaded library": ("rule.py", "from pluggy import SHARE\n", {"pluggy.py": QUARTER}, ()),
    "dynamic": ("rule.py", "import importlib\nSHARE = importlib.import_module('a').SHARE\n", {"a.py": QUARTER}, ()),
    "computed and declared": ("rule.py", "SHARE = __import__('A'.lower()).SHARE\n", {"a.py": QUARTER}, ["a.py"]),
    "declared file": ("rule.py", "SHARE = float(open('d/s.txt').read())\n", {"d/s.txt": "0.25"}, ["d/s.txt"]),
    "beside __file__": (
        "src/rule.py",
        "import pathlib\nSHARE = float(pathlib.Path(__file__).with_name('s.txt').read_text())\n",
        {"src/s.txt": "0.25"},
        ["src/s.txt"],
    ),
    "Python's own lookups": (
        "rule.py",
        "import ast, contextlib, inspect, tempfile, zoneinfo\ninspect.stack(); zoneinfo.ZoneInfo('Asia/Tokyo')\n"
        "with contextlib.suppress(SyntaxError): ast.literal_eval('1 1')\n"
        "with tempfile.TemporaryDirectory() as d:\n"
        "    open(d + '/s', 'w').write('0.25'); SHARE = float(open(d + '/s').read())\n",
        {},
        (),
    ),
}


@pytest.mark.long
@pytest.mark.parametrize("layout", LAYOUTS)
def test_code_is_found_frozen_and_run(tmp_path, prices, layout):
    file, head, others, declared = LAYOUTS[layout]
    study = study_of(tmp_path, {file: head + HALF, **others}, file, declared)
    assert set(study.verify().current.files) == {"protocol.json", "PREREGISTRATION.md", file, *others}
    pluggy = sys.modules["pluggy"]
    assert share(study, prices) == 0.25
    assert sys.modules["pluggy"] is pluggy and not {"a", "p", "rule", "src"} & set(sys.modules)


@pytest.mark.parametrize("file", ["rule.py", "my rule.v2.py"])
def test_dataclasses_pickle(tmp_path, prices, file):
    assert share(study_of(tmp_path, {file: PICKLES}, file), prices) == 0.25


def test_an_editable_installs_entry_in_the_import_path_is_no_file(tmp_path, prices, monkeypatch):
    monkeypatch.setattr(sys, "path", [*sys.path, "__editable__.some.finder.__path_hook__"])
    rule = f"import importlib.metadata\nlist(importlib.metadata.distributions())\n{QUARTER}{HALF}"
    assert share(study_of(tmp_path, {"rule.py": rule}), prices) == 0.25


def test_a_helper_that_python_would_hide_is_refused_before_the_freeze(tmp_path):
    with pytest.raises(StrategyError, match=r"'signal', which is both signal\.py and"):
        study_of(tmp_path, {"rule.py": "from signal import SHARE\n" + HALF, "signal.py": QUARTER})


def test_a_notebooks_stale_helper_and_stale_bytecode_do_not_run(tmp_path, prices, monkeypatch):
    study = own_study(tmp_path / "study", files={"rule.py": "from helper import SHARE\n" + HALF}, freeze=False)
    helper = study.folder / "helper.py"
    py_compile.compile(helper, invalidation_mode=py_compile.PycInvalidationMode.UNCHECKED_HASH)
    monkeypatch.syspath_prepend(study.folder)
    monkeypatch.setitem(sys.modules, "helper", stale := importlib.import_module("helper"))
    helper.write_bytes(b"SHARE = 0.7\n")
    study.freeze()
    assert (share(study, prices), stale.SHARE, sys.modules.pop("helper")) == (0.7, 0.5, stale)


@pytest.mark.parametrize("imported_before", [False, True])
def test_a_module_from_outside_that_is_not_installed_is_refused(tmp_path, prices, monkeypatch, imported_before):
    (tmp_path / "toolbox.py").write_bytes(QUARTER.encode())
    monkeypatch.syspath_prepend(tmp_path)
    if imported_before:
        importlib.import_module("toolbox")
    with pytest.raises(StrategyError, match=r"not frozen: .*toolbox\.py"):
        share(study_of(tmp_path, {"rule.py": "from toolbox import SHARE\n" + HALF}), prices)
    sys.modules.pop("toolbox", None)


def test_the_price_file_cannot_also_be_a_declared_file(tmp_path, prices):
    study = study_of(tmp_path, {"all.csv": prices.read_bytes().decode()}, declared=["all.csv"])
    with pytest.raises(DataError, match=r"frozen with the study as all\.csv"):
        study.run(data=prices, jobs=1)
    assert not events(study.folder, "start")


@pytest.mark.parametrize(
    ("body", "told"),
    [
        ("raise ValueError(history.close.iloc[-1, 0])", r"\(rule\.py, line 4\): ValueError: \d"),
        ("return helper.broken()", r"\(helper\.py, line 2\): ZeroDivisionError"),
        ("sys.exit(0)", r"\(rule\.py, line 4\): SystemExit"),
        ("history.close.to_numpy()[0, 0] = 1", r"line 4\): ValueError: .*read-only"),
        ("return history.open", 'line 4.*under "fields"'),
        ("return {'AAA': float('nan')}", "weight of AAA is nan"),
        ("return history.close.iloc[-1] * float('inf')", "weight of AAA is inf"),
        ("return {'AAB': 1}", "'AAB' is not one of the panel's symbols. Did you mean 'AAA'"),
        ("return {history.close.iloc[-1, 0]: 1}", "is not one of the panel's symbols"),
        ("return {'AAA': 0.6, 'BBB': 0.6}", r"gross exposure .* it is 1\.2"),
        ("return {'AAA': history.close.iloc[-1, 0]}", "gross exposure"),
        ("return {'AAA': -0.1}", "negative"),
        ("return {'AAA': '0.5'}", "is str, not a number"),
        ("return 1.0", "returned float"),
        ("return history.close", "returned DataFrame"),
    ],
)
def test_a_bad_strategy_is_told_with_its_date_and_logged(tmp_path, prices, body, told):
    rule = f"import sys, helper\ndef decide(history, window):\n    if history.date.year == 2018:\n        {body}\n"
    rule += "        return None\n    return {}\n"
    study = study_of(tmp_path, {"rule.py": rule, "helper.py": "def broken():\n    return 1 / 0\n"})
    with pytest.raises(StrategyError, match=f"Strategy own on 2018-01-01.*{told}") as error:
        study.run(data=prices, jobs=1)
    assert error.value.exit_status == 4
    assert events(study.folder)[-1].reason.startswith("Strategy own on 2018-01-01")
    assert not (study.folder / "runs").exists()
    assert_private(study, walks())


PRYING = """
import gc, json, os, sys
import numpy as np

def arrays(start):
    seen, waiting = set(), [start]
    while waiting:
        thing = waiting.pop()
        if id(thing) in seen or isinstance(thing, type | type(os) | type(arrays) | str):
            continue
        seen.add(id(thing))
        if isinstance(thing, np.ndarray):
            yield thing
            waiting.append(thing.base)
        waiting += gc.get_referents(thing)

def decide(history, window):
    parts = [history.close, history.members, history.cash_return, history.context, history.dates, history.close.values]
    found = list(arrays([history, parts, sys._getframe(1).f_locals, sys._getframe(2).f_locals]))
    numbers = {float(x) for a in found if a.dtype.kind == "f" for x in a.ravel() if x == x}
    latest = max(str(np.nanmax(a))[:10] for a in found if a.dtype.kind == "M" and a.size)
    print(json.dumps([str(history.date.date()), latest, sorted(numbers)]))
    for array in (a for a in found if a.base is None and a.dtype.kind == "f"):
        array.flags.writeable = True
        array[...] = 1.0
    history.symbols.name = "spoiled"
    return {}
"""


@pytest.mark.long
def test_history_reaches_no_later_price_and_spoils_nothing(tmp_path, capsys):
    frame = walks(("AAA", "BBB", "CCC", "VIX"))
    frame.to_parquet(prices := tmp_path / "prices.parquet")
    panel = {"symbols": ["AAA", "BBB", "CCC"], "cash": {"kind": "zero"}}
    panel["context"] = {"vix": {"symbol": "VIX", "lag_sessions": 1}}
    honest = {"own": OWN, "trend": {"kind": "ts_momentum", "lookback_sessions": 60}}
    both = {"prying": OWN | {"file": "prying.py"}} | honest
    runs = [
        own_study(tmp_path / name, files={"prying.py": PRYING}, strategies=strategies, panels__main=panel).run(
            data=prices, jobs=1
        )
        for name, strategies in (("both", both), ("honest", honest))
    ]
    pd.testing.assert_frame_equal(runs[0].summary.drop("prying", level="strategy"), runs[1].summary)
    looks = [json.loads(line) for line in capsys.readouterr().err.splitlines()]
    assert len(looks) == 36
    for day, latest, numbers in looks:
        assert latest == day and frame.loc[day, "AAA"] in numbers and frame.loc[day, "VIX"] not in numbers
        assert not set(numbers) & set(frame[frame.index > day].to_numpy().ravel())


def test_seeds_reach_the_rule_and_the_global_generators(tmp_path, prices):
    rule = (
        "import random, numpy as np\nnp.seterr(all='raise')\ndef decide(history, window, seed):\n"
        "    return {'AAA': seed / 10, 'BBB': np.random.rand() / 4, 'CCC': random.random() / 4}\n"
    )
    study, errors = study_of(tmp_path, {"rule.py": rule}, seeds=[1, 2]), np.geterr()
    np.random.seed(99)
    results = study.run(data=prices, jobs=1)
    assert np.random.rand() == np.random.RandomState(99).rand() and np.geterr() == errors
    for seed in (1, 2):
        tape = weights(results, seed=str(seed))
        assert set(tape["AAA"]) == {seed / 10}
        np.testing.assert_allclose(tape["BBB"], np.random.RandomState(seed).rand(36) / 4, atol=1e-11)
    assert study.run(data=prices, jobs=1).summary.equals(results.summary)


@pytest.mark.long
def test_prints_stay_out_of_json_when_run_from_elsewhere(tmp_path, prices):
    study_of(tmp_path, {"rule.py": f"print('hello')\n{QUARTER}{HALF}"})
    done = cli("run", "--study", "study", "--data", "prices.csv", "--json", cwd=tmp_path)
    assert json.loads(done.stdout) and "hello" in done.stderr


@pytest.mark.long
@pytest.mark.parametrize("place", [".venv", "."])
def test_a_study_may_hold_its_environment(tmp_path, prices, place):
    study = own_study(tmp_path / "study", files={"rule.py": "from sizing import SHARE\n" + HALF}, freeze=False)
    venv.create(study.folder / place, symlinks=os.name != "nt")
    packages = next((study.folder / place).glob("[Ll]ib/**/site-packages"))
    (packages / "sizing.py").write_bytes(QUARTER.encode())
    outer = next(path for path in sys.path if path.endswith("site-packages"))
    (packages / "outer.pth").write_bytes(f"import site; site.addsitedir({outer!r})\n".encode())
    python = study.folder / place / Path(sys.executable).parent.name / "python"
    script = "import sys; from prereg.runner import Study; Study().freeze(); Study().run(data=sys.argv[1], jobs=1)"
    subprocess.run([python, "-c", script, prices], cwd=study.folder, check=True)
    assert study.status().state == "finished"


def test_a_library_is_recorded_under_its_distributions_name(tmp_path):
    study = study_of(tmp_path, {"rule.py": f"import dateutil\n{QUARTER}{HALF}"})
    assert "python-dateutil" in study.verify().current.lock.versions


def test_a_path_of_this_machine_is_not_frozen(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", home := "/home/someone")
    monkeypatch.setenv("USERPROFILE", home)
    study = own_study(tmp_path, files={"helper.py": f"SHARE = 0.5\n# from {home}/old.py\n"}, freeze=False)
    edit(study, strategies__own__params__window="D:\\research\\signals.csv")
    with pytest.raises(ProtocolError, match=r"(?s)params\.window: a path.*helper\.py, line 2: a path in your home"):
        study.freeze()


def tape_study(folder, text):
    protocol = small_protocol(strategies={"own": {"kind": "tape", "file": "weights.csv"}})
    return make_study(folder, protocol, {"weights.csv": text})


def test_a_tape_gives_the_numbers_of_the_rule_that_made_it(tmp_path, prices):
    ruled = own_study(tmp_path / "rule").run(data=prices, jobs=1)
    wide = weights(ruled).rename_axis("Date")
    long = wide.rename_axis(columns="ticker").stack().rename("weight")
    for name, table in (("wide", wide), ("long", long[long > 0].rename(str.lower, level="ticker"))):
        results = tape_study(tmp_path / name, table.to_csv()).run(data=prices, jobs=1)
        pd.testing.assert_frame_equal(results.summary, ruled.summary)
        assert set(results.tables["target_tapes"]["causality"]) == {"not established"}


def test_a_tapes_dates_never_move_a_fill_earlier(tmp_path, prices):
    text = "date,AAA\n2016-06-01,0.1\n2017-01-06,0.2\n2017-01-08,0.3\n2019-12-31,0.4\n2020-01-02,0.5\n"
    tape = weights(tape_study(tmp_path / "study", text).run(data=prices, jobs=1))["AAA"]
    assert tape.to_dict() == {
        pd.Timestamp(day): w for day, w in [("2017-01-02", 0.1), ("2017-01-06", 0.3), ("2019-12-31", 0.4)]
    }


@pytest.mark.parametrize(
    ("text", "told"),
    [
        ("date,AAA,ZZZ\n2017-03-01,0.5,0.5\n", "on 2017-03-01: 'ZZZ' is not one"),
        ("date,AAA,BBB\n2017-03-01,60,40\n", "on 2017-03-01: gross exposure .* it is 100"),
        ("date,AAA\n2012-03-01,1\n", "no decision between"),
        ("date,AAA,BBB\n2017-03-01,1,0\n2017-04-03,,1\n", "blank"),
    ],
)
def test_a_bad_tape_is_refused_at_the_freeze(tmp_path, text, told):
    with pytest.raises((StrategyError, DataError), match=told):
        tape_study(tmp_path / "study", text)
