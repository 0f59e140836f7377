"""Seeded damage to protocols, expressions, ledgers and price files. Only a `PreregError` may come out.

`PYTHONPATH=tests python -m support.fuzzing FOLDER COUNT` tries COUNT more inputs of each kind.
"""

import copy
import io
import json
import random
import sys
import traceback
from collections import Counter
from datetime import date
from pathlib import Path

import numpy as np

from prereg.marketdata.bars import Request
from prereg.marketdata.readers.catalog import Catalog, ReadFile
from prereg.marketdata.readers.prices import read_prices
from prereg.protocol.changes import protocol_changes
from prereg.protocol.folder import sha256
from prereg.protocol.parsing import parse_protocol
from prereg.protocol.spec import expressions
from prereg.protocol.spec.fields import FIELDS
from prereg.protocol.spec.reading import ReadSettings
from prereg.runner import PreregError
from prereg.runner.scaffold import TEMPLATES, template_files
from prereg.strategies.features.evaluator import Evaluator

from support import saved, walks
from support.lifecycle import edit, own_study
from support.looking import looked_twice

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


def protocols(folder, rng):
    originals = [template_files(name)["protocol.json"] for name in TEMPLATES]

    def read(original, content):
        for change in protocol_changes(original, content):
            change.model_dump_json()
        parse_protocol(content)

    while True:
        original = rng.choice(originals)
        whole = rng.random() < 0.6
        content = json.dumps(damaged_document(json.loads(original), rng)).encode() if whole else None
        yield read, original, content or damaged_bytes(original, rng)


def formulas(folder, rng):
    documents = [json.loads(template_files(name)["protocol.json"]) for name in TEMPLATES]
    texts = sorted({n[k] for n, k in places(documents) if isinstance(n[k], str) and "(close" in n[k]})
    frame = walks(end="2015-06-30")

    def evaluate(text):
        expressions.check_names(text, {*FIELDS, *expressions.CALENDAR})
        dates, close = frame.index.to_numpy("datetime64[D]"), frame.to_numpy()
        assert Evaluator(dates, np.ones(close.shape, bool), lambda _: close).evaluate(text).shape == close.shape

    while True:
        text = rng.choice(texts).replace("close", rng.choice(["close", f"({rng.choice(texts)})", "0", "-1"]), 1)
        yield evaluate, damaged_bytes(text.encode(), rng).decode(errors="replace") if rng.random() < 0.8 else text


def rechained(entries):
    """Hashes that hold, so that the damage reaches what reads the entries."""
    lines, previous = [], "0" * 64
    for number, entry in enumerate(entries, 1):
        own = {"number": number, "time": entry.get("time"), "previous": previous, "event": entry.get("event")}
        body = json.dumps(own, separators=(",", ":")).encode()
        previous = sha256(body)
        lines.append(b'%s,"sha256":"%s"}\n' % (body[:-1], previous.encode()))
    return b"".join(lines)


def ledgers(folder, rng):
    study, prices = own_study(folder / "study"), saved(walks(), folder / "prices.csv")
    study.explore({"execution.cost_bps": 1}, data=prices, jobs=1)
    study.run(data=prices, jobs=1)
    edit(study, execution__cost_bps=2)
    study.amend("Why")
    study.run(data=prices, jobs=1)
    return damaged_ledgers(study, rng, study.verify)


def live_ledgers(folder, rng):
    life, _ = looked_twice(folder)

    def go_on():
        life.study.verify()
        life.at("2019-04-01 12:00").decide(data=life.prices[:"2019-03-29"], weights={"AAA": 1})

    return damaged_ledgers(life.study, rng, go_on)


def damaged_ledgers(study, rng, go_on):
    """Each damaged ledger is given to `status`, and then to `go_on`."""
    private_copy = study.folder / ".prereg/ledger-copy.jsonl"
    for remnant in study.folder.glob("runs/*/data/study/ledger.jsonl"):
        remnant.unlink()
    path = study.folder / "ledger.jsonl"
    whole = path.read_bytes()

    def read(content, rehashed):
        private_copy.unlink(missing_ok=True)
        path.write_bytes(content)
        state = study.status().state
        assert rehashed or state == "tampered" or whole.startswith(content)
        go_on()

    while True:
        entries = [json.loads(line) for line in whole.splitlines()]
        at, how = rng.randrange(len(entries)), rng.randrange(4)
        if how == 1:
            entries[at] = damaged_document(entries[at], rng)
        elif how == 2:
            entries.insert(rng.randrange(len(entries)), entries.pop(at))
        elif how == 3:
            entries[at : at + 1] = rng.sample(entries, rng.randrange(3))
        yield read, rechained(entries) if how else damaged_bytes(whole, rng), how


def price_files(folder, rng):
    frame = walks(end="2015-02-10").round(3)
    long = frame.rename_axis(columns="symbol").stack().rename("close").reset_index()
    bars = frame.set_axis(["Open", "Close", "Adj Close"], axis=1).assign(Volume=1000)
    frame.to_excel(workbook := io.BytesIO())
    originals = [
        ("wide.csv", frame.to_csv().encode()),
        ("european.csv", frame.to_csv(sep=";", decimal=",", date_format="%d.%m.%Y").encode()),
        ("long.tsv", long.to_csv(sep="\t", index=False, date_format="%b %d, %Y").encode()),
        ("AAA.csv", bars.tz_localize("Asia/Tokyo").to_csv().encode()),
        ("wide.xlsx", workbook.getvalue()),
        ("long.parquet", long.to_parquet()),
    ]

    def read(name, content):
        catalog = Catalog([ReadFile(read_prices(content, name, ReadSettings(), ()), ())], {})
        close = catalog.select(Request(("AAA",), date(2015, 1, 1), date(2015, 2, 10))).fields["close"].dense()
        assert not (close <= 0).any() and not np.isinf(close).any()

    while True:
        name, content = rng.choice(originals)
        yield read, name, damaged_bytes(content, rng)


KINDS = (protocols, formulas, ledgers, live_ledgers, price_files)


def fuzz(kind, folder, count, seed=0):
    """How many inputs were accepted, how many refused, and how many ended in each other error."""
    outcomes, cases = Counter(), kind(folder, random.Random(seed))
    for number in range(count):
        read, *arguments = next(cases)
        try:
            read(*arguments)
            outcomes["accepted"] += 1
        except PreregError:
            outcomes["refused"] += 1
        except Exception as error:
            last = traceback.extract_tb(error.__traceback__)[-1]
            outcomes[f"input {number}: {error!r:.150} at {Path(last.filename).name}:{last.lineno}"] += 1
    return outcomes


if __name__ == "__main__":
    for each in KINDS:
        print(each.__name__, *fuzz(each, Path(sys.argv[1]), int(sys.argv[2]), seed=1).items(), sep="\n", flush=True)  # noqa: T201
