"""Studies whose ledgers matter most: amended, failed, explored, deviated, never run, or begun by an earlier release."""

import shutil
from contextlib import suppress

import numpy as np

from prereg.runner import DataError, IntegrityError, export

from support import make_study, saved
from support.fake_yahoo import FakeYahoo
from support.lifecycle import edit
from support.local_tsa import LocalAuthority
from support.make_fixtures.protocols import NO_CASH, SYMBOLS, claim, closes, short_protocol
from support.predicting import learned
from support.records import FIXTURES, opened

SEEDED_RULE = '''\
import numpy as np


def decide(history, seed):
    """Hold one asset, picked at random."""
    rng = np.random.default_rng([seed, len(history.dates)])
    return {history.symbols[rng.integers(len(history.symbols))]: 0.5}
'''


def rules(folder, out):
    """Two panels from a provider, run apart, with every kind of ledger entry on the way."""
    prices = closes()
    prices[SYMBOLS[:3]] *= np.exp(0.003 * np.arange(len(prices)))[:, None]
    prices.loc["2018-09-12", "CCC"] *= 3
    saved(prices, out / "prices.csv")
    rule = {"kind": "python", "file": "rule.py", "function": "decide", "params": {}, "seeds": [1, 2]}
    protocol = short_protocol(
        data__source={"kind": "yfinance"},
        panels={
            "main": {"symbols": SYMBOLS[:3], "cash": "BILL"},
            "other": {"symbols": SYMBOLS[3:], "cash": NO_CASH},
        },
        strategies={
            "trend": {"kind": "ts_momentum", "lookback_sessions": 60},
            "picked": rule | {"panels": ["main"]},
            "fitted": learned(panels=["main"]),
            "starved": learned(panels=["other"], split__minimum_training_dates=900, split__if_too_short="exclude"),
        },
        switches=["zero_cost", "vectorized"],
        uncertainty__sensitivity_block_sessions=[10],
        predictive_ability={"benchmark": "buy_and_hold", "draws": 99},
        families={"joint": {"level": 0.1, "method": "max_t"}, "costs": {"level": 0.1, "method": "holm"}},
        hypotheses={
            "earns": claim("joint", "trend", "return", "bootstrap", 0),
            "travels": claim("joint", "trend", "sharpe", "bootstrap", "buy_and_hold", panel="other"),
            "costly": claim("costs", "picked:zero_cost", "return", "bootstrap", "picked"),
            "costless": claim("costs", "fitted", "return", "bootstrap", "fitted:zero_cost"),
            "unfitted": claim("costs", "starved", "return", "bootstrap", "cash", panel="other"),
        },
    )
    study = make_study(folder, protocol, {"rule.py": SEEDED_RULE}, freeze=False)
    export(out / "rehearsal.zip", bundle=study.rehearse("main", markets=3, jobs=1).path, for_auditor=True)
    study.freeze()
    shutil.rmtree(folder / "runs")
    edit(study, execution__cost_bps=10)
    with suppress(IntegrityError):
        study.run(jobs=1)
    study.amend("The broker's quote was lower.")
    with LocalAuthority(folder.with_name("authority")) as authority:
        study.stamp(authority.url)
        shutil.copy(authority.root, out / "authority.pem")
    with suppress(DataError):
        study.run("other", data=saved(prices[["AAA"]], folder.with_name("wrong.csv")), jobs=1)
    session = FakeYahoo(prices).session
    study.run("main", session=session, jobs=1)
    edit(study, title="Rules on two panels")
    study.amend("A better title.")
    study.run("other", session=session, jobs=1)
    explored = study.explore({"strategies.trend.lookback_sessions": 20}, "other", session=session, jobs=1)
    export(out / "exploration.zip", bundle=explored.path, for_auditor=True)
    return study


def deviated(folder, out):
    """A tape made elsewhere, and a second run on other prices after an amendment that followed the results."""
    prices = saved(closes(2), out / "prices.csv")
    protocol = short_protocol(
        panels__other={"symbols": SYMBOLS[3:], "cash": NO_CASH},
        strategies__given={"kind": "tape", "file": "tape.csv", "panels": ["main"]},
        switches=["costed_comparator", {"kind": "delay", "sessions": 2}],
        families={"primary": {"level": 0.05, "method": "holm"}},
        hypotheses={"works": claim("primary", "trend", "sharpe", "bootstrap", 0, "two_sided")},
    )
    study = make_study(folder, protocol, {"tape.csv": "date,AAA,BBB\n2019-01-02,0.5,0.25\n2019-03-01,0,1\n"})
    study.run("main", data=prices, jobs=1)
    edit(study, execution__cost_bps=2, families__primary__level=0.1)
    study.amend("Cheaper, and less strict.")
    study.run("other", data=prices, jobs=1)
    later = study.run("main", data=saved(closes(3), out / "other-prices.csv"), jobs=1)
    export(out / "later-run.zip", bundle=later.path, for_auditor=True, include="tape.csv")
    return study


def not_run(folder, out):
    """Frozen, and nothing more."""
    saved(closes(4), out / "prices.csv")
    families = {"primary": {"level": 0.05, "method": "max_t"}}
    hypotheses = {"works": claim("primary", "trend", "return", "bootstrap", "cash")}
    return make_study(folder, short_protocol(switches=["zero_cost"], families=families, hypotheses=hypotheses))


def two_releases(folder, out):
    """A study that 0.1.0 finished, with a second panel that this release ran. Some of their tables differ in header."""
    study = opened(FIXTURES / "0.1.0" / "trades", folder)
    edit(study, panels__other={"symbols": ["BBB"], "cash": NO_CASH})
    study.amend("A second asset.")
    study.run("other", jobs=1)
    return study
