"""Seeded damage to text, binary files, JSON documents and the members of a zip."""

import copy
import io
import zipfile

SCRAPS = [
    *(bytes([byte]) for byte in b"\0\n\r\t ,;\"'{}[]():-+.e/\\%09\xff"),
    *(b"\xef\xbb\xbf", b"NaN", b"1e999", b"9" * 5000, b"\\ud800", b"\\u0000", b"null", b"[" * 3000, b"(" * 3000),
    *("\u0663".encode(), "\u00b2".encode(), b"0000-00-00", b"9999-12-31", b"2015-02-30", b"T25:00"),
]
VALUES = [
    *(None, True, 0, -1, 1, 2, 0.5, -0.0, 1e308, 1e-320, 10**30, 10**400, "", " ", "x", "\0", "\u00e9" * 300),
    *("0001-01-01", "2199-12-31", "close", "a:b", "../x", [], [[]], [None], ["x", "x"], {}, {"kind": "x"}),
    *({"kind": []}, {"kind": None}, {"": 0}),
]


def damaged_bytes(content, rng):
    content = bytearray(content)
    for _ in range(rng.choice([1, 1, 2, 5])):
        at, other = rng.randrange(len(content) + 1), rng.randrange(len(content) + 1)
        scrap = rng.choice([b"", rng.choice(SCRAPS), rng.choice(SCRAPS), rng.randbytes(1), content[other : other + 30]])
        content[at : at + rng.choice([0, 0, 1, 1, 1, 4, 40, 10**6])] = scrap
    return bytes(content)


def places(node):
    """Each container in a document, with each of its keys."""
    for key in list(node) if isinstance(node, dict) else range(len(node)) if isinstance(node, list) else ():
        yield node, key
        yield from places(node[key])


def damaged_document(document, rng):
    document = copy.deepcopy(document)
    for _ in range(rng.choice([1, 1, 2])):
        found = list(places(document))
        (node, key), (donor, its) = rng.choice(found), rng.choice(found)
        if rng.random() < 0.2 and len(found) > 30:
            del node[key]
        else:
            alike = [other[k] for other, k in found if k == key] if rng.random() < 0.5 else [donor[its]]
            node[key] = copy.deepcopy(rng.choice(VALUES if rng.random() < 0.6 else alike))
    return document


def overwritten(content, rng):
    """A binary file of the same length, so that its offsets still lead somewhere, with some extreme counts in it."""
    content = bytearray(content)
    for _ in range(rng.choice([1, 1, 2, 4])):
        scrap = rng.choice([rng.randbytes(1), rng.randbytes(1), b"\0", b"\xff", b"\x7f", b"\xff\xff\xff\x7f", bytes(8)])
        at = rng.randrange(len(content) - len(scrap) + 1)
        content[at : at + len(scrap)] = scrap
    return bytes(content)


def damaged_binary(content, rng):
    return rng.choice([overwritten, overwritten, overwritten, damaged_bytes])(content, rng)


def zipped(members):
    """A zip of these files, by name."""
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            with archive.open(name, "w") as member:
                member.write(content)
    return buffer.getvalue()


def with_damaged_member(content, rng):
    """A zip whose checksums hold, so that the damage reaches what reads its members."""
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    name = rng.choice(list(members))
    return zipped(members | {name: rng.choice([overwritten, damaged_bytes])(members[name], rng)})
