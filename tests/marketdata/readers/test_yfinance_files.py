"""Files as yfinance's `history()` saves them, whose `Close` may or may not allow for the dividends beside it."""

import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from prereg.protocol.errors import DataError

from support import changed, cli, make_study, small_protocol, walks


def history(symbol="AAA", scaled=("Open", "High", "Low"), close="Adj Close"):
    """Yahoo's prices in single precision, with a quarterly dividend, adjusted as `auto_adjust` does by default."""
    quoted = walks()[symbol].round(2).tz_localize("America/New_York").rename_axis("Date")
    reach = np.random.default_rng(0).uniform(0, 1, len(quoted)).round(2)
    dividends = np.where(np.arange(len(quoted)) % 63 == 40, 0.5, 0)
    factors = (1 - dividends / quoted.shift()).shift(-1).fillna(1)[::-1].cumprod()[::-1]
    columns = {"Open": quoted - reach, "High": quoted + reach, "Low": quoted - 1, "Close": quoted}
    frame = pd.DataFrame(columns | {"Adj Close": quoted * factors}).astype("float32").astype("float64")
    for name in scaled:
        frame[name] *= frame["Adj Close"] / frame["Close"]
    frame["Close"] = frame[close]
    return frame.drop(columns="Adj Close").assign(**{"Volume": 1000, "Dividends": dividends, "Stock Splits": 0.0})


@pytest.mark.parametrize("float_format", [None, "%.15g"], ids=["as saved", "through a spreadsheet"])
def test_the_default_download_is_read_as_it_is(read, float_format):
    bars = read(history().to_csv(float_format=float_format))
    assert_allclose(bars.fields["close"].dense()[:, 0], history()["Close"], rtol=1e-14)


@pytest.mark.parametrize(
    "frame",
    [
        history().round(2),
        history(scaled=(), close="Close"),
        history(scaled=(), close="Close").round(2),
        history(close="Close"),
    ],
    ids=["rounded", "Adj Close dropped", "dropped and rounded", "back_adjust"],
)
def test_any_other_needs_a_setting(read, frame):
    with pytest.raises(DataError, match=r"(?s)row 42.*auto_adjust=True.*--close-is adjusted.*keep Adj Close"):
        read(frame.to_csv())


@pytest.mark.long
def test_a_frozen_study_that_is_refused_ends_registered_once_amended(tmp_path):
    prices = tmp_path / "px"
    prices.mkdir()
    for symbol in walks():
        history(symbol).round(2).to_csv(prices / f"{symbol}.csv")
    cli("inspect", prices, "--close-is", "adjusted")
    study = make_study(tmp_path / "study")
    cli("run", "--data", prices, cwd=study.folder, expect=4)

    amended = changed(small_protocol(), data__reading=[{"close_is": "adjusted"}])
    (study.folder / "protocol.json").write_text(json.dumps(amended))
    cli("amend", "--reason", "The closes are adjusted.", cwd=study.folder)
    assert study.run(data=prices).evidence == "registered"
