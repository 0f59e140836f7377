"""Where a fit runs, and whether it was cached, never changes a table."""

import json
import os
import subprocess
import sys
import time
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import NamedTuple

import psutil
import pytest

from prereg.analysis import grid_resampling
from prereg.runner import IntegrityError, StrategyError, UnavailableError, Watcher, reproduce
from prereg.runner.scaffold import template_files
from prereg.runner.workers import cluster
from prereg.runner.workers.local import LocalWorkers
from prereg.runner.workers.process import WorkerProcess
from prereg.strategies.interpreter import import_path

from support import changed, cli, make_study, saved, small_protocol, walks
from support.developing import ONE_FAILS, PRICES, SCORES, developing_study
from support.grids import MOMENTUM, SYMBOLS, grid_protocol, over

pytestmark = [pytest.mark.long, pytest.mark.xdist_group("workers")]

OWN_MODEL = """
import time
from sklearn.linear_model import Ridge
from strength import ALPHA

class Slow(Ridge):
    def fit(self, x, y):
        time.sleep(0.02)
        return super().fit(x, y)

def build(seed):
    return Slow(alpha=ALPHA + seed)
"""
FILES = {"model.py": OWN_MODEL, "strength.py": "ALPHA = 0.5\n"}
TREES = json.loads(template_files("etf-contracts")["protocol.json"])["strategies"]["learned_gbrt"]
TREES = changed(TREES, seeds=[1, 2], split__minimum_training_dates=6, model__params__n_estimators=10)
OWN = changed(TREES, model={"kind": "python", "file": "model.py", "function": "build", "params": {}})
PROTOCOL = small_protocol(
    strategies__trees=TREES,
    strategies__own=OWN,
    no_signal_null={"strategies": ["trend"], "draws": 40, "block_sessions": 5, "seed": 3},
)


def tables(results):
    return {path.name: path.read_bytes() for path in (results.path / "data/tables").iterdir()}


def cached_fits(results):
    return results.bundle.state.ledger.entries[-1].event.cached_fits


@pytest.fixture(scope="module")
def prices(tmp_path_factory):
    return saved(walks(), tmp_path_factory.mktemp("prices") / "prices.csv")


@pytest.fixture(scope="module")
def serial(tmp_path_factory, prices):
    return tables(make_study(tmp_path_factory.mktemp("serial"), PROTOCOL, FILES).run(data=prices, jobs=1))


class After(Watcher):
    """Does something once, part of the way through a task."""

    def __init__(self, task, done, action):
        self.task = task
        self.done = done
        self.action = action
        self.acted = False

    def progress(self, task, done, total):
        if self.task in task and done >= self.done and not self.acted:
            self.acted = True
            self.action()


def kill_local_workers():
    workers = [
        child for child in psutil.Process().children() if "prereg.runner.workers.child" in " ".join(child.cmdline())
    ]
    assert workers
    for worker in workers:
        worker.kill()


def test_two_jobs_give_the_same_bytes(tmp_path, prices, serial):
    assert tables(make_study(tmp_path, PROTOCOL, FILES).run(data=prices, jobs=2)) == serial


def test_new_processes_import_nothing_from_the_working_directory(tmp_path, prices):
    study = make_study(tmp_path / "study", small_protocol(strategies__own=OWN), FILES)
    for module in ("joblib", "signal", "multiprocessing"):
        (study.folder / f"{module}.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')", encoding="utf-8")
    assert cli("run", "--data", prices, "--jobs", 2, cwd=study.folder).stderr == ""
    assert not (tmp_path / "ran").exists()


def test_a_local_worker_may_be_killed(tmp_path, prices, serial):
    watcher = After("own", 40, kill_local_workers)
    assert tables(make_study(tmp_path, PROTOCOL, FILES, watcher=watcher).run(data=prices, jobs=2)) == serial
    assert watcher.acted


class Cluster(NamedTuple):
    address: str
    workers: list[subprocess.Popen]


@pytest.fixture(scope="module")
def dask(tmp_path_factory):
    """A scheduler and two workers on this machine."""
    folder = tmp_path_factory.mktemp("dask")
    command = str(Path(sys.executable).with_name("dask"))
    scheduler_file = str(folder / "scheduler.json")
    common = [
        "--scheduler-file",
        scheduler_file,
        "--host",
        "127.0.0.1",
        "--no-dashboard",
        "--dashboard-address",
        "127.0.0.1:0",
    ]
    worker = ["worker", *common, "--nthreads", "2", "--no-nanny"]
    processes = [
        subprocess.Popen([command, *arguments], cwd=folder, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        for arguments in (["scheduler", *common, "--port", "0"], worker, worker)
    ]
    try:
        with cluster.Client(scheduler_file=scheduler_file, timeout=120, set_as_default=False) as client:
            client.wait_for_workers(2, timeout=120)
            address = client.scheduler.address
        yield Cluster(address, workers=processes[1:])
    finally:
        for process in processes:
            process.kill()
            process.wait()


def test_a_cluster_gives_the_same_bytes(tmp_path, prices, serial, dask):
    assert tables(make_study(tmp_path, PROTOCOL, FILES).run(data=prices, scheduler=dask.address)) == serial


def test_a_grid_gives_the_same_bytes_in_other_processes_and_on_a_cluster(tmp_path, dask, monkeypatch):
    claims = {"most": over("most", margin=0.5), "any": over("any", metric="return", side="two_sided")}
    protocol = grid_protocol(changed(MOMENTUM, grid={"score": SCORES, "params.lookback": [21, 126]}), claims)
    prices = saved(walks(SYMBOLS), tmp_path / "prices.csv")

    def run(name, **where):
        return tables(make_study(tmp_path / name, protocol).run(data=prices, **where))

    def in_a_worker(self, function, tasks, modules):
        worker.load(partial, function)
        return [(key, worker.call(task)) for key, task in tasks][::-1]

    alone = run("alone", jobs=1)
    monkeypatch.setattr(grid_resampling, "_CELLS_IN_BATCH", 1)
    assert run("cluster", scheduler=dask.address) == alone
    monkeypatch.setattr(LocalWorkers, "map", in_a_worker)
    with closing(WorkerProcess({}, import_path())) as worker:
        assert run("worker", jobs=2) == alone


def test_a_cluster_gives_the_same_trials(tmp_path, dask):
    def kept(name, **where):
        trials = developing_study(tmp_path / name).develop(grid=ONE_FAILS, data=PRICES, **where)
        return [record.model_dump(exclude={"time"}) for record in trials.records]

    assert kept("cluster", scheduler=dask.address) == kept("alone", jobs=1)


def test_what_the_function_holds_travels_to_each_cluster_worker_once(dask):
    def note_visit(visits, task):
        time.sleep(0.05)
        visits.append(task)
        return os.getpid(), visits[0]

    with closing(cluster.ClusterWorkers(dask.address, {})) as workers:
        outcomes = dict(workers.map(partial(note_visit, []), enumerate(range(60)), ()))
    assert len(outcomes) == 60
    # Each copy of the list has one first visit, so there are as many distinct outcomes as copies.
    copies = set(outcomes.values())
    assert len(copies) == len({pid for pid, _ in copies}) == 2


def test_a_failure_on_the_cluster_names_the_users_line(tmp_path, prices, dask):
    strength = "class Broken:\n    def __add__(self, seed): return 1 / 0\nALPHA = Broken()\n"
    study = make_study(tmp_path, small_protocol(strategies__own=OWN), FILES | {"strength.py": strength})
    with pytest.raises(StrategyError, match=r"Strategy own on 20.*strength\.py, line 2.*ZeroDivisionError"):
        study.run(data=prices, scheduler=dask.address)


def test_workers_with_other_versions_are_refused(dask):
    with pytest.raises(IntegrityError, match=r"numpy .* in place of 0\.1"):
        cluster.ClusterWorkers(dask.address, {"numpy": "0.1"})


def test_a_cluster_worker_may_be_killed(tmp_path, prices, serial, dask):
    watcher = After("own", 20, dask.workers[0].kill)
    study = make_study(tmp_path, PROTOCOL, FILES, watcher=watcher)
    assert tables(study.run(data=prices, scheduler=dask.address)) == serial
    assert dask.workers[0].poll() is not None


def test_a_scheduler_that_is_not_there_is_an_outage_and_no_attempt(tmp_path, prices, monkeypatch):
    monkeypatch.setattr(cluster, "_CONNECT_SECONDS", 0.5)
    study = make_study(tmp_path)
    with pytest.raises(UnavailableError, match="No Dask scheduler"):
        study.run(data=prices, scheduler="tcp://127.0.0.1:1")
    assert [moment.kind for moment in study.status().history] == ["freeze"]


def test_fits_are_reused_until_what_they_depend_on_changes(tmp_path, prices):
    study = make_study(
        tmp_path, small_protocol(strategies={"own": changed(OWN, seeds=[1], split__refit_every_dates=9)}), FILES
    )
    first, again = (study.run(data=prices, jobs=1) for _ in range(2))
    assert (cached_fits(first), cached_fits(again)) == (0, 4)
    assert tables(again) == tables(first)
    for settings, reused in (
        ({"execution.cost_bps": 2}, 4),
        ({"strategies.own.portfolio.count": 1}, 4),
        ({"strategies.own.seeds": [1, 5]}, 4),
        ({"strategies.own.label.sessions": 20}, 0),
        ({"strategies.own.features.0": "diff(log(close), 6)"}, 0),
    ):
        assert cached_fits(study.explore(settings, data=prices, jobs=1)) == reused
    (tmp_path / "strength.py").write_text("ALPHA = 0.6\n", encoding="utf-8")
    study.amend("Another penalty.")
    assert cached_fits(study.run(data=prices, jobs=1)) == 0


def test_an_edited_cache_is_not_believed(tmp_path, prices):
    study = make_study(tmp_path, small_protocol(strategies={"trees": changed(TREES, split__refit_every_dates=9)}))
    first = study.run(data=prices, jobs=1)
    for batch in (tmp_path / ".prereg/fits").iterdir():
        batch.write_bytes(batch.read_bytes().replace(b"-0.", b"0."))
    again = study.run(data=prices, jobs=1)
    assert (cached_fits(again), tables(again)) == (0, tables(first))


def test_an_interrupted_run_resumes_and_a_reproduction_fits_afresh(tmp_path, prices, serial):
    def interrupt():
        raise KeyboardInterrupt

    study = make_study(tmp_path, PROTOCOL, FILES, watcher=After("own", 10, interrupt))
    with pytest.raises(KeyboardInterrupt):
        study.run(data=prices, jobs=1)
    resumed = study.run(data=prices, jobs=1)
    assert cached_fits(resumed) >= 72 + 9
    assert tables(resumed) == serial
    fitting = After("trees", 1, lambda: None)
    assert reproduce(resumed.path, data=prices, jobs=1, watcher=fitting).panels[0].accounts.grade == "identical"
    assert fitting.acted
