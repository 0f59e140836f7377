"""A live study that a test lives through, with its clock, its prices and any timestamp authority."""

import pandas as pd

from prereg.runner import Study

from support import NoteCollector, changed, make_study, small_protocol, walks
from support.clocks import SECRET, SetClock

RULE = {"kind": "ts_momentum", "lookback_sessions": 60}
LIVE = {"kind": "live"}
AFTER_THE_CLOSE = "22:00"


def live_protocol(**changes):
    """A month-end rule on three assets in New York, from January 2019 to June 2020."""
    protocol = small_protocol(
        data__calendar="XNYS",
        data__start="2017-01-03",
        data__evaluation_start="2019-01-02",
        data__end="2020-06-30",
        strategies={"trend": RULE},
        schedule={"kind": "monthly", "on": "last"},
        switches=["zero_cost"],
    )
    return changed(protocol, **changes)


def new_york_walks(start="2017-01-03", end="2020-12-31", **options):
    """Simulated closes on New York's sessions."""
    import exchange_calendars

    sessions = exchange_calendars.get_calendar("XNYS", start=start, end=end).sessions
    prices = walks(start=start, end=end, **options)
    return prices[prices.index.isin(sessions)]


class Life:
    """A frozen live study whose clock a test moves on. `prices` are all that will ever be, unless a test edits them."""

    def __init__(self, folder, prices=None, frozen="2018-12-31 12:00", files=(), protocol=None, **changes):
        self.clock = SetClock(frozen)
        self.prices = new_york_walks() if prices is None else prices
        self.watcher = NoteCollector()
        protocol = protocol or live_protocol(**changes)
        self.study = make_study(folder, protocol, files, clock=self.clock, watcher=self.watcher)

    def move_to(self, folder):
        """Go on in another copy of the study."""
        self.study = Study(folder, clock=self.clock, watcher=self.watcher)

    def at(self, time):
        """Set the clock, in UTC. A day alone means after its close."""
        self.clock.set(time if ":" in str(time) else f"{time} {AFTER_THE_CLOSE}")
        return self

    def download(self):
        """The prices through the clock's day."""
        return self.prices[: pd.Timestamp(self.clock().date())]

    def decide(self, **options):
        return self.study.decide(**{"data": self.download(), "secret": SECRET, "jobs": 1} | options)

    @property
    def ledger(self):
        return (self.study.folder / "ledger.jsonl").read_bytes()

    @property
    def notes(self):
        return "\n".join(self.watcher.notes)
