"""What leaves the author's machine, and what an audit or a reproduction makes of an export that withholds files."""

import gzip
import hashlib
import json
import pickle
import shutil
import zipfile

import pytest

from prereg.artifacts.audit.claims import audit_files
from prereg.artifacts.bundle import bag
from prereg.artifacts.bundle.container import read_container
from prereg.runner import IntegrityError, StrategyError, UsageError, audit, export, reproduce

from support import cli, make_study, saved, small_protocol, walks
from support.forgery import audited, claim, events, on_disk, rebagged, said, with_ledger
from support.lifecycle import edit
from support.predicting import RAGGED
from support.records import FIXTURES, opened
from support.reports import Page

RULE = """# the-secret-recipe
from pathlib import Path


def decide(history):
    share = float(Path("inputs/signal.csv").read_text().split()[-1])
    return {history.close.pct_change(20).iloc[-1].idxmax(): share}
"""
SIGNAL = "licensed-signal-one\n0.5\n"
LATER_SIGNAL = "licensed-signal-two\n0.75\n"
OWN = {"kind": "python", "file": "rule.py", "function": "decide", "params": {}, "files": ["inputs/signal.csv"]}
TAPE = "date,AAA,BBB,CCC\n2017-01-31,0.25,0.25,0.5\n2018-01-31,0.5,0.25,0.25\n"


def own_study(folder, declared=(), freeze=True, **changes):
    protocol = small_protocol(strategies__own=OWN | {"files": [*OWN["files"], *declared]}, switches=[], **changes)
    return make_study(folder, protocol, {"rule.py": RULE, "inputs/signal.csv": SIGNAL, **dict(declared)}, freeze)


def everything_in(path):
    """Every byte of an export, unpacked."""
    if path.is_dir():
        return b"\n".join(file.read_bytes() for file in path.rglob("*") if file.is_file())
    if path.suffix != ".zip":
        return path.read_bytes()
    with zipfile.ZipFile(path) as archive:
        return b"\n".join(archive.read(name) for name in archive.namelist())


def traces(table):
    """The rows of a CSV file, and each of its cells that is long enough not to occur by chance."""
    rows = table.splitlines()[1:]
    sample = rows[:: len(rows) // 40 + 1]
    return [*sample, *(cell for row in sample for cell in row.split(b",")[1:] if len(cell) > 12)]


def every_export(folder, study, bundles, **options):
    """Every form, from the study and from each bundle."""
    forms = [("public.zip", options), ("auditor.zip", options | {"for_auditor": True}), ("paper", {})]
    forms.append(("plan.md", {"withhold_code": options.get("withhold_code", False)}))
    for number, bundle in enumerate([None, *bundles]):
        for name, asked in forms:
            if name != "plan.md" or "rehearsal" not in str(bundle and bundle.name):
                yield export(folder / f"{number}-{name}", study=study.folder, bundle=bundle, **asked).path


@pytest.fixture(scope="module")
def prices(tmp_path_factory):
    return saved(walks(), tmp_path_factory.mktemp("prices") / "prices.csv")


@pytest.fixture(scope="module")
def story(tmp_path_factory, prices):
    """The prices are declared by mistake and amended away. The code fails, quoting its data. Both are then edited."""
    study = own_study(tmp_path_factory.mktemp("story"), {"oops.csv": prices.read_text()})
    rehearsal = study.rehearse(jobs=1)
    edit(study, strategies__own=OWN)
    (study.folder / "rule.py").write_text(RULE.replace(".split()[-1]", ""))
    study.amend("The prices were declared by mistake.")
    with pytest.raises(StrategyError, match="licensed-signal-one"):
        study.run(data=prices, jobs=1)
    (study.folder / "rule.py").write_text(RULE)
    (study.folder / "inputs/signal.csv").write_text(LATER_SIGNAL)
    study.amend("Mended.")
    run = study.run(data=prices, jobs=1)
    exploration = study.explore({"execution.cost_bps": 1}, data=prices, jobs=1)
    return study, run.path, exploration.path, rehearsal.path


@pytest.fixture(scope="module")
def hashes_only(story, tmp_path_factory):
    folder = tmp_path_factory.mktemp("export")
    return export(folder / "out.zip", study=story[0].folder, for_auditor=True, withhold_code=True).path


@pytest.mark.long
def test_no_export_in_any_form_holds_prices_or_data_or_withheld_code(story, prices, tmp_path):
    study, run, *others = story
    secrets = [*traces(prices.read_bytes()), b"licensed-signal", b"the-secret-recipe", b"idxmax"]
    assert all(secret in everything_in(run) for secret in secrets)
    paths = list(every_export(tmp_path, study, [run, *others], withhold_code=True))
    assert len(paths) == 15
    for path in paths:
        held = everything_in(path)
        assert not [secret for secret in secrets if secret in held], path.name
        assert path.suffix != ".zip" or audit(path).consistent


@pytest.mark.long
@pytest.mark.parametrize("pinned", [False, True])
def test_no_export_in_any_form_holds_a_dataset(prices, tmp_path, pinned):
    table = walks(("spread",), seed=7).rename_axis("date").to_csv()
    macro = {"kind": "common", "file": "macro.csv", "columns": ["spread"], "available": {"after_days": 1}}
    study = own_study(tmp_path / "study", {"copy.csv": table})
    (study.folder / "macro.csv").write_text(table)
    edit(study, strategies__own=OWN, datasets={"macro": macro | {"expires_after_days": None, "pinned": pinned}})
    study.amend("It is a dataset.")
    given = [prices] if pinned else [prices, study.folder / "macro.csv"]
    run = study.run(data=given, jobs=1).path
    assert audit(run).bundle.runs[0].retrieval.datasets
    secrets = [*traces(table.encode()), *traces(prices.read_bytes())]
    for path in every_export(tmp_path, study, [run], include="inputs"):
        held = everything_in(path)
        assert not [secret for secret in secrets if secret in held], path.name
    with pytest.raises(UsageError, match="no export may hold it"):
        export(tmp_path / "out.zip", study=study.folder, include="copy.csv")
    data = [prices, study.folder / "macro.csv"]
    assert reproduce(tmp_path / "0-public.zip", data=data, trust_code=True, jobs=1).grade == "identical"


@pytest.mark.long
def test_the_default_ships_code_and_says_what_it_withholds(story, prices, tmp_path):
    said_by_export = cli("export", tmp_path / "out.zip", "--study", story[0].folder).stdout
    assert (
        "Ships: PREREGISTRATION.md, protocol.json, rule.py\nWithholds: inputs/signal.csv, oops.csv\n" in said_by_export
    )
    assert "It holds every target weight" in said_by_export
    held = everything_in(tmp_path / "out.zip")
    assert b"the-secret-recipe" in held
    assert not any(secret in held for secret in (b"licensed-signal", *traces(prices.read_bytes())))
    assert b"Withheld: `inputs/signal.csv`, `oops.csv`." in held
    assert "Withheld, and not checked: inputs/signal.csv, oops.csv." in cli("audit", tmp_path / "out.zip").stdout


def test_a_runs_own_bundle_does_not_claim_to_hold_no_prices(story):
    readme = (story[1] / "data/README.md").read_text()
    assert "**Do not share this folder.** It holds `oops.csv`" in readme
    assert "holds no prices" not in readme


@pytest.mark.parametrize("name", ["inputs/signal.csv", "inputs", "./inputs/"])
def test_include_ships_every_version_of_a_file(story, prices, tmp_path, name):
    exported = export(tmp_path / "out.zip", study=story[0].folder, include=name)
    assert exported.withheld == ("oops.csv",)
    held = everything_in(exported.path)
    assert SIGNAL.encode() in held
    assert LATER_SIGNAL.encode() in held
    assert reproduce(exported.path, data=prices, trust_code=True, jobs=1).grade == "identical"


def test_include_refuses_what_it_cannot_ship(story, hashes_only, tmp_path):
    study, _, _, rehearsal = story
    for output, name, source, fault in [
        ("a.zip", "oops.csv", {"study": study.folder}, "no export may hold it"),
        ("a.zip", ".", {"study": study.folder}, "no export may hold it"),
        ("a.zip", "oops.csv", {"bundle": rehearsal}, "no export may hold it"),
        ("a.zip", "inputs/signals.csv", {"study": study.folder}, "no frozen file.*inputs/signal.csv"),
        ("a.zip", "rule.py", {"bundle": hashes_only}, "only the hash"),
        ("a.md", "rule.py", {"study": study.folder}, "Only a zip"),
    ]:
        with pytest.raises(UsageError, match=fault):
            export(tmp_path / output, include=[name], **source)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("copy", ["an earlier download", "other line endings"])
def test_a_near_copy_counts_as_prices(prices, tmp_path, copy):
    copies = {
        "an earlier download": {"old/Prices.csv": prices.read_text()[:5_000]},
        "other line endings": {"old/renamed.csv": prices.read_text().replace("\n", "\r\n")},
    }
    study = own_study(tmp_path / "study", copies[copy])
    study.run(data=prices, jobs=1)
    with pytest.raises(UsageError, match="no export may hold it"):
        export(tmp_path / "out.zip", study=study.folder, include="old")


def test_prices_that_were_saved_again_are_refused_and_signals_made_from_them_are_not(prices, tmp_path):
    closes = walks()
    copies = {
        "rounded.csv": closes.round(2).to_csv(),
        "long.tsv": closes.stack().rename_axis(["date", "symbol"]).rename("close").to_csv(sep="\t"),
        "monthly.csv": closes[["CCC", "AAA"]].resample("BME").last().to_csv(),
    }
    signals = {
        "ranks.csv": closes.pct_change(20).rank(axis=1).to_csv(),
        "averages.csv": closes.rolling(50).mean().to_csv(),
        "changes.csv": closes.pct_change(20).to_csv(),
    }
    study = own_study(tmp_path / "study", copies | signals)
    study.run(data=prices, jobs=1)
    for name in copies:
        with pytest.raises(UsageError, match="reads as prices"):
            export(tmp_path / "out.zip", study=study.folder, include=name)
    assert set(signals) < set(export(tmp_path / "out.zip", study=study.folder, include=list(signals)).shipped)


def test_a_dataset_that_was_saved_again_is_refused_and_so_is_what_cannot_be_looked_into(prices, tmp_path):
    macro = walks(["spread", "slope"], seed=3).resample("ME").last()
    unchecked = {
        "closes.pkl": pickle.dumps(walks()),
        "as_text.pkl": pickle.dumps(walks(), protocol=0),
        "closes.bin": gzip.compress(pickle.dumps(walks().to_numpy())),
        "closes.json": walks().to_json(date_format="iso").encode(),
    }
    copies = {"mine.parquet": macro.to_parquet(), "part.tsv": macro[["slope"]].round(1).to_csv(sep="\t").encode()}
    others = {"settings.json": b'{"window": 20, "capped": true}', "model.txt": b"tree\nnum_class=1\n"}
    files = unchecked | copies | others
    dataset = {"kind": "common", "file": "macro.csv", "columns": ["spread", "slope"], "expires_after_days": None}
    datasets = {"macro": dataset | {"available": {"after_days": 1}}}
    study = own_study(tmp_path / "study", dict.fromkeys(files, ""), freeze=False, datasets=datasets)
    for name, content in files.items():
        (study.folder / name).write_bytes(content)
    study.freeze()
    study.run(data=[prices, saved(macro, tmp_path / "macro.csv")], jobs=1)
    for names, reason in ((unchecked, "cannot be checked"), (copies, "as the dataset macro does")):
        for name in names:
            with pytest.raises(UsageError, match=reason):
                export(tmp_path / "out.zip", study=study.folder, include=name)
    assert set(others) < set(export(tmp_path / "out.zip", study=study.folder, include=list(others)).shipped)


def test_an_export_can_be_exported_again(hashes_only, tmp_path):
    assert (
        export(tmp_path / "again.zip", bundle=hashes_only, for_auditor=True).path.read_bytes()
        == hashes_only.read_bytes()
    )
    assert "rule.py" in export(tmp_path / "plan.md", bundle=hashes_only).withheld
    assert export(tmp_path / "paper", bundle=hashes_only).shipped == ()


def test_the_audit_names_what_it_lacks_and_checks_the_rest(story, hashes_only):
    found = audit(hashes_only)
    freeze = claim(found, "freeze")
    assert freeze.status == "not established"
    assert [detail.split()[0] for detail in freeze.details] == ["inputs/signal.csv", "oops.csv", "rule.py"]
    assert claim(audit(story[1]), "freeze").status == "verified"
    assert {claim(found, name).status for name in ("series", "tables", "derived", "report")} == {"verified"}


def test_tapes_replay_without_the_code(hashes_only, prices):
    (panel,) = reproduce(hashes_only, data=prices, trust_code=True, jobs=1).panels
    assert (panel.accounts.grade, panel.decisions.grade) == ("identical", "not established")
    assert "own: not rerun" in panel.decisions.details[0]
    assert "inputs/signal.csv, rule.py" in panel.decisions.details[0]


def test_reproduce_takes_withheld_files_by_their_hashes(story, hashes_only, prices, tmp_path):
    (tmp_path / "renamed.csv").write_text(LATER_SIGNAL)
    (tmp_path / "code").mkdir()
    (tmp_path / "code/theirs.py").write_text(RULE)
    singly = [prices, tmp_path / "renamed.csv", tmp_path / "code"]
    shutil.copy(prices, tmp_path)
    for data in (singly, tmp_path):
        assert reproduce(hashes_only, data=data, trust_code=True, jobs=1).grade == "identical"
    assert "--trust-code" in reproduce(hashes_only, data=singly, jobs=1).panels[0].decisions.details[0]
    (tmp_path / "signal.csv").write_text("another\n0.75\n")
    with pytest.raises(UsageError, match="SHA-256 differs"):
        reproduce(hashes_only, data=[prices, tmp_path / "signal.csv"], jobs=1)


@pytest.mark.parametrize(
    ("name", "content", "changes", "accounts"),
    [
        ("tape.csv", TAPE, {"strategies__given": {"kind": "tape", "file": "tape.csv"}}, "identical"),
        (
            "members.csv",
            "symbol,start,end\nAAA,2010-01-01,\nBBB,2010-01-01,\nCCC,2010-01-01,2018-06-29\n",
            {"panels__main__membership": {"file": "members.csv", "renames": {}}, **RAGGED},
            "not established",
        ),
    ],
    ids=["tape", "membership"],
)
def test_a_withheld_table_leaves_open_only_what_needs_it(prices, tmp_path, name, content, changes, accounts):
    study = make_study(tmp_path / "study", small_protocol(switches=[], **changes), {name: content})
    study.run(data=prices, jobs=1)
    path = export(tmp_path / "out.zip", study=study.folder).path
    (panel,) = reproduce(path, data=prices, jobs=1).panels
    assert (panel.accounts.grade, panel.decisions.grade) == (accounts, "not established")
    assert name in panel.decisions.details[0]
    (panel,) = reproduce(path, data=[prices, study.folder / name], jobs=1).panels
    assert panel.accounts.grade == "identical"
    assert panel.decisions.grade == ("not established" if name == "tape.csv" else "identical")
    assert not any("Withheld" in detail for detail in panel.decisions.details)


def with_withheld(files, changes, **payload):
    """The bag with other entries under `withheld` in its index. None removes one."""
    index = json.loads(bag.payload(files)["bundle.json"])
    index["withheld"] = {path: digest for path, digest in (index["withheld"] | changes).items() if digest}
    return rebagged(files, {"bundle.json": json.dumps(index, indent=2).encode() + b"\n", **payload})


def test_the_list_of_withheld_files_must_be_exact(hashes_only):
    files = read_container(hashes_only)
    assert audit_files(with_withheld(files, {})).consistent
    for changes in ({"rule.py": "0" * 64}, {"frozen/v1/rule.py": "0" * 64}, {"extra.csv": "0" * 64}, {"rule.py": None}):
        assert "misstates which files are withheld" in said(audit_files(with_withheld(files, changes)))
    assert "frozen/v1/rule.py is missing" in said(audit_files(with_withheld(files, {"frozen/v1/rule.py": None})))
    for path in ("study/rule.py", "study/frozen/v3/rule.py"):
        assert "no part of a bundle" in said(audit_files(rebagged(files, {path: b"# other code\n"})))


@pytest.mark.parametrize("name", ["protocol.json", "PREREGISTRATION.md", "protocol.lock"])
def test_the_plan_itself_cannot_be_withheld(hashes_only, name):
    files = read_container(hashes_only)
    path = f"frozen/v1/{name}"
    digest = hashlib.sha256(bag.payload(files)[f"study/{path}"]).hexdigest()
    assert f"{path} is missing" in said(audit_files(with_withheld(files, {path: digest}, **{f"study/{path}": None})))


@pytest.mark.parametrize("lie", [None, {"substantive": False}, {"after": "sha256 000000000000"}])
def test_a_change_to_a_withheld_file_cannot_be_hidden(hashes_only, lie):
    def forge(entries):
        amendment = events(entries, "amendment")[1]
        (change,) = [change for change in amendment["changes"] if change["what"] == "inputs/signal.csv"]
        amendment["changes"].remove(change)
        if lie:
            amendment["changes"].append(change | lie)

    assert "misstates what version 3 changed" in said(audited(with_ledger(audit(hashes_only).bundle, forge)))


@pytest.mark.long
def test_a_change_that_is_passed_off_as_line_endings_is_never_confirmed(story, hashes_only, prices, tmp_path):
    def forge(entries):
        for change in events(entries, "amendment")[1]["changes"]:
            if change["what"] == "inputs/signal.csv":
                change.update(before="", after="line endings only", substantive=False)

    forged = on_disk(with_ledger(audit(hashes_only).bundle, forge), tmp_path / "forged")
    assert "partly checked" in cli("audit", forged).stdout.splitlines()[0]
    doubt = "Label not confirmed: The ledger says that an amendment changed only the line endings of inputs/signal.csv"
    assert doubt in cli("audit", forged).stdout.splitlines()[1]
    assert doubt in (forged / "data/README.md").read_text()
    assert doubt.replace(":", "") in Page((forged / "data/report.html").read_bytes())["header"]
    frozen = story[0].folder / "frozen"
    latest = [prices, frozen / "v3/rule.py", frozen / "v3/inputs/signal.csv"]
    assert reproduce(forged, data=latest, trust_code=True, jobs=1).grade == "not established"
    with pytest.raises(IntegrityError, match="misstates what version 3 changed"):
        reproduce(forged, data=[prices, frozen], trust_code=True, jobs=1)


def test_one_copy_confirms_a_true_change_of_line_endings(prices, tmp_path):
    study = own_study(tmp_path / "study")
    signal = study.folder / "inputs/signal.csv"
    signal.write_bytes(SIGNAL.replace("\n", "\r\n").encode())
    assert not study.amend("Checked out on Windows.").substantive
    study.run(data=prices, jobs=1)
    path = export(tmp_path / "out.zip", study=study.folder, for_auditor=True).path
    assert audit(path).headline == "partly checked"
    assert reproduce(path, data=[prices, signal], trust_code=True, jobs=1).grade == "identical"


@pytest.mark.long
def test_a_study_of_the_first_release_exports_without_its_code_or_prices(tmp_path):
    record = FIXTURES / "0.1.0" / "rules"
    study = opened(record, tmp_path / "study")
    code = [path.read_bytes() for path in study.folder.glob("frozen/*/*.py")]
    assert code
    for path in every_export(
        tmp_path, study, [record / "for-auditor.zip", record / "rehearsal.zip"], withhold_code=True
    ):
        held = everything_in(path)
        assert not any(secret in held for secret in (*code, *traces((record / "prices.csv").read_bytes())))


@pytest.mark.long
def test_freeze_and_amend_name_the_data_files_that_they_copy(tmp_path):
    study = own_study(tmp_path, freeze=False)
    named = "Data files copied into frozen/, which Git tracks: inputs/signal.csv\n"
    assert named in cli("freeze", "--study", study.folder).stdout
    (tmp_path / "inputs/signal.csv").write_text(LATER_SIGNAL)
    assert named in cli("amend", "--reason", "New data.", "--study", study.folder).stdout
