"""The report in headless Chromium."""

import io
import os
import shutil

import pytest
from playwright.sync_api import sync_playwright
from pypdf import PdfReader

from support import reports

pytestmark = pytest.mark.xdist_group("reports")
QUIET = "--disable-gpu --disable-quic --no-first-run --disable-background-networking --disable-component-update"
OVERFLOW = "document.documentElement.scrollWidth - document.documentElement.clientWidth"
# The words of any figure that leave its frame, or that lie on other words. Slanted ones have boxes that overlap anyway.
STRAY_WORDS = """() => [...document.querySelectorAll('svg')].flatMap(svg => {
    const frame = svg.getBoundingClientRect();
    const words = [...svg.querySelectorAll('text')].map(t => [t, t.getBoundingClientRect()]);
    const level = words.filter(([t]) => !t.hasAttribute('transform'));
    const meet = (a, b) => Math.min(a.right, b.right) - Math.max(a.left, b.left) > 1
        && Math.min(a.bottom, b.bottom) - Math.max(a.top, b.top) > 4;
    return [
        ...words.filter(([, b]) => b.left < frame.left - 1 || b.right > frame.right + 1 || b.bottom > frame.bottom + 1),
        ...level.filter(([t, a]) => level.some(([u, b]) => t !== u && meet(a, b))),
    ].map(([t]) => svg.firstChild.textContent + ': ' + t.textContent);
})"""


@pytest.fixture(scope="module")
def browser():
    path = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    if path is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("needs Chromium on the PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=[*QUIET.split(), "--disable-sync"])


@pytest.fixture
def opened(browser):
    """Opens a report, and afterwards checks that it logged nothing and asked for nothing else."""
    page, events, addresses = browser.new_page(viewport={"width": 1280, "height": 800}, offline=True), [], []
    for event in ("console", "pageerror", "dialog"):
        page.on(event, lambda what: events.append(str(what)))
    page.on("request", lambda request: events.append(request.url))

    def open_report(results):
        addresses.append(results.report.as_uri())
        page.goto(addresses[-1])
        return page

    yield open_report
    page.close()
    assert events == addresses


@pytest.mark.parametrize("name", reports.STUDIES)
def test_it_fits_a_desk_and_a_phone(opened, name):
    page = opened(reports.STUDIES[name]())
    assert page.evaluate("document.querySelector('.cards').getBoundingClientRect().bottom") <= 800
    assert page.evaluate(STRAY_WORDS) == []
    links = "[...document.links].map(a => a.getAttribute('href')).filter(to => !document.querySelector(to))"
    assert page.evaluate(links) == []
    page.evaluate("document.querySelectorAll('details').forEach(folded => folded.open = true)")
    for width in (1280, 360):
        page.set_viewport_size({"width": width, "height": 800})
        assert page.evaluate(OVERFLOW) == 0


def test_the_authors_words_stay_text(opened):
    page = opened(reports.hostile())
    assert page.locator("script, img, iframe, link").count() == 0
    assert page.locator("h1").inner_text().startswith(reports.HOSTILE + "\N{REPLACEMENT CHARACTER}")
    for section in ("hypotheses", "deviations", "plan", "timeline"):
        assert reports.HOSTILE in page.locator(f"#{section}").inner_text()
    assert reports.HOSTILE_SYMBOL in page.locator("#data svg").text_content()
    assert reports.HOSTILE_SYMBOL in page.locator("#data table").last.inner_text()


@pytest.mark.parametrize("name", ["hostile", "direction"])
def test_print_has_the_folded_tables_and_cuts_off_no_column(opened, name):
    results = reports.STUDIES[name]()
    page = opened(results)
    text = "".join(sheet.extract_text() for sheet in PdfReader(io.BytesIO(page.pdf(format="A4"))).pages)
    assert results.tables["target_tapes"]["sha256"][0] in "".join(text.split())
    page.emulate_media(media="print")
    page.set_viewport_size({"width": 695, "height": 800})
    assert page.evaluate(OVERFLOW) == 0
