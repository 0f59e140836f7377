"""Reading bundles as other tools repack them, and refusing those that are unsafe."""

import io
import os
import stat
import struct
import unicodedata
import warnings
import zipfile
import zlib

import pytest

from prereg.artifacts.bundle import limits
from prereg.artifacts.bundle.bag import bag_files, check_bag, payload
from prereg.artifacts.bundle.container import read_container
from prereg.artifacts.bundle.packing import write_folder, zip_bytes
from prereg.protocol.errors import IntegrityError, ProtocolError, UsageError

BAG = bag_files({"tables/a b.csv": b"x,y\n" * 50, "café.py": b"pass\n", "empty": b""}, {})
posix_only = pytest.mark.skipif(os.name == "nt", reason="needs links and pipes")


def entry(name, encoding=None, **attributes):
    """A zip entry with exactly this name; given an encoding, it is stored without the flag that says UTF-8."""

    class Unflagged(zipfile.ZipInfo):
        def _encodeFilenameFlags(self):
            return name.encode(encoding), self.flag_bits

    made = (Unflagged if encoding else zipfile.ZipInfo)()
    for key, value in ({"filename": name} | attributes).items():
        setattr(made, key, value)
    return made


def zipped(members, **lies):
    """A zip of (name or entry, content) pairs. `lies` replace attributes of the last member in the zip's directory."""
    buffer = io.BytesIO()
    with warnings.catch_warnings(action="ignore"), zipfile.ZipFile(buffer, "w") as archive:
        for name, content in members:
            archive.writestr(entry(name, compress_type=8) if isinstance(name, str) else name, content)
        for key, value in lies.items():
            setattr(archive.filelist[-1], key, value)
    return buffer.getvalue()


def second_name(first, second):
    """The extra field that gives the entry stored as `first` (bytes) a second name in Unicode."""
    return struct.pack("<HHBL", 0x7075, 5 + len(second.encode()), 1, zlib.crc32(first)) + second.encode()


@pytest.fixture
def read(tmp_path):
    """A function that reads the bytes of a zip as a bundle, and checks that nothing was extracted to disk."""

    def read_zip(content):
        (tmp_path / "bundle.zip").write_bytes(content)
        try:
            return read_container(tmp_path / "bundle.zip")
        finally:
            assert [path.name for path in tmp_path.iterdir()] == ["bundle.zip"]

    return read_zip


def test_what_was_written_is_read_back(read):
    assert read(zip_bytes(BAG, "top")) == BAG


def test_a_folder_is_read_with_or_without_a_top_folder(tmp_path):
    write_folder(BAG, tmp_path / "top")
    write_folder({"__MACOSX/top/._bagit.txt": b""}, tmp_path)
    assert read_container(tmp_path / "top") == read_container(tmp_path) == BAG
    write_folder({"__MACOSX/bagit.txt": b""}, tmp_path / "top")
    assert "'__MACOSX/bagit.txt' was added" in check_bag(read_container(tmp_path / "top"))[0]


LITTER = [".DS_Store", "data/._empty", "data/Thumbs.db", "Desktop.ini", "data/tables/~$a b.csv", "data/.~lock.empty#"]
UNPORTABLE_LITTER = ["Icon\r", "data/empty:Zone.Identifier"]


def test_litter_is_named_and_never_read(tmp_path):
    names = [*LITTER, *UNPORTABLE_LITTER, "data/.empty.swp"]
    members = [(f"top/{name}", content) for name, content in (BAG | dict.fromkeys(names, b"x")).items()]
    (tmp_path / "bundle.zip").write_bytes(zipped([*members, (".DS_Store", b"x")], CRC=0, file_size=1 << 40))
    noted = []
    assert read_container(tmp_path / "bundle.zip", noted.append) == BAG
    assert set(noted) == set(names)


@posix_only
def test_an_editors_lock_may_be_a_link(tmp_path):
    write_folder(BAG, tmp_path)
    (tmp_path / "data" / ".#empty").symlink_to("someone@somewhere.123")
    assert read_container(tmp_path) == BAG


@pytest.mark.parametrize("name", ["data/.DS_Store.csv", "data/.DS_Store/prices.csv", "data/.prices", "data/empty.bak"])
def test_a_file_that_only_resembles_litter_was_added(read, name):
    assert f"'{name}' was added" in check_bag(read(zipped([*BAG.items(), (name, b"1")])))[0]


@pytest.mark.parametrize("name", ["../.DS_Store", "/._x", "._..\\..\\x"])
def test_litter_may_not_leave_the_bundle(read, name):
    with pytest.raises(IntegrityError, match=r"leaves the bundle|absolute|backslash"):
        read(zipped([*BAG.items(), (name, b"1")]))


def test_a_file_that_the_manifest_lists_is_never_litter(read):
    bag = bag_files({"study/desktop.ini": b"[rule]"}, {})
    assert read(zip_bytes(bag, "top")) == bag


def test_a_zip_may_unpack_in_proportion_to_its_size_and_an_honest_one_is_always_written_so(read, monkeypatch):
    monkeypatch.setattr(limits, "_BYTES_FROM_ANY_ZIP", 10_000)
    text = bag_files({"numbers": str(list(range(100_000))).encode()}, {})
    assert len(zip_bytes(text, "top")) < len(text["data/numbers"]) / 2
    assert read(zip_bytes(text, "top")) == text
    zeros = bag_files({"zeros": bytes(2_000_000)}, {})
    with pytest.raises(IntegrityError, match="past the limit"):
        read(zipped(zeros.items()))
    assert read(zip_bytes(zeros, "top")) == zeros


@pytest.mark.parametrize("top", ["", "./", "my bundle/", "data/"])
def test_zips_made_by_other_tools(read, top):
    folders = [(f"{top}data/", b"")]
    if top:
        folders.append((top, b""))
    windows = [(entry(top + name, "cp437", create_system=0, external_attr=0x20), BAG[name]) for name in BAG]
    assert read(zipped(folders + windows)) == BAG
    finder = [(entry(unicodedata.normalize("NFD", top + name), "utf-8"), BAG[name]) for name in BAG]
    assert read(zipped([*folders, *finder, ("__MACOSX/", b""), ("__MACOSX/data/._empty", b"x")])) == BAG


def test_a_name_in_an_unknown_code_page_is_taken_from_its_unicode_field(read):
    member = entry("株.py", "shift-jis", extra=second_name("株.py".encode("shift-jis"), "株.py"))
    assert read(zipped([(member, b"x")])) == {"株.py": b"x"}


@pytest.mark.parametrize("name", ["extra.txt", "other/extra.txt", "__MACOSX/report.html"])
def test_a_file_beside_the_top_folder_is_named(read, name):
    with pytest.raises(IntegrityError, match=f"'{name}' is outside the bag"):
        read(zipped([*((f"top/{each}", BAG[each]) for each in BAG), (name, b"")]))


def test_the_top_folder_is_found_without_its_declaration(read):
    files = {name: BAG[name] for name in BAG if name != "bagit.txt"}
    assert check_bag(read(zip_bytes(files, "top"))) == ["'bagit.txt' is missing."]


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("../escape", "leaves the bundle"),
        ("data/../../escape", "leaves the bundle"),
        ("/absolute", "absolute"),
        ("C:/absolute", "absolute"),
        ("data\\a", "backslash"),
        ("data//a", "empty"),
        ("data/./a", "empty"),
        ("data/a\x00b", "control character"),
        ("data/\x1b[2J", "control character"),
        ("data/a:stream", "Windows"),
        ("data/empty.", "Windows"),
        ("data/empty", "twice"),
        ("data/EMPTY", "collides with 'data/empty'"),
        ("Data/new", "collides with 'data/'"),
        ("data/tables", "collides with 'data/tables/'"),
        ("data/empty/a", "collides with 'data/empty'"),
        ("a/" * 16 + "a", "nested"),
    ],
)
def test_unsafe_names_are_refused(read, name, words):
    with pytest.raises(IntegrityError) as caught:
        read(zipped([*BAG.items(), (name, b"x")]))
    assert repr(name) in caught.value.message and words in caught.value.message


def test_names_that_differ_only_in_unicode_form_are_refused(read):
    with pytest.raises(IntegrityError, match="twice"):
        read(zipped([*BAG.items(), ("data/cafe\u0301.py", b"x")]))


@pytest.mark.parametrize(
    ("lies", "words"),
    [
        ({"external_attr": stat.S_IFLNK << 16}, "is a link"),
        ({"external_attr": stat.S_IFIFO << 16}, "is a device"),
        ({"external_attr": stat.S_IFCHR << 16}, "is a device"),
        ({"flag_bits": 1}, "is encrypted"),
        ({"compress_type": zipfile.ZIP_BZIP2}, "is compressed by"),
        ({"CRC": 1}, "is corrupt"),
        ({"file_size": 10, "CRC": zlib.crc32(bytes(10))}, "is corrupt"),
        ({"file_size": 10, "CRC": zlib.crc32(bytes(11))}, "is corrupt"),
        ({"file_size": 200_000}, "is corrupt"),
        ({"file_size": 1 << 40}, "takes it past the limit of 1024 MiB"),
        ({"compress_size": 5000}, "overlaps"),
        ({"extra": second_name(b"data/odd", "data/empty")}, "has a second name"),
    ],
)
def test_unsafe_members_are_refused(read, lies, words):
    with pytest.raises(IntegrityError, match=f"'data/odd' {words}"):
        read(zipped([*BAG.items(), ("data/odd", bytes(100_000))], **lies))


def test_two_members_cannot_share_their_bytes(read):
    with pytest.raises(IntegrityError, match="'a' overlaps"):
        read(zipped([("a", b"x"), ("b", b"x")], header_offset=0))


@pytest.mark.long
def test_a_damaged_zip_is_refused_or_fails_its_check_or_is_the_same_bag(read):
    whole = zip_bytes(BAG, "top")
    for at in range(len(whole)):
        one_bit_flipped = bytearray(whole)
        one_bit_flipped[at] ^= 1 << at % 8
        for damaged in (whole[:at], one_bit_flipped):
            try:
                files = read(damaged)
            except IntegrityError:
                continue
            assert files == BAG or check_bag(files)


@pytest.mark.parametrize(("limit", "value"), [("MAX_FILES", 6), ("MAX_BYTES", 500), ("MAX_FILE_BYTES", 199)])
def test_limits_hold_for_folders_and_zips(tmp_path, monkeypatch, limit, value):
    write_folder({"bundle.zip": zip_bytes(BAG, "top")} | {f"top/{name}": BAG[name] for name in BAG}, tmp_path)
    monkeypatch.setattr(limits, limit, value)
    with pytest.raises(ProtocolError, match="bundle would have"):
        bag_files(payload(BAG), {})
    for name in ("bundle.zip", "top"):
        with pytest.raises(IntegrityError, match="past the limit"):
            read_container(tmp_path / name)


def test_a_huge_directory_is_not_parsed(read):
    with pytest.raises(IntegrityError, match="list of members"):
        read(zipped((entry(str(number), comment=bytes(60_000)), b"") for number in range(600)))


@posix_only
@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda path: path.symlink_to("empty"), "is a link"),
        (lambda path: path.symlink_to("tables"), "is a link"),
        (lambda path: path.symlink_to("nowhere"), "is a link"),
        (lambda path: os.mkfifo(path), "is a device, pipe"),
        (lambda path: (path / ("a/" * 20)).mkdir(parents=True), "is nested"),
    ],
)
def test_unsafe_things_in_a_folder_are_refused(tmp_path, make, words):
    write_folder(BAG, tmp_path)
    make(tmp_path / "data" / "odd")
    with pytest.raises(IntegrityError, match=f"'data/odd.*' {words}"):
        read_container(tmp_path)


@posix_only
def test_a_pipe_in_place_of_the_zip_is_not_waited_for(tmp_path):
    os.mkfifo(tmp_path / "bundle.zip")
    with pytest.raises(IntegrityError, match="pipe"):
        read_container(tmp_path / "bundle.zip")


def test_a_path_that_does_not_exist_is_wrong_usage(tmp_path):
    with pytest.raises(UsageError, match="no bundle at"):
        read_container(tmp_path / "absent")
