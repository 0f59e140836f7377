"""The author's reading settings apply to the author's very files, and the reviewer's to all others."""

import shutil

import pytest

from prereg.runner import DataError, UsageError, reproduce

from support import cli, make_study, saved, small_protocol, walks

IN_PERCENT = 100 * walks().pct_change().fillna(0)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """The author had AAA and BBB in one file and CCC in another, all as returns in percent."""
    folder = tmp_path_factory.mktemp("author")
    files = [saved(IN_PERCENT[["AAA", "BBB"]], folder / "ab.csv"), saved(IN_PERCENT[["CCC"]], folder / "c.csv")]
    reading = [{"files": name, "values": "percent_returns"} for name in ("ab.csv", "c.csv")]
    results = make_study(folder / "study", small_protocol(data__reading=reading, switches=[])).run(data=files, jobs=1)
    shutil.copytree(results.path, folder / "bundle")
    return folder


def test_the_authors_files_need_no_options_under_any_name(folder, tmp_path):
    renamed = shutil.copy(folder / "c.csv", tmp_path / "theirs.csv")
    assert reproduce(folder / "bundle", data=[folder / "ab.csv", renamed], jobs=1).grade == "identical"


def test_another_file_of_the_same_name_is_read_as_it_is(folder, tmp_path):
    prices = saved(walks(), tmp_path / "ab.csv")
    assert reproduce(folder / "bundle", data=prices, jobs=1).grade in ("identical", "within tolerance")


@pytest.mark.long
def test_options_reach_only_the_reviewers_files(folder, tmp_path):
    walks()[["CCC"]].to_csv(tmp_path / "mine.csv", sep=";", decimal=",", date_format="%d|%m|%Y")
    data = ["--data", folder / "ab.csv", "--data", tmp_path / "mine.csv", "--jobs=1"]
    cli("reproduce", folder / "bundle", *data, "--date-format", "%d|%m|%Y", "--values", "prices")
    cli("reproduce", folder / "bundle", *data, "--reading", '{"files": "m*.csv", "date_format": "%d|%m|%Y"}')


def test_a_file_that_needs_settings_says_so(folder, tmp_path):
    returns = saved(IN_PERCENT.round(6), tmp_path / "ab.csv")
    with pytest.raises(DataError, match="only to the author's very files"):
        reproduce(folder / "bundle", data=returns, jobs=1)
    with pytest.raises(UsageError, match="values"):
        reproduce(folder / "bundle", data=returns, values="percent")
