"""Whatever the user's process sends in place of a reply, the runner raises a clear error."""

import json
import random
import struct

import numpy as np
import pytest

from prereg.protocol.errors import StrategyError
from prereg.strategies.user_code.rules import running_rule

from support import small_protocol, walks
from support.damage import damaged_bytes, damaged_document
from support.panels import pipeline_on

RULE = """\
import gc, io


def decide(history, sent):
    (replies,) = [each for each in gc.get_objects() if type(each) is io.BufferedWriter and each.fileno() > 2]
    replies.write(bytes.fromhex(sent))
    return {}
"""
REPORT = [["rule.py, line 1", "KeyError", "KeyError: 1", "Mend it.", ""], ["os"], ["rule.py"], [], [["read", "x"]]]


def framed(reply):
    return struct.pack("!Q", len(reply)) + reply


def decide_after_sending(sent):
    rule = {"kind": "python", "file": "rule.py", "function": "decide", "params": {"sent": sent.hex()}}
    pipeline = pipeline_on(small_protocol(strategies={"own": rule}), walks(), {"rule.py": RULE})
    with running_rule("own", pipeline.protocol.strategies["own"], None, pipeline.panel, pipeline.code) as running:
        running.decide(600, lambda: np.zeros(3))


@pytest.mark.parametrize(
    "sent",
    [b"a line for a log\n", b"\n", b"\xff" * 8, framed(b""), framed(b"n" + bytes(16)), framed(b"r" + b"[" * 100_000)],
    ids=["text", "one byte", "the greatest length", "nothing", "too few numbers", "deep JSON"],
)
def test_a_reply_that_cannot_be_read_is_named(sent):
    with pytest.raises(StrategyError, match="a reply that cannot be read"):
        decide_after_sending(sent)


@pytest.mark.long
def test_a_damaged_report_gives_a_clear_error():
    rng = random.Random(0)
    for _ in range(20):
        document = json.dumps(damaged_document(REPORT, rng)).encode()
        report = rng.choice([document, damaged_bytes(json.dumps(REPORT).encode(), rng)])
        with pytest.raises(StrategyError):
            decide_after_sending(framed(b"r" + report))
