"""Protocols as people type and save them."""

import json

import jsonschema
import pytest

from prereg.protocol.folder import sha256
from prereg.protocol.parsing import json_schema, parse_protocol
from prereg.runner import ProtocolError, audit
from prereg.runner.scaffold import TEMPLATES, template_files

from support import make_study, saved, small_protocol, walks

TEXT = json.dumps(small_protocol(), indent=1)
FILL_LINE = TEXT[: TEXT.index('"fill"')].count("\n") + 1


def faults(text):
    """Return the sentences with which this protocol is refused."""
    with pytest.raises(ProtocolError) as error:
        parse_protocol(text if isinstance(text, bytes) else text.encode())
    return [line.strip() for line in error.value.message.splitlines()[1:]]


def test_a_byte_order_mark_crlf_and_other_alphabets_freeze_and_run(tmp_path):
    prices = saved(walks(), tmp_path / "prices.csv")
    title = "Tend\u00eancia \u2014 \u65e5\u672c \U0001f4c8"
    text = "\ufeff" + TEXT.replace("A small study", title).replace("\n", "\r\n")
    files = {"protocol.json": text, "PREREGISTRATION.md": f"\ufeff# {title}\r\n"}
    study = make_study(tmp_path / "\u00e9tude 1", files=files)
    results = study.run(data=prices, jobs=1)
    assert results.summary.equals(make_study(tmp_path / "plain").run(data=prices, jobs=1).summary)
    assert set(results.tables["family_summary"]["protocol_sha256"]) == {sha256(text.encode())}
    assert results.bundle.plan.protocol.title == title and audit(results.path).consistent
    assert study.explore({"execution.cost_bps": 1}, data=prices, jobs=1).bundle.plan.protocol.title == title


@pytest.mark.parametrize(
    ("old", "new", "told"),
    [
        ('"records"', '"records",', f"line {FILL_LINE + 3}: a trailing comma"),
        ("13,", "13", f"line {FILL_LINE}, column 3: Expecting ',' delimiter. Is a comma missing"),
        ('"fill"', '// when\n"fill"', "JSON has no comments"),
        ('"fill"', "\u201cfill\u201d", "straight double quotes"),
        ('"cost_bps"', '"cost_bp"', "execution.cost_bp: unknown key. Did you mean 'cost_bps'?"),
        ('"kind": "ts_m', '"knd": "ts_m', "Is 'knd' misspelt?"),
        ('"ts_momentum"', '"ts_momentun"', "Did you mean 'ts_momentum'?"),
        ('"fill": "next_close",', "", "execution.fill: this key is required"),
        ("13,", '13, "cost_bps": 5,', "execution.cost_bps: the key appears twice"),
        ("13,", "NaN,", "execution.cost_bps: expected a finite number"),
        ("13,", "9" * 5000 + ",", "execution.cost_bps: expected a finite number"),
        ("13,", '"13",', 'found "13". Write a number without quotes.'),
        ('"forbidden"', "true", "execution.shorts: expected 'forbidden' or an object; found true"),
        ('"forbidden"', '{"borrow_bps_per_year": []}', "execution.shorts.borrow_bps_per_year: expected a valid number"),
        ('"zero_cost"', '"zero_cots"', "Did you mean 'zero_cost'?"),
        ('"zero_cost"', '{"kind": "cost", "bps": null}', "switches.2.bps: expected a valid number"),
        ('"zero"', '"zer"', "panels.main.cash: expected a kind among 'rate', 'zero'"),
        ('"trend"', '"my trend"', "strategies.my trend: expected a name of up to 64 letters"),
        ("A small study", "\\ud800", "title: the text holds half of a Unicode character"),
        ('"draws": 200', '"draws": 1000000000', "uncertainty.draws: expected less than or equal to 1000000"),
        ("13,", "[" * 40 + "]" * 40 + ",", "nested more than 32"),
        ("13,", "[" * 100_000, "nested more than 32"),
        ('"AAA"', ",".join(f'"S{n}"' for n in range(10_001)), "panels.main.symbols: expected at most 10000"),
        ('"AAA"', ",".join(f'"S{n}"' for n in range(10_001)), 'For more, write "symbols": "all"'),
        ("A small study", "x" * 2**22, "larger than the limit of 4 MB"),
    ],
    ids=lambda text: text[:30],
)
def test_one_mistake_gets_one_message(old, new, told):
    assert old in TEXT
    (fault,) = faults(TEXT.replace(old, new))
    assert told in fault


@pytest.mark.parametrize(
    ("after", "added", "told"),
    [
        ('"fill": "next_close",', '"impakt": null,', "execution.impakt: unknown key. Did you mean 'impact'?"),
        ('"kind": "ts_momentum",', '"panel": ["main"],', "strategies.trend.panel: unknown key. Did you mean 'panels'?"),
        # Each of these is near a key of another section, or of another kind of strategy.
        ('"fill": "next_close",', '"seeds": 1,', "execution.seeds: unknown key."),
        ('"kind": "ts_momentum",', '"skip_session": 1,', "strategies.trend.skip_session: unknown key."),
        # A key that is already there is offered only if it is all but the same.
        ('"fill": "next_close",', '"fills": 1,', "execution.fills: unknown key. Did you mean 'fill'?"),
        ('"fill": "next_close",', '"fill_at": 1,', "execution.fill_at: unknown key."),
    ],
)
def test_only_a_key_of_the_same_section_is_suggested(after, added, told):
    assert after in TEXT
    assert faults(TEXT.replace(after, f"{after} {added}")) == [told]


def test_another_encoding_is_named():
    assert "line 4: not UTF-8" in faults(TEXT.replace("small", "\u00e9").encode("cp1252"))[0]


def test_a_flood_of_mistakes_is_cut_short():
    assert len(faults(TEXT.replace('"AAA"', "1," * 100_000 + "1"))) == 21


@pytest.mark.parametrize("template", TEMPLATES)
def test_the_schema_accepts_each_template_and_not_a_misspelling(template):
    schema = json_schema()
    document = json.loads(template_files(template)["protocol.json"])
    jsonschema.validate(document, schema)
    document["execution"]["cost_bp"] = 1
    assert not jsonschema.Draft202012Validator(schema).is_valid(document)
