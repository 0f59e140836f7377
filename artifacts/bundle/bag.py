"""BagIt 1.0 bags (RFC 8493) in memory, as files by their POSIX paths from the bag's root."""

import hashlib
import re
from collections.abc import Iterator, Mapping

from prereg.artifacts.bundle.member_names import name_faults, quoted
from prereg.protocol.errors import ProtocolError

DECLARATION = "bagit.txt"
INFO = "bag-info.txt"
MANIFEST = "manifest-sha256.txt"
TAG_MANIFEST = "tagmanifest-sha256.txt"
TAG_FILES = (DECLARATION, INFO, MANIFEST, TAG_MANIFEST)
MAX_TAG_FILE_BYTES = 16 << 20

_DATA = "data/"
_DECLARED = b"BagIt-Version: 1.0\nTag-File-Character-Encoding: UTF-8\n"


def bag_files(payload: Mapping[str, bytes], info: Mapping[str, str]) -> dict[str, bytes]:
    """A whole bag around `payload`, whose names are relative to data/. Each value of `info` is put on one line."""
    if not payload:
        raise ValueError("sha256sum refuses the manifest of an empty bag")
    for label in info:
        if not re.fullmatch(r"[A-Za-z0-9_-]+", label) or label.lower() == "payload-oxum":
            raise ValueError(f"{label!r} cannot be given as a label of {INFO}")
    data = {_DATA + name: content for name, content in payload.items()}
    if faults := list(name_faults(data)):
        raise ProtocolError("\n".join(["Some files cannot go into a bundle:", *faults]), "Rename them.")
    lines = [f"{label}: {' '.join(value.split())}\n" for label, value in {**info, "Payload-Oxum": _oxum(data)}.items()]
    tags = {DECLARATION: _DECLARED, INFO: "".join(lines).encode(errors="replace"), MANIFEST: _manifest(_digests(data))}
    return dict(sorted({**data, **tags, TAG_MANIFEST: _manifest(_digests(tags))}.items()))


def payload(files: Mapping[str, bytes]) -> dict[str, bytes]:
    """The files under data/, named from there."""
    return {name.removeprefix(_DATA): content for name, content in files.items() if name.startswith(_DATA)}


def check_bag(files: Mapping[str, bytes]) -> list[str]:
    """One sentence for each way in which `files` is not a bag as `bag_files` makes them, naming the file."""
    data = {name: content for name, content in files.items() if name.startswith(_DATA)}
    faults = [f"{quoted(name)} is missing." for name in TAG_FILES if name not in files]
    strays = sorted(files.keys() - data.keys() - set(TAG_FILES))
    faults += [f"{quoted(name)} was added: it is outside {_DATA} and is not one of the bag's files." for name in strays]
    if files.get(DECLARATION, _DECLARED) != _DECLARED:
        faults.append(f"{quoted(DECLARATION)} is not the declaration of a BagIt 1.0 bag in UTF-8.")
    if TAG_MANIFEST in files:
        faults += _tag_faults(files)
    data_faults = list(_data_faults(files[MANIFEST], data)) if MANIFEST in files else []
    faults += data_faults
    if INFO in files:
        faults += _info_faults(files[INFO], None if data_faults else _oxum(data))
    return faults


def _oxum(data: Mapping[str, bytes]) -> str:
    return f"{sum(map(len, data.values()))}.{len(data)}"


def _digests(files: Mapping[str, bytes]) -> dict[str, str]:
    return {name: hashlib.sha256(content).hexdigest() for name, content in files.items()}


def _manifest(digests: Mapping[str, str]) -> bytes:
    return "".join(f"{digests[name]}  {name}\n" for name in sorted(digests)).encode()


def _lines(content: bytes) -> list[str] | None:
    try:
        return content.decode().splitlines() if len(content) <= MAX_TAG_FILE_BYTES else None
    except UnicodeDecodeError:
        return None


def _read_manifest(manifest: str, content: bytes) -> tuple[dict[str, str], list[str]]:
    """The digests on a manifest's readable lines, so that one bad line hides no other fault, and its own faults."""
    if len(content) > MAX_TAG_FILE_BYTES:
        return {}, [f"{quoted(manifest)} is malformed: it is over {MAX_TAG_FILE_BYTES >> 20} MiB."]
    listed: dict[str, str] = {}
    faults: list[str] = []
    for number, line in enumerate(content.splitlines(), start=1):
        entry = re.fullmatch(r"([0-9a-fA-F]{64})[ \t]+\*?([^\udc80-\udcff]+)", line.decode(errors="surrogateescape"))
        if entry and entry[2] not in listed:
            listed[entry[2]] = entry[1].lower()
        elif not faults:
            problem = f"lists {quoted(entry[2])} again" if entry else "is not a checksum and a name"
            faults.append(f"{quoted(manifest)} is malformed: line {number} {problem}.")
    return listed, faults


def _changed(name: str, manifest: str) -> str:
    return f"{quoted(name)} does not match its checksum in {quoted(manifest)}."


def _data_faults(manifest: bytes, data: Mapping[str, bytes]) -> Iterator[str]:
    listed, faults = _read_manifest(MANIFEST, manifest)
    yield from faults
    found = _digests(data)
    if not listed and not found:
        yield f"{quoted(MANIFEST)} lists no file."
    for name in sorted(listed.keys() | found.keys()):
        if name not in listed:
            yield f"{quoted(name)} was added: {quoted(MANIFEST)} does not list it."
        elif not name.startswith(_DATA):
            yield f"{quoted(MANIFEST)} lists {quoted(name)}, which is outside {_DATA}."
        elif name not in found:
            yield f"{quoted(name)} is missing: {quoted(MANIFEST)} lists it."
        elif found[name] != listed[name]:
            yield _changed(name, MANIFEST)


def _tag_faults(files: Mapping[str, bytes]) -> Iterator[str]:
    listed, faults = _read_manifest(TAG_MANIFEST, files[TAG_MANIFEST])
    yield from faults
    # No checksum covers the tag manifest, so an edit to it shows only if it has a single permitted form.
    if not faults and files[TAG_MANIFEST] != _manifest(listed):
        yield f"{quoted(TAG_MANIFEST)} was rewritten: its order, spacing, case or line endings are not as exported."
    covered = (DECLARATION, INFO, MANIFEST)
    for name in sorted(listed.keys() - set(covered)):
        yield f"{quoted(TAG_MANIFEST)} lists {quoted(name)}, which it should not."
    found = _digests({name: files[name] for name in covered if name in files})
    for name in covered:
        if name not in listed:
            yield f"{quoted(TAG_MANIFEST)} does not list {quoted(name)}."
        elif name in found and found[name] != listed[name]:
            yield _changed(name, TAG_MANIFEST)


def _info_faults(content: bytes, oxum: str | None) -> Iterator[str]:
    """`oxum` is None when the payload is known to be at fault, which would make a right Payload-Oxum look wrong."""
    lines = _lines(content)
    if lines is None or not all(re.match(r"[ \t]|[^:]+:", line) for line in lines):
        yield f"{quoted(INFO)} is malformed: it should be a short list of 'Label: value' lines in UTF-8."
        return
    stated = [line.partition(":")[2].strip() for line in lines if line.lower().startswith("payload-oxum:")]
    if len(stated) != 1:
        yield f"{quoted(INFO)} should have one Payload-Oxum and has {len(stated)}."
    elif oxum is not None and stated[0] != oxum:
        yield f"{quoted(INFO)} has the Payload-Oxum {quoted(stated[0])}, but the payload's bytes and files are {oxum}."
