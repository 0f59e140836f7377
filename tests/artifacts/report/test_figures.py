"""Figures are read back as a reader would read them: by their axes."""

import io
import math
import re
from itertools import pairwise
from xml.etree import ElementTree

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pypdf import PdfReader

from prereg.artifacts.report import scales
from prereg.artifacts.report.canvas import BLUE, GRID, INK, ORANGE
from prereg.artifacts.report.pdf import figure_pdf

from support import reports

pytestmark = pytest.mark.xdist_group("reports")
PLAIN = {"svg", "title", "rect", "g", "text", "path", "circle"}


def number(text):
    return float(text.replace("\N{MINUS SIGN}", "-").replace(",", "").rstrip("%")) / (100 if "%" in text else 1)


def shapes(results, name):
    root = ElementTree.parse(results.path / f"data/figures/{name}.svg").getroot()
    return list(root.find("{*}g"))


def points(path):
    return np.array(re.findall(r"(-?[\d.]+),(-?[\d.]+)", path.get("d")), dtype=float)


def ticks(drawn, upright=True):
    """Each labelled grid line's coordinate and value."""
    lines = [(points(a), b.text) for a, b in pairwise(drawn) if a.get("stroke") == GRID and b.text]
    own = [(ends, text) for ends, text in lines if (ends[0, 0] == ends[1, 0]) == upright and "Evidence" not in text]
    return np.array([(ends[0, 0 if upright else 1], number(text)) for ends, text in own])


def test_each_switch_has_its_own_scale_and_its_marks_read_as_the_table():
    results = reports.two_panels()
    drawn, effects = shapes(results, "main.effects-return"), results.tables["contract_effects"]
    starts = [n for n, shape in enumerate(drawn) if " \N{MINUS SIGN} " in (shape.text or "")]
    spans = []
    for start, end in pairwise([*starts, None]):
        facet, switch = drawn[start:end], drawn[start].text.replace(" \N{MINUS SIGN} ", "_minus_")
        rows = effects.query(f"panel == 'main' and block_length == 21 and switch == '{switch}'")
        if facet[1].text == "No effect on any strategy drawn":
            assert not rows.filter(like="annualized_mean").to_numpy().any()
            continue
        line = np.polyfit(*ticks(facet).T, 1)
        dots = [shape for shape in facet if shape.get("cx")]
        bars = [points(shape)[:, 0] for shape in facet if shape.get("d") and shape.get("stroke") == BLUE]
        ends = rows[["annualized_mean_ci_95_lower", "annualized_mean_ci_95_upper"]].to_numpy()
        found = np.polyval(line, [float(dot.get("cx")) for dot in dots])
        np.testing.assert_allclose(found, rows["annualized_mean_difference"], atol=0.3 * line[0])
        np.testing.assert_allclose(np.polyval(line, np.array(bars)), ends, atol=0.3 * line[0])
        assert [dot.get("fill") == BLUE for dot in dots] == [low > 1e-12 or high < -1e-12 for low, high in ends]
        spans.append(line[0])
    assert len(spans) == 4 and max(spans) > 10 * min(spans)


def test_the_growth_curve_reads_as_the_table():
    results = reports.one_panel()
    drawn = shapes(results, "main.growth.trend")
    end = next(n for n, s in enumerate(drawn) if s.get("d") and s.get("stroke") == BLUE and len(points(s)) > 2)
    marks = ticks(drawn[:end], upright=False)
    line = np.polyfit(marks[:, 0], np.log(marks[:, 1]), 1)
    navs = results.tables["growth"].query("strategy == 'trend' and variant == 'baseline'")["nav"]
    np.testing.assert_allclose(np.exp(np.polyval(line, points(drawn[end])[:, 1])), [1, *navs], rtol=2e-3)


def test_the_null_figure_shows_the_bias_of_k_fold_beside_walk_forward_on_one_scale():
    results = reports.no_signal_null()
    drawn = shapes(results, "many_paths.no_signal_null.accuracy")
    drawn = drawn[next(n for n, shape in enumerate(drawn) if "purged k-fold" in (shape.text or "")) :]
    above, below = np.split(ticks(drawn), 2)
    assert (above == below).all()
    line = np.polyfit(*above.T, 1)
    means = np.polyval(line, [float(shape.get("cx")) for shape in drawn if shape.get("cx")])
    assert 0.53 < means[0] < 0.55 and 0.49 < means[1] < 0.51
    observed = results.tables["null_tests"].query("statistic == 'accuracy'")["observed"]
    for colour, expected in ((INK, [0.5, 0.5]), (ORANGE, observed)):
        places = [points(shape)[0, 0] for shape in drawn if shape.get("stroke") == colour]
        np.testing.assert_allclose(np.polyval(line, places), expected, atol=2e-4)


@given(st.floats(-1e5, 1e5), st.floats(0, 1e5), st.sampled_from(["f", "%"]))
def test_ticks_say_where_they_are(low, width, unit):
    axis = scales.linear([low, low + width], unit)
    assert axis.low < low <= low + width < axis.high and 2 <= len(axis.ticks) <= 7
    assert all(abs(number(text) - value) < (axis.high - axis.low) * 1e-3 for value, text in axis.ticks)


@given(st.floats(1e-6, 1e6))
def test_the_wealth_axis_is_logarithmic(nav):
    axis = scales.logarithmic([1e-6, 1e6])
    assert axis.at(nav, axis.low, axis.high) == pytest.approx(math.log(nav), abs=1e-5)
    assert 1 <= len(scales.logarithmic([nav]).ticks) <= 8


@pytest.mark.parametrize("name", ["hostile", "cross_sectional", "no_signal_null"])
def test_every_figure_is_plain_svg_and_becomes_a_pdf_with_its_words(name):
    results = reports.STUDIES[name]()
    for file in (results.path / "data/figures").iterdir():
        root = ElementTree.parse(file).getroot()
        assert {shape.tag.split("}")[1] for shape in root.iter()} <= PLAIN
        assert not any({"class", "style", "href"} & set(shape.attrib) for shape in root.iter())
        (page,) = PdfReader(io.BytesIO(pdf := figure_pdf(file.read_bytes()))).pages
        assert f"Evidence: {results.evidence}" in page.extract_text() and root[0].text in page.extract_text()
    assert pdf == figure_pdf(file.read_bytes())
