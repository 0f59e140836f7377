"""Damaged bundles, with manifests and hashes made good, only ever fail clearly. FUZZ_ROUNDS sets how many are tried."""

import json
import os
import random
import re

import pytest

from prereg.artifacts.audit.claims import audit_files
from prereg.artifacts.bundle.assembly import bag_of
from prereg.artifacts.bundle.bag import payload

from support import make_study, saved, small_protocol, walks
from support.forgery import (
    HYPOTHESES,
    chained,
    entries_of,
    published,
    rebagged,
    with_cell,
    with_panel_files,
    with_sheets,
)
from support.looking import looked_twice

ROUNDS = int(os.environ.get("FUZZ_ROUNDS", "30"))
TOKENS = [b"", b"nan", b"inf", b"1e+999", b"-1", b"0", b"9" * 400, b'"', b"\0", b"\xff", b"\n", b",", b"[" * 5000]
VALUES = [None, True, -1, 0, 1e308, 10**30, "", "main", "x" * 999, "0" * 64, "0001-01-01T00:00:00Z", [], {}]


@pytest.fixture(scope="module", params=["retrospective", "live"])
def bundle(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("fuzzed")
    return looked_twice(folder)[1].bundle if request.param == "live" else retrospective_bundle(folder)


def retrospective_bundle(folder):
    score = {
        "kind": "expression",
        "score": "change(close, 20)",
        "portfolio": {"kind": "top", "count": 1, "above": None},
        "label": {"kind": "return", "entry": "signal_close", "sessions": 5, "demean": False},
        "sample": "schedule",
    }
    protocol = small_protocol(
        **HYPOTHESES,
        strategies__score=score,
        scoring={"newey_west_lags": 1, "minimum_names": 3, "quantiles": 3},
        no_signal_null={"strategies": ["score"], "draws": 19, "seed": 1, "block_sessions": 1},
        switches=["zero_cost"],
        data__end="2017-12-31",
    )
    return make_study(folder / "study", protocol).run(data=saved(walks(), folder / "prices.csv"), jobs=1).bundle


def damaged_bytes(content, rng):
    at, lines = rng.randrange(len(content)), content.splitlines(keepends=True)
    words = list(re.finditer(rb"[\w.+-]+", content))
    word, line = rng.choice(words), rng.randrange(len(lines))
    return rng.choice(
        [
            content[:at],
            content[:at] + bytes([rng.randrange(256)]) + content[at + 1 :],
            *[content[: word.start()] + rng.choice(TOKENS) + content[word.end() :]] * 3,
            b"".join(lines[:line] + lines[line + 1 :]),
            b"".join(lines[: line + 1] + lines[line:]),
            lines[0],
        ]
    )


def damaged_json(document, rng):
    """Replace, remove or repeat one member at any depth, in place."""
    key = rng.choice(list(document) if isinstance(document, dict) else range(len(document)))
    if isinstance(document[key], dict | list) and document[key] and rng.random() < 0.85:
        damaged_json(document[key], rng)
    elif (action := rng.random()) < 0.2:
        del document[key]
    elif action < 0.4 and isinstance(document, list):
        document.insert(rng.randrange(len(document)), document[key])
    else:
        document[key] = rng.choice(VALUES)
    return document


def any_file(bundle, files, rng):
    name = rng.choice(sorted(payload(files)))
    return {name: damaged_bytes(files[f"data/{name}"], rng)}


def vouched_file(bundle, files, rng):
    """The panel's listing and the ledger agree with the damage, so it reaches the code that reads it."""
    own = bundle.panels["main"].files
    name = rng.choice([*sorted(own.keys() - {"SHA256SUMS"}), "notes.json", "notes.json"])
    content = damaged_bytes(own[name], rng)
    if name.endswith(".json") and rng.random() < 0.7:
        content = json.dumps(damaged_json(json.loads(own[name]), rng)).encode()
    forged = with_panel_files(bundle, {name: content})
    changes = {f"panels/main/{file}": content for file, content in forged.panels["main"].files.items()}
    return changes | {"study/ledger.jsonl": forged.state.ledger.content}


def ledger_entry(bundle, files, rng):
    entries = entries_of(bundle)
    while not all(
        isinstance(entry, dict) and {"time", "event"} <= entry.keys() for entry in damaged_json(entries, rng)
    ):
        entries = entries_of(bundle)
    return {"study/ledger.jsonl": chained(entries)}


def table_cell(bundle, files, rng):
    name = rng.choice([name for name in sorted(payload(files)) if name.startswith("tables/")])
    return {name: damaged_bytes(files[f"data/{name}"], rng)}


def vouched_cell(bundle, files, rng):
    name, sheet = rng.choice([(name, sheet) for name, sheet in bundle.panel_sheets.items() if sheet.rows])
    text = rng.choice(["", "x", "-1", "0", "1e+308", "1e+999", "1e-320", "9" * 400, "2017-13-45", "<b>"])
    sheet = with_cell(sheet, rng.randrange(len(sheet.rows)), rng.choice(sheet.columns), text)
    ledger = with_sheets(bundle, **{name: sheet}).state.ledger.content
    return {f"tables/{name}.csv": sheet.content(), "study/ledger.jsonl": ledger}


@pytest.mark.parametrize("damage", [any_file, vouched_file, ledger_entry, table_cell, vouched_cell])
def test_damage_gives_only_clear_failures(bundle, damage, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    forms, failures, unclear = [(each, bag_of(each)) for each in (bundle, published(bundle))], 0, {}
    for seed in range(ROUNDS):
        source, files = forms[seed % 2]
        changes = damage(source, files, random.Random(seed))
        found = audit_files(rebagged(files, changes))
        failures += not found.consistent
        unclear |= {fault: seed for fault in found.faults if fault.startswith("The bundle is malformed")}
        if damage in (any_file, table_cell):
            assert found.consistent == all(files[f"data/{name}"] == content for name, content in changes.items()), seed
    assert unclear == {}
    assert failures > ROUNDS / 2
    assert not list(tmp_path.iterdir())
