"""DataFrames as data, and the DataFrames that `Results` gives."""

import numpy as np
import pandas as pd
import pytest

from prereg.runner import UsageError, audit, inspect, reproduce

from support.developing import MOMENTUM, PRICES, developing_study

LONG = PRICES.stack().rename_axis(["date", "symbol"]).rename("close")


@pytest.mark.parametrize(
    "frame",
    [
        PRICES.rename_axis(None),
        PRICES.reset_index(),
        PRICES.tz_localize("America/New_York"),
        LONG,
        LONG.reset_index(),
        pd.concat({"Close": PRICES, "Volume": PRICES * 0 + 1000}, axis=1, names=["Price", "Ticker"]),
    ],
)
def test_the_usual_shapes_give_the_same_prices(frame):
    found = inspect(frame).close
    assert list(found.columns) == list(PRICES.columns) and (found.index == PRICES.index).all()
    np.testing.assert_array_equal(found, PRICES)


def test_what_the_api_returns_reads_well_in_a_notebook(tmp_path):
    study = developing_study(tmp_path)
    assert repr(study.freeze()).startswith("Lock(version 1, frozen ")
    results = study.run(data=PRICES)
    assert repr(study.status()).startswith("Status(finished)\n")
    assert repr(audit(results.path)).startswith("Audit(internally consistent)\nEvidence: registered, retrospective")
    assert repr(reproduce(results.path, data=PRICES)).endswith("main: decisions: identical")
    assert "<b>registered</b>" in results._repr_html_() and "<table" in results._repr_html_()


def test_other_objects_are_refused():
    with pytest.raises(UsageError, match="found ndarray"):
        inspect(PRICES.to_numpy())


def test_a_dataset_goes_under_its_files_name_and_results_give_returns_and_weights(tmp_path):
    dataset = {
        "kind": "per_symbol",
        "file": "funda.csv",
        "columns": ["book"],
        "available": {"after_days": 0},
        "expires_after_days": None,
    }
    strategies = {"value": {**MOMENTUM, "score": "funda.book", "params": {}}}
    study = developing_study(tmp_path, datasets={"funda": dataset}, strategies=strategies, execution__cost_bps=0)
    study.freeze()
    funda = pd.DataFrame({"date": "2015-01-02", "symbol": ["AAA", "BBB", "CCC"], "book": [1, 3, 2]})
    results = study.run(data={"main": PRICES, "funda.csv": funda})
    weights = results.weights["value"]
    assert (weights == [0, 1, 0]).all(axis=None) and len(weights) == 23
    assert list(results.returns) == ["value", "buy_and_hold"]
    held = results.returns["value"].loc["2018-03":]
    np.testing.assert_allclose(held, PRICES["BBB"].pct_change().loc["2018-03":], atol=1e-12)
