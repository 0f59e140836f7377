"""Whole studies on Yahoo's prices: a bad download binds nothing, and a good one binds for good."""

import pytest

from prereg.marketdata.sources import snapshot, yahoo
from prereg.runner import DataError, UnavailableError, audit, export

from support import make_study, small_protocol, walks
from support.fake_yahoo import FakeYahoo, blanking, columns_of, keeping
from support.forgery import HYPOTHESES
from support.lifecycle import assert_private, edit, events

FRAME = walks(("AAA", "BBB", "CCC", "DDD"))


@pytest.fixture(autouse=True)
def no_waiting(monkeypatch):
    monkeypatch.setattr(yahoo, "BACK_OFF_SECONDS", ())


def study_of(tmp_path, **changes):
    settings = HYPOTHESES | {"switches": [], "data__source": {"kind": "yfinance"}}
    return make_study(tmp_path / "study", small_protocol(**settings | changes))


def run(study, provider):
    return study.run(session=provider.session, jobs=1)


def assert_exports_as_registered(study, tmp_path):
    found = audit(export(tmp_path / "study.zip", study=study.folder, for_auditor=True).path)
    assert found.headline == "internally consistent"
    assert found.bundle.evidence == "registered"
    assert_private(study, FRAME)


@pytest.mark.parametrize("fault", [blanking(slice(-1, None)), keeping(slice(-5, None)), keeping(slice(-40))])
def test_a_reply_that_shows_itself_short_stops_the_run_and_is_asked_for_again(tmp_path, fault):
    study = study_of(tmp_path)
    provider = FakeYahoo(FRAME)
    provider.fail("BBB", fault, times=1)
    with pytest.raises(UnavailableError):
        run(study, provider)
    assert not events(study.folder, "retrieval")
    run(study, provider)
    assert provider.fetched == ["AAA", "BBB", "BBB", "CCC"]
    assert_exports_as_registered(study, tmp_path)


@pytest.mark.parametrize(
    "stale",
    [FRAME[:"2019-06-28"], FRAME[:"2019-12-13"], FRAME.assign(BBB=FRAME["BBB"]["2019-12":])],
    ids=["months old", "weeks old", "one symbol cut"],
)
def test_a_stale_download_that_looks_whole_is_not_reused(tmp_path, stale):
    study = study_of(tmp_path)
    with pytest.raises(DataError):
        run(study, FakeYahoo(stale))
    provider = FakeYahoo(FRAME)
    first = run(study, provider)
    assert provider.fetched == ["AAA", "BBB", "CCC"]

    revised = FakeYahoo(walks(seed=1))
    assert run(study, revised).summary.equals(first.summary)
    assert not revised.requests
    assert_exports_as_registered(study, tmp_path)


def test_a_mistyped_symbol_can_be_amended_before_any_data(tmp_path):
    study = study_of(tmp_path, panels__main__symbols=["AAA", "BBB", "CCX"])
    provider = FakeYahoo(FRAME)
    provider.dead.add("CCX")
    with pytest.raises(DataError, match=r"CCX.*no such symbol"):
        run(study, provider)
    edit(study, panels__main__symbols=["AAA", "BBB", "CCC"])
    study.amend("A typing error.")
    run(study, provider)
    assert_exports_as_registered(study, tmp_path)


def test_mixed_currencies_need_the_protocols_consent_even_from_a_snapshot(tmp_path):
    study = study_of(tmp_path)
    provider = FakeYahoo(FRAME)
    provider.meta["BBB"] = {"currency": "JPY"}
    with pytest.raises(DataError, match="BBB in JPY"):
        run(study, provider)
    edit(study, data__local_currency_returns=True)
    study.amend("Returns are hedged.")
    run(study, provider)
    assert_exports_as_registered(study, tmp_path)

    provider.requests.clear()
    edit(study, data__local_currency_returns=False)
    study.amend("Returns are not hedged.")
    with pytest.raises(DataError, match="BBB in JPY"):
        run(study, provider)
    assert not provider.requests


def test_a_context_series_may_be_in_another_currency_and_a_cash_fund_may_not(tmp_path):
    provider = FakeYahoo(FRAME)
    provider.meta["DDD"] = {"currency": "JPY"}
    study = study_of(tmp_path / "context", panels__main__context={"tokyo": {"symbol": "DDD", "lag_sessions": 0}})
    assert run(study, provider).evidence == "registered"
    with pytest.raises(DataError, match="DDD in JPY"):
        run(study_of(tmp_path / "cash", panels__main__cash="DDD"), provider)


def test_a_run_from_the_snapshot_has_the_same_halts(tmp_path):
    def halt(chart):
        columns = columns_of(chart)
        for name in ("close", "adjclose"):
            columns[name][700:740] = [columns[name][699]] * 40
        columns["volume"][700:740] = [0] * 40

    study = study_of(tmp_path)
    provider = FakeYahoo(FRAME)
    provider.fail("BBB", halt)
    first = run(study, provider)
    assert run(study, provider).summary.equals(first.summary)
    downloaded, reused = events(study.folder, "retrieval")
    assert reused.origin == "snapshot"
    assert reused.bars_sha256 == downloaded.bars_sha256
    assert snapshot.load(snapshot.read_snapshot(study.folder, reused)).halted.dense().sum() == 40
    assert_exports_as_registered(study, tmp_path)
