"""Starting the fork server ahead of its first use."""

import pytest

from prereg.strategies.user_code import launching
from prereg.strategies.user_code.rules import expect_rules

from support import small_protocol, walks
from support.panels import computed, pipeline_on

RULE = {"kind": "python", "file": "rule.py", "function": "decide", "params": {}}
SOURCE = "import os\ndef decide(history):\n    assert os.getppid() == {server}\n    return {{'AAA': 1}}\n"


@pytest.mark.skipif(not launching.FORKS, reason="needs a fork server")
def test_a_rule_runs_in_a_fork_of_the_server_that_was_started_for_it():
    launching.forget_server()
    expect_rules()
    assert launching._server_of.cache_info().currsize == 1
    source = SOURCE.format(server=launching._server().process.pid)
    pipeline = pipeline_on(small_protocol(strategies={"own": RULE}), walks(), {"rule.py": source})
    assert {strategy for strategy, _, _ in computed(pipeline).tapes} == {"own"}
