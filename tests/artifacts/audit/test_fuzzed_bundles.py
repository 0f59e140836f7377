"""Damaged bundles, with manifests and hashes made good, only ever fail clearly. FUZZ_ROUNDS sets how many are tried."""

import json
import os
import random
import re
from base64 import b64decode, b64encode
from posixpath import dirname

import pytest

from prereg.artifacts.audit.claims import audit_files
from prereg.artifacts.bundle.assembly import bag_of
from prereg.artifacts.bundle.bag import payload
from prereg.engines import tape
from prereg.engines.positions import is_npz
from prereg.runner import audit, export

from support import ROOT, make_study, regressing, saved, small_protocol, walks
from support.clocks import SetClock
from support.damage import damaged_binary, with_damaged_member
from support.developing import LOOKBACK, PRICES, developing_study
from support.forgery import (
    HYPOTHESES,
    chained,
    entries_of,
    events,
    published,
    rebagged,
    with_cell,
    with_panel_files,
    with_sheets,
)
from support.grids import SYMBOLS, grid_protocol, over
from support.lifecycle import edit
from support.local_tsa import LocalAuthority, needs_openssl
from support.looking import look, looked_twice
from support.records import opened
from support.sorting import run_sorts, sort, stocks
from support.track_record import MONTH_ENDS, WEIGHTS, begun

TOKENS = [b"", b"nan", b"inf", b"1e+999", b"-1", b"0", b"9" * 400, b'"', b"\0", b"\xff", b"\n", b",", b"[" * 5000]
VALUES = [None, True, -1, 0, 1e308, 10**30, "", "main", "x" * 999, "0" * 64, "0001-01-01T00:00:00Z", [], {}]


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


def live_bundle(folder):
    return looked_twice(folder)[1].bundle


def stamped_bundle(folder):
    """A live record with timestamps, of given weights and of a rule."""
    clock = SetClock("2018-12-31 12:00")
    with LocalAuthority(folder / "authority", clock=clock) as authority:
        life = begun(folder / "study", clock, authority, switches=[])
        for day in MONTH_ENDS[:2]:
            life.at(day).decide(weights=WEIGHTS[day], tsa=authority.url)
    return look(life, "2019-03-15").bundle


def anomaly_bundle(folder):
    """Tapes of positions, and the series of a sort, of factors and of a Fama-MacBeth regression."""
    claims = {"alpha": regressing.claim("alpha"), "slope": regressing.claim("slope")}
    return run_sorts(folder, stocks(30), {"scores": sort()}, **regressing.with_claims(claims)).bundle


def grid_bundle(folder):
    protocol = grid_protocol(hypotheses={"most": over("most")}, data__end="2017-06-30", switches=[])
    return make_study(folder, protocol).run(data=walks(SYMBOLS), jobs=1).bundle


def developed_bundle(folder):
    """Its ledger seals development trials, and its lock keeps a rehearsal's power."""
    claims = json.loads(json.dumps(HYPOTHESES).replace("trend", "mom"))
    study = developing_study(folder, data__end="2018-06-29", **claims)
    study.develop(grid={LOOKBACK: [5, 20]}, data=PRICES, jobs=1)
    study.rehearse(markets=1, data=PRICES, jobs=1)
    study.freeze()
    return study.run(data=PRICES, jobs=1).bundle


def bundle_of_two_releases(folder):
    """It has tables/PANEL/, since 0.1.0 ran two of its panels and this release a third."""
    record = ROOT / "tests/fixtures/0.1.0/deviated"
    study = opened(record, folder / "study")
    edit(study, panels__third={"symbols": ["AAA", "EEE"], "cash": {"kind": "zero"}})
    study.amend("A third panel.")
    study.run("third", data=record / "prices.csv", jobs=1)
    bundle = audit(export(folder / "all.zip", study=study.folder, for_auditor=True).path).bundle
    assert any(bundle.own_sheets.values())
    return bundle


@pytest.fixture(
    scope="module",
    params=[
        retrospective_bundle,
        live_bundle,
        pytest.param(stamped_bundle, marks=[pytest.mark.long, needs_openssl]),
        *(
            pytest.param(make, marks=pytest.mark.long)
            for make in (anomaly_bundle, grid_bundle, developed_bundle, bundle_of_two_releases)
        ),
    ],
)
def bundle(request, tmp_path_factory):
    return request.param(tmp_path_factory.mktemp("fuzzed"))


def one_of(names, rng):
    """A file from any folder, so that a kind of which there are few is picked as often as any other."""
    folder = rng.choice(sorted({dirname(name) for name in names}))
    return rng.choice(sorted(name for name in names if dirname(name) == folder))


def damaged_member(name, content, rng):
    if name.endswith(".npz"):
        return with_damaged_member(content, rng)
    if name.endswith((".npy", ".tsr")):
        return damaged_binary(content, rng)
    return damaged_text(content, rng)


def damaged_text(content, rng):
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
    name = one_of(payload(files), rng)
    return {name: damaged_member(name, files[f"data/{name}"], rng)}


def vouched_file(bundle, files, rng):
    """The panel's listing and the ledger agree with the damage, so it reaches the code that reads it."""
    own = bundle.panels["main"].files
    name = one_of(own.keys() - {"SHA256SUMS"}, rng)
    content = damaged_member(name, own[name], rng)
    if name.endswith(".json") and rng.random() < 0.7:
        content = json.dumps(damaged_json(json.loads(own[name]), rng)).encode()
    forged = with_panel_files(bundle, {name: content})
    changes = {f"panels/main/{file}": content for file, content in forged.panels["main"].files.items()}
    return changes | {"study/ledger.jsonl": forged.state.ledger.content}


def ledger_entry(bundle, files, rng):
    entries = entries_of(bundle)
    stamps = events(entries, "stamp")
    if stamps and rng.random() < 0.5:
        token = damaged_binary(b64decode(stamps[-1]["token_base64"]), rng)
        stamps[-1]["token_base64"] = b64encode(token).decode()
        return {"study/ledger.jsonl": chained(entries)}
    while not all(
        isinstance(entry, dict) and {"time", "event"} <= entry.keys() for entry in damaged_json(entries, rng)
    ):
        entries = entries_of(bundle)
    return {"study/ledger.jsonl": chained(entries)}


def table_cell(bundle, files, rng):
    name = one_of([name for name in payload(files) if name.startswith("tables/")], rng)
    return {name: damaged_text(files[f"data/{name}"], rng)}


def vouched_cell(bundle, files, rng):
    name, sheet = rng.choice([(name, sheet) for name, sheet in bundle.panel_sheets.items() if sheet.rows])
    text = rng.choice(["", "x", "-1", "0", "1e+308", "1e+999", "1e-320", "9" * 400, "2017-13-45", "<b>"])
    sheet = with_cell(sheet, rng.randrange(len(sheet.rows)), rng.choice(sheet.columns), text)
    ledger = with_sheets(bundle, **{name: sheet}).state.ledger.content
    return {f"tables/{name}.csv": sheet.content(), "study/ledger.jsonl": ledger}


def is_same(content, other):
    """A tape's hash covers its positions, and not how its arrays' headers are spaced."""
    if not is_npz(content):
        return content == other
    try:
        return tape.load(content, "compact").sha256 == tape.load(other, "compact").sha256
    except ValueError:
        return False


@pytest.mark.long
@pytest.mark.parametrize("damage", [any_file, vouched_file, ledger_entry, table_cell, vouched_cell])
def test_damage_gives_only_clear_failures(bundle, damage, tmp_path, monkeypatch, request):
    rounds = int(os.environ.get("FUZZ_ROUNDS", 10 if request.node.get_closest_marker("long") else 30))
    monkeypatch.chdir(tmp_path)
    forms, failures, unclear = [(each, bag_of(each)) for each in (bundle, published(bundle))], 0, {}
    for seed in range(rounds):
        source, files = forms[seed % 2]
        changes = damage(source, files, random.Random(seed))
        found = audit_files(rebagged(files, changes))
        failures += not found.consistent
        unclear |= {fault: seed for fault in found.faults if fault.startswith("The bundle is malformed")}
        if damage in (any_file, table_cell):
            assert found.consistent == all(is_same(files[f"data/{name}"], new) for name, new in changes.items()), seed
    assert unclear == {}
    assert failures >= rounds / 2
    assert not list(tmp_path.iterdir())
