"""Seeded damage to protocols, expressions, ledgers, users' files and what a study stores.

Only a `PreregError` may come out. Each kind of input is a generator, which yields a function and its arguments.
`PYTHONPATH=tests python -m support.fuzzing FOLDER COUNT [KIND...]` tries COUNT more inputs of each kind.
"""

import json
import random
import sys
import traceback
from collections import Counter
from pathlib import Path

import numpy as np

from prereg.protocol.changes import protocol_changes
from prereg.protocol.folder import sha256
from prereg.protocol.parsing import parse_protocol
from prereg.protocol.spec import expressions
from prereg.protocol.spec.fields import FIELDS
from prereg.runner import PreregError
from prereg.runner.scaffold import TEMPLATES, template_files
from prereg.strategies.features.evaluator import Evaluator

from support import fuzzed_files, fuzzed_stores, saved, walks
from support.damage import damaged_bytes, damaged_document, places
from support.lifecycle import edit, own_study
from support.looking import looked_twice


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


KINDS = (protocols, formulas, ledgers, live_ledgers, *fuzzed_files.KINDS, *fuzzed_stores.KINDS)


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


def main(folder, count, names):
    for kind in KINDS:
        if not names or kind.__name__ in names:
            (folder / kind.__name__).mkdir(parents=True)
            outcomes = fuzz(kind, folder / kind.__name__, count, seed=1)
            print(kind.__name__, *outcomes.items(), sep="\n", flush=True)  # noqa: T201


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]), sys.argv[3:])
