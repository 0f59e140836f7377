import pytest

from prereg.protocol.errors import ProtocolError
from prereg.protocol.grids import crossed


def test_the_last_path_varies_fastest():
    choices = list(crossed({"a": [1, 2], "b.c": ["x", None]}))
    assert choices == [{"a": 1, "b.c": "x"}, {"a": 1, "b.c": None}, {"a": 2, "b.c": "x"}, {"a": 2, "b.c": None}]


def test_a_grid_past_the_limit_is_refused_before_it_is_built():
    with pytest.raises(ProtocolError, match="1,000,000,000,000 specifications, and the limit is 100,000"):
        crossed({path: range(1000) for path in "abcd"})


def test_a_path_with_no_values_is_named():
    with pytest.raises(ProtocolError, match="no values for b"):
        crossed({"a": [1], "b": []})
