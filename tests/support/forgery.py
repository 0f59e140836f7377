"""Bundles that lie. They are made here to see that the audit, or else a reproduction, catches each."""

import hashlib
import json
from dataclasses import replace
from itertools import takewhile
from operator import eq

from prereg.analysis.panel import Analysis
from prereg.analysis.panel_run import PanelRun
from prereg.analysis.sheet import Sheet
from prereg.analysis.tables import catalog
from prereg.analysis.tables.sheets import combined, of_panel, table_digests
from prereg.artifacts.audit.claims import audit_files
from prereg.artifacts.audit.panel_files import read_analysis, read_tapes
from prereg.artifacts.bundle import bag
from prereg.artifacts.bundle.assembly import bag_of
from prereg.artifacts.bundle.contents import ENVIRONMENT, LISTING, bundled_panel
from prereg.artifacts.bundle.packing import write_folder
from prereg.protocol.ledger.chain import parse_ledger
from prereg.protocol.ledger.state import StudyState
from prereg.runner.panel_steps import panel_result

HYPOTHESES = {
    "families": {"main": {"level": 0.05, "method": "max_t"}},
    "hypotheses": {
        f"beats_{name}": {
            "family": "main",
            "panel": "main",
            "subject": "trend",
            "against": against,
            "metric": "sharpe",
            "side": "greater",
            "test": "bootstrap",
        }
        for name, against in (("cash", 0), ("buy_and_hold", "buy_and_hold"))
    },
}


def rebagged(files, changes):
    """The bag with some files of data/ replaced, or removed by None, and with new manifests."""
    payload = bag.payload(files) | changes
    return bag.bag_files({name: content for name, content in payload.items() if content is not None}, {})


def chained(entries, after=None):
    """A sound chain of these entries, given as dictionaries. It goes on from the entry `after`, if there is one."""
    lines, previous = [], after["sha256"] if after else "0" * 64
    for number, entry in enumerate(entries, after["number"] + 1 if after else 1):
        body = json.dumps({"number": number, "time": entry["time"], "previous": previous, "event": entry["event"]})
        previous = hashlib.sha256(body.encode()).hexdigest()
        lines.append(f'{body[:-1]},"sha256":"{previous}"}}\n')
    return "".join(lines).encode()


def entries_of(bundle):
    return [json.loads(line) for line in bundle.state.ledger.content.splitlines()]


def events(entries, kind):
    return [entry["event"] for entry in entries if entry["event"]["kind"] == kind]


def with_ledger(bundle, edit):
    """`edit` changes the list of entries in place. All that derives from the ledger follows it."""
    entries = entries_of(bundle)
    edit(entries)
    # The lines above the first change keep their bytes, so that the tokens among them still hold.
    unchanged = len(list(takewhile(bool, map(eq, entries, entries_of(bundle)))))
    kept = b"".join(bundle.state.ledger.content.splitlines(keepends=True)[:unchanged])
    rest = chained(entries[unchanged:], after=entries[unchanged - 1] if unchanged else None)
    history = StudyState(parse_ledger(kept + rest))
    panels = {
        name: replace(panel, run=PanelRun.of(name, panel.run.plan, history, panel.run.attempt.start.run))
        for name, panel in bundle.panels.items()
    }
    return replace(bundle, state=history, panels=panels)


def with_result(bundle, name, edit):
    """`edit` changes one panel's result in the ledger."""
    run = bundle.panels[name].run.attempt.start.run
    return with_ledger(
        bundle, lambda all_: edit(next(e for e in events(all_, "result") if e["run"] == run)["panels"][name])
    )


def with_cell(sheet, row, column, text):
    rows = [list(cells) for cells in sheet.rows]
    rows[row][sheet.columns.index(column)] = text
    return Sheet(sheet.columns, tuple(map(tuple, rows)))


def with_sheets(bundle, **sheets):
    """Other tables, which the ledger vouches for."""
    bundle = replace(bundle, panel_sheets={**bundle.panel_sheets, **sheets})
    for name in bundle.panels:
        digests = table_digests(of_panel(bundle.panel_sheets, name), bundle.panels[name].revealed)
        bundle = with_result(bundle, name, lambda result, digests=digests: result.update(tables=digests))
    return bundle


def with_panel_files(bundle, changes, name="main"):
    """Other files in a panel's folder, which its listing and the ledger vouch for."""
    panel = bundle.panels[name]
    files = {file: content for file, content in (dict(panel.files) | changes).items() if file != LISTING}
    listing = "".join(f"{hashlib.sha256(files[file]).hexdigest()}  {file}\n" for file in sorted(files)).encode()
    bundle = replace(bundle, panels={**bundle.panels, name: replace(panel, files=files | {LISTING: listing})})
    return with_result(bundle, name, lambda result: result.update(files_sha256=hashlib.sha256(listing).hexdigest()))


def rebuilt(bundle, edit=lambda analysis: None, name="main", environment=None):
    """Consistent from the series up. `edit` changes an analysis's series, tapes or notes in place."""
    panel = bundle.panels[name]
    read = read_analysis(panel, {key: stored for key, stored, _ in read_tapes(panel)})
    edit(read)
    analysis = Analysis(read.run, read.notes, read.tapes, read.series)
    written, own = bundled_panel(analysis, environment or panel.files[ENVIRONMENT]), catalog.panel_sheets(analysis)
    sheets = combined(own if n == name else of_panel(bundle.panel_sheets, n) for n in bundle.panels)
    result = panel_result(analysis, written, own).model_dump(mode="json")
    bundle = replace(bundle, panels={**bundle.panels, name: written}, panel_sheets=sheets)
    return with_result(bundle, name, lambda old: old.update(result))


def with_other_hashes(bundle):
    """It claims prices that nobody has, to be graded as another download."""

    def edit(entries):
        for event in events(entries, "retrieval"):
            event["bars_sha256"] = "1" * 64
            for file in event["files"]:
                file["sha256"] = "2" * 64

    return with_ledger(bundle, edit)


def boosted(analysis, daily=2e-4, strategy="trend"):
    """More return on each day that holds something, with the costs that the protocol would charge on it."""
    rates = {variant.name: variant.cost_bps / 1e4 for variant in analysis.protocol.variants}
    for key, old in analysis.series.accounts.items():
        if key[0] == strategy:
            gain = daily * (old.risky_exposure > 0)
            cost = rates[key[2]] * old.traded_notional * gain
            analysis.series.accounts[key] = replace(
                old,
                net_return=old.net_return + gain - cost,
                asset_contribution=old.asset_contribution + gain,
                cost=old.cost + cost,
            )


def published(bundle):
    return bundle.without_series()


def audited(bundle, roots=None):
    return audit_files(bag_of(bundle), roots)


def on_disk(bundle, folder):
    write_folder(bag_of(bundle), folder)
    return folder


def claim(found, name):
    return next(each for each in found.claims if each.name == name)


def said(found):
    """Every fault of an audit, which must have failed."""
    assert not found.consistent
    return "\n".join(found.faults)
