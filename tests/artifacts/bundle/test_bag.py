"""Bags against other tools, and against every edit of one file or several."""

import hashlib
import io
import os
import shutil
import subprocess
import zipfile

import bagit
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from prereg.artifacts.bundle.bag import INFO, MANIFEST, TAG_MANIFEST, bag_files, check_bag, payload
from prereg.artifacts.bundle.packing import write_folder, zip_bytes
from prereg.protocol.errors import ProtocolError, UsageError

PAYLOAD = {"tables/a b.csv": b"x\r\n1\r\n", "código/株.py": b"pass\n", "empty": b"", " top 10%.txt": b"\xff"}
BAG = bag_files(PAYLOAD, {"External-Description": "Ações,\nPayload-Oxum: 1.1"})


def resealed(files):
    """The files with a tag manifest that matches them again, as a forger would leave them."""
    names = sorted(name for name in files if "/" not in name and name != TAG_MANIFEST)
    lines = [f"{hashlib.sha256(files[name]).hexdigest()}  {name}\n" for name in names]
    return files | {TAG_MANIFEST: "".join(lines).encode()}


def test_a_new_bag_has_no_fault():
    assert check_bag(BAG) == []
    assert payload(BAG) == PAYLOAD
    assert BAG[INFO].endswith(b"\nPayload-Oxum: 12.4\n")


def test_the_bagit_package_accepts_folder_and_zip(tmp_path):
    write_folder(BAG, tmp_path / "new" / "folder")
    zipfile.ZipFile(io.BytesIO(zip_bytes(BAG, "top"))).extractall(tmp_path)
    for folder in (tmp_path / "new" / "folder", tmp_path / "top"):
        bag = bagit.Bag(str(folder))
        assert bag.validate()
        assert bag.version_info == (1, 0)
        assert bag.info["External-Description"] == "Ações, Payload-Oxum: 1.1"


@pytest.mark.skipif(not shutil.which("sha256sum"), reason="needs sha256sum")
def test_sha256sum_accepts_both_manifests(tmp_path):
    write_folder(BAG, tmp_path)
    done = subprocess.run(["sha256sum", "--strict", "-c", MANIFEST, TAG_MANIFEST], cwd=tmp_path, capture_output=True)
    assert done.returncode == 0
    assert done.stdout.count(b": OK") == len(BAG) - 1


def test_a_zip_depends_only_on_names_and_contents():
    zipped = zip_bytes(BAG, "top")
    assert zipped == zip_bytes(dict(reversed(BAG.items())), "top")
    assert {member.date_time for member in zipfile.ZipFile(io.BytesIO(zipped)).infolist()} == {(1980, 1, 1, 0, 0, 0)}


def test_every_file_and_folder_is_synced(tmp_path, monkeypatch):
    synced = set()
    monkeypatch.setattr(os, "fsync", lambda descriptor: synced.add(os.fstat(descriptor).st_ino))
    write_folder(BAG, tmp_path / "runs" / "one")
    paths = [tmp_path, *tmp_path.rglob("*")]
    assert synced == {path.stat().st_ino for path in paths if path.is_file() or os.name != "nt"}


def test_writing_neither_overwrites_nor_leaves_the_folder(tmp_path):
    write_folder({"a": b"first"}, tmp_path / "bag")
    for name in ("a", "../b"):
        with pytest.raises(UsageError, match="Cannot write"):
            write_folder({name: b"second"}, tmp_path / "bag")
    assert [path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()] == [b"first"]


@pytest.mark.parametrize(
    "name", ["../a", "/a", "a\\b", "a\nb", "a ", "a%0Ab", "nul.txt", "a:b", "EMPTY", "empty/a", "e\u0301", "x" * 256]
)
def test_names_that_would_not_travel_are_refused(name):
    with pytest.raises(ProtocolError, match="cannot go into a bundle"):
        bag_files(PAYLOAD | {name: b""}, {})


@st.composite
def edits(draw):
    """A file's name and its new content, or None to delete it."""
    kind = draw(st.sampled_from(["splice", "splice", "shuffle", "delete", "add"]))
    if kind == "add":
        name = draw(st.sampled_from(["", "data/", "data/tables/", "other/"])) + draw(st.text(min_size=1, max_size=5))
        assume(name not in BAG)
        return name, draw(st.binary(max_size=5))
    name = draw(st.sampled_from(sorted(BAG)))
    old = BAG[name]
    if kind == "delete":
        return name, None
    if kind == "shuffle":
        new = b"".join(draw(st.permutations(old.splitlines(keepends=True))))
    else:
        start = draw(st.integers(0, len(old)))
        inserted = draw(st.binary(max_size=3) | st.sampled_from([b" ", b"\n", b"\r", b"*", b"a", b"A"]))
        removed_bytes = draw(st.integers(0, 2) | st.integers(0, 200))
        new = old[:start] + inserted + old[start + removed_bytes :]
    assume(new != old)
    return name, new


def edited(changes):
    """The bag after some `edits`."""
    return {name: content for name, content in (BAG | dict(changes)).items() if content is not None}


@pytest.mark.long
@settings(max_examples=500)
@given(edits())
def test_any_one_edit_is_found_and_named(edit):
    assert any(repr(edit[0]) in fault for fault in check_bag(edited([edit])))


@settings(max_examples=200)
@given(st.lists(edits().filter(lambda edit: edit[0] not in (MANIFEST, TAG_MANIFEST)), min_size=2, max_size=5))
def test_several_edits_are_all_named_and_no_other_file_is(changes):
    faults = "\n".join(check_bag(edited(changes)))
    touched = dict(changes).keys()
    assert all(repr(name) in faults for name in touched)
    assert not any(repr(name) in faults for name in BAG.keys() - touched - {MANIFEST, TAG_MANIFEST})


def test_every_byte_of_the_tag_manifest_counts():
    old = BAG[TAG_MANIFEST]
    for at in range(len(old)):
        for new in {b"", b" ", b"*", b"\r", b"0", old[at : at + 1].upper()} - {old[at : at + 1]}:
            assert TAG_MANIFEST in "".join(check_bag(BAG | {TAG_MANIFEST: old[:at] + new + old[at + 1 :]}))


def test_removing_the_manifests_does_not_make_an_edit_pass():
    faults = check_bag(edited([(MANIFEST, None), (TAG_MANIFEST, None), ("data/código/株.py", b"fail\n")]))
    assert faults == [f"'{MANIFEST}' is missing.", f"'{TAG_MANIFEST}' is missing."]


def test_a_bad_line_in_the_manifest_hides_no_other_fault():
    faults = check_bag(resealed(BAG | {MANIFEST: b"\xff\n" + BAG[MANIFEST], "data/empty": b"x"}))
    assert faults == [
        f"'{MANIFEST}' is malformed: line 1 is not a checksum and a name.",
        f"'data/empty' does not match its checksum in '{MANIFEST}'.",
    ]


@pytest.mark.parametrize(
    ("name", "content", "words"),
    [
        (INFO, b"Payload-Oxum: 13.4\n", "'13.4'"),
        (INFO, b"Payload-Oxum: 12.4\nPayload-Oxum: 12.4\n", "has 2"),
        (INFO, b"", "has 0"),
        (INFO, b"Payload-Oxum: 12.4\nno label\n", "malformed"),
        ("bagit.txt", b"BagIt-Version: 0.97\nTag-File-Character-Encoding: UTF-8\n", "BagIt 1.0"),
        ("fetch.txt", b"", "was added"),
        (MANIFEST, BAG[MANIFEST] * 2, "again"),
        (MANIFEST, BAG[MANIFEST] + b"0" * 64 + b"  ../\x1b[2J\n", "'../\\x1b[2J', which is outside"),
    ],
)
def test_faults_that_a_fresh_tag_manifest_does_not_hide(name, content, words):
    assert any(repr(name) in fault and words in fault for fault in check_bag(resealed(BAG | {name: content})))
