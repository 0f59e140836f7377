"""What a release stored must open, whole, in every later one."""

import json
import shutil
import zipfile
from importlib import metadata

import pandas as pd
import pytest
from jsonschema import Draft202012Validator

from prereg.analysis.tables.catalog import DESCRIPTIONS
from prereg.artifacts.methods import current_methods
from prereg.protocol.ledger.chain import Entry
from prereg.protocol.parsing import json_schema
from prereg.protocol.releases import FIRST_RELEASE, RELEASES, newer_methods
from prereg.runner import audit, export

from support.fake_yahoo import FakeYahoo
from support.lifecycle import edit
from support.records import (
    FIXTURES,
    RECORDS,
    best_headline,
    bundles_of,
    check_bundle,
    check_study,
    details_of,
    is_corrected,
    name_of,
    opened,
    prices_of,
    recorded_rulings,
    rulings,
)

BUNDLES = [bundle for record in RECORDS for bundle in bundles_of(record)]
FIRST = FIXTURES / "0.1.0"


@pytest.mark.parametrize("record", RECORDS, ids=name_of)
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


@pytest.mark.parametrize("bundle", BUNDLES, ids=name_of)
def test_a_bundle_audits_and_reproduces(bundle):
    found, again = check_bundle(bundle)
    verified = {claim.name for claim in found.claims if claim.status == "verified"}
    assert verified >= {"files", "ledger", "formats", "record", "derived"}
    assert found.headline == best_headline(name_of(bundle), details_of(found))
    if bundle.name != "publishable.zip":
        assert "series" in verified
        doubts = [each for claim in found.claims if claim.name in ("tables", "intervals") for each in claim.details]
        assert all("not in this bundle" in each or "had no table" in each or is_corrected(each) for each in doubts)
    if bundle.parent.name == "predictions" and found.bundle.evidence != "rehearsal":
        # It holds an asset through a delisting, on whose proceeds 0.1.0 charged a trading cost.
        assert again.grade == "not established"
        assert "engine.event, version 1" in again.panels[0].accounts.details[-1]
    elif found.bundle.evidence != "rehearsal":
        for part in (part for panel in again.panels for part in (panel.prices, panel.accounts, panel.decisions)):
            assert part.grade in ("identical", "within tolerance") or any(map(is_corrected, part.details)), again


def test_the_first_releases_fixtures_hold_every_table_every_entry_and_both_tape_forms():
    bundles = [audit(path).bundle for path in BUNDLES if path.is_relative_to(FIRST)]
    tables = {f"table.{name}" for bundle in bundles for name, sheet in bundle.sheets.items() if sheet.rows}
    assert tables == {name for name in FIRST_RELEASE if name.startswith("table.")}
    tests = {f"test.{row['test']}" for bundle in bundles for row in bundle.sheets["hypotheses"].records()}
    assert tests == {name for name in FIRST_RELEASE if name.startswith("test.")}
    with zipfile.ZipFile(FIRST / "rules" / "for-auditor.zip") as archive:
        released = json.loads(member(archive, "ledger-entry.schema.json"))
    kinds = {entry.event.kind for bundle in bundles for entry in bundle.state.ledger.entries}
    assert kinds == set(released["properties"]["event"]["discriminator"]["mapping"])
    assert kinds <= set(json_schema(Entry)["properties"]["event"]["discriminator"]["mapping"])
    assert {bundle.plan.protocol.execution.tape_form for bundle in bundles} == {"records", "compact"}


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


@pytest.mark.parametrize("name", ["trades", "rules"])  # The second has a rule in Python.
def test_a_lost_bundle_of_an_earlier_release_is_restored(tmp_path, name):
    study = opened(FIRST / name, tmp_path / "study")
    shutil.rmtree(study.folder / "runs")
    study.run(data=prices_of(FIRST / name / "for-auditor.zip"), jobs=1)
    export(tmp_path / "out.zip", study=study.folder, for_auditor=True)
    found = audit(tmp_path / "out.zip")
    assert (found.headline, found.bundle.evidence) == (best_headline(name, details_of(found)), "registered")
    original = audit(FIRST / name / "for-auditor.zip").bundle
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


def test_no_key_of_a_released_protocol_has_a_narrower_range_today():
    """Stored protocols are still parsed by today's models. A stricter check belongs in `validation/rules.py`."""
    with zipfile.ZipFile(FIRST / "rules" / "for-auditor.zip") as archive:
        released = json.loads(member(archive, "protocol.schema.json"))
    today = json_schema()
    del released["properties"]["format"]
    released["$defs"]["Uncertainty"]["required"].append("intervals")
    assert list(narrowed(released, today, "")) == []
    today["$defs"]["Family"]["properties"]["level"]["maximum"] = 0.2
    assert list(narrowed(released, today, "")) == ["/$defs/Family/properties/level/maximum"]
    today["$defs"]["PredictiveAbility"]["properties"]["benchmark"]["maxLength"] = 4
    assert "/$defs/PredictiveAbility/properties/benchmark" in narrowed(released, today, "")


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


def test_every_release_has_its_row_and_no_method_goes_backwards():
    version = metadata.version("prereg-backtest")
    if "dev" not in version:
        assert RELEASES[version] == current_methods()
    for methods in RELEASES.values():
        assert newer_methods(methods, than=current_methods()) == []
    assert {f"table.{name}" for name in DESCRIPTIONS} <= current_methods().keys()
