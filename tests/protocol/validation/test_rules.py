"""A new validation rule applies at a freeze and to what an amendment changes, and never to what is stored."""

import pytest

from prereg.artifacts import methods
from prereg.protocol.releases import RELEASES
from prereg.protocol.validation import rules
from prereg.runner import ProtocolError, audit

from support import make_study, saved, small_protocol, walks
from support.forgery import audited, said
from support.lifecycle import edit


def few_draws(protocol):
    if protocol.uncertainty.draws < 1000:
        yield "uncertainty.draws: expected at least 1000"


def few_draws_for_the_cost(protocol):
    if protocol.execution.cost_bps < 5:
        yield "switches: a low cost needs a switch"


@pytest.fixture
def study(tmp_path, monkeypatch):
    """Frozen with 200 draws, before there was a rule against that."""
    frozen = make_study(tmp_path / "study", small_protocol(switches=[]))
    monkeypatch.setitem(RELEASES, "9.0", methods.current_methods())
    since = rules.latest_version() + 1
    new = [rules.Rule(check, since=since, stage=1) for check in (few_draws, few_draws_for_the_cost)]
    monkeypatch.setattr(rules, "RULES", [*rules.RULES, *new])
    return frozen


def test_a_new_study_is_refused(study, tmp_path):
    with pytest.raises(ProtocolError, match="at least 1000"):
        make_study(tmp_path / "new")


def test_the_frozen_study_rehearses_runs_explores_and_is_amended_elsewhere(study, tmp_path):
    prices = saved(walks(), tmp_path / "prices.csv")
    edit(study, execution__cost_bps=10, uncertainty__seed=2)
    study.amend("Cheaper.")
    explored = study.explore({"execution.cost_bps": 20}, data=prices, jobs=1)
    for results in (study.rehearse(jobs=1, markets=2), study.run(data=prices, jobs=1), explored):
        assert audit(results.path).headline == "internally consistent"


@pytest.mark.parametrize(
    ("change", "fault"), [({"uncertainty__draws": 300}, "at least 1000"), ({"execution__cost_bps": 1}, "a low cost")]
)
def test_a_change_that_touches_or_causes_a_fault_is_refused(study, change, fault):
    with pytest.raises(ProtocolError, match=fault):
        study.explore({path.replace("__", "."): value for path, value in change.items()})
    edit(study, **change)
    with pytest.raises(ProtocolError, match=fault):
        study.amend("Worse.")


def test_an_audit_holds_a_freeze_to_the_rules_of_its_day(study, tmp_path, monkeypatch):
    with monkeypatch.context() as forger:
        forger.setattr(rules, "faults", lambda *_, **__: [])
        results = make_study(tmp_path / "forged").run(data=saved(walks(), tmp_path / "prices.csv"), jobs=1)
    assert "uncertainty.draws: expected at least 1000" in said(audited(results.bundle))
