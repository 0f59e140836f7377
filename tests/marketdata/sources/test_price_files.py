"""Whole studies on archives, partitioned tables and files whose names are not UTF-8, given or pinned."""

import gzip
import os
import shutil
import sys
import zipfile

import pandas as pd
import pytest

from prereg.protocol.errors import DataError, IntegrityError

from support import cli, make_study, small_protocol, walks

LATIN_1 = os.fsdecode("données".encode("latin-1"))
any_bytes_in_names = pytest.mark.skipif(sys.platform != "linux", reason="other systems insist on Unicode names")


def save_gzip_files(folder):
    for symbol, closes in walks().items():
        (folder / f"{symbol}.csv.gz").write_bytes(gzip.compress(closes.rename("close").to_csv().encode()))


def save_zip(folder):
    with zipfile.ZipFile(folder / "prices.zip", "w") as archive:
        for symbol, closes in walks().items():
            archive.writestr(f"daily/{symbol}.csv", closes.rename("close").to_csv())
    with zipfile.ZipFile(folder / "papers.zip", "w") as archive:
        archive.writestr("paper.pdf", "%PDF")


def save_partitions(folder):
    long = walks().rename_axis(columns="symbol").stack().reset_index(name="close")
    long.to_parquet(folder, partition_cols=["symbol"], basename_template="part-{i}.parquet")


def save_under_latin_1_names(folder):
    walks()[["AAA"]].to_csv(folder / f"{LATIN_1}.csv")
    walks()[["BBB"]].to_csv(folder / "caf%E9.csv")
    walks()[["CCC"]].to_csv(folder / "NYSE:C\\C.csv")
    (folder / f"{LATIN_1}.png").write_bytes(b"")


def pinning_study(folder, save):
    (folder / "px").mkdir(parents=True)
    save(folder / "px")
    return make_study(folder, small_protocol(data__source={"kind": "files", "pinned": ["px"]}))


def baseline_return(results):
    table = results.tables["family_summary"]
    return table[table["variant"] == "baseline"]["total_return"].item()


@pytest.fixture(scope="module")
def plain_return(tmp_path_factory):
    study = pinning_study(tmp_path_factory.mktemp("plain"), lambda folder: walks().to_csv(folder / "prices.csv"))
    return baseline_return(study.run())


@pytest.mark.long
@pytest.mark.parametrize(
    "save",
    [save_gzip_files, save_zip, save_partitions, pytest.param(save_under_latin_1_names, marks=any_bytes_in_names)],
)
def test_pinned_files_of_any_kind_give_a_registered_audited_export(save, plain_return, tmp_path):
    study = pinning_study(tmp_path / "study", save)
    results = study.run()
    assert baseline_return(results) == plain_return
    assert results.evidence == "registered"
    cli("export", tmp_path / "results.zip", "--for-auditor", cwd=study.folder)
    cli("audit", tmp_path / "results.zip")


@pytest.mark.parametrize("given", [None, "study/px", "copy"])
def test_other_formats_beside_pinned_text_files_are_not_read(given, plain_return, tmp_path):
    study = pinning_study(tmp_path / "study", lambda folder: walks().to_csv(folder / "prices.csv"))
    walks(seed=1).to_csv(study.folder / "px" / "old.csv.zip")
    pd.DataFrame({"firm": ["AAA"], "sector": ["Energy"]}).to_stata(study.folder / "px" / "firms.dta")
    shutil.copytree(study.folder / "px", tmp_path / "copy")
    results = study.run(data=given and tmp_path / given)
    assert (results.evidence, baseline_return(results)) == ("registered", plain_return)


def test_pinned_parts_may_be_given_from_elsewhere_but_not_swapped(tmp_path):
    study = pinning_study(tmp_path / "study", save_partitions)
    moved = (study.folder / "px").rename(tmp_path / "moved")
    assert study.run(data=moved).evidence == "registered"

    (moved / "symbol=AAA").rename(moved / "spare")
    (moved / "symbol=BBB").rename(moved / "symbol=AAA")
    (moved / "spare").rename(moved / "symbol=BBB")
    with pytest.raises(DataError, match="not among them under its own name"):
        study.run(data=moved)


@any_bytes_in_names
def test_a_change_to_a_pinned_file_with_a_latin_1_name_is_seen(tmp_path):
    study = pinning_study(tmp_path, save_under_latin_1_names)
    walks(seed=1)[["AAA"]].to_csv(tmp_path / "px" / f"{LATIN_1}.csv")
    with pytest.raises(IntegrityError, match=r"px/donn%E9es\.csv"):
        study.run()


@pytest.mark.long
@any_bytes_in_names
def test_latin_1_names_may_stand_anywhere_in_a_study_that_is_given_its_prices(tmp_path):
    study = make_study(tmp_path / LATIN_1, files={f"{LATIN_1}.txt": "Notes."})
    prices = study.folder / LATIN_1
    prices.mkdir()
    save_under_latin_1_names(prices)
    cli("inspect", prices)
    cli("run", "--data", prices, cwd=study.folder)
    assert "donn%E9es.csv" in (study.folder / "ledger.jsonl").read_text("utf-8")
    cli("export", study.folder / "results.zip", "--for-auditor", cwd=study.folder)
    cli("audit", study.folder / "results.zip")
