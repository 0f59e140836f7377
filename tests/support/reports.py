"""Finished studies of every shape that a report must suit, and a reader for their pages.

Each function under `@_study` is called with no arguments and returns the study's results. The study is run once in a
process, when it is first asked for. `STUDIES` has them all by name.
"""

import csv
import functools
import json
import tempfile
from collections import defaultdict
from datetime import UTC, datetime
from html.parser import HTMLParser
from pathlib import Path
from typing import NamedTuple
from unittest import mock

import numpy as np

from prereg.runner import Study
from prereg.runner.scaffold import template_files

from support import changed, make_study, saved, small_protocol, walks
from support.rough_studies import squeeze_prices, squeeze_protocol

HOSTILE = '<script>alert(1)</script><img src="x" onerror="alert(2)"> `` [a](b) **c** {{ 7 * 7 }} {0} data-cell="a/1/b">'
"""Text that would do something if it were taken as HTML, Markdown, Jinja, a format string or a quotation."""
HOSTILE_SYMBOL = "<b>&\"x'`"
BEATS_CASH = {
    "family": "main",
    "panel": "main",
    "subject": "trend",
    "metric": "sharpe",
    "test": "bootstrap",
    "against": 0,
    "side": "greater",
}
ONE_HYPOTHESIS = {"families": {"main": {"level": 0.05, "method": "max_t"}}, "hypotheses": {"beats_cash": BEATS_CASH}}
"""The changes to `small_protocol` that register a hypothesis."""
STUDIES = {}

_SCRATCH = tempfile.TemporaryDirectory()
_RANDOM_RULE = """import random
def decide(history, seed):
    return {random.Random(seed + len(history.close)).choice(list(history.close)): 1.0}
"""


def panel_of(*symbols):
    """Return a protocol's panel of these symbols, whose cash earns nothing."""
    return {"symbols": list(symbols), "cash": {"kind": "zero"}}


def template_protocol(template):
    """Return a template's protocol as a dictionary."""
    return json.loads(template_files(template)["protocol.json"])


def prices_of(results):
    """Return the price file that one of these studies was run on."""
    study_folder = results.path.parents[1]
    return _price_file(study_folder)


def csv_rows(results, table):
    """Return the rows of a bundle's table, as the standard library reads its file."""
    with (results.path / f"data/tables/{table}.csv").open(encoding="utf-8", newline="") as stream:
        return list(csv.DictReader(stream))


def _study(build):
    """Register a function that runs a study in the folder it is given, and cache its results."""

    @functools.cache
    def results():
        return build(Path(_SCRATCH.name, build.__name__))

    STUDIES[build.__name__] = results
    return results


def _price_file(folder):
    return folder.with_suffix(".csv")


def _run(folder, protocol, prices=None, panels=(), files=()):
    """Freeze a study and run it on these prices, or on `walks()`."""
    data = saved(walks() if prices is None else prices, _price_file(folder))
    return make_study(folder, protocol, files).run(panels, data=data, jobs=1)


def _write_protocol(folder, protocol):
    (folder / "protocol.json").write_text(json.dumps(protocol), encoding="utf-8")


@_study
def one_panel(folder):
    """One rule and one hypothesis."""
    return _run(folder, small_protocol(**ONE_HYPOTHESIS))


@_study
def two_panels(folder):
    """A seeded Python rule, and target weights that were made elsewhere."""
    protocol = small_protocol(
        panels__other=panel_of("BBB", "AAA"),
        strategies__dice={"kind": "python", "file": "rule.py", "function": "decide", "params": {}, "seeds": [1, 2, 3]},
        strategies__outside={"kind": "tape", "file": "weights.csv"},
    )
    return _run(folder, protocol, files={"rule.py": _RANDOM_RULE, "weights.csv": "date,AAA,BBB\n2017-03-01,0.5,0.5\n"})


@_study
def ruin_and_holidays(folder):
    """A short that is squeezed to ruin, on a ragged panel in which one exchange is often shut."""
    return _run(folder, squeeze_protocol(), squeeze_prices())


@_study
def twenty_strategies(folder):
    """Each at 21 rebalance offsets, and one with the longest name allowed."""
    longest_name = "W" * 8 + "_a_very_long_name" * 3 + "_last"
    names = [*(f"trend_{i}" for i in range(19)), longest_name]
    protocol = small_protocol(
        strategies={name: {"kind": "ts_momentum", "lookback_sessions": 10 + 12 * i} for i, name in enumerate(names)},
        schedule={"kind": "every_n", "sessions": 21},
        switches=[*small_protocol()["switches"], "every_offset"],
        data__end="2017-12-29",
    )
    return _run(folder, protocol)


@_study
def large(folder):
    """1,000 symbols, most with gaps, and 2,000 fits of 44 features."""
    symbols = [f"S{i:03}" for i in range(1_000)]
    prices = walks(symbols, "2016-01-01", "2017-10-06")
    for i in range(10, 1_000):
        prices.iloc[: i % 200 + 1, i] = np.nan
    model = changed(
        template_protocol("etf-contracts")["strategies"]["learned_gbrt"],
        seeds=list(range(10)),
        panels=["main"],
        features=[f"change(close, {sessions})" for sessions in range(1, 45)],
        model={"kind": "ridge", "params": {"alpha": 1.0}, "standardize": True},
    )
    protocol = small_protocol(
        panels={"main": panel_of(*symbols[:4]), "wide": panel_of(*symbols)},
        strategies__model=model,
        schedule={"kind": "daily"},
        switches=[],
        execution__tape_form="compact",
        data__start="2016-01-01",
        data__end="2017-10-06",
        data__alignment="ragged",
        data__delisting_return=0,
    )
    return _run(folder, protocol, prices)


@_study
def rehearsal(folder):
    """An unfrozen study on simulated prices."""
    return make_study(folder, small_protocol(**ONE_HYPOTHESIS), freeze=False).rehearse(jobs=1)


@_study
def all_excluded(folder):
    """Its only panel has too little history. Today such a run is refused, but 0.1.0 wrote it a bundle."""
    protocol = small_protocol(**ONE_HYPOTHESIS, data__minimum_history_sessions=600)
    with mock.patch("prereg.runner.run.Run._refuse_if_all_excluded"):
        return _run(folder, protocol, walks(start="2016-06-01"))


@_study
def pending(folder):
    """A family of hypotheses over two panels, of which only one has been run."""
    protocol = small_protocol(
        **ONE_HYPOTHESIS,
        panels__other=panel_of("AAA", "BBB", "CCC"),
        hypotheses__there=BEATS_CASH | {"panel": "other"},
    )
    return _run(folder, protocol, panels="main")


@_study
def explored(folder):
    """An exploration of a lower cost, after the registered run."""
    _run(folder, small_protocol(**ONE_HYPOTHESIS))
    return Study(folder).explore({"execution.cost_bps": 5}, data=_price_file(folder), jobs=1)


@_study
def partly_prospective(folder):
    """Frozen at the end of 2018, and run in 2020."""
    make_study(folder, clock=lambda: datetime(2018, 12, 31, 12, tzinfo=UTC))
    study = Study(folder, clock=lambda: datetime(2020, 2, 1, tzinfo=UTC))
    return study.run(data=saved(walks(), _price_file(folder)), jobs=1)


@_study
def hostile(folder):
    """Markup in every text, a spike and a gap in the prices, and a second run after an amendment."""
    prices = walks(("AAA", "BBB", HOSTILE_SYMBOL))
    prices.iloc[700, 2] *= 10
    prices.iloc[800:810, 2] = np.nan
    protocol = small_protocol(
        **ONE_HYPOTHESIS,
        title=HOSTILE + "\N{RIGHT-TO-LEFT OVERRIDE}" + "x" * 100,
        disclosure__already_seen=HOSTILE + "\n\n# Heading\x1b[2J",
        data__publication_rights=f"`{HOSTILE}\n```sh\nrm x\n```",
        panels__main__symbols=list(prices),
        hypotheses__beats_cash__statement=HOSTILE,
    )
    _run(folder, protocol, prices, files={"PREREGISTRATION.md": f"</p>{HOSTILE}\n"})
    _write_protocol(folder, changed(protocol, execution__cost_bps=5))
    study = Study(folder)
    study.amend(HOSTILE)
    return study.run(data=_price_file(folder), jobs=1)


def _rehearse_template(folder, template, panel, symbol_count, strategies, **changes):
    """Rehearse a template, cut down to one panel's first symbols, some strategies, and the hypotheses about those."""
    study = Study.init(folder, template)
    protocol = changed(template_protocol(template), uncertainty__draws=200, **changes)
    kept_panel = protocol["panels"][panel]
    kept_panel["symbols"] = kept_panel["symbols"][:symbol_count]
    protocol["panels"] = {panel: kept_panel}

    dropped = protocol["strategies"].keys() - set(strategies)
    protocol["strategies"] = {name: protocol["strategies"][name] for name in strategies}
    protocol["hypotheses"] = {
        name: hypothesis
        for name, hypothesis in protocol["hypotheses"].items()
        if hypothesis["panel"] == panel and dropped.isdisjoint(_compared_in(hypothesis))
    }
    families = [hypothesis["family"] for hypothesis in protocol["hypotheses"].values()]
    protocol["families"] = {name: protocol["families"][name] for name in families}
    _write_protocol(folder, protocol)
    return study.rehearse(markets=2, jobs=1)


def _compared_in(hypothesis):
    """Return the two sides of a hypothesis, without any `:variant`."""
    return [str(hypothesis.get(key)).partition(":")[0] for key in ("subject", "against")]


@_study
def cross_sectional(folder):
    """Models that rank 60 symbols by return."""
    strategies = ["least_squares", "least_squares_nine", "momentum"]
    changes = {"panels__sp500__membership": ..., "switches": ["zero_cost"]}
    return _rehearse_template(folder, "cross-sectional", "sp500", 60, strategies, **changes)


@_study
def direction(folder):
    """Classifiers of the next move."""
    return _rehearse_template(folder, "direction", "brazil", 9, ["always_up", "coin", "majority", "logistic"])


@_study
def meta_labelling(folder):
    """A model that filters a primary signal's trades."""
    strategies = ["gold_model", "gold_unfiltered"]
    return _rehearse_template(folder, "meta-labelling", "gold", 1, strategies, no_signal_null=...)


@_study
def no_signal_null(folder):
    """One rule under k-fold and under walk-forward, each with its null distribution."""
    strategies = ["mean_rule_kfold", "mean_rule_walk_forward"]
    changes = {"no_signal_null__strategies": strategies, "no_signal_null__draws": 59}
    return _rehearse_template(folder, "no-signal-null", "many_paths", 40, strategies, **changes)


class Quotation(NamedTuple):
    """What a page shows of one cell."""

    address: str
    """`TABLE/ROW/COLUMN`."""
    text: str


class Page(HTMLParser):
    """A report as the standard library reads it. `page["header"]` or `page[SECTION_ID]` is that part's text.

    Attributes:
        quotations: Every element that says it quotes a cell.
    """

    _INLINE_TAGS = ("span", "wbr", "b", "time")

    def __init__(self, content):
        super().__init__()
        self.quotations = []
        self._texts = defaultdict(list)
        self._part = ""
        self._address = None
        self.feed(content.decode())

    @classmethod
    def of(cls, results):
        """Read the report that a run wrote."""
        return cls(results.report.read_bytes())

    def handle_starttag(self, tag, attrs):
        attributes = dict(attrs)
        self._address = attributes.get("data-cell")
        if tag in ("header", "nav", "section"):
            self._part = attributes.get("id", tag)
        if tag not in self._INLINE_TAGS:
            self._texts[self._part].append(" ")

    def handle_data(self, data):
        self._texts[self._part].append(data)
        if self._address:
            self.quotations.append(Quotation(self._address, data))
            self._address = None

    def __getitem__(self, part):
        words = "".join(self._texts[part]).split()
        return " ".join(words)
