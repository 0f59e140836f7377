"""A test that cannot be carried out, could not pass, or would find skill in noise is refused, by its path."""

import pytest

from prereg.protocol.errors import ProtocolError

from support import changed, make_study
from support.inference import claim, expression, meta_protocol, meta_strategy, plan_of

DIRECTION = {"kind": "direction", "entry": "next_open", "sessions": 3}
SPLIT = {"folds": 5, "test_folds": [2], "minimum_training_dates": 9, "if_too_short": "stop"}
FITTED = {
    "kind": "learned",
    "seeds": [1, 2],
    "average_over_seeds": "metrics",
    "features": ["close"],
    "sample": "daily",
    "label": DIRECTION,
    "pooling": "pooled",
    "split": {"kind": "walk_forward", **SPLIT},
    "model": {"kind": "mean_rule"},
    "portfolio": {"kind": "weights"},
}
SOUND = meta_protocol(
    {
        "events": meta_strategy(),
        "plain": expression("1"),
        "tape": {"kind": "tape", "file": "weights.csv"},
        "fitted": FITTED,
        "kfold": FITTED | {"split": {"kind": "purged_kfold", "embargo_share": 0.01, **SPLIT}},
    },
    switches=["zero_cash"],
    no_signal_null={"strategies": ["kfold", "events"], "draws": 19, "seed": 0, "block_sessions": 1},
    families={"f": {"level": 0.05, "method": "holm"}},
    hypotheses={"h": claim("plain", "cash")},
)
NO_TAPE = changed(SOUND, strategies__tape=...)
SEVERAL = {"panels__main__symbols": ["AAA", "BBB"]}
RANKED = expression("close", sample="daily", label={**DIRECTION, "kind": "return", "demean": False})


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"strategies": {"plain": expression("1")}}, "scoring: no strategy has a label"),
        ({"scoring__selection": ...}, "scoring.selection: required when"),
        ({"scoring__probability_bins": ...}, "scoring.probability_bins: required when"),
        ({"scoring__minimum_names": 5}, "scoring.minimum_names: .* meaningless otherwise"),
        ({"strategies__plain": RANKED}, "scoring.quantiles: required when"),
        ({"strategies__plain": RANKED, "scoring__minimum_names": 3, "scoring__quantiles": 4}, "expected at most"),
        ({"scoring__newey_west_lags": 3}, "labels of events overlap, so expected at least 4"),
        ({"no_signal_null__strategies": ["kfolds"]}, "no strategy 'kfolds'.*kfold"),
        ({"no_signal_null__strategies": ["tape"]}, "tape is a tape"),
        ({"shuffled_labels": {"strategies": ["plain"], "draws": 19, "seed": 0}}, "plain is not trained on labels"),
        ({"families__spare": {"level": 0.05, "method": "holm"}}, "families.spare: no hypothesis belongs"),
        ({"families__f__level": 1e-320}, "families.f.level"),
    ],
)
def test_sections_that_cannot_be_used(changes, message):
    with pytest.raises(ProtocolError, match=message):
        plan_of(changed(SOUND, **changes))


@pytest.mark.parametrize(
    ("hypothesis", "changes", "message"),
    [
        (claim("plain", 0, family="g"), {}, "family: there is no family 'g'"),
        (claim("plain", 0, panel="mian"), {}, "panel: there is no panel 'mian'"),
        (claim("buy_and_hold", 0), {}, "subject: no strategy 'buy_and_hold' runs on main"),
        (claim("plain", "plain:zero_cost"), {}, "against: no switch makes the variant 'zero_cost'"),
        (claim("plain", "plain:baseline"), {}, "against: the same series"),
        (claim("events", 0, "win_rate"), {}, "metric: the bootstrap test takes return, sharpe"),
        (claim("events", 0, "trade_return", "t"), {"families__f__method": "max_t"}, "test: a max_t family takes"),
        (claim("plain", "kfold"), {}, "test: a k-fold strategy can be judged only"),
        (claim("kfold", None, "sharpe", "no_signal_null"), SEVERAL, "metric: on several assets"),
        (claim("events", None, "trade_sharpe", "shifted_selection"), SEVERAL, "test: shifted_selection slides"),
        (claim("events", 0.5, "win_rate", "kupiec"), {}, "side: the Kupiec test"),
        (claim("fitted", 0.5, "accuracy", "binomial"), {}, "test: binomial counts one set of calls"),
        (claim("plain", 0.5, "accuracy", "newey_west"), {}, "metric: accuracy needs `scoring`"),
        (claim("events", 0, "ic", "newey_west"), {}, "metric: ic needs `scoring`"),
        (claim("events", 0.5, "accuracy", "newey_west"), {"scoring": ...}, "metric: accuracy needs `scoring`"),
        (claim("events", "fitted", "brier", "newey_west"), {}, "against: a paired comparison needs the same label"),
        (claim("events:zero_cash", 0, "trade_return", "t"), {}, "subject: trade_return judges predictions"),
        (claim("plain"), {}, "against: the bootstrap test"),
        (claim("plain", "unfiltered"), {}, "against: the bootstrap test"),
        (claim("events", "unfiltered", "accuracy", "newey_west"), {}, "against: the newey_west test"),
        (claim("events", 1, "win_rate", "binomial"), {}, "against: the binomial test"),
        (claim("events", "cash", "trade_return", "t"), {}, "against: the t test"),
        (claim("events", 0, "trade_sharpe", "random_selection"), {}, "against: the random_selection test"),
        (claim("events", "cash", "return", "no_signal_null"), {}, "against: the no_signal_null test"),
        (claim("events", "plain", "return", "no_signal_null"), {}, "test: list events and plain in no_signal_null"),
        (claim("fitted", None, "auc", "shuffled_labels"), {}, "test: list fitted in shuffled_labels"),
        (claim("events", None, "auc", "no_signal_null", "two_sided"), {}, "test: with 19 draws .* at least 39"),
        (claim("plain", 0), {"families__f__level": 0.003}, "test: with 200 draws .* at least 333"),
        (claim("plain", 0, side="two_sided"), {"families__f__level": 0.008}, "test: with 200 draws .* at least 249"),
        (claim("events", None, "trade_sharpe", "random_selection"), {"families__f__level": 0.001}, "test: with 199"),
    ],
)
def test_hypotheses_that_cannot_be_tested(hypothesis, changes, message):
    with pytest.raises(ProtocolError, match=f"hypotheses.h.{message}"):
        plan_of(changed(SOUND, hypotheses__h=hypothesis, **changes))


def test_holm_needs_draws_for_every_member_and_max_t_only_for_every_panel():
    twenty = changed(NO_TAPE, hypotheses={f"h{n}": claim("plain", n) for n in range(20)})
    assert len(plan_of(changed(twenty, families__f__method="max_t")).protocol.hypotheses) == 20
    with pytest.raises(ProtocolError, match="at least 399"):
        plan_of(twenty)


def test_k_fold_is_frozen_only_beside_its_null(tmp_path):
    judged = changed(NO_TAPE, hypotheses__h=claim("kfold", None, "sharpe", "no_signal_null"))
    assert make_study(tmp_path / "with", judged).verify()
    with pytest.raises(ProtocolError, match=r"strategies\.kfold\.split: k-fold trains on later dates"):
        make_study(tmp_path / "without", changed(NO_TAPE, no_signal_null=...))
