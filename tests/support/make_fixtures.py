"""Makes the stored records that every later release must open. All prices are simulated.

Run it once for a release, with that release installed:
`PYTHONPATH=tests python -m support.make_fixtures tests/fixtures/VERSION`.
Each study becomes a folder with `study.zip`, its prices, its exports, and what `status` said of it.
"""

import json
import shutil
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

import numpy as np

from prereg.runner import DataError, IntegrityError, export

from support import make_study, saved, small_protocol, walks
from support.fake_yahoo import FakeYahoo
from support.lifecycle import edit
from support.local_tsa import LocalAuthority
from support.predicting import DIRECTION, estimator, learned

SYMBOLS = ["AAA", "BBB", "CCC", "DDD", "EEE"]
NO_CASH = {"kind": "zero"}
SEEDED_RULE = '''\
import numpy as np


def decide(history, seed):
    """Hold one asset, picked at random."""
    rng = np.random.default_rng([seed, len(history.dates)])
    return {history.symbols[rng.integers(len(history.symbols))]: 0.5}
'''


def closes(seed=0):
    return walks([*SYMBOLS, "BILL"], "2018-07-02", "2019-04-30", seed).round(4)


def short_protocol(**changes):
    """Four months of evaluation, after six of history."""
    short = {
        "data__start": "2018-07-02",
        "data__evaluation_start": "2019-01-02",
        "data__end": "2019-04-30",
        "data__minimum_history_sessions": 60,
        "data__publication_rights": "The prices are simulated, and free to share.",
        "uncertainty__draws": 199,
        "uncertainty__block_sessions": 5,
        "uncertainty__sensitivity_block_sessions": [],
        "switches": [],
    }
    return small_protocol(**short | changes)


def claim(family, subject, metric, test, against=None, side="greater", panel="main"):
    keys = {"family": family, "panel": panel, "subject": subject, "metric": metric, "side": side, "test": test}
    return keys if against is None else keys | {"against": against}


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
    export(out / "rehearsal.zip", bundle=study.rehearse("main", jobs=1).path, for_auditor=True)
    shutil.rmtree(folder / "runs")
    study.freeze()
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


def predictions(folder, out):
    """A ragged panel of pinned files, with compact tapes, scored predictions and both controls."""
    prices = closes(1)[SYMBOLS]
    prices.loc[:"2018-08-15", "DDD"] = np.nan
    prices.loc["2019-03-20":, "EEE"] = np.nan
    folder.mkdir()
    shutil.copy(saved(prices, out / "prices.csv"), folder)
    members = "symbol,added,removed\nAAA,2018-01-02,\nBBB,2018-01-02,\nCCC,2018-01-02,\nDDD,2018-08-16,\n"
    members += "EEE,2018-01-02,2019-03-20\n"
    protocol = short_protocol(
        data__source={"kind": "files", "pinned": ["prices.csv"]},
        data__alignment="ragged",
        data__delisting_return=-0.3,
        panels__main={"symbols": SYMBOLS, "cash": NO_CASH, "membership": {"file": "members.csv", "renames": {}}},
        schedule={"kind": "every_n", "sessions": 2},
        strategies={
            "linear": learned(),
            "shrunk": learned(estimator("ridge", alpha=1.0)),
            "logistic": learned(estimator("logistic", standardize=True), DIRECTION),
        },
        execution__tape_form="compact",
        switches=["survivors", "every_offset"],
        scoring={"newey_west_lags": 5, "minimum_names": 3, "quantiles": 3, "probability_bins": 4},
        no_signal_null={"strategies": ["linear"], "draws": 39, "seed": 1, "block_sessions": 1},
        shuffled_labels={"strategies": ["linear"], "draws": 39, "seed": 2},
        families={"skill": {"level": 0.1, "method": "holm"}},
        hypotheses={
            "ranks": claim("skill", "linear", "ic", "newey_west", "shrunk"),
            "calls": claim("skill", "logistic", "accuracy", "newey_west", 0.5),
            "beats_noise": claim("skill", "linear", "return", "no_signal_null"),
            "needs_labels": claim("skill", "linear", "ic", "shuffled_labels"),
        },
    )
    study = make_study(folder, protocol, {"members.csv": members})
    study.run(jobs=1)
    return study


def trades(folder, out):
    """Barrier trades on a random walk, with each test that counts calls or trades."""
    strategy = {
        "kind": "expression",
        "score": "change(close, 2) > 0",
        "sample": {"kind": "events", "side": "sign(change(close, 5))"},
        "label": {"kind": "triple_barrier", "width": "1.5 * std(change(close, 1), 20)", "sessions": 5},
        "portfolio": {"kind": "trades", "weight": 0.25, "take_at": 1},
    }
    protocol = short_protocol(
        data__source={"kind": "random_walk", "seed": 3, "daily_volatility": 0.01},
        panels__main__symbols=["AAA"],
        schedule={"kind": "daily"},
        strategies={"filter": strategy},
        execution__fill="next_open",
        execution__shorts={"borrow_bps_per_year": 50},
        switches=["zero_borrow"],
        scoring={"newey_west_lags": 8, "probability_bins": 2, "selection": {"draws": 199, "seed": 1}},
        families={"trades": {"level": 0.1, "method": "holm"}},
        hypotheses={
            "binomial": claim("trades", "filter", "win_rate", "binomial", 0.1),
            "kupiec": claim("trades", "filter", "win_rate", "kupiec", "unfiltered", "two_sided"),
            "t": claim("trades", "filter", "trade_return", "t", 0),
            "random": claim("trades", "filter", "trade_sharpe", "random_selection"),
            "shifted": claim("trades", "filter", "trade_sharpe", "shifted_selection"),
        },
    )
    study = make_study(folder, protocol)
    study.run(jobs=1)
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
    export(out / "later-run.zip", bundle=later.path, for_auditor=True)
    return study


def not_run(folder, out):
    """Frozen, and nothing more."""
    saved(closes(4), out / "prices.csv")
    families = {"primary": {"level": 0.05, "method": "max_t"}}
    hypotheses = {"works": claim("primary", "trend", "return", "bootstrap", "cash")}
    return make_study(folder, short_protocol(switches=["zero_cost"], families=families, hypotheses=hypotheses))


def store(study, out):
    status = study.status()
    if status.state == "finished":
        export(out / "for-auditor.zip", study=study.folder, for_auditor=True)
        export(out / "publishable.zip", study=study.folder)
    shutil.rmtree(study.folder / ".prereg" / "provider", ignore_errors=True)
    shutil.make_archive(out / "study", "zip", study.folder)
    said = {
        "state": status.state,
        "trials": status.trials,
        "panels": status.panels,
        "verdicts": status.verdicts,
        "deviations": [[each.kind, each.what, each.timing] for each in status.deviations],
    }
    (out / "status.json").write_bytes(json.dumps(said, indent=1).encode() + b"\n")


if __name__ == "__main__":
    for make in (rules, predictions, trades, deviated, not_run):
        out = Path(sys.argv[1], make.__name__.replace("_", "-"))
        out.mkdir(parents=True)
        with tempfile.TemporaryDirectory() as scratch:
            store(make(Path(scratch, "study"), out), out)
