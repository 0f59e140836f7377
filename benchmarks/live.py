"""`prereg decide` as a whole process, against importing pandas: in a new study, and after five years of daily ones."""

import base64
import hashlib
import json
import os
import secrets
import shutil
import sys
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from pathlib import Path
from unittest import mock

import exchange_calendars
import numpy as np
import pandas as pd
from asn1crypto import core, tsp

from benchmarks.processes import PREREG, timed
from benchmarks.timing import Ratio
from prereg.protocol.ledger.events import Stamp
from prereg.protocol.ledger.openings import DecisionKey, commitments_in, study_of
from prereg.protocol.ledger.sealing import SECRET_VARIABLE, Vault
from prereg.protocol.ledger.storage import FileLedger, read_ledger
from prereg.protocol.spec.strategies import DETERMINISTIC
from prereg.runner import Study
from prereg.runner.scaffold import template_files

_GOAL = 6
_REPEATS = 3
_FIVE_YEARS = 1_260
_TOKEN_BYTES = 5_000
"""About the size of a token that holds its certificates."""
_RULES = {
    "built-in rule": {"kind": "ts_momentum", "lookback_sessions": 252},
    "Python rule": {"kind": "python", "file": "rule.py", "function": "decide", "params": {"window": 200}},
}


def measure(scratch: Path) -> Iterator[Ratio]:
    """A daily rule on ten years of prices in a CSV file. Each timing commits a decision in a fresh clone."""
    reference = min(timed(sys.executable, "-c", "import pandas") for _ in range(_REPEATS))
    cases = [("built-in rule", 9, 0), ("Python rule", 9, 0), ("built-in rule", 9, _FIVE_YEARS)]
    cases += [("Python rule", 9, _FIVE_YEARS), ("built-in rule", 500, _FIVE_YEARS)]
    with mock.patch.dict(os.environ, {SECRET_VARIABLE: secrets.token_hex(32)}):
        for number, (rule, assets, earlier) in enumerate(cases):
            folder = scratch / f"live-{number}"
            prices = prepared_study(folder, rule, assets, earlier)
            seconds = min(_decide_in_clone(folder, prices) for _ in range(_REPEATS))
            name = f"`decide`, {rule}, {assets} assets, {earlier:,} earlier decisions / `import pandas`"
            yield Ratio(name, seconds, reference, _GOAL if assets == 9 else None)


def prepared_study(folder: Path, rule: str, assets: int, earlier: int) -> Path:
    """Freeze a study whose decision at the last close is due, after this many stamped ones. Returns its price file."""
    now = datetime.now(UTC)
    closes = exchange_calendars.get_calendar("XNYS", start=now.date() - timedelta(days=3_653)).closes
    closes = closes[closes <= now]
    symbols = [f"S{number}" for number in range(assets)]
    steps = np.random.default_rng(0).normal(0, 0.01, (len(closes), assets))
    prices = folder.with_suffix(".csv")
    pd.DataFrame(100 * np.exp(steps.cumsum(axis=0)), closes.index.rename("date"), symbols).round(6).to_csv(prices)

    live = closes.tail(earlier + 1)
    protocol = json.loads(template_files("live")["protocol.json"])
    window = {"start": closes.index[0], "evaluation_start": live.index[0], "end": now + timedelta(days=365)}
    protocol["data"] |= {"source": {"kind": "files"}} | {key: str(day.date()) for key, day in window.items()}
    protocol["panels"]["sectors"] = {"symbols": symbols, "cash": {"kind": "zero"}}
    protocol["schedule"] = {"kind": "daily"}
    protocol["strategies"]["trend"] = _RULES[rule]
    folder.mkdir()
    (folder / "protocol.json").write_text(json.dumps(protocol, indent=2), "utf-8")
    (folder / "PREREGISTRATION.md").write_text("Trend.\n", "utf-8")
    (folder / "rule.py").write_bytes(template_files("starter")["rule.py"])
    Study(folder, clock=lambda: live.iloc[0].to_pydatetime() - timedelta(days=2)).freeze()
    _add_commitments(folder, live.iloc[:-1], symbols)
    return prices


def _add_commitments(folder: Path, closes: "pd.Series[pd.Timestamp]", symbols: list[str]) -> None:
    """Append a commitment and a stamp at each close. Deciding each one in earnest would take minutes."""
    log = FileLedger(folder, lambda: datetime.now(UTC))
    ledger = log.ledger
    vault = Vault(ledger)
    for session, close in zip(closes.index.date, closes.dt.to_pydatetime(), strict=True):
        key = DecisionKey("sectors", "trend", DETERMINISTIC, session)
        ledger = ledger.extended(vault.seal(key, {symbols[0]: 1.0}, symbols), close)
        token = _unsigned_token(Stamp.message(study_of(ledger), ledger.head), close)
        ledger = ledger.extended(Stamp(authority="", token_base64=base64.b64encode(token).decode()), close)
    log.commit(ledger)


def _unsigned_token(message: bytes, time: datetime) -> bytes:
    """A token of the usual size. Only an audit looks for its signature."""
    imprint = {"hash_algorithm": {"algorithm": "sha256"}, "hashed_message": hashlib.sha256(message).digest()}
    statement = {"version": "v1", "policy": "1.2.3", "message_imprint": imprint, "serial_number": 1}
    statement["gen_time"] = time.astimezone(UTC)
    content = {"content_type": "tst_info", "content": core.ParsableOctetString(tsp.TSTInfo(statement).dump())}
    signed = {"version": "v3", "digest_algorithms": [], "encap_content_info": content, "signer_infos": []}
    status = {"status": "granted", "status_string": [" " * _TOKEN_BYTES]}
    token = {"content_type": "signed_data", "content": signed}
    return bytes(tsp.TimeStampResp({"status": status, "time_stamp_token": token}).dump())


def _decide_in_clone(folder: Path, prices: Path) -> float:
    clone = shutil.copytree(folder, folder.with_suffix(".clone"), ignore=shutil.ignore_patterns(".prereg"))
    seconds = timed(PREREG, "decide", "--data", prices, "--json", cwd=clone)
    assert len(commitments_in(read_ledger(clone))) == len(commitments_in(read_ledger(folder))) + 1
    shutil.rmtree(clone)
    return seconds
