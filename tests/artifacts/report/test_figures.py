"""Figures are read back as a reader would read them: by their axes."""

import io
import math
import re
from itertools import pairwise
from typing import NamedTuple
from xml.etree import ElementTree

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pypdf import PdfReader

from prereg.artifacts.report.drawing import scales
from prereg.artifacts.report.drawing.palette import BLUE, GRID, INK, ORANGE
from prereg.artifacts.report.pdf import figure_pdf

from support import reports

pytestmark = pytest.mark.xdist_group("reports")
PLAIN_TAGS = {"svg", "title", "rect", "g", "text", "path", "circle"}
MINUS = "\N{MINUS SIGN}"
X = 0
Y = 1


class Ticks(NamedTuple):
    """The labelled grid lines of an axis."""

    pixels: np.ndarray
    values: np.ndarray


def number(label):
    """Return the value of a tick's label."""
    value = float(label.replace(MINUS, "-").replace(",", "").rstrip("%"))
    return value / 100 if label.endswith("%") else value


def shapes_of(results, figure):
    """Return a figure's SVG elements, in the order that they are drawn."""
    root = ElementTree.parse(results.path / f"data/figures/{figure}.svg").getroot()
    return list(root.find("{*}g"))


def points(path):
    """Return a path's points in pixels, with shape (points, 2)."""
    return np.array(re.findall(r"(-?[\d.]+),(-?[\d.]+)", path.get("d")), dtype=float)


def is_line(shape, colour):
    return shape.get("d") is not None and shape.get("stroke") == colour


def dots_in(shapes):
    return [shape for shape in shapes if shape.get("cx")]


def ticks_along(dimension, shapes):
    """Read the ticks along `X` or `Y`. Each is a grid line and then its label. So is the footer, which is skipped."""
    pixels = []
    values = []
    for line, label in pairwise(shapes):
        if not is_line(line, GRID) or not label.text or "Evidence" in label.text:
            continue
        start, end = points(line)
        if start[dimension] == end[dimension]:
            pixels.append(start[dimension])
            values.append(number(label.text))
    return Ticks(np.array(pixels), np.array(values))


def test_each_switch_has_its_own_scale_and_its_marks_read_as_the_table():
    results = reports.two_panels()
    shapes = shapes_of(results, "main.effects-return")
    effects = results.tables["contract_effects"].query("panel == 'main' and block_length == 21")
    headings = [i for i, shape in enumerate(shapes) if f" {MINUS} " in (shape.text or "")]
    pixel_sizes = []
    for start, end in pairwise([*headings, None]):
        plot = shapes[start:end]
        switch = plot[0].text.replace(f" {MINUS} ", "_minus_")
        rows = effects[effects["switch"] == switch]
        if plot[1].text == "No effect on any strategy drawn":
            assert not rows.filter(like="annualized_mean").to_numpy().any()
            continue
        ticks = ticks_along(X, plot)
        scale = np.polyfit(ticks.pixels, ticks.values, 1)
        pixel_size = scale[0]
        pixel_sizes.append(pixel_size)

        dots = dots_in(plot)
        estimates = np.polyval(scale, [float(dot.get("cx")) for dot in dots])
        np.testing.assert_allclose(estimates, rows["annualized_mean_difference"], atol=0.3 * pixel_size)
        bars = np.array([points(shape)[:, X] for shape in plot if is_line(shape, BLUE)])
        intervals = rows[["annualized_mean_ci_95_lower", "annualized_mean_ci_95_upper"]].to_numpy()
        np.testing.assert_allclose(np.polyval(scale, bars), intervals, atol=0.3 * pixel_size)
        excludes_zero = [lower > 1e-12 or upper < -1e-12 for lower, upper in intervals]
        assert [dot.get("fill") == BLUE for dot in dots] == excludes_zero
    assert len(pixel_sizes) == 4
    assert max(pixel_sizes) > 10 * min(pixel_sizes)


def test_the_growth_curve_reads_as_the_table():
    results = reports.one_panel()
    shapes = shapes_of(results, "main.growth.trend")
    # The legend's blue line has only two points.
    curve = next(shape for shape in shapes if is_line(shape, BLUE) and len(points(shape)) > 2)
    ticks = ticks_along(Y, shapes[: shapes.index(curve)])
    log_scale = np.polyfit(ticks.pixels, np.log(ticks.values), 1)
    drawn = np.exp(np.polyval(log_scale, points(curve)[:, Y]))
    navs = results.tables["growth"].query("strategy == 'trend' and variant == 'baseline'")["nav"]
    np.testing.assert_allclose(drawn, [1, *navs], rtol=2e-3)


def test_the_null_figure_shows_the_bias_of_k_fold_beside_walk_forward_on_one_scale():
    results = reports.no_signal_null()
    shapes = shapes_of(results, "many_paths.no_signal_null.accuracy")
    first_heading = next(i for i, shape in enumerate(shapes) if "purged k-fold" in (shape.text or ""))
    plots = shapes[first_heading:]
    ticks = ticks_along(X, plots)
    for of_both_plots in (ticks.pixels, ticks.values):
        above, below = np.split(of_both_plots, 2)
        assert (above == below).all()

    scale = np.polyfit(ticks.pixels, ticks.values, 1)
    k_fold_mean, walk_forward_mean = np.polyval(scale, [float(dot.get("cx")) for dot in dots_in(plots)])
    assert 0.53 < k_fold_mean < 0.55
    assert 0.49 < walk_forward_mean < 0.51
    observed = results.tables["null_tests"].query("statistic == 'accuracy'")["observed"]
    for colour, expected in ((INK, [0.5, 0.5]), (ORANGE, observed)):
        pixels = [points(shape)[0, X] for shape in plots if is_line(shape, colour)]
        np.testing.assert_allclose(np.polyval(scale, pixels), expected, atol=2e-4)


@given(st.floats(-1e5, 1e5), st.floats(0, 1e5), st.sampled_from(["f", "%"]))
def test_ticks_say_where_they_are(low, width, unit):
    axis = scales.linear([low, low + width], unit)
    assert axis.low < low <= low + width < axis.high
    assert 2 <= len(axis.ticks) <= 7
    for tick in axis.ticks:
        assert abs(number(tick.label) - tick.value) < (axis.high - axis.low) * 1e-3


@given(st.floats(1e-6, 1e6))
def test_the_wealth_axis_is_logarithmic(nav):
    axis = scales.logarithmic([1e-6, 1e6])
    assert axis.at(nav, axis.low, axis.high) == pytest.approx(math.log(nav), abs=1e-5)
    assert 1 <= len(scales.logarithmic([nav]).ticks) <= 8


@pytest.mark.long
@pytest.mark.parametrize("name", ["hostile", "cross_sectional", "no_signal_null"])
def test_every_figure_is_plain_svg_and_becomes_a_pdf_with_its_words(name):
    results = reports.STUDIES[name]()
    files = list((results.path / "data/figures").iterdir())
    for file in files:
        root = ElementTree.parse(file).getroot()
        for element in root.iter():
            assert element.tag.partition("}")[2] in PLAIN_TAGS
            assert {"class", "style", "href"}.isdisjoint(element.attrib)
        (page,) = PdfReader(io.BytesIO(figure_pdf(file.read_bytes()))).pages
        words = page.extract_text()
        assert f"Evidence: {results.evidence}" in words
        assert root.find("{*}title").text in words
    svg = files[-1].read_bytes()
    assert figure_pdf(svg) == figure_pdf(svg)
