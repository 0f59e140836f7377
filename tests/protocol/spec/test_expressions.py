"""What the parser accepts, and where it points when it refuses."""

import pickle

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from prereg.protocol.errors import ProtocolError
from prereg.protocol.spec.expressions import FUNCTIONS, RESERVED, check_names, names, parse
from prereg.protocol.spec.fields import FIELDS
from prereg.strategies.features.operators import ACROSS_ASSETS, CELLWISE
from prereg.strategies.features.timeseries import ALONG_TIME


def underlined(error):
    """The part of the expression that an error's carets point at."""
    _, shown, carets = error.message.splitlines()
    return "".join(letter for letter, mark in zip(shown, carets, strict=False) if mark == "^")


@pytest.mark.parametrize(
    ("text", "fault", "words"),
    [
        ("lag(close, -1)", "-1", "cannot look ahead"),
        ("lag(close, 0)", "0", "from 1 to 10000"),
        ("lag(close, True)", "True", "whole number"),
        ("mean(close, 2.5)", "2.5", "whole number"),
        ("mean(close, 10001)", "10001", "from 1 to 10000"),
        ("std(close, 1)", "1", "from 2"),
        ("skew(close, 9, 2)", "2", "from 3"),
        ("max(close, open)", "open", "maximum(x, y)"),
        ("max(close, 5, 6)", "6", "larger than the window"),
        ("1 + mean(close)", "mean(close)", "mean(x, n)"),
        ("log(close, 10)", "10", "Too many"),
        ("mean(close, 5, center=1)", "center=1", "Unknown or repeated"),
        ("mean(close, 5, n=6)", "n=6", "Unknown or repeated"),
        ("log(**close)", "**close", "Unknown or repeated"),
        ("log(*close)", "*close", "not part of"),
        ("ema_alpha(close, 14)", "14", "from 0.0001 to 1"),
        ("ema_alpha(close, 1/0)", "1/0", "from 0.0001 to 1"),
        ("fracdiff(close, 0.1, 1e-12)", "1e-12", "Raise the tolerance"),
        ("\n  1 +\n\traank(close)", "raank", "'rank'"),
        ("ln(close)", "ln", "'log'"),
        ("eval(close)", "eval", "Unknown function"),
        ("close.shift(1)", "close.shift", "no methods"),
        ("close == 'A'", "'A'", "a dataset's column"),
        ("funda.exchange < 'A'", "'A'", "a dataset's column"),
        ("funda.exchange == 'A", "'", "not allowed"),
        ("vix.close.close", "vix.close.close", "not part of"),
        ("mean + 1", "mean", "is a function"),
        ("close[1]", "[", "lag(x, n)"),
        ("close ^ 2", "^", "x ** 2"),
        ("close # note\n + 1", "#", "not allowed"),
        ("cl\u00f4se", "?", "\\xf4"),
        ("close\x1b", "?", "\\x1b"),
        ("close // 2", "close // 2", "not part of"),
        ("close is nan", "close is nan", "not part of"),
        ("0 < close < 1", "0 < close < 1", "a < b and b < c"),
        ("1 if close else 0", "1 if close else 0", "where("),
        ("1e999", "1e999", "finite"),
        ("2 * 1j", "1j", "finite"),
        ("log(close", "(", "never closed"),
        ("close + * 2", "*", "cannot be read"),
        ("close +", "", "cannot be read"),
        (" ", "", "empty"),
        ("close + " * 40 + "oops(1)" + " + 1" * 20, "oops", "Unknown function"),
    ],
)
def test_a_fault_is_underlined_and_explained(text, fault, words):
    with pytest.raises(ProtocolError) as caught:
        parse(text)
    assert underlined(caught.value) == fault
    assert words in str(caught.value)
    assert caught.value.remedy


@pytest.mark.parametrize(
    "text",
    ["-" * 1900 + "1", "(" * 900 + "1" + ")" * 900, "1+" * 900 + "1", "1+" * 9000, "9" * 900, "1 or " * 99 + "1"],
    ids=["signs", "brackets", "terms", "length", "digits", "alternatives"],
)
def test_oversized_expressions_get_a_short_refusal(text):
    with pytest.raises(ProtocolError) as caught:
        parse(text)
    assert len(caught.value.message) < 400


def test_free_names():
    text = "where(month == 1, nan, my_feature / lag(vix.close, 1)) + close"
    assert names(parse(text)) == {"my_feature", "vix.close", "close"}
    check_names(text, {"my_feature", "vix.close", "close"})
    with pytest.raises(ProtocolError, match="Did you mean 'my_features'") as caught:
        check_names(text, {"my_features", "vix.close", "close"})
    assert underlined(caught.value) == "my_feature"


def test_a_misspelt_field_or_column_is_underlined():
    known = {"funda.book", *(f"vix.{field}" for field in FIELDS)}
    for name, hint in (("vix.clsoe", "'close'"), ("funda.bok", "'funda.book'")):
        with pytest.raises(ProtocolError, match=hint) as caught:
            check_names(f"1 + {name}", known)
        assert underlined(caught.value) == name


def test_trees_are_values():
    tree = parse("mean(close, 5) + 1")
    assert {tree} == {parse("(mean(close, n=5, min_count=5))+1.0"), pickle.loads(pickle.dumps(tree))}
    assert tree != parse("mean(close, 5, 4) + 1")


def test_every_function_is_implemented_and_reserved():
    assert set(FUNCTIONS) <= {*CELLWISE, *ACROSS_ASSETS, *ALONG_TIME}
    assert {"mean", "close", "weekday", "nan", "not", "lambda"} <= RESERVED


WORDS = [*"()(),,.+-*/<=1x ", "**", " and ", " not ", " for ", " in ", " await ", " yield ", "lag(", "ema_alpha(", "0"]


@settings(max_examples=500)
@given(st.lists(st.sampled_from(WORDS), max_size=8).map("".join) | st.text())
def test_any_text_is_parsed_or_refused_with_a_caret(text):
    try:
        assert all(name in text.replace(" ", "") for name in names(parse(text)))
    except ProtocolError as error:
        assert error.message.endswith("^")
