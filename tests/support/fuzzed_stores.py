"""Damage to what a study keeps beside its ledger, to tapes and to secrets, for `support.fuzzing`."""

import json
import shutil
from contextlib import suppress
from datetime import date

import numpy as np

from prereg.engines import tape as tapes
from prereg.protocol.folder import sha256
from prereg.protocol.ledger.openings import DecisionKey
from prereg.protocol.ledger.sealing import Vault
from prereg.protocol.ledger.storage import read_ledger, utc_now
from prereg.runner import DataError, PreregError, Study

from support import make_study, saved, walks
from support.clocks import SECRET
from support.damage import damaged_binary, damaged_bytes, damaged_document, with_damaged_member
from support.developing import LOOKBACK, developing_study


def fresh_copy(study):
    """A copy of a study, in place of the last one."""
    folder = study.folder.with_name("copy")
    shutil.rmtree(folder, ignore_errors=True)
    return Study(shutil.copytree(study.folder, folder))


def trial_stores(folder, rng):
    """Any file is damaged. Or a record is, and takes its new hash for a name, as one from another clone could."""
    study = developing_study(folder / "study")
    sound = study.develop(grid={LOOKBACK: [5, 20]}, data=saved(walks(), folder / "prices.csv"), jobs=1)
    files = sorted(path for path in study.folder.glob("**/trials/**/*") if path.is_file())
    records = sorted(study.folder.glob("trials/*.json"), key=lambda path: json.loads(path.read_bytes())["number"])

    def use(name, content):
        copy = fresh_copy(study)
        is_rehashed = not (copy.folder / name).exists()
        (copy.folder / name).write_bytes(content)
        trials = copy.trials()
        assert repr(trials) and trials.returns is not None
        assert is_rehashed or trials.records == sound.records
        for record in trials.records:
            with suppress(PreregError):
                copy.adopt(record.number)
        copy.freeze()
        assert copy.status().state == "frozen"

    while True:
        if rng.random() < 0.2:
            file = rng.choice(files)
            yield use, file.relative_to(study.folder), damaged_bytes(file.read_bytes(), rng)
        else:
            record = json.loads(rng.choice(records).read_bytes()) | {"id": "0" * 64}
            choices = record.pop("choices")
            content = json.dumps(damaged_document(record, rng) | {"choices": choices}).encode()
            yield use, f"trials/{sha256(content)[:24]}.json", content


def tape_files(folder, rng):
    dates = np.arange("2020-01-01", "2020-01-06", dtype="datetime64[D]")
    weights = np.array([[0.5, 0, 0.25], [0, 0, 0], [1, 0, 0], [0, -0.5, 0.5], [0.125, 0.125, 0.125]])
    content = tapes.store(tapes.Tape(dates, ("AAA", "BBB", "CCC"), weights, 1.0), "compact").content

    def read(damaged):
        try:
            stored = tapes.load(damaged, "compact", weights.size)
        except ValueError as error:  # The audit names the file, and quotes this.
            raise DataError(str(error)) from None
        assert tapes.store(stored.tape(), "compact").sha256 == stored.sha256

    while True:
        yield read, rng.choice([damaged_binary, with_damaged_member, with_damaged_member])(content, rng)


def secrets(folder, rng):
    """Only the secret opens a commitment, with any white space around it. Any text may be offered as a first one."""
    unused = read_ledger(make_study(folder).folder)
    commitment = Vault(unused, SECRET).seal(DecisionKey("main", "trend", "1", date(2020, 1, 2)), {"A": 1}, ["A"])
    used = unused.extended(commitment, utc_now())

    def offer(secret, is_first):
        vault = Vault(unused if is_first else used, secret)
        assert is_first or (secret.strip() == SECRET and vault.open(commitment).weights == {"A": 1})

    while True:
        secret = damaged_bytes(SECRET.encode(), rng).decode(errors="surrogateescape")
        yield offer, secret, rng.random() < 0.3


KINDS = (trial_stores, tape_files, secrets)
