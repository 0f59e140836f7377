"""The page for an editor."""

import hashlib
from html import escape

import pytest

from prereg.runner import UsageError, Watcher, export, reproduce

from support import make_study, saved, small_protocol, walks
from support.forgery import HYPOTHESES
from support.local_tsa import LocalAuthority, needs_openssl

MARKUP = "<script>alert(1)</script>"
CODE = f"# {MARKUP}\ndef decide(history):\n    return dict(AAA=0.5)\n"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("page")
    own = {"kind": "python", "file": "rule.py", "function": "decide", "params": {}}
    protocol = small_protocol(**HYPOTHESES, title=MARKUP, strategies__own=own, switches=[])
    protocol["hypotheses"] = {name: each | {"statement": MARKUP} for name, each in protocol["hypotheses"].items()}
    results = make_study(folder / "study", protocol, {"rule.py": CODE}).run(
        data=saved(walks(), folder / "p.csv"), jobs=1
    )
    export(folder / "out.zip", bundle=results.path)
    export(folder / "no-code.zip", bundle=results.path, withhold_code=True)
    return folder


def test_it_holds_the_claims_the_figures_the_code_and_the_hash(folder, tmp_path):
    found = reproduce(folder / "out.zip", data=folder / "p.csv", report=tmp_path / "r.html", jobs=1)
    page = (tmp_path / "r.html").read_text(encoding="utf-8")
    assert hashlib.sha256((folder / "out.zip").read_bytes()).hexdigest() in page
    assert escape(CODE) in page
    assert "<script" not in page
    assert str(folder) not in page
    assert "2 verdicts (2 contradicted): 2 not retested" in page
    assert f"Already seen: <q>{small_protocol()['disclosure']['already_seen']}</q>" in page
    assert "add --trust-code" in page.partition("What was not established")[2].partition("What was established")[0]
    figures = {(each.strategy, each.name): each for each in found.panels[0].figures}
    trend = figures["trend", "cash_excess_sharpe"]
    assert trend.reviewer == pytest.approx(trend.author)
    assert page.count(f">{trend.author:.4f}<") == 2
    assert figures["own", "cash_excess_sharpe"].reviewer is None
    holding = figures["buy_and_hold", "cash_excess_sharpe"]
    assert holding.reviewer == pytest.approx(holding.author) != trend.author
    with pytest.raises(UsageError, match="already exists"):
        reproduce(folder / "out.zip", data=folder / "p.csv", report=tmp_path / "r.html")


@needs_openssl
def test_it_shows_a_timestamp_as_verified_only_with_the_authoritys_root(folder, tmp_path):
    study = make_study(tmp_path / "study", small_protocol(switches=[]))
    with LocalAuthority(tmp_path / "tsa") as authority:
        study.stamp(authority.url)
    bundle = study.run(data=folder / "p.csv", jobs=1).path

    def established(name, **options):
        reproduce(bundle, data=folder / "p.csv", report=tmp_path / name, jobs=1, **options)
        return (tmp_path / name).read_text(encoding="utf-8").partition("<h2>What was established")[2]

    assert "Version 1 existed by" in established("checked.html", tsa_root=authority.root)
    assert "Version 1 existed by" not in established("unchecked.html")


def test_a_file_that_takes_the_pages_name_meanwhile_is_kept(folder, tmp_path):
    class Rival(Watcher):
        def progress(self, *_):
            (tmp_path / "r.html").write_bytes(b"Mine.")

    with pytest.raises(UsageError, match="already exists"):
        reproduce(folder / "out.zip", data=folder / "p.csv", report=tmp_path / "r.html", jobs=1, watcher=Rival())
    assert (tmp_path / "r.html").read_bytes() == b"Mine."


def test_withheld_code_stays_off_the_page_though_the_reviewer_had_it(folder, tmp_path):
    data = [folder / "p.csv", folder / "study" / "rule.py"]
    found = reproduce(folder / "no-code.zip", data=data, trust_code=True, report=tmp_path / "r.html", jobs=1)
    assert found.grade == "identical"
    assert "def decide" not in (tmp_path / "r.html").read_text(encoding="utf-8")


def test_a_tapes_decisions_are_never_established(tmp_path):
    protocol = small_protocol(strategies={"given": {"kind": "tape", "file": "tape.csv"}}, switches=[])
    study = make_study(tmp_path / "study", protocol, {"tape.csv": "date,AAA\n2017-01-02,1\n"})
    prices = saved(walks(), tmp_path / "p.csv")
    (panel,) = reproduce(study.run(data=prices, jobs=1).path, data=prices, jobs=1).panels
    assert (panel.accounts.grade, panel.decisions.grade) == ("identical", "not established")
    assert "perhaps with hindsight" in panel.decisions.details[0]
