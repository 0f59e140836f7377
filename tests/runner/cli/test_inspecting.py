"""`prereg inspect`, as a user runs it."""

import hashlib
import json

import pytest

from support import cli

CANONICAL = "date,A,B\n2024-01-02,1.5,200.0\n2024-01-03,,2.0\n2024-01-04,1.25,201.0\n"
DIGEST = hashlib.sha256(CANONICAL.encode()).hexdigest()
FLAG = "flag: B, 2024-01-03: spike: the price falls by a factor of 100.00, and comes back"


@pytest.fixture
def prices(tmp_path):
    path = tmp_path / "prices.csv"
    path.write_text("Datum;B;A\n04.01.2024;201;1,25\n03.01.2024;2;\n02.01.2024;200;1,5\nQuelle: Bank\n", "utf-8")
    return path


def test_an_ambiguous_file_exits_4_and_names_the_option(prices):
    assert "--date-order" in cli("inspect", prices, expect=4).stderr


def test_the_summary_shows_the_hash_and_the_flags(prices):
    shown = cli("inspect", prices, "--date-order", "dmy").stdout
    assert f"input_sha256: {DIGEST}\n{FLAG}" in shown
    assert "A daily 2024-01-02 1.5 2024-01-04 1.25 2 1" in " ".join(shown.split())


def test_csv_prints_only_the_canonical_form_on_standard_output(prices):
    done = cli("inspect", prices, "--date-order", "dmy", "--csv")
    assert (done.stdout, done.stderr) == (CANONICAL, FLAG + "\n")


def test_json_is_one_document(prices):
    found = json.loads(cli("inspect", prices, "--date-order", "dmy", "--json").stdout)
    assert (found["input_sha256"], found["symbols"], found["dates"]) == (DIGEST, ["A", "B"], 3)
    assert (found["files"][0]["decimal"], found["files"][0]["skipped_rows"]) == (",", [5])
    assert [(flag["kind"], flag["first"]) for flag in found["flags"]] == [("spike", "2024-01-03")]


def test_a_bad_open_leaves_the_close_usable(prices):
    prices.write_text("date,open,close\n2024-01-02,-1,1.5\n", "utf-8")
    assert "warning: Only the close can be used. prices.csv, row 2" in cli("inspect", prices).stdout


def test_wrong_options_exit_2(prices):
    assert "encoding: 'morse' is not" in cli("inspect", prices, "--encoding", "morse", expect=2).stderr
