"""Every source's model leads to a module that can fetch its prices."""

from importlib import import_module
from inspect import signature

import pytest

from prereg.protocol.spec.sources import ORIGIN_DESCRIPTIONS, SOURCES


@pytest.mark.parametrize("model", SOURCES.values())
def test_a_source_names_a_module_that_fetches(model):
    module = import_module(f"prereg.marketdata.sources.{model.module}")
    assert list(signature(module.fetch).parameters) == ["source", "request", "context"]


def test_no_origin_belongs_to_two_sources_or_to_a_rehearsal():
    origins = [origin for model in SOURCES.values() for origin in model.origins]
    assert sorted([*origins, "simulated"]) == sorted(ORIGIN_DESCRIPTIONS)
