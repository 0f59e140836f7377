"""Damaged input gets a clear error, or is still valid."""

import pytest
from fuzzing import KINDS, fuzz


@pytest.mark.parametrize("kind", KINDS)
def test_only_clear_errors_come_out(kind, tmp_path):
    assert set(fuzz(kind, tmp_path, 300)) == {"accepted", "refused"}
