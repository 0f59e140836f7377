"""What an author cannot keep from standing beside a verdict, and that a plain study is spared all of it."""

import re

import numpy as np
import pytest

from prereg.artifacts import methods
from prereg.protocol import freezing
from prereg.protocol.errors import ProtocolError
from prereg.protocol.releases import RELEASES
from prereg.runner import audit, export

from support import cli, make_study, saved, small_protocol, walks
from support.forgery import audited, events, said, with_ledger
from support.lifecycle import Calendar, edit
from support.reports import BEATS_CASH, ONE_HYPOTHESIS, Page, panel_of

CAUTIONS = ("Survivors only", "Chosen later", "Datasets", "ddendum")
CONTEXT = {"panels__main__context": {"mood": {"symbol": "MOOD", "lag_sessions": 0}}}
MOODY = {"kind": "expression", "score": "change(close, 20) * change(mood.close, 5)"}
TOP = {"kind": "top", "count": 1, "above": None}


def protocol(**changes):
    return small_protocol(**(ONE_HYPOTHESIS | {"switches": []} | changes))


@pytest.fixture(scope="module")
def prices(tmp_path_factory):
    return saved(walks(), tmp_path_factory.mktemp("prices") / "prices.csv")


def first_screen(results):
    assert audit(results.path).headline == "internally consistent"
    return Page.of(results)["header"]


def amend(study, **changes):
    edit(study, **changes)
    return study.amend("On reflection.")


def test_a_plain_study_has_a_short_first_screen(tmp_path, prices):
    header = first_screen(make_study(tmp_path, protocol()).run(data=prices, jobs=1))
    assert [words for words in CAUTIONS if words in header] == []
    assert "Not pinned at the freeze: prices.csv." in header
    assert len(header.split()) < 200


def test_a_verdict_says_what_it_was_tested_against(tmp_path, prices):
    study = make_study(tmp_path, protocol(hypotheses__beats_cash__against=-5))
    assert re.search(r"1 family. Tested: .* of trend .* \N{MINUS SIGN}5", first_screen(study.run(data=prices, jobs=1)))


def test_a_membership_table_is_named(tmp_path, prices):
    ragged = {"data__alignment": "ragged", "data__delisting_return": 0}
    table = {"winners.csv": "symbol,added,removed\nAAA,,2018-01-02\nBBB,2018-01-02,\nCCC,,\n"}
    plan = protocol(panels__main__membership={"file": "winners.csv", "renames": {}}, **ragged)
    header = first_screen(make_study(tmp_path, plan, table).run(data=prices, jobs=1))
    assert "The universe follows winners.csv. The runner cannot check" in header


class TestSurvivors:
    SYMBOLS = tuple(f"S{number}" for number in range(199))

    def header(self, tmp_path, closes, **changes):
        ragged = {"data__alignment": "ragged", "data__delisting_return": 0}
        study = make_study(tmp_path / "study", protocol(panels__main=panel_of(*self.SYMBOLS), **ragged, **changes))
        data = None if closes is None else saved(closes, tmp_path / "prices.csv")
        return first_screen(study.run(data=data, jobs=1))

    @pytest.mark.long
    def test_a_large_panel_that_no_asset_leaves_is_named(self, tmp_path):
        closes = walks(self.SYMBOLS)
        closes.iloc[:700, 0] = np.nan  # It lists late.
        closes.iloc[-1:, 1] = np.nan  # Its exchange is shut on the last day.
        caution = "No asset ever leaves the prices of main (199 assets)"
        assert caution in self.header(tmp_path, closes)
        (bundle,) = (tmp_path / "study/runs").iterdir()
        assert caution in (bundle / "data/README.md").read_text()
        assert caution in cli("audit", bundle).stdout.splitlines()[1]

    def test_one_with_a_delisting_is_not(self, tmp_path):
        closes = walks(self.SYMBOLS)
        closes.iloc[900:, 0] = np.nan
        assert "Survivors only" not in self.header(tmp_path, closes)

    def test_nor_is_a_generated_one(self, tmp_path):
        source = {"kind": "random_walk", "seed": 1, "daily_volatility": 0.01}
        assert "Survivors only" not in self.header(tmp_path, None, data__source=source)


class TestPins:
    def study(self, folder, **changes):
        files = {"all.csv": walks(("AAA", "BBB", "CCC", "MOOD")).to_csv()}
        return make_study(folder, protocol(**CONTEXT, strategies__trend=MOODY | {"portfolio": TOP}, **changes), files)

    def test_a_context_series_that_was_supplied_later_is_named(self, tmp_path):
        header = first_screen(self.study(tmp_path).run(data=tmp_path / "all.csv", jobs=1))
        assert "Not pinned at the freeze: all.csv." in header
        assert "The freeze did not fix the values of the context series mood." in header

    def test_a_pinned_one_is_still_taken_on_trust(self, tmp_path):
        header = first_screen(self.study(tmp_path, data__source__pinned=["all.csv"]).run(jobs=1))
        assert "Pinned at the freeze: all.csv." in header
        assert "Chosen" not in header
        assert "The runner cannot check that each value was known" in header

    def test_a_pin_that_was_added_after_the_data_does_not_count(self, tmp_path):
        study = self.study(tmp_path)
        study.run(data=tmp_path / "all.csv", jobs=1)
        amend(study, data__source__pinned=["all.csv"])
        header = first_screen(study.run(jobs=1))
        assert "Not pinned at the freeze: all.csv." in header
        assert "Pinned" not in header


class TestLookAhead:
    def study(self, folder, freeze=True, **claim):
        changes = {
            "switches": ["same_close", "signal_close", "zero_cost"],
            "strategies__slow": {"kind": "ts_momentum", "lookback_sessions": 120},
            "hypotheses__beats_cash": BEATS_CASH | claim,
        }
        return make_study(folder, protocol(**changes), freeze=freeze)

    @pytest.mark.parametrize(
        ("subject", "against"),
        [
            ("trend:same_close", "buy_and_hold"),
            ("trend:signal_close", "cash"),
            ("trend:same_close", "slow"),
            ("trend:same_close", "slow:same_close"),
            ("trend:same_close", "trend:zero_cost"),
            ("slow", "trend:same_close"),
        ],
    )
    def test_it_is_refused_against_anything_but_its_baseline(self, tmp_path, subject, against):
        with pytest.raises(ProtocolError, match=r"hypotheses\.beats_cash: trend:s\w+_close looks ahead"):
            self.study(tmp_path, subject=subject, against=against)

    def test_so_are_survivors(self, tmp_path):
        changes = {
            "switches": ["survivors"],
            "data__alignment": "ragged",
            "data__delisting_return": 0,
            "panels__main__membership": {"file": "members.csv", "renames": {}},
            "hypotheses__beats_cash__subject": "trend:survivors",
        }
        members = "symbol,added,removed\nAAA,2015-01-01,\nBBB,2015-01-01,\nCCC,2015-01-01,2018-01-01\n"
        with pytest.raises(ProtocolError, match="trend:survivors looks ahead"):
            make_study(tmp_path, protocol(**changes), {"members.csv": members})

    @pytest.mark.parametrize(
        ("subject", "against"),
        [("trend:same_close", "trend"), ("trend:baseline", "trend:signal_close"), ("trend:zero_cost", 0)],
    )
    def test_a_bias_may_be_measured(self, tmp_path, subject, against):
        assert self.study(tmp_path, subject=subject, against=against).status().state == "frozen"

    def test_an_amendment_cannot_bring_it_in(self, tmp_path):
        study = self.study(tmp_path, subject="trend:same_close", against="trend")
        with pytest.raises(ProtocolError, match="looks ahead"):
            amend(study, hypotheses__beats_cash__against="cash")


class TestWording:
    def test_the_words_from_before_the_data_stand_and_later_ones_are_an_addendum(self, tmp_path, prices):
        study = make_study(tmp_path / "study", protocol(hypotheses__beats_cash__statement="A draft."))
        amend(study, hypotheses__beats_cash__statement="Trend wins.", disclosure__already_seen="One chart.")
        study.run(data=prices, jobs=1)
        amend(study, hypotheses__beats_cash__statement="Trend may win.")
        amend(study, hypotheses__beats_cash__statement="Trend loses.", disclosure__already_seen="Not a thing.")

        (row,) = study.status().verdicts
        assert (row["statement"], row["addendum"], row["evidence"]) == ("Trend wins.", "Trend loses.", "registered")
        shown = cli("status", "--study", study.folder).stdout
        assert 'registered as "Trend wins."; addendum, after the data: "Trend loses."' in shown

        results = study.run(data=prices, jobs=1)
        header = first_screen(results)
        assert "Registered as Trend wins." in header
        assert "Declared: no trials outside the ledger. Already seen: One chart. Addendum, after the data:" in header
        page = Page.of(results)
        assert "beats_cash Trend wins." in page["hypotheses"]
        assert "Addendum, after the data: Trend loses." in page["hypotheses"]
        assert "Already seen One chart. Addendum, after the data Not a thing." in page["plan"]

        export(tmp_path / "paper", study=study.folder)
        values = (tmp_path / "paper/values/hypotheses.tex").read_text()
        assert r"\preregcell{statement}{}{Trend wins.}" in values
        assert r"\preregcell{addendum}{}{Trend loses.}" in values

        registration = export(tmp_path / "plan.md", study=study.folder).path.read_text()
        assert "“Trend wins.” Addendum, after the data: “Trend loses.”" in registration
        assert "Already seen: “One chart.”\n\nAddendum, after the data: “Not a thing.”" in registration

    def test_words_that_were_first_given_after_the_data_are_no_statement(self, tmp_path, prices):
        study = make_study(tmp_path, protocol())
        study.run(data=prices, jobs=1)
        amend(study, hypotheses__beats_cash__statement="As expected.")
        (row,) = study.status().verdicts
        assert (row["statement"], row["addendum"]) == ("", "As expected.")

    def test_a_redesigned_hypothesis_has_words_of_its_own(self, tmp_path, prices):
        study = make_study(tmp_path, protocol(hypotheses__beats_cash__statement="Trend wins."))
        study.run(data=prices, jobs=1)
        amend(study, hypotheses__beats_cash__statement="Trend loses.", hypotheses__beats_cash__side="less")
        found = {row["side"]: (row["statement"], row["addendum"]) for row in study.status().verdicts}
        assert found == {"greater": ("Trend wins.", ""), "less": ("Trend loses.", "")}


class TestForwardStudies:
    def amended(self, folder, frozen_on, amended_on, changes, **first):
        calendar = Calendar(frozen_on)
        study = make_study(folder, protocol(data__evaluation_start="2019-01-02", **first), clock=calendar)
        calendar.day = amended_on
        amend(study, **changes)
        calendar.day = "2020-01-02"
        return study

    def test_shortening_one_five_months_in_is_deviated(self, tmp_path, prices):
        study = self.amended(tmp_path, "2018-12-31", "2019-06-03", {"data__end": "2019-05-31"})
        assert [each.timing for each in study.status().deviations] == ["after data"]
        results = study.run(data=prices, jobs=1)
        assert results.evidence == "deviated"
        header = first_screen(results)
        assert "From 2019-01-02 to 2019-12-31" in header
        assert "Amended (after data): data.end" in header

        def deny(entries):
            events(entries, "amendment")[0]["after_prospective_sessions"] = False

        assert "misstates whether prospective sessions had passed" in said(audited(with_ledger(results.bundle, deny)))

    @pytest.mark.parametrize(
        ("frozen_on", "amended_on", "timing"),
        [
            ("2018-06-01", "2019-01-01", "before data"),
            ("2018-06-01", "2019-01-02", "after data"),
            ("2019-03-04", "2019-03-04", "before data"),
            ("2019-03-04", "2019-03-05", "after data"),
            ("2019-12-30", "2020-01-01", "after data"),
            ("2019-12-31", "2020-01-01", "before data"),
        ],
    )
    def test_data_begin_with_the_first_prospective_day(self, tmp_path, frozen_on, amended_on, timing):
        study = self.amended(tmp_path, frozen_on, amended_on, {"execution__cost_bps": 5})
        assert [each.timing for each in study.status().deviations] == [timing]

    def test_rewording_one_keeps_its_label_and_its_first_words(self, tmp_path, prices):
        study = self.amended(tmp_path, "2018-12-31", "2019-06-03", {"hypotheses__beats_cash__statement": "Hm."})
        results = study.run(data=prices, jobs=1)
        assert results.evidence == "registered"
        assert "Words from after the data are an addendum" in first_screen(results)

    def test_what_an_earlier_release_recorded_stands_and_an_audit_doubts_it(self, tmp_path, prices, monkeypatch):
        with monkeypatch.context() as earlier:
            earlier.setattr(methods, "LABELS_VERSION", 1)
            earlier.setattr(freezing, "prospective_sessions_passed", lambda *_: False)
            monkeypatch.setitem(RELEASES, "0.1.9", methods.current_methods())
            study = self.amended(tmp_path, "2018-12-31", "2019-06-03", {"data__end": "2019-05-31"})
        assert [each.timing for each in study.status().deviations] == ["before data"]
        found = audit(study.run(data=prices, jobs=1).path)
        assert (found.bundle.evidence, found.headline) == ("registered", "partly checked")

    def test_generated_prices_are_never_prospective(self, tmp_path):
        source = {"kind": "random_walk", "seed": 1, "daily_volatility": 0.01}
        study = self.amended(tmp_path, "2018-12-31", "2019-06-03", {"data__end": "2019-09-30"}, data__source=source)
        assert "The prices are generated from a frozen seed, so no session is prospective." in study.status().notes
        assert study.run(jobs=1).evidence == "registered"


class TestFamilies:
    def study(self, folder, number):
        names = [f"try{index}" for index in range(number)]
        families = {name: {"level": 0.25, "method": "holm"} for name in names}
        hypotheses = {name: BEATS_CASH | {"family": name, "side": "less"} for name in names}
        return make_study(folder, protocol(families=families, hypotheses=hypotheses))

    @pytest.mark.long
    def test_level_p_value_and_families_stand_beside_every_verdict(self, tmp_path, prices):
        study = self.study(tmp_path / "study", 5)
        printed = cli("run", "--study", study.folder, "--data", prices, "--jobs", 1).stdout
        p_value = float(study.status().verdicts[0]["adjusted_p"])
        for shown in (printed, cli("status", "--study", study.folder).stdout):
            assert " ".join(shown.split()).count(f"{p_value:.4f} 0.25 5 supported") == 5

        (report,) = study.folder.glob("runs/*/data/report.html")
        page = Page(report.read_bytes())
        assert page["header"].count(f"adjusted p {p_value:.4f}, level 0.25, 5 families") == 5
        assert page["hypotheses"].count("supported level 0.25, 5 families") == 5

        paper = tmp_path / "paper"
        export(paper, study=study.folder)
        verdicts = [line for line in (paper / "values/hypotheses.tex").read_text().splitlines() if "{verdict}" in line]
        assert len(verdicts) == 5
        assert all("supported (adjusted p " in line and "level 0.25, 5 families)" in line for line in verdicts)
        assert r"\result{hypotheses}{main/try4/binding}{verdict}" in (paper / "main.tex").read_text()
        table = (paper / "tables/hypotheses.tex").read_text()
        assert table.count(f"{p_value:.4f} & supported") == table.count("at level 0.25") == 5
        assert "The study has 5 families." in table

    def test_many_verdicts_are_summed_up_with_their_levels(self, tmp_path, prices):
        assert "In 6 families, at level 0.25." in first_screen(self.study(tmp_path, 6).run(data=prices, jobs=1))

    def test_a_family_that_is_dropped_after_the_data_still_counts(self, tmp_path, prices):
        study = self.study(tmp_path, 3)
        amend(study, families__try2=..., hypotheses__try2=...)
        study.run(data=prices, jobs=1)
        amend(study, families__try1=..., hypotheses__try1=...)
        assert [(row["family"], row["families"]) for row in study.status().verdicts] == [("try0", "2"), ("try1", "2")]


class TestDatasets:
    def study(self, folder, pinned):
        macro = {
            "kind": "common",
            "file": "macro.csv",
            "columns": ["spread"],
            "available": {"after_months": 2},
            "expires_after_days": None,
            "pinned": pinned,
        }
        strategy = {"kind": "expression", "score": "change(close, 20) * macro.spread", "portfolio": TOP}
        files = {"macro.csv": "date,spread\n2015-01-31,1\n2018-01-31,-1\n"}
        return make_study(folder, protocol(datasets={"macro": macro}, strategies__trend=strategy), files)

    def test_one_that_was_supplied_later_is_named_with_its_lag(self, tmp_path, prices):
        study = self.study(tmp_path, pinned=False)
        header = first_screen(study.run(data=[prices, tmp_path / "macro.csv"], jobs=1))
        assert "As declared, macro is known 2 months after its date." in header
        assert "Not pinned at the freeze: macro.csv, prices.csv." in header
        assert "The freeze did not fix the values of the dataset macro." in header

        (tmp_path / "macro.csv").write_text("date,spread\n2015-01-31,-1\n")
        header = Page.of(study.run(data=[prices, tmp_path / "macro.csv"], jobs=1))["header"]
        assert "The data differ from those first read (after results): datasets.macro." in header

    def test_a_pinned_one_is_told_from_the_prices_that_were_not(self, tmp_path, prices):
        header = first_screen(self.study(tmp_path, pinned=True).run(data=prices, jobs=1))
        assert "Pinned at the freeze: macro.csv. Not pinned at the freeze: prices.csv." in header
        assert "Chosen later" not in header

    def test_a_rehearsal_gives_the_lag_and_names_no_file(self, tmp_path):
        header = Page.of(self.study(tmp_path, pinned=False).rehearse(jobs=1, markets=2))["header"]
        assert "macro is known 2 months after its date" in header
        assert "Chosen" not in header
