"""A study with a development window, and ways to look at what it shows."""

import re
from html import unescape

from support import changed, make_study, small_protocol, walks

LOOKBACK = "strategies.mom.params.lookback"
END = "2017-12-29"
MOMENTUM = {
    "kind": "expression",
    "score": "change(close, lookback)",
    "params": {"lookback": 20},
    "portfolio": {"kind": "top", "count": 1, "above": None},
}
SCORES = ["change(close, lookback)", "log(-close) + lookback", "-change(close, lookback)"]
"""The second has no value."""
ONE_FAILS = {"strategies.mom.score": SCORES}
PRICES = walks()


def developing_protocol(**changes):
    protocol = small_protocol(
        data__development={"evaluation_start": "2016-01-04", "end": END},
        data__evaluation_start="2018-01-02",
        strategies={"mom": MOMENTUM},
        switches=[],
    )
    return changed(protocol, **changes)


def developing_study(folder, files=(), options=None, **changes):
    return make_study(folder, developing_protocol(**changes), files, freeze=False, **(options or {}))


def first_screen(results):
    """The words of a report, up to its first section."""
    page = results.report.read_text("utf-8")
    header = page[page.index("<header") : page.index("</header>")]
    return " ".join(unescape(re.sub(r"<[^>]+>", "", header)).split())


def account(results):
    """The only row of the table `development`."""
    (row,) = results.tables["development"].to_dict("records")
    return row
