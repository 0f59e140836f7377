"""Finished studies of every shape that a report must suit. Each is run once in a process, when first asked for."""

import functools
import json
import tempfile
from datetime import UTC, datetime
from html.parser import HTMLParser
from pathlib import Path

import numpy as np

from prereg.runner import Study
from prereg.runner.scaffold import template_files

from support import changed, make_study, saved, small_protocol, walks

HOSTILE = '<script>alert(1)</script><img src="x" onerror="alert(2)"> `` [a](b) **c** {{ 7 * 7 }} {0} data-cell="a/1/b">'
HOSTILE_SYMBOL = "<b>&\"x'`"
CLAIM = {"family": "main", "panel": "main", "subject": "trend", "metric": "sharpe", "test": "bootstrap"}
TESTED = {
    "families": {"main": {"level": 0.05, "method": "max_t"}},
    "hypotheses": {"beats_cash": CLAIM | {"against": "cash", "side": "greater"}},
}
PANEL = {"symbols": ["AAA", "BBB", "CCC"], "cash": {"kind": "zero"}}
_SCRATCH = tempfile.TemporaryDirectory()
STUDIES = {}


def _study(build):
    STUDIES[build.__name__] = functools.cache(lambda: build(Path(_SCRATCH.name, build.__name__)))
    return STUDIES[build.__name__]


def prices_of(results):
    """The file that a study here was run on."""
    return results.path.parents[2] / f"{results.path.parents[1].name}.csv"


def _run(folder, protocol, prices=None, panels=(), **options):
    data = saved(walks() if prices is None else prices, folder.with_suffix(".csv"))
    study = make_study(folder, protocol, **options)
    return study, data, study.run(panels, data=data, jobs=1)


@_study
def one_panel(folder):
    return _run(folder, small_protocol(**TESTED))[2]


@_study
def two_panels(folder):
    """A seeded Python rule, and a tape made elsewhere."""
    rule = "import random\ndef decide(history, seed):\n"
    rule += "    return {random.Random(seed + len(history.close)).choice(list(history.close)): 1.0}\n"
    protocol = small_protocol(
        panels__other=PANEL | {"symbols": ["BBB", "AAA"]},
        strategies__dice={"kind": "python", "file": "rule.py", "function": "decide", "params": {}, "seeds": [1, 2, 3]},
        strategies__outside={"kind": "tape", "file": "weights.csv"},
    )
    return _run(folder, protocol, files={"rule.py": rule, "weights.csv": "date,AAA,BBB\n2017-03-01,0.5,0.5\n"})[2]


@_study
def twenty_strategies(folder):
    """Each at 21 rebalance offsets, and one with the longest name allowed."""
    names = [*(f"trend_{n}" for n in range(19)), "W" * 8 + "_a_very_long_name" * 3 + "_last"]
    strategies = {name: {"kind": "ts_momentum", "lookback_sessions": 10 + 12 * n} for n, name in enumerate(names)}
    switches = [*small_protocol()["switches"], "every_offset"]
    schedule = {"kind": "every_n", "sessions": 21}
    protocol = small_protocol(strategies=strategies, schedule=schedule, switches=switches, data__end="2017-12-29")
    return _run(folder, protocol)[2]


@_study
def large(folder):
    """1,000 symbols, most with gaps, and 2,000 fits of 44 features."""
    symbols = [f"S{n:03}" for n in range(1_000)]
    prices = walks(symbols, "2016-01-01", "2017-10-06")
    for n in range(10, 1_000):
        prices.iloc[: n % 200 + 1, n] = np.nan
    model = template_protocol("etf-contracts")["strategies"]["learned_gbrt"]
    model |= {"seeds": list(range(10)), "panels": ["main"], "features": [f"change(close, {n + 1})" for n in range(44)]}
    model["model"] = {"kind": "ridge", "params": {"alpha": 1.0}, "standardize": True}
    protocol = small_protocol(
        panels={"main": PANEL | {"symbols": symbols[:4]}, "wide": PANEL | {"symbols": symbols}},
        strategies__model=model,
        schedule={"kind": "daily"},
        switches=[],
        execution__tape_form="compact",
        data__start="2016-01-01",
        data__end="2017-10-06",
        data__alignment="ragged",
        data__delisting_return=0,
    )
    return _run(folder, protocol, prices)[2]


@_study
def rehearsal(folder):
    return make_study(folder, small_protocol(**TESTED), freeze=False).rehearse(jobs=1)


@_study
def all_excluded(folder):
    return _run(folder, small_protocol(**TESTED, data__minimum_history_sessions=600), walks(start="2016-06-01"))[2]


@_study
def pending(folder):
    other = CLAIM | {"panel": "other", "against": "cash", "side": "greater"}
    return _run(folder, small_protocol(**TESTED, panels__other=PANEL, hypotheses__there=other), panels="main")[2]


@_study
def explored(folder):
    study, data, _ = _run(folder, small_protocol(**TESTED))
    return study.explore({"execution.cost_bps": 5}, data=data, jobs=1)


@_study
def partly_prospective(folder):
    """Frozen at the end of 2018, and run in 2020."""
    make_study(folder, clock=lambda: datetime(2018, 12, 31, 12, tzinfo=UTC))
    study = Study(folder, clock=lambda: datetime(2020, 2, 1, tzinfo=UTC))
    return study.run(data=saved(walks(), folder.with_suffix(".csv")), jobs=1)


@_study
def hostile(folder):
    """Markup in every text, a spike and a gap in the prices, and a second run after an amendment."""
    prices = walks(("AAA", "BBB", HOSTILE_SYMBOL))
    prices.iloc[700, 2] *= 10
    prices.iloc[800:810, 2] = np.nan
    protocol = small_protocol(
        **TESTED,
        title=HOSTILE + "\u202e" + "x" * 100,
        disclosure__already_seen=HOSTILE + "\n\n# Heading\x1b[2J",
        data__publication_rights=f"`{HOSTILE}\n```sh\nrm x\n```",
        panels__main__symbols=list(prices),
        hypotheses__beats_cash__statement=HOSTILE,
    )
    study, data, _ = _run(folder, protocol, prices, files={"PREREGISTRATION.md": f"</p>{HOSTILE}\n"})
    (folder / "protocol.json").write_text(json.dumps(changed(protocol, execution__cost_bps=5)), encoding="utf-8")
    study.amend(HOSTILE)
    return study.run(data=data, jobs=1)


def template_protocol(template):
    """A template's protocol, to be cut down."""
    return json.loads(template_files(template)["protocol.json"])


def _rehearsed(folder, template, panel, symbols, strategies, **changes):
    """One panel and some strategies of a template, with the hypotheses that are about those."""
    study, protocol = Study.init(folder, template), changed(template_protocol(template), **changes)
    protocol["panels"] = {panel: protocol["panels"][panel]}
    protocol["panels"][panel]["symbols"] = protocol["panels"][panel]["symbols"][:symbols]
    dropped = protocol["strategies"].keys() - set(strategies)
    protocol["strategies"] = {name: protocol["strategies"][name] for name in strategies}
    protocol["hypotheses"] = {
        name: h
        for name, h in protocol["hypotheses"].items()
        if h["panel"] == panel and not {str(h.get(key)).split(":")[0] for key in ("subject", "against")} & dropped
    }
    protocol["families"] = {h["family"]: protocol["families"][h["family"]] for h in protocol["hypotheses"].values()}
    protocol["uncertainty"]["draws"] = 200
    (folder / "protocol.json").write_text(json.dumps(protocol), encoding="utf-8")
    return study.rehearse(jobs=1)


@_study
def cross_sectional(folder):
    changes = {"panels__sp500__membership": ..., "switches": ["zero_cost"]}
    return _rehearsed(
        folder, "cross-sectional", "sp500", 60, ["least_squares", "least_squares_nine", "momentum"], **changes
    )


@_study
def direction(folder):
    return _rehearsed(folder, "direction", "brazil", 9, ["always_up", "coin", "majority", "logistic"])


@_study
def meta_labelling(folder):
    return _rehearsed(folder, "meta-labelling", "gold", 1, ["gold_model", "gold_unfiltered"], no_signal_null=...)


@_study
def no_signal_null(folder):
    both = ["mean_rule_kfold", "mean_rule_walk_forward"]
    changes = {"no_signal_null__strategies": both, "no_signal_null__draws": 59}
    return _rehearsed(folder, "no-signal-null", "many_paths", 40, both, **changes)


class Page(HTMLParser):
    """A report as the standard library reads it."""

    def __init__(self, results):
        super().__init__()
        self.tags, self.quotes, self._texts, self._part, self._cell = [], [], {}, "", None
        self.feed(results.report.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attrs):
        self.tags.append((tag, dict(attrs)))
        self._cell = dict(attrs).get("data-cell")
        if tag in ("header", "nav", "section"):
            self._part = dict(attrs).get("id", tag)
        if tag not in ("span", "wbr", "b", "time"):
            self.handle_data(" ", quoted=False)

    def handle_data(self, data, quoted=True):
        self._texts.setdefault(self._part, []).append(data)
        if quoted and self._cell:
            self.quotes.append((self._cell, data))
            self._cell = None

    def __getitem__(self, part):
        """The text of the header, or of a section."""
        return " ".join("".join(self._texts.get(part, [])).split())
