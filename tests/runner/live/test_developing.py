"""What the development of a live study suggests for its sequential tests."""

from support import NoteCollector, make_study
from support.inference import claim
from support.live import LIVE, RULE, live_protocol, new_york_walks
from support.looking import SEQUENTIAL


def test_history_suggests_settings_for_a_rule_and_none_for_a_live_strategy(tmp_path):
    protocol = live_protocol(
        data__development={"evaluation_start": "2017-06-01", "end": "2018-12-31"},
        data__minimum_history_sessions=70,
        strategies={"trend": RULE, "desk": LIVE},
        families={"f": {"level": 0.05, "method": "holm"}},
        hypotheses={name: claim(name, "cash") | SEQUENTIAL for name in ("trend", "desk")},
    )
    watcher = NoteCollector()
    study = make_study(tmp_path, protocol, freeze=False, watcher=watcher)
    study.develop(data=new_york_walks(), bundle=True, jobs=1)
    suggestions = [note for note in watcher.notes if "blocks of history suggest" in note]
    assert [note.split(",")[0] for note in suggestions] == ["For trend"]
    assert any(note.startswith("No history suggests settings for desk") for note in watcher.notes)
