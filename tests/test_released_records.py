"""What a release stored must open, whole, in every later one."""

import json
import shutil
import tomllib
import zipfile
from datetime import UTC, datetime
from fnmatch import fnmatch
from functools import cache

import pandas as pd
import pytest
from jsonschema import Draft202012Validator

from prereg.analysis.tables.catalog import DESCRIPTIONS
from prereg.artifacts.methods import current_methods
from prereg.protocol.ledger.chain import Entry
from prereg.protocol.parsing import json_schema
from prereg.protocol.releases import RELEASES, newer_methods
from prereg.runner import Study, audit, export

from support import ROOT, NoteCollector
from support.clocks import SECRET, SetClock
from support.fake_yahoo import FakeYahoo
from support.lifecycle import edit
from support.records import (
    FIXTURES,
    RECORDS,
    audited,
    best_headline,
    bundles_of,
    check_bundle,
    check_study,
    details_of,
    is_corrected,
    is_expected,
    name_of,
    opened,
    prices_of,
    recorded_rulings,
    rulings,
)

BUNDLES = [bundle for record in RECORDS for bundle in bundles_of(record)]
FIRST = FIXTURES / "0.1.0"
SECOND = FIXTURES / "0.2.0"
RESTORED = [FIXTURES / release / name for release in RELEASES for name in ("trades", "rules")]
"""The second of each release has a rule in Python."""
audited_once = cache(audited)


def quick_if_first(paths):
    """Those of 0.2.0 on are long tests. The quick ones still audit each of their bundles."""
    earliest = ("format-1", "0.1.0")
    return [pytest.param(path, marks=() if name_of(path).startswith(earliest) else pytest.mark.long) for path in paths]


@pytest.mark.parametrize("record", quick_if_first(RECORDS), ids=name_of)
def test_a_study_verifies_keeps_its_verdicts_and_exports(record, tmp_path):
    exported = check_study(record, tmp_path)
    if exported:
        assert exported.headline == best_headline(name_of(record), details_of(exported))
        export(tmp_path / "paper", bundle=tmp_path / "for-auditor.zip")
        assert (tmp_path / "paper" / "main.tex").is_file()


@pytest.mark.parametrize("record", RECORDS[1:], ids=name_of)
def test_status_says_what_the_release_said(record, tmp_path):
    said = json.loads((record / "status.json").read_bytes())
    status = opened(record, tmp_path / "study").status()
    assert (status.state, status.trials) == (said["state"], said["trials"])
    assert list(map(list, status.panels)) == said["panels"]
    assert [[each.kind, each.what, each.timing] for each in status.deviations] == said["deviations"]


@pytest.mark.parametrize("bundle", quick_if_first(BUNDLES), ids=name_of)
def test_a_bundle_audits_and_reproduces(bundle):
    found, again = check_bundle(bundle)
    verified = {claim.name for claim in found.claims if claim.status == "verified"}
    assert verified >= {"files", "ledger", "formats", "record", "derived"}
    assert found.headline == best_headline(name_of(bundle), details_of(found))
    if bundle.name != "publishable.zip":
        # Only the primary specification of the fund's grid has a tape to check its series against.
        assert "series" in verified or bundle.parent.name == "fund"
        doubts = [each for claim in found.claims if claim.name in ("tables", "intervals") for each in claim.details]
        assert all("not in this bundle" in each or "had no table" in each or is_corrected(each) for each in doubts)
    if bundle.parent == FIRST / "predictions":
        # It holds an asset through a delisting, on whose proceeds 0.1.0 charged a trading cost.
        assert again.grade == "not established"
        assert "engine.event, version 1" in again.panels[0].accounts.details[-1]
    elif found.bundle.evidence != "rehearsal":
        for part in (part for panel in again.panels for part in (panel.prices, panel.accounts, panel.decisions)):
            assert part.grade in ("identical", "within tolerance") or any(map(is_expected, part.details)), again


@pytest.mark.xdist_group("released")
@pytest.mark.parametrize("release", RELEASES)
def test_a_releases_fixtures_pass_their_audits_and_hold_its_every_table_test_and_entry(release):
    """The tables and tests are those of the release's row, and the entries those of the schema that it shipped."""
    audits = [audited_once(path) for path in BUNDLES if path.is_relative_to(FIXTURES / release)]
    assert [fault for found in audits for fault in found.faults] == []
    bundles = [found.bundle for found in audits]
    tables = {f"table.{name}" for bundle in bundles for name, sheet in bundle.sheets.items() if sheet.rows}
    assert tables == {name for name in RELEASES[release] if name.startswith("table.")}
    tests = {f"test.{row['test']}" for bundle in bundles for row in bundle.sheets["hypotheses"].records()}
    assert tests == {name for name in RELEASES[release] if name.startswith("test.")}
    with zipfile.ZipFile(FIXTURES / release / "rules" / "for-auditor.zip") as archive:
        released = json.loads(member(archive, "ledger-entry.schema.json"))
    kinds = {entry.event.kind for bundle in bundles for entry in bundle.state.ledger.entries}
    assert kinds == entry_kinds(released)
    assert kinds <= entry_kinds(json_schema(Entry))
    assert {bundle.plan.protocol.execution.tape_form for bundle in bundles} == {"records", "compact"}


def entry_kinds(schema):
    return set(schema["properties"]["event"]["discriminator"]["mapping"])


@pytest.mark.xdist_group("released")
def test_the_second_releases_fixtures_hold_each_new_file_and_each_label():
    paths = [path for path in BUNDLES if path.is_relative_to(SECOND)]
    names = []
    for path in paths:
        with zipfile.ZipFile(path) as archive:
            names += archive.namelist()
    series = ("committed/*", "groups/*", "group_counts/*", "slopes/*", "specifications/*.npy", "factors.csv")
    others = ("commitments.jsonl", "tapes/*.npz", "tapes/data_lag_1/*", "tables/main/*")
    for pattern in (*series, *others):
        assert any(fnmatch(name, f"*/{pattern}") for name in names), pattern
    bundles = [audited_once(path).bundle for path in paths]
    assert {name for bundle in bundles for name in bundle.withheld_names} >= {"rule.py", "members.csv"}
    labels = {"rehearsal", "development", "exploratory", "deviated", "registered"}
    assert {bundle.evidence for bundle in bundles} == labels


def test_a_live_record_still_audits_long_after_its_authoritys_certificates_ran_out():
    found = audited(SECOND / "live" / "interim.zip", clock=lambda: datetime(2100, 1, 1, tzinfo=UTC))
    assert found.headline == best_headline("live", details_of(found))
    assert {claim.name: claim.status for claim in found.claims}["commitments"] == "verified"
    assert found.currency.window_is_over


@pytest.mark.long
def test_a_live_study_that_a_release_began_goes_on_and_reveals_what_that_release_sealed(tmp_path):
    record = SECOND / "live-under-way"
    clock = SetClock("2019-05-31 22:00")
    study = Study(opened(record, tmp_path / "study").folder, clock=clock)
    prices = pd.read_csv(record / "prices.csv", index_col=0, parse_dates=True)
    study.decide(data=prices[:"2019-05-31"], secret=SECRET, jobs=1)
    clock.set("2019-07-01 22:00")
    results = study.run(data=prices, secret=SECRET, jobs=1)
    assert results.evidence == "registered"
    assert results.tables["commitments"]["status"].tolist()[:4] == ["on_time", "on_time", "on_time", "unstamped"]
    assert len((results.path / "data/panels/main/commitments.jsonl").read_bytes().splitlines()) == 4
    assert audit(results.path, tsa_root=record / "authority.pem").faults == []


@pytest.mark.long
def test_trials_that_a_release_kept_are_listed_and_count_once(tmp_path):
    study = opened(SECOND / "fund", tmp_path / "study")
    trials = study.status().trials
    assert len(study.trials().table) == len(list(study.folder.glob("trials/*.json")))
    study.develop(data=SECOND / "fund" / "prices.csv", jobs=1)
    assert study.run(data=SECOND / "fund" / "prices.csv", jobs=1).evidence == "registered"
    assert study.status().trials == trials


def member(archive, ending):
    (name,) = [name for name in archive.namelist() if name.endswith(ending)]
    return archive.read(name)


def test_a_finished_study_runs_again_as_registered_and_its_trials_are_not_counted_twice(tmp_path):
    record = FIXTURES / "format-1"
    study = opened(record, tmp_path / "study")
    before = study.status()
    again = study.run(jobs=1)
    assert again.evidence == "registered"
    first = audit(record / "bundle.zip").bundle.sheets["family_summary"]
    sharpes = [float(row["cash_excess_sharpe"]) for row in first.records()]
    assert again.tables["family_summary"]["cash_excess_sharpe"].tolist() == pytest.approx(sharpes, abs=1e-9)
    assert (study.status().verdicts, study.status().trials) == (before.verdicts, before.trials)
    # Today's test gives other p-values, so the binding ones are those of a run that this bundle does not hold.
    assert (audit(again.path).headline, audit(again.path).faults) == ("partly checked", [])


@pytest.mark.parametrize("record", quick_if_first(RESTORED), ids=name_of)
def test_a_lost_bundle_of_an_earlier_release_is_restored(tmp_path, record):
    watcher = NoteCollector()
    study = Study(opened(record, tmp_path / "study").folder, watcher=watcher)
    shutil.rmtree(study.folder / "runs")
    rerun = study.run(data=prices_of(record / "for-auditor.zip"), jobs=1)
    original = audit(record / "for-auditor.zip").bundle
    has_other_prices = rerun.bundle.runs[0].retrieval.bars_sha256 != original.runs[0].retrieval.bars_sha256
    if has_other_prices and "can change a last digit" in watcher.notes[-1]:
        export(tmp_path / "later.zip", bundle=rerun.path)
        assert audit(tmp_path / "later.zip").faults == []
        pytest.skip("this processor generates the record's prices with other last bits, and a table shows it")
    export(tmp_path / "out.zip", study=study.folder, for_auditor=True)
    found = audit(tmp_path / "out.zip")
    assert (found.headline, found.bundle.evidence) == (best_headline(record.name, details_of(found)), "registered")
    assert [run.causality for run in found.bundle.runs] == [run.causality for run in original.runs]
    assert found.bundle.sheets_of("main") == original.sheets_of("main")


def test_an_old_exploration_made_again_is_the_same_trial(tmp_path):
    study = opened(FIRST / "rules", tmp_path / "study")
    session = FakeYahoo(pd.read_csv(FIRST / "rules" / "prices.csv", index_col=0, parse_dates=True)).session
    trials = study.status().trials
    for lookback, new in ((20, 0), (21, 1)):
        explored = study.explore({"strategies.trend.lookback_sessions": lookback}, "other", session=session, jobs=1)
        assert study.status().trials == trials + new
    assert audit(explored.path).faults == []


def test_a_frozen_study_runs_with_its_bytes_unchanged(tmp_path):
    study = opened(FIRST / "not-run", tmp_path / "study")
    stored = {path: path.read_bytes() for path in study.folder.rglob("protocol.*")}
    ledger = (study.folder / "ledger.jsonl").read_bytes()
    assert study.run(data=FIRST / "not-run" / "prices.csv", jobs=1).evidence == "registered"
    export(tmp_path / "out.zip", study=study.folder, for_auditor=True)
    assert audit(tmp_path / "out.zip").headline == "internally consistent"
    assert {path: path.read_bytes() for path in stored} == stored
    assert (study.folder / "ledger.jsonl").read_bytes().startswith(ledger)


def test_moving_a_finished_study_to_the_new_format_changes_no_verdict_label_or_trial(tmp_path):
    record = FIRST / "trades"
    study = opened(record, tmp_path / "study")
    edit(study, format=2, uncertainty__intervals="percentile")
    assert not study.amend("The new format.").substantive
    assert study.run(jobs=1).evidence == "registered"
    assert (rulings(study.status().verdicts), study.status().trials) == (recorded_rulings(record), 1)
    export(tmp_path / "out.zip", study=study.folder, for_auditor=True)
    found = audit(tmp_path / "out.zip")
    assert found.headline == best_headline("trades", details_of(found))


@pytest.mark.parametrize("release", RELEASES)
def test_no_key_of_a_released_protocol_has_a_narrower_range_today(release):
    """Stored protocols are still parsed by today's models. A stricter check belongs in `validation/rules.py`."""
    with zipfile.ZipFile(FIXTURES / release / "rules" / "for-auditor.zip") as archive:
        released = json.loads(member(archive, "protocol.schema.json"))
    today = json_schema()
    del released["properties"]["format"]
    released["$defs"]["Uncertainty"]["required"].append("intervals")
    assert list(narrowed(released, today, "")) == []
    today["$defs"]["Family"]["properties"]["level"]["maximum"] = 0.2
    assert list(narrowed(released, today, "")) == ["/$defs/Family/properties/level/maximum"]
    today["$defs"]["PredictiveAbility"]["properties"]["benchmark"]["maxLength"] = 4
    assert any(
        path.startswith("/$defs/PredictiveAbility/properties/benchmark") for path in narrowed(released, today, "")
    )


def narrowed(old, new, path):
    """The places where the schema `new` refuses something that `old` accepted."""
    if "enum" in old:
        if not all(map(Draft202012Validator(new).is_valid, old["enum"])):
            yield path
        return
    lower = ("minimum", "exclusiveMinimum", "minLength", "minItems", "minProperties")
    upper = ("maximum", "exclusiveMaximum", "maxLength", "maxItems", "maxProperties")
    for key in (key for key in (*lower, *upper, "pattern", "const", "type") if key in new):
        if key not in old:
            is_narrower = True
        elif key in lower or key in upper:
            is_narrower = new[key] > old[key] if key in lower else new[key] < old[key]
        else:
            is_narrower = new[key] != old[key]
        if is_narrower:
            yield f"{path}/{key}"
    if "enum" in new and "const" in old and old["const"] not in new["enum"]:
        yield path
    if not set(new.get("required", ())) <= set(old.get("required", ())):
        yield path
    for key in ("$defs", "properties", "patternProperties"):
        for name, part in old.get(key, {}).items():
            if name not in new.get(key, {}):
                yield f"{path}/{key}/{name}"
            else:
                yield from narrowed(part, new[key][name], f"{path}/{key}/{name}")
    for key in ("items", "additionalProperties", "propertyNames"):
        if isinstance(old.get(key), dict):
            yield from narrowed(old[key], new.get(key, {}), f"{path}/{key}")
    for key in ("anyOf", "oneOf"):
        for branch in old.get(key, ()):
            kin = [other for other in new.get(key, ()) if other.get("$ref") == branch.get("$ref")]
            if all(any(narrowed(branch, other, "")) for other in kin):
                yield f"{path}/{key}"


def test_a_final_version_has_a_row_with_todays_methods():
    version = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]["version"]
    if ".dev" in version:
        assert version.partition(".dev")[0] not in RELEASES
    else:
        assert list(RELEASES.items())[-1] == (version, current_methods())


def test_no_method_goes_backwards():
    for methods in RELEASES.values():
        assert newer_methods(methods, than=current_methods()) == []
    assert {f"table.{name}" for name in DESCRIPTIONS} <= current_methods().keys()
