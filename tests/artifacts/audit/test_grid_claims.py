"""An audit says what it cannot check of a grid, and a reproduction checks it."""

from dataclasses import replace

import pytest

from prereg.runner import audit, export, reproduce

from support import make_study, saved, walks
from support.forgery import on_disk, rebuilt
from support.grids import SYMBOLS, grid_protocol


@pytest.fixture(scope="module")
def prices(tmp_path_factory):
    return saved(walks(SYMBOLS), tmp_path_factory.mktemp("prices") / "prices.csv")


@pytest.fixture(scope="module")
def results(tmp_path_factory, prices):
    return make_study(tmp_path_factory.mktemp("study"), grid_protocol()).run(data=prices, jobs=1)


def claim_of(path, name):
    return next(claim for claim in audit(path).claims if claim.name == name)


def hide_the_first(analysis):
    grid = analysis.series.grids["mom"]
    returns = grid.net_returns.copy()
    returns[0] = 0
    analysis.series.grids["mom"] = replace(grid, net_returns=returns, failures={1: "It raised an error."})


def test_a_forged_failure_is_not_verified_and_does_not_reproduce(results, prices, tmp_path):
    forged = on_disk(rebuilt(results.bundle, hide_the_first), tmp_path / "forged")
    series = claim_of(forged, "series")
    assert series.status == "not established"
    assert "only the primary specification has a tape" in series.details[0]
    (panel,) = reproduce(forged, data=prices, jobs=1).panels
    assert panel.decisions.grade == "different"


def test_a_publishable_export_does_not_vouch_for_a_grids_summary(results, tmp_path):
    export(tmp_path / "public.zip", bundle=results.path)
    assert "leaves out a grid's tables" in claim_of(tmp_path / "public.zip", "tables").details[-1]
