"""The process that runs a user's code: what it starts with, what it may open, what is found of it, and how it ends."""

import json
import os
import socket
import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import landlockpy
import numpy as np
import psutil
import pytest

from prereg.protocol.errors import StrategyError
from prereg.runner.progress import Watcher
from prereg.strategies import leakage
from prereg.strategies.user_code import launching
from prereg.strategies.user_code.libraries import is_data
from prereg.strategies.user_code.rules import running_rule

from support import cli, make_study, saved, small_protocol, walks
from support.lifecycle import assert_private, events
from support.panels import computed, pipeline_on, weights_of
from support.predicting import fit_here, learned, own, pipeline_of, prices, protocol_of

needs_landlock = pytest.mark.skipif(not landlockpy.supported(), reason="needs Landlock")
RULE = {"kind": "python", "file": "rule.py", "function": "decide", "params": {}}
IMPORTS = "import concurrent.futures, os, pathlib, socket, sqlite3, subprocess, sys, tempfile\nimport pandas as pd\n"


@pytest.fixture(params=[pytest.param("landlock", marks=needs_landlock), "python"])
def confinement(request, monkeypatch):
    monkeypatch.setattr(launching, "FORKS", request.param == "landlock")
    return request.param


def rule_of(*lines):
    """A rule that does something, and holds cash."""
    return IMPORTS + "def decide(history):\n" + "".join(f"    {line}\n" for line in lines) + "    return {}\n"


def first_decision(source, files=(), off_limits=()):
    """Make a rule's first decision alone, and return the findings."""
    protocol = small_protocol(strategies={"own": RULE | {"files": list(files)}})
    pipeline = pipeline_on(protocol, walks(), {"rule.py": source, **dict(files)})
    code = replace(pipeline.code, off_limits=off_limits)
    with running_rule("own", pipeline.protocol.strategies["own"], None, pipeline.panel, code) as rule:
        rule.decide(600, lambda: np.zeros(3))
    return code.findings.of("own", ())


def assert_refused_even_if_caught(deed, folder):
    (folder / "notes.csv").write_bytes(b"a\n1\n")
    walks().to_parquet(folder / "later.parquet")
    with socket.create_server(("127.0.0.1", 0)) as server:
        deed = deed.format(here=folder.as_posix(), port=server.getsockname()[1])
        source = rule_of("try:", f"    {deed}", "    print('it worked')", "except Exception:", "    pass")
        with pytest.raises(StrategyError, match="it tried to") as error:
            first_decision(source, off_limits=(folder,))
    assert folder.name not in error.value.record
    assert (folder / "notes.csv").read_bytes() == b"a\n1\n"


@pytest.mark.long
@pytest.mark.parametrize(
    "deed",
    [
        "open('notes.csv')",
        "open('{here}/notes.csv', 'w')",
        "pd.read_parquet('{here}/later.parquet')",
        "concurrent.futures.ThreadPoolExecutor().submit(open, '{here}/notes.csv').result()",
        "sqlite3.connect('{here}/notes.csv')",
        "open('rule.py', 'a')",
        "socket.create_connection(('127.0.0.1', {port}))",
    ],
)
def test_what_is_not_frozen_is_refused(tmp_path, capsys, confinement, deed):
    assert_refused_even_if_caught(deed, tmp_path)
    assert "it worked" not in capsys.readouterr().err


@needs_landlock
@pytest.mark.parametrize(
    "deed",
    [
        "import pyarrow.csv; pyarrow.csv.read_csv('{here}/notes.csv')",
        "subprocess.run(['cat', '{here}/notes.csv'], check=True)",
        "os.symlink('{here}/notes.csv', 'link'); open('link')",
    ],
)
def test_the_system_refuses_routes_that_python_cannot_see(tmp_path, capsys, deed):
    assert_refused_even_if_caught(deed, tmp_path)
    assert "it worked" not in capsys.readouterr().err


@needs_landlock
def test_landlock_holds_where_the_runner_cannot_watch(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr("prereg.strategies.user_code.kernel.can_watch", lambda pid: False)
    (tmp_path / "notes.csv").write_bytes(b"the future")
    assert first_decision(rule_of(f"subprocess.run(['cat', '{tmp_path}/notes.csv'])")).confinement == "python"
    assert "Permission denied" in capsys.readouterr().err


@pytest.mark.parametrize("deed", ["os.listdir({!r})", "list(pathlib.Path({!r}).glob('2017-*'))"])
def test_the_names_in_a_folder_are_refused_too(tmp_path, confinement, deed):
    (tmp_path / "2017-01-AAA.csv").touch()
    with pytest.raises(StrategyError, match="tried to list a folder that is not frozen"):
        first_decision(rule_of(deed.format(str(tmp_path))))


@needs_landlock
def test_a_pool_of_processes_is_told_to_use_threads():
    with pytest.raises(StrategyError, match="Use threads"):
        first_decision(rule_of("concurrent.futures.ProcessPoolExecutor(2)"))


REFUSING_SYSTEM = """
import errno, sys, seccompy
calls = seccompy.Filter()
calls.errno({call!r}, errno.{error})
calls.load()
"""
WITHOUT_PACKAGE = "import sys\nsys.modules[{!r}] = None\n"
RUN_AND_TELL = """
from prereg.runner import Study
(findings,) = Study(sys.argv[1]).run(data=sys.argv[2], jobs=1).bundle.runs[0].code.values()
print(findings.confinement, *findings.files)
"""


@pytest.mark.long
@needs_landlock
@pytest.mark.parametrize(
    "system",
    [
        pytest.param(REFUSING_SYSTEM.format(call=444, error="ENOSYS"), id="no landlock_create_ruleset"),
        pytest.param(REFUSING_SYSTEM.format(call=446, error="EPERM"), id="no landlock_restrict_self"),
        pytest.param(REFUSING_SYSTEM.format(call="seccomp", error="EPERM"), id="no seccomp"),
        pytest.param(WITHOUT_PACKAGE.format("seccompy"), id="no seccompy"),
    ],
)
def test_a_system_that_cannot_confine_gets_the_guard_and_says_so(tmp_path, system):
    protocol = small_protocol(strategies={"own": RULE | {"files": ["notes.csv"]}}, switches=[])
    study = make_study(tmp_path / "study", protocol, {"rule.py": rule_of("open('notes.csv')"), "notes.csv": "1"})
    command = [sys.executable, "-c", system + RUN_AND_TELL, study.folder, saved(walks(), tmp_path / "prices.csv")]
    done = subprocess.run(command, capture_output=True, encoding="utf-8")
    assert done.stdout.split() == ["python", "notes.csv"], done.stderr


@needs_landlock
@pytest.mark.parametrize("entry", ["environ", "cmdline"])
def test_the_runner_is_not_visible_through_proc(entry):
    with pytest.raises(StrategyError, match="PermissionError"):
        first_decision(rule_of("open('/proc/self/status').read()", f"open('/proc/{os.getpid()}/{entry}')"))


def test_prices_among_the_libraries_stay_off_limits(tmp_path, monkeypatch, confinement):
    packages = tmp_path / "site-packages"
    packages.mkdir()
    (packages / "sizing.py").write_bytes(b"")
    monkeypatch.syspath_prepend(packages)
    data = saved(walks(), packages / "prices.csv")
    with pytest.raises(StrategyError, match=r"line 5\): it tried to open a file that is not frozen"):
        first_decision(rule_of("import sizing", f"open({str(data)!r})"), off_limits=(data,))


@pytest.mark.long
@needs_landlock
@pytest.mark.parametrize(
    ("deed", "files", "library_data"),
    [
        ("os.stat('a.csv')", (), ()),
        ("import pyarrow.csv; pyarrow.csv.read_csv('a.csv')", ("a.csv",), ()),
        ("subprocess.run(['cat', 'b.csv'], cwd='d', check=True)", ("d/b.csv",), ()),
        ("import arch.data.sp500, matplotlib.pyplot; arch.data.sp500.load()", (), ("arch/data/sp500/sp500.csv.gz",)),
        (
            "import importlib.util, pyarrow.csv; folder = pathlib.Path(importlib.util.find_spec('arch').origin).parent;"
            "pyarrow.csv.read_csv(folder / 'data/vix/vix.csv.gz')",
            (),
            ("arch/data/vix/vix.csv.gz",),
        ),
    ],
)
def test_what_was_opened_is_found_by_any_route(deed, files, library_data):
    found = first_decision(rule_of(deed), {"a.csv": "a\n1\n", "d/b.csv": "b\n1\n"})
    assert (found.files, found.library_data, found.confinement) == (files, library_data, "landlock")


def test_the_python_guard_takes_a_declared_file_as_opened(monkeypatch):
    monkeypatch.setattr(launching, "FORKS", False)
    found = first_decision(rule_of(), {"a.csv": "a\n1\n"})
    assert (found.files, found.confinement) == (("a.csv",), "python")


@pytest.mark.long
def test_ordinary_libraries_leave_no_finding(confinement):
    source = rule_of(
        "import importlib.metadata, scipy.optimize, scipy.stats, sklearn.cluster, sklearn.ensemble",
        "importlib.metadata.version('numpy'); history.dates.tz_localize('America/New_York')",
        "returns = history.close.pct_change().dropna()",
        "scipy.optimize.linprog([1, 1], bounds=(0, 1)); scipy.stats.qmc.Sobol(2, seed=0).random(4)",
        "sklearn.cluster.KMeans(2, random_state=0).fit(returns)",
        "sklearn.ensemble.RandomForestRegressor(2, n_jobs=2).fit(returns, returns['AAA'])",
    )
    found = first_decision(source)
    assert (found.opened, found.confinement) == ((), confinement)


@pytest.mark.parametrize(
    ("path", "expected"),
    [
        ("mine/signals.unknown", True),
        ("plotly/package_data/datasets/stocks.csv.gz", True),
        ("matplotlib/mpl-data/sample_data/goog.npz", True),
        ("matplotlib/mpl-data/fonts/ttf/DejaVuSans.ttf", False),
        ("lightgbm/VERSION.txt", False),
        ("x86_64-linux-gnu/libgomp.so.1.0.0", False),
    ],
)
def test_which_files_of_a_library_are_data(path, expected):
    assert is_data(Path(path)) is expected


def test_the_environment_is_empty_and_the_home_is_new_and_removed(monkeypatch, capsys, confinement):
    monkeypatch.setenv("LOOKBACK", "12")
    source = rule_of(
        "import json; home = pathlib.Path.home()",
        "print(json.dumps([list(os.environ), os.listdir(home), str(home), tempfile.gettempdir()]))",
        "(home / 'left').touch()",
    )
    first_decision(source)
    first_decision(source)
    for line in capsys.readouterr().err.splitlines():
        variables, at_home, *folders = json.loads(line)
        assert not {"LOOKBACK", "PATH"} & set(variables) and not at_home
        assert not any(Path(folder).exists() for folder in folders)


def test_a_cache_in_the_home_does_not_hide_a_leak():
    source = (
        "import pathlib, pandas as pd\n"
        "def smooth(history):\n"
        "    cache = pathlib.Path('~/.cache/smooth.pkl').expanduser()\n"
        "    if not cache.exists():\n"
        "        cache.parent.mkdir(exist_ok=True)\n"
        "        history.close.rolling(5, center=True).mean().to_pickle(cache)\n"
        "    return pd.read_pickle(cache).loc[history.dates]\n"
    )
    protocol = protocol_of({"model": learned(features=["smooth"])}, features={"smooth": own("smooth")})
    with pytest.raises(StrategyError, match=r"Feature smooth \(own\.py\) reads the future"):
        leakage.check(pipeline_of(protocol, prices(), {"own.py": source}).backtest, ["model"])


def test_an_estimator_gets_one_date_at_a_time(capsys):
    source = (
        "class Model:\n"
        "    def fit(self, x, y): pass\n"
        "    def predict(self, x):\n"
        "        print(len(x))\n"
        "        return x[:, 0]\n"
        "def build(seed): return Model()\n"
    )
    strategy = learned(own("build"), split__refit_every_dates=1000)
    pipeline = pipeline_of(protocol_of({"model": strategy}), prices(), {"own.py": source})
    next(pipeline.backtest.decide("model", fit_here))
    *by_date, last = map(int, capsys.readouterr().err.split())
    assert by_date == [6] * 261 and last == 6 * 261


def test_a_cached_fit_keeps_its_findings(tmp_path):
    source = "from sklearn.linear_model import Ridge\ndef build(seed): return Ridge(float(open('alpha.txt').read()))\n"
    protocol = protocol_of({"model": learned(own("build") | {"files": ["alpha.txt"]})})
    study = make_study(tmp_path / "study", protocol, {"own.py": source, "alpha.txt": "1"})
    for _ in range(2):
        study.run(data=saved(prices(), tmp_path / "prices.csv"), jobs=1)
    first, second = events(study.folder, "result")
    assert (first.cached_fits, second.cached_fits) == (0, 2)
    assert second.panels["main"].code["model"].files == ("alpha.txt",)


@pytest.mark.long
def test_a_fit_that_opened_a_librarys_data_is_made_every_time(tmp_path, monkeypatch):
    packages = tmp_path / "site-packages"
    packages.mkdir()
    monkeypatch.syspath_prepend(packages)
    source = f"""
class FollowsOneFeature:
    def fit(self, x, y): self.sign = float(open({str(packages / "sign.csv")!r}).read())
    def predict(self, x): return self.sign * x[:, 0]
def build(seed): return FollowsOneFeature()
"""
    study = make_study(tmp_path / "study", protocol_of({"model": learned(own("build"))}), {"own.py": source})
    hashes = set()
    for sign in ("1", "-1"):
        (packages / "sign.csv").write_text(sign)
        results = study.run(data=saved(prices(), tmp_path / "prices.csv"), jobs=1)
        hashes.update(results.tables["target_tapes"]["sha256"])
    assert len(hashes) == 2


def test_a_rule_keeps_its_state_within_one_sequence_only():
    source = "calls = []\ndef decide(history):\n    calls.append(1)\n    return {'AAA': len(calls) / 1000}\n"
    protocol = small_protocol(
        strategies={"own": RULE}, schedule={"kind": "every_n", "sessions": 3}, switches=["every_offset"]
    )
    weights = weights_of(pipeline_on(protocol, walks(), {"rule.py": source}), "own")["AAA"]
    assert list(weights[:7] * 1000) == pytest.approx([1, 1, 1, 2, 2, 2, 3])


def test_a_traceback_starts_at_the_users_own_line():
    with pytest.raises(StrategyError, match=r"rule\.py, line 4\): KeyError") as error:
        first_decision(rule_of("history.close['ZZZ']"))
    assert """last):\n  File "rule.py", line 4, in decide\n    history.close['ZZZ']""" in str(error.value.__cause__)


@pytest.mark.skipif(sys.platform == "win32", reason="needs signals")
@pytest.mark.parametrize(
    ("deed", "told"), [("os._exit(0)", "exited with status 0"), ("os.kill(os.getpid(), 9)", "was ended by signal 9")]
)
def test_a_death_is_told(confinement, deed, told):
    with pytest.raises(StrategyError, match=rf"Strategy own on 2017-04-20 \(rule\.py\): its process {told}"):
        first_decision(rule_of(deed))


@pytest.mark.long
def test_a_crash_is_a_logged_failure_with_exit_4(tmp_path):
    study = make_study(tmp_path / "study", small_protocol(strategies={"own": RULE}), {"rule.py": rule_of("os.abort()")})
    done = cli("run", "--study", study.folder, "--data", saved(walks(), tmp_path / "prices.csv"), expect=4)
    assert 'rule.py", line 4 in decide' in done.stderr
    assert "its process" in events(study.folder, "failure")[0].reason
    assert_private(study)


@pytest.mark.long
@pytest.mark.parametrize("forks", sorted({False, launching.FORKS}))
def test_killing_the_runner_ends_the_process_and_removes_its_folder(tmp_path, forks):
    source = "import os, time\nprint(os.getpid(), os.getcwd())\ntime.sleep(60)\ndef decide(history): ...\n"
    study = make_study(tmp_path, small_protocol(strategies={"own": RULE}), {"rule.py": source}, freeze=False)
    script = (
        "from prereg.runner import Study; from prereg.strategies.user_code import launching\n"
        f"launching.FORKS = {forks}; Study().freeze()"
    )
    with subprocess.Popen(
        [sys.executable, "-c", script], cwd=study.folder, stderr=subprocess.PIPE, text=True
    ) as runner:
        pid, folder = runner.stderr.readline().strip().split(maxsplit=1)
        process = psutil.Process(int(pid))
        runner.kill()
    deadline = time.monotonic() + 20
    while Path(folder).parent.exists() and time.monotonic() < deadline:
        time.sleep(0.05)
    assert Path(folder).is_relative_to(Path(tempfile.gettempdir()).resolve()) and not Path(folder).parent.exists()
    while process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
        assert time.monotonic() < deadline
        time.sleep(0.05)


def test_rules_in_parallel_give_the_same_bytes():
    source = "def decide(history, n):\n    return {history.close.pct_change(n).iloc[-1].idxmax(): 1}\n"
    strategies = {f"own{n}": RULE | {"params": {"n": n}} for n in (5, 20, 60)}
    pipeline = pipeline_on(small_protocol(strategies=strategies), walks(), {"rule.py": source})
    serial = computed(pipeline)
    parallel = pipeline.compute(list(strategies), fit_here, Watcher(), jobs=2)
    assert list(parallel.tapes.items()) == list(serial.tapes.items()) and parallel.findings == serial.findings
    assert list(parallel.series.accounts) == list(serial.series.accounts)


def test_one_rules_failure_ends_the_others():
    source = "import time\ndef decide(history, hangs):\n    assert hangs\n    time.sleep(3600)\n"
    strategies = {"fails": RULE | {"params": {"hangs": False}}, "hangs": RULE | {"params": {"hangs": True}}}
    pipeline = pipeline_on(small_protocol(strategies=strategies), walks(), {"rule.py": source})
    with pytest.raises(StrategyError, match="Strategy fails"):
        pipeline.compute(list(strategies), fit_here, Watcher(), jobs=2)
