"""`decide` commits what is due, once, and gives the weights of a run's tape."""

import json
import re
from datetime import UTC, date, datetime, timedelta

import pandas as pd
import pytest

from prereg.runner import DataError, IntegrityError, StrategyError, UsageError

from support import cli, saved, walks
from support.clocks import SECRET
from support.fake_yahoo import FakeYahoo
from support.lifecycle import assert_private, edit, events
from support.live import LIVE, RULE, Life
from support.local_tsa import LocalAuthority, needs_openssl

BEST = {"kind": "expression", "score": "change(close, 20)", "portfolio": {"kind": "top", "count": 1, "above": None}}
OWN = {"kind": "python", "file": "rule.py", "function": "decide", "params": {}}


def utc(text):
    return datetime.fromisoformat(text).replace(tzinfo=UTC)


def best_of(prices, day):
    return {(prices[:day].iloc[-1] / prices[:day].iloc[-21]).idxmax(): 1.0}


@pytest.fixture
def life(tmp_path):
    return Life(tmp_path / "study", strategies={"best": BEST})


@pytest.fixture
def person(tmp_path):
    return Life(tmp_path / "study", strategies={"mine": LIVE}).at("2019-01-31")


def test_a_decision_is_committed_once_and_shown_until_its_fill(life):
    first = life.at("2019-01-31").decide()
    (decision,) = first.decisions
    assert (first.outcome, decision.is_late) == ("committed", False)
    assert decision.weights == best_of(life.prices, "2019-01-31")
    assert (decision.fill, first.next_decision) == (utc("2019-02-01 21:00"), utc("2019-02-28 21:00"))
    assert [each.sha256 for each in events(life.study.folder, "commitment")] == [decision.sha256]

    ledger = life.ledger
    again = life.at("2019-02-01 20:59").decide(data=None)
    assert (again.outcome, again.decisions[0].weights) == ("already_committed", decision.weights)
    assert life.at("2019-02-01 21:00").decide(data=None).outcome == "nothing_due"
    assert life.ledger == ledger
    assert SECRET.encode() not in ledger
    assert_private(life.study, life.prices)


@pytest.mark.parametrize("time", ["2018-12-31 22:00", "2019-01-30 22:00", "2019-01-31 20:59", "2020-06-30 22:00"])
def test_nothing_is_due_before_the_first_decision_or_once_the_window_has_no_fill_left(life, time):
    ledger = life.ledger
    assert life.at(time).decide(data=None).outcome == "nothing_due"
    assert life.ledger == ledger


def test_a_rule_owes_nothing_from_before_its_freeze(tmp_path):
    life = Life(tmp_path, frozen="2019-03-12 12:00")
    assert life.at("2019-03-13").decide().outcome == "nothing_due"
    assert life.at("2019-03-29").decide().outcome == "committed"


def test_a_next_open_fill_is_late_from_the_open(tmp_path):
    life = Life(tmp_path, data__source={"kind": "yfinance"}, execution__fill="next_open")
    yahoo = FakeYahoo(life.prices[:"2019-02-01"])
    (decision,) = life.at("2019-02-01 14:30").decide(data=None, session=yahoo.session).decisions
    assert (decision.session, decision.is_late, decision.fill) == (date(2019, 1, 31), True, utc("2019-02-04 14:30"))


def test_yahoo_is_asked_only_when_a_decision_is_due(tmp_path):
    life = Life(tmp_path, strategies={"best": BEST}, data__source={"kind": "yfinance"})
    for day, outcome in {"2019-01-30": "nothing_due", "2019-01-31": "committed", "2019-02-28": "committed"}.items():
        yahoo = FakeYahoo(life.at(day).download())
        found = life.decide(data=None, session=yahoo.session)
        assert (found.outcome, bool(yahoo.requests)) == (outcome, outcome == "committed")
    assert found.decisions[0].weights == best_of(life.prices, "2019-02-28")
    assert not events(tmp_path, "request")


def test_a_python_rule_gets_its_seeds_and_holdings_and_never_the_secret(tmp_path, monkeypatch):
    rule = (
        "import os\n\n\ndef decide(history, seed):\n"
        "    assert 'PREREG_SECRET' not in os.environ\n"
        "    return None if history.holdings.any() else {'AAA': seed / 10}\n"
    )
    monkeypatch.setenv("PREREG_SECRET", SECRET)
    life = Life(tmp_path, files={"rule.py": rule}, strategies={"own": OWN | {"seeds": [1, 2]}})
    first = life.at("2019-01-31").decide(secret=None).decisions
    assert [(each.seed, each.weights) for each in first] == [("1", {"AAA": 0.1}), ("2", {"AAA": 0.2})]
    assert [each.weights for each in life.at("2019-02-28").decide().decisions] == [None, None]


def test_every_n_follows_the_rows_when_the_prices_lack_a_session(tmp_path):
    life = Life(tmp_path, schedule={"kind": "every_n", "sessions": 3})
    life.prices = life.prices.drop("2019-01-04")
    rows = life.prices["2019-01-02":"2019-01-18"].index.date
    for day in rows:
        life.at(day).decide()
    assert [each.session for each in events(tmp_path, "commitment")] == list(rows[::3])


def test_what_stops_a_decision_leaves_the_ledger_alone(life):
    ledger = life.at("2019-01-31").ledger
    with pytest.raises(UsageError, match="too easy to guess"):
        life.decide(secret="password")
    with pytest.raises(UsageError, match="not the URL"):
        life.decide(tsa="authority")
    with pytest.raises(UsageError, match='kind "live"'):
        life.decide(weights={"AAA": 1})
    with pytest.raises(DataError, match="whole history"):
        life.decide(data=life.download().tail(30))
    assert life.ledger == ledger
    life.decide()
    with pytest.raises(UsageError, match="not the one"):
        life.at("2019-02-28").decide(secret=SECRET.upper())
    edit(life.study, execution__cost_bps=0)
    with pytest.raises(IntegrityError, match="differs from its frozen version"):
        life.decide()
    assert len(events(life.study.folder, "commitment")) == 1


def test_a_study_needs_a_calendar(tmp_path):
    with pytest.raises(UsageError, match=r"data\.calendar"):
        Life(tmp_path, data__calendar=...).at("2019-01-31").decide()


def test_given_weights_are_final_in_whatever_form_they_come_again(person, tmp_path):
    weights = {"AAA": 0.6, "CCC": 0.25}
    file = tmp_path / "today.csv"
    file.write_text("Ticker;Weight\naaa;60%\nCCC;25%\nZZZ;0%\nCash;15%\nTotal;100%\n", "utf-8")
    assert person.decide(weights=file).decisions[0].weights == weights
    ledger = person.ledger
    table = pd.DataFrame([weights], pd.to_datetime(["2019-02-01"]))
    for same in (weights, pd.Series(weights), table, {"mine": file}, [f"main.mine={file}"], None):
        assert person.decide(weights=same).outcome == "already_committed"
    with pytest.raises(UsageError, match="a commitment is final"):
        person.decide(weights={"AAA": 1})
    assert person.at("2019-02-05").decide(weights={"AAA": 1}).outcome == "nothing_due"
    assert "were not committed" in person.notes
    assert person.ledger == ledger


@pytest.mark.parametrize(
    ("weights", "error", "fault"),
    [
        ({"AAB": 0.5}, DataError, "'AAB', which the panel does not trade"),
        ({"AAA": 0.7, "BBB": 0.5}, StrategyError, "max_gross"),
        ({"AAA": -0.1}, StrategyError, "negative"),
        ({"AAA": 0.6, "CASH": 0.1}, DataError, "make it 0.4"),
        (pd.DataFrame({"AAA": [1.0]}, pd.to_datetime(["2018-12-31"])), DataError, "dated 2018-12-31"),
        (pd.DataFrame({"AAA": [1.0]}, pd.to_datetime(["2019-02-28"])), DataError, "dated 2019-02-28"),
        ("absent.csv", DataError, "no file"),
        ({"theirs": {"AAA": 1}}, UsageError, "no live strategy 'theirs'"),
        (None, UsageError, "--weights FILE"),
    ],
)
def test_bad_weights_commit_nothing(person, weights, error, fault):
    ledger = person.ledger
    with pytest.raises(error, match=fault):
        person.decide(weights=weights)
    assert person.ledger == ledger


def test_a_weight_on_an_asset_that_is_no_member_is_refused(tmp_path):
    life = Life(tmp_path, strategies={"mine": LIVE}, panels__main__eligible="rank(change(close, 20)) > 0.9")
    outsider = next(iter({"AAA", "BBB"} - best_of(life.prices, "2019-01-31").keys()))
    with pytest.raises(StrategyError, match="not a member"):
        life.at("2019-01-31").decide(weights={outsider: 1})


def test_weights_that_were_rounded_past_the_cap_are_scaled_to_it(person):
    (decision,) = person.decide(weights={"AAA": 0.1667, "BBB": 0.1667, "CCC": 0.6667}).decisions
    assert sum(decision.weights.values()) == pytest.approx(1, abs=1e-12)


def test_a_live_strategy_without_weights_does_not_hold_up_the_others(tmp_path):
    life = Life(tmp_path, strategies={"trend": RULE, "mine": LIVE, "yours": LIVE}).at("2019-01-31")
    with pytest.raises(UsageError, match="several live strategies"):
        life.decide(weights={"AAA": 1})
    found = life.decide(weights={"yours": {}})
    assert ([each.strategy for each in found.decisions], found.awaiting_weights) == (["trend", "yours"], ("main.mine",))
    found = life.decide(weights={"mine": {"BBB": 1}})
    assert {each.strategy: each.is_new for each in found.decisions} == {"trend": False, "mine": True, "yours": False}


@needs_openssl
def test_weights_come_before_the_stamp_and_an_outage_is_retried(life, tmp_path):
    with LocalAuthority(tmp_path / "tsa", clock=life.clock) as authority:
        authority.is_down = True
        asked_before = []
        life.at("2019-01-31")
        found = life.decide(tsa=authority.url, on_weights=lambda _: asked_before.append(authority.requests))
        assert (found.outcome, found.stamped, asked_before) == ("committed", None, [0])
        assert re.search("HTTP 503.*has no timestamp", life.notes, re.DOTALL)

        authority.is_down = False
        retried = life.at("2019-02-01 09:00").decide(tsa=authority.url)
        assert (retried.outcome, retried.stamped) == ("already_committed", life.clock())
        ledger = life.ledger
        assert life.decide(tsa=authority.url).stamped is None
        assert (life.ledger, authority.requests) == (ledger, 2)


@needs_openssl
def test_a_pending_stamp_is_retried_though_the_next_decision_fails(life, tmp_path):
    life.at("2019-01-31").decide()
    with LocalAuthority(tmp_path / "tsa", clock=life.clock) as authority, pytest.raises(DataError, match="stale"):
        life.at("2019-02-28").decide(data=life.prices[:"2019-02-27"], tsa=authority.url)
    assert events(life.study.folder)[-1].kind == "stamp"


@pytest.mark.long
@needs_openssl
def test_the_command_line_on_the_real_clock(tmp_path, monkeypatch):
    today = datetime.now(UTC).date()
    days = {"start": -700, "evaluation_start": -5, "end": 400}
    dates = {f"data__{key}": str(today + timedelta(offset)) for key, offset in days.items()}
    life = Life(
        tmp_path / "study",
        frozen=f"{today - timedelta(10)} 12:00",
        strategies={"mine": LIVE},
        schedule={"kind": "daily"},
        data__calendar="24/7",
        data__sessions_per_year=365,
        **dates,
    )
    prices = walks(start="2010-01-01").head(701).set_axis(pd.date_range(end=today, periods=701, name="date"))
    (tmp_path / "today.json").write_text('{"BBB": 0.5}', "utf-8")
    command = ("decide", "--data", saved(prices, tmp_path / "prices.csv"), "--weights", tmp_path / "today.json")
    folder = life.study.folder
    monkeypatch.delenv("PREREG_SECRET", raising=False)
    assert "openssl rand" in json.loads(cli(*command, "--json", cwd=folder, expect=2).stdout)["remedy"]

    monkeypatch.setenv("PREREG_SECRET", SECRET)
    with LocalAuthority(tmp_path / "tsa") as authority:
        done = cli(*command, "--json", "--tsa", authority.url, cwd=folder)
    document = json.loads(done.stdout)
    (decision,) = document["decisions"]
    assert (document["outcome"], decision["weights"], decision["is_late"]) == ("committed", {"BBB": 0.5}, False)
    assert datetime.fromisoformat(decision["fill"]) > datetime.now(UTC)
    assert "was timestamped" in done.stderr
    assert re.search(r"already committed.*BBB +0\.500000", cli("decide", cwd=folder).stdout, re.DOTALL)
