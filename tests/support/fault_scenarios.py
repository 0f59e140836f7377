"""Every command that writes, each with a study that is ready for it. `support.faults` makes them meet faults.

A scenario is a function of an empty folder. It puts a study in `study` there, beside any file that the command reads.
The command writes any file of its own to `output`, also beside the study.
"""

import os
import shutil
from collections.abc import Callable
from datetime import date
from functools import partial
from typing import NamedTuple

import pandas as pd

from prereg.protocol.ledger.storage import Clock, utc_now
from prereg.runner import Study, audit, export, reproduce

from support import make_study, saved, small_protocol, walks
from support.clocks import SECRET
from support.developing import LOOKBACK, developing_study
from support.forgery import HYPOTHESES
from support.grids import SYMBOLS, grid_protocol, over
from support.lifecycle import HELPER, OWN, RULE, edit, events, own_study
from support.live import LIVE, Life
from support.looking import look, rising_life


class Scenario(NamedTuple):
    """Both functions take a copy of the study."""

    command: Callable[[Study], object]
    outcome: Callable[[Study], object]
    """What the command has left. A command that met a fault and was repeated must leave the same."""
    only_once: bool = False
    """Whether the command is refused once it has taken effect."""
    clock: Clock = utc_now


def freeze(folder):
    own_study(folder / "study", freeze=False)
    return Scenario(Study.freeze, partial(_tables_of_a_run, prices=_prices(folder)), only_once=True)


def amend(folder):
    edit(own_study(folder / "study"), title="Amended")
    outcome = partial(_tables_of_a_run, prices=_prices(folder))
    return Scenario(lambda study: study.amend("Why"), outcome, only_once=True)


def run(folder):
    own_study(folder / "study")
    return Scenario(partial(Study.run, data=_prices(folder), jobs=1), _latest_returns)


def run_with_cached_tapes(folder):
    prices = _prices(folder)
    own_study(folder / "study").run(data=prices, jobs=1)

    def outcome(study):
        assert events(study.folder, "result")[-1].cached_tapes
        return _latest_returns(study)

    return Scenario(partial(Study.run, data=prices, jobs=1), outcome)


def run_of_a_grid(folder):
    make_study(folder / "study", grid_protocol(hypotheses={"most": over("most")}, data__end="2017-12-29", switches=[]))
    return Scenario(partial(Study.run, data=saved(walks(SYMBOLS), folder / "prices.csv"), jobs=1), _latest_returns)


def run_that_restores_a_bundle(folder):
    prices = _prices(folder)
    shutil.rmtree(_finished_study(folder, prices).folder / "runs")

    def outcome(study):
        exported = export(_output(study, ".zip"), study=study.folder)
        return exported.evidence, exported.runs

    return Scenario(partial(Study.run, data=prices, jobs=1), outcome)


def rehearse(folder):
    make_study(folder / "study", _plain_protocol(), freeze=False)

    def outcome(study):
        (power,) = {each.rehearsal for each in study.freeze().power}
        assert (study.folder / "runs" / power).is_dir()
        return [each.smallest_detectable_effect for each in study.verify().current.lock.power]

    return Scenario(partial(Study.rehearse, markets=2, jobs=1), outcome)


def develop(folder):
    developing_study(folder / "study")
    return Scenario(partial(Study.develop, grid={LOOKBACK: [5, 10]}, data=_prices(folder), jobs=1), _trials)


def develop_own_code_with_a_bundle(folder):
    _study_of_own_code(folder)
    return Scenario(partial(Study.develop, data=_prices(folder), bundle=True, jobs=1), _trials)


def develop_in_a_clone(folder):
    """The trials that Git brought get their private copies."""
    prices = _prices(folder)
    developing_study(folder / "study").develop(data=prices, jobs=1)
    shutil.rmtree(folder / "study/.prereg")
    return Scenario(partial(Study.develop, settings={LOOKBACK: 5}, data=prices, jobs=1), _trials)


def adopt(folder):
    """Three drafts that were never tried are replaced."""
    study = _study_of_own_code(folder)
    study.develop(data=_prices(folder), jobs=1)
    edit(study, execution__cost_bps=1)
    (study.folder / "rule.py").write_bytes(b"# A draft of the rule.\n")
    (study.folder / "helper.py").write_bytes(b"# A draft of its helper.\n")

    def outcome(study):
        return [(study.folder / name).read_bytes() for name in ("protocol.json", "rule.py", "helper.py")]

    return Scenario(lambda study: study.adopt(1), outcome)


def freeze_of_trials(folder):
    developing_study(folder / "study").develop(grid={LOOKBACK: [5, 20]}, data=_prices(folder), jobs=1)
    return Scenario(Study.freeze, lambda study: study.verify() and events(study.folder)[0].seal, only_once=True)


def decide_on_given_weights(folder):
    life = Life(folder / "study", strategies={"trend": LIVE}).at("2019-01-31")
    weights = folder / "weights.csv"
    weights.write_bytes(b"symbol,weight\nAAA,0.25\nCCC,0.5\n")
    return _deciding(life, weights=weights)


def decide_before_a_closure(folder):
    life = Life(folder / "study").at("2019-01-31")
    life.prices = life.prices.drop(pd.Timestamp("2019-01-31"))
    return _deciding(life, shut=[date(2019, 1, 31)])


def interim(folder):
    life = _decided_once(folder, strategies={"trend": LIVE}, weights={"AAA": 1})
    return _looking(life, secret=SECRET)


def interim_with_a_lost_secret(folder):
    return _looking(_decided_once(folder), lost_secret=True)


def export_to_date(folder):
    life = _decided_once(folder)
    look(life)
    return _exporting(".zip", to_date=True)._replace(clock=life.clock)


def export_of_the_paper(folder):
    _finished_study(folder, _prices(folder))
    return _exporting("")


def export_of_the_plan(folder):
    make_study(folder / "study", _plain_protocol())
    return _exporting(".tex")


def reproduce_with_a_report(folder):
    prices = _prices(folder)
    bundle = export(folder / "bundle.zip", study=_finished_study(folder, prices).folder).path

    def command(study):
        reproduce(bundle, data=prices, report=_output(study, ".html"), jobs=1)

    return Scenario(command, lambda study: _output(study, ".html").read_bytes(), only_once=True)


SCENARIOS = (
    freeze,
    amend,
    run,
    run_with_cached_tapes,
    run_of_a_grid,
    run_that_restores_a_bundle,
    rehearse,
    develop,
    develop_own_code_with_a_bundle,
    develop_in_a_clone,
    adopt,
    freeze_of_trials,
    decide_on_given_weights,
    decide_before_a_closure,
    interim,
    interim_with_a_lost_secret,
    export_to_date,
    export_of_the_paper,
    export_of_the_plan,
    reproduce_with_a_report,
)


def _prices(folder):
    return saved(walks(), folder / "prices.csv")


def _output(study, suffix):
    return study.folder.with_name(f"output{suffix}")


def _plain_protocol():
    return small_protocol(**HYPOTHESES, data__end="2017-12-29", switches=[])


def _finished_study(folder, prices):
    study = make_study(folder / "study", _plain_protocol())
    study.run(data=prices, jobs=1)
    return study


def _study_of_own_code(folder):
    return developing_study(folder / "study", {"rule.py": RULE, "helper.py": HELPER}, strategies={"own": OWN})


def _tables_of_a_run(study, prices):
    return study.run(data=prices, jobs=1).summary.to_csv()


def _latest_returns(study):
    """The daily series of the last run that finished."""
    bundle = study.folder / "runs" / events(study.folder, "result")[-1].run
    return _files_at(bundle / "data/panels/main/series")


def _files_at(path):
    """The content of a file, or of each file in a folder."""
    files = [path, *path.rglob("*")]
    return {file.relative_to(path): file.read_bytes() for file in files if file.is_file()}


def _trials(study):
    trials = study.trials()
    return trials.missing, [(record.id, record.failed) for record in trials.records], trials.returns.to_csv()


def _decided_once(folder, weights=None, **changes):
    life = rising_life(folder / "study", switches=[], **changes)
    life.at("2019-01-31").decide(weights=weights)
    return life.at("2019-02-15")


def _closing_prices(life):
    """A file of the prices so far, which was saved just now by the study's clock."""
    path = saved(life.download(), life.study.folder.with_name("prices.csv"))
    os.utime(path, (life.clock().timestamp(),) * 2)
    return path


def _deciding(life, **options):
    command = partial(Study.decide, data=_closing_prices(life), secret=SECRET, jobs=1, **options)

    def outcome(study):
        assert len(events(study.folder, "commitment")) == 1
        return [(each.session, each.is_new, each.weights) for each in command(study).decisions]

    return Scenario(command, outcome, clock=life.clock)


def _looking(life, **options):
    def outcome(study):
        assert audit(export(_output(study, ".zip"), study=study.folder, to_date=True).path).consistent
        return _latest_returns(study)

    return Scenario(partial(Study.interim, data=_closing_prices(life), jobs=1, **options), outcome, clock=life.clock)


def _exporting(suffix, **options):
    def command(study):
        export(_output(study, suffix), study=study.folder, **options)

    return Scenario(command, lambda study: _files_at(_output(study, suffix)), only_once=True)
