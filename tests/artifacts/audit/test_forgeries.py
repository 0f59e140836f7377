"""A forger who chains the ledger again, and redraws all that follows from it, must still make sense."""

import copy
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import numpy as np
import pytest

from prereg.analysis.panel_run import PanelRun
from prereg.analysis.tables.sheets import combined, of_panel
from prereg.artifacts.audit.claims import audit_files
from prereg.artifacts.bundle.assembly import bag_of
from prereg.engines.tape import Tape, store
from prereg.runner import Study

from support import make_study, saved, small_protocol, walks
from support.forgery import (
    HYPOTHESES,
    audited,
    boosted,
    claim,
    events,
    published,
    rebagged,
    rebuilt,
    said,
    with_cell,
    with_ledger,
    with_panel_files,
    with_result,
    with_sheets,
)
from support.local_tsa import LocalAuthority, needs_openssl

KEY = "trend", "deterministic", "baseline"
PANELS = {
    "panels__other": {"symbols": ["AAA", "BBB"], "cash": {"kind": "zero"}},
    "strategies__fade": {"kind": "short_term_reversal", "lookback_sessions": 5, "top": 1},
    "switches": ["zero_cost"],
}


@pytest.fixture(scope="module")
def prices(tmp_path_factory):
    return saved(walks(), tmp_path_factory.mktemp("prices") / "prices.csv")


@pytest.fixture(scope="module")
def story(tmp_path_factory, prices):
    """Files stand in for the provider: a run, an exploration, an amendment that cuts the cost, and a second run."""
    protocol = small_protocol(**HYPOTHESES, **PANELS, data__source={"kind": "yfinance"})
    study = make_study(tmp_path_factory.mktemp("story"), protocol)
    first = study.run(data=prices, jobs=1)
    explored = study.explore({"execution.cost_bps": 1}, data=prices, jobs=1)
    plan = study.folder / "protocol.json"
    plan.write_bytes(plan.read_bytes().replace(b'"cost_bps": 13', b'"cost_bps": 2'))
    study.amend("Cheaper.")
    return first.bundle, explored.bundle, study.run(data=prices, jobs=1).bundle


def setting(kind, position, /, **values):
    return lambda entries: events(entries, kind)[position].update(values)


def first_findings(entries):
    return events(entries, "result")[0]["panels"]["main"]["findings"]


def interleave(entries):
    place = next(n for n, entry in enumerate(entries) if entry["event"]["kind"] == "result")
    entries.insert(place + 1, entries.pop(place))


def exclude(entries):
    event = {"kind": "exclusion", "run": entries[1]["event"]["run"], "panel": "main", "strategy": "fade", "reason": "x"}
    entries.insert(4, {"time": entries[3]["time"], "event": event})


def result_first(entries):
    entries.insert(2, entries.pop(4))


def one_trial(entries):
    for start in events(entries, "start"):
        start["trials"] = ["0" * 64] * 2


LEDGER_LIES = {
    "a change left out": (setting("amendment", 0, changes=[]), "misstates what version 2 changed"),
    "a change called words": (lambda e: events(e, "amendment")[0]["changes"][0].update(substantive=False), "misstates"),
    "a smaller change": (lambda e: events(e, "amendment")[0]["changes"][0].update(after="12"), "misstates"),
    "a stand-in hidden": (setting("retrieval", -1, stand_in=False), "came from the registered source"),
    "files called a provider": (setting("retrieval", 0, stand_in=False, origin="yfinance"), "registered source"),
    "a snapshot from nowhere": (setting("retrieval", 0, origin="snapshot", files=[]), "no earlier entry retrieved"),
    "other prices hidden": (setting("retrieval", 0, input_sha256="0" * 64), "calls other closes the same prices"),
    "another request": (setting("retrieval", 0, request_sha256="0" * 64), "asked for other prices"),
    "a better label": (lambda e: events(e, "result")[-1]["panels"]["main"].update(evidence="registered"), "calls main"),
    "an exploration called a run": (setting("exploration", 0, kind="start"), "did not start with the frozen protocol"),
    "a hypothesis dropped": (lambda e: first_findings(e).pop("beats_cash"), "hypothesis beats_cash"),
    "a finding disowned": (lambda e: first_findings(e)["beats_cash"].update(design_sha256="0" * 64), "beats_cash"),
    "trials merged": (one_trial, "counts fewer trials"),
    "a rule excluded": (exclude, "no frozen rule can exclude"),
    "runs interleaved": (interleave, "after another had started"),
    "a result before its prices": (result_first, "does not report exactly the panels"),
    "a freeze backdated": (lambda e: e[0].update(time="2016-01-01T00:00:00Z"), "time of its lock"),
    "a run before the window's end": (lambda e: e[1].update(time="2019-01-01T00:00:00Z"), "before its window"),
}


def test_chaining_again_is_no_fault_in_itself(story):
    for bundle in story:
        assert audited(with_ledger(bundle, lambda entries: None)).faults == []


@pytest.mark.parametrize("lie", LEDGER_LIES)
def test_a_ledger_that_was_chained_again(story, lie):
    edit, fault = LEDGER_LIES[lie]
    assert fault in said(audited(with_ledger(published(story[-1]), edit)))


def holding(bundle, sources):
    """A bundle under `bundle`'s ledger, with each panel from another one."""
    panels = {}
    for name, source in sources.items():
        run = source.panels[name].run
        panels[name] = replace(
            source.panels[name], run=PanelRun.of(name, run.plan, bundle.state, run.attempt.start.run)
        )
    sheets = combined(of_panel(source.panel_sheets, name) for name, source in sources.items())
    return replace(bundle, panels=panels, panel_sheets=sheets)


def test_panels_cannot_be_dropped_or_picked_among_runs(story):
    first, explored, second = story
    assert claim(audited(holding(second, {"main": first, "other": first})), "panels").status == "verified"
    assert claim(audited(second), "panels").status == "not established"
    assert "Left out: other" in said(audited(holding(first, {"main": first})))
    assert "neither one whole run" in said(audited(holding(second, {"main": first, "other": second})))
    assert "cannot stand for" in said(audited(holding(second, {"main": first, "other": explored})))


def test_a_later_run_or_version_cannot_pass_for_the_first(story):
    first, _, second = story
    later = {name: content for name, content in bag_of(second).items() if name.startswith("data/")}
    for folder in ("panels/", "tables/", "study/protocol.json"):
        swapped = {name[5:]: content for name, content in later.items() if name.startswith(f"data/{folder}")}
        assert folder in said(audit_files(rebagged(bag_of(first), swapped)))
    assert "frozen/v1/protocol.json is changed" in said(
        audit_files(rebagged(bag_of(first), {"study/frozen/v1/protocol.json": later["data/study/protocol.json"]}))
    )


def test_a_deviation_cannot_be_dropped_from_its_table(story):
    sheet = story[-1].sheets["deviations"]
    shorter = replace(sheet, rows=tuple(row for row in sheet.rows if row[0] != "amendment"))
    forged = rebagged(bag_of(story[-1]), {"tables/deviations.csv": shorter.content()})
    assert "row kind=amendment, what=execution.cost_bps: the row is missing" in said(audit_files(forged))


def test_a_label_cannot_be_improved_in_a_publishable_export(story):
    bundle = published(story[1])
    better = with_cell(bundle.panel_sheets["family_summary"], 0, "evidence", "registered")
    assert "found registered, expected exploratory" in said(audited(with_sheets(bundle, family_summary=better)))


@pytest.mark.parametrize("form", [lambda bundle: bundle, published], ids=["whole", "publishable"])
def test_the_ledgers_figures_must_follow(story, form):
    def edit(result):
        result["headline"]["trend"]["cash_excess_sharpe"] = 2.0
        result["findings"]["beats_cash"]["estimate"] = 2.0

    faults = said(audited(with_result(form(story[0]), "main", edit)))
    assert "strategy=trend, column cash_excess_sharpe: found 2" in faults
    assert "hypothesis=beats_cash, column estimate: found 2" in faults


def test_an_estimate_is_checked_without_series_though_its_family_needs_them(tmp_path, prices):
    protocol = small_protocol(
        **HYPOTHESES, hypotheses__beats_cash__metric="return", hypotheses__beats_cash__against="cash", switches=[]
    )
    bundle = published(make_study(tmp_path, protocol).run(data=prices, jobs=1).bundle)
    forged = with_result(bundle, "main", lambda result: result["findings"]["beats_buy_and_hold"].update(estimate=2.0))
    assert "hypothesis=beats_buy_and_hold, column estimate: found 2" in said(audited(forged))


def free_trades(analysis):
    analysis.series.accounts[KEY] = analysis.series.accounts["trend", "deterministic", "zero_cost"]


def no_trades_admitted(analysis):
    free = analysis.series.accounts["trend", "deterministic", "zero_cost"]
    analysis.series.accounts[KEY] = replace(free, traded_notional=free.cost * 0)


def other_series(analysis):
    analysis.series.accounts[KEY] = analysis.series.accounts["fade", "deterministic", "baseline"]


def other_tape(analysis):
    tape = analysis.tapes[KEY].tape()
    analysis.tapes[KEY] = store(Tape(tape.dates, tape.symbols, tape.weights / 2, tape.max_gross), "records")


def a_day_early(analysis):
    old = analysis.series.accounts[KEY]
    analysis.series.accounts[KEY] = type(old)(*(np.roll(values, -1) for values in old.columns.values()))


def free_interest(analysis):
    old = analysis.series.accounts[KEY]
    gain = 1e-4 * (old.traded_notional == 0)
    analysis.series.accounts[KEY] = replace(old, net_return=old.net_return + gain, cash_contribution=gain)


def returns_alone(analysis):
    old = analysis.series.accounts[KEY]
    analysis.series.accounts[KEY] = replace(old, net_return=old.net_return + 1e-11 * (np.arange(782) == 9))


@pytest.mark.parametrize(
    ("edit", "fault"),
    [
        (free_trades, "below the frozen 13 basis points"),
        (no_trades_admitted, "trades less than"),
        (other_series, "the exposure is not the tape's"),
        (other_tape, "the exposure is not the tape's"),
        (a_day_early, "the tape has no decision"),
        (free_interest, "cash does not earn"),
        (returns_alone, "On row 10, the net return is not"),
    ],
)
def test_series_must_follow_from_the_tape_and_the_frozen_cost(story, edit, fault):
    found = audited(rebuilt(story[0], edit))
    assert [each.name for each in found.claims if each.status == "failed"] == ["series"]
    assert fault in said(found)


def test_a_consistent_forgery_is_only_internally_consistent(story):
    found = audited(rebuilt(story[0], boosted))
    assert (found.headline, claim(found, "prices").status) == ("internally consistent", "not established")


def test_a_panels_folder_holds_nothing_else(story):
    cash = story[0].panels["main"].files["series/cash.csv"]
    wider = cash.replace(b"\n", b",100\n")
    assert "does not have that series' columns" in said(audited(with_panel_files(story[0], {"series/cash.csv": wider})))
    extra = with_panel_files(story[0], {"series/prices.csv": cash})
    assert "series/prices.csv is no part" in said(audited(extra))
    assert "does not list exactly" in said(audited(published(extra)))


def test_edited_notes_disagree_with_the_tables(story):
    notes = story[0].panels["main"].files["notes.json"].replace(b'"present":1304', b'"present":1300', 1)
    for bundle in (story[0], published(story[0])):
        assert "column rows_present" in said(audited(with_panel_files(bundle, {"notes.json": notes})))


def test_claiming_another_numpy_buys_only_sampling_error(story):
    def other_stream(analysis):
        analysis.notes = analysis.notes.model_copy(update={"bootstrap_starts": "0" * 64})

    assert "did not use the protocol's seed" in said(audited(rebuilt(story[0], other_stream)))
    bundle = rebuilt(story[0], other_stream, environment=b"#\nnumpy==9.0\n")
    sheet = bundle.panel_sheets["baseline_intervals"]
    for column, change in (("sharpe_ci_95_lower", 2), ("cash_excess_sharpe", 1e-3)):
        edited = with_cell(sheet, 0, column, f"{float(sheet.records()[0][column]) + change:.12g}")
        assert f"column {column}" in said(audited(with_sheets(bundle, baseline_intervals=edited)))
    supported = with_result(bundle, "main", lambda result: result["findings"]["beats_cash"].update(max_t_p_value=0.005))
    assert "column max_t_p_value" in said(audited(supported))


@pytest.fixture(scope="module")
def authority(tmp_path_factory):
    with LocalAuthority(tmp_path_factory.mktemp("authority")) as running:
        yield running


@needs_openssl
class TestStamps:
    @pytest.fixture
    def study(self, tmp_path):
        return make_study(tmp_path, small_protocol(switches=[]))

    def stamp_claim(self, bundle, authority):
        found = claim(audited(bundle, authority.root.read_bytes()), "timestamp")
        return found.status, " ".join(found.details)

    def test_one_before_the_run_is_verified_against_the_auditors_root_only(self, study, authority, prices, tmp_path):
        study.stamp(authority.url)
        bundle = study.run(data=prices, jobs=1).bundle
        assert self.stamp_claim(bundle, authority)[0] == "verified"
        assert claim(audited(bundle), "timestamp").status == "not established"
        assert self.stamp_claim(bundle, LocalAuthority(tmp_path / "other"))[0] == "failed"

    def test_one_after_the_run_attests_nothing_and_cannot_be_moved(self, study, authority, prices):
        first = study.run(data=prices, jobs=1).bundle
        study.stamp(authority.url)
        bundle = holding(study.run(data=prices, jobs=1).bundle, {"main": first})
        assert self.stamp_claim(bundle, authority)[0] == "not established"
        moved = with_ledger(bundle, lambda entries: entries.insert(1, copy.deepcopy(entries.pop(4))))
        assert "covers a different message" in self.stamp_claim(moved, authority)[1]

    def test_one_of_an_earlier_version_attests_nothing(self, study, authority, prices):
        study.stamp(authority.url)
        plan = study.folder / "protocol.json"
        plan.write_bytes(plan.read_bytes().replace(b'"cost_bps": 13', b'"cost_bps": 2'))
        study.amend("Cheaper.")
        assert self.stamp_claim(study.run(data=prices, jobs=1).bundle, authority)[0] == "not established"

    @pytest.mark.parametrize(("hours", "status"), [(3, "not established"), (48, "failed")])
    def test_one_dated_after_the_run_that_it_precedes(self, study, authority, prices, tmp_path, hours, status):
        early = make_study(tmp_path / "early", clock=lambda: datetime.now(UTC) - timedelta(hours=hours))
        early.stamp(authority.url)
        assert self.stamp_claim(early.run(data=prices, jobs=1).bundle, authority)[0] == status

    def test_a_late_one_does_not_make_sessions_prospective(self, authority, prices, tmp_path):
        make_study(tmp_path, clock=lambda: datetime(2016, 6, 1, tzinfo=UTC))
        Study(tmp_path).stamp(authority.url)
        status, details = self.stamp_claim(Study(tmp_path).run(data=prices, jobs=1).bundle, authority)
        assert status == "not established"
        assert "calls them prospective" in details
