"""What a live study's record says: of an honest author, and of one who commits late, twice or not at all."""

import hashlib
import json
import re
import shutil
import zipfile
from datetime import date

import numpy as np
import pandas as pd
import pytest

from prereg.artifacts.audit.claims import audit_files
from prereg.artifacts.bundle.assembly import bag_of
from prereg.engines.tape import Tape, store
from prereg.protocol.errors import DataError, IntegrityError, PreregError, ProtocolError, UsageError
from prereg.protocol.ledger.sealing import SECRET_VARIABLE
from prereg.protocol.spec.data import Data
from prereg.runner import audit, export, reproduce
from prereg.runner.cli.summary import say_results

from support import make_study
from support.clocks import SECRET, SetClock
from support.forgery import (
    audited,
    chained,
    claim,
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
from support.live import LIVE, RULE, Life, live_protocol
from support.local_tsa import LocalAuthority, needs_openssl
from support.track_record import (
    HALF_A_YEAR,
    MARCH,
    MONTH_ENDS,
    WEIGHTS,
    begun,
    decide_on,
    finished,
    first_screen,
    statuses,
    tape_of,
)

pytestmark = needs_openssl
CLOCK = SetClock("2018-12-31 12:00")
REVEALED = "commitments.jsonl"


@pytest.fixture(scope="module", autouse=True)
def secret():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv(SECRET_VARIABLE, SECRET)
        yield


@pytest.fixture(scope="module")
def authority(tmp_path_factory):
    with LocalAuthority(tmp_path_factory.mktemp("authority"), clock=CLOCK) as local:
        yield local


@pytest.fixture(scope="module")
def lived(tmp_path_factory, authority):
    """The folders of an honest study at the end of February, and at the end of May."""
    root = tmp_path_factory.mktemp("lived")
    life = begun(root / "May", CLOCK, authority)
    decide_on(life, authority, MONTH_ENDS[:2])
    shutil.copytree(root / "May", root / "February")
    decide_on(life, authority, MONTH_ENDS[2:])
    return life, root


def resumed(lived, month, folder):
    """The honest study as it stood after a month's decision, in a folder of the test's own."""
    original, root = lived
    life = object.__new__(Life)
    vars(life).update(vars(original))
    life.move_to(shutil.copytree(root / month, folder / "study"))
    return life


@pytest.fixture(scope="module")
def honest(lived, tmp_path_factory):
    life = resumed(lived, "May", tmp_path_factory.mktemp("honest"))
    return life, finished(life)


def labels(bundle):
    return {row["hypothesis"]: row["evidence"] for row in bundle.sheets["hypotheses"].records()}


def rewrite_ledger(life, keep):
    """Cut the entries that `keep` rejects, and make a sound chain of the rest."""
    entries = [json.loads(line) for line in life.ledger.splitlines()]
    first_cut = next(place for place, entry in enumerate(entries) if not keep(entry))
    untouched = life.ledger.splitlines(keepends=True)[:first_cut]
    rebuilt_lines = chained([entry for entry in entries[first_cut:] if keep(entry)], after=entries[first_cut - 1])
    shutil.rmtree(life.study.folder / ".prereg")
    (life.study.folder / "ledger.jsonl").write_bytes(b"".join(untouched) + rebuilt_lines)


def test_a_live_strategy_audits_and_reproduces_with_no_code_in_the_bundle(honest, authority, tmp_path):
    life, results = honest
    assert tape_of(results.bundle) == WEIGHTS
    assert labels(results.bundle) == {"model_earns": "registered", "trend_earns": "registered"}
    assert results.bundle.runs[0].causality["model"].label == "established by timestamps"
    assert results.cautions[0] == "Live record: 10 on time, 0 late, 0 missing"
    assert "committed_accounts" not in results.bundle.sheets

    for for_auditor, headline in ((True, "internally consistent"), (False, "partly checked")):
        path = tmp_path / f"{for_auditor}.zip"
        export(path, study=life.study.folder, for_auditor=for_auditor)
        assert not [name for name in zipfile.ZipFile(path).namelist() if name.endswith(".py")]
        found = audit(path, tsa_root=authority.root)
        assert (found.headline, claim(found, "commitments").status) == (headline, "verified")
    assert reproduce(path, data=life.prices, jobs=1).grade == "identical"


def test_its_returns_are_those_of_its_weights_from_the_next_close(honest):
    life, results = honest
    returns = results.bundle.panels["main"].files["series/accounts/model.deterministic.zero_cost.csv"]
    net = {line.split(",")[0]: line.split(",")[1] for line in returns.decode().splitlines()[1:]}
    moves = life.prices.pct_change()
    assert float(net["2019-02-01"]) == 0
    assert float(net["2019-02-04"]) == pytest.approx(moves.loc["2019-02-04", "AAA"], abs=1e-12)
    assert float(net["2019-03-04"]) == pytest.approx(moves.loc["2019-03-04"] @ [0, 0.5, 0.25], abs=1e-12)


def test_a_stranger_can_hash_each_revealed_line(honest):
    life, results = honest
    lines = results.bundle.panels["main"].files[REVEALED].splitlines(keepends=True)
    events = [json.loads(line)["event"] for line in life.ledger.splitlines()]
    committed = [event["sha256"] for event in events if event["kind"] == "commitment"]
    assert [hashlib.sha256(line).hexdigest() for line in lines] == committed


def test_only_a_trusted_signature_establishes_the_times(honest, tmp_path):
    bundle = honest[1].bundle
    assert claim(audited(bundle), "commitments").status == "not established"
    with LocalAuthority(tmp_path) as other:
        found = audited(bundle, other.root.read_bytes())
    assert (claim(found, "timestamp").status, claim(found, "commitments").status) == ("failed", "not established")


@pytest.mark.long
def test_a_commitment_after_its_fill_is_late_and_trades_after_its_stamp(lived, authority, tmp_path):
    life = resumed(lived, "February", tmp_path)
    life.at("2019-04-03 15:00").decide(weights=WEIGHTS[MARCH], tsa=authority.url)
    decide_on(life, authority, MONTH_ENDS[3:])
    results = finished(life)
    bundle = results.bundle

    assert "Live record: 8 on time, 2 late, 0 missing\nLate: model (2019-03-29), trend" in first_screen(bundle)
    assert "8 on time, 2 late, 0 missing" in results.report.read_text().partition("</header>")[0]
    # Wednesday's close is the first fill after the stamp, and it trades what counts as Tuesday's decision.
    assert list(tape_of(bundle)) == ["2019-01-31", "2019-02-28", "2019-04-02", "2019-04-30", "2019-05-31"]
    assert MARCH in tape_of(bundle, "trend")
    assert labels(bundle) == {"model_earns": "deviated", "trend_earns": "registered"}
    rows = bundle.sheets["family_summary"].records(variant="baseline")
    assert {row["strategy"]: row["evidence"] for row in rows} == {"model": "deviated", "trend": "registered"}
    assert bundle.runs[0].causality["model"].label == "not established"
    for shipped in (bundle, published(bundle)):
        found = audited(shipped, authority.root.read_bytes())
        assert found.consistent
        assert claim(found, "commitments").status == "not established"

    def call_it_clean(result):
        result["code"]["model"]["decisions_not_on_time"] = 0
        result["evidence"] = "registered"

    assert "its commitments make it 1" in said(audited(rebuilt(with_result(bundle, "main", call_it_clean))))
    on_time = with_cell(bundle.sheets["commitments"], 2, "status", "on_time")
    assert "status" in said(audited(published(with_sheets(bundle, commitments=on_time))))


@pytest.mark.parametrize(("is_stamped_later", "status"), [(False, "unstamped"), (True, "late")])
def test_turning_the_clock_back_makes_no_commitment_on_time(lived, authority, tmp_path, is_stamped_later, status):
    life = resumed(lived, "February", tmp_path)
    life.at(MARCH).decide(weights=WEIGHTS[MARCH])
    if is_stamped_later:
        life.at("2019-04-25").study.stamp(authority.url)
    bundle = finished(life).bundle
    assert statuses(bundle)[MARCH] == status
    assert f"2 {status}" in first_screen(bundle)
    assert labels(bundle)["model_earns"] == "deviated"


def test_a_clock_cannot_be_turned_back_past_a_stamp(lived, authority, tmp_path):
    life = resumed(lived, "February", tmp_path)
    decide_on(life, authority, ["2019-04-30"])
    before = life.ledger
    with pytest.raises(PreregError, match="clock"):
        life.at(MARCH).decide(weights=WEIGHTS[MARCH])
    assert life.ledger == before


def test_a_second_commitment_is_refused_and_a_forged_one_fails_the_audit(lived, honest, tmp_path):
    life = resumed(lived, "May", tmp_path)
    with pytest.raises(UsageError, match="already committed"):
        life.at("2019-05-31 23:00").decide(weights={"CCC": 1.0})

    def commit_twice(entries):
        last = max(place for place, entry in enumerate(entries) if entry["event"]["kind"] == "commitment")
        entries.insert(last + 2, entries[last])

    assert "commits a second time" in said(audited(with_ledger(honest[1].bundle, commit_twice)))


def test_a_skipped_month_is_missing_and_leaves_the_holdings_alone(lived, authority, tmp_path):
    life = resumed(lived, "February", tmp_path)
    decide_on(life, authority, MONTH_ENDS[3:])
    bundle = finished(life).bundle
    assert "8 on time, 0 late, 2 missing\nMissing: model (2019-03-29)" in first_screen(bundle)
    assert tape_of(bundle) == {day: weights for day, weights in WEIGHTS.items() if day != MARCH}
    assert labels(bundle) == {"model_earns": "deviated", "trend_earns": "registered"}
    assert [row["what"] for row in bundle.sheets["deviations"].records(kind="commitments")] == ["model"]


def test_an_amendment_wipes_no_count(lived, authority, tmp_path):
    life = resumed(lived, "February", tmp_path)
    path = life.study.folder / "protocol.json"
    protocol = json.loads(path.read_text())
    del protocol["strategies"]["model"], protocol["hypotheses"]["model_earns"], protocol["families"]["model"]
    protocol["data"] |= {"end": "2019-03-27"}
    path.write_text(json.dumps(protocol))
    life.at("2019-05-10").study.amend("It went badly.")
    assert list(statuses(finished(life).bundle).values()) == ["on_time", "on_time", "missing", "missing"]


def test_an_entry_that_is_cut_breaks_the_ledger(lived, tmp_path):
    life = resumed(lived, "May", tmp_path)
    lines = [line for line in life.ledger.splitlines(keepends=True) if f'"session":"{MARCH}"'.encode() not in line]
    (life.study.folder / "ledger.jsonl").write_bytes(b"".join(lines))
    with pytest.raises(IntegrityError):
        finished(life)


def test_a_chain_that_is_rebuilt_without_a_month_loses_its_later_stamps(lived, tmp_path):
    def is_of_march(entry):
        return entry["event"]["kind"] == "commitment" and entry["event"]["session"] == MARCH

    def is_a_later_stamp(entry):
        return entry["event"]["kind"] == "stamp" and entry["time"] > MARCH

    with_tokens = resumed(lived, "May", tmp_path / "with")
    rewrite_ledger(with_tokens, lambda entry: not is_of_march(entry))
    with pytest.raises(IntegrityError, match="covers a different message"):
        finished(with_tokens)

    without = resumed(lived, "May", tmp_path / "without")
    rewrite_ledger(without, lambda entry: not is_of_march(entry) and not is_a_later_stamp(entry))
    bundle = finished(without).bundle
    assert list(statuses(bundle).values()) == ["on_time", "on_time", "missing", "unstamped", "unstamped"]
    assert "4 on time, 0 late, 2 missing, 4 unstamped" in first_screen(bundle)
    assert audited(bundle).consistent


def test_price_rows_that_are_cut_hide_no_decision(lived, tmp_path):
    life = resumed(lived, "May", tmp_path)
    prices = life.prices[:"2019-06-24"]
    with pytest.raises(DataError, match="no row in 1 evaluation month"):
        finished(life, data=prices[prices.index.month + 12 * prices.index.year != 4 + 12 * 2019])

    bundle = finished(life, data=prices.drop(prices[MARCH:"2019-04-03"].index)).bundle
    assert (statuses(bundle)["2019-03-28"], statuses(bundle)[MARCH]) == ("missing", "unscheduled")
    assert "The prices lack 4 sessions" in first_screen(bundle)
    assert labels(bundle)["model_earns"] == "deviated"
    assert audited(bundle).consistent


def test_weights_that_are_swapped_in_an_export_fail_its_audit(honest):
    bundle = honest[1].bundle
    lines = bundle.panels["main"].files[REVEALED]
    files = bag_of(bundle)
    swapped = lines.replace(b'"weights":{"CCC":1.0}', b'"weights":{"AAA":1.0}')
    for content, fault in (
        (swapped, "not those that were committed"),
        (lines + lines[: lines.index(b"\n") + 1], "repeated"),
    ):
        assert content != lines
        assert fault in said(audit_files(rebagged(files, {f"panels/main/{REVEALED}": content})))

    # A forger who also changes the hash in the ledger loses every token below it.
    (line,) = set(swapped.splitlines(keepends=True)) - set(lines.splitlines(keepends=True))

    def rehash(entries):
        for entry in entries:
            if (entry["event"].get("strategy"), entry["event"].get("session")) == ("model", MARCH):
                entry["event"]["sha256"] = hashlib.sha256(line).hexdigest()

    forged = with_ledger(with_panel_files(bundle, {REVEALED: swapped}), rehash)
    assert "covers a different message" in said(audited(forged))


@pytest.mark.parametrize(
    ("edit", "fault"),
    [
        (lambda dates, weights: (dates, weights[:, ::-1]), "has other weights than were committed"),
        (lambda dates, weights: (np.delete(dates, 2), np.delete(weights, 2, 0)), "first on 2019-03-29"),
    ],
)
def test_a_tape_that_is_not_the_commitments_fails_the_audit(honest, edit, fault):
    def other_tape(analysis):
        key = ("model", "deterministic", "baseline")
        tape = analysis.tapes[key].tape()
        dates, weights = edit(tape.dates, tape.weights)
        forged = Tape(dates, tape.symbols, weights.copy(), tape.max_gross)
        analysis.tapes[key] = store(forged, analysis.protocol.execution.tape_form)

    assert fault in said(audited(published(rebuilt(honest[1].bundle, other_tape))))


def test_only_another_version_of_the_calendars_excuses_another_fill_time(honest):
    def with_another_fill(bundle):
        sheet = with_cell(bundle.sheets["commitments"], 0, "fill_time", "2019-02-01T18:00:00Z")
        return audited(with_sheets(bundle, commitments=sheet))

    bundle = honest[1].bundle
    assert "fill_time" in said(with_another_fill(bundle))
    environment = re.sub(rb"(exchange.calendars==)\S+", rb"\g<1>4.0", bundle.panels["main"].files["environment.txt"])
    assert with_another_fill(rebuilt(bundle, environment=environment)).headline == "partly checked"


def test_a_live_commitment_cannot_be_left_sealed(honest):
    bundle = honest[1].bundle
    lines = bundle.panels["main"].files[REVEALED].splitlines(keepends=True)
    kept = b"".join(line for line in lines if not (b'"model"' in line and MARCH.encode() in line))
    assert "is not revealed" in said(audited(with_panel_files(bundle, {REVEALED: kept})))


def test_revised_prices_give_a_rule_two_accounts(lived, honest, tmp_path):
    life = resumed(lived, "May", tmp_path)
    revised = life.prices[:"2019-06-24"].copy()
    # Only the history changes, so the committed weights earn exactly what they did on the first prices.
    revised.loc[:"2018-12-20"] *= [1.3, 0.75, 1.3]
    results = finished(life, data=revised)
    bundle = results.bundle
    (first,) = honest[1].bundle.sheets["family_summary"].records(strategy="trend", variant="baseline")
    both = {row["account"]: row["total_return"] for row in bundle.sheets["committed_accounts"].records()}
    assert both["committed"] == first["total_return"] != both["rule"]
    assert "Other weights: On these prices trend" in first_screen(bundle)
    assert results.evidence == "registered"
    assert audited(bundle).consistent
    assert reproduce(results.path, data=revised, jobs=1).grade == "identical"

    def other_account(analysis):
        series = analysis.series
        series.committed["trend", "deterministic"] = series.accounts["model", "deterministic", "baseline"]

    assert "series/committed/trend" in said(audited(rebuilt(bundle, other_account)))
    assert "is not the baseline" in said(audited(rebuilt(honest[1].bundle, other_account)))


def test_a_run_needs_the_secret_unless_a_rule_is_declared_to_have_lost_it(lived, tmp_path, monkeypatch):
    monkeypatch.delenv(SECRET_VARIABLE)
    life = resumed(lived, "May", tmp_path)
    before = life.ledger
    with pytest.raises(UsageError, match="--lost-secret"):
        finished(life)
    with pytest.raises(UsageError, match="has no weights but its commitments"):
        finished(life, lost_secret=True)
    assert life.ledger == before

    rule = Life(tmp_path / "rule", data__end="2019-06-20", uncertainty__block_sessions=5)
    rule.at(MARCH).decide()
    bundle = finished(rule, lost_secret=True).bundle
    assert "Not revealed: 1 commitment." in first_screen(bundle)
    assert audited(bundle).consistent


def test_an_exploration_that_fills_earlier_judges_the_stamps_again(lived, authority, tmp_path):
    life = resumed(lived, "February", tmp_path)
    life.at("2019-04-01 15:00").decide(weights=WEIGHTS[MARCH], tsa=authority.url)
    assert statuses(finished(life).bundle)[MARCH] == "on_time"
    long = life.download().stack().rename("close").reset_index().rename(columns={"level_1": "symbol"})
    explored = life.study.explore({"execution.fill": "next_open"}, data=long.assign(open=long["close"]), jobs=1).bundle
    assert statuses(explored)[MARCH] == "late"
    assert "2019-04-01" in tape_of(explored)
    assert audited(explored).consistent


def test_an_interim_counts_no_decision_that_can_still_be_made_and_reveals_no_later_one(lived, authority, tmp_path):
    life = resumed(lived, "February", tmp_path)
    results = life.at(MARCH).study.interim(data=life.download(), jobs=1)
    assert results.cautions[0] == "Live record: 4 on time, 0 late, 0 missing, 2 pending"
    assert results.evidence == "registered"
    decide_on(life, authority, MONTH_ENDS[2:4])
    export(tmp_path / "record.zip", study=life.study.folder, to_date=True, for_auditor=True)
    found = audit(tmp_path / "record.zip", tsa_root=authority.root)
    assert claim(found, "commitments").status == "verified"
    assert found.bundle.panels["main"].files[REVEALED].count(b"\n") == 4


def test_a_rehearsal_trades_a_stand_in_and_says_so(tmp_path):
    study = make_study(tmp_path, live_protocol(**HALF_A_YEAR), freeze=False)
    results = study.rehearse(markets=2, jobs=1)
    assert "Stand-in: Random weights stand in for model" in first_screen(results.bundle)
    assert "commitments" not in results.bundle.sheets
    assert audit(results.path).consistent


def test_develop_makes_no_trial_of_a_live_strategy(tmp_path):
    development = {"evaluation_start": "2018-03-01", "end": "2018-12-28"}
    life = Life(tmp_path, **HALF_A_YEAR, data__development=development)
    assert list(life.study.develop(data=life.download(), jobs=1).table["strategy"]) == ["trend"]


def test_a_live_strategy_cannot_be_frozen_into_a_window_that_has_begun(tmp_path):
    with pytest.raises(ProtocolError, match="expected a date after 2019-01-02"):
        Life(tmp_path / "frozen", frozen="2019-01-02 01:00", strategies={"model": LIVE})
    life = Life(tmp_path / "amended")
    (life.study.folder / "protocol.json").write_text(
        json.dumps(live_protocol(strategies={"trend": RULE, "model": LIVE}))
    )
    with pytest.raises(ProtocolError, match="expected a date after 2019-02-01"):
        life.at("2019-02-01").study.amend("One more.")


def test_results_that_pool_both_kinds_of_session_are_marked_and_given_apart(tmp_path):
    life = Life(tmp_path, frozen="2019-03-15 12:00", data__end="2019-06-20", uncertainty__block_sessions=5)
    results = finished(life)
    assert list(statuses(results.bundle, "trend")) == list(MONTH_ENDS[2:])
    returns = results.returns["trend"]
    (row,) = results.bundle.sheets["prospective_results"].records(part="prospective")
    assert float(row["total_return"]) == pytest.approx((1 + returns["2019-03-16":]).prod() - 1)
    figures = list((results.path / "data/figures").iterdir())
    assert figures
    for figure in figures:
        assert "Sessions to 2019-03-15 are retrospective" in figure.read_text()


def test_the_terminal_gives_each_side_of_the_freeze(tmp_path, capsys):
    life = Life(tmp_path, frozen="2019-03-15 12:00", data__end="2019-06-20", uncertainty__block_sessions=5)
    results = finished(life)
    say_results(results)
    said = capsys.readouterr().out
    assert "(67 prospective, pooled with 51 retrospective;" in said
    since = (1 + results.returns["trend"]["2019-03-16":]).prod() - 1
    assert re.search(rf"prospective +67 +{since:.2%}", said)


def test_the_first_screen_names_the_calendar_and_what_a_forked_ledger_can_do(honest):
    words = first_screen(honest[1].bundle)
    assert "by the hours of XNYS" in words
    assert "even a copy of this ledger with other decisions" in words


def test_a_second_final_run_on_a_new_download_is_no_deviation(lived, tmp_path):
    life = resumed(lived, "May", tmp_path)
    prices = life.prices
    shutil.rmtree(finished(life).path)
    life.prices = prices * 0.97
    later = finished(life)
    assert (later.evidence, later.bundle.state.deviations()) == ("registered", [])
    assert "rescaled" in set(later.tables["price_changes"]["change"])
    assert audit(export(tmp_path / "later.zip", bundle=later.path, for_auditor=True).path).consistent

    life.prices = prices
    finished(life)
    assert export(tmp_path / "restored.zip", study=life.study.folder).evidence == "registered"


def test_a_calendar_does_not_free_a_retrospective_study_from_its_first_prices(tmp_path):
    life = Life(tmp_path, frozen="2019-06-21 12:00", data__end="2019-06-20", uncertainty__block_sessions=5)
    finished(life)
    life.prices = life.prices * 0.97
    assert finished(life).evidence == "deviated"


@pytest.mark.long
def test_a_closure_without_notice_costs_nothing_once_the_calendar_has_it(lived, authority, tmp_path, monkeypatch):
    life = resumed(lived, "February", tmp_path)
    life.prices = life.prices.drop(pd.Timestamp(MARCH))
    with pytest.raises(DataError, match=f"--shut {MARCH}"):
        life.at(MARCH).decide(weights=WEIGHTS[MARCH])
    found = life.decide(weights=WEIGHTS[MARCH], tsa=authority.url, shut=[date(2019, 3, 29)])
    assert {(str(each.session), str(each.fill.date())) for each in found.decisions} == {("2019-03-28", "2019-04-01")}
    assert life.at("2019-04-01").decide(weights=WEIGHTS[MARCH]).outcome != "committed"
    decide_on(life, authority, MONTH_ENDS[3:])
    on_the_authors_word = life.at("2019-06-03").study.interim(data=life.download(), jobs=1)
    assert statuses(on_the_authors_word.bundle)["2019-03-28"] == "late"

    monkeypatch.setattr(Data, "closures", (date(2019, 3, 29),))  # As if the library had been upgraded.
    results = finished(life)
    assert set(statuses(results.bundle).values()) == {"on_time"}
    assert results.evidence == "registered"
    assert audit(results.path, tsa_root=authority.root).headline == "internally consistent"


@pytest.mark.parametrize(
    ("change", "fault"),
    [({"session": "9999-12-31"}, "outside the frozen window"), ({"strategy": "x" * 101}, "is not an entry")],
)
def test_a_commitment_beyond_the_limits_is_named(lived, tmp_path, change, fault):
    life = resumed(lived, "February", tmp_path)
    entries = [json.loads(line) for line in life.ledger.splitlines()]
    commitment = next(entry["event"] for entry in entries if entry["event"]["kind"] == "commitment")
    forged = chained([{"time": entries[-1]["time"], "event": commitment | change}], after=entries[-1])
    (life.study.folder / "ledger.jsonl").write_bytes(life.ledger + forged)
    assert fault in repr(life.at("2019-03-01").study.status())
