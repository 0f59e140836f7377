"""The flagship study against the original implementation's answers, and against the published ones."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest

from prereg.artifacts.audit.panel_files import read_tapes
from prereg.protocol.plan import Plan
from prereg.runner import Study
from prereg.runner.scaffold import template_files

from support import ROOT, SHARED, needs_shared
from support.fake_yahoo import FakeYahoo

PANELS = ("us_sector_etfs", "country_equity_etfs")
LEARNED = "learned_gbrt"
KEYS = ("panel", "strategy", "seed", "variant", "switch", "block_length")
BY_SEED = ("seed_variant_metrics", "engine_conformance", "target_tapes")
BY_FAMILY = ("family_summary", "contract_effects", "rank_reversals")


def on_real_prices(test):
    return needs_shared(pytest.mark.long(pytest.mark.xdist_group("etf")(test)))


def paired(results, source, name):
    """Their rows and ours, in the same order and with their columns."""
    theirs = pd.read_csv(SHARED / "answers" / source / f"{name}.csv", dtype={"seed": str})
    ours = results.tables[name].astype({"seed": str} if "seed" in theirs else {})
    keys = [key for key in KEYS if key in theirs]
    ours = ours[ours["panel"].isin(theirs["panel"])]
    assert len(ours) == len(theirs)
    return theirs, theirs[keys].merge(ours, on=keys, how="left", validate="1:1")[theirs.columns]


def assert_numbers_within(theirs, ours, tolerance):
    numbers = theirs.select_dtypes("number").columns
    assert len(theirs)
    np.testing.assert_allclose(ours[numbers], theirs[numbers], rtol=0, atol=tolerance)


@on_real_prices
@pytest.mark.parametrize("panel", PANELS)
def test_on_the_same_prices_every_number_of_every_equal_tape_matches(etf_run, panel):
    theirs, ours = paired(etf_run, panel, "target_tapes")
    unequal = theirs[theirs["sha256"] != ours["sha256"]]
    assert set(unequal["strategy"]) <= {LEARNED}
    for name in BY_SEED:
        theirs, ours = paired(etf_run, panel, name)
        equal = ~theirs["seed"].isin(unequal["seed"])
        assert_numbers_within(theirs[equal], ours[equal], 1e-9)
    for name in BY_FAMILY:
        theirs, ours = paired(etf_run, panel, name)
        equal = (theirs["strategy"] != LEARNED) | unequal.empty
        assert_numbers_within(theirs[equal], ours[equal], 1e-9)
    assert_numbers_within(*paired(etf_run, panel, "learned_fit_diagnostics"), 0)


@on_real_prices
@pytest.mark.parametrize("panel", PANELS)
def test_on_the_same_prices_the_trees_make_the_same_decisions(etf_run, panel):
    targets = pd.read_csv(SHARED / "answers" / panel / "targets.csv", dtype={"seed": str}, index_col=[0, 1, 2])
    agreements = {
        seed: np.isclose(targets.xs((name, seed), level=(0, 1)), tape.weights, rtol=0, atol=1e-12).all(axis=1).sum()
        for (name, seed, _), _, tape in read_tapes(etf_run.bundle.panels[panel])
        if name == LEARNED
    }
    assert len(agreements) == 5
    assert min(agreements.values()) >= 93


@on_real_prices
def test_the_rules_match_the_published_tapes_and_tables(etf_run):
    published = json.loads((SHARED / "answers/published/target_tape_hashes.json").read_bytes())
    theirs = {(tape["panel"], tape["strategy"]): tape["sha256"] for tape in published if tape["strategy"] != LEARNED}
    ours = etf_run.tables["target_tapes"].query("strategy != @LEARNED").set_index(["panel", "strategy"])["sha256"]
    assert len(theirs) == 6
    assert ours.to_dict() == theirs
    for name in ("seed_variant_metrics", "engine_conformance", "family_summary", "contract_effects"):
        theirs, ours = paired(etf_run, "published", name)
        rules = theirs["strategy"] != LEARNED
        assert_numbers_within(theirs[rules], ours[rules], 1e-5)


@on_real_prices
def test_ranks_match_the_published_ones_but_where_two_portfolios_are_the_same(etf_run):
    theirs, ours = paired(etf_run, "published", "rank_reversals")
    tied = theirs.eval("panel == 'us_sector_etfs' and variant == 'costed_comparator'")
    tied &= theirs["strategy"].isin(["ts_momentum", "cross_sectional_momentum"])
    assert_numbers_within(theirs[~tied], ours[~tied], 0)
    assert sorted(theirs[tied]["variant_rank"]) == sorted(ours[tied]["variant_rank"])


@on_real_prices
def test_the_trees_come_close_to_the_published_sharpe_ratios(etf_run):
    theirs, ours = paired(etf_run, "published", "family_summary")
    learned = theirs["strategy"] == LEARNED
    assert_numbers_within(theirs[learned][["cash_excess_sharpe"]], ours[learned], 0.02)


@on_real_prices
def test_the_provider_gives_the_same_numbers_as_the_files(etf_run, tmp_path):
    private = shutil.ignore_patterns("runs")
    study = Study(shutil.copytree(etf_run.path.parents[1], tmp_path / "study", ignore=private))
    files = [SHARED / f"data/etfs/{panel}.csv" for panel in PANELS]
    frames = [pd.read_csv(file, index_col=0, parse_dates=True, float_precision="round_trip") for file in files]
    yahoo = FakeYahoo(frames[0].join(frames[1].drop(columns="SHV")))
    results = study.run(session=yahoo.session)
    assert len(yahoo.fetched) == 21
    assert (etf_run.evidence, results.evidence) == ("deviated", "registered")
    for name in (*BY_SEED, *BY_FAMILY):
        pd.testing.assert_frame_equal(
            *(r.tables[name].drop(columns="evidence") for r in (results, etf_run)), check_exact=True
        )


def test_the_repository_is_that_study_frozen_and_never_run():
    verified = Study(ROOT).verify()
    template = template_files("etf-contracts")
    assert verified.current.files.keys() == template.keys()
    assert verified.current.files["PREREGISTRATION.md"] == template["PREREGISTRATION.md"]
    assert Plan.of(verified.current.files).protocol == Plan.of(template).protocol
    assert [moment.kind for moment in Study(ROOT).status().history] == ["freeze"]
