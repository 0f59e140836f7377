"""Honest studies whose bundles are large, littered or on an unusual disk. Each ends in a registered, audited export."""

import errno
import os
import stat
import zipfile
from pathlib import Path

import numpy as np
import pytest

from prereg.artifacts.bundle import bag, limits
from prereg.artifacts.bundle.container import read_container
from prereg.artifacts.bundle.packing import write_folder
from prereg.engines import positions
from prereg.protocol.errors import DiskError, IntegrityError, ProtocolError
from prereg.runner import audit, export, reproduce

from support import make_study, saved, small_protocol, walks
from support.forgery import rebagged
from support.lifecycle import events

SYMBOLS = [f"S{number:02}" for number in range(40)]
DAILY = small_protocol(
    panels__main__symbols=SYMBOLS,
    schedule={"kind": "daily"},
    strategies={f"trend{days}": {"kind": "ts_momentum", "lookback_sessions": days} for days in (20, 60)},
    switches=["zero_cost"],
)
TAPE = "panels/main/tapes/trend20.deterministic.npz"


def exported(study, folder):
    """The zip for an auditor, once it and the publishable one have passed their audits as registered."""
    for name, headline in (("public.zip", "partly checked"), ("whole.zip", "internally consistent")):
        export(folder / name, study=study.folder, for_auditor=name == "whole.zip")
        found = audit(folder / name)
        assert (found.headline, found.bundle.evidence) == (headline, "registered")
    return folder / "whole.zip"


@pytest.fixture(scope="module")
def prices(tmp_path_factory):
    return saved(walks(SYMBOLS), tmp_path_factory.mktemp("prices") / "prices.csv")


@pytest.mark.long
@pytest.mark.parametrize("form", ["records", "compact"])
def test_daily_rules_fit_where_their_canonical_tapes_would_not(tmp_path, monkeypatch, prices, form):
    monkeypatch.setattr(limits, "MAX_BYTES", 3 << 20)  # The two tapes of records are 5 MiB.
    study = make_study(tmp_path / "study", DAILY | {"execution": DAILY["execution"] | {"tape_form": form}})
    results = study.run(data=prices)
    assert (results.path / "data" / TAPE).stat().st_size < 40_000
    assert results.tables["deviations"].empty
    (panel,) = reproduce(exported(study, tmp_path), data=prices, jobs=1).panels
    assert (panel.accounts.grade, panel.decisions.grade) == ("identical", "identical")


def test_no_hash_in_the_ledger_depends_on_the_compressor(tmp_path, monkeypatch, prices):
    first = make_study(tmp_path / "first", DAILY).run(data=prices)
    compressor = zipfile._get_compressor
    monkeypatch.setattr(zipfile, "_get_compressor", lambda method, level: compressor(method, 9))
    second = make_study(tmp_path / "second", DAILY).run(data=prices)
    assert (first.path / "data" / TAPE).read_bytes() != (second.path / "data" / TAPE).read_bytes()
    assert events(tmp_path / "first", "result")[0].panels == events(tmp_path / "second", "result")[0].panels


def test_other_positions_or_a_second_copy_of_a_tape_fail_the_audit(tmp_path, prices):
    files = read_container(make_study(tmp_path / "study", DAILY).run(data=prices).path)
    nudged = positions.read_npz(bag.payload(files)[TAPE])
    nudged.weights[0] = np.nextafter(nudged.weights[0], 0)
    days = np.arange(15_000).astype("datetime64[D]")
    symbols = tuple(f"S{number:04}" for number in range(10_000))
    vast = positions.Positions(1.0, days, symbols, np.zeros(len(days), int), nudged.columns[:0], nudged.weights[:0])
    forgeries = [
        ({TAPE: positions.write_npz(nudged)}, "npz differs from what the run wrote"),
        ({TAPE: positions.write_npz(vast)}, "more positions than its study can have"),
        ({TAPE: b"PK"}, "npz: not a tape"),
        ({TAPE: None}, "is missing"),
        ({TAPE.replace(".npz", ".json"): b"{}"}, "json is no part of this bundle"),
    ]
    for number, (changes, words) in enumerate(forgeries):
        write_folder(rebagged(files, changes), tmp_path / str(number))
        assert words in "\n".join(audit(tmp_path / str(number)).faults)


def test_a_bundle_of_more_than_ten_thousand_files_is_read_back(tmp_path):
    files = bag.bag_files({f"series/{number}.csv": b"1" for number in range(10_001)}, {})
    with zipfile.ZipFile(tmp_path / "bundle.zip", "w") as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    assert read_container(tmp_path / "bundle.zip") == files


def test_a_study_of_many_files_is_exported_up_to_the_limit_itself(tmp_path, monkeypatch, prices):
    offsets = small_protocol(
        panels__main__symbols=SYMBOLS[:3], schedule={"kind": "every_n", "sessions": 60}, switches=["every_offset"]
    )
    study = make_study(tmp_path / "study", offsets)
    files = read_container(study.run(data=prices).path)
    monkeypatch.setattr(limits, "MAX_FILES", len(files))
    assert read_container(exported(study, tmp_path)).keys() == files.keys()


def test_a_run_writes_no_bundle_that_an_audit_would_refuse(tmp_path, monkeypatch, prices):
    study = make_study(tmp_path / "study", DAILY)
    with monkeypatch.context() as patch, pytest.raises(ProtocolError, match="bundle would have"):
        patch.setattr(limits, "MAX_BYTES", 100_000)
        study.run(data=prices)
    assert not events(study.folder, "result")
    assert not list(study.folder.glob("runs/*"))


def test_litter_is_noted_and_never_exported(tmp_path, prices):
    study = make_study(tmp_path / "study", DAILY)
    bundle = study.run(data=prices).path
    for name in (".DS_Store", "data/._report.html", "data/figures/Thumbs.db", "data/tables/~$hypotheses.csv"):
        (bundle / name).write_bytes(b"\0")
    (study.folder / "frozen" / "v1" / ".DS_Store").write_bytes(b"\0")
    files_claim = audit(bundle).claims[0]
    assert files_claim.status == "verified"
    assert "'.DS_Store', 'data/._report.html'" in files_claim.details[0]
    whole = exported(study, tmp_path)
    assert not audit(whole).claims[0].details

    with zipfile.ZipFile(whole, "a") as archive:
        for name in archive.namelist():
            archive.writestr(f"__MACOSX/{Path(name).parent.as_posix()}/._{Path(name).name}", b"\0")
    assert audit(whole).headline == "internally consistent"
    (bundle / "data" / "notes.txt").write_bytes(b"")
    with pytest.raises(IntegrityError, match=r"notes\.txt' was added"):
        export(tmp_path / "again.zip", study=study.folder)


def failing_on_folders(monkeypatch, code):
    sync = os.fsync

    def fsync(descriptor):
        if stat.S_ISDIR(os.fstat(descriptor).st_mode):
            raise OSError(code, os.strerror(code))
        sync(descriptor)

    monkeypatch.setattr(os, "fsync", fsync)


@pytest.mark.long
@pytest.mark.parametrize("code", [errno.EINVAL, errno.ENOTSUP, errno.EACCES])
def test_a_filesystem_need_not_sync_folders(tmp_path, monkeypatch, prices, code):
    failing_on_folders(monkeypatch, code)
    study = make_study(tmp_path / "study", DAILY)
    study.run(data=prices)
    assert exported(study, tmp_path).is_file()


@pytest.mark.skipif(os.name == "nt", reason="Windows cannot open a folder")
@pytest.mark.parametrize("code", [errno.EIO, errno.ENOSPC])
def test_a_failing_disk_still_fails_the_run(tmp_path, monkeypatch, prices, code):
    study = make_study(tmp_path / "study", DAILY)
    failing_on_folders(monkeypatch, code)
    with pytest.raises(DiskError, match=os.strerror(code)):
        study.run(data=prices)
