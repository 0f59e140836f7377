"""Which Python counts as holding a table of data."""

import base64

import numpy as np
import pandas as pd
import pytest

from prereg.protocol.typed_tables import holds_table

from support import ROOT, walks

MONTHS = pd.period_range("2015-01", periods=25, freq="M")
NUMBERS = np.random.default_rng(0).normal(size=300)
TABLES = {
    "a dictionary by month": f"PICKS = {dict.fromkeys(map(str, MONTHS), 'AAA')}",
    "a line for each date": "\n".join(f"picks[{month.strftime('%Y%m%d')}] = 'AAA'" for month in MONTHS),
    "an array": f"import numpy as np\nSIGNAL = np.array({NUMBERS.tolist()})",
    "CSV in a string": f"TEXT = {walks().head(30).to_csv()!r}",
    "Base64": f"MODEL = {base64.b64encode(NUMBERS.tobytes())!r}",
    "CSV under another suffix": walks().to_csv(),
}
CODE = {
    "a few dates": f"CRISES = {[str(month) for month in MONTHS[:24]]}",
    "a long docstring": f'def decide():\n    """{"See 2019-01-01. " * 500}"""',
    "a list of tickers": f"SYMBOLS = {[f'S{number}' for number in range(200)]}",
    "long coefficients": f"COEFFICIENTS = {NUMBERS[:150].tolist()}",
}


@pytest.mark.parametrize("name", TABLES | CODE)
def test_tables_are_told_from_code(name):
    assert holds_table((TABLES | CODE)[name].encode()) is (name in TABLES)


def test_real_numerical_code_holds_none():
    files = [*(ROOT / "stats").glob("*.py"), *(ROOT / "engines").glob("*.py")]
    assert files
    assert [file.name for file in files if holds_table(file.read_bytes())] == []
