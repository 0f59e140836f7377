"""A verdict forged in a bundle of 0.1.0, whose tests cannot all be recomputed today."""

import pytest

from prereg.runner import audit

from support.forgery import audited, with_result
from support.records import FIXTURES, details_of


@pytest.mark.parametrize(("hypothesis", "headline"), [("binomial", "partly checked"), ("shifted", "failed")])
def test_a_forged_p_value_is_shown_beside_todays_and_is_never_consistent(hypothesis, headline):
    bundle = audit(FIXTURES / "0.1.0" / "trades" / "for-auditor.zip").bundle
    found = audited(with_result(bundle, "main", lambda result: result["findings"][hypothesis].update(p_value=0.001)))
    assert found.headline == headline
    assert any(f"hypothesis={hypothesis}, column p_value: found 0.001, expected" in each for each in details_of(found))
