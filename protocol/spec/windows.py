"""The protocol's `windows`: named parts of the evaluated dates, such as those before and after a publication."""

from prereg.protocol.spec.data import Day
from prereg.protocol.strict import Strict


class Window(Strict):
    """A part of the evaluated dates. It holds the sessions that are dated from `start` to `end`."""

    start: Day
    """The first date, included. It is not before `data.evaluation_start`."""
    end: Day
    """The last date, included. It is not after `data.end`."""
