"""The prices, the dates and the parts of a protocol that the studies share."""

from support import small_protocol, walks

SYMBOLS = ["AAA", "BBB", "CCC", "DDD", "EEE"]
NO_CASH = {"kind": "zero"}
HALVES = {"early": {"start": "2019-01-02", "end": "2019-02-28"}, "late": {"start": "2019-03-01", "end": "2019-04-30"}}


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


def claim(family, subject, metric, test, against=None, side="greater", panel="main", **more):
    keys = {"family": family, "panel": panel, "subject": subject, "metric": metric, "side": side, "test": test, **more}
    return keys if against is None else keys | {"against": against}
