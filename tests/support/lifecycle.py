"""A frozen study with a rule of its own, and ways to look at what it recorded."""

import getpass
import json
import platform
import re
from datetime import UTC, datetime

from prereg.protocol.ledger.storage import read_ledger, utc_now

from support import changed, make_study, small_protocol

RULE = (
    "from helper import SHARE\n\n\ndef decide(history, window):\n"
    "    return {history.close.pct_change(window).iloc[-1].idxmax(): SHARE}\n"
)
HELPER = "SHARE = 0.5\n"
OWN = {"kind": "python", "file": "rule.py", "function": "decide", "params": {"window": 20}}
PANEL = {"symbols": ["AAA", "BBB", "CCC"], "cash": {"kind": "zero"}}


class Calendar:
    """A clock that a test sets."""

    def __init__(self, day):
        self.day = day

    def __call__(self):
        return datetime.fromisoformat(f"{self.day}T12:00:00").replace(tzinfo=UTC)


def claim(panel="main"):
    return {
        "family": "primary",
        "panel": panel,
        "subject": "own",
        "against": 0,
        "metric": "sharpe",
        "side": "greater",
        "test": "bootstrap",
    }


def own_protocol(**changes):
    families = {"primary": {"level": 0.05, "method": "holm"}}
    protocol = small_protocol(
        strategies={"own": OWN}, switches=["zero_cost"], families=families, hypotheses={"works": claim()}
    )
    return changed(protocol, **changes)


def own_study(folder, clock=utc_now, files=(), freeze=True, watcher=None, **changes):
    files = {"rule.py": RULE, "helper.py": HELPER} | dict(files)
    return make_study(folder, own_protocol(**changes), files, freeze, clock=clock, watcher=watcher)


def edit(study, **changes):
    path = study.folder / "protocol.json"
    path.write_bytes(json.dumps(changed(json.loads(path.read_bytes()), **changes), indent=1).encode())


def events(folder, kind=None):
    return [entry.event for entry in read_ledger(folder).entries if kind in (None, entry.event.kind)]


def bundled(results, kind=None):
    """The events in the ledger that a bundle carries."""
    return events(results.path / "data" / "study", kind)


def told(study):
    """The history that `status` shows."""
    return "\n".join(f"{moment.kind}: {moment.text}" for moment in study.status().history)


def assert_private(study, prices=None):
    """The ledger names no path, user or host of this machine, and quotes no price."""
    text = re.sub("[0-9a-f]{40,}", "", (study.folder / "ledger.jsonl").read_text("utf-8"))
    for secret in (study.folder.parent.name, getpass.getuser(), platform.node()):
        assert not re.search(rf"\b{re.escape(secret)}\b", text), text
    if prices is not None:
        quoted = {round(float(number), 4) for number in re.findall(r"\d+\.\d{4,}", text)}
        assert not quoted & set(prices.round(4).to_numpy().ravel()), text
