"""Bad prices, odd days, a wrong clock, a kill or a full disk: `decide` leaves a true record, and says what happened."""

import itertools
import os
import shutil
import signal
from datetime import UTC, date, datetime
from functools import partial

import pytest

from prereg.protocol.ledger.chain import parse_ledger
from prereg.protocol.ledger.state import StudyState
from prereg.protocol.ledger.storage import read_ledger
from prereg.runner import DataError, IntegrityError, UnavailableError

from support import faults, saved
from support.fake_yahoo import FakeYahoo
from support.lifecycle import events
from support.live import RULE, Life, new_york_walks
from support.local_tsa import LocalAuthority, needs_openssl

needs_fork = pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
pytestmark = pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")


@pytest.fixture
def life(tmp_path):
    return Life(tmp_path / "study", strategies={"trend": RULE, "quick": RULE | {"lookback_sessions": 20}})


def assert_refused(life, error, fault, **options):
    ledger = life.ledger
    with pytest.raises(error, match=fault):
        life.decide(**options)
    assert life.ledger == ledger


def sessions(life):
    return [str(each.session) for each in events(life.study.folder, "commitment") if each.strategy == "trend"]


def test_stale_prices_are_refused(life):
    life.at("2019-01-31")
    assert_refused(life, DataError, "(?s)end on 2019-01-30.*stale.*clock", data=life.prices[:"2019-01-30"])
    one_blank = life.download().copy()
    one_blank.loc["2019-01-31", "BBB"] = None
    assert_refused(life, DataError, "BBB", data=one_blank)


def test_a_stale_provider_is_refused(tmp_path):
    life = Life(tmp_path, data__source={"kind": "yfinance"}).at("2019-01-31")
    session = FakeYahoo(life.prices[:"2019-01-30"]).session
    assert_refused(life, UnavailableError, "2019-01-30", data=None, session=session)


def test_a_damaged_list_of_requests_stops_no_decision(life):
    (life.study.folder / ".prereg/live-download.jsonl").write_bytes(b"{damaged\n")
    assert life.at("2019-01-31").decide().outcome == "committed"


def test_an_unfinished_session_plays_no_part(life, tmp_path):
    expected = Life(tmp_path / "twin", strategies={"trend": RULE}).at("2019-01-31").decide().decisions[0].weights
    life.prices.loc["2019-02-01"] = life.prices.loc["2019-01-31"] * [0.7, 1.3, 0.7]
    found = life.at("2019-02-01 16:00").decide().decisions[0]
    assert (found.session, found.weights, found.is_late) == (date(2019, 1, 31), expected, False)


def test_a_file_that_was_saved_before_the_close_is_refused(life, tmp_path):
    file = saved(life.at("2019-01-31").download(), tmp_path / "prices.csv")
    during_the_session = datetime(2019, 1, 31, 18, tzinfo=UTC).timestamp()
    os.utime(file, (during_the_session, during_the_session))
    assert_refused(life, DataError, "not the closing ones", data=file)


def test_a_month_that_ends_on_a_holiday_is_decided_the_session_before(tmp_path):
    life = Life(tmp_path, new_york_walks(end="2021-12-31"), data__end="2021-12-31")
    (decision,) = life.at("2021-05-28").decide().decisions  # Monday the 31st is Memorial Day.
    assert (decision.session, decision.fill) == (date(2021, 5, 28), datetime(2021, 6, 1, 20, tzinfo=UTC))
    ledger = life.ledger
    assert life.at("2021-05-31").decide().outcome == "already_committed"
    assert life.ledger == ledger


def test_a_half_day_is_due_at_its_early_close(life):
    life.at("2019-10-31").decide()
    assert life.at("2019-11-29 17:59").decide().outcome == "nothing_due"
    assert life.at("2019-11-29 18:00").decide().outcome == "committed"


def test_a_skipped_month_stays_missing_and_a_late_decision_is_dated_today(life):
    life.at("2019-01-31").decide()
    late = life.at("2019-04-10").decide().decisions[0]
    assert (late.is_late, late.fill) == (True, datetime(2019, 4, 11, 20, tzinfo=UTC))
    assert sessions(life) == ["2019-01-31", "2019-03-29"]
    assert "main.trend has no commitment for '2019-02-28'" in life.notes
    assert read_ledger(life.study.folder).entries[-1].time == life.clock()


def test_a_clock_that_is_ahead_finds_the_prices_stale(life):
    assert_refused(life.at("2020-01-31"), DataError, "clock is ahead", data=life.prices[:"2019-01-31"])


def test_a_clock_that_is_behind_the_prices_cannot_back_date(life):
    assert_refused(life.at("2019-01-31"), DataError, "clock is behind", data=life.prices[:"2019-02-15"])


def test_a_clock_that_is_behind_the_ledger_cannot_fill_in_a_skipped_month(life):
    life.at("2019-02-28").decide()
    assert_refused(life.at("2019-01-31"), IntegrityError, "clock says 2019-01-31")


@needs_openssl
def test_a_clock_that_is_behind_the_authority_gains_nothing(life, tmp_path):
    with LocalAuthority(tmp_path / "tsa", clock=lambda: datetime(2019, 2, 1, 21, 30, tzinfo=UTC)) as authority:
        found = life.at("2019-01-31").decide(tsa=authority.url)
    assert found.stamped > found.decisions[0].fill
    assert "came after the fill of quick on main for 2019-01-31 (and 1 more)" in life.notes
    assert life.at("2019-02-01 22:00").decide().decisions[0].is_late


@pytest.mark.long
@needs_fork
@needs_openssl
@pytest.mark.parametrize("fault", [faults.kill, faults.full_disk])
def test_a_fault_at_any_write_leaves_a_true_record(life, tmp_path, fault):
    frozen = life.at("2019-01-31").study.folder
    # Each attempt starts as a scheduled job does, from a clone.
    clone = partial(shutil.copytree, frozen, ignore=shutil.ignore_patterns(".prereg"))
    life.move_to(clone(tmp_path / "undisturbed"))
    expected = [each.weights for each in life.decide().decisions]
    last_kinds = set()
    with LocalAuthority(tmp_path / "tsa", clock=life.clock) as authority:
        for write in itertools.count():
            life.move_to(clone(tmp_path / f"write-{write}"))
            shown = tmp_path / f"shown-{write}"
            decide = partial(life.decide, tsa=authority.url, on_weights=lambda _, shown=shown: shown.touch())
            status = faults.exit_status(faults.forked(decide, partial(faults.inject, fault, write)))
            assert status in (faults.SUCCEEDED, -signal.SIGKILL if fault is faults.kill else faults.CLEAR_ERROR)
            left = parse_ledger(life.ledger)
            last_kinds.add(left.entries[-1].event.kind)
            assert not shown.exists() or sessions(life) == ["2019-01-31"]

            assert [each.weights for each in decide().decisions] == expected
            assert life.ledger.startswith(left.content)
            kinds = [event.kind for event in events(life.study.folder)]
            assert kinds == ["freeze", "checksums", "commitment", "commitment", "stamp"]
            if status == faults.SUCCEEDED and left.entries[-1].event.kind == "stamp":
                break
    assert last_kinds == {"freeze", "commitment", "stamp"}


def test_a_write_that_was_cut_anywhere_is_completed(life):
    before = life.at("2019-01-31").ledger
    first = life.decide().decisions
    whole = life.ledger
    for cut in (len(before) + 10, whole.rindex(b"\n", 0, -1) + 1, len(whole) - 1):
        (life.study.folder / "ledger.jsonl").write_bytes(whole[:cut])
        (life.study.folder / ".prereg" / "ledger-copy.jsonl").write_bytes(before)
        assert [each.weights for each in life.decide().decisions] == [each.weights for each in first]
        assert [each.strategy for each in events(life.study.folder, "commitment")] == ["trend", "quick"]
        assert not StudyState(read_ledger(life.study.folder)).disorder


@needs_fork
def test_several_at_once_commit_once(life, tmp_path):
    def decide(number):
        (tmp_path / f"outcome-{number}").write_text(life.decide().outcome, "utf-8")

    life.at("2019-01-31")
    children = [faults.forked(partial(decide, number)) for number in range(3)]
    assert [faults.exit_status(child) for child in children] == [faults.SUCCEEDED] * 3
    outcomes = sorted(path.read_text("utf-8") for path in tmp_path.glob("outcome-*"))
    assert outcomes == ["already_committed", "already_committed", "committed"]
    assert sessions(life) == ["2019-01-31"]
