"""Makes and checks BagIt 1.0 bags (RFC 8493), the form in which a bundle's files are kept.

A bag is held in memory, as the content of each file by its POSIX path from the bag's root. Its payload is under
`data/`. Beside that are four "tag files":

- `bagit.txt` declares the format;
- `bag-info.txt` has `Label: value` lines, among them the Payload-Oxum, which is `<bytes>.<files>` of the payload;
- `manifest-sha256.txt` lists the checksum of each payload file;
- `tagmanifest-sha256.txt` lists the checksums of the other three.
"""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from prereg.artifacts.bundle.limits import check_files
from prereg.artifacts.bundle.member_names import name_faults, quoted
from prereg.protocol.errors import ProtocolError
from prereg.protocol.folder import sha256

DECLARATION = "bagit.txt"
INFO = "bag-info.txt"
MANIFEST = "manifest-sha256.txt"
TAG_MANIFEST = "tagmanifest-sha256.txt"
TAG_FILES = (DECLARATION, INFO, MANIFEST, TAG_MANIFEST)
MAX_TAG_FILE_BYTES = 32 << 20
"""Room for a manifest of the most files that a bundle may have."""

_DATA = "data/"
_DECLARATION_CONTENT = b"BagIt-Version: 1.0\nTag-File-Character-Encoding: UTF-8\n"
_IN_TAG_MANIFEST = (DECLARATION, INFO, MANIFEST)
_INFO_LABEL = re.compile(r"[A-Za-z0-9_-]+")
_INFO_LINE_START = re.compile(r"[ \t]|[^:]+:")
"""An indent, which continues the line before, or a label."""
_MANIFEST_LINE = re.compile(r"(?P<digest>[0-9a-fA-F]{64})[ \t]+\*?(?P<name>[^\udc80-\udcff]+)")
"""A line as `sha256sum` writes it. The excluded characters stand for bytes that are not UTF-8."""


@dataclass(frozen=True)
class _ParsedManifest:
    """The checksums on a manifest's readable lines, by name, and a sentence on the first thing that was unreadable."""

    digests: dict[str, str]
    fault: str | None


def bag_files(payload: Mapping[str, bytes], info: Mapping[str, str]) -> dict[str, bytes]:
    """Every file of a bag, in order of name.

    Args:
        payload: The files to put in the bag, named from `data/`.
        info: The labels and values of `bag-info.txt`. Each value is put on one line.

    Raises:
        ProtocolError: A file has a name that is unsafe or not portable, or the bag would be too large to read back.
    """
    if not payload:
        raise ValueError("sha256sum refuses the manifest of an empty bag")
    for label in info:
        if not _INFO_LABEL.fullmatch(label) or label.lower() == "payload-oxum":
            raise ValueError(f"{label!r} cannot be given as a label of {INFO}")
    data = {_DATA + name: content for name, content in payload.items()}
    faults = list(name_faults(data))
    if faults:
        raise ProtocolError("\n".join(["Some files cannot go into a bundle:", *faults]), "Rename them.")
    tags = {
        DECLARATION: _DECLARATION_CONTENT,
        INFO: _format_info({**info, "Payload-Oxum": _oxum(data)}),
        MANIFEST: _format_manifest(_digests(data)),
    }
    tags[TAG_MANIFEST] = _format_manifest(_digests(tags))
    check_files(data | tags)
    return dict(sorted((data | tags).items()))


def payload(files: Mapping[str, bytes]) -> dict[str, bytes]:
    """The files under `data/`, named from there."""
    return {name.removeprefix(_DATA): content for name, content in files.items() if name.startswith(_DATA)}


def listed_names(manifest: bytes) -> set[str]:
    """The names on the readable lines of a bag's manifest."""
    return set(_parse_manifest(MANIFEST, manifest).digests)


def check_bag(files: Mapping[str, bytes]) -> list[str]:
    """One sentence for each way in which `files` is not a bag as `bag_files` makes them, naming the file."""
    data = {name: content for name, content in files.items() if name.startswith(_DATA)}
    faults = [f"{quoted(name)} is missing." for name in TAG_FILES if name not in files]
    for name in sorted(files.keys() - data.keys() - set(TAG_FILES)):
        faults.append(f"{quoted(name)} was added: it is outside {_DATA} and is not one of the bag's files.")
    if DECLARATION in files and files[DECLARATION] != _DECLARATION_CONTENT:
        faults.append(f"{quoted(DECLARATION)} is not the declaration of a BagIt 1.0 bag in UTF-8.")
    if TAG_MANIFEST in files:
        faults += _tag_manifest_faults(files)
    payload_faults: list[str] = []
    if MANIFEST in files:
        payload_faults += _payload_faults(files[MANIFEST], data)
    faults += payload_faults
    if INFO in files:
        # A damaged payload would make a right Payload-Oxum look wrong, so it is compared only with a sound one.
        expected_oxum = None if payload_faults else _oxum(data)
        faults += _info_faults(files[INFO], expected_oxum)
    return faults


def _oxum(data: Mapping[str, bytes]) -> str:
    total_bytes = sum(len(content) for content in data.values())
    return f"{total_bytes}.{len(data)}"


def _digests(files: Mapping[str, bytes]) -> dict[str, str]:
    return {name: sha256(content) for name, content in files.items()}


def _format_info(info: Mapping[str, str]) -> bytes:
    lines = [f"{label}: {' '.join(value.split())}\n" for label, value in info.items()]
    return "".join(lines).encode(errors="replace")


def _format_manifest(digests: Mapping[str, str]) -> bytes:
    return "".join(f"{digests[name]}  {name}\n" for name in sorted(digests)).encode()


def _parse_manifest(manifest_name: str, content: bytes) -> _ParsedManifest:
    """Read every line that can be read, so that one bad line hides no other fault."""
    malformed = f"{quoted(manifest_name)} is malformed"
    if len(content) > MAX_TAG_FILE_BYTES:
        return _ParsedManifest({}, f"{malformed}: it is over {MAX_TAG_FILE_BYTES >> 20} MiB.")
    digests: dict[str, str] = {}
    fault = None
    for number, line in enumerate(content.splitlines(), start=1):
        entry = _MANIFEST_LINE.fullmatch(line.decode(errors="surrogateescape"))
        if entry is None:
            fault = fault or f"{malformed}: line {number} is not a checksum and a name."
        elif entry["name"] in digests:
            fault = fault or f"{malformed}: line {number} lists {quoted(entry['name'])} again."
        else:
            digests[entry["name"]] = entry["digest"].lower()
    return _ParsedManifest(digests, fault)


def _payload_faults(manifest_content: bytes, data: Mapping[str, bytes]) -> Iterator[str]:
    """Where the manifest and the files under `data/` disagree."""
    manifest = _parse_manifest(MANIFEST, manifest_content)
    if manifest.fault:
        yield manifest.fault
    if not manifest.digests and not data:
        yield f"{quoted(MANIFEST)} lists no file."
    for name in sorted(manifest.digests.keys() | data.keys()):
        if name not in manifest.digests:
            yield f"{quoted(name)} was added: {quoted(MANIFEST)} does not list it."
        elif not name.startswith(_DATA):
            yield f"{quoted(MANIFEST)} lists {quoted(name)}, which is outside {_DATA}."
        elif name not in data:
            yield f"{quoted(name)} is missing: {quoted(MANIFEST)} lists it."
        elif sha256(data[name]) != manifest.digests[name]:
            yield _checksum_fault(name, MANIFEST)


def _tag_manifest_faults(files: Mapping[str, bytes]) -> Iterator[str]:
    """Where the tag manifest and the other three tag files disagree."""
    manifest = _parse_manifest(TAG_MANIFEST, files[TAG_MANIFEST])
    if manifest.fault:
        yield manifest.fault
    elif files[TAG_MANIFEST] != _format_manifest(manifest.digests):
        # No checksum covers the tag manifest, so an edit to it shows only if it has a single permitted form.
        yield f"{quoted(TAG_MANIFEST)} was rewritten: its order, spacing, case or line endings are not as exported."
    for name in sorted(manifest.digests.keys() - set(_IN_TAG_MANIFEST)):
        yield f"{quoted(TAG_MANIFEST)} lists {quoted(name)}, which it should not."
    for name in _IN_TAG_MANIFEST:
        if name not in manifest.digests:
            yield f"{quoted(TAG_MANIFEST)} does not list {quoted(name)}."
        elif name in files and sha256(files[name]) != manifest.digests[name]:
            yield _checksum_fault(name, TAG_MANIFEST)


def _checksum_fault(name: str, manifest_name: str) -> str:
    return f"{quoted(name)} does not match its checksum in {quoted(manifest_name)}."


def _info_faults(content: bytes, expected_oxum: str | None) -> Iterator[str]:
    """What is wrong with `bag-info.txt`. If `expected_oxum` is None, any one Payload-Oxum will do."""
    lines = _info_lines(content)
    if lines is None:
        yield f"{quoted(INFO)} is malformed: it should be a short list of 'Label: value' lines in UTF-8."
        return
    stated = [line.partition(":")[2].strip() for line in lines if line.lower().startswith("payload-oxum:")]
    if len(stated) != 1:
        yield f"{quoted(INFO)} should have one Payload-Oxum and has {len(stated)}."
    elif expected_oxum is not None and stated[0] != expected_oxum:
        yield (
            f"{quoted(INFO)} has the Payload-Oxum {quoted(stated[0])}, "
            f"but the payload's bytes and files are {expected_oxum}."
        )


def _info_lines(content: bytes) -> list[str] | None:
    """The lines of `bag-info.txt`, or None if it is too long, is not UTF-8 or has a line without a label."""
    if len(content) > MAX_TAG_FILE_BYTES:
        return None
    try:
        lines = content.decode().splitlines()
    except UnicodeDecodeError:
        return None
    if not all(_INFO_LINE_START.match(line) for line in lines):
        return None
    return lines
