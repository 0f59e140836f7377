"""The report in headless Chromium: on a desktop, on a phone and in print."""

import io
import os
import shutil

import pytest
from playwright.sync_api import sync_playwright
from pypdf import PdfReader

from support import reports

pytestmark = [pytest.mark.long, pytest.mark.xdist_group("reports")]
NO_BACKGROUND_TRAFFIC = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]
SIDEWAYS_OVERFLOW = "document.documentElement.scrollWidth - document.documentElement.clientWidth"
BOTTOM_OF_CARDS = "document.querySelector('.cards').getBoundingClientRect().bottom"
BROKEN_LINKS = "[...document.links].map(link => link.getAttribute('href')).filter(to => !document.querySelector(to))"
UNFOLD_TABLES = "document.querySelectorAll('details').forEach(details => details.open = true)"
# The words of any figure that leave its frame, or that lie on other words. Slanted ones have boxes that overlap anyway.
STRAY_WORDS = """() => [...document.querySelectorAll('svg')].flatMap(svg => {
    const frame = svg.getBoundingClientRect();
    const leavesFrame = box =>
        box.left < frame.left - 1 || box.right > frame.right + 1 || box.bottom > frame.bottom + 1;
    const overlap = (a, b) => Math.min(a.right, b.right) - Math.max(a.left, b.left) > 1
        && Math.min(a.bottom, b.bottom) - Math.max(a.top, b.top) > 4;
    const words = [...svg.querySelectorAll('text')].map(text => ({text, box: text.getBoundingClientRect()}));
    const level = words.filter(word => !word.text.hasAttribute('transform'));
    const outside = words.filter(word => leavesFrame(word.box));
    const covered = level.filter(word => level.some(other => other !== word && overlap(word.box, other.box)));
    const title = svg.firstChild.textContent;
    return [...outside, ...covered].map(word => title + ': ' + word.text.textContent);
})"""


@pytest.fixture(scope="module")
def browser():
    path = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    if path is None:
        if os.environ.get("CI"):
            pytest.fail("needs Chromium on the PATH")
        pytest.skip("needs Chromium on the PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=NO_BACKGROUND_TRAFFIC)


@pytest.fixture
def opened(browser):
    """Give a function that opens a report. Afterwards, check that it logged nothing and requested only itself."""
    page = browser.new_page(viewport={"width": 1280, "height": 800}, offline=True)
    events = []
    addresses = []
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
    assert page.evaluate(BOTTOM_OF_CARDS) <= 800
    assert page.evaluate(STRAY_WORDS) == []
    assert page.evaluate(BROKEN_LINKS) == []
    page.evaluate(UNFOLD_TABLES)
    for width in (1280, 360):
        page.set_viewport_size({"width": width, "height": 800})
        assert page.evaluate(SIDEWAYS_OVERFLOW) == 0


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
    printed = PdfReader(io.BytesIO(page.pdf(format="A4")))
    text = "".join(sheet.extract_text() for sheet in printed.pages)
    # The tapes' hashes are in a folded table, and may wrap.
    assert results.tables["target_tapes"]["sha256"][0] in "".join(text.split())
    page.emulate_media(media="print")
    page.set_viewport_size({"width": 695, "height": 800})  # A4, less the margins.
    assert page.evaluate(SIDEWAYS_OVERFLOW) == 0
