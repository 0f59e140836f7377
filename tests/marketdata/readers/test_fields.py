"""A price field that is added to the protocol's list is read with no change to the readers."""

import subprocess
import sys

# The readers derive their tables from the list when they are imported, so it is extended in a fresh process.
READ_A_NEW_FIELD = """
import sys
from datetime import date
from pathlib import Path

from prereg.protocol.spec import fields

source = Path(fields.__file__).read_text("utf-8")
exec(source.replace('Literal["volume"]', 'Literal["volume", "open_interest"]'), vars(fields))

from prereg.marketdata.bars import Request
from prereg.marketdata.readers.catalog import read_files

request = Request(("A",), date(2024, 1, 1), date(2024, 1, 31), fields=("close", "open_interest"))
bars = read_files([Path(sys.argv[1])], []).select(request)
print(bars.fields["open_interest"].dense().tolist())
"""


def test_a_new_field_is_read_unadjusted_from_the_column_with_its_name(tmp_path):
    path = tmp_path / "A.csv"
    path.write_text("Date,Close,Adj Close,Open Interest\n2024-01-02,100,50,1.5K\n2024-01-03,102,51,0\n", "utf-8")
    process = subprocess.run([sys.executable, "-c", READ_A_NEW_FIELD, path], capture_output=True, encoding="utf-8")
    assert process.stdout.strip() == "[[1500.0], [0.0]]", process.stderr
