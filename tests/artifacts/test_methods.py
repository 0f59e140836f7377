"""What a change of method does to studies, audits and reproductions, and what claiming an old one gains a forger."""

from dataclasses import dataclass, replace

import pytest

from prereg import engines
from prereg.analysis.tables import catalog, ledger_rows
from prereg.analysis.tables.spec import table
from prereg.artifacts import methods
from prereg.artifacts.audit.claims import audit_files
from prereg.artifacts.bundle import assembly
from prereg.artifacts.bundle.container import read_container
from prereg.protocol.ledger import attempts
from prereg.protocol.releases import FIRST_RELEASE, RELEASES
from prereg.protocol.spec.sources import FileSource
from prereg.runner import IntegrityError, audit, export, reproduce
from prereg.runner import prices as prices_module
from prereg.strategies.features import names

from support import make_study, saved, small_protocol, walks
from support.forgery import (
    HYPOTHESES,
    audited,
    boosted,
    claim,
    events,
    on_disk,
    rebagged,
    rebuilt,
    said,
    with_cell,
    with_ledger,
    with_result,
    with_sheets,
)
from support.records import FIXTURES, opened

OLD = FIXTURES / "0.1.0"
TWO_PANELS = {"panels__other": {"symbols": ["AAA", "BBB"], "cash": {"kind": "zero"}}, "switches": []}


@pytest.fixture(scope="module")
def prices(tmp_path_factory):
    return saved(walks(), tmp_path_factory.mktemp("prices") / "prices.csv")


@pytest.fixture
def next_release(monkeypatch):
    """Call it to release today's methods as 9.0, and go on to a release in which the named tables have changed."""

    def release(*tables):
        monkeypatch.setitem(RELEASES, "9.0", methods.current_methods())
        for name in tables:
            description = catalog.DESCRIPTIONS[name]
            monkeypatch.setitem(vars(description), "version", description.version + 1)

    return release


def register(monkeypatch, new_table):
    for registry in (catalog.TABLES, catalog.DESCRIPTIONS):
        monkeypatch.setitem(registry, new_table.name, new_table)


def claiming(bundle, versions, kinds=("freeze", "start")):
    def edit(entries):
        for kind in kinds:
            for event in events(entries, kind):
                event["methods"] = dict(versions)

    return with_ledger(bundle, edit)


def better_sharpe(bundle):
    sheet = with_cell(bundle.panel_sheets["family_summary"], 0, "cash_excess_sharpe", "2.5")
    return with_sheets(bundle, family_summary=sheet)


def test_a_study_run_under_a_changed_method_lists_it_and_keeps_its_label(tmp_path, next_release):
    study = opened(OLD / "not-run", tmp_path / "study")
    next_release("deflated_sharpe", "trade_tests")
    results = study.run(data=OLD / "not-run" / "prices.csv", jobs=1)
    changed = results.tables["deviations"].query("kind == 'method_change'").set_index("what")
    today = methods.current_methods()["table.deflated_sharpe"]
    assert changed.loc["table.deflated_sharpe", ["before", "after"]].tolist() == ["version 1", f"version {today}"]
    assert "table.trade_tests" not in changed.index
    assert (results.evidence, audit(results.path).headline) == ("registered", "internally consistent")
    assert "table.deflated_sharpe" in results.report.read_text("utf-8").replace("<wbr>", "")
    hidden = with_result(results.bundle, "main", lambda result: result.update(methods_used=[]))
    assert "leaves out methods" in said(audited(hidden))


def test_a_changed_reader_makes_the_same_files_no_other_prices(tmp_path, prices, next_release, monkeypatch):
    study = make_study(tmp_path / "study", small_protocol(switches=[]))
    first = study.run(data=prices, jobs=1)
    next_release()
    monkeypatch.setattr(FileSource, "method_version", FileSource.method_version + 1)
    monkeypatch.setattr(prices_module, "canonical_sha256", lambda bars: f"{int(bars.dates.size):064x}")
    again = study.run(data=prices, jobs=1)
    assert again.bundle.runs[0].retrieval.bars_sha256 != first.bundle.runs[0].retrieval.bars_sha256
    assert again.evidence == "registered"
    assert [(each.kind, each.what) for each in study.status().deviations] == [("method_change", "reader.files")]
    found = reproduce(first.path, data=prices, jobs=1)
    assert (found.grade, found.panels[0].prices.grade) == ("not established", "not established")
    assert study.run(data=saved(walks(seed=1), tmp_path / "other.csv"), jobs=1).evidence == "deviated"


def test_a_changed_engine_is_not_established_and_never_different(tmp_path, prices, next_release, monkeypatch):
    honest = make_study(tmp_path / "study", small_protocol(switches=[])).run(data=prices, jobs=1).bundle
    otherwise = on_disk(rebuilt(honest, boosted), tmp_path / "otherwise")
    assert reproduce(otherwise, data=prices, jobs=1).grade == "different"
    next_release()
    monkeypatch.setitem(engines.METHOD_VERSIONS, "trades", 99)
    assert reproduce(otherwise, data=prices, jobs=1).grade == "different"
    monkeypatch.setitem(engines.METHOD_VERSIONS, "event", 99)
    found = reproduce(otherwise, data=prices, jobs=1)
    assert found.grade == "not established"
    assert "engine.event" in found.panels[0].accounts.details[-1]
    assert "prereg 9.0 can check it" in found.panels[0].accounts.details[-1]


def test_a_label_given_under_earlier_rules_stands(tmp_path, prices, next_release, monkeypatch):
    study = make_study(tmp_path, small_protocol(**HYPOTHESES, switches=[]))
    results = study.run(data=prices, jobs=1)
    next_release()
    for module in (attempts, methods):
        monkeypatch.setattr(module, "LABELS_VERSION", 99)
    monkeypatch.setattr(attempts.Attempt, "evidence_by_todays_rules", lambda *_: "deviated")
    assert {row["evidence"] for row in study.status().verdicts} == {"registered"}
    found = audit(results.path)
    assert (found.headline, found.bundle.evidence) == ("partly checked", "registered")


def test_a_study_frozen_by_an_altered_copy_is_refused_before_it_binds(tmp_path, prices, monkeypatch):
    with monkeypatch.context() as altered:
        altered.setitem(engines.METHOD_VERSIONS, "added", 1)
        study = make_study(tmp_path, small_protocol(switches=[]))
    with pytest.raises(IntegrityError, match="those of no release"):
        study.run(data=prices, jobs=1)
    monkeypatch.setitem(engines.METHOD_VERSIONS, "added", 1)
    assert audit(study.run(data=prices, jobs=1).path).headline == "internally consistent"


def test_a_binding_verdict_that_a_repeat_does_not_confirm_is_only_partly_checked(tmp_path, prices):
    study = make_study(tmp_path, small_protocol(**HYPOTHESES, switches=[]))
    study.run(data=prices, jobs=1)
    repeat = study.run(data=prices, jobs=1).bundle
    assert audited(repeat).headline == "internally consistent"

    def forge(entries):
        events(entries, "result")[0]["panels"]["main"]["findings"]["beats_cash"]["max_t_p_value"] = 0.003

    found = audited(with_ledger(repeat, forge))
    assert (found.headline, claim(found, "intervals").status) == ("partly checked", "not established")


def test_a_new_field_does_not_take_the_name_of_a_frozen_feature(tmp_path, prices, monkeypatch):
    strategy = {"kind": "expression", "score": "vwap", "portfolio": {"kind": "top", "count": 1, "above": None}}
    protocol = small_protocol(features={"vwap": "mean(close, 20)"}, strategies={"trend": strategy}, switches=[])
    results = make_study(tmp_path, protocol).run(data=prices, jobs=1)
    monkeypatch.setattr(names, "FIELDS", (*names.FIELDS, "vwap"))
    assert audit(results.path).headline == "internally consistent"


def test_panels_run_by_two_releases_export_together(tmp_path, prices, next_release, monkeypatch):
    study = make_study(tmp_path / "study", small_protocol(**TWO_PANELS))
    study.run("main", data=prices, jobs=1)
    next_release()
    old = catalog.TABLES["buy_and_hold"]

    @dataclass(frozen=True, kw_only=True)
    class Wider(old.row_type):
        extra: int = 7

    def rows(analysis):
        return [Wider(**vars(row)) for row in old.rows(analysis)]

    register(monkeypatch, replace(old, row_type=Wider, rows=rows, version=old.version + 1))
    study.run("other", data=prices, jobs=1)
    export(tmp_path / "out.zip", study=study.folder, for_auditor=True)
    found = audit(tmp_path / "out.zip")
    assert found.headline == "internally consistent"
    assert [row["extra"] for row in found.bundle.sheets["buy_and_hold"].records()] == ["", "7"]
    assert reproduce(tmp_path / "out.zip", data=prices, jobs=1).grade == "identical"

    files = read_container(tmp_path / "out.zip")
    for column in ("extra", "cagr"):
        edited = with_cell(found.bundle.sheets["buy_and_hold"], 0, column, "9").content()
        assert "buy_and_hold.csv" in said(audit_files(rebagged(files, {"tables/buy_and_hold.csv": edited})))
    assert "buy_and_hold.csv" in said(audit_files(rebagged(files, {"tables/main/buy_and_hold.csv": None})))


def test_a_table_that_is_no_longer_written_still_opens(monkeypatch, tmp_path):
    for registry in (catalog.TABLES, catalog.DESCRIPTIONS):
        kept = {name: entry for name, entry in registry.items() if name != "growth"}
        # All go, last first, so that undoing this restores their order, on which later bundles' bytes depend.
        for name in reversed(list(registry)):
            monkeypatch.delitem(registry, name)
        for name, entry in kept.items():
            monkeypatch.setitem(registry, name, entry)
    bundle = OLD / "trades" / "for-auditor.zip"
    export(tmp_path / "out.zip", bundle=bundle, for_auditor=True)
    found = audit(tmp_path / "out.zip")
    assert (found.headline, bool(found.bundle.sheets["growth"].rows)) == ("partly checked", True)
    assert reproduce(bundle, jobs=1).grade == "not established"


def test_an_earlier_release_refuses_to_add_to_a_later_ones_study(tmp_path, prices, monkeypatch):
    with monkeypatch.context() as later:
        later.setitem(engines.METHOD_VERSIONS, "event", 99)
        study = make_study(tmp_path)
    with pytest.raises(IntegrityError, match="later release"):
        study.run(data=prices)


class TestForgers:
    @pytest.fixture
    def fresh(self, tmp_path, prices, next_release):
        """An honest bundle of the release after 9.0, which changed two tables."""
        next_release("family_summary", "deviations")
        return make_study(tmp_path / "study", small_protocol(**HYPOTHESES)).run(data=prices, jobs=1).bundle

    def test_claiming_an_old_method_is_partly_checked_at_best(self, fresh, prices, tmp_path):
        forged = better_sharpe(fresh)
        assert "column cash_excess_sharpe: found 2.5" in said(audited(forged))
        forged = claiming(forged, RELEASES["9.0"])
        found = audited(forged)
        assert (found.headline, claim(found, "tables").status) == ("partly checked", "not established")
        assert any("found 2.5, expected " in line and "prereg 9.0" in line for line in claim(found, "tables").details)
        assert reproduce(on_disk(forged, tmp_path / "forged"), data=prices, jobs=1).grade == "not established"

    def test_it_excuses_no_other_table_and_no_label(self, fresh):
        old = claiming(fresh, RELEASES["9.0"])
        other = with_cell(old.panel_sheets["buy_and_hold"], 0, "cagr", "2.5")
        assert "column cagr" in said(audited(with_sheets(old, buy_and_hold=other)))
        relabelled = with_cell(old.panel_sheets["family_summary"], 0, "evidence", "deviated")
        assert "column evidence" in said(audited(with_sheets(old, family_summary=relabelled)))

    def test_it_excuses_no_edit_that_the_ledger_does_not_vouch_for(self, fresh):
        old = claiming(fresh, RELEASES["9.0"])
        edited = with_cell(old.panel_sheets["family_summary"], 0, "cash_excess_sharpe", "2.5").content()
        forged = rebagged(assembly.bag_of(old), {"tables/family_summary.csv": edited})
        assert "not those that the ledger records" in said(audit_files(forged))

    @pytest.mark.parametrize("change", [{"table.family_summary": 0}, {"table.growth": 99}, {"table.made_up": 1}])
    def test_versions_that_no_release_had_fail(self, fresh, change):
        forged = claiming(better_sharpe(fresh), methods.current_methods() | change)
        assert "no release up to this one has had" in said(audited(forged))

    def test_a_run_cannot_claim_an_earlier_release_than_its_freeze(self, fresh):
        forged = claiming(better_sharpe(fresh), RELEASES["9.0"], kinds=["start"])
        assert "claims earlier methods than an entry above it" in said(audited(forged))

    def test_a_release_cannot_have_frozen_a_later_format(self, fresh):
        assert "could not read its protocol's format" in said(audited(claiming(fresh, FIRST_RELEASE)))

    def test_a_column_cannot_be_dropped_under_todays_method(self, fresh):
        sheet = fresh.panel_sheets["seed_variant_metrics"]
        kept = [column for column in sheet.columns if column != "max_drawdown"]
        narrower = sheet.of(kept, [[row[column] for column in kept] for row in sheet.records()])
        assert "does not have that table's columns" in said(audited(with_sheets(fresh, seed_variant_metrics=narrower)))

    def test_an_old_release_cannot_have_rows_of_a_new_table(self, fresh, monkeypatch):
        @dataclass(frozen=True)
        class Row:
            best: float

        @table(Row, keys=(), stage="accounts", version=1)
        def best_day(analysis):
            return [Row(0.01)]

        old = claiming(fresh, RELEASES["9.0"])
        register(monkeypatch, best_day)
        invented = old.panel_sheets["panels"].of(best_day.columns, [["main", 9.0, *catalog.stamps(old.runs[0])]])
        assert "had no such table" in said(audited(with_sheets(old, best_day=invented)))

    def test_a_verdict_is_never_excused(self, fresh, next_release):
        files = assembly.bag_of(fresh)
        next_release(ledger_rows.hypotheses.name)
        edited = with_cell(fresh.sheets["hypotheses"], 0, "verdict", "supported").content()
        assert "column verdict" in said(audit_files(rebagged(files, {"tables/hypotheses.csv": edited})))

    def test_the_index_cannot_claim_an_earlier_release_than_the_ledger(self, fresh, monkeypatch):
        monkeypatch.setattr(assembly, "current_methods", lambda: dict(RELEASES["9.0"]))
        assert "claims earlier methods than the ledger" in said(audited(fresh))

    def test_a_released_bundle_is_held_to_every_method_that_has_not_changed(self):
        old = audit(OLD / "trades" / "for-auditor.zip").bundle
        edited = with_cell(old.panel_sheets["panels"], 0, "rows_read", "9")
        assert "column rows_read" in said(audited(with_sheets(old, panels=edited)))
