"""What a live study may not have."""

import json

import pytest

from prereg.protocol.errors import ProtocolError
from prereg.protocol.parsing import parse_protocol

from support.live import LIVE, live_protocol

NULL = {"strategies": ["model"], "draws": 99, "seed": 1, "block_sessions": 21}


@pytest.mark.parametrize(
    ("changes", "fault"),
    [
        ({"data__calendar": ...}, "needs its exchange"),
        ({"data__frequency": "monthly", "data__sessions_per_year": 12}, "needs daily prices"),
        ({"execution__fill": "signal_close", "switches": ["next_close"]}, "leaves no time"),
        ({"strategies__model__grid": {"schedule": [{"kind": "daily"}, {"kind": "weekly"}]}}, "model.grid"),
        ({"schedule": {"kind": "every_n", "sessions": 5}, "switches": ["every_offset"]}, "needs new decisions"),
        ({"no_signal_null": NULL}, "model is live"),
    ],
)
def test_what_cannot_be_decided_live_is_refused(changes, fault):
    protocol = live_protocol(strategies={"model": LIVE}, **changes)
    with pytest.raises(ProtocolError, match=fault):
        parse_protocol(json.dumps(protocol).encode())
