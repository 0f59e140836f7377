"""What the sequential test cannot serve is refused, by its path."""

import pytest

from prereg.protocol.errors import ProtocolError

from support import changed, make_study
from support.inference import claim, expression, free_protocol

BETS = {"block_volatility_bps": 400, "worst_block_loss_bps": 1_600}
SOUND = free_protocol(
    strategies={"long": expression("lookback / 9", params={"lookback": 1}, grid={"params.lookback": [1, 2]})},
    windows={
        "spring": {"start": "2018-03-01", "end": "2018-05-31"},
        "old": {"start": "2017-03-01", "end": "2017-12-31"},
    },
    families={"f": {"level": 0.05, "method": "holm"}},
    hypotheses={"h": claim("long", "cash", test="sequential") | BETS},
)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"metric": "sharpe"}, "metric: the sequential test takes return"),
        ({"against": ...}, "against: the sequential test is run against"),
        ({"margin": 0.02}, "margin: the sequential test cannot use one"),
        ({"over_grid": "average"}, 'test: over_grid needs "bootstrap"'),
        ({"window": "old", "against_window": "spring"}, 'cannot compare two windows; test by "bootstrap"'),
        ({"window": "spring"}, "so 20 takes 5 blocks, and there are at most 4"),
        ({"block_volatility_bps": ...}, "block_volatility_bps: the sequential test needs it; `prereg develop"),
        ({"worst_block_loss_bps": ...}, "worst_block_loss_bps: the sequential test needs it"),
        ({"block_volatility_bps": 0.04}, "block_volatility_bps"),
        ({"worst_block_loss_bps": 16}, "4 times that, 1600, is usual"),
        ({"test": "bootstrap"}, 'block_volatility_bps: only the "sequential" test uses it'),
    ],
)
def test_a_hypothesis_is_refused(tmp_path, changes, message):
    protocol = changed(SOUND, **{f"hypotheses__h__{key}": value for key, value in changes.items()})
    with pytest.raises(ProtocolError, match=message):
        make_study(tmp_path, protocol)


def test_it_needs_a_holm_family(tmp_path):
    make_study(tmp_path / "holm", SOUND)
    with pytest.raises(ProtocolError, match="a max_t family takes bootstrap tests only"):
        make_study(tmp_path / "max_t", changed(SOUND, families__f__method="max_t"))
