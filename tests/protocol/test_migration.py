"""Protocols of an earlier format mean what they meant, and their bytes stay as they are."""

import json

import pytest

from prereg.protocol.migration import PROTOCOL_FORMAT, migrated
from prereg.protocol.parsing import json_schema, parse_protocol
from prereg.runner import ProtocolError, audit
from prereg.runner.scaffold import template_files

from support import ROOT, changed, make_study, saved, small_protocol, walks

FORMAT_1 = small_protocol(format=1, uncertainty__intervals=...)


def parsed(document):
    return parse_protocol(json.dumps(document).encode())


def test_format_1_registered_percentile_intervals():
    assert parsed(FORMAT_1) == parsed(small_protocol(uncertainty__intervals="percentile"))
    assert json_schema()["properties"]["format"]["const"] == parsed(FORMAT_1).format == PROTOCOL_FORMAT


def test_the_root_study_is_the_etf_template():
    assert parse_protocol((ROOT / "protocol.json").read_bytes()) == parse_protocol(
        template_files("etf-contracts")["protocol.json"]
    )


def test_the_document_that_is_given_is_not_changed():
    document = changed(FORMAT_1)
    assert migrated(document) != document == FORMAT_1


def test_a_draft_rehearses_freezes_and_runs_and_is_stored_as_it_was_written(tmp_path):
    study = make_study(tmp_path / "study", FORMAT_1, freeze=False)
    written = (study.folder / "protocol.json").read_bytes()
    study.rehearse(jobs=1, markets=2)
    study.freeze()
    results = study.run(data=saved(walks(), tmp_path / "prices.csv"), jobs=1)
    assert audit(results.path).headline == "internally consistent"
    for folder in (study.folder, study.folder / "frozen" / "v1", results.path / "data" / "study"):
        assert (folder / "protocol.json").read_bytes() == written


@pytest.mark.parametrize(
    ("changes", "fault"),
    [
        ({"format": 2}, "uncertainty.intervals: this key is required"),
        ({"format": 3}, "format: expected"),
        ({"format": "1"}, "format: expected"),
        ({"format": ...}, "format: this key is required"),
        ({"uncertainty": 5}, "uncertainty: expected"),
        ({"uncertainty__intervals": "other"}, "uncertainty.intervals: expected"),
    ],
)
def test_faults_are_named_by_their_path(changes, fault):
    with pytest.raises(ProtocolError, match=fault):
        parsed(changed(FORMAT_1, **changes))
