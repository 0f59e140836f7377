"""What the report's first screen says: its three cards and its cautions."""

import pytest

from support import changed, make_study, reports, saved, small_protocol, walks
from support.local_tsa import LocalAuthority, needs_openssl
from support.reports import STUDIES, Page

pytestmark = pytest.mark.xdist_group("reports")
RETROSPECTIVE = "All of this data existed before the plan was frozen"


@pytest.mark.parametrize(
    ("name", "said", "unsaid"),
    [
        ("one_panel", ["1 contradicted", "Nothing The ledger records no"], ["Pending", "Not binding"]),
        ("one_panel", ["Retrospective", RETROSPECTIVE], ["Prospective"]),
        ("two_panels", ["That outside used only the past is not established", "no verdict"], ["Not causal"]),
        ("pending", ["2 pending", "No registered run has finished for other"], ["inconclusive"]),
        ("all_excluded", ["A frozen rule excluded everything", "all on main"], ["Sharpe ratio of"]),
        ("explored", ["do not bind", "execution.cost_bps, 13 \u2192 5", "1 finished run"], ["Not binding"]),
        ("hostile", ["This is a later run", "Amended (after results)", "Suspect prices"], ["Pending"]),
        ("hostile", ["version 1 of 2", "at a cost of 13 bp", "No timestamp vouches"], ["at a cost of 5 bp"]),
        ("partly_prospective", ["261 prospective sessions and 521 retrospective"], [RETROSPECTIVE]),
        ("rehearsal", ["its results do not count", "needs a true effect of"], ["Frozen 2"]),
        ("rehearsal", ["No session here is from a market"], ["Retrospective"]),
        ("no_signal_null", ["nobody could have traded mean_rule_kfold", "leaving out k-fold"], ["made elsewhere"]),
    ],
)
def test_the_first_screen_says_how_the_run_stands(name, said, unsaid):
    header = Page.of(STUDIES[name]())["header"]
    assert [words for words in said if words not in header] == []
    assert [words for words in unsaid if words in header] == []


def test_cached_fits_and_the_leakage_check_are_reported(tmp_path):
    model = changed(
        reports.template_protocol("etf-contracts")["strategies"]["learned_gbrt"],
        seeds=[1],
        features=["change(close, 5)"],
        model__params__n_estimators=2,
        split__minimum_training_dates=12,
        split__refit_every_dates=12,
    )
    study = make_study(tmp_path / "study", small_protocol(strategies={"model": model}))
    data = saved(walks(), tmp_path / "prices.csv")
    first = study.run(data=data, jobs=1)
    second = study.run(data=data, jobs=1)
    assert "cache" not in Page.of(first)["header"]
    assert "3 fits came from the author's cache" in Page.of(second)["header"]
    assert "1 expression and 1 label were recomputed" in Page.of(first)["data"]
    assert "not binding" in (second.path / "data/figures/main.baseline-sharpe.svg").read_text(encoding="utf-8")


@needs_openssl
@pytest.mark.parametrize("early", [True, False])
def test_a_timestamp_counts_only_if_it_came_before_the_prices(tmp_path, early):
    study = make_study(tmp_path / "study")
    data = saved(walks(), tmp_path / "prices.csv")
    if not early:
        study.run(data=data, jobs=1)
    with LocalAuthority(tmp_path) as authority:
        study.stamp(authority.url)
    header = Page.of(study.run(data=data, jobs=1))["header"]
    assert ("timestamped before the ledger's first prices" in header) == early
    assert ("timestamped only after prices had been read" in header) != early


def test_a_verdict_keeps_the_weaker_label_of_another_panels_run(tmp_path):
    protocol = small_protocol(
        **reports.ONE_HYPOTHESIS,
        panels__other=reports.panel_of("AAA", "BBB"),
        hypotheses__there=reports.BEATS_CASH | {"panel": "other"},
    )
    study = make_study(tmp_path / "study", protocol)
    first_prices = saved(walks(), tmp_path / "first.csv")
    other_prices = saved(walks(seed=1), tmp_path / "second.csv")
    # The exploration fixes the other panel's prices, so its run on different ones is deviated.
    study.explore({"execution.cost_bps": 5}, "other", data=first_prices, jobs=1)
    study.run("other", data=other_prices, jobs=1)

    page = Page.of(study.run("main", data=first_prices, jobs=1))
    assert "Evidence: registered" in page["header"]
    assert "another run, which is deviated" in page["header"]
    assert "The results of other are in another bundle" in page["header"]
    assert "Evidence: deviated" in page["hypotheses"]
