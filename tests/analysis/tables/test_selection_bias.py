"""The deflated Sharpe ratio of whole studies: what it leaves out, and what it must not depend on."""

from prereg.runner import audit

from support import make_study, saved, walks
from support.inference import claim, expression, free_protocol

FIGURES = ["trials", "deflated_sharpe_probability", "sampling_deflated_sharpe_probability"]
TREND = {"kind": "ts_momentum", "lookback_sessions": 60}
LOSER = expression("-(change(close, 1) > 0) / 3 + (change(close, 1) < 0) / 3")


def figures(folder, protocol, lookbacks=()):
    study = make_study(folder, protocol)
    data = saved(walks(), folder / "prices.csv")
    for lookback in lookbacks:
        study.explore({"strategies.trend.lookback_sessions": lookback}, data=data, jobs=1)
    return study.run(data=data, jobs=1).tables["deflated_sharpe"].set_index("strategy")[FIGURES]


def test_the_order_of_trials_changes_nothing(tmp_path):
    assert figures(tmp_path / "a", free_protocol(), (20, 40)).equals(figures(tmp_path / "b", free_protocol(), (40, 20)))


def test_an_exploration_is_deflated_for_stated_counts_wherever_it_comes_in_the_search(tmp_path):
    study = make_study(tmp_path, free_protocol(disclosure__prior_trials=99))
    prices = walks()
    as_one_of_100 = study.run(data=prices, jobs=1).tables["deflated_sharpe"]["sampling_deflated_sharpe_probability"]
    early, _, late = (
        study.explore({"strategies.trend.lookback_sessions": lookback}, data=prices, jobs=1).tables["deflated_sharpe"]
        for lookback in (TREND["lookback_sessions"], 20, TREND["lookback_sessions"])
    )
    assert early.drop(columns="protocol_sha256").equals(late.drop(columns="protocol_sha256"))
    report = next(tmp_path.glob("runs/*exploration*/data/report.html"))
    assert "Deflated for 10 trials" in report.read_text("utf-8") and audit(report.parents[1]).consistent
    assert early[FIGURES].isna().all(axis=None) and early["deflated_for_100_trials"].item() == as_one_of_100.item()
    assert early["deflated_for_10_trials"].item() > as_one_of_100.item() > early["deflated_for_1000_trials"].item()


def test_a_poor_peer_moves_only_the_figure_with_the_trials_variance_and_as_a_yardstick_moves_neither(tmp_path):
    costly = {"schedule": {"kind": "daily"}, "execution__cost_bps": 20, "disclosure__prior_trials": 5}
    strategies = {"trend": TREND, "loser": LOSER}
    alone = figures(tmp_path / "alone", free_protocol(**costly))
    peers = figures(
        tmp_path / "peers", free_protocol(**costly | {"disclosure__prior_trials": 4}, strategies=strategies)
    )
    assert peers.loc["trend", FIGURES[1]] < alone.loc["trend", FIGURES[1]] / 10
    assert peers.loc["trend", FIGURES[2]] == alone.loc["trend", FIGURES[2]]

    tested = {"families": {"f": {"level": 0.05, "method": "holm"}}, "hypotheses": {"h": claim("trend", "loser")}}
    assert figures(tmp_path / "yardstick", free_protocol(**costly, **tested, strategies=strategies)).equals(alone)
