"""Keys that do not suit the frequency, the schedule or a `signal_close` baseline are refused before any price."""

import json

import pytest

from prereg.protocol.errors import ProtocolError
from prereg.protocol.parsing import parse_protocol

from support import small_protocol
from support.periodic import monthly_protocol

EVERY_3 = {"kind": "every_n", "sessions": 3}


@pytest.mark.parametrize(
    ("protocol", "message"),
    [
        (monthly_protocol(data__sessions_per_year=252), "data.sessions_per_year: expected 12"),
        (small_protocol(data__sessions_per_year=12), "set data.frequency"),
        (monthly_protocol(data__end="2009-10-30"), "data.end: .* expected 2009-09-30 or 2009-10-31"),
        (monthly_protocol(schedule={"kind": "weekly"}), "schedule.kind: monthly data has no weekly rows"),
        (monthly_protocol(strategies__momentum__schedule={"kind": "daily"}), "strategies.momentum.schedule.kind"),
        (small_protocol(schedule={"kind": "weekly", "months": [6]}), "schedule.months: only a monthly"),
        (small_protocol(schedule={"kind": "monthly", "months": [13]}), "months"),
        (small_protocol(schedule={"kind": "daily", "on": "last"}), "schedule.on"),
        (monthly_protocol(switches=["zero_cash", "same_close"]), "another switch that trades later"),
        (monthly_protocol(switches=["next_close", "signal_close"]), "is what execution.fill already does"),
        (monthly_protocol(switches=["next_open"]), "switches: next_open needs daily data"),
        (monthly_protocol(execution__fill="open_to_close"), "execution.fill: open_to_close needs daily data"),
        (monthly_protocol(strategies__momentum__score="change(close, 36)"), "needs 36 earlier rows.* at most 35"),
        (monthly_protocol(uncertainty__block_sessions=63), "of which there are at most 84"),
        (
            small_protocol(schedule=EVERY_3, switches=["every_offset"], strategies__trend__schedule={"kind": "daily"}),
            "every_offset needs .* for every strategy",
        ),
    ],
)
def test_a_key_that_does_not_fit_is_refused(protocol, message):
    with pytest.raises(ProtocolError, match=message):
        parse_protocol(json.dumps(protocol).encode())
