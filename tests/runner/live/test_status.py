"""`status` says what a live study has to do next, and `init` makes one that starts next month."""

import json
import shutil
from datetime import UTC, date, datetime

import pytest

from prereg.runner.scaffold import create

from support.live import Life
from support.local_tsa import LocalAuthority, needs_openssl
from support.looking import look, rising_life


@needs_openssl
def test_status_follows_a_decision_from_due_to_stamped(tmp_path):
    life = Life(tmp_path / "study")
    status = life.study.status
    assert status().next_step == "Run `prereg decide --tsa URL` after 2019-01-31 21:00 UTC."

    life.at("2019-01-31")
    assert (status().live.due, status().live.unstamped) == (("main.trend",), 0)
    assert "before the fill at 2019-02-01 21:00 UTC" in status().next_step
    life.decide()
    assert (status().live.due, status().live.unstamped) == ((), 1)
    assert "Commitments that wait for a timestamp: 1." in status().notes
    assert "before the fill at 2019-02-01 21:00 UTC" in status().next_step

    with LocalAuthority(tmp_path / "tsa", clock=life.clock) as authority:
        life.decide(tsa=authority.url)
        assert status().live.counts == {"on_time": 1}
        assert status().live.next_decision == datetime(2019, 2, 28, 21, tzinfo=UTC)
        life.at("2019-04-10")
        assert "will count as late" in status().next_step
        life.decide(tsa=authority.url)
    assert "Decisions so far: 1 on time, 1 missing, 1 late." in status().notes
    assert [moment.kind for moment in status().history] == ["freeze"]
    life.at("2020-07-01")
    assert "prereg run" in status().next_step


@pytest.mark.parametrize(
    ("today", "window"), [("2027-12-31", ["2028-01-01", "2032-12-31"]), ("2031-02-01", ["2031-03-01", "2036-02-29"])]
)
def test_the_live_template_starts_next_month(tmp_path, today, window):
    create(tmp_path, "live", date.fromisoformat(today))
    data = json.loads((tmp_path / "protocol.json").read_bytes())["data"]
    assert [data["evaluation_start"], data["end"]] == window


def test_a_clone_is_not_told_of_each_interims_bundle(tmp_path):
    life = Life(tmp_path)
    shutil.rmtree(look(life, "2019-02-15").path)
    assert "absent" not in repr(life.study.status())


def test_a_sequential_hypothesis_is_not_said_to_wait_for_the_end(tmp_path):
    notes = {row["hypothesis"]: row["note"] for row in rising_life(tmp_path).study.status().verdicts}
    assert notes == {"gains": "no look has tested it yet", "sharpe": "it waits for the end of the window"}
