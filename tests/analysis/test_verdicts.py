"""How a family's findings become verdicts."""

import json

import numpy as np

from prereg.analysis.verdicts import rulings
from prereg.protocol.ledger.events import Finding
from prereg.protocol.parsing import parse_stored_protocol
from prereg.stats.significance import newey_west, p_within_margin

from support.inference import claim, free_protocol


def test_an_effect_so_far_short_of_its_margin_that_the_p_value_is_zero_is_negligible():
    noise = np.random.default_rng(0).normal(0, 0.1, 5_000)
    p_margin = p_within_margin(lambda effect: newey_west(-effect, noise, 1, 0), "greater", margin=0.1)
    assert p_margin == 0
    study = free_protocol(
        families={"f": {"level": 0.05, "method": "holm"}}, hypotheses={"h": claim("trend", "cash") | {"margin": 0.1}}
    )
    blank = dict.fromkeys(["estimate", "standard_error", "max_t_p_value", "max_t_p_opposite", "lower", "upper"])
    finding = Finding(design_sha256="0" * 64, p_value=0.5, p_opposite=0.5, p_margin=p_margin, note="", **blank)
    ruled = rulings(parse_stored_protocol(json.dumps(study).encode()), "f", {"h": finding})
    assert ruled["h"].verdict == "negligible"
